//! Single-hop sampling, as in DGL's `sample_neighbors`.

use shardmill_core::random::KeyedRng;
use shardmill_core::{Array, Ids, Part, Result};

use super::edge_sampler::sample_edges;
use super::options::{Fanout, SampleOptions};
use crate::arrays::{validate_id_range, with_id_type};
use crate::edge_store::EdgeStore;
use crate::graph::{Graph, RelationData};

/// The edge feature of a sample that holds the edge ids in the original graph: DGL's `dgl.EID`.
pub const EDGE_ID: &str = "_ID";

/// Samples edges for `part` of `nodes`, which has one list per node type.
///
/// The result has all nodes of `graph` and the sampled edges, with their features and [`EDGE_ID`].
/// A repeated node is sampled independently. `excluded_edges` is empty or has one list per relation
/// of edge ids that are never sampled.
///
/// # Errors
/// If an id is out of range, if `nodes` or `fanout` omits a type, if `options.prob` is unknown
/// or has an invalid weight, or if a lazy graph cannot be read.
pub fn sample_neighbors(
    graph: &Graph,
    nodes: &[Ids],
    fanout: &Fanout,
    options: &SampleOptions,
    excluded_edges: &[Ids],
    seed: u64,
    part: Part,
) -> Result<Graph> {
    options.validate(graph, nodes)?;
    let mut sample = graph.clone();
    for (relation, original) in graph.relations.iter().enumerate() {
        let [seed_type, _] = graph.seed_and_neighbor_types(relation, options.edge_dir);
        let part_range = part.indices(nodes[seed_type].len());
        let first_index = part_range.start;
        let nodes = nodes[seed_type].slice(part_range);
        let rng = KeyedRng::new(seed).fork(relation as u64);
        let get_seed = |index: usize| (nodes.at(index), rng.fork((first_index + index) as u64));
        let excluded = excluded_edges.get(relation).filter(|edges| !edges.is_empty());
        if let Some(excluded) = excluded {
            validate_id_range(excluded, graph.num_edges(relation), || "excluded edge".into())?;
        }
        let fanout = fanout.for_relation(relation)?;
        let [seeds, neighbors, edge_ids] = with_id_type!(graph.id_type(), I => {
            let sampled =
                sample_edges::<I>(graph, relation, &nodes, fanout, options, excluded, &get_seed)?;
            [sampled.seeds, sampled.neighbors, sampled.edge_ids].map(Ids::from)
        });
        let mut features =
            original.features.map(|_, feature| Ok(feature.read_rows(&edge_ids)?.into()))?;
        features.insert(EDGE_ID.into(), Array::from(edge_ids).into());
        let store = EdgeStore::new(options.orient_edges(seeds, neighbors)).into();
        sample.relations[relation] = RelationData { store, features };
    }
    Ok(sample)
}
