//! Bindings for graphs.

mod arguments;
mod files;
mod model;
mod sampling;
mod walks;

pub use model::PyGraph;
use pyo3::prelude::*;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<arguments::PyFeatureOwner>()?;
    module.add_class::<model::GraphHandle>()?;
    files::register(module)?;
    walks::register(module)?;
    sampling::register(module)
}
