//! Complete lines in memory, padded on both sides so that vector loads may overshoot.
//!
//! A line belongs to the byte range that contains its first byte, so ranges that partition a file
//! read each line exactly once.

use std::ops::Range;

use memchr::{memchr2, memrchr2};
use shardmill_core::{Result, job, memory};

use crate::lines::{
    LinePosition, MAX_LINE_BYTES, count_line_ends, create_line_too_long_error, ensure_parsable,
    split_nonblank_lines,
};

pub(crate) const FRONT_PADDING: usize = 16;
const BACK_PADDING: usize = 128;

/// Consecutive lines of one file. The last has a line end, even if the file's last line does not.
#[derive(Debug, Default)]
pub struct Block {
    pub(crate) bytes: Vec<u8>,
    lines: Range<usize>,
    pub(crate) file_index: usize,
    pub(crate) position: LinePosition,
    /// Whether only whitespace follows in the file.
    pub(crate) ends_file: bool,
}

impl Block {
    /// A block that holds a copy of `text`.
    pub fn from_text(text: &[u8]) -> Self {
        let mut block = Self { bytes: [&[0; FRONT_PADDING], text].concat(), ..Self::default() };
        block.set_lines(FRONT_PADDING..FRONT_PADDING + text.len());
        block
    }

    /// The non-blank lines, each with its offset in the block.
    #[inline]
    pub fn lines(&self) -> impl Iterator<Item = (usize, &[u8])> {
        split_nonblank_lines(&self.bytes[self.lines.clone()])
            .map(|(offset, line)| (self.start() + offset, line))
    }

    /// The index of this block's file among the files that are being read.
    pub fn file_index(&self) -> usize {
        self.file_index
    }

    /// The lines, at `start()..end()`, and the padding around them.
    #[inline]
    pub fn padded_text(&self) -> &[u8] {
        &self.bytes
    }

    /// The offset of the first line.
    #[inline]
    pub fn start(&self) -> usize {
        self.lines.start
    }

    /// The offset after the last line end.
    #[inline]
    pub fn end(&self) -> usize {
        self.lines.end
    }

    /// The range of the line that contains `offset`, without its line end.
    pub fn find_line(&self, offset: usize) -> Range<usize> {
        let start = memrchr2(b'\n', b'\r', &self.bytes[..offset]).map_or(0, |end| end + 1);
        start..offset + memchr2(b'\n', b'\r', &self.bytes[offset..]).unwrap_or(0)
    }

    /// Whether the whitespace at `offset` is a line of its own, with more text later in the file.
    pub fn is_inner_blank_line(&self, offset: usize) -> bool {
        let is_half_of_crlf = self.bytes[offset - 1..=offset] == *b"\r\n";
        let is_trailing =
            self.ends_file && self.bytes[offset..self.end()].trim_ascii_start().is_empty();
        !is_half_of_crlf && !is_trailing
    }

    /// Removes the line that contains `offset`, and all later lines.
    pub(crate) fn truncate_before(&mut self, offset: usize) {
        self.ends_file = false;
        self.lines.end = self.find_line(offset).start.clamp(self.start(), self.end() - 1);
    }

    /// Returns a function that converts ascending offsets in this block to positions in its file.
    #[inline]
    pub fn track_positions(&self) -> impl FnMut(usize) -> LinePosition {
        let mut position = self.position;
        let mut end_offset = self.start();
        move |offset| {
            let skipped = &self.bytes[std::mem::replace(&mut end_offset, offset)..offset];
            position = match position {
                LinePosition::Offset(start) => LinePosition::Offset(start + skipped.len() as u64),
                LinePosition::Line(line) => LinePosition::Line(line + count_line_ends(skipped)),
            };
            position
        }
    }

    pub(crate) fn ensure_length(&mut self, len: usize) -> Result<()> {
        if self.bytes.len() < len {
            let missing = len - self.bytes.len();
            memory::reserve(&mut self.bytes, missing + BACK_PADDING + 1)?;
            self.bytes.resize(len, 0);
        }
        Ok(())
    }

    /// Makes `lines` the content, terminates its last line and adds the padding.
    pub(crate) fn set_lines(&mut self, mut lines: Range<usize>) {
        self.bytes.resize(self.bytes.len().max(lines.end + 1 + BACK_PADDING), 0);
        // A preceding CR is kept, to show that a first LF is the second half of a CRLF.
        if self.bytes[lines.start - 1] != b'\r' {
            self.bytes[lines.start - 1] = b'\n';
        }
        self.bytes[lines.end] = b'\n';
        lines.end += usize::from(!matches!(self.bytes[lines.end - 1], b'\n' | b'\r'));
        self.lines = lines;
    }

    /// Reads the lines that start in `range`. `text` is the byte range of the file's text.
    pub(crate) fn read(
        &mut self,
        read_at: impl Fn(u64, &mut [u8]) -> Result<()>,
        text: Range<u64>,
        range: Range<u64>,
    ) -> Result<()> {
        const INITIAL_OVERHANG_BYTES: u64 = 2048;
        // The byte before the range tells whether a line starts on its first.
        let first_offset = range.start.saturating_sub(1).max(text.start);
        let to_index = |offset: u64| FRONT_PADDING + (offset - first_offset) as usize;
        let mut end_offset = text.end.min(range.end + INITIAL_OVERHANG_BYTES);
        self.ensure_length(to_index(end_offset))?;
        read_at(first_offset, &mut self.bytes[FRONT_PADDING..to_index(end_offset)])?;

        let last = to_index(range.end) - 1;
        let start = match memchr2(b'\n', b'\r', &self.bytes[FRONT_PADDING..last]) {
            _ if range.start == text.start => FRONT_PADDING,
            Some(line_end) => FRONT_PADDING + line_end + 1,
            None => {
                self.set_lines(FRONT_PADDING..FRONT_PADDING);
                return Ok(());
            }
        };
        self.position = LinePosition::Offset(first_offset + (start - FRONT_PADDING) as u64);
        let mut search_start = last;
        let end = loop {
            match memchr2(b'\n', b'\r', &self.bytes[search_start..to_index(end_offset)]) {
                Some(line_end) => break search_start + line_end + 1,
                None if end_offset == text.end => break to_index(end_offset),
                None if to_index(end_offset) - last > MAX_LINE_BYTES => {
                    return Err(create_line_too_long_error());
                }
                None => job::check_cancelled()?,
            }
            search_start = to_index(end_offset);
            let extra_length = (text.end - end_offset)
                .min(((search_start - last) as u64).clamp(INITIAL_OVERHANG_BYTES, 64 << 20));
            self.ensure_length(to_index(end_offset + extra_length))?;
            read_at(
                end_offset,
                &mut self.bytes[search_start..to_index(end_offset + extra_length)],
            )?;
            end_offset += extra_length;
        };
        self.ends_file =
            end_offset == text.end && self.bytes[end..to_index(end_offset)].trim_ascii().is_empty();
        self.set_lines(start..end);
        ensure_parsable(end - start)
    }
}
