//! Reads line by line, where a pipeline is not worth its setup: sidecars, and the rows after a
//! split point.

use std::ops::Range;

use shardmill_core::{Error, Result, job};

use crate::block::Block;
use crate::lines::{LinePosition, is_blank_line, split_lines};
use crate::stream::DecodedStream;
use crate::text_file::{SeekableText, TextFile};

const BLOCK_BYTES: usize = 32 << 10;

/// Reads the lines of one file, one at a time and on the calling thread.
#[derive(Debug)]
pub struct LineReader {
    file: TextFile,
    input: LineInput,
    block: Block,
    block_offset: usize,
}

#[derive(Debug)]
enum LineInput {
    Ranges(SeekableText, Range<u64>),
    Stream(DecodedStream),
}

impl LineReader {
    /// Starts at the first line at or after `offset`, which must be 0 in a compressed file.
    ///
    /// # Errors
    /// If the file cannot be opened.
    pub fn new(file: &TextFile, offset: u64) -> Result<Self> {
        let input = match file.seekable_range() {
            Some(text) => {
                LineInput::Ranges(file.open_seekable()?, text.start.max(offset)..text.end)
            }
            None => LineInput::Stream(file.open_stream()?),
        };
        Ok(Self { file: file.clone(), input, block: Block::default(), block_offset: 0 })
    }

    /// Advances to the next non-blank line, and returns it.
    ///
    /// # Errors
    /// If the read fails.
    pub fn next_line(&mut self) -> Result<Option<&[u8]>> {
        self.find_next_line(|line| !is_blank_line(line))
    }

    /// Advances to the next non-empty line, and returns it. In TSV, a line of tabs may be a row.
    ///
    /// # Errors
    /// If the read fails.
    pub fn next_nonempty_line(&mut self) -> Result<Option<&[u8]>> {
        self.find_next_line(|line| !line.is_empty())
    }

    fn find_next_line(&mut self, is_selected: impl Fn(&[u8]) -> bool) -> Result<Option<&[u8]>> {
        loop {
            let rest = &self.block.padded_text()[self.block_offset..self.block.end()];
            if let Some((start, len)) = split_lines(rest)
                .find(|(_, line)| is_selected(line))
                .map(|(start, line)| (self.block_offset + start, line.len()))
            {
                self.block_offset = start + len;
                return Ok(Some(&self.block.padded_text()[start..self.block_offset]));
            }
            job::check_cancelled()?;
            match &mut self.input {
                LineInput::Ranges(text, rest) if !rest.is_empty() => {
                    let range = rest.start..rest.end.min(rest.start + BLOCK_BYTES as u64);
                    rest.start = range.end;
                    text.read_block(&mut self.block, range)
                        .map_err(|error| error.in_file(self.file.path()))?;
                }
                LineInput::Stream(stream) if !stream.is_finished() => {
                    stream.read_block(&mut self.block, BLOCK_BYTES)?
                }
                _ => return Ok(None),
            }
            self.block_offset = self.block.start();
        }
    }

    /// Where the current line starts.
    pub fn position(&self) -> LinePosition {
        if self.block_offset == 0 {
            return LinePosition::default();
        }
        self.block.track_positions()(
            self.block.find_line(self.block_offset).start.max(self.block.start()),
        )
    }

    /// Adds the file and the number of the current line to a data error.
    pub fn locate(&self, error: Error) -> Error {
        self.file.locate(self.position(), error)
    }
}
