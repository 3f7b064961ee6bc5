//! Opens and reads snapshots.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;
use pyo3::types::PyDict;
use shardmill::particles::Bounds;
use shardmill::particles::snapshot::{Field, ParticleBatches, Snapshot};

use super::convert::{TypesArgument, borrow_names, to_field_dict};
use super::pickle::picklable_pymethods;
use crate::call::{OrRaise, PartArgument, detached};
use crate::comm::CommArgument;
use crate::options::from_python;

#[pyclass(frozen, name = "Snapshot", module = "shardmill._native.particles")]
pub struct PySnapshot(pub Snapshot);

#[pyclass(frozen, name = "ParticleBatches", module = "shardmill._native.particles")]
pub struct PyParticleBatches(Mutex<ParticleBatches>);

/// Converts to a dict with these keys.
#[derive(IntoPyObject)]
struct FieldDescription {
    name: String,
    dtype: &'static str,
    shape: Vec<usize>,
    a_exponent: Option<f64>,
    h_exponent: Option<f64>,
    to_cgs: Option<f64>,
}

impl From<Field> for FieldDescription {
    fn from(Field { name, dtype, shape, a_exponent, h_exponent, to_cgs, .. }: Field) -> Self {
        Self { name, dtype: dtype.name(), shape, a_exponent, h_exponent, to_cgs }
    }
}

impl PySnapshot {
    fn resolve_type_number(&self, ptype: &TypesArgument) -> PyResult<u8> {
        Ok(self.0.resolve_type(&ptype.0).or_raise()?.ptype)
    }
}

picklable_pymethods!(
    impl PySnapshot {
        #[staticmethod]
        fn open(
            py: Python<'_>,
            path: PathBuf,
            options: &Bound<'_, PyAny>,
            comm: CommArgument,
        ) -> PyResult<Self> {
            let options = from_python(options)?;
            detached(py, || Snapshot::open_with(path, &options, comm.get())).map(Self)
        }

        fn get_attributes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
            let header = self.0.header();
            let attributes = PyDict::new(py);
            attributes.set_item("files", Vec::from_iter(self.0.files().map(Path::as_os_str)))?;
            attributes.set_item("convention", self.0.convention().name())?;
            attributes.set_item("counts", self.0.counts())?;
            attributes.set_item("box", header.box_size)?;
            attributes.set_item("period", header.space.sides())?;
            attributes.set_item("time", header.time)?;
            attributes.set_item("scale_factor", header.scale_factor)?;
            attributes.set_item("redshift", header.redshift)?;
            attributes.set_item("mass_table", &header.mass_table)?;
            attributes.set_item("units_include_h", header.units.include_h)?;
            let units = [
                ("length", header.units.length),
                ("mass", header.units.mass),
                ("velocity", header.units.velocity),
            ];
            attributes.set_item("units", BTreeMap::from(units))?;
            let cosmology = [
                ("omega_matter", header.cosmology.omega_matter),
                ("omega_baryon", header.cosmology.omega_baryon),
                ("omega_lambda", header.cosmology.omega_lambda),
                ("h", header.cosmology.h),
            ];
            attributes.set_item("cosmology", BTreeMap::from(cosmology))?;
            Ok(attributes)
        }

        /// Returns `u32`, because PyO3 converts a `Vec<u8>` to `bytes`.
        fn select_types(&self, types: TypesArgument) -> Vec<u32> {
            self.0.select_types(&types.0).into_iter().map(u32::from).collect()
        }

        fn list_fields(&self, ptype: TypesArgument) -> PyResult<Vec<FieldDescription>> {
            let fields = self.0.fields(self.resolve_type_number(&ptype)?);
            Ok(fields.iter().cloned().map(Into::into).collect())
        }

        fn has_field(&self, ptype: TypesArgument, name: &str) -> PyResult<bool> {
            Ok(self.0.has_field(self.resolve_type_number(&ptype)?, name))
        }

        fn list_default_fields(&self, ptype: TypesArgument) -> PyResult<Vec<&'static str>> {
            Ok(self.0.list_default_fields(self.resolve_type_number(&ptype)?))
        }

        fn read<'py>(
            &self,
            py: Python<'py>,
            ptype: TypesArgument,
            names: Vec<String>,
            part: PartArgument,
            region: &Bound<'py, PyAny>,
        ) -> PyResult<Bound<'py, PyDict>> {
            let region: Option<Bounds> = from_python(region)?;
            let particles = detached(py, || {
                self.0.read(self.0.resolve_type(&ptype.0)?, &borrow_names(&names), part.0, region)
            })?;
            to_field_dict(py, particles)
        }

        fn scan(
            &self,
            ptype: TypesArgument,
            names: Vec<String>,
            part: PartArgument,
            region: &Bound<'_, PyAny>,
            batch_bytes: usize,
        ) -> PyResult<PyParticleBatches> {
            let ptype = self.0.resolve_type(&ptype.0).or_raise()?;
            let region: Option<Bounds> = from_python(region)?;
            let batches = self.0.scan(ptype, &borrow_names(&names), part.0, region, batch_bytes);
            Ok(PyParticleBatches(Mutex::new(batches.or_raise()?)))
        }
    }
);

#[pymethods]
impl PyParticleBatches {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyDict>>> {
        let batch = detached(py, || {
            self.0.lock().unwrap_or_else(PoisonError::into_inner).next().transpose()
        })?;
        batch.map(|particles| to_field_dict(py, particles)).transpose()
    }
}
