//! Locates the rows and the entries of a block.

use std::ops::Range;

use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use memchr::memchr2;
use shardmill_text::number::TextFloat;
use shardmill_text::positions::{
    Positions, WINDOW_BYTES, load_window, mask_through_first, to_bitmask,
};
use shardmill_text::{Block, ParseError};

use super::parser::{EndStrategy, LibsvmParser, LibsvmScratch};
use super::tokens::{is_whitespace, skip_whitespace};
use crate::chunk::Chunk;

impl LibsvmParser {
    pub fn parse<F: TextFloat>(
        &self,
        block: &Block,
        scratch: &mut LibsvmScratch,
        chunk: &mut Chunk<F>,
    ) -> Result<(), ParseError> {
        self.parse_with(EndStrategy::Inferred, block, scratch, chunk)
            .or_else(|_| self.parse_with(EndStrategy::Searched, block, scratch, chunk))
    }

    fn parse_with<F: TextFloat>(
        &self,
        strategy: EndStrategy,
        block: &Block,
        scratch: &mut LibsvmScratch,
        chunk: &mut Chunk<F>,
    ) -> Result<(), ParseError> {
        chunk.reset(block);
        dispatch!(self.level, simd => self.find_entries(simd, strategy, block, scratch, chunk))?;
        self.convert_entries(strategy, block, scratch, chunk)
    }

    #[inline(always)]
    fn find_entries<S: Simd, F>(
        &self,
        simd: S,
        strategy: EndStrategy,
        block: &Block,
        scratch: &mut LibsvmScratch,
        chunk: &mut Chunk<F>,
    ) -> Result<(), ParseError> {
        let LibsvmScratch { colons, row_spans, ends, .. } = scratch;
        colons.truncate(0);
        ends.truncate(0);
        row_spans.clear();
        let text = block.padded_text();
        let mut offset = block.start();
        let mut get_position = block.track_positions();
        let field_shift = usize::from(self.syntax.has_fields);
        chunk.offsets.push(0);
        chunk.class_offsets.push(0);
        while offset < block.end() {
            let line_start = offset;
            offset = skip_whitespace(text, offset);
            if !matches!(text[offset], b'\n' | b'\r' | b'#') {
                let start = skip_whitespace(
                    text,
                    self.read_label_and_qid(text, line_start, offset, chunk, &mut get_position)?,
                );
                let first_colon = colons.len();
                offset = find_colons(simd, text, start, colons);
                let trailing_whitespace = text[start..offset]
                    .iter()
                    .rev()
                    .take_while(|&&byte| is_whitespace(byte))
                    .count();
                let is_regular = match strategy {
                    EndStrategy::Inferred => {
                        (colons.len() == first_colon) == (start == offset)
                            && colons.len() & field_shift == 0
                    }
                    EndStrategy::Searched => {
                        self.search_tokens(text, start..offset, first_colon, colons, ends)
                    }
                };
                if !is_regular {
                    return Err(self.find_error(block, line_start));
                }
                row_spans.push(start as u32..(offset - trailing_whitespace) as u32);
                chunk.offsets.push((colons.len() >> field_shift) as u32);
                chunk.row_count += 1;
            }
            match text[offset] {
                b'\n' | b'\r' => {}
                b'#' => offset += memchr2(b'\n', b'\r', &text[offset..]).unwrap_or(0),
                byte => return Err(ParseError::expected(offset, "text", &[byte])),
            }
            offset += 1;
        }
        Ok(())
    }

    /// Records each token's end, and replaces the line's colons, from `first_colon`, with one per
    /// token, or two in libffm. Returns false if a libffm token is missing one.
    fn search_tokens(
        &self,
        text: &[u8],
        span: Range<usize>,
        first_colon: usize,
        colons: &mut Positions,
        ends: &mut Positions,
    ) -> bool {
        colons.truncate(first_colon);
        let mut offset = span.start;
        while offset < span.end {
            let end =
                (offset..span.end).find(|&byte| is_whitespace(text[byte])).unwrap_or(span.end);
            let mut found = (offset..end).filter(|&byte| text[byte] == b':');
            match (self.syntax.has_fields, found.next(), found.next()) {
                (false, colon, _) => colons.push(colon.unwrap_or(end)),
                (true, Some(field), Some(index)) => {
                    [field, index].into_iter().for_each(|colon| colons.push(colon))
                }
                (true, ..) => return false,
            }
            ends.push(end);
            offset = skip_whitespace(text, end);
        }
        true
    }
}

/// Records the colons from `offset`, and returns the offset at which the line's data ends.
#[inline(always)]
fn find_colons<S: Simd>(simd: S, text: &[u8], mut offset: usize, colons: &mut Positions) -> usize {
    loop {
        let bytes = load_window(simd, text, offset);
        let terminators =
            to_bitmask((bytes.simd_le(0x1f) & !bytes.simd_eq(b'\t')) | bytes.simd_eq(b'#'));
        colons.push_bits(offset, to_bitmask(bytes.simd_eq(b':')) & mask_through_first(terminators));
        if terminators != 0 {
            return offset + terminators.trailing_zeros() as usize;
        }
        offset += WINDOW_BYTES;
    }
}
