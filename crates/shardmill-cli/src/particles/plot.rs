//! Writes plots as PNG files. The font is embedded, so no system font is needed.

use std::path::Path;

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::register_font;
use shardmill::particles::Points;
use shardmill::particles::domains::Domains;
use shardmill::particles::groups::{Group, Groups};
use shardmill::particles::snapshot::Snapshot;
use shardmill::{Communicator, Error, Result, comm};
use shardmill_io::OutputFile;

const FONT: &str = "sans-serif";
/// The longer side of the plotting area, in pixels.
const PLOT_SIZE: f64 = 800.0;
/// The sizes of the areas around it, in pixels.
const MARGIN: u32 = 24;
const CAPTION_HEIGHT: u32 = 40;
const Y_LABEL_WIDTH: u32 = 84;
const X_LABEL_HEIGHT: u32 = 56;

type Canvas<'a> = DrawingArea<BitMapBackend<'a>, Shift>;
type DrawResult = std::result::Result<(), Box<dyn std::error::Error>>;

/// Creates the output on rank 0, so that an invalid path is rejected before the computation starts.
pub fn create_output(
    path: Option<&Path>,
    snapshot: &Snapshot,
    comm: &dyn Communicator,
) -> Result<Option<OutputFile>> {
    let create_file = |path: &Path| match path.extension() {
        Some(suffix) if suffix.eq_ignore_ascii_case("png") => {
            snapshot.ensure_not_snapshot_file(path)?;
            OutputFile::create(path)
        }
        _ => Err(Error::usage(format!("the plot path must end in .png, found {path:?}"))),
    };
    comm::agree_on_success(
        comm,
        path.filter(|_| comm.part().index() == 0).map(create_file).transpose(),
    )
}

/// Draws a chart with a plotting area of `plot_size` pixels, and commits it to `output`.
fn save_chart(
    mut output: OutputFile,
    plot_size: [u32; 2],
    caption: &str,
    draw: impl FnOnce(&Canvas<'_>) -> DrawResult,
) -> Result<()> {
    let size = (
        plot_size[0].max(PLOT_SIZE as u32) + Y_LABEL_WIDTH + 2 * MARGIN,
        plot_size[1] + CAPTION_HEIGHT + X_LABEL_HEIGHT + MARGIN,
    );
    let mut pixels = vec![255; 3 * (size.0 * size.1) as usize];
    let mut bytes = Vec::new();
    let render = || -> DrawResult {
        register_font(FONT, FontStyle::Normal, dejavu::sans::regular())
            .map_err(|_| "invalid font")?;
        {
            let canvas = BitMapBackend::with_buffer(&mut pixels, size).into_drawing_area();
            canvas.draw(&Text::new(caption, (Y_LABEL_WIDTH as i32, 12), (FONT, 19)))?;
            draw(&canvas.shrink(
                (MARGIN / 2, CAPTION_HEIGHT),
                (Y_LABEL_WIDTH + plot_size[0], plot_size[1] + X_LABEL_HEIGHT),
            ))?;
        }
        let mut encoder = png::Encoder::new(&mut bytes, size.0, size.1);
        encoder.set_color(png::ColorType::Rgb);
        let mut writer = encoder.write_header()?;
        writer.write_image_data(&pixels)?;
        Ok(writer.finish()?)
    };
    render().map_err(|error| Error::io(output.path(), std::io::Error::other(error.to_string())))?;
    output.append(&bytes)?;
    output.commit()
}

fn get_plot_size(domains: &Domains) -> [u32; 2] {
    let [x, y, _] = domains.frame().extent();
    [x, y].map(|side| (PLOT_SIZE * side / x.max(y)).max(80.0) as u32)
}

/// The shape of the density histogram: a few particles per bin, and at most one bin per pixel.
pub fn get_histogram_shape(domains: &Domains) -> [u16; 2] {
    let particle_count = domains.counts().iter().sum::<u64>() as f64;
    let coarsening = (1.3 * PLOT_SIZE / particle_count.sqrt()).clamp(1.0, 16.0);
    get_plot_size(domains).map(|side| (f64::from(side) / coarsening) as u16)
}

/// Plots the density projected along z, and the domain boundaries in the plane at the middle of z.
pub fn draw_domains(output: OutputFile, domains: &Domains, density: &[u64]) -> Result<()> {
    let frame = domains.frame();
    let size = get_plot_size(domains);
    let [width, height] = size.map(|side| side as usize);
    let [columns, rows] = get_histogram_shape(domains).map(usize::from);
    let extent = frame.extent().map(|side| if side > 0.0 { side } else { 1.0 });
    let interpolate = |axis: usize, fraction: f64| frame.low[axis] + fraction * extent[axis];
    let pixel_centers = (0..width * height).map(|pixel| {
        let x = (pixel % width) as f64 + 0.5;
        let y = (pixel / width) as f64 + 0.5;
        [interpolate(0, x / width as f64), interpolate(1, y / height as f64), interpolate(2, 0.5)]
    });
    let owners = domains.find_owners(Points::F64(&pixel_centers.collect::<Vec<_>>()))?;
    let log_density = |count: &u64| (*count as f64).ln_1p();
    let [min, max] =
        [density.iter().min(), density.iter().max()].map(|count| count.map_or(0.0, log_density));
    let caption = format!(
        "Log density along z; edges of {} domains at z = {:.4}; max/mean load {:.3}",
        domains.len(),
        interpolate(2, 0.5),
        domains.imbalance()
    );
    save_chart(output, size, &caption, |canvas| {
        let mut chart = ChartBuilder::on(canvas)
            .x_label_area_size(X_LABEL_HEIGHT)
            .y_label_area_size(Y_LABEL_WIDTH)
            .build_cartesian_2d(
                interpolate(0, 0.0)..interpolate(0, 1.0),
                interpolate(1, 0.0)..interpolate(1, 1.0),
            )?;
        chart
            .configure_mesh()
            .disable_mesh()
            .x_desc("x")
            .y_desc("y")
            .label_style((FONT, 16))
            .draw()?;
        let area = chart.plotting_area().strip_coord_spec();
        for (pixel, owner) in owners.iter().enumerate() {
            let x = pixel % width;
            let y = pixel / width;
            let is_boundary = (x > 0 && owners[pixel - 1] != *owner)
                || (y > 0 && owners[pixel - width] != *owner);
            let count = &density[x * columns / width + y * rows / height * columns];
            let color = ViridisRGB::get_color((log_density(count) - min) / (max - min).max(1e-9));
            area.draw_pixel(
                (x as i32, (height - 1 - y) as i32),
                if is_boundary { &WHITE } else { &color },
            )?;
        }
        Ok(())
    })
}

/// Plots the number of groups with at least each mass, or each size if the snapshot has no masses.
pub fn draw_mass_function(output: OutputFile, groups: &Groups) -> Result<()> {
    let has_masses = groups.table().iter().all(|group| group.mass.is_normal() && group.mass > 0.0);
    let get_mass = |group: &Group| if has_masses { group.mass } else { group.size as f64 };
    let mut masses: Vec<_> = groups.table().iter().map(get_mass).collect();
    masses.sort_by(|a, b| b.total_cmp(a));
    let [max, min] = [masses.first(), masses.last()].map(|mass| mass.copied().unwrap_or(1.0));
    let count = masses.len();
    let linking_length = groups.linking_length();
    let caption = format!("Mass function of {count} groups; linking length {linking_length:.4}");
    save_chart(output, [PLOT_SIZE as u32, 560], &caption, |canvas| {
        let mut chart = ChartBuilder::on(canvas)
            .x_label_area_size(X_LABEL_HEIGHT)
            .y_label_area_size(Y_LABEL_WIDTH)
            .build_cartesian_2d(
                (min / 2.0..max * 2.0).log_scale(),
                (0.7..2.0 * count.max(5) as f64).log_scale(),
            )?;
        let format_tick = |value: &f64| {
            if (1.0..1e5).contains(value) { format!("{value:.0}") } else { format!("{value:.0e}") }
        };
        chart
            .configure_mesh()
            .x_desc(if has_masses { "M, in the snapshot's units" } else { "M, in particles" })
            .y_desc("groups of at least M")
            .x_label_formatter(&format_tick)
            .y_label_formatter(&format_tick)
            .light_line_style(BLACK.mix(0.05))
            .label_style((FONT, 16))
            .draw()?;
        // Ranks are sampled in steps of 1%, because finer steps are invisible on a logarithmic
        // axis.
        let next_rank = |&rank: &usize| Some(rank + 1 + rank / 100);
        let ranks = std::iter::successors(Some(1), next_rank).take_while(|&rank| rank < count);
        let corners = ranks.chain((count > 0).then_some(count)).flat_map(|rank| {
            [masses[rank - 1], masses[rank.min(count - 1)]].map(|mass| (mass, rank as f64))
        });
        chart.draw_series(LineSeries::new(corners, RGBColor(49, 104, 142).stroke_width(2)))?;
        Ok(())
    })
}
