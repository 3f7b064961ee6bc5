//! Converts the elements of an array to `f64`.

use bytemuck::Pod;
use half::{bf16, f16};

use crate::array::Array;
use crate::dtype::DType;
use crate::error::Result;
use crate::memory;

impl Array {
    /// Converts the elements to `f64`, in parallel. Returns `None` for a complex type. 64-bit
    /// integers beyond 2^53 are rounded.
    ///
    /// # Errors
    /// If the result does not fit in memory.
    pub fn to_f64(&self) -> Result<Option<Vec<f64>>> {
        let values = match self.dtype() {
            DType::C64 | DType::C128 => return Ok(None),
            DType::Bool | DType::U8 => self.map_elements::<u8>(f64::from),
            DType::U16 => self.map_elements::<u16>(f64::from),
            DType::U32 => self.map_elements::<u32>(f64::from),
            DType::U64 => self.map_elements(|value: u64| value as f64),
            DType::I8 => self.map_elements::<i8>(f64::from),
            DType::I16 => self.map_elements::<i16>(f64::from),
            DType::I32 => self.map_elements::<i32>(f64::from),
            DType::I64 => self.map_elements(|value: i64| value as f64),
            DType::F16 => self.map_elements(|bits| f16::from_bits(bits).to_f64()),
            DType::BF16 => self.map_elements(|bits| bf16::from_bits(bits).to_f64()),
            DType::F32 => self.map_elements::<f32>(f64::from),
            DType::F64 => self.map_elements::<f64>(f64::from),
        };
        values.map(Some)
    }

    fn map_elements<T: Pod + Sync>(&self, convert: impl Fn(T) -> f64 + Sync) -> Result<Vec<f64>> {
        // An empty buffer may be misaligned for `T`.
        if self.bytes().is_empty() {
            return Ok(Vec::new());
        }
        memory::map(bytemuck::cast_slice(self.bytes()), convert)
    }
}
