//! Samples edges for many nodes in three passes: count the edges, sample their offsets, then look
//! up the neighbors and edge ids. Separate passes let each one prefetch its own loads.

use std::ops::Range;

use shardmill_core::memory::{self, prefetch};
use shardmill_core::random::KeyedRng;
use shardmill_core::{Id, Ids, Result, job, threads};

use super::exclusion;
use super::options::SampleOptions;
use crate::graph::Graph;
use crate::index::{AliasTable, IndexInt, with_index_int};
use crate::sum_tree::SumTreeSampler;

const PREFETCH_DISTANCE: usize = 24;
const NODES_PER_TASK: usize = 1024;

/// The maximum number of samples with replacement between two cancellation checks.
const SAMPLES_PER_CANCELLATION_CHECK: usize = 1 << 14;

/// Sampled edges, grouped by seed node.
#[derive(Default)]
pub struct SampledEdges<I> {
    /// The label of the seed node of each edge.
    pub seeds: Vec<I>,
    /// The other endpoint of each edge.
    pub neighbors: Vec<I>,
    /// The id of each edge.
    pub edge_ids: Vec<I>,
}

/// Samples edges of `relation` for each of `nodes`. `get_seed` maps an index into `nodes` to the
/// label that represents the node in the result, and to its random stream.
pub fn sample_edges<I: Id>(
    graph: &Graph,
    relation: usize,
    nodes: &Ids,
    fanout: Option<usize>,
    options: &SampleOptions,
    excluded_edges: Option<&Ids>,
    get_seed: &(dyn Fn(usize) -> (i64, KeyedRng) + Sync),
) -> Result<SampledEdges<I>> {
    if nodes.is_empty() || fanout == Some(0) {
        return Ok(SampledEdges::default());
    }
    with_index_int!(graph, W => {
        sample_with_index::<W, I>(graph, relation, nodes, fanout, options, excluded_edges, get_seed)
    })
}

fn sample_with_index<W: IndexInt, I: Id>(
    graph: &Graph,
    relation: usize,
    nodes: &Ids,
    fanout: Option<usize>,
    options: &SampleOptions,
    excluded_edges: Option<&Ids>,
    get_seed: &(dyn Fn(usize) -> (i64, KeyedRng) + Sync),
) -> Result<SampledEdges<I>> {
    let directed_relation = graph.directed_relation::<W>(relation, options.edge_dir);
    let weights = directed_relation.alias_table(options.prob.as_deref())?;
    let adjacency = directed_relation.adjacency()?;
    let edge_ids = directed_relation.edge_ids()?;
    let excluded_offsets = match excluded_edges {
        Some(edges) => exclusion::find_edge_offsets::<W>(graph, relation, options.edge_dir, edges)?,
        None => Vec::new(),
    };
    let replace = options.replace && fanout.is_some();
    let mut plans = memory::with_capacity(nodes.len())?;
    for index in 0..nodes.len() {
        job::check_cancelled_at(index)?;
        adjacency.prefetch(nodes.at((index + PREFETCH_DISTANCE).min(nodes.len() - 1)) as usize);
        let node = nodes.at(index) as usize;
        let edge_range = adjacency.edge_range(node);
        let mut candidate_count =
            weights.map_or(edge_range.len(), |weights| weights.positive_counts[node].index());
        if !excluded_offsets.is_empty() {
            let is_positive = |&&edge_offset: &&usize| {
                weights.is_none_or(|table| table.weight(edge_offset) > 0.0)
            };
            candidate_count -= exclusion::select_range(&excluded_offsets, &edge_range)
                .iter()
                .filter(is_positive)
                .count();
        }
        let max_count = if replace && candidate_count > 0 { usize::MAX } else { candidate_count };
        plans.push(NodeSamplePlan {
            edge_range,
            candidate_count,
            count: max_count.min(fanout.unwrap_or(usize::MAX)),
        });
    }
    let count_edges = |plans: &[NodeSamplePlan]| {
        plans.iter().map(|plan| plan.count).fold(0, usize::saturating_add)
    };
    let len = count_edges(&plans);
    memory::ensure_fits::<[I; 3]>(len)?;
    let mut sampled = SampledEdges {
        seeds: memory::allocate_zeroed(len)?,
        neighbors: memory::allocate_zeroed(len)?,
        edge_ids: memory::allocate_zeroed(len)?,
    };
    let mut remaining_outputs =
        [&mut sampled.seeds[..], &mut sampled.neighbors, &mut sampled.edge_ids];
    let tasks = plans.chunks(NODES_PER_TASK).enumerate().map(|(task, plans)| {
        let len = count_edges(plans);
        (
            task * NODES_PER_TASK,
            plans,
            remaining_outputs.each_mut().map(|output| {
                output.split_off_mut(..len).expect("the output has the planned length")
            }),
        )
    });
    threads::for_each_with(
        tasks,
        EdgeSampler::default,
        |sampler, (first_index, plans, [seeds, neighbors, edges])| {
            // `edges` holds edge offsets until the next loop replaces them with edge ids.
            let mut outputs = seeds.iter_mut().zip(edges.iter_mut());
            for (plan, index) in plans.iter().zip(first_index..) {
                let (seed_label, mut rng) = get_seed(index);
                let mut remaining_count = plan.count;
                while remaining_count > 0 {
                    let count = if replace {
                        remaining_count.min(SAMPLES_PER_CANCELLATION_CHECK)
                    } else {
                        remaining_count
                    };
                    let plan = NodeSamplePlan { count, ..plan.clone() };
                    match exclusion::select_range(&excluded_offsets, &plan.edge_range) {
                        [] => sampler.sample_node(&plan, replace, weights, &mut rng),
                        excluded => sampler
                            .sample_node_excluding(&plan, excluded, replace, weights, &mut rng),
                    }
                    for (edge_offset, (seed, edge)) in
                        sampler.edge_offsets.drain(..).zip(&mut outputs)
                    {
                        *seed = I::from_i64(seed_label);
                        *edge = I::from_i64(edge_offset as i64);
                    }
                    remaining_count -= count;
                    if count >= SAMPLES_PER_CANCELLATION_CHECK {
                        job::check_cancelled()?;
                    }
                }
            }
            for (index, neighbor) in neighbors.iter_mut().enumerate() {
                if let Some(upcoming) = edges.get(index + PREFETCH_DISTANCE) {
                    prefetch(adjacency.neighbors, upcoming.index());
                    prefetch(edge_ids, upcoming.index());
                }
                let edge_offset = edges[index].index();
                *neighbor = I::from_i64(adjacency.neighbors[edge_offset].index() as i64);
                edges[index] = I::from_i64(edge_ids[edge_offset].index() as i64);
                job::check_cancelled_at(index)?;
            }
            Ok(())
        },
    )?;
    Ok(sampled)
}

/// The sample size and the candidates of one node.
#[derive(Clone)]
struct NodeSamplePlan {
    edge_range: Range<usize>,
    /// The number of edges that have a positive weight and are not excluded.
    candidate_count: usize,
    count: usize,
}

#[derive(Default)]
struct EdgeSampler {
    edge_offsets: Vec<usize>,
    /// One bit per edge of the current node. All bits are clear between nodes.
    selected_bits: Vec<u64>,
    sum_tree: SumTreeSampler,
}

impl EdgeSampler {
    /// Appends exactly `plan.count` samples to the empty `self.edge_offsets`.
    #[inline(always)]
    fn sample_node<W: IndexInt>(
        &mut self,
        plan: &NodeSamplePlan,
        replace: bool,
        weights: Option<AliasTable<W>>,
        rng: &mut KeyedRng,
    ) {
        let NodeSamplePlan { ref edge_range, candidate_count, count } = *plan;
        match weights {
            None if replace => self
                .edge_offsets
                .extend((0..count).map(|_| edge_range.start + rng.next_index(edge_range.len()))),
            Some(weights) if replace => {
                self.edge_offsets.extend((0..count).map(|_| weights.sample_edge(edge_range, rng)))
            }
            _ if count == edge_range.len() => self.edge_offsets.extend(edge_range.clone()),
            Some(weights) if count == candidate_count => {
                self.edge_offsets.extend(
                    edge_range.clone().filter(|&edge_offset| weights.weight(edge_offset) > 0.0),
                );
            }
            _ => {
                self.selected_bits
                    .resize(self.selected_bits.len().max(edge_range.len().div_ceil(64)), 0);
                match weights {
                    None => self.sample_distinct(edge_range, count, rng),
                    Some(weights) => self.sample_distinct_weighted(edge_range, count, weights, rng),
                }
                self.edge_offsets.iter().for_each(|edge_offset| {
                    self.selected_bits[(edge_offset - edge_range.start) / 64] = 0
                });
            }
        }
    }

    /// Like [`sample_node`](Self::sample_node), for a node that has the sorted `excluded_offsets`.
    #[inline(never)]
    fn sample_node_excluding<W: IndexInt>(
        &mut self,
        plan: &NodeSamplePlan,
        excluded_offsets: &[usize],
        replace: bool,
        weights: Option<AliasTable<W>>,
        rng: &mut KeyedRng,
    ) {
        let NodeSamplePlan { ref edge_range, candidate_count, count } = *plan;
        match weights {
            None => {
                let compact_range = edge_range.start..edge_range.start + candidate_count;
                self.sample_node(
                    &NodeSamplePlan { edge_range: compact_range, ..*plan },
                    replace,
                    weights,
                    rng,
                );
                for edge_offset in &mut self.edge_offsets {
                    *edge_offset = exclusion::skip_excluded(*edge_offset, excluded_offsets);
                }
            }
            Some(weights) if replace => {
                let sampled_offsets = &mut self.edge_offsets;
                exclusion::sample_with_replacement(
                    edge_range,
                    excluded_offsets,
                    count,
                    weights,
                    rng,
                    sampled_offsets,
                )
            }
            Some(weights) if count == candidate_count => {
                let is_allowed =
                    |edge_offset: &usize| excluded_offsets.binary_search(edge_offset).is_err();
                let allowed_offsets = edge_range.clone().filter(is_allowed);
                self.edge_offsets.extend(
                    allowed_offsets.filter(|&edge_offset| weights.weight(edge_offset) > 0.0),
                );
            }
            Some(weights) => {
                self.selected_bits
                    .resize(self.selected_bits.len().max(edge_range.len().div_ceil(64)), 0);
                excluded_offsets.iter().for_each(|edge_offset| {
                    self.select_edge(edge_range, edge_offset - edge_range.start)
                });
                self.sample_distinct_weighted(
                    edge_range,
                    excluded_offsets.len() + count,
                    weights,
                    rng,
                );
                self.edge_offsets.iter().for_each(|edge_offset| {
                    self.selected_bits[(edge_offset - edge_range.start) / 64] = 0
                });
                self.edge_offsets.drain(..excluded_offsets.len());
            }
        }
    }

    fn is_selected(&self, offset: usize) -> bool {
        self.selected_bits[offset / 64] >> (offset % 64) & 1 == 1
    }

    fn select_edge(&mut self, edge_range: &Range<usize>, offset: usize) {
        self.selected_bits[offset / 64] |= 1 << (offset % 64);
        self.edge_offsets.push(edge_range.start + offset);
    }

    /// Uniform sampling without replacement, with Floyd's algorithm.
    fn sample_distinct(&mut self, edge_range: &Range<usize>, count: usize, rng: &mut KeyedRng) {
        for last in edge_range.len() - count..edge_range.len() {
            let offset = rng.next_index(last + 1);
            self.select_edge(edge_range, if self.is_selected(offset) { last } else { offset });
        }
    }

    /// Weighted sampling without replacement. Rejects duplicates from the alias table until that
    /// has cost as much as reading all weights, then samples the rest from a sum tree.
    fn sample_distinct_weighted<W: IndexInt>(
        &mut self,
        edge_range: &Range<usize>,
        count: usize,
        weights: AliasTable<W>,
        rng: &mut KeyedRng,
    ) {
        for _ in 0..count + edge_range.len() {
            let offset = weights.sample_edge(edge_range, rng) - edge_range.start;
            if !self.is_selected(offset) {
                self.select_edge(edge_range, offset);
            }
            if self.edge_offsets.len() == count {
                return;
            }
        }
        let mut sum_tree = std::mem::take(&mut self.sum_tree);
        let get_remaining_weight = |edge_offset: usize| {
            if self.is_selected(edge_offset - edge_range.start) {
                0.0
            } else {
                weights.weight(edge_offset)
            }
        };
        sum_tree.reset(edge_range.clone().map(get_remaining_weight));
        while self.edge_offsets.len() < count {
            self.select_edge(
                edge_range,
                sum_tree
                    .sample_and_remove(rng)
                    .expect("`count` is at most the number of positive weights"),
            );
        }
        self.sum_tree = sum_tree;
    }
}
