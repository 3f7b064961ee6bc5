//! Line boundaries. LF, CRLF and CR all end a line.

use memchr::{memchr_iter, memchr2_iter};
use shardmill_core::{Error, Result, memory};

/// The maximum length of a line.
pub const MAX_LINE_BYTES: usize = 256 << 20;

/// Where a line starts. A part that starts mid-file knows only offsets, and counts the earlier
/// lines only to report an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinePosition {
    /// The byte offset in the file's text.
    Offset(u64),
    /// The line number, from 1.
    Line(u64),
}

impl Default for LinePosition {
    fn default() -> Self {
        Self::Line(1)
    }
}

/// The offset and the content of each line of `text` that has more than spaces and tabs.
#[inline]
pub fn split_nonblank_lines(text: &[u8]) -> impl Iterator<Item = (usize, &[u8])> + Clone {
    split_lines(text).filter(|(_, line)| !is_blank_line(line))
}

#[inline]
pub(crate) fn is_blank_line(line: &[u8]) -> bool {
    line.iter().all(|byte| matches!(byte, b' ' | b'\t'))
}

/// The offset and the content of each line of `text`. A CRLF yields an empty line between its bytes.
#[inline]
pub(crate) fn split_lines(text: &[u8]) -> impl Iterator<Item = (usize, &[u8])> + Clone {
    let mut start = 0;
    let ends = memchr2_iter(b'\n', b'\r', text).chain([text.len()]);
    ends.map(move |end| (std::mem::replace(&mut start, end + 1), end))
        .map(|(start, end)| (start, &text[start..end]))
}

/// The offset after the line end at `end`, or the length of `text` if that is less.
pub fn skip_line_end(text: &[u8], end: usize) -> usize {
    text.len().min(end + 1 + usize::from(text[end..].starts_with(b"\r\n")))
}

/// Counts the line ends in `text`, which must not end between a CR and its LF.
pub(crate) fn count_line_ends(text: &[u8]) -> u64 {
    let lone_returns =
        memchr_iter(b'\r', text).filter(|&offset| text.get(offset + 1) != Some(&b'\n'));
    (memchr_iter(b'\n', text).count() + lone_returns.count()) as u64
}

pub(crate) fn create_line_too_long_error() -> Error {
    Error::data("a line is longer than the limit of 256 MiB; is this a text file?")
}

/// Rejects a very long line if the parsers' token lists for it might not fit in memory.
pub(crate) fn ensure_parsable(text_bytes: usize) -> Result<()> {
    type WorstCasePerByte = [u8; 32];
    if text_bytes < 4 << 20 { Ok(()) } else { memory::ensure_fits::<WorstCasePerByte>(text_bytes) }
}
