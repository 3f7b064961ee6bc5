//! The storage layer: the only code in Shardmill that accesses a file system, libhdf5 aside.
//!
//! A [`Location`] names a file or a directory in some store: the local file system, or a
//! [`MemoryStore`]. Formats read from an [`InputFile`] and write to an [`OutputFile`], so they work
//! on every store.
//!
//! ```
//! use shardmill_io::{InputFile, MemoryStore, OutputFile};
//!
//! let store = MemoryStore::new();
//! let location = store.root().join("greeting.txt");
//! let mut output = OutputFile::create(&location)?;
//! output.append(b"hello")?;
//! output.commit()?;
//! assert_eq!(InputFile::open(&location)?.read_prefix(4)?, b"hell");
//! assert_eq!(store.request_counts().reads, 1);
//! # Ok::<(), shardmill_core::Error>(())
//! ```

#![warn(missing_debug_implementations, clippy::missing_errors_doc)]

mod compressed_output;
mod compression;
pub mod detect;
mod gzip;
mod input;
pub mod listing;
mod local;
mod location;
mod memory;
pub mod npy;
mod output;
mod spill;
mod store;

pub use compressed_output::CompressedOutput;
pub use compression::{Compression, get_format_suffix};
pub use input::{FileMeta, FileReader, InputFile};
pub use local::Pipe;
pub use location::{Location, ensure_not_input, is_input};
pub use memory::{MemoryStore, RequestCounts};
pub use output::{OutputFile, PendingRenames};
pub use spill::{SpillBuffer, SpillFile};
pub use store::{DirectoryEntry, EntryKind, Status, Version};
