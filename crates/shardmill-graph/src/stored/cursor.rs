//! Parses headers through a read buffer, and skips payloads without reading them.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use shardmill_core::{DType, Error, Result, memory};
use shardmill_io::InputFile;
use smallvec::SmallVec;

use super::encoding::{get_type_code, magic, type_tag};

/// The encoded size of an empty array with an empty name and no dimensions.
pub const MIN_NAMED_ARRAY_BYTES: u64 = 48;
const READ_AHEAD_BYTES: u64 = 4096;
/// The limit of NumPy 1.
const MAX_DIMENSIONS: usize = 32;

/// The type and location of an array. Its payload is known to lie within the file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TensorHeader {
    pub dtype: DType,
    pub shape: SmallVec<usize, 3>,
    pub offset: u64,
    pub byte_count: usize,
    /// Whether it is `uint8` without a type tag, and so may have been boolean.
    #[serde(skip)]
    pub is_untagged_uint8: bool,
}

impl TensorHeader {
    pub fn range(&self) -> Range<u64> {
        self.offset..self.offset + self.byte_count as u64
    }
}

pub struct HeaderCursor<'a> {
    pub file: &'a Arc<InputFile>,
    /// Never shrinks, so that it is not zeroed again for each read.
    buffer: Vec<u8>,
    buffered_range: Range<u64>,
    /// From the current offset to the end of the structure being parsed.
    unread_range: Range<u64>,
}

impl<'a> HeaderCursor<'a> {
    pub fn new(file: &'a Arc<InputFile>, range: Range<u64>) -> Self {
        Self { file, buffer: Vec::new(), buffered_range: 0..0, unread_range: range }
    }

    pub fn seek(&mut self, range: Range<u64>) {
        self.unread_range = range;
    }

    pub fn offset(&self) -> u64 {
        self.unread_range.start
    }

    pub fn remaining_bytes(&self) -> u64 {
        self.unread_range.end.saturating_sub(self.unread_range.start)
    }

    /// A data error located `bytes_back` bytes before the current offset.
    #[cold]
    pub fn data_error(&self, bytes_back: u64, message: String) -> Error {
        Error::data(message).in_file(self.file.path()).at_offset(self.offset() - bytes_back)
    }

    /// Returns the bytes of `range` if they are in the buffer.
    #[inline]
    pub fn get_buffered(&self, range: Range<u64>) -> Option<&[u8]> {
        let start = self.buffered_range.start;
        (start <= range.start && range.end <= self.buffered_range.end)
            .then(|| &self.buffer[(range.start - start) as usize..(range.end - start) as usize])
    }

    /// Reads `range`, which must lie within the file, into the buffer.
    #[inline(never)]
    pub fn fill_buffer(&mut self, range: Range<u64>) -> Result<()> {
        let len = (range.end - range.start) as usize;
        self.buffered_range = 0..0;
        if self.buffer.len() < len {
            self.buffer = memory::allocate_zeroed(len + len / 4)?;
        }
        self.file.read_at(range.start, &mut self.buffer[..len])?;
        self.buffered_range = range;
        Ok(())
    }

    #[inline(always)]
    pub fn read_range(&mut self, range: Range<u64>) -> Result<&[u8]> {
        if range.start < self.buffered_range.start || self.buffered_range.end < range.end {
            self.fill_buffer(
                range.start
                    ..range.end.max(self.unread_range.end.min(range.start + READ_AHEAD_BYTES)),
            )?;
        }
        let start = (range.start - self.buffered_range.start) as usize;
        Ok(&self.buffer[start..][..(range.end - range.start) as usize])
    }

    #[inline(always)]
    pub fn skip(&mut self, len: u64) -> Result<Range<u64>> {
        if len > self.remaining_bytes() {
            return Err(self.truncation_error(len));
        }
        self.unread_range.start += len;
        Ok(self.unread_range.start - len..self.unread_range.start)
    }

    #[cold]
    fn truncation_error(&self, len: u64) -> Error {
        let remaining = self.remaining_bytes();
        self.data_error(
            0,
            format!("truncated or corrupt: expected {len} more bytes, found {remaining}"),
        )
    }

    #[inline(always)]
    pub fn read_bytes(&mut self, len: u64) -> Result<&[u8]> {
        let range = self.skip(len)?;
        self.read_range(range)
    }

    #[inline(always)]
    pub fn read_u64(&mut self) -> Result<u64> {
        Ok(bytemuck::pod_read_unaligned(self.read_bytes(8)?))
    }

    #[inline(always)]
    pub fn expect_u64(&mut self, expected: u64, description: &str) -> Result<()> {
        match self.read_u64()? {
            found if found == expected => Ok(()),
            found => Err(self.mismatch_error(expected, found, description)),
        }
    }

    #[cold]
    fn mismatch_error(&self, expected: u64, found: u64, description: &str) -> Error {
        self.data_error(8, format!("expected {description} ({expected:#x}), found {found:#x}"))
    }

    /// Reads a count, which DGL stores as `i64`.
    #[inline(always)]
    pub fn read_count(&mut self) -> Result<usize> {
        let count = self.read_u64()? as i64;
        usize::try_from(count).map_err(|_| {
            self.data_error(8, format!("expected a non-negative count, found {count}"))
        })
    }

    /// Reads the length of a list, and checks that so many items of `min_item_bytes` can follow.
    /// This bounds allocations by the file size.
    pub fn read_list_len(&mut self, min_item_bytes: u64) -> Result<usize> {
        match self.read_u64()? {
            len if len.saturating_mul(min_item_bytes) <= self.remaining_bytes() => Ok(len as usize),
            len => Err(self.data_error(
                8,
                format!("truncated or corrupt: a list of {len} items exceeds the remaining bytes"),
            )),
        }
    }

    /// Reads a string into `name`. Does not allocate if `name` already has that value.
    pub fn read_name(&mut self, name: &mut Arc<str>) -> Result<()> {
        let len = self.read_u64()?;
        let bytes = self.read_bytes(len)?;
        if bytes != name.as_bytes() {
            let text = str::from_utf8(bytes).map(Arc::from);
            *name = text.map_err(|_| self.data_error(len, "expected a name in UTF-8".into()))?;
        }
        Ok(())
    }

    pub fn read_tensor_header(&mut self) -> Result<TensorHeader> {
        let [magic_number, tag, device, type_info]: [u64; 4] =
            bytemuck::pod_read_unaligned(self.read_bytes(32)?);
        if magic_number != magic::ARRAY || device as u32 != 1 {
            return Err(self.data_error(32, "expected an array header".into()));
        }
        let dimensions = type_info as u32;
        let [.., code, bits, lanes, lanes_high_byte] = type_info.to_le_bytes();
        let matches =
            |&dtype: &DType| get_type_code(dtype) == code && 8 * dtype.size() == bits as usize;
        let dtype = match (code, bits) {
            (0, 64) => Some(DType::I64),
            _ => DType::ALL.iter().copied().find(matches),
        };
        let Some(dtype) = dtype.filter(|_| (lanes, lanes_high_byte) == (1, 0)) else {
            return Err(
                self.data_error(4, format!("unknown element type: code {code}, {bits} bits"))
            );
        };
        if dimensions as usize > MAX_DIMENSIONS {
            let message =
                format!("expected at most {MAX_DIMENSIONS} dimensions, found {dimensions}");
            return Err(self.data_error(8, message));
        }
        let mut shape = SmallVec::new();
        for _ in 0..dimensions {
            shape.push(self.read_count()?);
        }
        let byte_count = self.read_count()?;
        if dtype.bytes_for(&shape) != Some(byte_count) {
            let message =
                format!("a {dtype} array of shape {shape:?} cannot have {byte_count} bytes");
            return Err(self.data_error(8, message));
        }
        let dtype = if dtype == DType::U8 && tag == type_tag::BOOL { DType::Bool } else { dtype };
        let is_untagged_uint8 = dtype == DType::U8 && tag != type_tag::UINT8;
        let offset = self.skip(byte_count as u64)?.start;
        Ok(TensorHeader { dtype, shape, offset, byte_count, is_untagged_uint8 })
    }

    #[inline]
    pub fn read_ids_header(&mut self) -> Result<TensorHeader> {
        let ids = self.read_tensor_header()?;
        if ids.shape.len() != 1 || !matches!(ids.dtype, DType::I32 | DType::I64) {
            let message = format!(
                "expected a 1-D int32 or int64 array of ids, found {}{:?}",
                ids.dtype, ids.shape
            );
            return Err(self.data_error(ids.byte_count as u64, message));
        }
        Ok(ids)
    }

    /// Skips `expected` and returns true if the next buffered bytes equal it.
    #[inline]
    pub fn skip_if_equal(&mut self, expected: &[u8]) -> bool {
        let start = self.offset();
        let len = expected.len() as u64;
        len > 0 && self.get_buffered(start..start + len) == Some(expected) && self.skip(len).is_ok()
    }

    /// Copies the bytes from `start` to the current offset. The result is empty if they are no
    /// longer buffered.
    pub fn copy_bytes_since(&self, start: u64) -> Vec<u8> {
        self.get_buffered(start..self.offset()).unwrap_or_default().into()
    }

    /// Fails unless the whole structure has been consumed.
    pub fn expect_end(&self) -> Result<()> {
        match self.remaining_bytes() {
            0 => Ok(()),
            remaining => Err(self.data_error(
                0,
                format!("corrupt: expected the end of a structure, found {remaining} more bytes"),
            )),
        }
    }
}
