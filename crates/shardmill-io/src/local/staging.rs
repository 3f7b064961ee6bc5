//! A temporary file in the directory of the file that it will replace.

use std::any::Any;
use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::{AsRawFd, IntoRawFd};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD};
use tempfile::TempPath;

use super::access::copy_access;
use crate::store::{PendingRename, SeekableUpload, Upload};

#[derive(Debug)]
pub struct StagedFile {
    file: File,
    /// Where the system allows, the file has no name until it is complete, so that a killed
    /// process leaves no file behind.
    name: Option<TempPath>,
    destination: PathBuf,
    replaces_file: bool,
}

impl StagedFile {
    /// `replaced` is the file at `destination`, if there is one.
    pub fn create(destination: PathBuf, replaced: Option<&File>) -> io::Result<Self> {
        let mut options = File::options();
        // A replacement stays private until it has the original's owner and permissions.
        options.read(true).write(true).mode(if replaced.is_some() { 0o600 } else { 0o666 });
        let (file, name) = match create_unnamed(options.clone(), get_directory(&destination)) {
            Some(file) => (file, None),
            None => {
                create_with_hidden_name(&destination, |name| options.create_new(true).open(name))
                    .map(|(file, name)| (file, Some(name)))?
            }
        };
        if let Some(replaced) = replaced {
            copy_access(replaced, &file)?;
        }
        Ok(Self { file, name, destination, replaces_file: replaced.is_some() })
    }

    /// The hidden name of the file, which is removed when this is dropped.
    fn ensure_named(&mut self) -> io::Result<&Path> {
        match &mut self.name {
            Some(name) => Ok(name),
            none => Ok(none.insert(
                create_with_hidden_name(&self.destination, |name| link_file(&self.file, name))?.1,
            )),
        }
    }
}

impl Upload for StagedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        #[cfg(target_os = "linux")]
        if bytes.len() >= 1 << 20 {
            // One allocation is faster than one for each page. If it fails, either the write fails
            // too, or the file system does not support the call.
            let offset = io::Seek::stream_position(&mut self.file)?;
            let flags = rustix::fs::FallocateFlags::KEEP_SIZE;
            rustix::fs::fallocate(&self.file, flags, offset, bytes.len() as u64).ok();
        }
        io::Write::write(&mut self.file, bytes)
    }

    fn as_seekable(&self) -> Option<&dyn SeekableUpload> {
        Some(&self.file)
    }

    fn get_local_path(&mut self) -> io::Result<Option<&Path>> {
        self.ensure_named().map(Some)
    }

    fn finish(mut self: Box<Self>) -> io::Result<Option<Box<dyn PendingRename>>> {
        if self.replaces_file {
            // The rename deletes the only copy of the old data, so the new data must be durable.
            write_back(&self.file)?;
            self.file.sync_data()?;
        }
        self.ensure_named()?;
        let Self { file, name, destination, .. } = *self;
        // Network file systems report a full disk only on close, and `Drop` ignores that error.
        // SAFETY: `into_raw_fd` transfers ownership of the open descriptor.
        unsafe { rustix::io::try_close(file.into_raw_fd()) }?;
        Ok(Some(Box::new(LocalRename { name: name.expect("named above"), destination })))
    }
}

impl SeekableUpload for File {
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }
}

#[derive(Debug)]
struct LocalRename {
    name: TempPath,
    destination: PathBuf,
}

impl PendingRename for LocalRename {
    fn retain_replaced(&self) -> Option<Box<dyn Any>> {
        Some(Box::new(File::open(&self.destination).ok()?))
    }

    fn commit(self: Box<Self>) -> io::Result<()> {
        Ok(self.name.persist(&self.destination)?)
    }
}

fn get_directory(destination: &Path) -> &Path {
    destination.parent().unwrap_or(destination)
}

fn create_with_hidden_name<T>(
    destination: &Path,
    create_file: impl FnMut(&Path) -> io::Result<T>,
) -> io::Result<(T, TempPath)> {
    let mut builder = tempfile::Builder::new();
    Ok(builder
        .prefix(".shardmill-")
        .suffix(".tmp")
        .make_in(get_directory(destination), create_file)?
        .into_parts())
}

/// The only path by which an unnamed file can be linked.
fn get_descriptor_path(file: &File) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

#[cfg(target_os = "linux")]
fn create_unnamed(mut options: OpenOptions, directory: &Path) -> Option<File> {
    let file = options.custom_flags(libc::O_TMPFILE).open(directory).ok()?;
    Path::new(&get_descriptor_path(&file)).exists().then_some(file)
}

fn link_file(file: &File, name: &Path) -> io::Result<()> {
    Ok(rustix::fs::linkat(CWD, get_descriptor_path(file), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
}

/// Writes a large file to the disk in chunks, since a sync cannot be interrupted.
#[cfg(target_os = "linux")]
fn write_back(file: &File) -> io::Result<()> {
    const CHUNK_BYTES: i64 = 16 << 20;
    let (start, len) = (libc::SYNC_FILE_RANGE_WRITE, file.metadata()?.len() as i64);
    let finish = libc::SYNC_FILE_RANGE_WAIT_BEFORE | start | libc::SYNC_FILE_RANGE_WAIT_AFTER;
    for next in (CHUNK_BYTES..len).step_by(CHUNK_BYTES as usize) {
        for (offset, flags) in
            [(next - CHUNK_BYTES, start), (next, start), (next - CHUNK_BYTES, finish)]
        {
            // SAFETY: the call takes no pointer.
            if unsafe { libc::sync_file_range(file.as_raw_fd(), offset, CHUNK_BYTES, flags) } != 0 {
                let error = io::Error::last_os_error();
                return if error.kind() == io::ErrorKind::Unsupported {
                    Ok(())
                } else {
                    Err(error)
                };
            }
        }
        shardmill_core::job::check_cancelled()?;
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
fn create_unnamed(_: OpenOptions, _: &Path) -> Option<File> {
    None
}

#[cfg(not(target_os = "linux"))]
fn write_back(_: &File) -> io::Result<()> {
    Ok(())
}
