//! Atomic output.
//!
//! A file is staged, and replaces its target only when it is committed. A failure therefore leaves
//! the previous file intact, and the target may be the file that is being read.

use std::io::{self, Write};
use std::path::Path;

use shardmill_core::{Error, Result, job};

use crate::location::Location;
use crate::store::{PendingRename, SeekableUpload, Upload};

/// The maximum size of one write, and so the work between two checks for cancellation.
const MAX_WRITE_BYTES: usize = 16 << 20;

/// An unbuffered file that becomes visible at [`commit`](Self::commit). Dropping it deletes it.
///
/// `-` (standard output), `/dev/fd/N`, a pipe or a device cannot be replaced, and is written
/// directly.
#[derive(Debug)]
pub struct OutputFile {
    location: Location,
    upload: Box<dyn Upload>,
}

impl OutputFile {
    /// Starts a file that will replace `path`.
    ///
    /// # Errors
    /// If `path` or its directory is not writable.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        let location = Location::new(path);
        let upload = location.with_store(|store, path| store.create(path));
        Ok(Self { upload: upload.map_err(|error| Error::io(&location, error))?, location })
    }

    /// The target, for messages.
    pub fn path(&self) -> &Path {
        self.location.as_path()
    }

    fn get_seekable(&self) -> Result<&dyn SeekableUpload> {
        self.upload.as_seekable().ok_or_else(|| create_not_seekable_error(&self.location))
    }

    /// Call this before writing a format that needs [`write_at`](Self::write_at).
    ///
    /// # Errors
    /// A usage error if the target is a stream.
    pub fn ensure_seekable(&self) -> Result<()> {
        self.get_seekable().map(drop)
    }

    /// A hidden local path of the staged file, for a library that opens files itself.
    ///
    /// # Errors
    /// A usage error if the target is not a regular local file.
    pub fn get_staging_path(&mut self) -> Result<&Path> {
        let path =
            self.upload.get_local_path().map_err(|error| Error::io(&self.location, error))?;
        path.ok_or_else(|| create_not_seekable_error(&self.location))
    }

    /// Appends `bytes`.
    ///
    /// # Errors
    /// If the write fails, or the job is cancelled.
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.write_all(bytes).map_err(|error| Error::io(&self.location, error))
    }

    /// Appends all that has been written to `source`, and returns its size.
    ///
    /// # Errors
    /// If `source` is a stream, or a read or write fails.
    pub fn append_file(&mut self, source: &Self) -> Result<u64> {
        const CHUNK_BYTES: u64 = 256 << 10;
        let add_path = |error| Error::io(&source.location, error);
        let reader = source.get_seekable()?;
        let size = reader.get_status().map_err(add_path)?.size;
        let mut buffer = vec![0; size.min(CHUNK_BYTES) as usize];
        for offset in (0..size).step_by(CHUNK_BYTES as usize) {
            let chunk = &mut buffer[..(size - offset).min(CHUNK_BYTES) as usize];
            reader.read_at(offset, chunk).map_err(add_path)?;
            self.append(chunk)?;
        }
        Ok(size)
    }

    /// Writes `bytes` at `offset`, from any thread.
    ///
    /// # Errors
    /// If the target is a stream, or the write fails.
    pub fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        let written = self.get_seekable()?.write_at(offset, bytes);
        written.map_err(|error| Error::io(&self.location, error))
    }

    /// Makes the file visible at its target.
    ///
    /// # Errors
    /// If the file cannot be flushed or renamed. The target is then unchanged.
    pub fn commit(self) -> Result<()> {
        self.prepare_commit()?.commit()
    }

    /// Does all of [`commit`](Self::commit) that is slow or needs space.
    ///
    /// # Errors
    /// If the file cannot be flushed, or the job is cancelled.
    pub fn prepare_commit(self) -> Result<PendingRenames> {
        let rename = self.upload.finish().map_err(|error| Error::io(&self.location, error))?;
        let Some(rename) = rename else { return Ok(PendingRenames::default()) };
        job::check_cancelled()?;
        Ok(PendingRenames(vec![(self.location, rename)]))
    }
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        job::check_cancelled()?;
        self.upload.write(&bytes[..bytes.len().min(MAX_WRITE_BYTES)])
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn create_not_seekable_error(location: &Location) -> Error {
    Error::usage(format!("{location:?} must be a regular file for this format"))
}

/// Fully written files that are not yet visible. Prepare every file of a group before committing
/// any, so that a full disk or cancellation cannot commit a data file without its sidecar.
#[derive(Debug, Default)]
#[must_use]
pub struct PendingRenames(Vec<(Location, Box<dyn PendingRename>)>);

impl PendingRenames {
    /// These files, followed by `others`.
    pub fn chain(mut self, others: Self) -> Self {
        self.0.extend(others.0);
        self
    }

    /// Makes the files visible, in order.
    ///
    /// # Errors
    /// If a rename fails.
    pub fn commit(self) -> Result<()> {
        /// A data file and its sidecars.
        const MAX_RETAINED_FILES: usize = 4;
        // Freeing a large replaced file is slow. Deferring it keeps the renames close together.
        let first_renames = self.0.iter().take(MAX_RETAINED_FILES);
        let _replaced = Vec::from_iter(first_renames.map(|(_, rename)| rename.retain_replaced()));
        self.0.into_iter().try_for_each(|(location, rename)| {
            rename.commit().map_err(|error| Error::io(location, error))
        })
    }
}

#[cfg(test)]
mod tests {
    use std::fs::{self, Permissions};
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    fn stage_file(path: &Path, bytes: &[u8]) -> OutputFile {
        let mut output = OutputFile::create(path).unwrap();
        output.append(bytes).unwrap();
        output
    }

    #[test]
    fn uncommitted_file_is_deleted() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("out");
        stage_file(&path, b"old").commit().unwrap();
        drop(stage_file(&path, b"new"));
        assert_eq!(fs::read(&path).unwrap(), b"old");
        assert_eq!(fs::read_dir(&directory).unwrap().count(), 1);
    }

    #[test]
    fn replacing_keeps_links_and_permissions() {
        let directory = tempfile::tempdir().unwrap();
        let (path, link) = (directory.path().join("out"), directory.path().join("link"));
        fs::write(&path, b"old").unwrap();
        fs::set_permissions(&path, Permissions::from_mode(0o600)).unwrap();
        std::os::unix::fs::symlink(&path, &link).unwrap();
        stage_file(&link, b"new").commit().unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"new");
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    }
}
