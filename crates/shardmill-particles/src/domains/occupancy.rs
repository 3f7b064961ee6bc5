//! Detects whether particles fill their periodic box, or were cut out of it.

use shardmill_core::{Communicator, Result};

use super::counter::ParticleCounter;
use super::options::ExchangeOptions;
use crate::snapshot::Snapshot;
use crate::space::{Points, map_axes, widen_point, with_points};

/// Slabs along each axis. They reveal a box that was trimmed at a face.
const SLAB_COUNT: usize = 256;
/// Blocks along each axis. They reveal a sphere or a cylinder that touches the faces.
const BLOCKS_PER_AXIS: usize = 8;
const BLOCK_COUNT: usize = BLOCKS_PER_AXIS.pow(3);

/// Whether the particles of `types` leave a region empty that is too large to be a void.
///
/// `coarse_count` is how many of the heaviest of them would have their total mass. A zoom run fills
/// most of its box only at that resolution. The box must be periodic along every axis.
pub fn has_empty_region(
    snapshot: &Snapshot,
    types: &[u8],
    coarse_count: f64,
    exchange: ExchangeOptions,
    comm: &dyn Communicator,
) -> Result<bool> {
    let sides = snapshot.header().space.sides();
    let scale = sides.map(|side| SLAB_COUNT as f64 / side);
    let classify = |points: Points<'_>, bins: &mut Vec<u32>| {
        bins.resize(4 * points.len(), 0);
        with_points!(points, points => {
            for (bins, &point) in bins.as_chunks_mut().0.iter_mut().zip(points) {
                let point = widen_point(point);
                let slabs = map_axes(|axis| ((point[axis] * scale[axis]) as u32 as usize).min(SLAB_COUNT - 1));
                let [x, y, z] = map_axes(|axis| slabs[axis] / (SLAB_COUNT / BLOCKS_PER_AXIS));
                let block = x + BLOCKS_PER_AXIS * (y + BLOCKS_PER_AXIS * z);
                let indices = [slabs[0], slabs[1], slabs[2], block];
                *bins = std::array::from_fn::<_, 4, _>(|table| (table * SLAB_COUNT + indices[table]) as u32);
            }
        });
    };
    let mut counts = vec![0; 3 * SLAB_COUNT + BLOCK_COUNT];
    let mut counter = ParticleCounter::new(snapshot, exchange, comm);
    for &ptype in types {
        let type_counts = counter.count_particles(ptype, counts.len(), &classify)?;
        counts.iter_mut().zip(type_counts).for_each(|(total, count)| *total += count);
    }
    let (slabs, blocks) = counts.split_at(3 * SLAB_COUNT);

    // A lattice leaves gaps of one mean separation, and a few particles leave any gap by chance.
    let max_gap = 1.1 * (sides.iter().product::<f64>() / coarse_count).cbrt();
    let has_gap = coarse_count >= 200.0
        && slabs
            .chunks(SLAB_COUNT)
            .zip(scale)
            .any(|(counts, scale)| find_longest_gap(counts) as f64 > max_gap * scale);
    let filled_count = (0..BLOCK_COUNT).filter(|&corner| !is_cube_empty(blocks, corner)).count();
    let filled_fraction = filled_count as f64 / BLOCK_COUNT as f64;
    let cubes_per_box = BLOCK_COUNT as f64 / 8.0;
    let particle_count = blocks.iter().sum::<u64>() as f64;
    let has_empty_cubes = match coarse_count >= 100.0 * cubes_per_box {
        true => filled_fraction < 1.0,
        false => {
            filled_fraction <= 0.75 && particle_count >= 20.0 * filled_fraction * cubes_per_box
        }
    };
    Ok(has_gap || has_empty_cubes)
}

/// Whether the 2 × 2 × 2 blocks from index `corner` on are empty. The cube wraps around the box.
fn is_cube_empty(block_counts: &[u64], corner: usize) -> bool {
    (0..8).all(|offsets| {
        let indices = map_axes(|axis| {
            let stride = BLOCKS_PER_AXIS.pow(axis as u32);
            (corner / stride + (offsets >> axis & 1)) % BLOCKS_PER_AXIS * stride
        });
        block_counts[indices.iter().sum::<usize>()] == 0
    })
}

/// The longest run of zeros in `counts`, which wraps around.
fn find_longest_gap(counts: &[u64]) -> usize {
    counts.repeat(2).split(|&count| count > 0).map(<[u64]>::len).max().unwrap_or(0)
}
