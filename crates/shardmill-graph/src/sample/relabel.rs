//! Assigns block-local ids to nodes, in order of first appearance.

use shardmill_core::memory::{self, prefetch};
use shardmill_core::{Error, Id, Ids, Result, job};

use crate::index::hash_node;

pub struct NodeRelabeler<I> {
    /// The first `len` entries map local ids to nodes. One extra entry absorbs the unconditional
    /// write in `get_or_insert`.
    nodes: Vec<I>,
    len: usize,
    /// Local id plus 1, or 0 if empty. Indexed by node id, or an open-addressing hash table if
    /// `is_hashed`.
    buckets: Vec<u32>,
    is_hashed: bool,
}

impl<I: Id> NodeRelabeler<I> {
    /// Assigns the first local ids to `seeds`, which may have duplicates, and reserves capacity for
    /// `neighbor_count` more nodes. The type has `node_count` nodes.
    pub fn new(seeds: &Ids, neighbor_count: usize, node_count: usize) -> Result<Self> {
        let capacity = seeds.len() + neighbor_count.min(node_count);
        if capacity >= u32::MAX as usize {
            return Err(Error::TooLarge(
                "a block can have at most 2**32 - 2 nodes of a type".into(),
            ));
        }
        // Direct indexing needs no probing, which outweighs zeroing a table up to 4 times larger.
        let hashed_bucket_count = (3 * capacity).next_power_of_two();
        let is_hashed = node_count > 4 * hashed_bucket_count;
        let buckets =
            memory::allocate_zeroed(if is_hashed { hashed_bucket_count } else { node_count })?;
        let mut relabeler =
            Self { nodes: memory::allocate_zeroed(capacity + 1)?, len: 0, buckets, is_hashed };
        for (index, node) in seeds.iter().enumerate() {
            job::check_cancelled_at(index)?;
            relabeler.get_or_insert(I::from_i64(node));
            relabeler.len = index + 1;
        }
        Ok(relabeler)
    }

    #[inline(always)]
    fn get_initial_bucket(&self, node: I) -> usize {
        if self.is_hashed { hash_node(node.index(), self.buckets.len()) } else { node.index() }
    }

    #[inline(always)]
    fn get_or_insert(&mut self, node: I) -> usize {
        let mut bucket = self.get_initial_bucket(node);
        while self.is_hashed
            && self.buckets[bucket] != 0
            && self.nodes[self.buckets[bucket] as usize - 1] != node
        {
            bucket = (bucket + 1) & (self.buckets.len() - 1);
        }
        // `is_new` is unpredictable, so the update is branchless.
        let is_new = self.buckets[bucket] == 0;
        self.nodes[self.len] = node;
        self.len += usize::from(is_new);
        self.buckets[bucket] =
            std::hint::select_unpredictable(is_new, self.len as u32, self.buckets[bucket]);
        self.buckets[bucket] as usize - 1
    }

    /// Replaces each of `nodes` with its local id.
    pub fn relabel(&mut self, nodes: &mut [I]) -> Result<()> {
        for index in 0..nodes.len() {
            if let Some(&upcoming) = nodes.get(index + 16) {
                prefetch(&self.buckets, self.get_initial_bucket(upcoming));
            }
            nodes[index] = I::from_i64(self.get_or_insert(nodes[index]) as i64);
            job::check_cancelled_at(index)?;
        }
        Ok(())
    }

    /// The node for each local id.
    pub fn into_nodes(mut self) -> Ids {
        self.nodes.truncate(self.len);
        self.nodes.shrink_to_fit();
        self.nodes.into()
    }
}
