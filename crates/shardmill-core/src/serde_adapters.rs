//! Serialization of standard types, for `#[serde(with = ...)]`.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Paths as bytes: serde's own implementation rejects names that are not UTF-8.
pub mod path {
    use std::ffi::OsString;
    use std::path::{Path, PathBuf};

    use super::*;

    /// Serializes the bytes of `path`.
    ///
    /// # Errors
    /// Those of `serializer`.
    pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        path.as_os_str().serialize(serializer)
    }

    /// Deserializes a path.
    ///
    /// # Errors
    /// Those of `deserializer`.
    pub fn deserialize<'a, D: Deserializer<'a>>(deserializer: D) -> Result<PathBuf, D::Error> {
        OsString::deserialize(deserializer).map(PathBuf::from)
    }
}

pub(crate) mod optional_path {
    use std::ffi::OsString;
    use std::path::{Path, PathBuf};

    use super::*;

    pub fn serialize<S: Serializer>(
        path: &Option<PathBuf>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        path.as_deref().map(Path::as_os_str).serialize(serializer)
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(
        deserializer: D,
    ) -> Result<Option<PathBuf>, D::Error> {
        Ok(Option::<OsString>::deserialize(deserializer)?.map(PathBuf::from))
    }
}

pub(crate) mod io_error {
    use std::io;

    use super::*;

    pub fn serialize<S: Serializer>(error: &io::Error, serializer: S) -> Result<S::Ok, S::Error> {
        let is_not_found = error.kind() == io::ErrorKind::NotFound;
        (error.raw_os_error(), is_not_found, error.to_string()).serialize(serializer)
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(deserializer: D) -> Result<io::Error, D::Error> {
        Ok(match <(Option<i32>, bool, String)>::deserialize(deserializer)? {
            (Some(code), ..) => io::Error::from_raw_os_error(code),
            (None, true, message) => io::Error::new(io::ErrorKind::NotFound, message),
            (None, false, message) => io::Error::other(message),
        })
    }
}
