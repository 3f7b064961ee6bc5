//! Bindings for particles.

mod convert;
mod domains;
mod groups;
mod pickle;
mod search;
mod snapshot;

use pyo3::prelude::*;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(search::friends_of_friends, module)?)?;
    module.add_function(wrap_pyfunction!(search::radius_graph, module)?)?;
    module.add_function(wrap_pyfunction!(search::knn_graph, module)?)?;
    module.add_class::<snapshot::PySnapshot>()?;
    module.add_class::<snapshot::PyParticleBatches>()?;
    module.add_class::<groups::PyGroups>()?;
    module.add_class::<domains::PyDomains>()
}
