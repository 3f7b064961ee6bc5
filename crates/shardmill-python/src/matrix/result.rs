//! Prepares the result of a sweep for Python.

use shardmill::{Csr, Ids, Matrix, Result};
use shardmill_core::{memory, with_ids};

use crate::arrays::PackedMatrix;

/// Copies the indices of a sparse `result`, which it shares with the sweep's input. SciPy modifies
/// indices in place, which would otherwise corrupt the input.
pub fn copy_shared_indices(result: Matrix) -> Result<PackedMatrix> {
    let Matrix::Sparse(csr) = result else { return Ok(PackedMatrix(result)) };
    let copy_ids = |ids: &Ids| with_ids!(ids, ids => memory::map(ids, |id| id).map(Ids::from));
    let indptr = copy_ids(csr.indptr())?;
    let indices = copy_ids(csr.indices())?;
    // SAFETY: these are copies of the arrays of a validated matrix.
    let csr = unsafe { Csr::new_unchecked(csr.shape().1, indptr, indices, csr.values().clone()) };
    Ok(PackedMatrix(Matrix::Sparse(csr)))
}
