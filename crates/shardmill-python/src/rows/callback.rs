//! A callback for C libraries that loses no exception.

use pyo3::prelude::*;

/// Calls `function`, stores an exception in `owner.<attribute>`, and then returns 0.
///
/// Python raises a pending `KeyboardInterrupt` on entering a function, before any `try` in it, and
/// ctypes discards what a callback raises. Native code has no such gap.
#[pyclass(frozen, module = "shardmill._native.rows")]
pub struct CatchingCallback {
    function: Py<PyAny>,
    owner: Py<PyAny>,
    attribute: String,
}

#[pymethods]
impl CatchingCallback {
    #[new]
    fn new(function: Py<PyAny>, owner: Py<PyAny>, attribute: String) -> Self {
        Self { function, owner, attribute }
    }

    fn __call__(&self, py: Python<'_>, argument: Py<PyAny>) -> PyResult<Py<PyAny>> {
        self.function.call1(py, (argument,)).or_else(|error| {
            self.owner.setattr(py, &*self.attribute, error.into_value(py))?;
            Ok(0_i32.into_pyobject(py)?.into_any().unbind())
        })
    }
}
