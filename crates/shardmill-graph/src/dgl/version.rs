//! The versions of the graph file format.

use shardmill_core::{Error, Result};

/// The size of the zero-padded header of a graph file, in both versions.
pub const HEADER_BYTES: u64 = 4096;

/// The format version of a graph file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum DglVersion {
    /// DGL 0.4: one unnamed node type and relation, with `int64` ids.
    V1 = 1,
    /// DGL 0.5 and later.
    #[default]
    V2 = 2,
}

impl DglVersion {
    /// The version with this `number`.
    ///
    /// # Errors
    /// Unless `number` is 1 or 2.
    pub fn new(number: u64) -> Result<Self> {
        match number {
            1 => Ok(Self::V1),
            2 => Ok(Self::V2),
            _ => Err(Error::usage(format!("expected graph file version 1 or 2, found {number}"))),
        }
    }
}
