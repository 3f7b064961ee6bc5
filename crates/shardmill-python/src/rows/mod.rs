//! Bindings for rows.

pub mod arguments;
mod callback;
mod convert;
pub mod source;
mod writer;

use pyo3::prelude::*;
use shardmill::rows::{DEFAULT_BATCH_BYTES, ReadOptions};

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("DEFAULT_BATCH_BYTES", DEFAULT_BATCH_BYTES)?;
    module.add("READ_OPTION_SPECS", pythonize::pythonize(module.py(), ReadOptions::SPECS)?)?;
    module.add_class::<source::PyRowSource>()?;
    module.add_class::<source::PyBatches>()?;
    module.add_class::<callback::CatchingCallback>()?;
    module.add_class::<writer::PyRowWriter>()?;
    module.add_function(wrap_pyfunction!(arguments::get_cache_prefix, module)?)?;
    module.add_function(wrap_pyfunction!(arguments::is_sidecar, module)?)?;
    module.add_function(wrap_pyfunction!(arguments::list_effective_options, module)?)?;
    module.add_function(wrap_pyfunction!(arguments::parse_option_text, module)?)
}
