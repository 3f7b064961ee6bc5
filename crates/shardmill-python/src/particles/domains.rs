//! Splits a snapshot into domains, and loads them.

use std::collections::BTreeMap;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use shardmill::particles::Points;
use shardmill::particles::domains::{DomainOptions, Domains, decompose};
use shardmill::{Array, Buffer, DType};

use super::convert::{TypesArgument, borrow_names, to_field_dict};
use super::pickle::picklable_pymethods;
use super::snapshot::PySnapshot;
use crate::arrays::NumPy;
use crate::call::{OrRaise, detached};
use crate::comm::CommArgument;
use crate::options::from_python;

#[pyclass(frozen, name = "Domains", module = "shardmill._native.particles")]
pub struct PyDomains(Domains);

/// Counts are `int64` in NumPy, where the difference of two unsigned values would wrap.
fn to_count_array(counts: &[u64]) -> NumPy {
    NumPy::of(bytemuck::cast_slice::<u64, i64>(counts).to_vec())
}

picklable_pymethods!(
    impl PyDomains {
        #[staticmethod]
        fn get_default_options(py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
            Ok(pythonize::pythonize(py, &DomainOptions::default())?)
        }

        #[staticmethod]
        fn decompose(
            py: Python<'_>,
            snapshot: &PySnapshot,
            domain_count: usize,
            options: &Bound<'_, PyAny>,
            comm: CommArgument,
        ) -> PyResult<Self> {
            let options = from_python(options)?;
            detached(py, || decompose(&snapshot.0, domain_count, &options, comm.get())).map(Self)
        }

        #[getter]
        fn counts(&self) -> NumPy {
            to_count_array(&self.0.counts())
        }

        #[getter]
        fn counts_by_type(&self) -> BTreeMap<u8, NumPy> {
            let counts_by_type = self.0.counts_by_type().iter();
            counts_by_type.map(|(&ptype, counts)| (ptype, to_count_array(counts))).collect()
        }

        #[getter]
        fn imbalance(&self) -> f64 {
            self.0.imbalance()
        }

        #[getter]
        fn method(&self) -> &'static str {
            self.0.method().name()
        }

        #[getter]
        fn grid(&self) -> Option<(u32, u32, u32)> {
            self.0.grid().map(Into::into)
        }

        #[getter]
        fn snapshot(&self) -> PySnapshot {
            PySnapshot(self.0.snapshot().clone())
        }

        fn find_owners(&self, py: Python<'_>, positions: NumPy) -> PyResult<NumPy> {
            detached(py, || self.0.find_owners(Points::from_array(&positions.0)?)).map(NumPy::of)
        }

        /// Returns the fields, and the mask `"ghost"` if `ghost_depth` is positive.
        fn load<'py>(
            &self,
            py: Python<'py>,
            domain_index: usize,
            ptype: TypesArgument,
            names: Vec<String>,
            ghost_depth: f64,
            comm: CommArgument,
        ) -> PyResult<Bound<'py, PyDict>> {
            let loaded = detached(py, || {
                let ptype = self.0.snapshot().resolve_type(&ptype.0)?;
                self.0.load(domain_index, ptype, &borrow_names(&names), ghost_depth, comm.get())
            })?;
            let fields = to_field_dict(py, loaded.particles)?;
            if ghost_depth > 0.0 {
                let mask: Buffer<u8> = loaded.is_ghost.into_iter().map(u8::from).collect();
                let mask = Array::from_bytes(DType::Bool, &[mask.len()], mask).or_raise()?;
                fields.set_item("ghost", NumPy(mask))?;
            }
            Ok(fields)
        }
    }
);
