//! Serializes values for other ranks and for pickles. The encoding is positional, so a type that
//! users store needs a format version of its own.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result};

/// Encodes a value.
///
/// # Errors
/// [`Error::Communication`] if `value` cannot be serialized, such as a source that reads a pipe.
pub fn encode<T: Serialize + ?Sized>(value: &T) -> Result<Vec<u8>> {
    postcard::to_vec(value).map_err(|error| Error::Communication(error.to_string()))
}

/// Decodes the output of [`encode`].
///
/// # Errors
/// [`Error::Communication`] if `bytes` is not an encoded `T`.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|error| {
        Error::Communication(format!("{error}; do all workers run the same Shardmill version?"))
    })
}
