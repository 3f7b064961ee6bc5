//! Output arrays that threads write at scattered indices. Searches run in tree order, but results
//! are stored in the order of the input points.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU32, AtomicU64};

use shardmill_core::{Buffer, Floats, Result, memory, threads};

use crate::space::Points;

/// Edges from neighbors to points, ordered by destination. There are no self-loops.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct NeighborEdges {
    /// The neighbor at the start of each edge.
    pub sources: Buffer<i64>,
    /// The query point at the end of each edge.
    pub targets: Buffer<i64>,
    /// The length of each edge, in the precision of the points.
    pub distances: Floats,
}

macro_rules! define_atomic_views {
    ($($name:ident: $integer:ty => $atomic:ty),*) => {$(
        /// Views `values` as atomics. Relaxed loads and stores compile to ordinary ones.
        pub fn $name(values: &mut [$integer]) -> &[$atomic] {
            const { assert!(align_of::<$integer>() == align_of::<$atomic>()) };
            // SAFETY: an atomic has its integer's size and valid values, the alignments are equal,
            // and the exclusive borrow keeps every other access away.
            unsafe { &*(std::ptr::from_mut(values) as *const [$atomic]) }
        }
    )*};
}

define_atomic_views!(as_atomic_u32: u32 => AtomicU32, as_atomic_u64: u64 => AtomicU64, as_atomic_i64: i64 => AtomicI64);

pub struct EdgeWriter<'a> {
    sources: &'a [AtomicI64],
    /// Only the array for the points' precision is non-empty.
    distances_f32: &'a [AtomicU32],
    distances_f64: &'a [AtomicU64],
}

impl EdgeWriter<'_> {
    #[inline(always)]
    pub fn set(&self, edge: usize, source: u32, squared_distance: f64) {
        self.sources[edge].store(source.into(), Relaxed);
        match self.distances_f32.get(edge) {
            Some(distance) => distance.store((squared_distance.sqrt() as f32).to_bits(), Relaxed),
            None => self.distances_f64[edge].store(squared_distance.sqrt().to_bits(), Relaxed),
        }
    }

    /// Prefetches the memory of an edge that will be set soon.
    #[inline(always)]
    pub fn prefetch(&self, edge: usize) {
        memory::prefetch(self.sources, edge);
        match self.distances_f32 {
            [] => memory::prefetch(self.distances_f64, edge),
            distances_f32 => memory::prefetch(distances_f32, edge),
        }
    }
}

/// A type with the maximum size of one edge, for memory checks.
pub type MaxEdgeBytes = [u8; 24];

/// Allocates the edges and fills `targets`. Point `i`'s edges start at index `first_edge(i)`.
/// `fill` sets the sources and distances.
pub fn build_edges(
    points: Points<'_>,
    first_edge: impl Fn(usize) -> usize + Sync,
    fill: impl FnOnce(&EdgeWriter<'_>) -> Result<()>,
) -> Result<NeighborEdges> {
    const TASK_POINTS: usize = 1 << 15;
    let edge_count = first_edge(points.len());
    let is_f32 = matches!(points, Points::F32(_));
    memory::ensure_fits::<MaxEdgeBytes>(edge_count)?;
    let mut sources = memory::allocate_zeroed(edge_count)?;
    let mut targets = memory::allocate_zeroed(edge_count)?;
    let mut distances_f32 = memory::allocate_zeroed::<f32>(if is_f32 { edge_count } else { 0 })?;
    let mut distances_f64 = memory::allocate_zeroed::<f64>(if is_f32 { 0 } else { edge_count })?;
    let writer = EdgeWriter {
        sources: as_atomic_i64(&mut sources),
        distances_f32: as_atomic_u32(bytemuck::cast_slice_mut(&mut distances_f32)),
        distances_f64: as_atomic_u64(bytemuck::cast_slice_mut(&mut distances_f64)),
    };
    let tasks = (0..points.len())
        .step_by(TASK_POINTS)
        .map(|start| start..points.len().min(start + TASK_POINTS));
    let lengths = tasks.clone().map(|task| first_edge(task.end) - first_edge(task.start));
    threads::for_each(tasks.zip(memory::split_mut(&mut targets, lengths)), |(task, targets)| {
        let offset = first_edge(task.start);
        // Prefault in order, so that one thread clears each huge page. With scattered first writes,
        // several threads would fault on the same page.
        (offset..offset + targets.len()).step_by(512).for_each(|edge| writer.set(edge, 0, 0.0));
        for point in task {
            targets[first_edge(point) - offset..first_edge(point + 1) - offset].fill(point as i64);
        }
        Ok(())
    })?;
    fill(&writer)?;
    let distances = if is_f32 { distances_f32.into() } else { distances_f64.into() };
    Ok(NeighborEdges { sources: sources.into(), targets: targets.into(), distances })
}
