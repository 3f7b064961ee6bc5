//! SystemDS's metadata, binary blocks and CSV. Its other text formats are in `coordinate_text`.

mod binary;
mod csv;
pub mod metadata;

pub use binary::{BlockReader, BlockWriter};
pub use csv::SystemdsCsvReader;
pub use metadata::{BLOCK_SIZE, SystemdsMetadata, list_parts};
