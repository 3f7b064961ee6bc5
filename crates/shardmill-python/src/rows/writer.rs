//! Writes rows in any format.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;
use pyo3::types::PyDict;
use shardmill::rows::{Names, RowWriter, Rows, WriteOptions};
use shardmill::{Error, Result};

use crate::arrays::{NumPy, PackedMatrix};
use crate::call::{OrRaise, detached};

/// `None` once it is finished or has failed, so that a partial batch can never be committed.
#[pyclass(frozen, name = "RowWriter", module = "shardmill._native.rows")]
pub struct PyRowWriter(Mutex<Option<RowWriter>>);

impl PyRowWriter {
    fn lock(&self) -> MutexGuard<'_, Option<RowWriter>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn take_writer(state: &mut Option<RowWriter>) -> Result<RowWriter> {
    state.take().ok_or_else(|| Error::usage("the writer is closed"))
}

#[pymethods]
impl PyRowWriter {
    #[new]
    #[pyo3(signature = (path, *, format, is_one_based = false, first_row = None))]
    fn new(
        py: Python<'_>,
        path: PathBuf,
        format: Option<&str>,
        is_one_based: bool,
        first_row: Option<usize>,
    ) -> PyResult<Self> {
        let mut options = WriteOptions::default();
        options.format = format.map(str::parse).transpose().or_raise()?;
        options.is_one_based = is_one_based;
        options.first_row = first_row;
        Ok(Self(Mutex::new(Some(detached(py, || RowWriter::create(path, options))?))))
    }

    #[pyo3(signature = (x, *, label = None, weight = None, qid = None, field = None, names = None))]
    #[expect(clippy::too_many_arguments, reason = "they are keyword arguments")]
    fn write(
        &self,
        py: Python<'_>,
        x: PackedMatrix,
        label: Option<PackedMatrix>,
        weight: Option<NumPy>,
        qid: Option<NumPy>,
        field: Option<NumPy>,
        names: Option<Vec<String>>,
    ) -> PyResult<()> {
        let mut rows = Rows::new(x.0);
        rows.label = label.map(|label| label.0);
        rows.weight = weight.map(|weight| weight.values()).transpose()?;
        rows.qid = qid.map(|qid| qid.0);
        rows.field = field.map(|field| field.values()).transpose()?;
        rows.names = names.map(|features| Arc::new(Names { features, ..Names::default() }));
        detached(py, || {
            let mut state = self.lock();
            let mut writer = take_writer(&mut state)?;
            writer.write(&rows)?;
            *state = Some(writer);
            Ok(())
        })
    }

    /// Commits the file, and returns its `row_count` and `nonzero_count`.
    fn finish<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let summary = detached(py, || take_writer(&mut self.lock())?.finish())?;
        let counts = PyDict::new(py);
        counts.set_item("row_count", summary.row_count)?;
        counts.set_item("nonzero_count", summary.nonzero_count)?;
        Ok(counts)
    }

    /// Deletes the unfinished file.
    fn abort(&self, py: Python<'_>) {
        py.detach(|| *self.lock() = None);
    }
}
