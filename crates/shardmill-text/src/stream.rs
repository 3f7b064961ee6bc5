//! Text that can only be read sequentially: compressed files and pipes.

use std::fmt;
use std::io::{self, BufReader, Cursor, Read};
use std::path::{Path, PathBuf};

use memchr::memrchr2;
use shardmill_core::{Error, Result, job, memory};
use shardmill_io::detect::BYTE_ORDER_MARK;
use shardmill_io::{Compression, FileReader, InputFile, Pipe};

use crate::block::{Block, FRONT_PADDING};
use crate::lines::{
    LinePosition, MAX_LINE_BYTES, count_line_ends, create_line_too_long_error, ensure_parsable,
};

const COMPRESSED_READ_BYTES: usize = 256 << 10;

/// Decoded text with a read-ahead buffer.
pub struct DecodedStream {
    path: PathBuf,
    compression: Option<Compression>,
    decoded: Box<dyn Read + Send>,
    buffer: Vec<u8>,
    is_at_end: bool,
    /// The line, from 1, on which `buffer` starts.
    line_number: u64,
}

impl DecodedStream {
    pub fn from_file(file: InputFile, compression: Compression) -> Result<Self> {
        let path = file.path().to_owned();
        let capacity = COMPRESSED_READ_BYTES.min(file.size() as usize + 1);
        Self::new(
            path,
            Some(compression),
            BufReader::with_capacity(capacity, FileReader::new(file)),
        )
    }

    pub fn open_pipe(path: &Path) -> Result<Self> {
        let mut pipe = Pipe::open(path)?;
        let mut prefix = Vec::new();
        (&mut pipe).take(10).read_to_end(&mut prefix).map_err(|error| Error::io(path, error))?;
        let compression = Compression::detect(&prefix);
        Self::new(
            path.into(),
            compression,
            BufReader::with_capacity(64 << 10, Cursor::new(prefix).chain(pipe)),
        )
    }

    fn new(
        path: PathBuf,
        compression: Option<Compression>,
        input: impl io::BufRead + Send + 'static,
    ) -> Result<Self> {
        let decoded = match compression {
            Some(compression) => {
                compression.create_decoder(input).map_err(|error| Error::io(&path, error))?
            }
            None => Box::new(input),
        };
        let mut stream = Self {
            path,
            compression,
            decoded,
            buffer: Vec::new(),
            is_at_end: false,
            line_number: 1,
        };
        if stream.peek(BYTE_ORDER_MARK.len())? == BYTE_ORDER_MARK {
            stream.buffer.clear();
        }
        Ok(stream)
    }

    /// The next `len` bytes, or all that are left.
    pub fn peek(&mut self, len: usize) -> Result<&[u8]> {
        if !self.is_at_end && self.buffer.len() < len {
            let missing = len - self.buffer.len();
            memory::reserve(&mut self.buffer, missing)?;
            let outcome = (&mut self.decoded).take(missing as u64).read_to_end(&mut self.buffer);
            self.is_at_end =
                outcome.map_err(|error| self.convert_error(error, &self.buffer))? < missing;
        }
        Ok(&self.buffer[..len.min(self.buffer.len())])
    }

    /// Skips `len` bytes, which must end at the start of a line.
    pub fn skip(&mut self, len: usize) -> Result<()> {
        let skipped = self.peek(len)?;
        let len = skipped.len();
        let lines = count_line_ends(skipped);
        self.buffer.drain(..len);
        self.line_number += lines;
        Ok(())
    }

    pub fn is_finished(&self) -> bool {
        self.is_at_end && self.buffer.is_empty()
    }

    /// Reads about `len` bytes of complete lines.
    pub fn read_block(&mut self, block: &mut Block, len: usize) -> Result<()> {
        let mut filled = FRONT_PADDING + self.buffer.len();
        block.ensure_length(filled)?;
        block.bytes[FRONT_PADDING..filled].copy_from_slice(&self.buffer);
        block.position = LinePosition::Line(self.line_number);
        let mut target_length = filled.max(len);
        let mut search_start = FRONT_PADDING;
        let end = loop {
            while !self.is_at_end && filled < target_length {
                // Growing geometrically avoids allocating a large buffer for a small file.
                let capacity = target_length.min(block.bytes.len().max(4 * filled + (16 << 10)));
                block.ensure_length(capacity)?;
                match self.decoded.read(&mut block.bytes[filled..capacity]) {
                    Ok(0) => self.is_at_end = true,
                    Ok(length) => filled += length,
                    Err(error) => {
                        return Err(self.convert_error(error, &block.bytes[FRONT_PADDING..filled]));
                    }
                }
            }
            if self.is_at_end {
                break filled;
            }
            // A CR in the last byte may be half of a CRLF.
            let complete = filled - usize::from(block.bytes[filled - 1] == b'\r');
            match memrchr2(b'\n', b'\r', &block.bytes[search_start..complete]) {
                Some(line_end) => break search_start + line_end + 1,
                None if filled > MAX_LINE_BYTES => {
                    return Err(create_line_too_long_error()
                        .in_file(&self.path)
                        .at_line(self.line_number));
                }
                None => job::check_cancelled()?,
            }
            (search_start, target_length) = (complete, filled + filled.min(64 << 20));
        };
        self.buffer.clear();
        self.buffer.extend_from_slice(&block.bytes[end..filled]);
        self.line_number += count_line_ends(&block.bytes[FRONT_PADDING..end]);
        block.ends_file = self.is_at_end;
        block.set_lines(FRONT_PADDING..end);
        ensure_parsable(end)
    }

    /// Errors of the underlying file pass through a decoder unchanged. Any other means corrupt
    /// data.
    fn convert_error(&self, error: io::Error, decoded: &[u8]) -> Error {
        match (error.downcast::<Error>(), self.compression) {
            (Ok(error), _) => error,
            (Err(error), Some(compression)) if error.raw_os_error().is_none() => {
                let message =
                    format!("the {} data is corrupt or truncated ({error})", compression.name());
                Error::data(message)
                    .in_file(&self.path)
                    .at_line(self.line_number + count_line_ends(decoded))
            }
            (Err(error), _) => Error::io(&self.path, error),
        }
    }
}

impl fmt::Debug for DecodedStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DecodedStream").field("path", &self.path).finish_non_exhaustive()
    }
}
