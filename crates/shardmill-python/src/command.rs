//! The `shardmill` command, as the wheel installs it.

use std::ffi::OsString;

use pyo3::prelude::*;
use shardmill::Error;
use shardmill_cli::Launch;

use crate::comm::Adapter;

/// `connect` returns the communicator of all ranks, and is called only under a launcher.
#[pyfunction]
fn run(py: Python<'_>, arguments: Vec<OsString>, connect: Py<PyAny>) -> u8 {
    py.detach(|| {
        let launch = Launch::new(move || {
            Python::attach(|py| {
                match connect.bind(py).call0().and_then(|comm| Adapter::new(&comm)) {
                    Ok(world) => Ok(Box::new(world) as _),
                    Err(error) => Err(Error::usage(error.value(py).to_string())),
                }
            })
        });
        shardmill_cli::run(arguments, &launch)
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(run, module)?)
}
