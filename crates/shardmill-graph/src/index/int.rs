//! The integer type of index entries.

use bytemuck::Pod;
use shardmill_core::{Array, Buffer, DType};

/// The type of the entries of an index: `u32` or `u64`.
pub trait IndexInt: Pod + Ord + Send + Sync {
    /// A sentinel that is never a node id or an edge id.
    const NONE: Self;
    fn new(index: usize) -> Self;
    fn index(self) -> usize;
}

macro_rules! impl_index_int {
    ($($type:ty),*) => {$(
        impl IndexInt for $type {
            const NONE: Self = Self::MAX;

            #[inline(always)]
            fn new(index: usize) -> Self {
                index as Self
            }

            #[inline(always)]
            fn index(self) -> usize {
                self as usize
            }
        }
    )*};
}
impl_index_int!(u32, u64);

/// Evaluates `$body` with `$int` bound to the [`IndexInt`] of `$graph`'s indexes.
macro_rules! with_index_int {
    ($graph:expr, $int:ident => $body:expr) => {
        if $graph.has_wide_index() {
            type $int = u64;
            $body
        } else {
            type $int = u32;
            $body
        }
    };
}
pub(crate) use with_index_int;

/// An array of [`IndexInt`] whose type is erased. Callers pass the type of their graph's indexes.
pub struct IndexBuffer(Buffer<u8>);

impl IndexBuffer {
    pub fn new<W: IndexInt>(entries: Vec<W>) -> Self {
        Self(Buffer::from(entries).into_bytes())
    }

    pub fn from_array(array: &Array) -> Self {
        Self(array.bytes().clone())
    }

    pub fn as_slice<W: IndexInt>(&self) -> &[W] {
        bytemuck::cast_slice(&self.0)
    }

    pub fn byte_count(&self) -> usize {
        self.0.len()
    }

    /// The bytes, as an array that shares their memory.
    pub fn to_array(&self) -> Array {
        Array::from_bytes(DType::U8, &[self.0.len()], self.0.clone()).expect("bytes are aligned")
    }
}
