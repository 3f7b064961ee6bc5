//! Options cross the boundary as a dict, which deserializes into the library's own struct.

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pythonize::Depythonizer;
use serde::de::DeserializeOwned;

/// Converts a dict of options. An error names the option.
pub fn from_python<T: DeserializeOwned>(options: &Bound<'_, PyAny>) -> PyResult<T> {
    let py = options.py();
    serde_path_to_error::deserialize(&mut Depythonizer::from_object(options)).map_err(|error| {
        let prefix = match error.path().iter().next() {
            Some(option) => format!("invalid {option}: "),
            None => String::new(),
        };
        let cause = PyErr::from(error.into_inner());
        let message = format!("{prefix}{}", cause.value(py));
        if cause.is_instance_of::<PyTypeError>(py) {
            PyTypeError::new_err(message)
        } else {
            PyValueError::new_err(message)
        }
    })
}
