//! The data structures in which samplers look up edges. Each is built in parallel on first use.
//!
//! A node's edges are sorted by edge id, so an index does not depend on the thread count. Entries
//! have 32 bits unless the graph has too many nodes or edges, regardless of its id type. The entry
//! width never changes a result.

mod adjacency;
mod cache;
mod counting_sort;
mod edge_lookup;
mod int;
mod weights;

pub use adjacency::CsrAdjacency;
pub use cache::IndexCache;
pub use counting_sort::group_by_key;
pub use edge_lookup::{EdgeLookup, hash_node};
pub(crate) use int::with_index_int;
pub use int::{IndexBuffer, IndexInt};
pub use weights::{AliasTable, EdgeWeights};
