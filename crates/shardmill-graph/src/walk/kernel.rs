//! The single-threaded loop that samples all kinds of walks.

use shardmill_core::random::KeyedRng;
use shardmill_core::{Id, Result, job};

use super::lanes::{
    HopIndex, LANE_COUNT, Lane, TraceWriter, advance_to_neighbors, sample_edge_offsets,
};
use super::node2vec;
use super::options::WalkOptions;
use crate::index::{CsrAdjacency, IndexInt};

/// Maps a walk index to the start node and the random stream of that walk.
pub type GetWalkStart<'a> = &'a (dyn Fn(usize) -> (usize, KeyedRng) + Sync);

/// An index up to this size stays in L2, so prefetching would only add instructions.
const CACHE_RESIDENT_BYTES: usize = 512 << 10;

/// Fills `output` with consecutive walks, starting at the walk index `first_walk`.
pub fn sample_walks<W: IndexInt, I: Id>(
    hops: &[HopIndex<W>],
    options: &WalkOptions,
    first_walk: usize,
    get_start: GetWalkStart,
    mut output: TraceWriter<I>,
) -> Result<()> {
    let walk_count = output.traces.len() / output.column_count;
    let length = output.column_count - 1;
    let mut lanes = [Lane::default(); LANE_COUNT];
    let is_cache_resident = hops.iter().all(|hop| {
        let bytes = size_of_val(hop.adjacency.indptr) + size_of_val(hop.adjacency.neighbors);
        bytes <= CACHE_RESIDENT_BYTES
            && hop.weights.is_none()
            && hop.edge_ids.is_empty()
            && !hop.is_deterministic
    });
    for first_row in (0..walk_count).step_by(LANE_COUNT) {
        if (first_row * output.column_count) % (1 << 20) < LANE_COUNT * output.column_count
            && first_row > 0
        {
            job::check_cancelled()?;
        }
        let mut lanes = &mut lanes[..LANE_COUNT.min(walk_count - first_row)];
        for (lane, row) in lanes.iter_mut().zip(first_row..) {
            let (node, rng) = get_start(first_walk + row);
            let trace_offset = row * output.column_count;
            *lane = Lane { rng, node, trace_offset, row: row as u32, edge_offset: 0, variate: 0 };
            output.traces[trace_offset] = I::from_i64(node as i64);
            hops[0].adjacency.prefetch(node);
        }
        let first_order_steps = if options.bias.is_some() { length.min(1) } else { length };
        let pairs = hops.iter().cycle().zip(hops.iter().cycle().skip(1));
        for (step, (hop, next)) in (0..first_order_steps).zip(pairs) {
            let probability = options.restart_prob.at_step(step);
            if probability > 0.0 {
                output.retain_lanes(&mut lanes, |_, lane| lane.rng.next_f64() >= probability);
            }
            if is_cache_resident {
                step_without_prefetch(hop.adjacency, &mut lanes, &mut output);
            } else {
                sample_edge_offsets(hop, &mut lanes, &mut output);
                let edge_ids = hop.edge_ids;
                // A deterministic hop skips `indptr`, so prefetch its `neighbors` instead.
                let next = if next.is_deterministic {
                    CsrAdjacency { indptr: next.adjacency.neighbors, ..next.adjacency }
                } else {
                    next.adjacency
                };
                advance_to_neighbors(hop, &mut lanes, &mut output, |output, lane| {
                    next.prefetch(lane.node);
                    output.record_step(lane, edge_ids);
                });
            }
            if lanes.is_empty() {
                break;
            }
            if step % 4096 == 4095 {
                job::check_cancelled()?;
            }
        }
        if let Some(bias) = options.bias.filter(|_| length > 1) {
            node2vec::sample_biased_steps(&hops[0], bias, lanes, &mut output)?;
        }
    }
    Ok(())
}

/// Both passes of a uniform step, fused. It consumes the same random numbers as
/// [`sample_edge_offsets`].
#[inline(always)]
fn step_without_prefetch<W: IndexInt, I: Id>(
    adjacency: CsrAdjacency<W>,
    lanes: &mut &mut [Lane],
    output: &mut TraceWriter<I>,
) {
    output.reborrow().retain_lanes(lanes, |output, lane| {
        let edge_range = adjacency.edge_range(lane.node);
        if edge_range.start == edge_range.end {
            return false;
        }
        let edge_offset = edge_range.start + lane.rng.next_index(edge_range.end - edge_range.start);
        lane.node = adjacency.neighbors[edge_offset].index();
        output.record_step::<W>(lane, &[]);
        true
    });
}
