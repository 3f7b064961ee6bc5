//! The parts of a graph that edge lists cannot represent.

use std::collections::BTreeSet;

use foldhash::HashSet;
use shardmill_core::{Ids, Result, job, memory};

use super::write::is_scalar_feature;
use crate::graph::{FeatureOwner, Graph};
use crate::original_ids::ORIGINAL_ID;

/// The data that is omitted when some relations are written as edge lists.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct OmittedData<'a> {
    /// The names of node features, and of edge features that are not one real number per edge.
    pub features: BTreeSet<&'a str>,
    /// The number of nodes that are not an endpoint of any written edge.
    pub isolated_node_count: usize,
}

impl<'a> OmittedData<'a> {
    /// Finds what the edge lists of `relations` omit, not counting the other relations.
    ///
    /// # Errors
    /// If a lazy graph cannot be read, or if an edge is out of range.
    pub fn find(graph: &'a Graph, relations: &[usize]) -> Result<Self> {
        let mut omitted = Self::default();
        let mut endpoint_lists = vec![Vec::new(); graph.schema().ntypes().len()];
        for &relation in relations {
            let edges = graph.edges(relation)?;
            let types = &graph.schema().relations()[relation];
            endpoint_lists[types.src].push(&edges.src);
            endpoint_lists[types.dst].push(&edges.dst);
            for (name, feature) in graph.features(FeatureOwner::Edges(relation)).iter() {
                if !is_scalar_feature(feature)? {
                    omitted.features.insert(name);
                }
            }
        }
        for (ntype, endpoint_lists) in endpoint_lists.iter().enumerate() {
            let names = graph.features(FeatureOwner::Nodes(ntype)).iter().map(|(name, _)| name);
            omitted.features.extend(names.filter(|&name| name != ORIGINAL_ID));
            let node_count = graph.num_nodes(ntype);
            omitted.isolated_node_count = omitted
                .isolated_node_count
                .saturating_add(node_count - count_distinct_ids(endpoint_lists, node_count)?);
        }
        Ok(omitted)
    }
}

/// Counts the distinct ids in `lists`, which must all be below `node_count`.
fn count_distinct_ids(lists: &[&Ids], node_count: usize) -> Result<usize> {
    // If the ids are sparse, as hashes are, a bit set of all nodes would not fit in memory.
    if node_count / 64 > lists.iter().map(|ids| ids.len()).sum() {
        return Ok(lists.iter().flat_map(|ids| ids.iter()).collect::<HashSet<_>>().len());
    }
    let mut seen = memory::allocate_zeroed::<u64>(node_count.div_ceil(64))?;
    for ids in lists {
        ids.iter().for_each(|id| seen[id as usize / 64] |= 1 << (id % 64));
        job::check_cancelled()?;
    }
    Ok(seen.iter().map(|bits| bits.count_ones() as usize).sum())
}
