//! Histograms of a snapshot's positions, in bounded memory, with the rows distributed over ranks.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use shardmill_core::{Communicator, Result, collective, job, memory};

use super::options::ExchangeOptions;
use super::row_bounds::RowBounds;
use crate::snapshot::{FieldReader, PositionBlock, Snapshot};
use crate::space::{Bounds, Point, Points};

pub struct ParticleCounter<'a> {
    snapshot: &'a Snapshot,
    exchange: ExchangeOptions,
    comm: &'a dyn Communicator,
    /// Recorded during the first pass over each type.
    pub row_bounds: BTreeMap<u8, RowBounds>,
}

/// Overwrites its second argument with the bin indices to increment for the given points.
pub type BinClassifier<'a> = &'a (dyn Fn(Points<'_>, &mut Vec<u32>) + Sync);

impl<'a> ParticleCounter<'a> {
    pub fn new(
        snapshot: &'a Snapshot,
        exchange: ExchangeOptions,
        comm: &'a dyn Communicator,
    ) -> Self {
        Self { snapshot, exchange, comm, row_bounds: BTreeMap::new() }
    }

    /// Returns the periodic box or, along an open axis, the extent of the particles of `types`.
    pub fn compute_frame(&mut self, types: &[u8]) -> Result<Bounds> {
        let sides = self.snapshot.header().space.sides();
        let mut frame = Bounds { low: [0.0; 3], high: sides };
        if sides.contains(&0.0) {
            let mut extent = Bounds::EMPTY;
            for ptype in types {
                self.count_particles(*ptype, 0, &|_, _| {})?;
                extent = self.row_bounds[ptype]
                    .boxes
                    .iter()
                    .fold(extent, |total, bounds| total.union(bounds));
            }
            for axis in (0..3).filter(|&axis| sides[axis] == 0.0) {
                frame.low[axis] = extent.low[axis];
                frame.high[axis] = extent.high[axis];
            }
        }
        Ok(frame)
    }

    /// Returns the histogram of the wrapped positions of `ptype`, summed over all ranks.
    pub fn count_particles(
        &mut self,
        ptype: u8,
        bin_count: usize,
        classify: BinClassifier<'_>,
    ) -> Result<Vec<u64>> {
        let mut row_bounds = RowBounds::new(self.snapshot.count(ptype));
        let counts = collective::sum_counts(
            self.comm,
            self.count_local_rows(ptype, bin_count, classify, &mut row_bounds),
        )?;
        if !self.row_bounds.contains_key(&ptype) {
            let local_boxes = row_bounds
                .boxes
                .iter()
                .copied()
                .enumerate()
                .filter(|(_, bounds)| *bounds != Bounds::EMPTY);
            for (index, bounds) in
                collective::gather_concatenated(self.comm, Ok(local_boxes.collect()))?
            {
                row_bounds.boxes[index] = row_bounds.boxes[index].union(&bounds);
            }
            self.row_bounds.insert(ptype, row_bounds);
        }
        Ok(counts)
    }

    fn count_local_rows(
        &self,
        ptype: u8,
        bin_count: usize,
        classify: BinClassifier<'_>,
        row_bounds: &mut RowBounds,
    ) -> Result<Vec<u64>> {
        let rows = self.exchange.assign_rows(self.comm.part(), self.snapshot.count(ptype));
        let space = self.snapshot.header().space;
        job::begin_stage("counting", Some(rows.end - rows.start));
        // All threads share one histogram, so that memory does not grow with the thread count.
        let shared = Mutex::new((memory::allocate_zeroed::<u64>(bin_count)?, row_bounds));
        let visit = |(bins, wrapped): &mut (Vec<u32>, Vec<Point>), block: PositionBlock<'_>| {
            if space.contains(&block.bounds) {
                classify(block.points, bins);
            } else {
                wrapped.clear();
                wrapped.extend(
                    (0..block.points.len()).map(|index| space.wrap(block.points.point(index))),
                );
                classify(Points::F64(wrapped), bins);
            }
            let small_histogram =
                (bin_count <= MAX_SMALL_BINS).then(|| build_small_histogram(bins));
            let (counts, row_bounds) = &mut *shared.lock().unwrap_or_else(PoisonError::into_inner);
            match small_histogram {
                Some(small_histogram) => counts
                    .iter_mut()
                    .zip(small_histogram)
                    .for_each(|(count, increment)| *count += increment),
                None => bins.iter().for_each(|&bin| counts[bin as usize] += 1),
            }
            row_bounds.include_block(&block);
            Ok(())
        };
        FieldReader::for_positions(self.snapshot, ptype)?.visit_positions(&[rows], visit)?;
        Ok(shared.into_inner().unwrap_or_else(PoisonError::into_inner).0)
    }
}

const MAX_SMALL_BINS: usize = 256;

/// Counts indices below [`MAX_SMALL_BINS`]. Four interleaved tables keep a run of equal indices
/// from stalling on one counter.
fn build_small_histogram(bins: &[u32]) -> [u64; MAX_SMALL_BINS] {
    let mut tables = [[0_u64; MAX_SMALL_BINS]; 4];
    let (quads, remainder) = bins.as_chunks::<4>();
    for quad in quads {
        tables
            .iter_mut()
            .zip(quad)
            .for_each(|(table, &bin)| table[bin as usize % MAX_SMALL_BINS] += 1);
    }
    remainder.iter().for_each(|&bin| tables[0][bin as usize % MAX_SMALL_BINS] += 1);
    std::array::from_fn(|bin| tables.iter().map(|table| table[bin]).sum())
}
