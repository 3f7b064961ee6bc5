//! Column and full aggregates that can be pickled and sent between workers.

use pyo3::prelude::*;
use shardmill::matrix::streaming::{Operands, PartialAggregate};
use shardmill_core::wire;

use super::result::copy_shared_indices;
use crate::arrays::PackedMatrix;
use crate::call::{OrRaise, detached};

#[pyclass(name = "Partial", module = "shardmill._native.matrix")]
pub struct PyPartialAggregate(pub PartialAggregate);

#[pymethods]
impl PyPartialAggregate {
    /// Unpickles.
    #[new]
    fn new(state: &[u8]) -> PyResult<Self> {
        wire::decode(state).map(Self).or_raise()
    }

    fn __getnewargs__(&self, py: Python<'_>) -> PyResult<(Vec<u8>,)> {
        detached(py, || Ok((wire::encode(&self.0)?,)))
    }

    fn add(&mut self, py: Python<'_>, matrix: PackedMatrix) -> PyResult<()> {
        detached(py, || self.0.add(&matrix.0))
    }

    fn merge(&mut self, py: Python<'_>, other: PyRef<'_, Self>) -> PyResult<()> {
        let other = other.0.clone();
        detached(py, || self.0.merge(other))
    }

    fn finish(&self, py: Python<'_>) -> PyResult<PyOperands> {
        detached(py, || self.0.clone().finish().map(PyOperands))
    }
}

#[pyclass(name = "Operands", frozen, module = "shardmill._native.matrix")]
pub struct PyOperands(Operands);

#[pymethods]
impl PyOperands {
    /// Unpickles.
    #[new]
    fn new(state: &[u8]) -> PyResult<Self> {
        wire::decode(state).map(Self).or_raise()
    }

    fn __getnewargs__(&self) -> PyResult<(Vec<u8>,)> {
        Ok((wire::encode(&self.0).or_raise()?,))
    }

    fn apply(&self, py: Python<'_>, matrix: PackedMatrix) -> PyResult<PackedMatrix> {
        detached(py, || copy_shared_indices(self.0.apply(&matrix.0)?))
    }
}
