//! Sweeps of a matrix that arrives in batches of rows, or is divided among workers.
//!
//! A column or full aggregate takes two passes. The first adds each batch to a
//! [`PartialAggregate`] and merges those of all workers. The second applies the resulting
//! [`Operands`] to each batch. [`BatchSweep`] gives sweeps by rows the same interface.

use shardmill_core::{Matrix, Result, with_floats};

use crate::axis::Axis;
use crate::by_row::RowSweep;
use crate::layout::RowLayout;
pub use crate::operands::Operands;
pub use crate::partial::PartialAggregate;
use crate::pass::OutputPass;
use crate::reshape::to_sparse;
use crate::sweep::Sweep;
use crate::sweep_kind::SweepKind;

/// A sweep whose column or full aggregate, if it has one, has been computed.
#[derive(Debug)]
pub struct BatchSweep {
    kind: SweepKind,
    operands: Option<Operands>,
}

impl BatchSweep {
    /// `aggregate_all_rows` is called unless `sweep` is by rows.
    ///
    /// # Errors
    ///
    /// That of `aggregate_all_rows`, or of finishing its result.
    pub fn new(
        sweep: &Sweep,
        aggregate_all_rows: impl FnOnce() -> Result<PartialAggregate>,
    ) -> Result<Self> {
        let operands = (sweep.axis != Axis::Row).then(|| aggregate_all_rows()?.finish());
        Ok(Self { kind: sweep.kind, operands: operands.transpose()? })
    }

    fn get_pass(&self) -> OutputPass<'_> {
        OutputPass::new(RowSweep { kind: self.kind, is_transposed: false }, self.operands.as_ref())
    }

    /// Whether the result has the entries of the input, whatever the values.
    pub fn preserves_sparsity(&self) -> bool {
        self.kind.skips_implicit_zeros()
    }

    /// Whether the canonical `batch` is sparse and its result is dense.
    ///
    /// # Errors
    ///
    /// If the job is cancelled.
    pub fn densifies(&self, batch: &Matrix) -> Result<bool> {
        let layout = RowLayout::new(batch);
        with_floats!(batch.values(), values => self.get_pass().densifies(layout, values))
    }

    /// Sweeps a canonical batch.
    ///
    /// # Errors
    ///
    /// If the result does not fit in memory.
    pub fn apply(&self, batch: &Matrix) -> Result<Matrix> {
        match self.get_pass().apply(batch)? {
            // Drops explicit zeros, so that the output does not show which batches were dense.
            result @ Matrix::Sparse(_) if !self.preserves_sparsity() => to_sparse(&result),
            result => Ok(result),
        }
    }
}
