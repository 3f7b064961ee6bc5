//! The options of neighbor sampling.

use serde::{Deserialize, Serialize};
use shardmill_core::{Error, Ids, Result};

use crate::edges::{Direction, Edges};
use crate::graph::Graph;

/// The number of edges to sample per node and relation. `None` selects all edges.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Fanout {
    /// One fanout for all relations.
    All(Option<usize>),
    /// One fanout per relation.
    PerRelation(Vec<Option<usize>>),
}

impl Fanout {
    pub(super) fn for_relation(&self, relation: usize) -> Result<Option<usize>> {
        match self {
            Self::All(fanout) => Ok(*fanout),
            Self::PerRelation(fanouts) => fanouts.get(relation).copied().ok_or_else(|| {
                Error::usage(format!("fanout has no entry for relation {relation}"))
            }),
        }
    }
}

/// The options of neighbor sampling.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SampleOptions {
    /// Whether to sample in-edges, which is the default, or out-edges.
    pub edge_dir: Direction,
    /// The name of the edge feature with the weights. A relation without it is sampled uniformly.
    pub prob: Option<String>,
    /// Whether to sample with replacement.
    pub replace: bool,
}

impl SampleOptions {
    pub(super) fn validate(&self, graph: &Graph, nodes: &[Ids]) -> Result<()> {
        if nodes.len() != graph.nodes.len() {
            return Err(Error::usage(format!(
                "nodes must have one list for each of the {} node types, found {}",
                graph.nodes.len(),
                nodes.len()
            )));
        }
        graph.validate_prob(self.prob.as_deref())?;
        nodes.iter().enumerate().try_for_each(|(ntype, nodes)| graph.validate_nodes(ntype, nodes))
    }

    /// Assigns `seeds` and `neighbors` to the source and destination, according to `edge_dir`.
    pub(super) fn orient_edges(&self, seeds: Ids, neighbors: Ids) -> Edges {
        let out_edges = Edges { src: seeds, dst: neighbors };
        if self.edge_dir == Direction::Out { out_edges } else { out_edges.into_reversed() }
    }
}
