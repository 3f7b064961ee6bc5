//! Edges that must not be sampled. They are removed before sampling, so a node still gets its full
//! fanout if it has enough other edges.

use std::ops::Range;

use shardmill_core::random::KeyedRng;
use shardmill_core::{Ids, Result, job, memory};

use crate::edges::Direction;
use crate::graph::Graph;
use crate::index::{AliasTable, IndexInt};
use crate::sum_tree::SumTreeSampler;

/// Returns the sorted, distinct edge offsets of `edge_ids`, which must be in range.
pub fn find_edge_offsets<W: IndexInt>(
    graph: &Graph,
    relation: usize,
    direction: Direction,
    edge_ids: &Ids,
) -> Result<Vec<usize>> {
    let directed_relation = graph.directed_relation::<W>(relation, direction);
    let edges = graph.edges(relation)?;
    let adjacency = directed_relation.adjacency()?;
    let sorted_edge_ids = directed_relation.edge_ids()?;
    let seed_nodes = if direction == Direction::Out { &edges.src } else { &edges.dst };
    let mut excluded_offsets = memory::with_capacity(edge_ids.len())?;
    for (index, edge) in edge_ids.iter().map(|edge| edge as usize).enumerate() {
        job::check_cancelled_at(index)?;
        // A node's edges are sorted by edge id.
        let edge_range = adjacency.edge_range(seed_nodes.at(edge) as usize);
        let offset = sorted_edge_ids[edge_range.clone()].partition_point(|id| id.index() < edge);
        excluded_offsets.push(edge_range.start + offset);
    }
    excluded_offsets.sort_unstable();
    excluded_offsets.dedup();
    Ok(excluded_offsets)
}

/// Returns the elements of the sorted `excluded_offsets` that lie in `edge_range`.
#[inline]
pub fn select_range<'a>(excluded_offsets: &'a [usize], edge_range: &Range<usize>) -> &'a [usize] {
    let find = |bound: usize| excluded_offsets.partition_point(|&edge_offset| edge_offset < bound);
    &excluded_offsets[find(edge_range.start)..find(edge_range.end)]
}

/// Maps an offset in the range with a node's `excluded_offsets` deleted to the actual edge offset.
pub fn skip_excluded(compact_offset: usize, excluded_offsets: &[usize]) -> usize {
    let mut low = 0;
    let mut high = excluded_offsets.len();
    while low < high {
        let middle = low.midpoint(high);
        if excluded_offsets[middle] - middle <= compact_offset {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    compact_offset + low
}

/// Appends `count` weighted samples with replacement from `edge_range`, skipping
/// `excluded_offsets`.
///
/// Rejection sampling is used until it has cost as much as reading every weight, so excluding
/// nearly all of the weight cannot stall it. An edge that is not excluded must have a positive
/// weight.
pub fn sample_with_replacement<W: IndexInt>(
    edge_range: &Range<usize>,
    excluded_offsets: &[usize],
    count: usize,
    weights: AliasTable<W>,
    rng: &mut KeyedRng,
    sampled_offsets: &mut Vec<usize>,
) {
    let is_allowed = |edge_offset: &usize| excluded_offsets.binary_search(edge_offset).is_err();
    let candidates = (0..count + edge_range.len()).map(|_| weights.sample_edge(edge_range, rng));
    sampled_offsets.extend(candidates.filter(is_allowed).take(count));
    if sampled_offsets.len() < count {
        let mut sum_tree = SumTreeSampler::default();
        sum_tree.reset(
            edge_range
                .clone()
                .map(|offset| if is_allowed(&offset) { weights.weight(offset) } else { 0.0 }),
        );
        let sample_edge =
            || edge_range.start + sum_tree.sample(rng).expect("an allowed weight is positive");
        sampled_offsets.resize_with(count, sample_edge);
    }
}
