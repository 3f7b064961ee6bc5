//! The pass of a sweep that writes the results.

use std::borrow::Cow;

use shardmill_core::{Dense, Matrix, Result, memory, threads, with_floats};

use crate::by_row::{self, RowSweep};
use crate::kernels::apply::apply_step;
use crate::kernels::elements::Elements;
use crate::kernels::real::Real;
use crate::layout::RowLayout;
use crate::op::{Op, SweepStep};
use crate::operands::Operands;
use crate::reshape;
use crate::sweep_kind::SweepKind;

/// A pass needs no rows but those that it is applied to.
#[derive(Clone, Copy)]
pub enum OutputPass<'a> {
    /// Aggregates each row, and then applies the result.
    ByRow(RowSweep),
    /// Applies a finished column or full aggregate.
    Precomputed(&'a Operands),
}

impl<'a> OutputPass<'a> {
    pub fn new(sweep: RowSweep, operands: Option<&'a Operands>) -> Self {
        operands.map_or(Self::ByRow(sweep), Self::Precomputed)
    }

    fn kind(self) -> SweepKind {
        match self {
            Self::ByRow(sweep) => sweep.kind,
            Self::Precomputed(operands) => operands.kind(),
        }
    }

    pub fn apply_to_elements<T: Real>(
        self,
        layout: RowLayout,
        elements: Elements<T>,
    ) -> Result<()> {
        match self {
            Self::ByRow(sweep) => by_row::apply_sweep(sweep, layout, elements),
            Self::Precomputed(operands) => operands.apply_to_elements(layout, elements),
        }
    }

    /// Whether the matrix is sparse and the pass would change an implicit zero.
    pub fn densifies<T: Real>(self, layout: RowLayout, values: &[T]) -> Result<bool> {
        if matches!(layout, RowLayout::Dense(..)) || self.kind().skips_implicit_zeros() {
            return Ok(false);
        }
        let SweepKind::Binary(op, _) = self.kind() else { return Ok(true) };
        let operands = match self {
            Self::ByRow(sweep) => Cow::from(by_row::compute_aggregates(sweep, layout, values)?),
            Self::Precomputed(operands) => operands.values().into(),
        };
        Ok(operands.chunks(1024).any(|operands| {
            let operands = Vec::from_iter(operands.iter().map(|&value| T::from_f64(value)));
            let mut zeros = vec![T::default(); operands.len()];
            apply_step(SweepStep::Apply(op), Elements::in_place(&mut zeros), &operands, 0);
            zeros.iter().any(|&result| result != T::default())
        }))
    }

    /// Allocates and returns the result. A sparse `matrix` must be canonical.
    pub fn apply(self, matrix: &Matrix) -> Result<Matrix> {
        let layout = RowLayout::new(matrix);
        let (row_count, column_count) = matrix.shape();
        with_floats!(matrix.values(), values => {
            if let (Matrix::Sparse(csr), true) = (matrix, self.densifies(layout, values)?) {
                let mut results = reshape::scatter_to_dense(csr, values)?;
                if let Self::ByRow(sweep @ RowSweep { kind: SweepKind::Binary(op, _), .. }) = self {
                    // Whether a batch becomes dense depends on its other rows. To be independent of
                    // the batching, a row's aggregate always comes from its sparse form.
                    let aggregates = by_row::compute_aggregates(sweep, layout, values)?;
                    apply_to_rows(op, &mut results, &aggregates)?;
                } else {
                    let dense_layout = RowLayout::Dense(row_count, column_count);
                    self.apply_to_elements(dense_layout, Elements::in_place(&mut results))?;
                }
                return Dense::new(row_count, column_count, results).map(Matrix::Dense);
            }
            let mut results = memory::allocate_zeroed(values.len())?;
            self.apply_to_elements(layout, Elements::out_of_place(values, &mut results))?;
            match matrix {
                Matrix::Dense(_) => Dense::new(row_count, column_count, results).map(Matrix::Dense),
                Matrix::Sparse(csr) => Ok(Matrix::Sparse(csr.with_values(results.into()))),
            }
        })
    }
}

// Defined here because `OutputPass` depends on `Operands`.
impl Operands {
    /// Sweeps some rows, as [`Sweep::apply`](crate::Sweep::apply) would within the full matrix.
    ///
    /// # Errors
    ///
    /// If `batch` has a different column count, the result does not fit in memory, or the job is
    /// cancelled.
    pub fn apply(&self, batch: &Matrix) -> Result<Matrix> {
        reshape::ensure_column_count(self.column_count(), batch.shape().1)?;
        OutputPass::Precomputed(self).apply(&*reshape::to_canonical(batch)?)
    }
}

/// Applies `op` in place to each row of a dense matrix and that row's operand.
fn apply_to_rows<T: Real>(op: Op, values: &mut [T], operands: &[f64]) -> Result<()> {
    const CHUNK_LENGTH: usize = 1024;
    let Some(column_count @ 1..) = values.len().checked_div(operands.len()) else { return Ok(()) };
    let task_row_count = (64 * CHUNK_LENGTH).div_ceil(column_count);
    let tasks =
        values.chunks_mut(task_row_count * column_count).zip(operands.chunks(task_row_count));
    threads::for_each(tasks, |(values, operands)| {
        let mut repeated = vec![T::default(); column_count.min(CHUNK_LENGTH)];
        for (row, &operand) in values.chunks_mut(column_count).zip(operands) {
            repeated.fill(T::from_f64(operand));
            for chunk in row.chunks_mut(CHUNK_LENGTH) {
                let operands = &repeated[..chunk.len()];
                apply_step(SweepStep::Apply(op), Elements::in_place(chunk), operands, 0);
            }
        }
        Ok(())
    })
}
