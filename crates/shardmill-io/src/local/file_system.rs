//! The store operations on local paths.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{self, Path, PathBuf};

use super::pipe::{Pipe, parse_output_descriptor};
use super::staging::StagedFile;
use crate::store::{DirectoryEntry, EntryKind, ReadAt, Status, Store, Upload, Version};

/// Linux's limit. A longer chain is a cycle, which the caller's next system call reports.
const MAX_LINK_DEPTH: usize = 40;

pub struct LocalStore;

fn convert_metadata(metadata: Metadata) -> Status {
    let kind = match metadata.file_type() {
        file_type if file_type.is_file() => EntryKind::File,
        file_type if file_type.is_dir() => EntryKind::Directory,
        _ => EntryKind::Stream,
    };
    Status { kind, size: metadata.len(), version: Version(metadata.mtime(), metadata.mtime_nsec()) }
}

impl Store for LocalStore {
    fn get_status(&self, path: &Path) -> io::Result<Status> {
        fs::metadata(path).map(convert_metadata)
    }

    fn list_directory(&self, path: &Path) -> io::Result<Vec<DirectoryEntry>> {
        let convert_entry = |entry: io::Result<fs::DirEntry>| {
            let entry = entry?;
            let file_type = entry.file_type()?;
            let is_link = file_type.is_symlink();
            let is_directory = if is_link { entry.path().is_dir() } else { file_type.is_dir() };
            Ok(DirectoryEntry { name: entry.file_name(), is_directory, is_link })
        };
        fs::read_dir(path)?.map(convert_entry).collect()
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn ReadAt>> {
        Ok(Box::new(File::open(path)?))
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn Upload>> {
        if self.is_output_stream(path) {
            return Ok(Box::new(Pipe::create(path)?));
        }
        // Opening for writing rejects a read-only file, which a rename would replace.
        let replaced = match File::options().write(true).open(path) {
            Ok(existing) => Some(existing),
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => return Err(error),
        };
        let destination = self.resolve_link(&path::absolute(path)?);
        Ok(Box::new(StagedFile::create(destination, replaced.as_ref())?))
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn create_directory(&self, path: &Path) -> io::Result<()> {
        fs::create_dir_all(path)
    }

    fn make_absolute(&self, path: &Path) -> io::Result<PathBuf> {
        path::absolute(path)
    }

    fn canonicalize(&self, path: &Path) -> io::Result<PathBuf> {
        fs::canonicalize(path)
    }

    fn resolve_link(&self, path: &Path) -> PathBuf {
        // Drops a trailing slash, with which `read_link` would follow a link to a directory.
        let mut resolved = path.components().as_path().to_owned();
        for _ in 0..MAX_LINK_DEPTH {
            let Ok(target) = fs::read_link(&resolved) else { break };
            resolved = resolved.with_file_name(target);
        }
        resolved
    }

    fn is_same_file(&self, first: &Path, second: &Path) -> bool {
        let get_identity = |path: &Path| {
            let metadata = fs::metadata(path).ok().filter(Metadata::is_file)?;
            Some((metadata.dev(), metadata.ino()))
        };
        get_identity(first).is_some_and(|identity| get_identity(second) == Some(identity))
    }

    fn is_output_stream(&self, path: &Path) -> bool {
        parse_output_descriptor(path).is_some()
            || fs::metadata(path).is_ok_and(|metadata| !metadata.is_file())
    }
}

impl ReadAt for File {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.read_exact_at(buffer, offset)
    }

    fn get_status(&self) -> io::Result<Status> {
        self.metadata().map(convert_metadata)
    }
}
