//! Batches: several graphs joined into one, for one training step.

use std::borrow::Borrow;

use shardmill_core::{Array, DType, Error, Id, Ids, Result, job, memory, with_ids};

use crate::arrays::{ELEMENTS_PER_TASK, select_id_type, with_id_type};
use crate::edge_store::EdgeStore;
use crate::edges::Edges;
use crate::feature::Features;
use crate::graph::{FeatureOwner, Graph};
use crate::stored::is_mask_name;

/// The disjoint union of several graphs, with the node and edge offsets of each.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Batch {
    /// All nodes, edges and features, in the order of the graphs.
    pub graph: Graph,
    /// For each node type: the first node id of each graph, then the node count.
    pub node_offsets: Vec<Vec<i64>>,
    /// For each relation: the first edge id of each graph, then the edge count.
    pub edge_offsets: Vec<Vec<i64>>,
}

impl Batch {
    /// A batch from its fields. [`unbatch`](Self::unbatch) validates the offsets.
    pub fn from_parts(
        graph: Graph,
        node_offsets: Vec<Vec<i64>>,
        edge_offsets: Vec<Vec<i64>>,
    ) -> Self {
        Self { graph, node_offsets, edge_offsets }
    }

    /// Joins graphs that have the same types and features. As in `dgl.batch`, the features of a
    /// node type or relation are ignored in the graphs where it is empty.
    ///
    /// # Errors
    /// If `graphs` is empty, if the graphs differ in their types or features, or if a lazy
    /// graph cannot be read.
    pub fn from_graphs<G: Borrow<Graph>>(graphs: &[G]) -> Result<Self> {
        Self::join_graphs(&graphs.iter().map(G::borrow).collect::<Vec<_>>())
    }

    /// Concatenates batches into one batch of all their graphs.
    pub(crate) fn concatenate(mut batches: Vec<Self>) -> Result<Self> {
        if batches.len() == 1 {
            return Ok(batches.remove(0));
        }
        let mut joined =
            Self::join_graphs(&Vec::from_iter(batches.iter().map(|batch| &batch.graph)))?;
        let expand_offsets = |batch_offsets: &mut [Vec<i64>],
                              get_offsets: fn(&Self) -> &[Vec<i64>]| {
            for (type_index, starts) in batch_offsets.iter_mut().enumerate() {
                let ends = batches.iter().zip(&*starts).flat_map(|(batch, start)| {
                    get_offsets(batch)[type_index][1..].iter().map(move |end| start + end)
                });
                *starts = [0].into_iter().chain(ends).collect();
            }
        };
        expand_offsets(&mut joined.node_offsets, |batch| &batch.node_offsets);
        expand_offsets(&mut joined.edge_offsets, |batch| &batch.edge_offsets);
        Ok(joined)
    }

    fn join_graphs(graphs: &[&Graph]) -> Result<Self> {
        let first =
            graphs.first().ok_or_else(|| Error::usage("a batch must have at least one graph"))?;
        for (index, graph) in graphs.iter().enumerate() {
            if graph.schema != first.schema {
                return Err(mismatch_error(index, "different node types or relations"));
            }
        }
        let mut node_offsets = first
            .feature_owners()
            .map(|owner| compute_offsets(graphs, owner))
            .collect::<Result<Vec<_>>>()?;
        let totals: Vec<_> =
            node_offsets.iter().map(|starts| starts[graphs.len()] as usize).collect();
        let edge_offsets = node_offsets.split_off(first.nodes.len());
        let prefers_int32 = graphs.iter().all(|graph| graph.id_type == DType::I32);
        let id_type = select_id_type(prefers_int32, totals.iter().copied().max().unwrap_or(0));

        let mut stores = Vec::new();
        for (relation, types) in first.schema.relations().iter().enumerate() {
            let edges =
                graphs.iter().map(|graph| graph.edges(relation)).collect::<Result<Vec<_>>>()?;
            let total = totals[first.nodes.len() + relation];
            let join_endpoint = |ntype: usize, get_endpoint: fn(&Edges) -> &Ids| {
                let chunks =
                    edges.iter().map(|edges| get_endpoint(edges)).zip(&node_offsets[ntype]);
                with_id_type!(id_type, I => concatenate_shifted_ids::<I>(chunks, total))
            };
            let src = join_endpoint(types.src, |edges| &edges.src)?;
            let dst = join_endpoint(types.dst, |edges| &edges.dst)?;
            stores.push(EdgeStore::new(Edges { src, dst }));
        }
        let num_nodes = &totals[..first.nodes.len()];
        let mut graph =
            Graph::from_parts_unchecked(first.schema.clone(), id_type, num_nodes, stores);
        for (owner, &row_count) in first.feature_owners().zip(&totals) {
            *graph.features_mut(owner) = join_features(graphs, owner, row_count)?;
        }
        Ok(Self { graph, node_offsets, edge_offsets })
    }

    /// Splits the batch into its graphs, which share its feature memory. This is the inverse of
    /// [`from_graphs`](Self::from_graphs).
    ///
    /// # Errors
    /// If the offsets do not match the graph, or if an edge connects two different graphs.
    pub fn unbatch(&self) -> Result<Vec<Graph>> {
        let Self { graph, node_offsets, edge_offsets } = self;
        let all_offsets = Vec::from_iter(node_offsets.iter().chain(edge_offsets));
        let graph_count = all_offsets.first().map_or(0, |offsets| offsets.len().saturating_sub(1));
        let is_valid = |(owner, offsets): (FeatureOwner, &&Vec<i64>)| {
            offsets.len() == graph_count + 1
                && offsets.is_sorted()
                && [offsets[0], offsets[graph_count]] == [0, graph.row_count(owner) as i64]
        };
        if (node_offsets.len(), edge_offsets.len()) != (graph.nodes.len(), graph.relations.len())
            || !graph.feature_owners().zip(&all_offsets).all(is_valid)
        {
            return Err(Error::usage("batch offsets must ascend from 0 to the node or edge count"));
        }
        let extract_graph = |index: usize| {
            job::check_cancelled_at(index)?;
            let range = |offsets: &[i64]| offsets[index] as usize..offsets[index + 1] as usize;
            let mut edges = Vec::new();
            for (relation, types) in graph.schema.relations().iter().enumerate() {
                let renumber = |ids: &Ids, ntype: usize| {
                    let ids = ids.slice(range(&edge_offsets[relation]));
                    let shift = -node_offsets[ntype][index];
                    let chunks = std::iter::once((&ids, &shift));
                    with_id_type!(graph.id_type, I => {
                        concatenate_shifted_ids::<I>(chunks, ids.len())
                    })
                };
                let Edges { src, dst } = graph.edges(relation)?;
                edges
                    .push(Edges { src: renumber(src, types.src)?, dst: renumber(dst, types.dst)? });
            }
            let node_counts =
                Vec::from_iter(node_offsets.iter().map(|offsets| range(offsets).len()));
            let mut member = Graph::from_parts(graph.schema.clone(), &node_counts, edges)?;
            for (owner, offsets) in graph.feature_owners().zip(&all_offsets) {
                *member.features_mut(owner) = graph
                    .features(owner)
                    .map(|_, feature| Ok(feature.read()?.slice_rows(range(offsets)).into()))?;
            }
            Ok(member)
        };
        (0..graph_count).map(extract_graph).collect()
    }
}

fn mismatch_error(index: usize, difference: &str) -> Error {
    Error::data(format!(
        "graph {index} of the batch differs from the first graph: it has {difference}"
    ))
}

fn compute_offsets(graphs: &[&Graph], owner: FeatureOwner) -> Result<Vec<i64>> {
    let mut offsets = vec![0_i64; graphs.len() + 1];
    for (index, graph) in graphs.iter().enumerate() {
        let end = offsets[index].checked_add(graph.row_count(owner) as i64);
        offsets[index + 1] =
            end.ok_or_else(|| Error::TooLarge("a batch can have at most 2**63 - 1 nodes".into()))?;
    }
    Ok(offsets)
}

fn concatenate_shifted_ids<'a, I: Id>(
    chunks: impl Iterator<Item = (&'a Ids, &'a i64)>,
    total: usize,
) -> Result<Ids> {
    let mut joined = memory::with_capacity(total)?;
    for (ids, &shift) in chunks {
        with_ids!(ids, ids => for ids in ids.chunks(ELEMENTS_PER_TASK) {
            joined.extend(ids.iter().map(|id| I::from_i64(id.index() as i64 + shift)));
            if joined.len() % ELEMENTS_PER_TASK < ids.len() {
                job::check_cancelled()?;
            }
        });
    }
    Ok(joined.into())
}

/// Concatenates the features of `owner`, which has `row_count` rows over all `graphs`.
fn join_features(graphs: &[&Graph], owner: FeatureOwner, row_count: usize) -> Result<Features> {
    let mut all_features =
        graphs.iter().map(|graph| (graph.row_count(owner), graph.features(owner)));
    let Some((_, expected)) = all_features.clone().find(|&(count, _)| count > 0) else {
        let features = all_features.find(|(_, features)| !features.is_empty());
        let features = features.map(|(_, features)| features.clone()).unwrap_or_default();
        return features.map(|_, feature| Ok(feature.read()?.clone().into()));
    };
    match all_features.position(|(count, features)| count > 0 && features.len() != expected.len()) {
        Some(index) => Err(mismatch_error(
            index,
            &format!("different features on {}", graphs[0].describe_owner(owner)),
        )),
        None => {
            expected.map(|name, _| Ok(concatenate_feature(graphs, owner, name, row_count)?.into()))
        }
    }
}

/// Concatenates the feature `name` of the graphs in which `owner` is not empty.
fn concatenate_feature(
    graphs: &[&Graph],
    owner: FeatureOwner,
    name: &str,
    row_count: usize,
) -> Result<Array> {
    let mut arrays: Vec<&Array> = Vec::with_capacity(graphs.len());
    let mut all_boolean = true;
    for (index, graph) in graphs.iter().enumerate().filter(|(_, graph)| graph.row_count(owner) > 0)
    {
        let missing_error = || {
            mismatch_error(
                index,
                &format!("no feature {name:?} on {}", graph.describe_owner(owner)),
            )
        };
        let array = graph.features(owner).get(name).ok_or_else(missing_error)?.read()?;
        let first = *arrays.first().unwrap_or(&array);
        // An untagged DGL mask is read as boolean only in the graphs where it contains just 0 and
        // 1.
        let is_byte = |array: &Array| matches!(array.dtype(), DType::Bool | DType::U8);
        let same_type = array.dtype() == first.dtype()
            || is_mask_name(name) && is_byte(array) && is_byte(first);
        if !same_type || !array.shape()[1..].iter().eq(&first.shape()[1..]) {
            return Err(mismatch_error(
                index,
                &format!("{name:?} as {array:?}, expected the dtype and row shape of {first:?}"),
            ));
        }
        all_boolean &= array.dtype() == DType::Bool;
        arrays.push(array);
    }
    let dtype = match arrays[0].dtype() {
        DType::Bool if !all_boolean => DType::U8,
        dtype => dtype,
    };
    Array::filled(dtype, &[&[row_count], &arrays[0].shape()[1..]].concat(), |output| {
        let mut offset = 0;
        for chunk in arrays.iter().flat_map(|array| array.bytes().chunks(8 * ELEMENTS_PER_TASK)) {
            output[offset..][..chunk.len()].copy_from_slice(chunk);
            offset += chunk.len();
            if offset % (8 * ELEMENTS_PER_TASK) < chunk.len() {
                job::check_cancelled()?;
            }
        }
        Ok(())
    })
}
