//! Column and full aggregates, accumulated batch by batch and merged across workers.

use serde::{Deserialize, Serialize};
use shardmill_core::{Error, Matrix, Result, memory, with_floats};

use crate::axis::Axis;
use crate::exact::columns::ColumnAccumulators;
use crate::kernels::real::Real;
use crate::layout::RowLayout;
use crate::operands::Operands;
use crate::reshape::{self, ensure_column_count};
use crate::sweep_kind::SweepKind;

/// The aggregate of the rows added so far. Create one with
/// [`Sweep::partial`](crate::Sweep::partial) or [`Sweep::partial_at`](crate::Sweep::partial_at). It
/// is serializable, so it can be sent to another worker.
///
/// Nothing is rounded before [`finish`](Self::finish), so the result is the same, bit for bit, for
/// any division of the rows into batches and workers, and for any order of merging.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PartialAggregate {
    kind: SweepKind,
    is_full: bool,
    column_count: usize,
    row_count: u64,
    /// Whether indices count from the matrix's first row instead of this aggregate's.
    has_global_indices: bool,
    accumulators: ColumnAccumulators,
}

impl PartialAggregate {
    pub(crate) fn new(
        kind: SweepKind,
        axis: Axis,
        column_count: usize,
        first_row: Option<u64>,
    ) -> Result<Self> {
        if axis == Axis::Row {
            return Err(Error::usage(
                "a sweep by rows has no partial aggregate; apply it to each batch",
            ));
        }
        let is_full = axis == Axis::All;
        let (accumulator_count, row_length) =
            if is_full { (1, column_count) } else { (column_count, 1) };
        let first_index = first_row.unwrap_or(0) as f64 * row_length as f64;
        let accumulators =
            ColumnAccumulators::new(kind.statistic(), accumulator_count, first_index)?;
        let has_global_indices = first_row.is_some();
        Ok(Self { kind, is_full, column_count, row_count: 0, has_global_indices, accumulators })
    }

    /// Adds the next rows.
    ///
    /// # Errors
    ///
    /// If `batch` has a different column count, memory is insufficient, or the job is cancelled.
    pub fn add(&mut self, batch: &Matrix) -> Result<()> {
        let batch = reshape::to_canonical(batch)?;
        with_floats!(batch.values(), values => self.add_values(RowLayout::new(&batch), values))
    }

    /// Adds the aggregate of other rows. For an index such as `argmax`, those rows follow this
    /// aggregate's rows, unless `other` was created by
    /// [`Sweep::partial_at`](crate::Sweep::partial_at).
    ///
    /// # Errors
    ///
    /// If `other` belongs to a different sweep or has a different column count.
    pub fn merge(&mut self, other: Self) -> Result<()> {
        let get_plan = |partial: &Self| (partial.kind, partial.is_full, partial.column_count);
        if get_plan(self) != get_plan(&other) {
            return Err(Error::usage(
                "cannot merge partial aggregates that differ in their sweep or column count",
            ));
        }
        let offset = if other.has_global_indices { 0.0 } else { self.accumulators.get_end_index() };
        self.accumulators.merge(other.accumulators, offset);
        self.has_global_indices |= other.has_global_indices;
        self.row_count += other.row_count;
        Ok(())
    }

    /// Rounds the aggregate, and derives the sweep's operands from it.
    ///
    /// # Errors
    ///
    /// If memory is insufficient or the job is cancelled.
    pub fn finish(self) -> Result<Operands> {
        let row_length = if self.is_full { self.column_count } else { 1 };
        let count = self.row_count as f64 * row_length as f64;
        let length = self.accumulators.len();
        let mut first_operands = memory::allocate_zeroed(length)?;
        let mut second_operands =
            memory::allocate_zeroed(length * (self.kind.steps().count() - 1))?;
        let extreme_operands = self.accumulators.finish(
            self.kind,
            count,
            [&mut first_operands, &mut second_operands],
        )?;
        Ok(Operands::new(
            self.kind,
            self.column_count,
            [first_operands, second_operands],
            extreme_operands,
        ))
    }

    pub(crate) fn add_values<T: Real>(&mut self, layout: RowLayout, values: &[T]) -> Result<()> {
        let (row_count, column_count) = layout.shape();
        ensure_column_count(self.column_count, column_count)?;
        match layout {
            RowLayout::Dense(..) => self.accumulators.add_dense(values)?,
            RowLayout::Sparse(csr) => self.accumulators.add_sparse(csr, values)?,
        }
        self.row_count += row_count as u64;
        Ok(())
    }
}
