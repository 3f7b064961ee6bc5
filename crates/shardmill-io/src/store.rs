//! The operations that a storage backend implements.
//!
//! They return `io::Error`; the callers in this crate add the path.

use std::any::Any;
use std::ffi::OsString;
use std::fmt::Debug;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// What a location refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind {
    /// A regular file, which can be read at any offset.
    File,
    /// A directory.
    Directory,
    /// A pipe or a device, which can only be accessed sequentially.
    Stream,
}

/// A value that changes whenever a file's content does. For a local file it is the modification
/// time: inode and device numbers differ between the machines that mount a shared file system.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version(pub(crate) i64, pub(crate) i64);

/// The current metadata of a location, with symbolic links followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// What it is.
    pub kind: EntryKind,
    /// The size of a file in bytes.
    pub size: u64,
    /// The version of a file.
    pub version: Version,
}

/// One child of a directory.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DirectoryEntry {
    /// The name within the directory.
    pub name: OsString,
    /// Whether it is a directory, or a symbolic link to one.
    pub is_directory: bool,
    /// Whether it is a symbolic link.
    pub is_link: bool,
}

/// A storage backend. The provided methods suit a store without links or a working directory.
pub trait Store: Send + Sync {
    fn get_status(&self, path: &Path) -> io::Result<Status>;

    /// The children of `path`, in any order.
    fn list_directory(&self, path: &Path) -> io::Result<Vec<DirectoryEntry>>;

    fn open(&self, path: &Path) -> io::Result<Box<dyn ReadAt>>;

    /// Starts a file that replaces `path` only when it is committed.
    fn create(&self, path: &Path) -> io::Result<Box<dyn Upload>>;

    fn remove_file(&self, path: &Path) -> io::Result<()>;

    /// Creates `path` and its missing ancestors.
    fn create_directory(&self, _path: &Path) -> io::Result<()> {
        Ok(())
    }

    /// `path` in a form that does not depend on the working directory.
    fn make_absolute(&self, path: &Path) -> io::Result<PathBuf> {
        Ok(path.into())
    }

    /// The absolute path with all symbolic links resolved.
    fn canonicalize(&self, path: &Path) -> io::Result<PathBuf> {
        Ok(path.into())
    }

    /// Follows `path` while its last component is a symbolic link, even to a missing file.
    fn resolve_link(&self, path: &Path) -> PathBuf {
        path.into()
    }

    /// Whether both paths refer to one existing regular file.
    fn is_same_file(&self, first: &Path, second: &Path) -> bool {
        first == second && self.get_status(first).is_ok_and(|status| status.kind == EntryKind::File)
    }

    /// Whether output to `path` is written directly instead of being staged.
    fn is_output_stream(&self, _path: &Path) -> bool {
        false
    }
}

/// An open file that any number of threads can read concurrently.
pub trait ReadAt: Debug + Send + Sync {
    /// Fills `buffer`, or fails with `UnexpectedEof`.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;

    /// The current status of the open file.
    fn get_status(&self) -> io::Result<Status>;
}

/// A file that is being written.
pub trait Upload: Debug + Send + Sync {
    /// Appends a prefix of `bytes`, and returns its length.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize>;

    /// Random access to the staged bytes, unless they go directly to a stream.
    fn as_seekable(&self) -> Option<&dyn SeekableUpload>;

    /// A local path of the staged file, if it can have one.
    fn get_local_path(&mut self) -> io::Result<Option<&Path>> {
        Ok(None)
    }

    /// Does all of the commit that is slow or needs space. A stream leaves nothing pending.
    fn finish(self: Box<Self>) -> io::Result<Option<Box<dyn PendingRename>>>;
}

/// Random access to an [`Upload`].
pub trait SeekableUpload: ReadAt {
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;
}

/// A fully written file that is not yet visible. Dropping it deletes the file.
pub trait PendingRename: Debug + Send {
    /// Returns a guard that defers freeing the file that the commit will replace.
    fn retain_replaced(&self) -> Option<Box<dyn Any>> {
        None
    }

    fn commit(self: Box<Self>) -> io::Result<()>;
}
