//! A store in this process's memory.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::store::{
    DirectoryEntry, EntryKind, PendingRename, ReadAt, SeekableUpload, Status, Store, Upload,
    Version,
};

pub const SCHEME: &str = "memory";

/// The live stores, by root.
static STORES: Mutex<BTreeMap<PathBuf, StoreHandle>> = Mutex::new(BTreeMap::new());

/// Files in memory, at `memory://` locations that every reader and writer accepts.
///
/// It serves data that is not in a file, and tests. Its files exist in this process only, until it
/// is dropped.
#[derive(Debug)]
pub struct MemoryStore {
    root: PathBuf,
    handle: StoreHandle,
}

/// The requests that a [`MemoryStore`] has served.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RequestCounts {
    /// Queries for the status of a location.
    pub status_queries: u64,
    /// Directory listings.
    pub listings: u64,
    /// Files opened for reading.
    pub opens: u64,
    /// Reads of a byte range.
    pub reads: u64,
    /// The total size of those ranges.
    pub bytes_read: u64,
}

impl MemoryStore {
    /// Creates an empty store with a unique root.
    pub fn new() -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let root = PathBuf::from(format!("{SCHEME}://{}", NEXT_ID.fetch_add(1, Ordering::Relaxed)));
        let handle = StoreHandle::default();
        lock(&STORES).insert(root.clone(), handle.clone());
        Self { root, handle }
    }

    /// The directory that contains all of the store's files.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Creates or replaces the file `name`, which is relative to the root, and returns its path.
    pub fn insert(&self, name: impl AsRef<Path>, content: impl Into<Vec<u8>>) -> PathBuf {
        let path = self.root.join(name);
        self.handle.insert(path.clone(), content.into());
        path
    }

    /// The content of the file `name`, which is relative to the root.
    pub fn get(&self, name: impl AsRef<Path>) -> Option<Vec<u8>> {
        self.handle.lock().files.get(&self.root.join(name)).map(|file| file.content.to_vec())
    }

    /// The requests since the store was created.
    pub fn request_counts(&self) -> RequestCounts {
        self.handle.lock().counts
    }
}

impl Default for MemoryStore {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for MemoryStore {
    fn drop(&mut self) {
        lock(&STORES).remove(&self.root);
    }
}

/// The store that contains `path`.
pub fn find_store(path: &Path) -> io::Result<StoreHandle> {
    let stores = lock(&STORES);
    path.ancestors().find_map(|root| stores.get(root).cloned()).ok_or(ErrorKind::NotFound.into())
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Clone, Debug, Default)]
pub struct StoreHandle(Arc<Mutex<StoreState>>);

#[derive(Debug, Default)]
struct StoreState {
    files: BTreeMap<PathBuf, StoredFile>,
    write_count: i64,
    counts: RequestCounts,
}

#[derive(Clone, Debug)]
struct StoredFile {
    content: Arc<Vec<u8>>,
    version: Version,
}

fn get_file_status(content: &[u8], version: Version) -> Status {
    Status { kind: EntryKind::File, size: content.len() as u64, version }
}

fn copy_range(content: &[u8], offset: u64, buffer: &mut [u8]) -> io::Result<()> {
    let range = content.get(offset as usize..).and_then(|rest| rest.get(..buffer.len()));
    buffer.copy_from_slice(range.ok_or(ErrorKind::UnexpectedEof)?);
    Ok(())
}

impl StoreState {
    /// The paths of the files under `directory`, relative to it.
    fn list_descendants<'a>(&'a self, directory: &'a Path) -> impl Iterator<Item = &'a Path> {
        let later_files = self.files.range(directory.to_owned()..);
        later_files.map_while(move |(path, _)| path.strip_prefix(directory).ok())
    }
}

impl StoreHandle {
    fn lock(&self) -> MutexGuard<'_, StoreState> {
        lock(&self.0)
    }

    fn insert(&self, path: PathBuf, content: Vec<u8>) {
        let mut state = self.lock();
        state.write_count += 1;
        let file = StoredFile { content: content.into(), version: Version(state.write_count, 0) };
        state.files.insert(path, file);
    }
}

impl Store for StoreHandle {
    fn get_status(&self, path: &Path) -> io::Result<Status> {
        let mut state = self.lock();
        state.counts.status_queries += 1;
        if let Some(file) = state.files.get(path) {
            return Ok(get_file_status(&file.content, file.version));
        }
        // As in an object store, a directory is a prefix of some file's path.
        state.list_descendants(path).next().ok_or(ErrorKind::NotFound)?;
        Ok(Status { kind: EntryKind::Directory, size: 0, version: Version(0, 0) })
    }

    fn list_directory(&self, path: &Path) -> io::Result<Vec<DirectoryEntry>> {
        let mut state = self.lock();
        state.counts.listings += 1;
        let mut entries = Vec::from_iter(state.list_descendants(path).filter_map(|relative| {
            let mut names = relative.iter();
            let name = names.next()?.into();
            Some(DirectoryEntry { name, is_directory: names.next().is_some(), is_link: false })
        }));
        entries.dedup();
        Ok(entries)
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn ReadAt>> {
        let mut state = self.lock();
        state.counts.opens += 1;
        let file = state.files.get(path).ok_or(ErrorKind::NotFound)?.clone();
        Ok(Box::new(MemoryReader { store: self.clone(), file }))
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn Upload>> {
        let content = Mutex::default();
        Ok(Box::new(MemoryUpload { store: self.clone(), path: path.into(), content, position: 0 }))
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.lock().files.remove(path).map(drop).ok_or(ErrorKind::NotFound.into())
    }
}

#[derive(Debug)]
struct MemoryReader {
    store: StoreHandle,
    file: StoredFile,
}

impl ReadAt for MemoryReader {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        {
            let counts = &mut self.store.lock().counts;
            counts.reads += 1;
            counts.bytes_read += buffer.len() as u64;
        }
        copy_range(&self.file.content, offset, buffer)
    }

    fn get_status(&self) -> io::Result<Status> {
        Ok(get_file_status(&self.file.content, self.file.version))
    }
}

#[derive(Debug)]
struct MemoryUpload {
    store: StoreHandle,
    path: PathBuf,
    content: Mutex<Vec<u8>>,
    /// The offset of the next sequential write.
    position: u64,
}

impl Upload for MemoryUpload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_at(self.position, bytes)?;
        self.position += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn as_seekable(&self) -> Option<&dyn SeekableUpload> {
        Some(self)
    }

    fn finish(self: Box<Self>) -> io::Result<Option<Box<dyn PendingRename>>> {
        Ok(Some(self))
    }
}

impl ReadAt for MemoryUpload {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        copy_range(&lock(&self.content), offset, buffer)
    }

    fn get_status(&self) -> io::Result<Status> {
        Ok(get_file_status(&lock(&self.content), Version(0, 0)))
    }
}

impl SeekableUpload for MemoryUpload {
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let mut content = lock(&self.content);
        let end = offset as usize + bytes.len();
        if let Some(missing) = end.checked_sub(content.len()) {
            content.try_reserve(missing)?;
            content.resize(end, 0);
        }
        content[offset as usize..end].copy_from_slice(bytes);
        Ok(())
    }
}

impl PendingRename for MemoryUpload {
    fn commit(self: Box<Self>) -> io::Result<()> {
        self.store.insert(self.path, std::mem::take(&mut lock(&self.content)));
        Ok(())
    }
}
