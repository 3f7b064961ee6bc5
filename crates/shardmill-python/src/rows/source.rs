//! Opens and reads a data set of any format.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;
use pyo3::types::PyDict;
use shardmill::rows::{
    self, Batches, DistributedOptions, OpenMode, OpenedSource, ReadOptions, RowField, RowSource,
};
use shardmill::{Error, Part, Result, comm};

use super::arguments::PathsArgument;
use super::convert::{convert_rows, describe_columns};
use crate::call::{OrRaise, PartArgument, detached};
use crate::comm::CommArgument;
use crate::options::from_python;

#[pyclass(frozen, name = "RowSource", module = "shardmill._native.rows")]
pub struct PyRowSource(OpenedSource);

impl PyRowSource {
    /// Fails only for a pipe: Python keeps no other source unresolved.
    pub fn get_resolved(&self) -> Result<&RowSource> {
        match &self.0 {
            OpenedSource::Resolved(source) => Ok(source),
            OpenedSource::Unresolved(_) => Err(create_pipe_error()),
        }
    }
}

fn create_pipe_error() -> Error {
    Error::usage("a source that reads a pipe cannot be pickled")
}

fn inspect_source(
    paths: PathsArgument,
    mut options: ReadOptions,
    like: Option<&PyRowSource>,
    mode: OpenMode,
) -> Result<OpenedSource> {
    options.like = like.map(|like| like.0.to_template()).transpose()?;
    rows::inspect_rows(paths.0, &options, mode)
}

fn resolve_source(
    source: Result<OpenedSource>,
    comm: &CommArgument,
    part: Option<PartArgument>,
    cache_directory: Option<PathBuf>,
) -> Result<PyRowSource> {
    let mut options = DistributedOptions::default();
    options.comm = comm.get();
    options.part = part.map(|part| part.0);
    options.cache_directory = cache_directory.as_deref();
    comm::agree_on_success(options.comm, source)?.resolve(&options).map(PyRowSource)
}

#[pymethods]
impl PyRowSource {
    /// Unpickles.
    #[new]
    fn new(state: &[u8]) -> PyResult<Self> {
        RowSource::from_bytes(state).map(OpenedSource::Resolved).map(Self).or_raise()
    }

    fn __getnewargs__(&self, py: Python<'_>) -> PyResult<(Vec<u8>,)> {
        detached(py, || {
            let source = self.get_resolved()?;
            source.verify()?;
            Ok((source.to_bytes().map_err(|_| create_pipe_error())?,))
        })
    }

    /// Opens a data set from its first lines, for one read.
    #[staticmethod]
    fn inspect(
        py: Python<'_>,
        paths: PathsArgument,
        options: &Bound<'_, PyAny>,
        like: Option<&Self>,
    ) -> PyResult<Self> {
        let options = from_python(options)?;
        detached(py, || inspect_source(paths, options, like, OpenMode::Training).map(Self))
    }

    /// Opens a data set and resolves its schema, together with the other ranks of `comm`.
    #[staticmethod]
    #[pyo3(signature = (paths, options, like, *, mode, comm, part, cache_directory))]
    #[expect(clippy::too_many_arguments, reason = "they are keyword arguments")]
    fn open(
        py: Python<'_>,
        paths: PathsArgument,
        options: &Bound<'_, PyAny>,
        like: Option<&Self>,
        mode: &Bound<'_, PyAny>,
        comm: CommArgument,
        part: Option<PartArgument>,
        cache_directory: Option<PathBuf>,
    ) -> PyResult<Self> {
        let options = from_python(options)?;
        let mode = from_python(mode)?;
        detached(py, || match inspect_source(paths, options, like, mode) {
            // A matrix must have a known shape, even if it comes from a pipe.
            source if mode == OpenMode::Matrix => {
                Ok(Self(OpenedSource::Resolved(source?.into_resolved()?)))
            }
            source => resolve_source(source, &comm, part, cache_directory),
        })
    }

    /// Does for an opened source what `open` does with these arguments.
    #[pyo3(signature = (*, comm, part, cache_directory))]
    fn distribute(
        &self,
        py: Python<'_>,
        comm: CommArgument,
        part: Option<PartArgument>,
        cache_directory: Option<PathBuf>,
    ) -> PyResult<Self> {
        detached(py, || resolve_source(Ok(self.0.clone()), &comm, part, cache_directory))
    }

    /// Returns the attributes of Python's `RowSource`.
    fn describe<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let source = &self.0;
        let schema = source.get_provisional_schema();
        let attributes = describe_columns(py, schema.names.as_deref(), &schema.categories)?;
        attributes.set_item("format", source.format().to_string())?;
        attributes.set_item(
            "paths",
            Vec::from_iter(source.paths().iter().map(|path| path.as_os_str())),
        )?;
        attributes.set_item("size", source.stored_size())?;
        attributes.set_item("num_features", source.feature_count())?;
        attributes.set_item("index_base", schema.index_base)?;
        attributes.set_item("dtype", schema.dtype.name())?;
        attributes
            .set_item("fields", Vec::from_iter(schema.fields.iter().map(RowField::to_string)))?;
        Ok(attributes)
    }

    /// Returns the attributes of Python's `MatrixFile`.
    fn describe_matrix<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let source = self.get_resolved().or_raise()?;
        let schema = source.schema();
        let attributes = PyDict::new(py);
        attributes.set_item("path", source.path().as_os_str())?;
        attributes.set_item("format", source.format().to_string())?;
        attributes.set_item("shape", (source.count_rows(Part::FULL), schema.feature_count))?;
        attributes.set_item("dtype", schema.dtype.name())?;
        attributes.set_item("sparse", schema.is_sparse)?;
        attributes.set_item("nnz", source.entry_count())?;
        attributes
            .set_item("fields", Vec::from_iter(schema.fields.iter().map(RowField::to_string)))?;
        Ok(attributes)
    }

    fn stored_size(&self) -> u64 {
        self.0.stored_size()
    }

    fn is_splittable(&self) -> bool {
        self.get_resolved().is_ok_and(RowSource::is_splittable)
    }

    fn count_rows(&self, part: PartArgument) -> Option<usize> {
        self.get_resolved().ok()?.count_rows(part.0)
    }

    fn create_empty_rows<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        convert_rows(py, self.0.create_empty_rows().or_raise()?, true)
    }

    /// The result has the names and categories, which can be large, if it `describes_columns`.
    #[pyo3(signature = (part, *, describes_columns))]
    fn read<'py>(
        &self,
        py: Python<'py>,
        part: PartArgument,
        describes_columns: bool,
    ) -> PyResult<Bound<'py, PyDict>> {
        convert_rows(py, detached(py, || self.0.read(part.0))?, describes_columns)
    }

    /// If it `describes_columns`, the first batch has the names and categories, which all share.
    #[pyo3(signature = (part, batch_bytes, *, describes_columns))]
    fn scan(
        &self,
        py: Python<'_>,
        part: PartArgument,
        batch_bytes: usize,
        describes_columns: bool,
    ) -> PyResult<PyBatches> {
        let batches = detached(py, || self.0.scan(part.0, batch_bytes))?;
        Ok(PyBatches { batches: batches.into(), describes_columns: describes_columns.into() })
    }
}

#[pyclass(frozen, name = "Batches", module = "shardmill._native.rows")]
pub struct PyBatches {
    batches: Mutex<Batches>,
    describes_columns: AtomicBool,
}

#[pymethods]
impl PyBatches {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyDict>>> {
        let read_next =
            || self.batches.lock().unwrap_or_else(PoisonError::into_inner).next().transpose();
        let Some(rows) = detached(py, read_next)? else { return Ok(None) };
        convert_rows(py, rows, self.describes_columns.swap(false, Ordering::Relaxed)).map(Some)
    }
}
