//! Row aggregates, and sweeps that use them while the row is still in the cache.
//!
//! Rows are folded in floating point. A row whose fold may have overflowed or underflowed, or that
//! has a missing value, is aggregated again by the exact accumulators.

use std::ops::Range;

use shardmill_core::{Id, Result, memory, threads, with_ids};

use crate::aggregate_function::Aggregate;
use crate::exact::columns::{aggregate_vector, find_sparse_index};
use crate::kernels::apply::{apply_step, broadcast};
use crate::kernels::elements::Elements;
use crate::kernels::find::find_index;
use crate::kernels::fold::{Fold, FoldState};
use crate::kernels::real::Real;
use crate::kernels::reduce_rows::reduce_rows;
use crate::kernels::simd::vectorized;
use crate::kernels::tile::{RowBounds, TILE_BYTES};
use crate::layout::{MAX_TASK_LENGTH, RowLayout};
use crate::op::{Op, SweepStep};
use crate::statistic::ExtraStatistic::{self, SquaredDeviations};
use crate::statistic::Statistic;
use crate::sweep_kind::{CONSTANT_TOLERANCE, SweepKind};

/// A sweep whose aggregates are those of the stored rows.
#[derive(Clone, Copy)]
pub struct RowSweep {
    pub kind: SweepKind,
    /// Whether the stored rows are the columns of the caller's matrix.
    pub is_transposed: bool,
}

/// The aggregate of each row.
pub fn compute_aggregates<T: Real>(
    sweep: RowSweep,
    layout: RowLayout,
    values: &[T],
) -> Result<Vec<f64>> {
    let tasks = layout.split_into_tasks();
    let mut results = memory::allocate_zeroed(layout.shape().0)?;
    let task_results = memory::split_mut(&mut results, tasks.iter().map(Range::len));
    threads::for_each(tasks.into_iter().zip(task_results), |(task, results)| {
        let mut tile = RowTile::new(layout);
        for rows in layout.chunk_rows(task.clone(), 64 * RowTile::<T>::MAX_LENGTH) {
            tile.select_rows(&rows);
            tile.compute_operands(sweep, &values[layout.value_range(&rows)])?;
            results[rows.start - task.start..][..rows.len()].copy_from_slice(&tile.totals);
        }
        Ok(())
    })?;
    Ok(results)
}

/// Sweeps the stored values of each row.
pub fn apply_sweep<T: Real>(
    sweep: RowSweep,
    layout: RowLayout,
    mut elements: Elements<T>,
) -> Result<()> {
    let tasks = layout
        .split_into_tasks()
        .into_iter()
        .map(|task| (elements.take(layout.value_range(&task).len()), task));
    threads::for_each(tasks, |(mut elements, task)| {
        let mut tile = RowTile::new(layout);
        for rows in layout.chunk_rows(task, RowTile::<T>::MAX_LENGTH) {
            tile.select_rows(&rows);
            tile.apply_sweep(sweep, elements.take(layout.value_range(&rows).len()))?;
        }
        Ok(())
    })
}

/// Consecutive rows that fit the cache, and their per-row results.
struct RowTile<'a, T> {
    layout: RowLayout<'a>,
    /// The offset of the tile's first value in the matrix.
    start: usize,
    /// The offsets of a sparse tile's rows, relative to `start`.
    row_offsets: Vec<usize>,
    totals: Vec<f64>,
    extras: Vec<f64>,
    means: Vec<f64>,
    /// The factor for each row's values, or empty if all are 1.
    scales: Vec<f64>,
    /// The rows that need the exact accumulators.
    exact_rows: Vec<usize>,
    operands: Vec<T>,
}

impl<'a, T: Real> RowTile<'a, T> {
    const MAX_LENGTH: usize = TILE_BYTES / size_of::<T>();

    fn new(layout: RowLayout<'a>) -> Self {
        let operands = vec![T::default(); Self::MAX_LENGTH + 32];
        let [totals, extras, means, scales] = Default::default();
        Self {
            layout,
            start: 0,
            row_offsets: vec![],
            totals,
            extras,
            means,
            scales,
            exact_rows: vec![],
            operands,
        }
    }

    fn select_rows(&mut self, rows: &Range<usize>) {
        self.start = self.layout.row_offset(rows.start);
        self.totals.resize(rows.len(), 0.0);
        self.extras.resize(rows.len(), 0.0);
        if let RowLayout::Sparse(csr) = self.layout {
            self.row_offsets.clear();
            with_ids!(csr.indptr(), indptr => {
                let offsets = &indptr[rows.start..=rows.end];
                self.row_offsets.extend(offsets.iter().map(|offset| offset.index() - self.start));
            });
        }
    }

    fn apply_sweep(&mut self, sweep: RowSweep, mut elements: Elements<T>) -> Result<()> {
        if sweep.kind == SweepKind::Softmax && !sweep.is_transposed {
            // Summing the stored exponentials avoids computing them twice, and propagates any NaN
            // that `FastMax` ignored.
            self.compute_statistic(
                Statistic::new(Fold::FastMax, ExtraStatistic::None),
                elements.values(),
            );
            self.apply_row_operands(SweepStep::Exponentiate, elements.begin_step())?;
            self.compute_statistic(Aggregate::Sum.statistic(), elements.values());
            vectorized!(_ => self.totals.iter_mut().for_each(|sum| *sum = 1.0 / *sum));
            return self.apply_row_operands(SweepStep::Apply(Op::Multiply), elements);
        }
        self.compute_operands(sweep, elements.values())?;
        if !self.scales.is_empty() {
            std::mem::swap(&mut self.totals, &mut self.scales);
            self.apply_row_operands(SweepStep::Apply(Op::Multiply), elements.begin_step())?;
            std::mem::swap(&mut self.totals, &mut self.scales);
        }
        // The first step's operands are in `totals`, and the swap brings in the second's.
        for step in sweep.kind.steps() {
            self.apply_row_operands(step, elements.begin_step())?;
            std::mem::swap(&mut self.totals, &mut self.extras);
        }
        Ok(())
    }

    /// Writes the operands of the first and second step to `totals` and `extras`, and fills
    /// `scales`.
    fn compute_operands(&mut self, sweep: RowSweep, values: &[T]) -> Result<()> {
        let kind = sweep.kind;
        let statistic = sweep.kind.statistic();
        let column_count = self.layout.shape().1;
        self.exact_rows.clear();
        self.scales.clear();
        // Column aggregates must be bit-identical in row-major and column-major order.
        let is_rounded = statistic.fold.is_sum() || statistic.fold == Fold::Product;
        if sweep.is_transposed && (is_rounded || kind == SweepKind::Softmax) {
            self.exact_rows.extend(0..self.totals.len());
        } else {
            self.compute_statistic(statistic, values);
            self.find_exact_rows(sweep, values);
            vectorized!(_ => kind.finish(column_count as f64, &mut self.totals, &mut self.extras));
        }
        for &row in &self.exact_rows {
            let row_values = get_row_bounds(self.layout, &self.row_offsets).get_row(values, row);
            let operands = aggregate_vector(kind, row_values, column_count)?;
            let exponent = kind.get_scale_exponent::<T>(operands);
            [self.totals[row], self.extras[row]] =
                operands.map(|operand| operand.to_f64_shifted(exponent));
            if exponent != 0 {
                self.scales.resize(self.totals.len(), 1.0);
                self.scales[row] = libm::scalbn(1.0, exponent);
            }
        }
        Ok(())
    }

    /// Fills `exact_rows` from the results of `compute_statistic`.
    fn find_exact_rows(&mut self, sweep: RowSweep, values: &[T]) {
        let kind = sweep.kind;
        let statistic = sweep.kind.statistic();
        let rows = get_row_bounds(self.layout, &self.row_offsets);
        let column_count = self.layout.shape().1 as f64;
        if statistic.extra.is_index() {
            return;
        }
        // A fold within these limits has neither overflowed nor underflowed, and its operands are
        // normal values of `T`.
        let has_root = matches!(kind.aggregate(), Aggregate::L2 | Aggregate::StandardDeviation);
        let (min, max) = match T::NEEDS_COMPENSATION || !kind.is_scale_invariant() {
            true => (1e-280, 1e280),
            false if has_root => (1e-54, 1e54),
            false => (1e-27, 1e27),
        };
        // The mean of a nearly constant row must be exact, because its error is all that remains
        // after centering.
        let tolerance = if kind == SweepKind::Standardize {
            CONSTANT_TOLERANCE.powi(2) / column_count
        } else {
            0.0
        };
        let is_in_range = move |value: f64| (value.abs() >= min) & (value.abs() <= max);
        let is_reliable = move |total: f64, extra: f64| match statistic {
            Statistic { extra: SquaredDeviations, .. } => {
                is_in_range(extra) & (extra > 2.0 * tolerance * total * total)
            }
            Statistic { fold: Fold::Product, .. } => is_in_range(total) & (extra >= 1e-280),
            _ => is_in_range(total),
        };
        let folds = self.totals.iter().zip(&self.extras);
        let are_all_reliable = if statistic.extra == SquaredDeviations
            || statistic.fold == Fold::Product
        {
            vectorized!(_ => {
                folds.clone().fold(true, |all, (&total, &extra)| all & is_reliable(total, extra))
            })
        } else {
            are_all_in_range(&self.totals, min, max)
        };
        if are_all_reliable {
            return;
        }
        for (row, (&total, &extra)) in folds.enumerate() {
            let mut row_values =
                rows.get_row(values, row).iter().map(|&value| -> f64 { value.into() });
            let is_final = match statistic {
                _ if is_reliable(total, extra) => true,
                _ if total.is_nan() => !statistic.skips_nan && row_values.any(f64::is_nan),
                Statistic { extra: SquaredDeviations, .. }
                    if extra == 0.0 && (1e-100..1e100).contains(&total.abs()) =>
                {
                    true
                }
                _ if total != 0.0 => false,
                Statistic { fold: Fold::Squares, .. }
                | Statistic { extra: SquaredDeviations, .. } => {
                    row_values.fold(true, |all, value| all & (value == 0.0))
                }
                Statistic { fold: Fold::Product, .. } => {
                    (row_values.len() as f64) < column_count || row_values.any(|value| value == 0.0)
                }
                // Which of 0 and -0 the fold keeps depends on their order.
                Statistic { fold: Fold::Min | Fold::Max, .. } => {
                    !row_values.fold(false, |any, value| any | (value.to_bits() == 1 << 63))
                }
                _ => true,
            };
            if !is_final {
                self.exact_rows.push(row);
            }
        }
    }

    /// Applies `step` to each element and its row's total.
    fn apply_row_operands(&mut self, step: SweepStep, elements: Elements<T>) -> Result<()> {
        // A tile is longer than `operands` only if it consists of one long row.
        let is_long = elements.len() > Self::MAX_LENGTH;
        let rows = if is_long {
            RowBounds::Uniform(Self::MAX_LENGTH)
        } else {
            get_row_bounds(self.layout, &self.row_offsets)
        };
        broadcast(&self.totals, rows, &mut self.operands);
        let prefetch_distance = elements.len().min(Self::MAX_LENGTH);
        let operands = &self.operands[..];
        let apply_to_tiles = |elements: Elements<T>| {
            elements
                .chunks(Self::MAX_LENGTH)
                .for_each(|tile| apply_step(step, tile, operands, prefetch_distance));
            Ok(())
        };
        if elements.len() > MAX_TASK_LENGTH {
            threads::for_each(elements.chunks(MAX_TASK_LENGTH), apply_to_tiles)
        } else {
            apply_to_tiles(elements)
        }
    }

    /// Fills `totals` and, if the statistic has a second quantity, `extras`.
    fn compute_statistic(&mut self, statistic: Statistic, values: &[T]) {
        let rows = get_row_bounds(self.layout, &self.row_offsets);
        let column_count = self.layout.shape().1;
        let Statistic { fold, extra, .. } = statistic;
        // Empty for a dense tile.
        let zero_counts =
            self.row_offsets.windows(2).map(|row| (column_count - (row[1] - row[0])) as f64);
        reduce_rows(fold, values, rows, &[], &mut self.totals);
        if !fold.is_sum() {
            for (total, _) in
                self.totals.iter_mut().zip(zero_counts.clone()).filter(|(_, count)| *count > 0.0)
            {
                let [stored, zero] = [*total, 0.0].map(FoldState::new);
                *total = fold.join(false, stored, zero).value;
            }
        }
        if extra == SquaredDeviations {
            self.means.clear();
            self.means.extend(self.totals.iter().map(|sum| sum / column_count as f64));
            reduce_rows(Fold::Squares, values, rows, &self.means, &mut self.extras);
            for ((deviations, mean), zero_count) in
                self.extras.iter_mut().zip(&self.means).zip(zero_counts)
            {
                *deviations += zero_count * mean * mean;
            }
        } else if fold == Fold::Product {
            reduce_rows(Fold::ProductBound, values, rows, &[], &mut self.extras);
        } else if extra.is_index() {
            for row in 0..self.totals.len() {
                self.extras[row] =
                    self.find_extremum_index(statistic, row, rows.get_row(values, row));
            }
        }
    }

    fn find_extremum_index(&self, statistic: Statistic, row: usize, values: &[T]) -> f64 {
        let RowLayout::Sparse(csr) = self.layout else {
            let extremum = self.totals[row];
            let is_last = statistic.extra == ExtraStatistic::LastIndex;
            return vectorized!(_ => find_index(values, extremum, is_last)) as f64;
        };
        let entries = values.iter().zip(self.start + self.row_offsets[row]..);
        let entries = entries.map(|(&value, entry)| (csr.indices().at(entry) as f64, value.into()));
        find_sparse_index(statistic, entries, csr.shape().1)
    }
}

/// Whether each magnitude is from `min` to `max`. Comparing bits takes fewer instructions.
fn are_all_in_range(values: &[f64], min: f64, max: f64) -> bool {
    let min = min.to_bits() as i64;
    let max = max.to_bits() as i64;
    vectorized!(_ => {
        let mut signs = 0;
        for value in values {
            let magnitude = value.abs().to_bits() as i64;
            signs |= (magnitude - min) | (max - magnitude);
        }
        signs >= 0
    })
}

fn get_row_bounds<'a>(layout: RowLayout, row_offsets: &'a [usize]) -> RowBounds<'a> {
    match layout {
        RowLayout::Dense(_, column_count) => RowBounds::Uniform(column_count),
        RowLayout::Sparse(_) => RowBounds::Ragged(row_offsets),
    }
}
