//! Heterogeneous graphs, DGL's file formats, random walks and neighbor sampling.
//!
//! [`Graph`] is the primary type. [`dgl`] and [`edge_list`] read and write it, and [`walk`] and
//! [`sample`] sample from it. A seed gives the same samples for any number of threads, batches or
//! parts.
//!
//! ```
//! use shardmill_core::Part;
//! use shardmill_graph::Graph;
//! use shardmill_graph::walk::{WalkOptions, Walker};
//!
//! let authors = vec![0, 1, 1];
//! let papers = vec![0, 0, 1];
//! let graph = Graph::new([(["author", "writes", "paper"], authors.into(), papers.into())], &[])?;
//! let graph = graph.add_reverse()?;
//!
//! let steps = ["writes".into(), "rev_writes".into()];
//! let mut options = WalkOptions::default();
//! options.metapath = Some(graph.schema().resolve_metapath(&steps)?);
//! options.length = Some(4);
//! let walks = Walker::new(&graph, &options)?.sample_walks(&vec![0, 1].into(), 7, Part::FULL)?;
//! assert_eq!(walks.traces.len(), 2 * 5);
//! # Ok::<(), shardmill_core::Error>(())
//! ```
//!
//! Node types and relations are identified by their index in the [`GraphSchema`]. In addition to
//! the errors that it lists, any long-running function fails if its job is cancelled or if its
//! result does not fit in memory.

#![forbid(unsafe_code)]
#![warn(missing_debug_implementations, clippy::missing_errors_doc)]

pub mod dgl;
pub mod edge_list;
pub mod sample;
pub mod walk;

mod arrays;
mod batch;
mod directed_relation;
mod edge_store;
mod edges;
mod feature;
mod graph;
mod index;
mod index_transfer;
mod lazy;
mod original_ids;
mod schema;
mod stored;
mod sum_tree;
#[cfg(test)]
mod tests;

pub use batch::Batch;
pub use dgl::{GraphFile, GraphWriter, load_graphs, save_graphs};
pub use edge_list::{read_edge_lists, write_edge_lists};
pub use edges::{Direction, Edges};
pub use feature::{Feature, Features};
pub use graph::{FeatureOwner, Graph};
pub use index_transfer::IndexArrays;
pub use original_ids::{ORIGINAL_ID, OriginalIds};
pub use schema::{Etype, GraphSchema, Relation};
