//! PinSAGE's neighbors: the nodes that short random walks from a node visit most often.

use serde::{Deserialize, Serialize};
use shardmill_core::random::KeyedRng;
use shardmill_core::{Array, Error, Ids, Part, Result, memory, threads};

use crate::arrays::build_ids;
use crate::edge_store::EdgeStore;
use crate::edges::Edges;
use crate::graph::{FeatureOwner, Graph};
use crate::schema::GraphSchema;
use crate::walk::{RestartProb, WalkOptions, Walker, validate_walk_count};

const TRACE_IDS_PER_TASK: usize = 1 << 14;

/// The equivalent of DGL's `PinSAGESampler` and `RandomWalkNeighborSampler`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct PinSageSampler {
    /// The relation indices of one traversal, which must end on its first node type.
    pub metapath: Vec<usize>,
    /// The maximum number of traversals per walk.
    pub num_traversals: usize,
    /// The probability that a walk ends between two traversals.
    pub termination_prob: f64,
    /// The number of walks from each node.
    pub num_random_walks: usize,
    /// The maximum number of neighbors per node.
    pub num_neighbors: usize,
    /// The name of the edge feature that receives the visit counts.
    pub weight_column: String,
}

impl PinSageSampler {
    /// A sampler that stores the visit counts in the edge feature `weights`.
    pub fn new(
        metapath: Vec<usize>,
        num_traversals: usize,
        termination_prob: f64,
        num_random_walks: usize,
        num_neighbors: usize,
    ) -> Self {
        let weight_column = "weights".into();
        Self {
            metapath,
            num_traversals,
            termination_prob,
            num_random_walks,
            num_neighbors,
            weight_column,
        }
    }

    /// Returns a graph on all nodes of the start type, with an edge to each node in `part` of
    /// `nodes` from each of its neighbors. Neighbors are sorted by descending visit count, then by
    /// descending id.
    ///
    /// # Errors
    /// If a node or a setting is out of range, or if the metapath is not a connected cycle.
    pub fn sample_neighbors(
        &self,
        graph: &Graph,
        nodes: &Ids,
        seed: u64,
        part: Part,
    ) -> Result<Graph> {
        let traversal_length = self.metapath.len();
        let walks_per_node = self.num_random_walks;
        let options = self.build_walk_options()?;
        let walker = Walker::new(graph, &options)?;
        let ntype = walker.column_type(0);
        let column_count = walker.length() + 1;
        if walker.column_type(traversal_length) != ntype {
            return Err(Error::usage("metapath must end on the node type that it starts from"));
        }
        graph.validate_nodes(ntype, nodes)?;
        validate_walk_count(nodes.len(), walks_per_node)?;
        let part_range = part.indices(nodes.len());
        let ids_per_node = walks_per_node.saturating_mul(column_count);
        let rng = KeyedRng::new(seed);
        let nodes_per_task = (TRACE_IDS_PER_TASK / ids_per_node).max(1);
        let edge_chunks = threads::map(part_range.clone().step_by(nodes_per_task), |start| {
            let indices = start..part_range.end.min(start + nodes_per_task);
            let mut traces = memory::allocate_zeroed::<i64>(indices.len() * ids_per_node)?;
            let get_start = |walk: usize| {
                let node = nodes.at(walk / walks_per_node);
                (node as usize, rng.fork(node as u64).fork((walk % walks_per_node) as u64))
            };
            walker.fill_traces(start * walks_per_node, &get_start, &mut traces, &mut [])?;
            let mut visits = Vec::new();
            let mut visit_counts = Vec::new();
            let mut edges = Vec::new();
            for (walks, index) in traces.chunks(ids_per_node).zip(indices) {
                visits.clear();
                for walk in walks.chunks(column_count) {
                    let last_nodes = walk[traversal_length..].iter().step_by(traversal_length);
                    visits.extend(last_nodes.filter(|&&node| node >= 0));
                }
                visits.sort_unstable();
                visit_counts.extend(visits.chunk_by(i64::eq).map(|run| (run.len() as i64, run[0])));
                visit_counts.sort_unstable();
                let most_visited = visit_counts.drain(..).rev().take(self.num_neighbors);
                edges.extend(most_visited.map(|(count, node)| [node, nodes.at(index), count]));
            }
            Ok(edges)
        })?;
        let edges = edge_chunks.concat();
        let [src, dst, visit_counts] = [0, 1, 2]
            .map(|column| build_ids(graph.id_type(), edges.len(), |edge| edges[edge][column]));
        let store = EdgeStore::new(Edges { src: src?, dst: dst? });
        let name = &*graph.schema().ntypes()[ntype];
        let schema = GraphSchema::from_triples(&[[name, "_E", name]], &[])?.into();
        let mut sample = Graph::from_parts_unchecked(
            schema,
            graph.id_type(),
            &[graph.num_nodes(ntype)],
            [store],
        );
        sample.set_feature(
            FeatureOwner::Edges(0),
            &self.weight_column,
            Array::from(visit_counts?),
        )?;
        Ok(sample)
    }

    fn build_walk_options(&self) -> Result<WalkOptions> {
        let Self { termination_prob, num_traversals, num_random_walks, .. } = *self;
        if !(0.0..=1.0).contains(&termination_prob) {
            return Err(Error::usage(format!(
                "termination_prob must be from 0 to 1, found {termination_prob}"
            )));
        }
        if num_traversals == 0 || num_random_walks == 0 {
            return Err(Error::usage(format!(
                "num_traversals and num_random_walks must be at least 1, \
                 found {num_traversals} and {num_random_walks}"
            )));
        }
        let traversal_length = self.metapath.len();
        let mut restart_probs =
            memory::allocate_zeroed(traversal_length.saturating_mul(num_traversals))?;
        let traversal_starts = restart_probs.iter_mut().step_by(traversal_length.max(1));
        traversal_starts.skip(1).for_each(|probability| *probability = termination_prob);
        Ok(WalkOptions {
            metapath: Some(self.metapath.clone()),
            length: Some(restart_probs.len()),
            restart_prob: RestartProb::PerStep(restart_probs),
            ..WalkOptions::default()
        })
    }
}
