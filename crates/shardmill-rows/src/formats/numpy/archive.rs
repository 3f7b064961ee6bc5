//! The members of a zip archive as streams that verify their checksums.

use std::collections::BTreeMap;
use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::sync::Arc;

use flate2::Crc;
use flate2::read::DeflateDecoder;
use serde::{Deserialize, Serialize};
use shardmill_core::{Error, Result, job};
use shardmill_io::{FileReader, InputFile};
use zip::result::ZipError;
use zip::{CompressionMethod, ZipArchive};

/// The theoretical limit of deflate.
const MAX_COMPRESSION_RATIO: u64 = 1032;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ZipMember {
    /// The byte range in the archive.
    pub range: Range<u64>,
    pub is_deflated: bool,
    /// The uncompressed size.
    pub size: u64,
    checksum: u32,
}

/// Those of the arrays `names` that the archive has.
pub fn find_members(file: &InputFile, names: &[&str]) -> Result<BTreeMap<String, ZipMember>> {
    let convert_error = |error: ZipError| {
        let message = format!("the zip archive is corrupt or truncated: {error}");
        let ZipError::Io(source) = error else { return Error::data(message) };
        source.downcast().unwrap_or_else(|_| Error::data(message))
    };
    let mut archive =
        ZipArchive::new(BufReader::new(FileReader::new(file))).map_err(convert_error)?;
    let mut members = BTreeMap::new();
    for &name in names {
        let Some(index) = archive.index_for_name(&format!("{name}.npy")) else { continue };
        let entry = archive.by_index_raw(index).map_err(convert_error)?;
        let start = entry.data_start().unwrap_or_default();
        let stored_size = entry.compressed_size();
        let is_deflated = entry.compression() == CompressionMethod::DEFLATE;
        let is_size_possible = match entry.compression() {
            CompressionMethod::STORE => entry.size() == stored_size,
            _ => is_deflated && entry.size() / MAX_COMPRESSION_RATIO <= stored_size,
        };
        if !is_size_possible || start.saturating_add(stored_size) > file.size() {
            let message = format!("{name:?} has an impossible size or an unknown compression");
            return Err(Error::data(message).at_offset(start));
        }
        let range = start..start + stored_size;
        members.insert(
            name.into(),
            ZipMember { range, is_deflated, size: entry.size(), checksum: entry.crc32() },
        );
    }
    Ok(members)
}

impl ZipMember {
    pub fn open(&self, file: &Arc<InputFile>) -> Box<dyn Read + Send> {
        let stored = RangeReader { file: file.clone(), range: self.range.clone() };
        let inner: Box<dyn Read + Send> =
            if self.is_deflated { Box::new(DeflateDecoder::new(stored)) } else { Box::new(stored) };
        Box::new(CrcReader { inner, member: self.clone(), checksum: Crc::new(), byte_count: 0 })
    }
}

/// A byte range of a file as a stream.
pub struct RangeReader {
    pub file: Arc<InputFile>,
    pub range: Range<u64>,
}

impl Read for RangeReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // Short reads leave the bytes in the CPU cache for the checksum.
        let length = (self.range.end - self.range.start).min(buffer.len().min(1 << 18) as u64);
        job::check_cancelled()?;
        self.file.read_at(self.range.start, &mut buffer[..length as usize])?;
        self.file.ensure_unchanged()?;
        self.range.start += length;
        job::report_progress(length);
        Ok(length as usize)
    }
}

/// Verifies a member's checksum when its last byte is read.
struct CrcReader {
    inner: Box<dyn Read + Send>,
    member: ZipMember,
    checksum: Crc,
    byte_count: u64,
}

impl Read for CrcReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        self.checksum.update(&buffer[..length]);
        self.byte_count += length as u64;
        if self.byte_count >= self.member.size && self.checksum.sum() != self.member.checksum {
            let error = Error::data("an array does not match its checksum");
            return Err(error.at_offset(self.member.range.start).into());
        }
        Ok(length)
    }
}
