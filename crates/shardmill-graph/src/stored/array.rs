//! Decodes payloads into arrays, eagerly or on first access.

use std::sync::{Arc, OnceLock};

use shardmill_core::{Array, Buffer, DType, Error, Ids, Result};
use shardmill_io::{FileMeta, InputFile};

use super::cursor::{HeaderCursor, TensorHeader};
use super::encoding::is_mask_name;
use crate::arrays::{gather_rows, gather_rows_with};
use crate::lazy::get_or_try_init;

/// Reads the payload of `header` into aligned memory.
pub fn read_payload(cursor: &HeaderCursor, header: &TensorHeader) -> Result<Buffer<u8>> {
    let bytes = Array::filled(DType::U8, &[header.byte_count], |output| {
        match cursor.get_buffered(header.range()) {
            Some(bytes) => {
                output.copy_from_slice(bytes);
                Ok(())
            }
            None => cursor.file.read_in_parallel(header.offset, output),
        }
    })?;
    Ok(bytes.bytes().clone())
}

/// Whether the values determine if the array is `uint8` or boolean, because the file has no tag.
pub fn may_be_boolean(name: &str, header: &TensorHeader) -> bool {
    header.is_untagged_uint8 && is_mask_name(name)
}

fn is_binary(bytes: &[u8]) -> bool {
    bytes.iter().fold(0, |bits, byte| bits | byte) <= 1
}

fn invalid_boolean_error(header: &TensorHeader) -> Error {
    Error::data("a boolean array has values other than 0 and 1").at_offset(header.offset)
}

/// Converts a payload to an array. If `may_be_mask` is set, `uint8` with only 0 and 1 becomes
/// boolean.
pub fn decode_array(header: &TensorHeader, may_be_mask: bool, bytes: Buffer<u8>) -> Result<Array> {
    let dtype = match header.dtype {
        DType::U8 if may_be_mask && is_binary(&bytes) => DType::Bool,
        DType::Bool if !is_binary(&bytes) => return Err(invalid_boolean_error(header)),
        dtype => dtype,
    };
    Array::from_bytes(dtype, &header.shape, bytes)
}

/// An array that is read from its file on first access.
pub struct LazyArray {
    file: Arc<InputFile>,
    header: TensorHeader,
    may_be_mask: bool,
    loaded: OnceLock<Array>,
}

impl LazyArray {
    pub fn new(file: Arc<InputFile>, name: &str, header: TensorHeader) -> Self {
        Self { file, may_be_mask: may_be_boolean(name, &header), header, loaded: OnceLock::new() }
    }

    pub fn to_reference(&self) -> (&FileMeta, &TensorHeader, bool) {
        (self.file.meta(), &self.header, self.may_be_mask)
    }

    pub fn from_reference(
        (file, header, may_be_mask): (FileMeta, TensorHeader, bool),
    ) -> Result<Self> {
        Ok(Self { file: file.open()?.into(), header, may_be_mask, loaded: OnceLock::new() })
    }

    pub fn shape(&self) -> &[usize] {
        &self.header.shape
    }

    pub fn loaded(&self) -> Option<&Array> {
        self.loaded.get()
    }

    /// Whether the dtype depends on the values, so that even one row requires reading all of them.
    fn needs_dtype_inference(&self) -> bool {
        self.may_be_mask && self.header.dtype == DType::U8
    }

    pub fn dtype(&self) -> Result<DType> {
        Ok(if self.needs_dtype_inference() { self.read()?.dtype() } else { self.header.dtype })
    }

    pub fn read(&self) -> Result<&Array> {
        get_or_try_init(&self.loaded, || {
            let bytes = read_payload(&HeaderCursor::new(&self.file, 0..0), &self.header)?;
            self.file.ensure_unchanged()?;
            decode_array(&self.header, self.may_be_mask, bytes)
                .map_err(|error| error.in_file(self.file.path()))
        })
    }

    pub fn read_rows(&self, rows: &Ids) -> Result<Array> {
        if self.needs_dtype_inference() {
            return gather_rows(self.read()?, rows);
        }
        let array =
            gather_rows_with(self.header.dtype, self.shape(), rows, 256, |rows, output| {
                let row_bytes = output.len() / rows.len();
                let mut start = 0;
                while start < rows.len() {
                    let first_row = rows.at(start);
                    let run = (start..rows.len())
                        .zip(first_row..)
                        .take_while(|&(index, row)| rows.at(index) == row);
                    let end = start + run.count();
                    let offset = self.header.offset + first_row as u64 * row_bytes as u64;
                    self.file.read_at(offset, &mut output[start * row_bytes..end * row_bytes])?;
                    start = end;
                }
                if self.header.dtype == DType::Bool && !is_binary(output) {
                    return Err(invalid_boolean_error(&self.header).in_file(self.file.path()));
                }
                Ok(())
            })?;
        self.file.ensure_unchanged()?;
        Ok(array)
    }

    /// Passes the payload to `on_chunk` in chunks, without caching it.
    pub fn for_each_chunk(&self, mut on_chunk: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        const CHUNK_BYTES: u64 = 4 << 20;
        let mut cursor = HeaderCursor::new(&self.file, 0..0);
        let range = self.header.range();
        for start in range.clone().step_by(CHUNK_BYTES as usize) {
            on_chunk(cursor.read_range(start..range.end.min(start + CHUNK_BYTES))?)?;
        }
        self.file.ensure_unchanged()
    }
}
