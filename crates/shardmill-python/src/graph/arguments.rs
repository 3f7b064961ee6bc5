//! The arguments that identify a node type or a relation.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::PyString;
use shardmill::graph::{Etype, FeatureOwner};

/// A relation's name, or its source type, name and destination type.
pub enum EtypeArgument {
    Name(PyBackedStr),
    Triple([PyBackedStr; 3]),
}

impl FromPyObject<'_, '_> for EtypeArgument {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if object.is_instance_of::<PyString>() {
            return object.extract().map(Self::Name);
        }
        object.extract().map(Self::Triple).map_err(|_| {
            PyTypeError::new_err(format!(
                "a relation must be a name or (source type, name, destination type), found {:?}",
                *object
            ))
        })
    }
}

impl EtypeArgument {
    pub fn as_etype(&self) -> Etype<'_> {
        match self {
            Self::Name(name) => Etype::Name(name),
            Self::Triple(triple) => Etype::Triple(triple.each_ref().map(|name| &**name)),
        }
    }
}

/// The node type or relation that a feature belongs to.
#[pyclass(frozen, name = "FeatureOwner", module = "shardmill._native.graph")]
pub struct PyFeatureOwner(pub FeatureOwner);

#[pymethods]
impl PyFeatureOwner {
    #[staticmethod]
    pub fn for_node_type(index: usize) -> Self {
        Self(FeatureOwner::Nodes(index))
    }

    #[staticmethod]
    pub fn for_relation(index: usize) -> Self {
        Self(FeatureOwner::Edges(index))
    }

    #[getter]
    fn is_relation(&self) -> bool {
        matches!(self.0, FeatureOwner::Edges(_))
    }

    #[getter]
    fn index(&self) -> usize {
        let (FeatureOwner::Nodes(index) | FeatureOwner::Edges(index)) = self.0;
        index
    }
}
