//! Rows in files: CSV, LibSVM and libffm text, NumPy, SciPy, Matrix Market and SystemDS.
//!
//! [`open_rows`] resolves the [`Schema`] of a data set once, and gives a [`RowSource`] that reads
//! any part of it. Concatenated, the parts equal the full data set. [`RowWriter`] writes every
//! format. [`open_matrix`] and [`write_matrix`] are the same with a matrix's defaults.
//!
//! ```
//! use shardmill_core::Part;
//! use shardmill_io::MemoryStore;
//! use shardmill_rows::{ReadOptions, open_rows};
//!
//! let store = MemoryStore::new();
//! let path = store.insert("train.libsvm", "1 0:0.5\n0 5:2.5\n");
//! let source = open_rows(path, &ReadOptions::default())?;
//! for part in Part::all(2) {
//!     assert_eq!(source.read(part)?.x.shape(), (1, 6));
//! }
//! # Ok::<(), shardmill_core::Error>(())
//! ```

#![warn(missing_debug_implementations, clippy::missing_errors_doc)]

mod categories;
mod chunk;
mod detect;
mod format;
mod formats;
mod open;
mod opened_source;
pub mod options;
mod ranking;
mod rows;
mod schema;
mod sidecar_paths;
mod source;
mod source_paths;
mod stored;
mod transfer;
mod writer;

pub use categories::{Categories, OutputColumn};
pub use detect::detect_matrix_format;
pub use format::Format;
pub use formats::systemds::BLOCK_SIZE;
pub use formats::text::{DistributedOptions, RowStatistics, Template, UnresolvedSource};
pub use formats::traits::Batches;
pub use open::{
    DEFAULT_BATCH_BYTES, inspect_rows, open_matrix, open_rows, open_rows_distributed, read_matrix,
    read_rows, scan_rows,
};
pub use opened_source::OpenedSource;
pub use options::{IndexBase, OpenMode, ReadOptions, WriteOptions};
pub use rows::Rows;
pub use schema::{Names, RowField, Schema};
pub use shardmill_text::csv::{Column, Dialect};
pub use sidecar_paths::is_sidecar;
pub use source::RowSource;
pub use source_paths::SourcePaths;
pub use transfer::{convert_matrix, convert_rows, sweep_file};
pub use writer::{
    MatrixWriter, RowWriter, WriteSummary, write_matrix, write_rows, write_systemds_metadata,
};
