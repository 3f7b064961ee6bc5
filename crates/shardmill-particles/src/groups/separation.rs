//! The mean separation of the linking particles.

use shardmill_core::{Communicator, Error, Hint, Result, collective, threads};

use super::exact_sum::ExactSum;
use super::fields::to_floats;
use crate::domains::{ExchangeOptions, has_empty_region};
use crate::snapshot::{FieldReader, Snapshot, TypeSelector};

/// Masses that differ by less than this factor are one resolution. A zoom level is usually 8.
const ZOOM_STEP: f64 = 4.0;
/// The relative difference in total mass that the codes' physical constants can cause.
const MASS_TOLERANCE: f64 = 1e-3;

/// The masses of one type, rescaled if the snapshot is subsampled.
#[derive(Clone, Copy)]
struct MassStatistics {
    ptype: u8,
    total: f64,
    mean: f64,
    /// Of the positive masses.
    min: f64,
    max: f64,
}

impl MassStatistics {
    fn is_uniform(&self) -> bool {
        self.max < ZOOM_STEP * self.min
    }

    /// The particle mass at this type's highest resolution.
    fn get_finest_mass(&self) -> f64 {
        if self.is_uniform() { self.mean } else { self.min }
    }
}

fn sum_totals(statistics: &[MassStatistics]) -> f64 {
    statistics.iter().map(|masses| masses.total).sum()
}

fn measure_masses(
    snapshot: &Snapshot,
    ptype: u8,
    exchange: ExchangeOptions,
    comm: &dyn Communicator,
) -> Result<MassStatistics> {
    const BATCH_ROWS: usize = 1 << 20;
    let scan_local_rows = || {
        let mut parts = Vec::new();
        let mut reader = FieldReader::new(snapshot, ptype, "mass")?;
        let rows = exchange.assign_rows(comm.part(), snapshot.count(ptype));
        for start in rows.clone().step_by(BATCH_ROWS) {
            let batch =
                to_floats(&reader.read(start..rows.end.min(start + BATCH_ROWS as u64))?, 1)?;
            parts.extend(threads::map((0..batch.len()).step_by(BATCH_ROWS / 8), |first| {
                let mut sum = ExactSum::default();
                let mut min = f64::INFINITY;
                let mut max = 0.0_f64;
                for mass in batch.slice(first..batch.len().min(first + BATCH_ROWS / 8)).iter() {
                    sum.add(mass);
                    min = if mass > 0.0 { min.min(mass) } else { min };
                    max = max.max(mass);
                }
                Ok((sum, min, max))
            })?);
        }
        Ok(parts)
    };
    let count = snapshot.count(ptype) as f64;
    let statistics = match snapshot.header().get_table_mass(ptype) {
        Some(mass) => [mass * count, mass, mass],
        None => {
            let mut sum = ExactSum::default();
            let mut min = f64::INFINITY;
            let mut max = 0.0_f64;
            for (part_sum, part_min, part_max) in
                collective::gather_concatenated(comm, scan_local_rows())?
            {
                sum.merge(part_sum);
                min = min.min(part_min);
                max = max.max(part_max);
            }
            [sum.value(), min, max]
        }
    };
    let weight = snapshot.header().get_sample_weight(ptype)?;
    let [total, min, max] = statistics.map(|mass| mass * weight);
    Ok(MassStatistics { ptype, total, mean: total / count, min, max })
}

/// The mass that the stated cosmology puts in `volume`, in the file's units.
fn compute_expected_mass(snapshot: &Snapshot, volume: f64) -> Option<f64> {
    /// In g/cm³, divided by h².
    const CRITICAL_DENSITY: f64 = 1.878_34e-29;
    let units = &snapshot.header().units;
    let cosmology = &snapshot.header().cosmology;
    let h = if units.include_h { 1.0 } else { cosmology.h? };
    let density = cosmology.omega_matter? * CRITICAL_DENSITY * h * h;
    Some(density * units.length?.powi(3) / units.mass? * volume).filter(|&mass| mass > 0.0)
}

/// (Ω_m − Ω_b) / Ω_m, if the snapshot states both.
fn compute_dark_fraction(snapshot: &Snapshot) -> Option<f64> {
    let cosmology = &snapshot.header().cosmology;
    Some(1.0 - cosmology.omega_baryon? / cosmology.omega_matter?)
        .filter(|&fraction| 0.0 < fraction && fraction < 1.0)
}

fn no_separation_error(cause: &str) -> Error {
    Error::usage(cause).with_hint(Hint::new("linking_length"))
}

/// The side of the volume that one particle of `types` occupies at the mean density. In a zoom run,
/// that is one of the lightest dark-matter particles.
pub fn compute_mean_separation(
    snapshot: &Snapshot,
    types: &[u8],
    exchange: ExchangeOptions,
    comm: &dyn Communicator,
) -> Result<f64> {
    let header = snapshot.header();
    let volume: f64 = header.space.sides().iter().product();
    if volume == 0.0 {
        return Err(no_separation_error("with no periodic box there is no mean separation"));
    }
    let count_particles =
        |types: &[u8]| types.iter().map(|&ptype| snapshot.count(ptype)).sum::<u64>() as f64;
    let measure_types = |selector| {
        let mut types = snapshot.select_types(&[selector]);
        types.retain(|&ptype| snapshot.has_field(ptype, "mass"));
        types
            .into_iter()
            .map(|ptype| measure_masses(snapshot, ptype, exchange, comm))
            .collect::<Result<Vec<_>>>()
    };
    let dark_types = snapshot.select_types(&[TypeSelector::Dark]);
    let mut dark = measure_types(TypeSelector::Dark)?;
    if let Some(masses) = dark.iter().find(|masses| !masses.total.is_normal()) {
        let message = format!(
            "the masses of type {} sum to {}, so they give no mean separation",
            masses.ptype, masses.total
        );
        return Err(Error::data(message));
    }
    if dark.len() < dark_types.len() {
        dark.clear();
    }
    let dark_mass = sum_totals(&dark);
    let baryon_mass = sum_totals(&measure_types(TypeSelector::Baryons)?);
    let max_mass = dark.iter().map(|masses| masses.max).fold(0.0, f64::max);
    let is_zoom = dark.iter().any(|masses| max_mass >= ZOOM_STEP * masses.min);
    let finest = dark
        .iter()
        .filter(|masses| types.contains(&masses.ptype))
        .min_by(|a, b| a.get_finest_mass().total_cmp(&b.get_finest_mass()))
        .filter(|_| types.iter().all(|ptype| dark_types.contains(ptype)));

    let is_cosmological = header.cosmological == Some(true);
    let dark_fraction = compute_dark_fraction(snapshot);
    let expected_mass =
        compute_expected_mass(snapshot, volume).filter(|_| is_cosmological && !dark.is_empty());
    let total_mass = dark_mass + baryon_mass + sum_totals(&measure_types(TypeSelector::Neutrinos)?);
    let mass_ratio = expected_mass.map(|expected| total_mass / expected);
    let is_cut_out = match mass_ratio {
        // If the masses add up, no pass over the positions is needed.
        Some(ratio) if ratio > 1.0 - MASS_TOLERANCE => false,
        _ if snapshot.is_partial() => true,
        _ if !is_cosmological => false,
        _ => {
            let (tested_types, coarse_count) = match dark.is_empty() {
                true => {
                    let types = snapshot.select_types(&[TypeSelector::All]);
                    let count = count_particles(&types);
                    (types, count)
                }
                false => (dark_types.clone(), dark_mass / max_mass),
            };
            has_empty_region(snapshot, &tested_types, coarse_count, exchange, comm)?
                || mass_ratio.is_some_and(|ratio| is_slightly_trimmed(ratio, dark_fraction))
        }
    };

    if is_cut_out {
        let (Some(finest), Some(expected_mass)) = (finest, expected_mass) else {
            return Err(no_separation_error(
                "the particles fill only part of the box, as in a cut-out, so their mean separation \
                 requires dark-matter masses, units and Omega0",
            ));
        };
        // Without baryons, dark-matter particles represent all matter.
        let declares_gas = header.declared_counts.first().is_some_and(|&count| count > 0);
        let has_baryons =
            declares_gas || !snapshot.select_types(&[TypeSelector::Baryons]).is_empty();
        let is_ambiguous = has_baryons || mass_ratio.is_some_and(is_like_dark_fraction);
        let fraction = match dark_fraction {
            None if is_ambiguous => {
                return Err(no_separation_error(
                    "the particles hold only part of the box's mass, as in a cut-out, and without \
                     OmegaBaryon the mean density of dark matter is unknown",
                ));
            }
            Some(fraction) if has_baryons => fraction,
            _ => 1.0,
        };
        return Ok((finest.get_finest_mass() * volume / (fraction * expected_mass)).cbrt());
    }
    let Some(finest) = finest.filter(|finest| dark.len() > 1 || !finest.is_uniform()) else {
        if is_zoom && is_cosmological {
            return Err(no_separation_error(
                "in a zoom run, only dark matter has a mean separation",
            ));
        }
        return Ok((volume / count_particles(types)).cbrt());
    };
    // Where only the zoom region has baryons, heavy particles represent both kinds of matter.
    let fraction = match dark_fraction {
        _ if baryon_mass == 0.0 => 1.0,
        Some(fraction) => fraction,
        None if baryon_mass < 0.5 * finest.total => finest.total / (finest.total + baryon_mass),
        None => dark_mass / (dark_mass + baryon_mass),
    };
    Some((finest.get_finest_mass() * volume / (fraction * (dark_mass + baryon_mass))).cbrt())
        .filter(|separation| separation.is_normal())
        .ok_or_else(|| {
            Error::data("the masses give no mean separation").with_hint(Hint::new("linking_length"))
        })
}

/// Whether a box with no visibly empty region, and `mass_ratio` of its expected mass, was trimmed.
/// The alternatives are a random sample, which omits more, and a file without its run's baryons.
/// Without Ω_b, the particles are the better estimate if they lack only a little.
fn is_slightly_trimmed(mass_ratio: f64, dark_fraction: Option<f64>) -> bool {
    mass_ratio > 0.75
        && dark_fraction
            .map_or(mass_ratio < 0.98, |fraction| (mass_ratio - fraction).abs() > MASS_TOLERANCE)
}

/// Whether `mass_ratio` could be the dark matter's fraction of all matter.
fn is_like_dark_fraction(mass_ratio: f64) -> bool {
    (0.8..0.88).contains(&mass_ratio)
}
