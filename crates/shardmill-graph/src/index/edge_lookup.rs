//! Tests whether an edge exists, in about one cache miss for any node degree.
//!
//! Each node has an open-addressing hash table of its neighbors, with two buckets per edge.

use shardmill_core::{Result, memory, threads};

use super::adjacency::CsrAdjacency;
use super::int::IndexInt;

#[derive(Clone, Copy)]
pub struct EdgeLookup<'a, W> {
    pub adjacency: CsrAdjacency<'a, W>,
    pub buckets: &'a [W],
}

/// Maps `node` to one of `bucket_count` buckets, by Fibonacci hashing.
#[inline(always)]
pub fn hash_node(node: usize, bucket_count: usize) -> usize {
    let hash = (node as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let (_, high) = hash.carrying_mul(bucket_count as u64, 0);
    high as usize
}

/// Returns the bucket that holds `neighbor`, or the empty bucket where it would be inserted.
#[inline(always)]
fn find_bucket<W: IndexInt>(table: &[W], neighbor: W) -> usize {
    let mut bucket = hash_node(neighbor.index(), table.len());
    while table[bucket] != neighbor && table[bucket] != W::NONE {
        bucket = if bucket + 1 == table.len() { 0 } else { bucket + 1 };
    }
    bucket
}

impl<W: IndexInt> EdgeLookup<'_, W> {
    pub fn build_buckets(adjacency: CsrAdjacency<W>) -> Result<Vec<W>> {
        let mut buckets = memory::allocate_zeroed(2 * adjacency.neighbors.len())?;
        let tasks = adjacency.split_into_tasks();
        let lengths = tasks.iter().map(|nodes| 2 * adjacency.edge_range_of_nodes(nodes).len());
        let outputs = memory::split_mut(&mut buckets, lengths);
        threads::for_each(tasks.into_iter().zip(outputs), |(nodes, mut remaining)| {
            remaining.fill(W::NONE);
            for neighbors in nodes.map(|node| &adjacency.neighbors[adjacency.edge_range(node)]) {
                let table;
                (table, remaining) = remaining.split_at_mut(2 * neighbors.len());
                neighbors
                    .iter()
                    .for_each(|&neighbor| table[find_bucket(table, neighbor)] = neighbor);
            }
            Ok(())
        })?;
        Ok(buckets)
    }

    #[inline(always)]
    pub fn prefetch(&self, src: usize, dst: usize) {
        let edge_range = self.adjacency.edge_range(src);
        memory::prefetch(self.buckets, 2 * edge_range.start + hash_node(dst, 2 * edge_range.len()));
    }

    #[inline(always)]
    pub fn contains(&self, src: usize, dst: usize) -> bool {
        let edge_range = self.adjacency.edge_range(src);
        let table = &self.buckets[2 * edge_range.start..2 * edge_range.end];
        !table.is_empty() && table[find_bucket(table, W::new(dst))] != W::NONE
    }
}
