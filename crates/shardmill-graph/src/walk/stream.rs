//! Walks that are generated on demand. Each has an index, so any range can be sampled at any time.

use std::ops::Range;
use std::sync::Arc;

use serde::Deserialize;
use shardmill_core::random::KeyedRng;
use shardmill_core::{Error, Ids, Part, Result};

use super::options::WalkOptions;
use super::walker::{Walker, Walks, validate_walk_count};
use crate::graph::Graph;

/// The start nodes of a stream's walks, and their order.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct WalkSchedule {
    /// The start nodes. Defaults to all nodes of the metapath's first type.
    #[serde(skip)]
    pub nodes: Option<Ids>,
    /// The number of walks from each start node. Defaults to 1.
    pub walks_per_node: usize,
    /// Whether to permute the walks.
    pub shuffle: bool,
    /// The random seed of the walks and their order. Defaults to 0.
    pub seed: u64,
}

impl Default for WalkSchedule {
    fn default() -> Self {
        Self { nodes: None, walks_per_node: 1, shuffle: false, seed: 0 }
    }
}

/// The walks of a [`WalkSchedule`]. Without shuffling, they equal the result of
/// [`Walker::sample_walks`] for the start nodes tiled `walks_per_node` times.
#[derive(Clone, Debug)]
pub struct WalkStream {
    graph: Arc<Graph>,
    options: WalkOptions,
    schedule: WalkSchedule,
    start_node_count: usize,
}

impl WalkStream {
    /// Validates the arguments and builds the indexes.
    ///
    /// # Errors
    /// As [`Walker::new`] does, if a start node is out of range, or if there are more than
    /// 2^63 - 1 walks.
    pub fn new(graph: Arc<Graph>, options: WalkOptions, schedule: WalkSchedule) -> Result<Self> {
        let ntype = Walker::new(&graph, &options)?.column_type(0);
        schedule.nodes.as_ref().map_or(Ok(()), |nodes| graph.validate_nodes(ntype, nodes))?;
        let start_node_count = schedule.nodes.as_ref().map_or(graph.num_nodes(ntype), Ids::len);
        validate_walk_count(start_node_count, schedule.walks_per_node)?;
        Ok(Self { graph, options, schedule, start_node_count })
    }

    /// The stream for `epoch`, which has different walks in a different order. `self` is epoch 0.
    #[must_use]
    pub fn with_epoch(&self, epoch: u64) -> Self {
        let mut stream = self.clone();
        stream.schedule.seed ^= epoch.wrapping_mul(0xD1B5_4A32_D192_ED03);
        stream
    }

    /// The graph.
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// The walk options.
    pub fn options(&self) -> &WalkOptions {
        &self.options
    }

    /// A walker for the stream's graph and options, which gives the walk length and column types.
    ///
    /// # Errors
    /// As [`Walker::new`] does.
    pub fn walker(&self) -> Result<Walker<'_>> {
        Walker::new(&self.graph, &self.options)
    }

    /// The number of walks.
    pub fn len(&self) -> usize {
        self.start_node_count * self.schedule.walks_per_node
    }

    /// Whether there are no walks.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Returns the start node and the random stream of the walk at `index`.
    pub(super) fn get_start(&self, index: usize) -> (usize, KeyedRng) {
        let rng = KeyedRng::new(self.schedule.seed);
        let walk = match self.schedule.shuffle {
            true => rng.fork(u64::MAX).permute_index(index as u64, self.len() as u64) as usize,
            false => index,
        };
        let node_index = walk % self.start_node_count;
        let nodes = self.schedule.nodes.as_ref();
        (nodes.map_or(node_index, |nodes| nodes.at(node_index) as usize), rng.fork(walk as u64))
    }

    /// Samples the walks at `indices`.
    ///
    /// # Errors
    /// If `indices` is out of range.
    pub fn sample_walks(&self, indices: Range<usize>) -> Result<Walks> {
        if indices.end > self.len() {
            return Err(Error::usage(format!(
                "walk indices {indices:?} are out of range for a stream of {} walks",
                self.len()
            )));
        }
        self.walker()?.sample_range(indices, &|index| self.get_start(index))
    }

    /// Iterates over the walks of `part`, in batches of `batch_size`.
    pub fn batches(&self, part: Part, batch_size: usize) -> impl Iterator<Item = Result<Walks>> {
        let part_range = part.indices(self.len());
        let batch_size = batch_size.max(1);
        part_range.clone().step_by(batch_size).map(move |start| {
            self.sample_walks(start..part_range.end.min(start.saturating_add(batch_size)))
        })
    }
}
