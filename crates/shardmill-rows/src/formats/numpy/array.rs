//! The elements of a NumPy array, as floats or as indices.

use std::io::Read;

use half::f16;
use shardmill_core::{Array, DType, Element, Error, Floats, Ids, Result, memory, threads};
use shardmill_io::npy::{NpyHeader, convert_read_error};
use shardmill_text::number::F64_INTEGER_LIMIT;
use shardmill_text::number::rounding::create_rounding_error;

/// The floating-point type to which elements of type `stored` are converted.
pub fn get_float_dtype(stored: DType) -> DType {
    if matches!(stored, DType::F16 | DType::F32) { DType::F32 } else { DType::F64 }
}

/// Unless it `allows_rounding`, an integer that `f64` cannot represent is an error.
pub fn convert_to_floats(array: &Array, allows_rounding: bool) -> Result<Floats> {
    if !allows_rounding {
        match array.dtype() {
            DType::I64 => ensure_representable::<i64>(array)?,
            DType::U64 => ensure_representable::<u64>(array)?,
            _ => {}
        }
    }
    match array.floats() {
        Some(floats) => Ok(floats),
        None if array.dtype() == DType::F16 => {
            Ok(map_elements(array, |bits| f16::from_bits(bits).to_f32())?.into())
        }
        None => array
            .to_f64()?
            .map(Floats::from)
            .ok_or_else(|| Error::data(format!("expected real numbers, found {}", array.dtype()))),
    }
}

fn ensure_representable<T: Element + Into<i128>>(array: &Array) -> Result<()> {
    let is_large = |&integer: &T| integer.into().unsigned_abs() > F64_INTEGER_LIMIT as u128;
    let integers: &[T] = bytemuck::cast_slice(array.bytes());
    threads::for_each(integers.chunks(1 << 16), |integers| {
        let mut large =
            integers.iter().filter(|integer| is_large(integer)).map(|&integer| integer.into());
        match large.find(|&integer| integer as f64 as i128 != integer) {
            Some(integer) => Err(create_rounding_error::<f64>(integer.to_string().as_bytes())),
            None => Ok(()),
        }
    })
}

pub fn convert_to_ids(array: &Array) -> Result<Ids> {
    if let Some(ids) = array.ids() {
        return Ok(ids);
    }
    let ids = match array.dtype() {
        DType::Bool | DType::U8 => map_elements::<u8, _>(array, i64::from),
        DType::U16 => map_elements::<u16, _>(array, i64::from),
        DType::U32 => map_elements::<u32, _>(array, i64::from),
        DType::U64 => map_elements(array, u64::cast_signed),
        DType::I8 => map_elements::<i8, _>(array, i64::from),
        DType::I16 => map_elements::<i16, _>(array, i64::from),
        dtype => Err(Error::data(format!("expected indices to be integers, found {dtype}"))),
    };
    ids.map(Ids::from)
}

fn map_elements<A: Element, B: Element>(
    array: &Array,
    convert: impl Fn(A) -> B + Sync,
) -> Result<Vec<B>> {
    memory::map(bytemuck::cast_slice(array.bytes()), convert)
}

/// Creates an array of `count` elements in native byte order, from the bytes that `fill` reads.
pub fn read_elements(
    header: &NpyHeader,
    count: usize,
    fill: impl FnOnce(&mut [u8]) -> Result<()>,
) -> Result<Array> {
    Array::filled(header.dtype, &[count], |bytes| {
        fill(bytes)?;
        if header.is_big_endian {
            header.dtype.swap_bytes(bytes);
        }
        Ok(())
    })
}

/// An array that is read sequentially.
pub struct ArrayStream {
    pub header: NpyHeader,
    /// The offset of the array in its file, for errors.
    pub offset: u64,
    pub reader: Box<dyn Read + Send>,
}

impl ArrayStream {
    pub fn read(&mut self, count: usize) -> Result<Array> {
        let fill = |bytes: &mut [u8]| self.reader.read_exact(bytes).map_err(convert_read_error);
        read_elements(&self.header, count, fill).map_err(|error| error.at_offset(self.offset))
    }

    pub fn read_ids(&mut self, count: usize) -> Result<Ids> {
        convert_to_ids(&self.read(count)?)
    }
}
