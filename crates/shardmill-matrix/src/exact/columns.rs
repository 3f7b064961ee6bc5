//! One accumulator for each column, and the division of dense and sparse input among threads.

use std::sync::{Mutex, PoisonError};

use serde::{Deserialize, Serialize};
use shardmill_core::{Csr, Id, Result, job, memory, threads, with_ids};

use super::accumulator::Accumulator;
use super::extended_float::ExtendedFloat;
use super::extremum::Extremum;
use super::moments::{Moments, get_term};
use super::product::Product;
use super::softmax::ExponentialSum;
use super::sum::ExpansionSum;
use crate::kernels::fold::{Fold, two_sum};
use crate::kernels::lane_sums::SumTerm;
use crate::kernels::real::Real;
use crate::kernels::reduce_columns::{STRIP_WIDTH, Strip, get_tile_row_count};
use crate::kernels::simd::vectorized;
use crate::layout::RowLayout;
use crate::statistic::{ExtraStatistic, Statistic};
use crate::sweep_kind::SweepKind;

/// The minimum number of sparse entries for which another task is worth its overhead.
const TASK_ENTRY_COUNT: usize = 1 << 18;

#[derive(Clone, Debug, Serialize, Deserialize)]
enum AccumulatorVec {
    Sums(Vec<ExpansionSum>),
    Moments(Vec<Moments>),
    Extrema(Vec<Extremum>),
    Products(Vec<Product>),
    Exponentials(Vec<ExponentialSum>),
}

macro_rules! with_accumulators {
    ($accumulators:expr, $name:pat => $body:expr) => {
        match $accumulators {
            AccumulatorVec::Sums($name) => $body,
            AccumulatorVec::Moments($name) => $body,
            AccumulatorVec::Extrema($name) => $body,
            AccumulatorVec::Products($name) => $body,
            AccumulatorVec::Exponentials($name) => $body,
        }
    };
}

impl AccumulatorVec {
    /// An empty vector of the type that computes `statistic`.
    fn select(statistic: Statistic) -> Self {
        match statistic {
            Statistic { extra: ExtraStatistic::SquaredDeviations, .. } => Self::Moments(vec![]),
            Statistic { extra: ExtraStatistic::Exponentials, .. } => Self::Exponentials(vec![]),
            Statistic { fold: Fold::Product, .. } => Self::Products(vec![]),
            Statistic { fold, .. } if fold.is_sum() => Self::Sums(vec![]),
            _ => Self::Extrema(vec![]),
        }
    }
}

/// A statistic of each column. A full aggregate has one column, which holds all values.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ColumnAccumulators {
    statistic: Statistic,
    accumulators: AccumulatorVec,
    /// The index of each column's next value.
    end_index: f64,
    /// For each column, the index of its first implicit zero that has not been added; the zeros
    /// extend to `end_index`. Empty if there are none. Deferring them keeps the cost of a sparse
    /// batch independent of the column count.
    pending_zero_starts: Vec<f64>,
}

impl ColumnAccumulators {
    pub fn new(statistic: Statistic, column_count: usize, first_index: f64) -> Result<Self> {
        let mut accumulators = AccumulatorVec::select(statistic);
        // Also checks the memory for the operands and their copies, which are allocated later.
        memory::ensure_fits::<[f64; 12]>(column_count)?;
        with_accumulators!(&mut accumulators, columns => {
            memory::reserve(columns, column_count)?;
            columns.resize(column_count, Accumulator::new(statistic));
        });
        Ok(Self { statistic, accumulators, end_index: first_index, pending_zero_starts: vec![] })
    }

    pub fn len(&self) -> usize {
        with_accumulators!(&self.accumulators, columns => columns.len())
    }

    /// Adds complete rows of `self.len()` values.
    pub fn add_dense<T: Real>(&mut self, values: &[T]) -> Result<()> {
        self.add_pending_zeros();
        let statistic = self.statistic;
        let first_index = self.end_index;
        with_accumulators!(&mut self.accumulators, columns => {
            add_rows(columns, statistic, values, first_index)?;
        });
        self.end_index += values.len().checked_div(self.len()).unwrap_or(0) as f64;
        Ok(())
    }

    /// Adds a canonical sparse matrix, whose shape and indices are those of `csr`.
    pub fn add_sparse<T: Real>(&mut self, csr: &Csr, values: &[T]) -> Result<()> {
        let statistic = self.statistic;
        let first_index = self.end_index;
        let (row_count, column_count) = csr.shape();
        let is_full = self.len() != column_count;
        let end_index =
            first_index + row_count as f64 * if is_full { column_count as f64 } else { 1.0 };
        let term = get_term(statistic);
        match &mut self.accumulators {
            _ if is_full && !statistic.extra.is_index() => {
                self.add_dense(values)?;
                self.pending_zero_starts = vec![self.end_index];
            }
            AccumulatorVec::Sums(sums)
                if !term.is_quadratic() && values.len() >= 8 * sums.len() =>
            {
                with_ids!(csr.indices(), indices => match term {
                    SumTerm::Value => scatter_sums::<_, _, false>(sums, statistic, indices, values),
                    _ => scatter_sums::<_, _, true>(sums, statistic, indices, values),
                })?;
            }
            accumulators => with_accumulators!(accumulators, columns => {
                let zero_starts = &mut self.pending_zero_starts;
                with_ids!(csr.indices(), indices => {
                    add_entries(columns, zero_starts, statistic, csr, indices, values, first_index)
                })?;
            }),
        }
        self.end_index = end_index;
        Ok(())
    }

    /// Adds the values of `other`, which has the same statistic and length, with `index_offset`
    /// added to their indices. Later values follow the last of either.
    pub fn merge(&mut self, mut other: Self, index_offset: f64) {
        self.add_pending_zeros();
        other.add_pending_zeros();
        macro_rules! merge_variants {
            ($($variant:ident)*) => {
                match (&mut self.accumulators, &other.accumulators) {
                    $((AccumulatorVec::$variant(columns), AccumulatorVec::$variant(others)) => {
                        merge_columns(columns, self.statistic, others, index_offset)
                    })*
                    _ => unreachable!("the statistic determines the accumulator type"),
                }
            };
        }
        merge_variants!(Sums Moments Extrema Products Exponentials);
        self.end_index = self.end_index.max(other.end_index + index_offset);
    }

    pub fn get_end_index(&self) -> f64 {
        self.end_index
    }

    /// Writes the operands of each column, after `count` values, to `targets`, of which the second
    /// may be empty. Returns the columns whose operands are beyond `2^±500`, in ascending order.
    pub fn finish(
        mut self,
        kind: SweepKind,
        count: f64,
        [first_operands, second_operands]: [&mut [f64]; 2],
    ) -> Result<Vec<(usize, [ExtendedFloat; 2])>> {
        const CHUNK_LENGTH: usize = 1 << 14;
        self.add_pending_zeros();
        let mut second_operands = second_operands.chunks_mut(CHUNK_LENGTH);
        let mut chunks = first_operands
            .chunks_mut(CHUNK_LENGTH)
            .map(|first_operands| (first_operands, second_operands.next()));
        let finish_chunk = |chunk_index: usize,
                            first_operands: &mut [f64],
                            second_operands: Option<&mut [f64]>| {
            let start = chunk_index * CHUNK_LENGTH;
            let second_operands = second_operands.unwrap_or_default();
            let mut extreme_operands = vec![];
            with_accumulators!(&self.accumulators, columns => {
                let pairs = first_operands.iter_mut().zip(&columns[start..]);
                for (offset, (first, column)) in pairs.enumerate() {
                    let operands = column.finish(kind, count);
                    *first = operands[0].to_f64();
                    if let Some(second) = second_operands.get_mut(offset) {
                        *second = operands[1].to_f64();
                    }
                    if operands[0].is_extreme() || operands[1].is_extreme() {
                        extreme_operands.push((start + offset, operands));
                    }
                }
            });
            Ok(extreme_operands)
        };
        if chunks.len() == 1
            && let Some((first_operands, second_operands)) = chunks.next()
        {
            return finish_chunk(0, first_operands, second_operands);
        }
        let extreme_operands =
            threads::map(chunks.enumerate(), |(index, (first_operands, second_operands))| {
                finish_chunk(index, first_operands, second_operands)
            })?;
        Ok(extreme_operands.concat())
    }

    fn add_pending_zeros(&mut self) {
        let zero_starts = std::mem::take(&mut self.pending_zero_starts);
        with_accumulators!(&mut self.accumulators, columns => {
            for (column, start) in columns.iter_mut().zip(zero_starts) {
                add_zeros_until(column, self.statistic, start, self.end_index);
            }
        });
    }
}

/// The operands of `kind` for one vector of `length` values, of which `values` are stored and the
/// others are zero. The aggregate must not be an index.
pub fn aggregate_vector<T: Real>(
    kind: SweepKind,
    values: &[T],
    length: usize,
) -> Result<[ExtendedFloat; 2]> {
    /// Below this length, the SIMD kernels' fixed cost exceeds their speedup.
    const MIN_TILE_LENGTH: usize = 64;
    fn aggregate_with<T: Real, A: Accumulator>(
        _: Vec<A>,
        kind: SweepKind,
        values: &[T],
        length: f64,
    ) -> Result<[ExtendedFloat; 2]> {
        let statistic = kind.statistic();
        let mut accumulator = A::new(statistic);
        if values.len() < MIN_TILE_LENGTH {
            vectorized!(_ => for &value in values {
                accumulator.add(statistic, value.into(), 0.0);
            });
        } else {
            add_rows(std::slice::from_mut(&mut accumulator), statistic, values, 0.0)?;
        }
        add_zeros_until(&mut accumulator, statistic, values.len() as f64, length);
        Ok(accumulator.finish(kind, length))
    }
    with_accumulators!(AccumulatorVec::select(kind.statistic()), empty => {
        aggregate_with(empty, kind, values, length as f64)
    })
}

/// The index of the extremum of a sparse vector, from its `(index, value)` entries in order.
pub fn find_sparse_index(
    statistic: Statistic,
    entries: impl Iterator<Item = (f64, f64)>,
    length: usize,
) -> f64 {
    let mut extremum = Extremum::new(statistic);
    let mut zero_start = 0.0;
    for (index, value) in entries {
        add_zeros_until(&mut extremum, statistic, zero_start, index);
        extremum.add(statistic, value, index);
        zero_start = index + 1.0;
    }
    add_zeros_until(&mut extremum, statistic, zero_start, length as f64);
    extremum.index
}

#[inline(always)]
fn add_zeros_until<A: Accumulator>(column: &mut A, statistic: Statistic, start: f64, end: f64) {
    if start < end {
        column.add_zeros(statistic, start, end - start);
    }
}

fn merge_columns<A: Accumulator>(
    columns: &mut [A],
    statistic: Statistic,
    others: &[A],
    index_offset: f64,
) {
    for (column, other) in columns.iter_mut().zip(others) {
        column.merge(statistic, other, index_offset);
    }
}

fn add_rows<T: Real, A: Accumulator>(
    columns: &mut [A],
    statistic: Statistic,
    values: &[T],
    first_index: f64,
) -> Result<()> {
    if values.is_empty() {
        return Ok(());
    }
    let column_count = columns.len();
    let tile_row_count = get_tile_row_count(columns.len());
    let row_chunks = values.chunks(tile_row_count * column_count).enumerate();
    let add_tile = |columns: &mut [A],
                    strip_index: usize,
                    (chunk_index, row_chunk): (usize, &[T])| {
        let tile = Strip::new(row_chunk, column_count, strip_index * STRIP_WIDTH);
        A::add_tile(columns, statistic, tile, first_index + (chunk_index * tile_row_count) as f64);
    };
    let strip_count = column_count.div_ceil(STRIP_WIDTH);
    if row_chunks.len() == 1 && strip_count == 1 {
        add_tile(columns, 0, (0, values));
        return Ok(());
    }
    if row_chunks.len() == 1 || strip_count >= 4 * threads::num_threads() {
        let strips = columns.chunks_mut(STRIP_WIDTH).enumerate();
        return threads::for_each(strips, |(strip_index, columns)| {
            row_chunks.clone().try_for_each(|row_chunk| {
                add_tile(columns, strip_index, row_chunk);
                job::check_cancelled()
            })
        });
    }
    // Too few strips to occupy the threads, so each thread has accumulators for all columns.
    let tiles =
        row_chunks.flat_map(|row_chunk| (0..strip_count).map(move |index| (index, row_chunk)));
    let create_columns = || vec![A::new(statistic); column_count];
    let thread_columns =
        threads::for_each_with(tiles, create_columns, |local, (strip_index, row_chunk)| {
            let start = strip_index * STRIP_WIDTH;
            add_tile(
                &mut local[start..column_count.min(start + STRIP_WIDTH)],
                strip_index,
                row_chunk,
            );
            Ok(())
        })?;
    thread_columns.iter().for_each(|local| merge_columns(columns, statistic, local, 0.0));
    Ok(())
}

/// Each thread scans all rows, and adds the entries of its own range of columns.
fn add_entries<T: Real, I: Id, A: Accumulator>(
    columns: &mut [A],
    zero_starts: &mut Vec<f64>,
    statistic: Statistic,
    csr: &Csr,
    indices: &[I],
    values: &[T],
    first_index: f64,
) -> Result<()> {
    let (row_count, column_count) = csr.shape();
    let layout = RowLayout::Sparse(csr);
    if !A::IGNORES_ZEROS {
        zero_starts.resize(columns.len(), first_index);
    }
    let is_full = columns.len() != column_count;
    let task_count = if values.len() < TASK_ENTRY_COUNT { 1 } else { threads::num_threads() };
    let range_length = columns.len().div_ceil(task_count).max(1);
    let mut zero_starts = zero_starts.chunks_mut(range_length);
    let ranges = columns.chunks_mut(range_length).map(|columns| (columns, zero_starts.next()));
    threads::for_each(ranges.enumerate(), |(task_index, (columns, zero_starts))| {
        let start = task_index * range_length;
        let zero_starts = zero_starts.unwrap_or_default();
        vectorized!(_ => {
            for row in 0..row_count {
                if row % 4096 == 0 {
                    job::check_cancelled()?;
                }
                let mut entry_range = layout.value_range(&(row..row + 1));
                if !is_full && columns.len() < column_count {
                    // The binary searches make the accesses non-sequential, which defeats the
                    // hardware prefetcher.
                    for offset in (entry_range.start + 1024..entry_range.end + 1024).step_by(8) {
                        memory::prefetch(indices, offset);
                        memory::prefetch(values, offset);
                    }
                    let find_entry = |column: usize| match column {
                        0 => entry_range.start,
                        _ if column >= column_count => entry_range.end,
                        _ => {
                            let row_indices = &indices[entry_range.clone()];
                            let count = row_indices.partition_point(|id| id.index() < column);
                            entry_range.start + count
                        }
                    };
                    entry_range = find_entry(start)..find_entry(start + columns.len());
                }
                if !is_full {
                    // An update has too many instructions for the CPU to overlap consecutive cache
                    // misses.
                    for column in &indices[entry_range.clone()] {
                        memory::prefetch(columns, column.index() - start);
                        if size_of::<A>() > 64 {
                            memory::prefetch(columns, column.index() - start + 1);
                        }
                    }
                }
                let entries = indices[entry_range.clone()].iter().zip(&values[entry_range]);
                for (column, &value) in entries {
                    let (offset, index) = match is_full {
                        true => (0, row as f64 * column_count as f64 + column.index() as f64),
                        false => (column.index() - start, row as f64),
                    };
                    let column = &mut columns[offset];
                    let index = first_index + index;
                    if !A::IGNORES_ZEROS {
                        add_zeros_until(column, statistic, zero_starts[offset], index);
                        zero_starts[offset] = index + 1.0;
                    }
                    column.add(statistic, value.into(), index);
                }
            }
            Ok(())
        })
    })
}

/// Column sums for a matrix with many entries per column. Each thread sums a range of entries into
/// one `f64` per column for `f32` input, or two for `f64`, so that far more columns fit the cache.
/// A value whose addition would round is added directly to `sums`.
fn scatter_sums<T: Real, I: Id, const IS_MAGNITUDE: bool>(
    sums: &mut [ExpansionSum],
    statistic: Statistic,
    indices: &[I],
    values: &[T],
) -> Result<()> {
    let column_count = sums.len();
    let floats_per_column = 1 + usize::from(T::NEEDS_COMPENSATION);
    let task_count = values.len() / TASK_ENTRY_COUNT.max(4 * column_count);
    let range_length = values.len().div_ceil(task_count.clamp(1, threads::num_threads())).max(1);
    let sums = Mutex::new(sums);
    let lock_sums = || sums.lock().unwrap_or_else(PoisonError::into_inner);
    let ranges = indices.chunks(range_length).zip(values.chunks(range_length));
    threads::for_each(ranges, |(indices, values)| {
        let mut local = memory::allocate_zeroed::<f64>(floats_per_column * column_count)?;
        let mut evicted = vec![];
        for (indices, values) in indices.chunks(1 << 14).zip(values.chunks(1 << 14)) {
            vectorized!(_ => {
                scatter_terms::<T, I, IS_MAGNITUDE>(&mut local, indices, values, &mut evicted);
            });
            if !evicted.is_empty() {
                let mut sums = lock_sums();
                for (column, value) in evicted.drain(..) {
                    Accumulator::add(&mut sums[column], statistic, value, 0.0);
                }
            }
            job::check_cancelled()?;
        }
        for (sum, addends) in lock_sums().iter_mut().zip(local.chunks(floats_per_column)) {
            addends.iter().for_each(|&addend| sum.add(addend));
        }
        Ok(())
    })
}

/// Adds each value to its column's floats in `local` if that is exact, and otherwise to `evicted`.
#[inline(always)]
fn scatter_terms<T: Real, I: Id, const IS_MAGNITUDE: bool>(
    local: &mut [f64],
    indices: &[I],
    values: &[T],
    evicted: &mut Vec<(usize, f64)>,
) {
    const PREFETCH_DISTANCE: usize = 24;
    for (offset, (column, &value)) in indices.iter().zip(values).enumerate() {
        if let Some(prefetched_column) = indices.get(offset + PREFETCH_DISTANCE) {
            memory::prefetch(
                local,
                prefetched_column.index() << usize::from(T::NEEDS_COMPENSATION),
            );
        }
        let column = column.index();
        let value: f64 = value.into();
        let term = if IS_MAGNITUDE { value.abs() } else { value };
        if T::NEEDS_COMPENSATION {
            let pair = &mut local.as_chunks_mut::<2>().0[column];
            let (high, error) = two_sum(pair[0], term);
            let (low, remainder) = two_sum(pair[1], error);
            if remainder == 0.0 {
                *pair = [high, low];
                continue;
            }
        } else if let (sum, 0.0) = two_sum(local[column], term) {
            local[column] = sum;
            continue;
        }
        std::hint::cold_path();
        evicted.push((column, value));
    }
}
