//! Reads byte ranges of one version of a file.
//!
//! Nothing is memory-mapped, so a file that is truncated during a read is an error, not a crash.

use std::borrow::Borrow;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use serde::{Deserialize, Serialize};
use shardmill_core::{Error, Result, job, threads};

use crate::location::Location;
use crate::store::{EntryKind, ReadAt, Status, Version};

/// Identifies one version of one file. An opened source keeps it, and sends it to other workers.
// Stored row sources and graph datasets of format version 1 contain these fields, in this order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileMeta {
    location: Location,
    /// Remains valid after the working directory changes.
    absolute: Location,
    size: u64,
    version: Version,
}

impl FileMeta {
    /// Identifies the current version of `path`.
    ///
    /// # Errors
    /// If `path` is not an existing regular file.
    pub fn query(path: impl AsRef<Path>) -> Result<Self> {
        let location = Location::new(path);
        let status = location.get_status()?;
        Self::from_status(location, status)
    }

    /// Like [`query`](Self::query), for a caller that already has the `status` of `location`.
    ///
    /// # Errors
    /// If `status` is not that of a regular file.
    pub fn from_status(location: Location, status: Status) -> Result<Self> {
        let Status { kind, size, version } = status;
        match kind {
            EntryKind::File => {
                Ok(Self { absolute: location.make_absolute()?, location, size, version })
            }
            EntryKind::Directory => Err(Error::io(location, rustix::io::Errno::ISDIR.into())),
            EntryKind::Stream => {
                let message = "this must be a regular file: a pipe cannot be read at an offset";
                Err(Error::data(message).in_file(location))
            }
        }
    }

    /// The location as the user gave it.
    pub fn location(&self) -> &Location {
        &self.location
    }

    /// The path as the user gave it, for messages.
    pub fn path(&self) -> &Path {
        self.location.as_path()
    }

    /// The absolute path.
    pub fn absolute(&self) -> &Path {
        self.absolute.as_path()
    }

    /// The size in bytes.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Opens this version of the file.
    ///
    /// # Errors
    /// If the file cannot be opened, or has changed.
    pub fn open(&self) -> Result<InputFile> {
        let reader = self.absolute.with_store(|store, path| store.open(path));
        let reader = reader.map_err(|error| Error::io(&self.location, error))?;
        let file = InputFile { meta: self.clone(), reader };
        file.ensure_unchanged()?;
        Ok(file)
    }

    /// Checks that the location still refers to this version.
    ///
    /// # Errors
    /// If the file has changed or was deleted.
    pub fn ensure_unchanged(&self) -> Result<()> {
        self.ensure_matches(self.absolute.with_store(|store, path| store.get_status(path)))
    }

    fn ensure_matches(&self, status: io::Result<Status>) -> Result<()> {
        let status = status.map_err(|error| Error::io(&self.location, error))?;
        if (status.size, status.version) != (self.size, self.version) {
            return Err(Error::data("the file has changed since it was opened; open it again")
                .in_file(&self.location));
        }
        Ok(())
    }
}

/// An open file that any number of threads can read concurrently.
#[derive(Debug)]
pub struct InputFile {
    meta: FileMeta,
    reader: Box<dyn ReadAt>,
}

impl InputFile {
    /// Opens the current version of `path`.
    ///
    /// # Errors
    /// If `path` is not a readable regular file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        FileMeta::query(path)?.open()
    }

    /// The version that is open.
    pub fn meta(&self) -> &FileMeta {
        &self.meta
    }

    /// The path as the user gave it.
    pub fn path(&self) -> &Path {
        self.meta.path()
    }

    /// The size in bytes when it was opened.
    pub fn size(&self) -> u64 {
        self.meta.size()
    }

    /// Fills `buffer` with the bytes at `offset`.
    ///
    /// # Errors
    /// If the read fails, or the range extends past the end of the file.
    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        self.reader.read_at(offset, buffer).or_else(|error| {
            self.ensure_unchanged()?;
            if error.kind() != io::ErrorKind::UnexpectedEof {
                return Err(Error::io(self.path(), error));
            }
            let expected = buffer.len();
            let found = self.size().saturating_sub(offset);
            let message =
                format!("the file is truncated: expected {expected} more bytes, found {found}");
            Err(Error::data(message).in_file(self.path()).at_offset(offset))
        })
    }

    /// [`read_at`](Self::read_at) on all threads, for many megabytes. It reports progress in bytes.
    ///
    /// # Errors
    /// As [`read_at`](Self::read_at).
    pub fn read_in_parallel(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        const CHUNK_BYTES: usize = 4 << 20;
        threads::for_each(buffer.chunks_mut(CHUNK_BYTES).enumerate(), |(index, chunk)| {
            job::report_progress(chunk.len() as u64);
            self.read_at(offset + (index * CHUNK_BYTES) as u64, chunk)
        })
    }

    /// Reads the first `max_length` bytes, or all of a shorter file.
    ///
    /// # Errors
    /// If the read fails.
    pub fn read_prefix(&self, max_length: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.size().min(max_length as u64) as usize];
        self.read_at(0, &mut bytes)?;
        Ok(bytes)
    }

    /// Call this after reading and before returning the result, which could otherwise mix two
    /// versions of the file.
    ///
    /// # Errors
    /// If the open file has been modified.
    pub fn ensure_unchanged(&self) -> Result<()> {
        self.meta.ensure_matches(self.reader.get_status())
    }
}

/// Adapts an owned or borrowed [`InputFile`] to `Read` and `Seek`, without buffering. Each read
/// checks for cancellation and for a modified file.
#[derive(Debug)]
pub struct FileReader<F> {
    file: F,
    offset: u64,
}

impl<F: Borrow<InputFile>> FileReader<F> {
    /// Starts at offset 0.
    pub fn new(file: F) -> Self {
        Self { file, offset: 0 }
    }
}

impl<F: Borrow<InputFile>> Read for FileReader<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let file = self.file.borrow();
        let length = file.size().saturating_sub(self.offset).min(buffer.len() as u64);
        file.read_at(self.offset.min(file.size()), &mut buffer[..length as usize])?;
        file.ensure_unchanged()?;
        job::check_cancelled()?;
        self.offset += length;
        Ok(length as usize)
    }
}

impl<F: Borrow<InputFile>> Seek for FileReader<F> {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        let offset = match position {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(delta) => self.file.borrow().size().checked_add_signed(delta),
            SeekFrom::Current(delta) => self.offset.checked_add_signed(delta),
        };
        self.offset = offset.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.offset)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use shardmill_core::Position;

    use super::*;
    use crate::MemoryStore;

    #[test]
    fn read_past_the_end_reports_the_offset() {
        let local = tempfile::NamedTempFile::new().unwrap();
        fs::write(&local, b"12345").unwrap();
        let store = MemoryStore::new();
        for path in [local.path(), &store.insert("a", "12345")] {
            let error = InputFile::open(path).unwrap().read_at(3, &mut [0; 4]).unwrap_err();
            assert_eq!(error.as_data().unwrap().position, Some(Position::Offset(3)));
        }
    }

    #[test]
    fn modified_file_is_an_error() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, b"12345").unwrap();
        let input = InputFile::open(&file).unwrap();
        fs::write(&file, b"12").unwrap();
        let errors = [input.meta().open().unwrap_err(), input.read_at(0, &mut [0; 5]).unwrap_err()];
        for error in errors {
            assert!(error.to_string().contains("has changed"), "{error}");
        }
    }

    #[test]
    fn replaced_file_of_equal_size_is_an_error() {
        let store = MemoryStore::new();
        let meta = FileMeta::query(store.insert("a", "old")).unwrap();
        store.insert("a", "new");
        assert!(meta.open().unwrap_err().to_string().contains("has changed"));
    }
}
