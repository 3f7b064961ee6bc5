//! The header of NumPy's `.npy` files, after which elements can be streamed in C order.

use std::io::{self, Read};

use serde::{Deserialize, Serialize};
use shardmill_core::{DType, Error, Result};

/// The bytes that every `.npy` file starts with.
pub const MAGIC: &[u8] = b"\x93NUMPY";

/// The letter that NumPy's type strings, such as `<f4`, use for `dtype`. bfloat16 has none.
pub fn get_kind_code(dtype: DType) -> Option<char> {
    use DType::*;
    match dtype {
        Bool => Some('b'),
        I8 | I16 | I32 | I64 => Some('i'),
        U8 | U16 | U32 | U64 => Some('u'),
        F16 | F32 | F64 => Some('f'),
        C64 | C128 => Some('c'),
        BF16 => None,
    }
}

/// The header for a little-endian array. Its length does not depend on the first extent, so a
/// writer that learns the number of rows last can overwrite it.
///
/// # Errors
/// If NumPy has no type string for `dtype`.
pub fn format_header(dtype: DType, shape: &[usize]) -> Result<Vec<u8>> {
    let kind = get_kind_code(dtype)
        .ok_or_else(|| Error::usage(format!(".npy files cannot hold {dtype}")))?;
    Ok(format_raw_header(&format!("<{kind}{}", dtype.size()), shape))
}

/// Like [`format_header`], for any of NumPy's type strings, such as `|S3`.
pub fn format_raw_header(descriptor: &str, shape: &[usize]) -> Vec<u8> {
    const PREAMBLE_BYTES: usize = MAGIC.len() + 4;
    let extents: String = shape.iter().map(|extent| format!("{extent},")).collect();
    let text =
        format!("{{'descr': '{descriptor}', 'fortran_order': False, 'shape': ({extents}), }}");
    let reserved_digits = shape.first().map_or(0, |rows| 20 - rows.to_string().len());
    let padded_length = (PREAMBLE_BYTES + text.len() + reserved_digits + 1).next_multiple_of(64)
        - PREAMBLE_BYTES
        - 1;
    let length = (padded_length as u16 + 1).to_le_bytes();
    [MAGIC, &[1, 0], &length, format!("{text:padded_length$}\n").as_bytes()].concat()
}

/// A parsed header of an array of real numbers.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NpyHeader {
    /// The element type.
    pub dtype: DType,
    /// Whether the elements are big-endian.
    pub is_big_endian: bool,
    /// Whether the first index varies fastest.
    pub is_fortran_order: bool,
    /// The extent of each dimension.
    pub shape: Vec<usize>,
    /// The number of bytes before the first element.
    pub data_offset: u64,
}

impl NpyHeader {
    /// Describes little-endian elements in C order that have no header before them.
    pub fn new(dtype: DType, shape: Vec<usize>) -> Self {
        Self { dtype, is_big_endian: false, is_fortran_order: false, shape, data_offset: 0 }
    }

    /// Reads the header of an array that takes `total_size` bytes, including the header.
    ///
    /// # Errors
    /// If the header is malformed, has another element type, or does not match `total_size`.
    pub fn read(reader: &mut dyn Read, total_size: u64) -> Result<Self> {
        let (text, data_offset) = read_header_text(reader)?;
        let header = Self::parse(&text, data_offset).ok_or_else(|| {
            let found = String::from_iter(text.trim().chars().take(60));
            let message =
                format!("expected the header of an array of real numbers, found {found:?}");
            Error::data(message).at_offset(0)
        })?;
        let Self { dtype, shape, .. } = &header;
        let data_size = total_size.saturating_sub(data_offset);
        if dtype.bytes_for(shape).map(|bytes| bytes as u64) != Some(data_size) {
            let message =
                format!("the header declares {dtype}{shape:?}, but {data_size} bytes follow");
            return Err(Error::data(message).at_offset(data_offset));
        }
        Ok(header)
    }

    fn parse(text: &str, data_offset: u64) -> Option<Self> {
        let get_value = |key: &str| Some(text.split_once(key)?.1.split_once(':')?.1.trim_start());
        let descriptor =
            get_value("descr")?.strip_prefix(['\'', '"'])?.split(['\'', '"']).next()?;
        let type_code = descriptor.trim_start_matches(['<', '>', '|', '=']);
        let dtype = DType::ALL.iter().copied().find(|&dtype| {
            get_kind_code(dtype)
                .is_some_and(|kind| kind != 'c' && type_code == format!("{kind}{}", dtype.size()))
        })?;
        let extents =
            get_value("shape")?.strip_prefix('(')?.split_once(')')?.0.split(',').map(str::trim);
        // Python 2 wrote `10L`.
        let parse_extent = |extent: &str| extent.trim_end_matches('L').parse().ok();
        let order = get_value("fortran_order")?.split([',', ' ', '}']).next()?;
        Some(Self {
            dtype,
            is_big_endian: descriptor.starts_with('>'),
            is_fortran_order: ["False", "True"].iter().position(|&name| name == order)? == 1,
            shape: extents
                .filter(|extent| !extent.is_empty())
                .map(parse_extent)
                .collect::<Option<_>>()?,
            data_offset,
        })
    }
}

/// Reads a header of any element type. Returns its text, and the offset after it.
///
/// # Errors
/// If the magic number, the version or the length is invalid.
pub fn read_header_text(reader: &mut dyn Read) -> Result<(String, u64)> {
    const MAX_HEADER_BYTES: usize = 1 << 16;
    let mut preamble = [0; 8];
    reader.read_exact(&mut preamble).map_err(convert_read_error)?;
    let length_size = match preamble.strip_prefix(MAGIC) {
        Some([1, _]) => 2,
        Some([2 | 3, _]) => 4,
        _ => return Err(Error::data("expected a NumPy array of version 1 to 3").at_offset(0)),
    };
    let mut length = [0; 4];
    reader.read_exact(&mut length[..length_size]).map_err(convert_read_error)?;
    let length = u32::from_le_bytes(length) as usize;
    if length > MAX_HEADER_BYTES {
        let message =
            format!("expected a header of at most {MAX_HEADER_BYTES} bytes, found {length}");
        return Err(Error::data(message).at_offset(8));
    }
    let mut text = vec![0; length];
    reader.read_exact(&mut text).map_err(convert_read_error)?;
    Ok((String::from_utf8_lossy(&text).into(), (preamble.len() + length_size + length) as u64))
}

/// Unwraps an error of the underlying file. Any other failure to read an array means corrupt data.
pub fn convert_read_error(error: io::Error) -> Error {
    error
        .downcast()
        .unwrap_or_else(|error| Error::data(format!("an array is corrupt or truncated: {error}")))
}
