//! One text file: uncompressed, compressed, or a pipe.

use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use serde::{Deserialize, Serialize};
use shardmill_core::{Error, Result, job, memory, threads};
use shardmill_io::detect::{BYTE_ORDER_MARK, FileType};
use shardmill_io::{Compression, EntryKind, FileMeta, InputFile, Location, SpillFile};

use crate::block::Block;
use crate::error::ParseError;
use crate::lines::{
    LinePosition, MAX_LINE_BYTES, count_line_ends, create_line_too_long_error, ensure_parsable,
    split_nonblank_lines,
};
use crate::stream::DecodedStream;

const SAMPLE_BYTES: u64 = 16 << 10;

/// An uncompressed or compressed text file, or a pipe. All but a pipe can be sent to other workers.
// Stored row sources of format version 1 contain these fields, in this order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TextFile {
    location: Location,
    storage: Storage,
    prefix_checksum: u32,
    skipped_bytes: u64,
    skipped_line_count: u64,
    #[serde(skip)]
    decoded_copy: Option<DecodedCopy>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Storage {
    Uncompressed(FileMeta),
    Compressed(FileMeta, Compression),
    /// `None` once the pipe has been read.
    #[serde(skip)]
    Pipe(Arc<Mutex<Option<DecodedStream>>>),
}

/// The decoded text of a compressed file or a pipe, as a range of a spill file.
#[derive(Clone, Debug)]
struct DecodedCopy {
    file: Arc<SpillFile>,
    range: Range<u64>,
}

impl TextFile {
    /// Detects the compression of `path` and records its version. `-` is standard input.
    ///
    /// # Errors
    /// If `path` is a directory or cannot be read.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let location = Location::new(path);
        let is_standard_input = location.as_path() == Path::new("-");
        let status = (!is_standard_input).then(|| location.get_status()).transpose()?;
        let Some(status) = status.filter(|status| status.kind != EntryKind::Stream) else {
            let stream = DecodedStream::open_pipe(location.as_path())?;
            return Ok(Self::new(location, Storage::Pipe(Arc::new(Mutex::new(Some(stream))))));
        };
        let meta = FileMeta::from_status(location.clone(), status)?;
        let prefix = meta.open()?.read_prefix(4096)?;
        let mut checksum = flate2::Crc::new();
        checksum.update(&prefix);
        let storage = match Compression::detect(&prefix) {
            Some(compression) => Storage::Compressed(meta, compression),
            None => Storage::Uncompressed(meta),
        };
        let has_byte_order_mark = prefix.starts_with(BYTE_ORDER_MARK);
        Ok(Self {
            prefix_checksum: checksum.sum(),
            skipped_bytes: if has_byte_order_mark { BYTE_ORDER_MARK.len() as u64 } else { 0 },
            ..Self::new(location, storage)
        })
    }

    fn new(location: Location, storage: Storage) -> Self {
        Self {
            location,
            storage,
            prefix_checksum: 0,
            skipped_bytes: 0,
            skipped_line_count: 0,
            decoded_copy: None,
        }
    }

    /// The location as it was given.
    pub fn location(&self) -> &Location {
        &self.location
    }

    /// The path as it was given.
    pub fn path(&self) -> &Path {
        self.location.as_path()
    }

    /// The size of the file as stored; 0 for a pipe.
    pub fn stored_size(&self) -> u64 {
        match &self.storage {
            Storage::Uncompressed(meta) | Storage::Compressed(meta, _) => meta.size(),
            Storage::Pipe(_) => 0,
        }
    }

    /// Whether the text can be read only once.
    pub fn is_pipe(&self) -> bool {
        matches!(self.storage, Storage::Pipe(_)) && self.decoded_copy.is_none()
    }

    /// A checksum of the first stored bytes. With the size, it distinguishes different files from
    /// copies of one file at different paths.
    pub fn prefix_checksum(&self) -> u32 {
        self.prefix_checksum
    }

    /// The number of lines that [`skip`](Self::skip) has excluded.
    pub fn skipped_line_count(&self) -> u64 {
        self.skipped_line_count
    }

    /// The byte range of the text, if a part may start inside it.
    pub fn splittable_range(&self) -> Option<Range<u64>> {
        let is_uncompressed = matches!(self.storage, Storage::Uncompressed(_));
        is_uncompressed.then(|| self.skipped_bytes..self.stored_size())
    }

    /// The byte range of the text, if it can be read at any offset.
    pub(crate) fn seekable_range(&self) -> Option<Range<u64>> {
        match &self.decoded_copy {
            Some(copy) => Some(self.skipped_bytes..copy.range.end - copy.range.start),
            None => self.splittable_range(),
        }
    }

    /// Reads complete lines from the start of the text, until `is_enough` holds for them or the
    /// text ends. It omits a byte order mark, and does not consume a pipe.
    ///
    /// # Errors
    /// If the read fails, or the file is not UTF-8 compatible text.
    pub fn read_prefix(&self, is_enough: impl Fn(&[u8]) -> bool) -> Result<Vec<u8>> {
        let mut max_length = SAMPLE_BYTES as usize;
        loop {
            let mut text = self.read_first_bytes(max_length)?;
            let is_complete = text.len() < max_length;
            ensure_text(&text).map_err(|error| self.locate_in_prefix(&text, error))?;
            if !is_complete {
                // A final CR may be the first half of a CRLF.
                let searched = text.strip_suffix(b"\r").unwrap_or(&text);
                text.truncate(memchr::memrchr2(b'\n', b'\r', searched).map_or(0, |end| end + 1));
            }
            let is_at_limit = max_length >= MAX_LINE_BYTES
                || (max_length > 16 << 20 && split_nonblank_lines(&text).nth(1).is_some());
            if is_complete || is_enough(&text) || (is_at_limit && !text.is_empty()) {
                return ensure_parsable(text.len()).map(|()| text);
            }
            if is_at_limit {
                return Err(create_line_too_long_error().in_file(self.path()).at_line(1));
            }
            job::check_cancelled()?;
            max_length *= 4;
        }
    }

    /// The complete lines of the first 16 KB or more. `None` if there are none, or on an error,
    /// which reading the file reports.
    pub fn sample_first_lines(&self) -> Option<Block> {
        let prefix = self.read_prefix(|text| !text.is_empty()).ok()?;
        (!prefix.is_empty()).then(|| Block::from_text(&prefix))
    }

    /// The lines that start in the last 16 KB, if the file is longer and can be read at an offset.
    pub fn sample_last_lines(&self) -> Option<Block> {
        let text = self.splittable_range().filter(|text| text.end - text.start >= SAMPLE_BYTES)?;
        let mut block = Block::default();
        self.open_seekable()
            .ok()?
            .read_block(&mut block, text.end - SAMPLE_BYTES..text.end)
            .ok()?;
        Some(block)
    }

    fn read_first_bytes(&self, max_length: usize) -> Result<Vec<u8>> {
        if let Some(range) = self.seekable_range() {
            let seekable = self.open_seekable()?;
            let length = (range.end - range.start).min(max_length as u64);
            let mut text = memory::allocate_zeroed(length as usize)?;
            seekable.read_at(range.start, &mut text)?;
            return seekable.ensure_unchanged().map(|()| text);
        }
        let start = self.skipped_bytes as usize;
        let peek = |stream: &mut DecodedStream| {
            let text = stream.peek(start + max_length)?;
            memory::map(&text[start.min(text.len())..], |byte| byte)
        };
        match &self.storage {
            Storage::Pipe(pipe) => {
                let mut stream = pipe.lock().unwrap_or_else(PoisonError::into_inner);
                peek(stream.as_mut().ok_or_else(|| self.create_consumed_error())?)
            }
            _ => peek(&mut self.open_stream_at_start()?),
        }
    }

    /// Excludes `preamble`, complete lines from the start of the
    /// [prefix](Self::read_prefix), from all later reads.
    pub fn skip(&mut self, preamble: &[u8]) {
        self.skipped_bytes += preamble.len() as u64;
        self.skipped_line_count += count_line_ends(preamble);
    }

    /// Excludes the next `line_count` lines, or all if there are fewer, from all later reads.
    ///
    /// # Errors
    /// As [`read_prefix`](Self::read_prefix).
    pub fn skip_lines(&mut self, line_count: usize) -> Result<()> {
        let Some(last_index) = line_count.checked_sub(1) else { return Ok(()) };
        let find_end = |text: &[u8]| {
            let ends = memchr::memchr2_iter(b'\n', b'\r', text);
            let end = ends.filter(|&end| !text[end..].starts_with(b"\r\n")).nth(last_index)?;
            Some(end + 1)
        };
        let prefix = self.read_prefix(|text| find_end(text).is_some())?;
        self.skip(&prefix[..find_end(&prefix).unwrap_or(prefix.len())]);
        Ok(())
    }

    /// Appends the decoded text of a compressed file or a pipe to `spill`, and reads it from there
    /// afterwards. No other thread may append to `spill` meanwhile.
    ///
    /// # Errors
    /// If decoding or writing fails.
    pub fn decode_into(&mut self, spill: &Arc<SpillFile>) -> Result<()> {
        if self.seekable_range().is_some() {
            return Ok(());
        }
        let mut stream = self.open_stream_at_start()?;
        let mut block = Block::default();
        let start = spill.size();
        while !stream.is_finished() {
            stream.read_block(&mut block, 256 << 10)?;
            spill.append(&block.padded_text()[block.start()..block.end()])?;
        }
        self.decoded_copy = Some(DecodedCopy { file: spill.clone(), range: start..spill.size() });
        Ok(())
    }

    pub(crate) fn open_seekable(&self) -> Result<SeekableText> {
        let bytes = match (&self.decoded_copy, &self.storage) {
            (Some(copy), _) => SeekableBytes::Copy(copy.clone()),
            (None, Storage::Uncompressed(meta)) => SeekableBytes::File(meta.open()?),
            _ => unreachable!("callers check `seekable_range` first"),
        };
        Ok(SeekableText { bytes, range: self.seekable_range().unwrap_or_default() })
    }

    pub(crate) fn open_stream(&self) -> Result<DecodedStream> {
        let mut stream = self.open_stream_at_start()?;
        stream.skip(self.skipped_bytes as usize)?;
        Ok(stream)
    }

    fn open_stream_at_start(&self) -> Result<DecodedStream> {
        match &self.storage {
            Storage::Compressed(meta, compression) => {
                DecodedStream::from_file(meta.open()?, *compression)
            }
            Storage::Pipe(pipe) => {
                let stream = pipe.lock().unwrap_or_else(PoisonError::into_inner).take();
                stream.ok_or_else(|| self.create_consumed_error())
            }
            Storage::Uncompressed(_) => unreachable!("uncompressed text is read by range"),
        }
    }

    fn create_consumed_error(&self) -> Error {
        Error::usage(format!("{:?} is a pipe, and has been read already", self.location))
    }

    /// Adds this file and the line number to an `error` in its [`prefix`](Self::read_prefix).
    pub fn locate_in_prefix(&self, prefix: &[u8], error: ParseError) -> Error {
        let line = 1 + self.skipped_line_count + count_line_ends(&prefix[..error.offset]);
        self.locate(LinePosition::Line(line), error.into_error())
    }

    /// Adds this file and the line number of `position` to a data error.
    pub fn locate(&self, position: LinePosition, error: Error) -> Error {
        let line = match position {
            LinePosition::Line(line) => Ok(line),
            LinePosition::Offset(offset) => self.find_line_number(offset),
        };
        match line {
            Ok(line) => error.in_file(self.path()).at_line(line),
            Err(read_error) => read_error,
        }
    }

    fn find_line_number(&self, offset: u64) -> Result<u64> {
        const CHUNK_BYTES: u64 = 1 << 20;
        let text = self.open_seekable()?;
        let counts = threads::map(0..offset.div_ceil(CHUNK_BYTES), |index| {
            let start = index * CHUNK_BYTES;
            let end = offset.min(start + CHUNK_BYTES);
            // One more byte shows whether a final CR is the first half of a CRLF.
            let mut bytes = vec![0; (text.range.end.min(end + 1) - start) as usize];
            text.read_at(start, &mut bytes)?;
            Ok(count_line_ends(&bytes) - count_line_ends(&bytes[(end - start) as usize..]))
        })?;
        Ok(1 + counts.iter().sum::<u64>())
    }
}

/// Rejects UTF-16 and binary data.
fn ensure_text(prefix: &[u8]) -> Result<(), ParseError> {
    if prefix.starts_with(b"\xff\xfe") || prefix.starts_with(b"\xfe\xff") {
        return Err(ParseError::new(0, "the text is UTF-16; save it as UTF-8"));
    }
    let Some(offset) = memchr::memchr(0, prefix) else { return Ok(()) };
    let message = match FileType::from_prefix(prefix) {
        Some(FileType::Parquet) => "this is Parquet, which is not supported; save it as CSV",
        Some(FileType::Npy) => "this is a NumPy array, not text; read it with read_matrix",
        Some(FileType::Hdf5) => "this is HDF5, not text; a snapshot opens with open_snapshot",
        Some(FileType::DglGraphs) => "this is a DGL file, not text; read it with load_graphs",
        _ => "found a NUL byte: this is not text, and its format is unknown",
    };
    Err(ParseError::new(offset, message))
}

/// Open text that can be read at any offset.
#[derive(Debug)]
pub(crate) struct SeekableText {
    bytes: SeekableBytes,
    range: Range<u64>,
}

#[derive(Debug)]
enum SeekableBytes {
    File(InputFile),
    Copy(DecodedCopy),
}

impl SeekableText {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        match &self.bytes {
            SeekableBytes::File(file) => file.read_at(offset, buffer),
            SeekableBytes::Copy(copy) => copy.file.read_at(copy.range.start + offset, buffer),
        }
    }

    fn ensure_unchanged(&self) -> Result<()> {
        match &self.bytes {
            SeekableBytes::File(file) => file.ensure_unchanged(),
            SeekableBytes::Copy(_) => Ok(()),
        }
    }

    /// Reads the lines that start in `range` into `block`.
    pub fn read_block(&self, block: &mut Block, range: Range<u64>) -> Result<()> {
        block.read(|offset, buffer| self.read_at(offset, buffer), self.range.clone(), range)?;
        self.ensure_unchanged()
    }
}
