//! Text as blocks of lines: uncompressed, compressed or piped, read in parts and on all threads,
//! with the file's line numbers in errors. It also has the tokenizers and the number kernels that
//! the text formats share.
//!
//! ```
//! use shardmill_core::Part;
//! use shardmill_io::MemoryStore;
//! use shardmill_text::{Block, TextFile, for_each_block};
//!
//! let store = MemoryStore::new();
//! let file = TextFile::open(store.insert("names.txt", "one\r\ntwo\n\nthree"))?;
//! let mut line_count = 0;
//! let count_lines = |block: &Block| Ok(block.lines().count());
//! for_each_block(&[file], Part::FULL, count_lines, |count| Ok(line_count += count))?;
//! assert_eq!(line_count, 3);
//! # Ok::<(), shardmill_core::Error>(())
//! ```

#![warn(missing_debug_implementations, clippy::missing_errors_doc)]

mod block;
pub mod csv;
mod error;
mod line_reader;
pub mod lines;
pub mod number;
pub mod pipeline;
pub mod positions;
pub mod split;
mod stream;
mod text_file;

pub use block::Block;
pub use error::{ParseError, quote_excerpt};
pub use line_reader::LineReader;
pub use pipeline::for_each_block;
pub use text_file::TextFile;
