//! Weighted sampling in constant time, with Walker's alias method.

use std::ops::Range;
use std::sync::OnceLock;

use shardmill_core::random::KeyedRng;
use shardmill_core::{Array, Error, Floats, Result, memory, threads, with_floats};

use super::adjacency::CsrAdjacency;
use super::int::{IndexBuffer, IndexInt};
use crate::arrays::copy_array;
use crate::edges::Direction;
use crate::lazy::get_or_try_init;

/// A validated private copy of a feature that is used as weights, and its alias tables.
pub struct EdgeWeights {
    /// The copy, in the feature's original dtype.
    pub frozen: Array,
    pub values: Floats,
    /// For each [`Direction`]: the `entries`, `alias_offsets` and `positive_counts` of an
    /// [`AliasTable`].
    pub tables: [OnceLock<[IndexBuffer; 3]>; 2],
}

/// `[neighbor, alias_neighbor, threshold]`, where `threshold` is the probability of `neighbor` in
/// units of 2^-32. Storing both neighbors saves a cache miss. All three are [`IndexInt::NONE`] if
/// the node has no positive weight.
pub type AliasEntry<W> = [W; 3];

/// The alias tables of all nodes, for one relation in one direction.
#[derive(Clone, Copy)]
pub struct AliasTable<'a, W> {
    /// One entry per edge offset.
    pub entries: &'a [AliasEntry<W>],
    /// The edge offset of each entry's `alias_neighbor`.
    pub alias_offsets: &'a [W],
    /// The number of edges with a positive weight, for each node.
    pub positive_counts: &'a [W],
    edge_ids: &'a [W],
    values: &'a Floats,
}

impl<W: IndexInt> AliasTable<'_, W> {
    pub fn weight(&self, edge_offset: usize) -> f64 {
        self.values.at(self.edge_ids[edge_offset].index())
    }

    /// Samples an edge offset from the `edge_range` of a node that has a positive weight.
    #[inline]
    pub fn sample_edge(&self, edge_range: &Range<usize>, rng: &mut KeyedRng) -> usize {
        let (index, variate) = rng.next_index_and_variate(edge_range.len());
        let edge_offset = edge_range.start + index;
        if (variate as usize) < self.entries[edge_offset][2].index() {
            edge_offset
        } else {
            self.alias_offsets[edge_offset].index()
        }
    }
}

impl EdgeWeights {
    /// Copies and validates `array`. `describe_feature` names it in error messages.
    pub fn new(array: &Array, describe_feature: impl Fn() -> String) -> Result<Self> {
        let invalid_error = |requirement: &str| {
            Error::data(format!("{} must be {requirement}", describe_feature()))
        };
        if array.shape().iter().skip(1).any(|&extent| extent != 1) {
            return Err(invalid_error(&format!("one number per edge, found {array:?}")));
        }
        let frozen = copy_array(array)?;
        let values = match frozen.floats() {
            Some(values) => values,
            None => frozen.to_f64()?.ok_or_else(|| invalid_error("real, found complex"))?.into(),
        };
        let is_invalid = |weight: f64| !(0.0..f64::INFINITY).contains(&weight);
        let invalid_edge =
            with_floats!(&values, values => values.iter().position(|&w| is_invalid(to_f64(w))));
        if let Some(edge) = invalid_edge {
            let weight = values.at(edge);
            return Err(invalid_error(&format!("finite and >= 0, found {weight} for edge {edge}")));
        }
        Ok(Self { frozen, values, tables: Default::default() })
    }

    pub fn frozen(&self) -> &Array {
        &self.frozen
    }

    pub fn table_bytes(&self) -> usize {
        self.tables.iter().filter_map(OnceLock::get).flatten().map(IndexBuffer::byte_count).sum()
    }

    /// Returns the table for `direction`, building it on first use. `adjacency` and `edge_ids` must
    /// be the indexes for that direction.
    pub fn get_alias_table<'a, W: IndexInt>(
        &'a self,
        direction: Direction,
        adjacency: CsrAdjacency<W>,
        edge_ids: &'a [W],
    ) -> Result<AliasTable<'a, W>> {
        let build = || build_alias_table(&self.values, adjacency, edge_ids);
        let [entries, alias_offsets, positive_counts] =
            get_or_try_init(&self.tables[direction as usize], build)?;
        Ok(AliasTable {
            entries: entries.as_slice().as_chunks().0,
            alias_offsets: alias_offsets.as_slice(),
            positive_counts: positive_counts.as_slice(),
            edge_ids,
            values: &self.values,
        })
    }
}

/// Widens `f32` or `f64`, in code that is generic over both.
fn to_f64(value: impl Into<f64>) -> f64 {
    value.into()
}

fn build_alias_table<W: IndexInt>(
    values: &Floats,
    adjacency: CsrAdjacency<W>,
    edge_ids: &[W],
) -> Result<[IndexBuffer; 3]> {
    let mut entries = memory::allocate_zeroed::<AliasEntry<W>>(edge_ids.len())?;
    let mut alias_offsets = memory::allocate_zeroed::<W>(edge_ids.len())?;
    let mut positive_counts = memory::allocate_zeroed::<W>(adjacency.indptr.len() - 1)?;
    let tasks = adjacency.split_into_tasks();
    let edge_counts = tasks.iter().map(|nodes| adjacency.edge_range_of_nodes(nodes).len());
    let outputs = memory::split_mut(&mut entries, edge_counts.clone())
        .into_iter()
        .zip(memory::split_mut(&mut alias_offsets, edge_counts))
        .zip(memory::split_mut(&mut positive_counts, tasks.iter().map(|nodes| nodes.len())));
    threads::for_each_with(
        tasks.iter().zip(outputs),
        <(Vec<f64>, AliasTableBuilder)>::default,
        |(weights, builder), (nodes, ((entries, alias_offsets), positive_counts))| {
            let task_range = adjacency.edge_range_of_nodes(nodes);
            let edges = edge_ids[task_range.clone()].iter().map(|edge| edge.index());
            weights.clear();
            with_floats!(values, values => weights.extend(edges.map(|edge| to_f64(values[edge]))));
            for (node, positive_count) in nodes.clone().zip(positive_counts) {
                let edge_range = adjacency.edge_range(node);
                let neighbors = &adjacency.neighbors[edge_range.clone()];
                let start = edge_range.start - task_range.start;
                let row = &mut weights[start..start + edge_range.len()];
                *positive_count = W::new(row.iter().filter(|&&weight| weight > 0.0).count());
                if positive_count.index() == 0 {
                    entries[start..start + edge_range.len()].fill([W::NONE; 3]);
                    continue;
                }
                builder.build_row(row, |index, alias, threshold| {
                    entries[start + index] =
                        [neighbors[index], neighbors[alias], W::new(threshold as usize)];
                    alias_offsets[start + index] = W::new(edge_range.start + alias);
                });
            }
            Ok(())
        },
    )?;
    Ok([entries.into_flattened(), alias_offsets, positive_counts].map(IndexBuffer::new))
}

/// The two worklists of Vose's algorithm, reused between nodes.
#[derive(Default)]
struct AliasTableBuilder {
    small: Vec<usize>,
    large: Vec<usize>,
}

impl AliasTableBuilder {
    /// Calls `set_entry(index, alias, threshold)` for each weight. At least one must be positive.
    fn build_row(&mut self, weights: &mut [f64], mut set_entry: impl FnMut(usize, usize, u32)) {
        let argmax = (0..weights.len())
            .fold(0, |best, index| if weights[index] > weights[best] { index } else { best });
        // Dividing by the maximum first keeps the sum finite.
        let max_weight = weights[argmax];
        weights.iter_mut().for_each(|weight| *weight /= max_weight);
        let scale = weights.len() as f64 / weights.iter().sum::<f64>();
        for (index, weight) in weights.iter_mut().enumerate() {
            *weight *= scale;
            if *weight < 1.0 { &mut self.small } else { &mut self.large }.push(index);
        }
        while let Some(index) = self.small.pop() {
            // Rounding errors can empty `large` early, but a zero weight still needs an alias.
            let alias = self.large.last().copied().unwrap_or(argmax);
            set_entry(index, alias, (weights[index] * (1_u64 << 32) as f64) as u32);
            weights[alias] -= 1.0 - weights[index];
            if weights[alias] < 1.0 {
                self.small.extend(self.large.pop());
            }
        }
        self.large.drain(..).for_each(|index| set_entry(index, index, u32::MAX));
    }
}
