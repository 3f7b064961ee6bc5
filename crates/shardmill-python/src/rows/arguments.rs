//! Paths and read options.

use std::path::PathBuf;

use pyo3::exceptions::PyKeyError;
use pyo3::prelude::*;
use pyo3::types::PyList;
use shardmill::rows::{ReadOptions, SourcePaths};

use crate::options::from_python;

/// A list of paths, or one path or URI.
pub struct PathsArgument(pub SourcePaths);

impl FromPyObject<'_, '_> for PathsArgument {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        Ok(Self(if object.is_instance_of::<PyList>() {
            object.extract::<Vec<PathBuf>>()?.into()
        } else {
            object.extract::<PathBuf>()?.into()
        }))
    }
}

/// Returns XGBoost's cache prefix, if `paths` is a URI that has one.
#[pyfunction]
pub fn get_cache_prefix(paths: PathsArgument) -> Option<String> {
    paths.0.cache_prefix().map(String::from)
}

/// For Spark's directory listing, which has its own rules but must also omit sidecars.
#[pyfunction]
pub fn is_sidecar(path: PathBuf) -> bool {
    shardmill::rows::is_sidecar(path)
}

/// Returns the names of the `options` that have a value other than their default.
#[pyfunction]
pub fn list_effective_options(options: &Bound<'_, PyAny>) -> PyResult<Vec<&'static str>> {
    Ok(from_python::<ReadOptions>(options)?.list_effective())
}

/// Converts the text of the read option `name` to a value of its kind.
#[pyfunction]
pub fn parse_option_text<'py>(
    py: Python<'py>,
    name: &str,
    text: &str,
) -> PyResult<Bound<'py, PyAny>> {
    let spec = ReadOptions::SPECS.iter().find(|spec| spec.name == name);
    let spec = spec.ok_or_else(|| PyKeyError::new_err(name.to_owned()))?;
    Ok(pythonize::pythonize(py, &spec.parse_text(text))?)
}
