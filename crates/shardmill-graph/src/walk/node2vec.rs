//! node2vec's second-order steps, by exact rejection sampling from the first-order distribution.
//!
//! Extreme values of `p` or `q` can make the acceptance rate very low. Once the rejections have
//! cost as much as a scan of the node's edges, the step is sampled from such a scan, which has the
//! same distribution.

use std::hint::select_unpredictable;
use std::ops::Range;

use shardmill_core::{Id, Result, job};

use super::lanes::{
    HopIndex, LANE_COUNT, Lane, TraceWriter, advance_to_neighbors, sample_edge_offsets,
};
use super::options::Node2VecBias;
use crate::index::IndexInt;
use crate::sum_tree::SumTreeSampler;

/// Samples all steps after the first, which is unbiased.
pub fn sample_biased_steps<W: IndexInt, I: Id>(
    hop: &HopIndex<W>,
    Node2VecBias { p, q }: Node2VecBias,
    mut lanes: &mut [Lane],
    output: &mut TraceWriter<I>,
) -> Result<()> {
    // Scale the three biases so that the largest is 1. Each is then an acceptance probability.
    let scale = p.min(q).min(1.0);
    let return_weight = scale / p;
    let common_neighbor_weight = scale;
    let outward_weight = scale / q;
    let accept_below = common_neighbor_weight.min(outward_weight);
    let reject_from = common_neighbor_weight.max(outward_weight);
    let get_bias = |candidate: usize, previous: usize| match hop.edge_lookup {
        _ if candidate == previous => return_weight,
        Some(edges) if edges.contains(candidate, previous) => common_neighbor_weight,
        _ => outward_weight,
    };
    let mut rejections = [0; LANE_COUNT];
    let mut sum_tree = SumTreeSampler::default();
    for round in 1_usize.. {
        sample_edge_offsets(hop, &mut lanes, output);
        // The variate alone decides most candidates, without a lookup. For those, prefetch node 0,
        // which is already cached, to avoid a branch.
        let select_node_if = |lane: &Lane, variates: Range<f64>| {
            let variate = { lane.rng }.next_f64();
            select_unpredictable(
                (variates.start <= variate) & (variate < variates.end),
                lane.node,
                0,
            )
        };
        advance_to_neighbors(hop, &mut lanes, output, |_, lane| {
            hop.adjacency.prefetch(select_node_if(lane, 0.0..reject_from))
        });
        if let Some(edges) = hop.edge_lookup {
            for lane in lanes.iter() {
                edges.prefetch(
                    select_node_if(lane, accept_below..reject_from),
                    output.traces[lane.trace_offset - 1].index(),
                );
            }
        }
        output.retain_lanes(&mut lanes, |output, lane| {
            let [previous, current] = [lane.trace_offset - 1, lane.trace_offset]
                .map(|trace_offset| output.traces[trace_offset].index());
            let variate = lane.rng.next_f64();
            let rejections = &mut rejections[lane.row as usize % LANE_COUNT];
            let is_decided =
                lane.node != previous && (variate < accept_below || variate >= reject_from);
            if variate >= if is_decided { accept_below } else { get_bias(lane.node, previous) } {
                let edge_range = hop.adjacency.edge_range(current);
                *rejections += 1;
                if *rejections < 8 + edge_range.len() {
                    lane.node = current;
                    return true;
                }
                let get_weight =
                    |edge_offset| hop.weights.map_or(1.0, |weights| weights.weight(edge_offset));
                let max_weight = edge_range.clone().map(get_weight).fold(0.0, f64::max);
                let get_neighbor =
                    |edge_offset: usize| hop.adjacency.neighbors[edge_offset].index();
                sum_tree.reset(edge_range.clone().map(|edge_offset| {
                    get_weight(edge_offset) / max_weight
                        * get_bias(get_neighbor(edge_offset), previous)
                }));
                lane.edge_offset = edge_range.start
                    + sum_tree
                        .sample_and_remove(&mut lane.rng)
                        .expect("the edge of maximum weight has a positive probability");
                lane.node = get_neighbor(lane.edge_offset);
            }
            *rejections = 0;
            output.record_step(lane, hop.edge_ids);
            lane.trace_offset + 1 < (lane.row as usize + 1) * output.column_count
        });
        if lanes.is_empty() {
            break;
        }
        if round % 1024 == 0 {
            job::check_cancelled()?;
        }
    }
    Ok(())
}
