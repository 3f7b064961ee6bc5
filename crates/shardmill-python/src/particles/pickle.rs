//! Pickling for classes that wrap one serializable value.

/// Expands to `#[pymethods]` on the given `impl` block, with the pickle protocol added. PyO3 allows
/// only one such block per class.
macro_rules! picklable_pymethods {
    (impl $class:ident { $($methods:tt)* }) => {
        #[pyo3::pymethods]
        impl $class {
            #[new]
            fn unpickle(state: &[u8]) -> pyo3::PyResult<Self> {
                $crate::call::OrRaise::or_raise(shardmill_core::wire::decode(state).map(Self))
            }

            fn __getnewargs__(&self) -> pyo3::PyResult<(Vec<u8>,)> {
                Ok(($crate::call::OrRaise::or_raise(shardmill_core::wire::encode(&self.0))?,))
            }

            $($methods)*
        }
    };
}
pub(super) use picklable_pymethods;
