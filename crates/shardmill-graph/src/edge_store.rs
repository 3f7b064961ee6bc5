//! The edges of one relation. They are validated once and immutable, so graphs can share them and
//! their indexes.

use std::sync::OnceLock;

use shardmill_core::Result;

use crate::edges::{Direction, Edges};
use crate::index::IndexCache;
use crate::lazy::get_or_try_init;
use crate::stored::LazyEdges;

/// A relation's edges, which may not have been read yet, and the indexes built on them.
pub struct EdgeStore {
    edge_count: usize,
    edges: OnceLock<Edges>,
    lazy_edges: Option<Box<LazyEdges>>,
    /// One cache per [`Direction`]. Boxed, because most small graphs are never indexed.
    indexes: OnceLock<Box<[IndexCache; 2]>>,
}

impl EdgeStore {
    /// The caller must have validated `edges`.
    pub fn new(edges: Edges) -> Self {
        let edge_count = edges.src.len();
        Self { edge_count, edges: edges.into(), lazy_edges: None, indexes: OnceLock::new() }
    }

    pub fn from_lazy(lazy_edges: LazyEdges) -> Self {
        Self {
            edge_count: lazy_edges.edge_count(),
            edges: OnceLock::new(),
            lazy_edges: Some(Box::new(lazy_edges)),
            indexes: OnceLock::new(),
        }
    }

    pub fn edge_count(&self) -> usize {
        self.edge_count
    }

    pub fn edges(&self) -> Result<&Edges> {
        get_or_try_init(&self.edges, || {
            self.lazy_edges.as_ref().expect("edges are either loaded or lazy").read()
        })
    }

    pub fn index_cache(&self, direction: Direction) -> &IndexCache {
        &self.indexes.get_or_init(Box::default)[direction as usize]
    }
}
