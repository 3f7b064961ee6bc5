//! Validates walk options and samples walks in parallel.

use std::fmt;
use std::ops::Range;

use shardmill_core::random::KeyedRng;
use shardmill_core::{Error, Id, Ids, Part, Result, memory, threads};

use super::kernel::{self, GetWalkStart};
use super::lanes::{HopIndex, LANE_COUNT, TraceWriter};
use super::options::WalkOptions;
use crate::arrays::{build_ids, with_id_type};
use crate::graph::Graph;

/// Walks as the rows of a matrix. A walk that ends early is padded with -1.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Walks {
    /// The number of steps in a full-length walk.
    pub length: usize,
    /// `length + 1` node ids per walk, beginning with the start node.
    pub traces: Ids,
    /// `length` edge ids per walk, if [`WalkOptions::return_eids`] is set.
    pub edge_ids: Option<Ids>,
}

impl Walks {
    /// The number of walks.
    pub fn len(&self) -> usize {
        self.traces.len() / (self.length + 1)
    }

    /// Whether there are no walks.
    pub fn is_empty(&self) -> bool {
        self.traces.is_empty()
    }
}

enum MetapathIndexes<'a> {
    U32(Vec<HopIndex<'a, u32>>),
    U64(Vec<HopIndex<'a, u64>>),
}

/// Validated walk options, with the indexes that they need.
pub struct Walker<'a> {
    graph: &'a Graph,
    options: &'a WalkOptions,
    /// Repeated or truncated to `length` steps.
    metapath: &'a [usize],
    length: usize,
    hops: MetapathIndexes<'a>,
}

impl fmt::Debug for Walker<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Walker").field("options", self.options).finish_non_exhaustive()
    }
}

impl<'a> Walker<'a> {
    /// Validates `options` and builds any missing indexes.
    ///
    /// # Errors
    /// If the metapath is missing or not connected, if another option is out of range, if a
    /// weight is negative or not finite, or if lazy edges cannot be read.
    pub fn new(graph: &'a Graph, options: &'a WalkOptions) -> Result<Self> {
        let schema = graph.schema();
        let relation_count = schema.relations().len();
        let (metapath, length) = match (&options.metapath, options.length) {
            (Some(metapath), length) => (&metapath[..], length.unwrap_or(metapath.len())),
            (None, _) if relation_count > 1 => {
                return Err(Error::usage(
                    "metapath is required for a graph with several relations",
                ));
            }
            (None, Some(length)) => (&[0][..], length),
            (None, None) => return Err(Error::usage("either length or metapath is required")),
        };
        if metapath.is_empty() || metapath.iter().any(|&relation| relation >= relation_count) {
            return Err(Error::usage(format!(
                "metapath must have one or more of the graph's relations, found {metapath:?}"
            )));
        }
        memory::ensure_fits::<u64>(length.saturating_add(1))?;
        let wraparound =
            (length > metapath.len()).then(|| [metapath[metapath.len() - 1], metapath[0]]);
        for (step, [previous, next]) in
            (1..).zip(metapath.array_windows().copied().chain(wraparound))
        {
            if schema.relations()[previous].dst != schema.relations()[next].src {
                let previous = schema.describe_relation(previous);
                let next = schema.describe_relation(next);
                let reason =
                    if step == metapath.len() { "cannot be repeated" } else { "is not connected" };
                return Err(Error::usage(format!(
                    "metapath {reason}: step {step}, {next}, does not start where {previous} ends"
                )));
            }
        }
        options.restart_prob.validate(length)?;
        graph.validate_prob(options.prob.as_deref())?;
        options.bias.map_or(Ok(()), |bias| bias.validate(graph, &options.restart_prob))?;
        let hops = match graph.has_wide_index() {
            false => MetapathIndexes::U32(HopIndex::for_metapath(graph, metapath, options)?),
            true => MetapathIndexes::U64(HopIndex::for_metapath(graph, metapath, options)?),
        };
        Ok(Self { graph, options, metapath, length, hops })
    }

    /// The number of steps in a full-length walk.
    pub fn length(&self) -> usize {
        self.length
    }

    /// The node type of one column of the traces.
    pub fn column_type(&self, column: usize) -> usize {
        let relations = self.graph.schema().relations();
        match column {
            0 => relations[self.metapath[0]].src,
            _ => relations[self.metapath[(column - 1) % self.metapath.len()]].dst,
        }
    }

    /// The node type of each column of the traces.
    ///
    /// # Errors
    /// If the result does not fit in memory.
    pub fn column_types(&self) -> Result<Ids> {
        build_ids(self.graph.id_type(), self.length + 1, |column| self.column_type(column) as i64)
    }

    /// The node types of one traversal of the metapath, beginning with the start type.
    pub(super) fn metapath_types(&self) -> impl Iterator<Item = usize> {
        (0..=self.metapath.len()).map(|column| self.column_type(column))
    }

    /// Samples one walk from each node in `part` of `nodes`.
    ///
    /// # Errors
    /// If a node is out of range.
    pub fn sample_walks(&self, nodes: &Ids, seed: u64, part: Part) -> Result<Walks> {
        self.sample_repeated_walks(nodes, 1, seed, part)
    }

    /// Samples `walks_per_node` consecutive walks from each node in `part` of `nodes`.
    ///
    /// # Errors
    /// If a node is out of range, or if there are more than 2^63 - 1 walks.
    pub fn sample_repeated_walks(
        &self,
        nodes: &Ids,
        walks_per_node: usize,
        seed: u64,
        part: Part,
    ) -> Result<Walks> {
        self.graph.validate_nodes(self.column_type(0), nodes)?;
        validate_walk_count(nodes.len(), walks_per_node)?;
        let part_range = part.indices(nodes.len());
        let rng = KeyedRng::new(seed);
        let get_start =
            |walk: usize| (nodes.at(walk / walks_per_node) as usize, rng.fork(walk as u64));
        self.sample_range(
            part_range.start * walks_per_node..part_range.end * walks_per_node,
            &get_start,
        )
    }

    /// Samples the walks with the indices `walks`, in parallel.
    pub(super) fn sample_range(
        &self,
        walks: Range<usize>,
        get_start: GetWalkStart,
    ) -> Result<Walks> {
        with_id_type!(self.graph.id_type(), I => self.sample_range_as::<I>(walks, get_start))
    }

    fn sample_range_as<I: Id>(
        &self,
        walks: Range<usize>,
        get_start: GetWalkStart,
    ) -> Result<Walks> {
        let length = self.length;
        let column_count = length + 1;
        let return_eids = self.options.return_eids;
        let element_count = walks.len().saturating_mul(column_count);
        // Large tasks prevent two threads from faulting in the same huge page.
        let elements_per_task = (element_count / 32).clamp(1 << 14, 1 << 19);
        let walks_per_task = (elements_per_task / column_count).max(1).next_multiple_of(LANE_COUNT);
        memory::ensure_fits::<I>(element_count.saturating_mul(1 + usize::from(return_eids)))?;
        let mut traces = memory::allocate_zeroed::<I>(element_count)?;
        let mut edges = memory::allocate_zeroed::<I>(if return_eids {
            element_count - walks.len()
        } else {
            0
        })?;
        if walks.len() <= walks_per_task {
            self.fill_traces(walks.start, get_start, &mut traces, &mut edges)?;
        } else {
            let edge_chunks = edges
                .chunks_mut(walks_per_task * length.max(1))
                .chain(std::iter::repeat_with(Default::default));
            let tasks = traces
                .chunks_mut(walks_per_task * column_count)
                .zip(edge_chunks)
                .zip(walks.step_by(walks_per_task));
            threads::for_each(tasks, |((traces, edges), first_walk)| {
                self.fill_traces(first_walk, get_start, traces, edges)
            })?;
        }
        Ok(Walks { length, traces: traces.into(), edge_ids: return_eids.then(|| edges.into()) })
    }

    /// Fills `traces` and `edges` with consecutive walks from `first_walk`, on the calling thread.
    pub(crate) fn fill_traces<I: Id>(
        &self,
        first_walk: usize,
        get_start: GetWalkStart,
        traces: &mut [I],
        edges: &mut [I],
    ) -> Result<()> {
        let output = TraceWriter { column_count: self.length + 1, traces, edges };
        match &self.hops {
            MetapathIndexes::U32(hops) => {
                kernel::sample_walks(hops, self.options, first_walk, get_start, output)
            }
            MetapathIndexes::U64(hops) => {
                kernel::sample_walks(hops, self.options, first_walk, get_start, output)
            }
        }
    }
}

pub(crate) fn validate_walk_count(node_count: usize, walks_per_node: usize) -> Result<()> {
    match node_count.checked_mul(walks_per_node) {
        Some(walk_count) if walk_count <= isize::MAX as usize => Ok(()),
        _ => Err(Error::TooLarge(format!(
            "{walks_per_node} walks from each of {node_count} nodes exceed the limit of 2**63 - 1"
        ))),
    }
}
