//! Multi-hop sampling into one block per GNN layer, with block-local node ids.

use shardmill_core::random::KeyedRng;
use shardmill_core::{Error, Id, Ids, Result};

use super::edge_sampler::sample_edges;
use super::options::{Fanout, SampleOptions};
use super::relabel::NodeRelabeler;
use crate::arrays::{copy_ids, with_id_type};
use crate::edges::Edges;
use crate::graph::Graph;

/// The sampled edges of one layer.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SampledBlock {
    /// For each node type: the layer's seed nodes, then its new neighbors in order of appearance.
    pub src_nodes: Vec<Ids>,
    /// For each node type: the number of seed nodes.
    pub num_dst_nodes: Vec<usize>,
    /// For each relation: the endpoints, as indices into `src_nodes`.
    pub edges: Vec<Edges>,
    /// For each relation: the edge ids in the original graph.
    pub edge_ids: Vec<Ids>,
}

/// Samples the multi-hop neighborhood of a batch of nodes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NeighborSampler {
    /// One fanout per layer, outermost first. The batch nodes use the last one.
    pub fanouts: Vec<Fanout>,
    /// The options for every layer.
    pub options: SampleOptions,
}

impl NeighborSampler {
    /// A sampler with one layer per fanout, outermost first.
    pub fn new(fanouts: Vec<Fanout>, options: SampleOptions) -> Self {
        Self { fanouts, options }
    }

    /// Samples the blocks, outermost first, for `nodes`, which has one list per node type.
    ///
    /// For a given `seed` and layer, a node gets the same edges in any batch.
    ///
    /// # Errors
    /// If `fanouts` is empty, or as [`sample_neighbors`](crate::sample::sample_neighbors) does.
    pub fn sample_blocks(
        &self,
        graph: &Graph,
        nodes: &[Ids],
        seed: u64,
    ) -> Result<Vec<SampledBlock>> {
        self.sample_layers(graph, nodes, seed, false)
    }

    /// Like [`sample_blocks`](Self::sample_blocks), but each hop samples only the nodes that the
    /// previous hop added, as in PyG. The blocks share their local ids, so their edges together
    /// form one subgraph.
    ///
    /// # Errors
    /// As [`sample_blocks`](Self::sample_blocks) does.
    pub fn sample_subgraph(
        &self,
        graph: &Graph,
        nodes: &[Ids],
        seed: u64,
    ) -> Result<Vec<SampledBlock>> {
        self.sample_layers(graph, nodes, seed, true)
    }

    fn sample_layers(
        &self,
        graph: &Graph,
        nodes: &[Ids],
        seed: u64,
        expand_once: bool,
    ) -> Result<Vec<SampledBlock>> {
        if self.fanouts.is_empty() {
            return Err(Error::usage("fanouts must have at least one layer"));
        }
        self.options.validate(graph, nodes)?;
        let mut blocks: Vec<SampledBlock> = Vec::new();
        for (layer, fanout) in self.fanouts.iter().rev().enumerate() {
            let nodes = blocks.last().map_or(nodes, |block| &block.src_nodes);
            let skip_counts =
                blocks.last().filter(|_| expand_once).map_or(&[][..], |block| &block.num_dst_nodes);
            let rng = KeyedRng::new(seed).fork(layer as u64);
            blocks.push(with_id_type!(graph.id_type(), I => {
                self.sample_layer::<I>(graph, nodes, skip_counts, fanout, rng)?
            }));
        }
        blocks.reverse();
        Ok(blocks)
    }

    /// Samples edges for `nodes`, except for the first `skip_counts[ntype]` nodes of each type.
    fn sample_layer<I: Id>(
        &self,
        graph: &Graph,
        nodes: &[Ids],
        skip_counts: &[usize],
        fanout: &Fanout,
        rng: KeyedRng,
    ) -> Result<SampledBlock> {
        let mut samples = Vec::new();
        for relation in 0..graph.relations.len() {
            let [seed_type, neighbor_type] =
                graph.seed_and_neighbor_types(relation, self.options.edge_dir);
            let first_index = skip_counts.get(seed_type).copied().unwrap_or(0);
            let rng = rng.fork(relation as u64);
            let nodes = &nodes[seed_type].slice(first_index..nodes[seed_type].len());
            let get_seed = |index| ((first_index + index) as i64, rng.fork(nodes.at(index) as u64));
            let fanout = fanout.for_relation(relation)?;
            let sampled =
                sample_edges::<I>(graph, relation, nodes, fanout, &self.options, None, &get_seed)?;
            samples.push((neighbor_type, sampled));
        }
        let mut src_nodes = Vec::new();
        for (ntype, seeds) in nodes.iter().enumerate() {
            let mut neighbor_lists: Vec<_> = samples
                .iter_mut()
                .filter(|(neighbor_type, _)| *neighbor_type == ntype)
                .map(|(_, sampled)| &mut sampled.neighbors)
                .collect();
            let neighbor_count: usize =
                neighbor_lists.iter().map(|neighbors| neighbors.len()).sum();
            if neighbor_count == 0 {
                src_nodes.push(copy_ids(seeds, graph.id_type())?);
                continue;
            }
            let mut relabeler =
                NodeRelabeler::<I>::new(seeds, neighbor_count, graph.num_nodes(ntype))?;
            neighbor_lists.iter_mut().try_for_each(|neighbors| relabeler.relabel(neighbors))?;
            src_nodes.push(relabeler.into_nodes());
        }
        let mut edges = Vec::new();
        let mut edge_ids = Vec::new();
        for (_, sampled) in samples {
            edges.push(self.options.orient_edges(sampled.seeds.into(), sampled.neighbors.into()));
            edge_ids.push(sampled.edge_ids.into());
        }
        let num_dst_nodes = nodes.iter().map(Ids::len).collect();
        Ok(SampledBlock { src_nodes, num_dst_nodes, edges, edge_ids })
    }
}
