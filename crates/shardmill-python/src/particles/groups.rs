//! Finds the groups of a snapshot.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};
use shardmill::particles::groups::{GroupOptions, Groups, find_groups};

use super::snapshot::PySnapshot;
use crate::arrays::NumPy;
use crate::call::detached;
use crate::comm::CommArgument;
use crate::options::from_python;

#[pyclass(frozen, name = "Groups", module = "shardmill._native.particles")]
pub struct PyGroups(Groups);

#[pymethods]
impl PyGroups {
    #[staticmethod]
    fn get_default_options(py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
        Ok(pythonize::pythonize(py, &GroupOptions::default())?)
    }

    #[staticmethod]
    fn find(
        py: Python<'_>,
        snapshot: &PySnapshot,
        options: &Bound<'_, PyAny>,
        comm: CommArgument,
    ) -> PyResult<Self> {
        let options = from_python(options)?;
        detached(py, || find_groups(&snapshot.0, &options, comm.get())).map(Self)
    }

    #[getter]
    fn linking_length(&self) -> f64 {
        self.0.linking_length()
    }

    fn to_columns<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let columns = self.0.to_columns();
        let named_columns = [
            ("sizes", columns.sizes),
            ("masses", columns.masses),
            ("centers", columns.centers),
            ("velocities", columns.velocities),
            ("sizes_by_type", columns.sizes_by_type),
            ("masses_by_type", columns.masses_by_type),
        ];
        named_columns.map(|(name, column)| (name, NumPy(column))).into_py_dict(py)
    }

    fn read_member_ids(
        &self,
        py: Python<'_>,
        group_index: usize,
        comm: CommArgument,
    ) -> PyResult<NumPy> {
        detached(py, || self.0.read_member_ids(group_index, comm.get())).map(NumPy::of)
    }

    fn save(&self, py: Python<'_>, path: PathBuf, comm: CommArgument) -> PyResult<()> {
        detached(py, || self.0.save(path, comm.get()))
    }
}
