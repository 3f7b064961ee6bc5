//! Temporary storage for data that does not fit in memory. The files have no name, so none remains
//! however the process ends.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use shardmill_core::{Error, Result};
use tempfile::SpooledTempFile;

/// A temporary file that any number of threads can append to and read at any offset.
#[derive(Debug)]
pub struct SpillFile {
    file: File,
    /// For messages.
    directory: PathBuf,
    size: AtomicU64,
}

impl SpillFile {
    /// Creates an empty file in the system's temporary directory.
    ///
    /// # Errors
    /// If that directory is not writable.
    pub fn create() -> Result<Self> {
        Self::create_in(&std::env::temp_dir())
    }

    /// Creates an empty file in a local `directory`.
    ///
    /// # Errors
    /// If `directory` is not writable.
    pub fn create_in(directory: &Path) -> Result<Self> {
        let file = tempfile::tempfile_in(directory).map_err(|error| Error::io(directory, error))?;
        Ok(Self { file, directory: directory.into(), size: AtomicU64::new(0) })
    }

    /// The number of bytes that have been appended.
    pub fn size(&self) -> u64 {
        self.size.load(Ordering::Relaxed)
    }

    /// Appends `bytes`, and returns their offset.
    ///
    /// # Errors
    /// If the write fails.
    pub fn append(&self, bytes: &[u8]) -> Result<u64> {
        let offset = self.size.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        self.write_at(offset, bytes).map(|()| offset)
    }

    /// Overwrites previously appended bytes.
    ///
    /// # Errors
    /// If the write fails.
    pub fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.file.write_all_at(bytes, offset).map_err(|error| Error::io(&self.directory, error))
    }

    /// Fills `buffer` with the bytes at `offset`.
    ///
    /// # Errors
    /// If the read fails, or the range has not been written.
    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        self.file.read_exact_at(buffer, offset).map_err(|error| Error::io(&self.directory, error))
    }
}

/// Bytes that are written and then read sequentially. They move to a temporary file once they
/// exceed a limit.
#[derive(Debug)]
pub struct SpillBuffer(SpooledTempFile);

impl SpillBuffer {
    /// Creates an empty buffer that keeps up to `max_memory_bytes` in memory.
    pub fn new(max_memory_bytes: usize) -> Self {
        Self(SpooledTempFile::new(max_memory_bytes))
    }

    /// Appends `bytes`.
    ///
    /// # Errors
    /// If the temporary file cannot be written.
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.0.write_all(bytes).map_err(add_temporary_directory)
    }

    /// Returns a reader of all appended bytes.
    ///
    /// # Errors
    /// If the temporary file cannot be rewound.
    pub fn into_reader(mut self) -> Result<impl Read + Send + 'static> {
        self.0.rewind().map_err(add_temporary_directory)?;
        Ok(self.0)
    }
}

fn add_temporary_directory(error: io::Error) -> Error {
    Error::io(std::env::temp_dir(), error)
}
