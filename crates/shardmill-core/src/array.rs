//! N-dimensional arrays whose element type is known only at run time.

use std::fmt;
use std::ops::Range;

use crate::{Buffer, DType, Element, Error, Floats, Ids, Result, memory, with_floats, with_ids};

/// Aligned elements in C order, with their shape. Cloning shares the memory.
#[derive(Clone, PartialEq)]
pub struct Array {
    dtype: DType,
    shape: Vec<usize>,
    bytes: Buffer<u8>,
}

impl Array {
    /// An array of `shape` over `values`.
    ///
    /// # Errors
    /// If the length of `values` does not match `shape`.
    pub fn new<T: Element>(values: impl Into<Buffer<T>>, shape: &[usize]) -> Result<Self> {
        Self::from_bytes(T::DTYPE, shape, values.into().into_bytes())
    }

    /// An array over raw bytes, which are copied only if they are misaligned.
    ///
    /// # Errors
    /// If the length of `bytes` does not match `dtype` and `shape`.
    pub fn from_bytes(dtype: DType, shape: &[usize], bytes: Buffer<u8>) -> Result<Self> {
        if dtype.bytes_for(shape) != Some(bytes.len()) {
            let found = bytes.len();
            return Err(Error::usage(format!(
                "a {dtype} array of shape {shape:?} cannot have {found} bytes"
            )));
        }
        if bytes.as_ptr().addr().is_multiple_of(dtype.alignment()) {
            return Ok(Self { dtype, shape: shape.into(), bytes });
        }
        Self::filled(dtype, shape, |aligned| {
            aligned.copy_from_slice(&bytes);
            Ok(())
        })
    }

    /// Allocates an array of zeros, aligned for any type, and lets `fill` write its bytes.
    ///
    /// # Errors
    /// If the array does not fit in memory, or `fill` fails.
    pub fn filled(
        dtype: DType,
        shape: &[usize],
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<Self> {
        let len = dtype.bytes_for(shape).ok_or_else(|| {
            Error::TooLarge(format!("a {dtype} array of shape {shape:?} cannot fit in memory"))
        })?;
        let mut words = memory::allocate_zeroed::<u64>(len.div_ceil(8))?;
        fill(&mut bytemuck::cast_slice_mut(&mut words)[..len])?;
        Ok(Self {
            dtype,
            shape: shape.into(),
            bytes: Buffer::from(words).into_bytes().slice(0..len),
        })
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The extent of each dimension; none for a scalar.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The elements as bytes.
    pub fn bytes(&self) -> &Buffer<u8> {
        &self.bytes
    }

    /// The bytes of one entry along the first dimension.
    pub fn row_bytes(&self) -> usize {
        self.dtype.size() * self.shape.iter().skip(1).product::<usize>()
    }

    /// The elements, if they are `T`s.
    pub fn values<T: Element>(&self) -> Option<Buffer<T>> {
        (self.dtype == T::DTYPE).then(|| self.bytes.cast())?
    }

    /// The elements, if they are `int32` or `int64`.
    pub fn ids(&self) -> Option<Ids> {
        self.values().map(Ids::I32).or_else(|| self.values().map(Ids::I64))
    }

    /// The elements, if they are `float32` or `float64`.
    pub fn floats(&self) -> Option<Floats> {
        self.values().map(Floats::F32).or_else(|| self.values().map(Floats::F64))
    }

    /// The same elements in another shape.
    ///
    /// # Errors
    /// If `shape` has a different number of elements.
    pub fn reshape(self, shape: &[usize]) -> Result<Self> {
        Self::from_bytes(self.dtype, shape, self.bytes)
    }

    /// A range along the first dimension, sharing the memory. Panics if it is out of bounds.
    #[must_use]
    pub fn slice_rows(&self, rows: Range<usize>) -> Self {
        assert!(rows.end <= self.shape[0], "rows {rows:?} of an array of shape {:?}", self.shape);
        let mut shape = self.shape.clone();
        shape[0] = rows.len();
        let row_bytes = self.row_bytes();
        Self {
            dtype: self.dtype,
            shape,
            bytes: self.bytes.slice(rows.start * row_bytes..rows.end * row_bytes),
        }
    }
}

impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype, self.shape)
    }
}

impl<T: Element> From<Buffer<T>> for Array {
    fn from(values: Buffer<T>) -> Self {
        Self { dtype: T::DTYPE, shape: vec![values.len()], bytes: values.into_bytes() }
    }
}

impl<T: Element> From<Vec<T>> for Array {
    fn from(values: Vec<T>) -> Self {
        Buffer::from(values).into()
    }
}

impl From<Ids> for Array {
    fn from(ids: Ids) -> Self {
        with_ids!(ids, buffer => buffer.into())
    }
}

impl From<Floats> for Array {
    fn from(floats: Floats) -> Self {
        with_floats!(floats, buffer => buffer.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn misaligned_bytes_are_realigned() {
        let bytes = Buffer::from(vec![0x0102_u64 << 8, 0]).into_bytes().slice(1..9);
        let array = Array::from_bytes(DType::U64, &[1], bytes).unwrap();
        assert_eq!(*array.values::<u64>().unwrap(), [0x0102]);
    }

    #[test]
    fn mismatched_or_oversized_shape_is_rejected() {
        assert!(Array::new(vec![1.0_f32; 6], &[4, 2]).is_err());
        let huge = Array::filled(DType::F64, &[1 << 40, 1 << 40, 0], |_| Ok(()));
        assert!(matches!(huge, Err(Error::TooLarge(_))));
    }

    #[test]
    fn slice_rows_selects_entire_rows() {
        let array = Array::new((0..6).collect::<Vec<i16>>(), &[3, 2]).unwrap().slice_rows(1..3);
        assert_eq!(
            (array.shape(), &*array.values::<i16>().unwrap()),
            (&[2, 2][..], &[2, 3, 4, 5][..])
        );
    }
}
