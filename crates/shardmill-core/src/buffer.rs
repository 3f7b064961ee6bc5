//! Typed memory that is shared and sliced without a copy, whoever allocated it.

use std::fmt;
use std::ops::{Deref, Range};
use std::ptr::NonNull;
use std::sync::Arc;

use bytemuck::Pod;

use crate::{DType, Element};

/// An aligned slice of `T` that keeps its owner (a `Vec` or a NumPy array) alive.
#[derive(Clone)]
pub struct Buffer<T> {
    start: NonNull<T>,
    len: usize,
    owner: Arc<dyn Send + Sync>,
}

// SAFETY: a buffer only lends out `&[T]`, and its owner is `Send + Sync`.
unsafe impl<T: Sync> Send for Buffer<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Buffer<T> {}

impl<T: Pod> Buffer<T> {
    /// Wraps externally allocated memory.
    ///
    /// # Safety
    /// `start` must be aligned and point to `len` initialized values that stay where they are
    /// until `owner` is dropped, and that nothing writes to while Rust reads them.
    pub unsafe fn from_foreign(start: NonNull<T>, len: usize, owner: Arc<dyn Send + Sync>) -> Self {
        Self { start, len, owner }
    }

    /// A range of this buffer, sharing its memory. Panics if `range` is out of bounds.
    #[must_use]
    pub fn slice(&self, range: Range<usize>) -> Self {
        let len = self[range.clone()].len();
        // SAFETY: the indexing above proved that `range.start` lies within the allocation.
        let start = unsafe { self.start.add(range.start) };
        Self { start, len, owner: self.owner.clone() }
    }

    /// The same memory as another type, if its alignment and length allow.
    pub fn cast<U: Pod>(&self) -> Option<Buffer<U>> {
        if self.is_empty() {
            return Some(Buffer { start: NonNull::dangling(), len: 0, owner: self.owner.clone() });
        }
        let len = bytemuck::try_cast_slice::<T, U>(self).ok()?.len();
        Some(Buffer { start: self.start.cast(), len, owner: self.owner.clone() })
    }

    /// The same memory as bytes.
    pub fn into_bytes(self) -> Buffer<u8> {
        Buffer { start: self.start.cast(), len: self.len * size_of::<T>(), owner: self.owner }
    }

    /// The address, for handing the memory to another language.
    pub fn as_non_null(&self) -> NonNull<T> {
        self.start
    }
}

impl<T: Pod + Send + Sync> From<Vec<T>> for Buffer<T> {
    fn from(mut values: Vec<T>) -> Self {
        let start = NonNull::from(values.as_mut_slice()).cast();
        Self { start, len: values.len(), owner: Arc::new(values) }
    }
}

impl<T: Pod + Send + Sync> FromIterator<T> for Buffer<T> {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        Vec::from_iter(values).into()
    }
}

impl<T> Deref for Buffer<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: every constructor makes `start..start + len` valid for as long as `owner` lives.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl<T: PartialEq> PartialEq for Buffer<T> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl<T: fmt::Debug> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

/// Indices or ids of either bit width.
#[derive(Clone, Debug, PartialEq)]
pub enum Ids {
    /// 32 bits each.
    I32(Buffer<i32>),
    /// 64 bits each.
    I64(Buffer<i64>),
}

/// Floating-point values of either precision.
#[derive(Clone, Debug, PartialEq)]
pub enum Floats {
    /// Single precision.
    F32(Buffer<f32>),
    /// Double precision.
    F64(Buffer<f64>),
}

/// Runs one generic expression on the [`Buffer`] inside an [`Ids`].
#[macro_export]
macro_rules! with_ids {
    ($ids:expr, $buffer:ident => $body:expr) => {
        match $ids {
            $crate::Ids::I32($buffer) => $body,
            $crate::Ids::I64($buffer) => $body,
        }
    };
}

/// Runs one generic expression on the [`Buffer`] inside a [`Floats`].
#[macro_export]
macro_rules! with_floats {
    ($floats:expr, $buffer:ident => $body:expr) => {
        match $floats {
            $crate::Floats::F32($buffer) => $body,
            $crate::Floats::F64($buffer) => $body,
        }
    };
}

/// `i32` or `i64`.
pub trait Id: Element + Ord + Into<i64> + fmt::Display {
    /// Narrows without a check.
    fn from_i64(value: i64) -> Self;
    /// Puts a buffer of this type into the enum.
    fn wrap(buffer: Buffer<Self>) -> Ids;
    /// The buffer in `ids`, if it has this type.
    fn unwrap(ids: &Ids) -> Option<&Buffer<Self>>;

    /// Converts to a slice index. A negative id becomes an index that is out of bounds.
    #[inline]
    fn index(self) -> usize {
        self.into() as usize
    }
}

/// `f32` or `f64`.
pub trait Float: Element + PartialOrd + Into<f64> + fmt::Display {
    /// Rounds to the nearest value.
    fn from_f64(value: f64) -> Self;
    /// Puts a buffer of this type into the enum.
    fn wrap(buffer: Buffer<Self>) -> Floats;
    /// The buffer in `floats`, if it has this type.
    fn unwrap(floats: &Floats) -> Option<&Buffer<Self>>;
}

macro_rules! impl_typed_buffer {
    ($buffers:ident: $kind:ident, $narrow:ident($wide:ty), $($variant:ident($type:ty)),*) => {
        impl $buffers {
            /// The number of values.
            pub fn len(&self) -> usize {
                match self { $(Self::$variant(buffer) => buffer.len()),* }
            }

            /// Whether there are no values.
            pub fn is_empty(&self) -> bool {
                self.len() == 0
            }

            /// The type of the values.
            pub fn dtype(&self) -> DType {
                match self { $(Self::$variant(_) => DType::$variant),* }
            }

            /// One value, widened. Panics if `index` is out of bounds.
            #[inline]
            pub fn at(&self, index: usize) -> $wide {
                match self { $(Self::$variant(buffer) => buffer[index].into()),* }
            }

            /// Every value, widened.
            pub fn iter(&self) -> impl ExactSizeIterator<Item = $wide> + '_ {
                (0..self.len()).map(|index| self.at(index))
            }

            /// A range of the values, sharing their memory.
            #[must_use]
            pub fn slice(&self, range: Range<usize>) -> Self {
                match self { $(Self::$variant(buffer) => Self::$variant(buffer.slice(range))),* }
            }
        }

        impl<T: $kind> From<Vec<T>> for $buffers {
            fn from(values: Vec<T>) -> Self {
                T::wrap(values.into())
            }
        }

        $(impl $kind for $type {
            #[inline]
            fn $narrow(value: $wide) -> Self {
                value as Self
            }

            fn wrap(buffer: Buffer<Self>) -> $buffers {
                $buffers::$variant(buffer)
            }

            fn unwrap(buffers: &$buffers) -> Option<&Buffer<Self>> {
                match buffers {
                    $buffers::$variant(buffer) => Some(buffer),
                    _ => None,
                }
            }
        })*
    };
}

impl_typed_buffer!(Ids: Id, from_i64(i64), I32(i32), I64(i64));
impl_typed_buffer!(Floats: Float, from_f64(f64), F32(f32), F64(f64));

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slice_outlives_its_parent() {
        let middle = Buffer::from(vec![1_i32, 2, 3, 4]).slice(1..3);
        assert_eq!(*middle, [2, 3]);
    }

    #[test]
    fn cast_rejects_misaligned_memory() {
        let bytes = Buffer::from(vec![7_u64; 2]).into_bytes();
        assert_eq!(*bytes.slice(8..16).cast::<u64>().unwrap(), [7]);
        assert!(bytes.slice(1..9).cast::<u64>().is_none());
        assert!(bytes.slice(1..1).cast::<u64>().unwrap().as_non_null().is_aligned());
    }
}
