//! Names of files and directories, and the store that each belongs to.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{fmt, io};

use serde::{Deserialize, Serialize};
use shardmill_core::{Error, Result, serde_adapters};

use crate::local::LocalStore;
use crate::memory;
use crate::store::{DirectoryEntry, EntryKind, Status, Store};

/// A local path, or a URL whose scheme selects another store.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Location(#[serde(with = "serde_adapters::path")] PathBuf);

impl Location {
    /// The location that `path` names.
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self(path.as_ref().into())
    }

    /// The name, for messages and for operations that only inspect its components.
    pub fn as_path(&self) -> &Path {
        &self.0
    }

    /// The child `name` of this directory.
    #[must_use]
    pub fn join(&self, name: impl AsRef<Path>) -> Self {
        Self(self.0.join(name))
    }

    /// This location with `.extension` appended: `train.csv.mtd` for `train.csv`.
    #[must_use]
    pub fn with_added_extension(&self, extension: impl AsRef<OsStr>) -> Self {
        Self(self.0.with_added_extension(extension))
    }

    /// The URL scheme. `None` for a local path.
    fn get_scheme(&self) -> Option<&str> {
        let (scheme, _) = self.0.to_str()?.split_once("://")?;
        let is_valid = scheme.starts_with(|first: char| first.is_ascii_alphabetic())
            && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte));
        is_valid.then_some(scheme)
    }

    /// Runs `operation` on the store of this location.
    pub(crate) fn with_store<T>(
        &self,
        operation: impl FnOnce(&dyn Store, &Path) -> io::Result<T>,
    ) -> io::Result<T> {
        match self.get_scheme() {
            None => operation(&LocalStore, &self.0),
            Some(memory::SCHEME) => operation(&memory::find_store(&self.0)?, &self.0),
            Some(_) => Err(io::Error::new(
                io::ErrorKind::NotFound,
                "URLs are not supported; copy or mount the data",
            )),
        }
    }

    fn request<T>(&self, operation: impl FnOnce(&dyn Store, &Path) -> io::Result<T>) -> Result<T> {
        self.with_store(operation).map_err(|error| Error::io(self, error))
    }

    /// Queries the current metadata.
    ///
    /// # Errors
    /// If the location does not exist or cannot be accessed.
    pub fn get_status(&self) -> Result<Status> {
        self.request(|store, path| store.get_status(path))
    }

    fn get_kind(&self) -> Option<EntryKind> {
        self.with_store(|store, path| store.get_status(path)).ok().map(|status| status.kind)
    }

    /// Whether it refers to anything.
    pub fn exists(&self) -> bool {
        self.get_kind().is_some()
    }

    /// Whether it refers to a regular file.
    pub fn is_file(&self) -> bool {
        self.get_kind() == Some(EntryKind::File)
    }

    /// Whether it refers to a directory.
    pub fn is_directory(&self) -> bool {
        self.get_kind() == Some(EntryKind::Directory)
    }

    /// Whether output to it is written directly (`-`, a pipe, a device), and so has no sidecars.
    pub fn is_output_stream(&self) -> bool {
        self.with_store(|store, path| Ok(store.is_output_stream(path))).unwrap_or(false)
    }

    /// All children of this directory, in any order.
    pub(crate) fn list_unsorted(&self) -> Result<Vec<DirectoryEntry>> {
        self.request(|store, path| store.list_directory(path))
    }

    /// Creates this directory and its missing ancestors.
    ///
    /// # Errors
    /// If the store cannot create one of them.
    pub fn create_directory(&self) -> Result<()> {
        self.request(|store, path| store.create_directory(path))
    }

    /// Deletes this file, if it exists.
    ///
    /// # Errors
    /// If it exists and cannot be deleted.
    pub fn remove_file(&self) -> Result<()> {
        match self.with_store(|store, path| store.remove_file(path)) {
            // A name that is too long, for example, fails with another error than `NotFound`.
            Err(error) if error.kind() != io::ErrorKind::NotFound && self.exists() => {
                Err(Error::io(self, error))
            }
            _ => Ok(()),
        }
    }

    /// This location in a form that does not depend on the working directory.
    ///
    /// # Errors
    /// If the path is empty or the working directory cannot be determined.
    pub fn make_absolute(&self) -> Result<Self> {
        self.request(|store, path| store.make_absolute(path)).map(Self)
    }

    /// The absolute location with all symbolic links resolved.
    ///
    /// # Errors
    /// If the location does not exist.
    pub fn canonicalize(&self) -> Result<Self> {
        self.request(|store, path| store.canonicalize(path)).map(Self)
    }

    /// Follows the last component while it is a symbolic link, even to a missing file.
    #[must_use]
    pub fn resolve_link(&self) -> Self {
        self.with_store(|store, path| Ok(store.resolve_link(path))).map_or(self.clone(), Self)
    }
}

impl AsRef<Path> for Location {
    fn as_ref(&self) -> &Path {
        &self.0
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Whether `output` is a regular file that one of `inputs` also refers to.
pub fn is_input<P: AsRef<Path>>(
    output: impl AsRef<Path>,
    inputs: impl IntoIterator<Item = P>,
) -> bool {
    let output = Location::new(output);
    let matches_any = |store: &dyn Store, path: &Path| {
        Ok(inputs.into_iter().any(|input| store.is_same_file(path, input.as_ref())))
    };
    output.is_file() && output.with_store(matches_any).unwrap_or(false)
}

/// Call this before any job whose output cannot reproduce its input.
///
/// # Errors
/// A usage error if `output` is one of `inputs`.
pub fn ensure_not_input<P: AsRef<Path>>(
    output: impl AsRef<Path>,
    inputs: impl IntoIterator<Item = P>,
) -> Result<()> {
    let output = output.as_ref();
    if is_input(output, inputs) {
        return Err(Error::usage(format!(
            "the output {output:?} is also an input, and replacing it would lose data; choose another output path"
        )));
    }
    Ok(())
}
