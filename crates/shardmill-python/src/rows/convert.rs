//! Rows as a dict with the attributes of Python's `Rows`.

use pyo3::prelude::*;
use pyo3::types::PyDict;
use shardmill::rows::{Categories, Names, OutputColumn, Rows};
use shardmill::{Array, Matrix};

use crate::arrays::{NumPy, PackedMatrix};

/// The attributes `names`, `categories` and `label_categories`.
pub fn describe_columns<'py>(
    py: Python<'py>,
    names: Option<&Names>,
    categories: &[Categories],
) -> PyResult<Bound<'py, PyDict>> {
    let feature_categories = PyDict::new(py);
    let label_categories = PyDict::new(py);
    for Categories { column, values } in categories {
        match *column {
            OutputColumn::Feature(index) => feature_categories.set_item(index, values)?,
            OutputColumn::Label(index) => label_categories.set_item(index, values)?,
        }
    }
    let attributes = PyDict::new(py);
    attributes.set_item("names", names.map(|names| &names.features))?;
    attributes.set_item("categories", feature_categories)?;
    attributes.set_item("label_categories", label_categories)?;
    Ok(attributes)
}

/// Converts a matrix, or a single dense column to a 1-D array.
fn convert_columns(py: Python<'_>, matrix: Matrix) -> PyResult<Bound<'_, PyAny>> {
    match matrix {
        Matrix::Dense(dense) if dense.shape().1 == 1 => {
            NumPy::of(dense.values().clone()).into_pyobject(py)
        }
        other => PackedMatrix(other).into_pyobject(py),
    }
}

pub fn convert_rows(
    py: Python<'_>,
    rows: Rows,
    describes_columns: bool,
) -> PyResult<Bound<'_, PyDict>> {
    let attributes = if describes_columns {
        describe_columns(py, rows.names.as_deref(), &rows.categories)?
    } else {
        PyDict::new(py)
    };
    attributes.set_item("X", PackedMatrix(rows.x))?;
    for (name, matrix) in
        [("label", rows.label), ("base_margin", rows.base_margin.map(Matrix::Dense))]
    {
        attributes.set_item(name, matrix.map(|matrix| convert_columns(py, matrix)).transpose()?)?;
    }
    for (name, array) in [
        ("weight", rows.weight.map(Array::from)),
        ("qid", rows.qid),
        ("group", rows.group.map(Array::from)),
        ("field", rows.field.map(Array::from)),
    ] {
        attributes.set_item(name, array.map(NumPy))?;
    }
    Ok(attributes)
}
