//! Matrix files. They are read through the bindings for rows.

use std::path::PathBuf;

use pyo3::prelude::*;
use shardmill::Result;
use shardmill::rows::{self, Format, RowField};

use super::sweep::PySweep;
use crate::arrays::PackedMatrix;
use crate::call::{OrRaise, PartArgument, detached};
use crate::rows::source::PyRowSource;

fn parse_format(name: Option<&str>) -> Result<Option<Format>> {
    name.map(str::parse).transpose()
}

/// Returns the fields that the target's format cannot store.
#[pyfunction]
pub fn sweep_file(
    py: Python<'_>,
    plan: &PySweep,
    source: &PyRowSource,
    part: PartArgument,
    target: PathBuf,
    format: Option<&str>,
) -> PyResult<Vec<String>> {
    let summary = detached(py, || {
        rows::sweep_file(&plan.0, source.get_resolved()?, part.0, target, parse_format(format)?)
    })?;
    Ok(summary.omitted_fields.iter().map(RowField::to_string).collect())
}

/// Writes the `.mtd` file of a directory of SystemDS's binary parts.
#[pyfunction]
#[pyo3(signature = (directory, *, row_count, column_count, nonzero_count))]
pub fn write_systemds_metadata(
    directory: PathBuf,
    row_count: usize,
    column_count: usize,
    nonzero_count: u64,
) -> PyResult<()> {
    let shape = (row_count, column_count);
    rows::write_systemds_metadata(directory, Format::SystemdsBinary, shape, nonzero_count)
        .or_raise()
}

/// Returns whether `path` is in a format that stores only a matrix.
#[pyfunction]
pub fn is_matrix_file(py: Python<'_>, path: PathBuf) -> PyResult<bool> {
    detached(py, || Ok(rows::detect_matrix_format(path)?.is_some()))
}

#[pyfunction]
pub fn write_matrix(
    py: Python<'_>,
    path: PathBuf,
    matrix: PackedMatrix,
    format: Option<&str>,
) -> PyResult<()> {
    detached(py, || rows::write_matrix(path, &matrix.0, parse_format(format)?))
}
