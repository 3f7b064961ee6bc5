//! Sweeps and aggregates in memory.

use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use shardmill::matrix::sweep::{Elements, Real};
use shardmill::matrix::{self, Aggregate, Axis, Sweep};
use shardmill::{Buffer, Matrix, Result};
use shardmill_core::{wire, with_floats};

use super::partial::PyPartialAggregate;
use super::result::copy_shared_indices;
use crate::arrays::{NumPy, PackedMatrix};
use crate::call::{OrRaise, detached};

/// Converts NumPy's `axis`. `None` means that the caller passed no axis, not `axis=None`.
fn parse_axis(axis: Option<i64>, is_axis_explicit: bool) -> Result<Option<Axis>> {
    is_axis_explicit.then(|| Axis::from_number(axis)).transpose()
}

#[pyclass(name = "Plan", frozen, eq, module = "shardmill._native.matrix")]
#[derive(PartialEq)]
pub struct PySweep(pub Sweep);

#[pymethods]
impl PySweep {
    /// Unpickles.
    #[new]
    fn new(state: &[u8]) -> PyResult<Self> {
        wire::decode(state).map(Self).or_raise()
    }

    fn __getnewargs__(&self) -> PyResult<(Vec<u8>,)> {
        Ok((wire::encode(&self.0).or_raise()?,))
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    #[staticmethod]
    #[pyo3(signature = (op, aggregate, *, axis, is_axis_explicit))]
    fn parse(
        op: &str,
        aggregate: Option<&str>,
        axis: Option<i64>,
        is_axis_explicit: bool,
    ) -> PyResult<Self> {
        let axis = parse_axis(axis, is_axis_explicit).or_raise()?;
        Sweep::from_arguments(op, aggregate, axis).map(Self).or_raise()
    }

    #[getter]
    fn is_by_row(&self) -> bool {
        self.0.axis() == Axis::Row
    }

    #[getter]
    fn keeps_sparse(&self) -> bool {
        self.0.keeps_sparse()
    }

    fn partial(&self, column_count: usize) -> PyResult<PyPartialAggregate> {
        self.0.partial(column_count).map(PyPartialAggregate).or_raise()
    }

    fn transposed(&self) -> Option<Self> {
        self.0.transposed().map(Self)
    }

    fn apply(&self, py: Python<'_>, matrix: PackedMatrix) -> PyResult<PackedMatrix> {
        detached(py, || copy_shared_indices(self.0.apply(&matrix.0)?))
    }

    /// Writes the swept stored values to `out`, which is either those values or disjoint from them.
    fn apply_into(&self, matrix: PackedMatrix, out: &Bound<'_, PyUntypedArray>) -> PyResult<()> {
        with_floats!(matrix.0.values(), values => write_results(&self.0, &matrix.0, values, out))
    }
}

fn write_results<T: Real>(
    sweep: &Sweep,
    matrix: &Matrix,
    source: &Buffer<T>,
    out: &Bound<'_, PyUntypedArray>,
) -> PyResult<()> {
    if !out.getattr("flags")?.getattr("writeable")?.is_truthy()? {
        return Err(PyValueError::new_err("out is read-only"));
    }
    // `NumPy` would copy any other array, and the results would be written to that copy.
    if !out.is_c_contiguous()
        || !out.is_aligned()
        || out.dtype().is_native_byteorder() == Some(false)
    {
        return Err(PyValueError::new_err(
            "out must be C-contiguous, aligned and in native byte order",
        ));
    }
    let target: Buffer<T> = out.extract::<NumPy>()?.values()?;
    let length = source.len();
    if target.len() != length {
        let message = format!("out must have {length} values, not {}", target.len());
        return Err(PyValueError::new_err(message));
    }
    let distance = source.as_non_null().addr().get().abs_diff(target.as_non_null().addr().get());
    let is_in_place = distance == 0;
    if !is_in_place && distance < length * size_of::<T>() {
        return Err(PyValueError::new_err("out must not partially overlap X"));
    }
    detached(out.py(), || {
        // SAFETY: `target` keeps `length` aligned values alive, and the checks above show that they
        // are writable. `source` is either disjoint from them, or identical and then not read.
        let results =
            unsafe { std::slice::from_raw_parts_mut(target.as_non_null().as_ptr(), length) };
        let elements = if is_in_place {
            Elements::in_place(results)
        } else {
            Elements::out_of_place(source, results)
        };
        match matrix {
            Matrix::Dense(dense) => sweep.apply_to_cells(dense.shape().1, elements),
            Matrix::Sparse(structure) => sweep.apply_to_entries(structure, elements),
        }
    })
}

/// Becomes a dict in Python.
#[derive(IntoPyObject)]
pub struct AggregateResult {
    values: NumPy,
    is_index: bool,
    /// NumPy's number for the axis, which a SystemDS opcode may have determined.
    axis: Option<i64>,
}

#[pyfunction]
#[pyo3(signature = (matrix, name, *, axis, is_axis_explicit, is_transposed))]
pub fn aggregate(
    py: Python<'_>,
    matrix: PackedMatrix,
    name: &str,
    axis: Option<i64>,
    is_axis_explicit: bool,
    is_transposed: bool,
) -> PyResult<AggregateResult> {
    detached(py, || {
        let (aggregate, axis) = Aggregate::parse(name, parse_axis(axis, is_axis_explicit)?)?;
        let values = if is_transposed {
            matrix::aggregate::compute_transposed(&matrix.0, aggregate, axis)?
        } else {
            matrix::aggregate::compute(&matrix.0, aggregate, axis)?
        };
        Ok(AggregateResult {
            values: NumPy::of(values),
            is_index: aggregate.is_index(),
            axis: axis.to_number(),
        })
    })
}
