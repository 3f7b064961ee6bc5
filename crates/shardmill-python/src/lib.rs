//! The native module of the Python package. A binding converts its arguments, calls Rust through
//! `call::detached`, and converts the result; the typed API and its docs are in Python.

mod arrays;
mod call;
mod comm;
mod command;
mod graph;
mod hints;
mod matrix;
mod options;
mod particles;
mod rows;

use pyo3::prelude::*;
use shardmill_core::{random, simd, threads};

use crate::arrays::NumPy;
use crate::call::OrRaise;

/// Returns the number of threads that a call may use.
#[pyfunction]
fn num_threads() -> usize {
    threads::num_threads()
}

/// Sets the number of threads. None restores the default: `SHARDMILL_NUM_THREADS`, or else this
/// process's share of the cores.
#[pyfunction]
fn set_num_threads(threads: Option<usize>) -> PyResult<()> {
    threads::set_num_threads(threads).or_raise()
}

#[pyfunction]
fn share_cores_among(workers: usize) {
    threads::share_cores_among(workers);
}

/// Returns the vector instructions in use: "avx512", "avx2" or "portable".
#[pyfunction]
fn simd_level() -> &'static str {
    simd::get_selected().0
}

/// Returns the items `start:end` of the permutation of `range(len)` that `seed` and `epoch` select.
#[pyfunction]
fn shuffled(py: Python<'_>, start: u64, end: u64, len: u64, seed: u64, epoch: u64) -> NumPy {
    let items = random::shuffled(start..end, len, seed, epoch).map(|item| item as i64);
    NumPy::of(py.detach(|| Vec::from_iter(items)))
}

type Register = fn(&Bound<'_, PyModule>) -> PyResult<()>;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(num_threads, module)?)?;
    module.add_function(wrap_pyfunction!(set_num_threads, module)?)?;
    module.add_function(wrap_pyfunction!(share_cores_among, module)?)?;
    module.add_function(wrap_pyfunction!(simd_level, module)?)?;
    module.add_function(wrap_pyfunction!(shuffled, module)?)?;
    let areas: [(&str, Register); 5] = [
        ("command", command::register),
        ("graph", graph::register),
        ("matrix", matrix::register),
        ("particles", particles::register),
        ("rows", rows::register),
    ];
    // Listed in `sys.modules`, so that pickle can find their classes and functions.
    let imported = module.py().import("sys")?.getattr("modules")?;
    for (name, register) in areas {
        let area = PyModule::new(module.py(), &format!("shardmill._native.{name}"))?;
        register(&area)?;
        imported.set_item(area.name()?, &area)?;
        module.add(name, area)?;
    }
    Ok(())
}
