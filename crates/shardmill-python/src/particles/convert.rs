//! Conversions of arguments and results that several particle classes need.

use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};
use shardmill::particles::snapshot::{Particles, TypeSet};

use crate::arrays::NumPy;
use crate::call::OrRaise;

/// Particle types as text, such as `"gas,4"`.
pub struct TypesArgument(pub TypeSet);

impl FromPyObject<'_, '_> for TypesArgument {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        object.extract::<&str>()?.parse().map(Self).or_raise()
    }
}

/// Converts particles to a dict of arrays, in the order of their fields.
pub fn to_field_dict(py: Python<'_>, particles: Particles) -> PyResult<Bound<'_, PyDict>> {
    particles.fields.into_iter().map(|(name, values)| (name, NumPy(values))).into_py_dict(py)
}

pub fn borrow_names(names: &[String]) -> Vec<&str> {
    names.iter().map(String::as_str).collect()
}
