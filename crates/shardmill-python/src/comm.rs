//! A Python object as a [`Communicator`], so that the wheel links no MPI of its own.

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;
use shardmill::comm::SingleProcess;
use shardmill::{Communicator, Error, Part, Result};

use crate::call::OrRaise;

/// The argument `comm=`, after `shardmill._comm.to_communicator`: `None` is a single process.
pub struct CommArgument(Option<Adapter>);

/// An object with the methods of `shardmill._comm.Communicator`.
pub struct Adapter {
    object: Py<PyAny>,
    part: Part,
}

impl CommArgument {
    pub fn get(&self) -> &dyn Communicator {
        self.0.as_ref().map_or(&SingleProcess, |adapter| adapter)
    }
}

impl FromPyObject<'_, '_> for CommArgument {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        Ok(Self((!object.is_none()).then(|| Adapter::new(&object)).transpose()?))
    }
}

impl Adapter {
    pub fn new(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        let part =
            Part::new(object.getattr("rank")?.extract()?, object.getattr("size")?.extract()?);
        Ok(Self { object: object.clone().unbind(), part: part.or_raise()? })
    }

    fn call(
        &self,
        method: &str,
        argument: impl FnOnce(Python<'_>) -> PyResult<Bound<'_, PyAny>>,
    ) -> Result<Vec<Vec<u8>>> {
        let received = Python::attach(|py| {
            let messages = self.object.bind(py).call_method1(method, (argument(py)?,))?;
            let copy = |message: PyResult<Bound<'_, PyAny>>| {
                Ok(message?.extract::<PyBackedBytes>()?.to_vec())
            };
            messages.try_iter()?.map(copy).collect::<PyResult<Vec<_>>>()
        });
        match received {
            Ok(messages) if messages.len() == self.part.count() => Ok(messages),
            Ok(_) => {
                Err(Error::Communication(format!("{method} must return one message per rank")))
            }
            Err(error) => Err(Error::Communication(error.to_string())),
        }
    }
}

impl Communicator for Adapter {
    fn part(&self) -> Part {
        self.part
    }

    fn all_gather(&self, message: &[u8]) -> Result<Vec<Vec<u8>>> {
        self.call("all_gather", |py| Ok(PyBytes::new(py, message).into_any()))
    }

    fn all_to_all(&self, messages: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>> {
        self.call("all_to_all", |py| messages.into_pyobject(py))
    }
}
