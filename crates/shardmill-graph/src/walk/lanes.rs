//! The two passes of a walk step, applied to many walks at once to hide memory latency.
//!
//! A step has two dependent cache misses: the node's `indptr` entries, then the neighbor at the
//! sampled edge offset. Each pass over the lanes uses what the previous pass prefetched, and
//! prefetches for the next pass, so that dozens of loads are in flight.

use shardmill_core::memory::prefetch;
use shardmill_core::random::KeyedRng;
use shardmill_core::{Id, Result};

use super::options::WalkOptions;
use crate::edges::Direction;
use crate::graph::Graph;
use crate::index::{AliasTable, CsrAdjacency, EdgeLookup, IndexInt};

/// The number of walks that advance together. The cache lines that they touch fill half of L1.
pub const LANE_COUNT: usize = 64;

/// The indexes for one step of the metapath.
#[derive(Clone, Copy)]
pub struct HopIndex<'a, W> {
    pub adjacency: CsrAdjacency<'a, W>,
    pub weights: Option<AliasTable<'a, W>>,
    /// Empty unless edge ids are recorded.
    pub edge_ids: &'a [W],
    pub edge_lookup: Option<EdgeLookup<'a, W>>,
    /// Whether the hop is unweighted and every node has one edge, so `indptr` need not be loaded.
    pub is_deterministic: bool,
}

impl<'a, W: IndexInt> HopIndex<'a, W> {
    pub fn for_metapath(
        graph: &'a Graph,
        metapath: &[usize],
        options: &WalkOptions,
    ) -> Result<Vec<Self>> {
        let mut hops = Vec::with_capacity(metapath.len());
        for &relation in metapath {
            let directed_relation = graph.directed_relation(relation, Direction::Out);
            let needs_edge_lookup = options.bias.is_some_and(|bias| bias.q != 1.0);
            let weights = directed_relation.alias_table(options.prob.as_deref())?;
            hops.push(Self {
                is_deterministic: weights.is_none() && directed_relation.has_unit_degrees()?,
                weights,
                adjacency: directed_relation.adjacency()?,
                edge_ids: if options.return_eids { directed_relation.edge_ids()? } else { &[] },
                edge_lookup: needs_edge_lookup
                    .then(|| directed_relation.edge_lookup())
                    .transpose()?,
            });
        }
        Ok(hops)
    }
}

/// The state of one walk.
#[derive(Clone, Copy, Default)]
pub struct Lane {
    pub rng: KeyedRng,
    /// The current node, or the candidate for the next node.
    pub node: usize,
    pub edge_offset: usize,
    /// The offset in `traces` of the last recorded node.
    pub trace_offset: usize,
    /// The uniform variate that selects between the two neighbors of an alias entry.
    pub variate: u32,
    /// The row of this walk in the [`TraceWriter`].
    pub row: u32,
}

/// The output rows of one task. `edges` is empty unless edge ids are recorded.
pub struct TraceWriter<'a, I> {
    pub column_count: usize,
    pub traces: &'a mut [I],
    pub edges: &'a mut [I],
}

impl<I: Id> TraceWriter<'_, I> {
    /// Appends `lane.node`, and the edge at `lane.edge_offset`, to the lane's walk.
    #[inline(always)]
    pub fn record_step<W: IndexInt>(&mut self, lane: &mut Lane, edge_ids: &[W]) {
        if !edge_ids.is_empty() {
            self.edges[lane.trace_offset - lane.row as usize] =
                I::from_i64(edge_ids[lane.edge_offset].index() as i64);
        }
        lane.trace_offset += 1;
        self.traces[lane.trace_offset] = I::from_i64(lane.node as i64);
    }

    /// A copy whose address does not escape, so that the compiler can keep it in registers.
    #[inline(always)]
    pub fn reborrow(&mut self) -> TraceWriter<'_, I> {
        TraceWriter { column_count: self.column_count, traces: self.traces, edges: self.edges }
    }

    /// Fills the rest of a finished walk with -1.
    #[inline(never)]
    fn pad_walk(self, trace_offset: usize, row: u32) {
        let row = row as usize;
        let end = (row + 1) * self.column_count;
        self.traces[trace_offset + 1..end].fill(I::from_i64(-1));
        if !self.edges.is_empty() {
            self.edges[trace_offset - row..end - row - 1].fill(I::from_i64(-1));
        }
    }

    /// Calls `advance` on each lane. If it returns false, pads that walk and removes its lane.
    #[inline(always)]
    pub fn retain_lanes(
        &mut self,
        lanes: &mut &mut [Lane],
        mut advance: impl FnMut(&mut Self, &mut Lane) -> bool,
    ) {
        let mut active = std::mem::take(lanes);
        let mut index = 0;
        while let Some(lane) = active.get_mut(index) {
            if advance(self, lane) {
                index += 1;
            } else {
                self.reborrow().pad_walk(lane.trace_offset, lane.row);
                let last = active.len() - 1;
                active[index] = active[last];
                active = &mut active[..last];
            }
        }
        *lanes = active;
    }
}

/// The first pass of a step: samples an edge offset for each lane, and ends walks at dead ends.
#[inline(always)]
pub fn sample_edge_offsets<W: IndexInt, I: Id>(
    hop: &HopIndex<W>,
    lanes: &mut &mut [Lane],
    output: &mut TraceWriter<I>,
) {
    let HopIndex { adjacency, edge_ids, .. } = *hop;
    let sample_offset = |lane: &mut Lane| {
        let edge_range = adjacency.edge_range(lane.node);
        let (offset, variate) =
            lane.rng.next_index_and_variate(edge_range.end.wrapping_sub(edge_range.start));
        lane.edge_offset = edge_range.start + offset;
        (edge_range.start != edge_range.end, variate)
    };
    match hop.weights {
        None if hop.is_deterministic => {
            lanes.iter_mut().for_each(|lane| lane.edge_offset = lane.node)
        }
        None => output.retain_lanes(lanes, |_, lane| {
            let (has_edges, _) = sample_offset(lane);
            prefetch(adjacency.neighbors, lane.edge_offset);
            has_edges
        }),
        Some(AliasTable { entries, .. }) => output.retain_lanes(lanes, |_, lane| {
            let has_edges;
            (has_edges, lane.variate) = sample_offset(lane);
            prefetch(entries.as_flattened(), 3 * lane.edge_offset);
            prefetch(entries.as_flattened(), 3 * lane.edge_offset + 2);
            has_edges
        }),
    }
    if !edge_ids.is_empty() {
        let alias_offsets = hop.weights.map_or(edge_ids, |weights| weights.alias_offsets);
        for lane in lanes.iter() {
            prefetch(edge_ids, lane.edge_offset);
            prefetch(alias_offsets, lane.edge_offset);
        }
    }
}

/// The second pass of a step: moves each lane to the neighbor at its edge offset, then calls
/// `on_arrival`, which prefetches for the next pass.
#[inline(always)]
pub fn advance_to_neighbors<W: IndexInt, I: Id>(
    hop: &HopIndex<W>,
    lanes: &mut &mut [Lane],
    output: &mut TraceWriter<I>,
    mut on_arrival: impl FnMut(&mut TraceWriter<I>, &mut Lane),
) {
    let HopIndex { adjacency, edge_ids, .. } = *hop;
    match hop.weights {
        None => {
            let mut output = output.reborrow();
            for lane in lanes.iter_mut() {
                lane.node = adjacency.neighbors[lane.edge_offset].index();
                on_arrival(&mut output, lane);
            }
        }
        Some(AliasTable { entries, alias_offsets, .. }) => {
            output.retain_lanes(lanes, |output, lane| {
                let entry = &entries[lane.edge_offset];
                let uses_alias = lane.variate as usize >= entry[2].index();
                let neighbor = entry[usize::from(uses_alias)];
                if neighbor == W::NONE {
                    return false;
                }
                if !edge_ids.is_empty() && uses_alias {
                    lane.edge_offset = alias_offsets[lane.edge_offset].index();
                }
                lane.node = neighbor.index();
                on_arrival(output, lane);
                true
            })
        }
    }
}
