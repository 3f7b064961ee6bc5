//! The adjacency lists of one relation in one direction, in CSR format.

use std::ops::Range;

use shardmill_core::memory;

use super::int::IndexInt;

const EDGES_PER_TASK: usize = 1 << 16;

/// The neighbors of each node. An index into `neighbors` is called an edge offset.
#[derive(Clone, Copy)]
pub struct CsrAdjacency<'a, W> {
    /// The first edge offset of each node, then the edge count.
    pub indptr: &'a [W],
    pub neighbors: &'a [W],
}

impl<W: IndexInt> CsrAdjacency<'_, W> {
    /// The edge offsets of `node`.
    #[inline(always)]
    pub fn edge_range(&self, node: usize) -> Range<usize> {
        let bounds = &self.indptr[node..node + 2];
        bounds[0].index()..bounds[1].index()
    }

    /// Prefetches both bounds of the edge range of `node`. One pair in 16 spans two cache lines.
    #[inline(always)]
    pub fn prefetch(&self, node: usize) {
        memory::prefetch(self.indptr, node);
        memory::prefetch(self.indptr, node + 1);
    }

    /// Splits the nodes into ranges of about [`EDGES_PER_TASK`] edges.
    pub(super) fn split_into_tasks(&self) -> Vec<Range<usize>> {
        let node_count = self.indptr.len() - 1;
        let mut start = 0;
        let next_task = || {
            let limit = self.indptr[start].index() + EDGES_PER_TASK;
            let len =
                self.indptr[start..node_count].partition_point(|offset| offset.index() < limit);
            start += len;
            (len > 0).then_some(start - len..start)
        };
        std::iter::from_fn(next_task).collect()
    }

    /// The edge offsets of all of `nodes`.
    pub(super) fn edge_range_of_nodes(&self, nodes: &Range<usize>) -> Range<usize> {
        self.indptr[nodes.start].index()..self.indptr[nodes.end].index()
    }
}
