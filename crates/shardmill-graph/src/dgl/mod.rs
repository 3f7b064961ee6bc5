//! The file formats of DGL's `save_graphs` and `save_tensors`.
//!
//! Both are packed, little-endian and have no checksums, and DGL validates little when it loads
//! them. This module checks every size against the file and every id against its range before use.

mod file;
mod file_type;
mod record;
mod summary;
mod tensors;
#[cfg(test)]
mod tests;
mod version;
mod write;

pub use file::{GraphFile, GraphSize, load_graphs};
pub use summary::{FeatureSignature, GraphFileSummary, TypeSummary};
pub use tensors::{Tensors, load_tensors, open_tensors};
pub use version::DglVersion;
pub use write::{GraphWriter, save_graphs, save_tensors};
