//! Finds the start and end offsets of fields, 64 bytes at a time.

use std::ops::Range;

use fearless_simd::prelude::*;
use memchr::memchr2;

use super::fields::Dialect;
use super::metadata::CsvMetadata;
use crate::block::Block;
use crate::error::ParseError;
use crate::positions::{
    Positions, WINDOW_BYTES, load_window, mask_before_end, mask_through_first, to_bitmask,
};

/// The byte ranges of fields.
#[derive(Debug, Default)]
pub struct Spans {
    /// The start offsets.
    pub starts: Positions,
    /// The end offsets.
    pub ends: Positions,
}

impl Spans {
    /// Removes all spans.
    #[inline]
    pub fn clear(&mut self) {
        self.starts.truncate(0);
        self.ends.truncate(0);
    }

    /// Appends a span.
    #[inline(always)]
    pub fn push(&mut self, span: Range<usize>) {
        self.starts.push(span.start);
        self.ends.push(span.end);
    }

    /// The span at `index`.
    #[inline(always)]
    pub fn get(&self, index: usize) -> Range<usize> {
        self.starts[index] as usize..self.ends[index] as usize
    }
}

/// Locates the fields of all lines at once, which is faster for short lines. Returns false unless
/// the block is regular: no quote or CR, and a complete row on each line.
#[inline(always)]
pub fn split_block<S: Simd>(
    simd: S,
    metadata: &CsvMetadata,
    block: &Block,
    fields: &mut Spans,
) -> bool {
    let text = block.padded_text();
    let dialect = metadata.dialect;
    let mut line_count = 0;
    if dialect.delimiter == b' '
        || !(1..=16).contains(&metadata.column_count)
        || block.start() == block.end()
    {
        return false;
    }
    fields.clear();
    for offset in (block.start()..block.end()).step_by(WINDOW_BYTES) {
        let bytes = load_window(simd, text, offset);
        let inside = mask_before_end(offset, block.end());
        if to_bitmask(bytes.simd_eq(b'\r') | bytes.simd_eq(b'"')) & inside != 0 {
            return false;
        }
        let line_ends = to_bitmask(bytes.simd_eq(b'\n')) & inside;
        fields
            .ends
            .push_bits(offset, line_ends | to_bitmask(bytes.simd_eq(dialect.delimiter)) & inside);
        line_count += line_ends.count_ones() as usize;
    }
    fields.starts.set_starts(block.start(), &fields.ends);
    let is_row = |first: usize| {
        let line =
            fields.starts[first] as usize..fields.ends[first + metadata.column_count - 1] as usize;
        text[line.end] == b'\n' && !dialect.is_empty_row(&text[line])
    };
    fields.ends.len() == line_count * metadata.column_count
        && (0..fields.ends.len()).step_by(metadata.column_count).all(is_row)
}

/// Locates the fields of the line at `start`, and returns the offset of its end.
///
/// # Errors
/// If a quote is malformed.
#[inline(always)]
pub fn split_line<S: Simd>(
    simd: S,
    dialect: Dialect,
    text: &[u8],
    start: usize,
    line: &mut Spans,
) -> Result<usize, ParseError> {
    line.clear();
    let mut offset = start;
    let mut carry = 0;
    let end = loop {
        let bytes = load_window(simd, text, offset);
        let terminators =
            to_bitmask(bytes.simd_eq(b'\n') | bytes.simd_eq(b'\r') | bytes.simd_eq(b'"'));
        let delimiters = to_bitmask(bytes.simd_eq(dialect.delimiter)) | terminators;
        let in_line = mask_through_first(terminators);
        if dialect.delimiter == b' ' {
            let field_mask = !(delimiters | to_bitmask(bytes.simd_eq(b'\t')));
            let edges = (field_mask ^ (field_mask << 1 | carry)) & in_line;
            line.starts.push_bits(offset, edges & field_mask);
            line.ends.push_bits(offset, edges & !field_mask);
            carry = field_mask >> 63;
        } else {
            line.ends.push_bits(offset, delimiters & in_line);
        }
        if terminators != 0 {
            break offset + terminators.trailing_zeros() as usize;
        }
        offset += WINDOW_BYTES;
    };
    if text[end] == b'"' {
        return split_quoted_line(dialect, text, start, line);
    }
    if dialect.delimiter != b' ' {
        line.starts.set_starts(start, &line.ends);
    }
    Ok(end)
}

#[inline]
fn split_quoted_line(
    dialect: Dialect,
    text: &[u8],
    start: usize,
    line: &mut Spans,
) -> Result<usize, ParseError> {
    line.clear();
    let end = start + memchr2(b'\n', b'\r', &text[start..]).unwrap_or(0);
    dialect.for_each_field(&text[start..end], start, |field| {
        line.push(start + field.range.start..start + field.range.end)
    })?;
    Ok(end)
}
