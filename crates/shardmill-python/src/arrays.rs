//! Arrays cross between Rust and NumPy without a copy: each side keeps the other's memory alive.

use std::ffi::c_int;
use std::ptr::{self, NonNull};
use std::sync::Arc;

use numpy::npyffi::{self, NPY_ARRAY_WRITEABLE, NpyTypes, npy_intp};
use numpy::{
    PY_ARRAY_API, PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods,
};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyDict;
use shardmill::{Array, Buffer, Csr, DType, Dense, Floats, Ids, Matrix};
use shardmill_io::npy;

use crate::call::{OrRaise, detached};

/// An [`Array`] as an argument or a result.
///
/// Coming in, it takes whatever `numpy.asarray` does, and shares the memory if that is contiguous,
/// aligned and in native byte order. Python code can write to shared memory at any time, so copy
/// what unchecked indexing relies on, such as ids, before checking it.
pub struct NumPy(pub Array);

/// The base object of the arrays that Rust made.
#[pyclass(frozen, module = "shardmill._native")]
struct ArrayOwner(#[expect(dead_code, reason = "it is held to keep the memory alive")] Buffer<u8>);

fn get_descriptor(py: Python<'_>, dtype: DType) -> PyResult<Bound<'_, PyArrayDescr>> {
    const DTYPE_COUNT: usize = DType::ALL.len();
    static DESCRIPTORS: [PyOnceLock<Py<PyArrayDescr>>; DTYPE_COUNT] =
        [const { PyOnceLock::new() }; DTYPE_COUNT];
    let cached = DESCRIPTORS[dtype as usize].get_or_try_init(py, || {
        let created = match dtype {
            DType::BF16 => PyArrayDescr::new(py, py.import("ml_dtypes")?.getattr("bfloat16")?),
            _ => PyArrayDescr::new(py, dtype.name()),
        };
        created.map(Bound::unbind)
    })?;
    Ok(cached.bind(py).clone())
}

/// The [`DType`] of a NumPy element type, whatever its byte order.
pub fn dtype_of(descriptor: &Bound<'_, PyArrayDescr>) -> PyResult<DType> {
    let kind = Some(descriptor.kind() as char);
    let size = descriptor.itemsize();
    match DType::ALL
        .iter()
        .find(|&&dtype| npy::get_kind_code(dtype) == kind && dtype.size() == size)
    {
        Some(&dtype) => Ok(dtype),
        None if descriptor.getattr("name")?.eq("bfloat16")? => Ok(DType::BF16),
        None => Err(PyTypeError::new_err(format!(
            "expected an array of numbers, found dtype {descriptor}"
        ))),
    }
}

impl<'py> IntoPyObject<'py> for NumPy {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        let Self(array) = self;
        let base = Bound::new(py, ArrayOwner(array.bytes().clone()))?;
        // SAFETY: `Array` guarantees aligned C-order memory of this shape, whose extents fit an
        // `npy_intp`; NumPy only reads them. The call takes over the descriptor's reference.
        let created = unsafe {
            let created = PY_ARRAY_API.PyArray_NewFromDescr(
                py,
                npyffi::get_type_object(py, NpyTypes::PyArray_Type),
                get_descriptor(py, array.dtype())?.into_dtype_ptr(),
                array.shape().len() as c_int,
                array.shape().as_ptr().cast::<npy_intp>().cast_mut(),
                ptr::null_mut(),
                array.bytes().as_non_null().as_ptr().cast(),
                NPY_ARRAY_WRITEABLE,
                ptr::null_mut(),
            );
            Bound::from_owned_ptr_or_err(py, created)?
        };
        // SAFETY: `created` is a new array without a base. It takes over the reference to `base`,
        // which keeps the memory alive from now on.
        match unsafe {
            PY_ARRAY_API.PyArray_SetBaseObject(py, created.as_ptr().cast(), base.into_ptr())
        } {
            0 => Ok(created),
            _ => Err(PyErr::fetch(py)),
        }
    }
}

impl FromPyObject<'_, '_> for NumPy {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let is_shareable = |array: &Bound<'_, PyUntypedArray>| {
            array.is_c_contiguous()
                && array.is_aligned()
                && array.dtype().is_native_byteorder() != Some(false)
        };
        let array = match object.cast_exact::<PyUntypedArray>() {
            Ok(array) if is_shareable(&array) => array.to_owned(),
            _ => {
                static TO_CONTIGUOUS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
                let to_contiguous = TO_CONTIGUOUS.import(
                    object.py(),
                    "shardmill._arrays",
                    "to_contiguous_array",
                )?;
                to_contiguous.call1((object,))?.cast_into()?
            }
        };
        let dtype = dtype_of(&array.dtype())?;
        // SAFETY: `array` is a live NumPy array.
        let start = NonNull::new(unsafe { (*array.as_array_ptr()).fields.data }.cast::<u8>());
        let len = array.len() * dtype.size();
        let owner = Arc::new(array.clone().unbind());
        // SAFETY: a contiguous array owns `len` bytes from `start`, and NumPy does not resize it
        // while `owner` refers to it. As with NumPy's own functions, writing to it from another
        // thread during a call is the caller's race.
        let bytes =
            unsafe { Buffer::from_foreign(start.unwrap_or(NonNull::dangling()), len, owner) };
        let bytes = if len == 0 { Buffer::from(Vec::<u64>::new()).into_bytes() } else { bytes };
        Array::from_bytes(dtype, array.shape(), bytes).map(Self).or_raise()
    }
}

impl NumPy {
    /// Anything that converts to an [`Array`], such as a `Vec`, as a result.
    pub fn of(array: impl Into<Array>) -> Self {
        Self(array.into())
    }

    /// The values of an array that `shardmill._arrays.to_id_array` prepared.
    pub fn ids(&self) -> PyResult<Ids> {
        self.0.ids().ok_or_else(|| self.create_dtype_error("int32 or int64"))
    }

    /// The values of an array that `shardmill._arrays.to_float_array` prepared.
    pub fn floats(&self) -> PyResult<Floats> {
        self.0.floats().ok_or_else(|| self.create_dtype_error("float32 or float64"))
    }

    /// The values, which must be `T`s.
    pub fn values<T: shardmill_core::Element>(&self) -> PyResult<Buffer<T>> {
        self.0.values().ok_or_else(|| self.create_dtype_error(T::DTYPE.name()))
    }

    fn create_dtype_error(&self, expected: &str) -> PyErr {
        PyTypeError::new_err(format!("expected {expected} values, found {}", self.0.dtype()))
    }
}

/// A [`Matrix`] as an argument or a result: a 2-D array, or a dict of CSR arrays.
/// `pack_matrix` and `unpack_matrix` in `shardmill._arrays` are its Python side.
pub struct PackedMatrix(pub Matrix);

impl<'py> IntoPyObject<'py> for PackedMatrix {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        match self.0 {
            Matrix::Dense(dense) => NumPy::of(dense).into_pyobject(py),
            Matrix::Sparse(csr) => {
                let arrays = PyDict::new(py);
                arrays.set_item(intern!(py, "data"), NumPy::of(csr.values().clone()))?;
                arrays.set_item(intern!(py, "indices"), NumPy::of(csr.indices().clone()))?;
                arrays.set_item(intern!(py, "indptr"), NumPy::of(csr.indptr().clone()))?;
                arrays.set_item(intern!(py, "column_count"), csr.shape().1)?;
                Ok(arrays.into_any())
            }
        }
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct CsrArrays {
    data: NumPy,
    indices: NumPy,
    indptr: NumPy,
    column_count: usize,
}

impl FromPyObject<'_, '_> for PackedMatrix {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if object.is_instance_of::<PyDict>() {
            let CsrArrays { data, indices, indptr, column_count } = object.extract()?;
            let indptr = indptr.ids()?;
            let indices = indices.ids()?;
            let values = data.floats()?;
            let csr = detached(object.py(), || Csr::new(column_count, indptr, indices, values))?;
            return Ok(Self(Matrix::Sparse(csr)));
        }
        let array: NumPy = object.extract()?;
        match *array.0.shape() {
            [rows, columns] => {
                Ok(Self(Matrix::Dense(Dense::new(rows, columns, array.floats()?).or_raise()?)))
            }
            ref shape => {
                Err(PyValueError::new_err(format!("expected a 2-D matrix, found shape {shape:?}")))
            }
        }
    }
}
