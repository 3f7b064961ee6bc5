//! Storage for the indexes that have been built.

use std::sync::OnceLock;

use super::int::IndexBuffer;

/// The indexes of one relation in one direction.
#[derive(Default)]
pub struct IndexCache {
    /// The `indptr` and `neighbors` arrays of a `CsrAdjacency`.
    pub adjacency: OnceLock<[IndexBuffer; 2]>,
    /// The edge id at each edge offset.
    pub edge_ids: OnceLock<IndexBuffer>,
    /// The buckets of an `EdgeLookup`.
    pub edge_lookup: OnceLock<IndexBuffer>,
    pub has_unit_degrees: OnceLock<bool>,
}

impl IndexCache {
    pub fn byte_count(&self) -> usize {
        let adjacency = self.adjacency.get().into_iter().flatten();
        let buffers = adjacency.chain(self.edge_ids.get()).chain(self.edge_lookup.get());
        buffers.map(IndexBuffer::byte_count).sum()
    }
}
