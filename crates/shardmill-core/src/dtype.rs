//! Element types.

use std::fmt;

use bytemuck::Pod;
use serde::{Deserialize, Serialize};

macro_rules! dtypes {
    ($($variant:ident $name:literal $size:literal),* $(,)?) => {
        /// An element type, named as NumPy names it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum DType {
            $(#[doc = $name] $variant),*
        }

        impl DType {
            /// Every element type, in the order of declaration.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// NumPy's name.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }

            /// The size of one element in bytes.
            pub fn size(self) -> usize {
                match self { $(Self::$variant => $size),* }
            }
        }
    };
}

dtypes! {
    Bool "bool" 1,
    I8 "int8" 1, I16 "int16" 2, I32 "int32" 4, I64 "int64" 8,
    U8 "uint8" 1, U16 "uint16" 2, U32 "uint32" 4, U64 "uint64" 8,
    F16 "float16" 2, BF16 "bfloat16" 2, F32 "float32" 4, F64 "float64" 8,
    C64 "complex64" 8, C128 "complex128" 16,
}

impl DType {
    /// The type that NumPy calls `name`.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|dtype| dtype.name() == name)
    }

    /// The alignment of one element.
    pub fn alignment(self) -> usize {
        if matches!(self, Self::C64 | Self::C128) { self.size() / 2 } else { self.size() }
    }

    /// Changes the byte order of elements of this type.
    pub fn swap_bytes(self, elements: &mut [u8]) {
        fearless_simd::dispatch!(crate::simd::get_level(), _ => match self.alignment() {
            2 => elements.as_chunks_mut().0.iter_mut().for_each(|bytes| *bytes = u16::from_be_bytes(*bytes).to_le_bytes()),
            4 => elements.as_chunks_mut().0.iter_mut().for_each(|bytes| *bytes = u32::from_be_bytes(*bytes).to_le_bytes()),
            8 => elements.as_chunks_mut().0.iter_mut().for_each(|bytes| *bytes = u64::from_be_bytes(*bytes).to_le_bytes()),
            _ => {}
        });
    }

    /// The size in bytes of an array of this type and `shape`. `None` on overflow.
    pub fn bytes_for(self, shape: &[usize]) -> Option<usize> {
        // As in NumPy, the other extents must not overflow even if one is zero.
        let mut extents = shape.iter().filter(|&&extent| extent > 0);
        let bytes = extents.try_fold(self.size(), |bytes, &extent| bytes.checked_mul(extent))?;
        isize::try_from(bytes).ok()?;
        Some(if shape.contains(&0) { 0 } else { bytes })
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A Rust number type that has a [`DType`].
pub trait Element: Pod + Default + PartialEq + fmt::Debug + Send + Sync {
    /// The corresponding [`DType`].
    const DTYPE: DType;
}

macro_rules! elements {
    ($($type:ty: $dtype:ident),*) => {
        $(impl Element for $type { const DTYPE: DType = DType::$dtype; })*
    };
}

elements!(i8: I8, i16: I16, i32: I32, i64: I64, f32: F32, f64: F64);
elements!(u8: U8, u16: U16, u32: U32, u64: U64);
