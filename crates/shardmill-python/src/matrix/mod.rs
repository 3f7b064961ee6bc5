//! Bindings for matrices.

mod file;
mod partial;
mod result;
mod sweep;

use pyo3::prelude::*;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<sweep::PySweep>()?;
    module.add_function(wrap_pyfunction!(sweep::aggregate, module)?)?;
    module.add_class::<partial::PyPartialAggregate>()?;
    module.add_class::<partial::PyOperands>()?;
    module.add_function(wrap_pyfunction!(file::sweep_file, module)?)?;
    module.add("BLOCK_SIZE", shardmill::rows::BLOCK_SIZE)?;
    module.add_function(wrap_pyfunction!(file::is_matrix_file, module)?)?;
    module.add_function(wrap_pyfunction!(file::write_systemds_metadata, module)?)?;
    module.add_function(wrap_pyfunction!(file::write_matrix, module)?)
}
