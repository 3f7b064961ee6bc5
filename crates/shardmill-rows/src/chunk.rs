//! The rows of one block of text, between a parser and a batch or a scan.

use serde::{Deserialize, Serialize};
use shardmill_core::{Result, memory};
use shardmill_text::Block;
use shardmill_text::lines::LinePosition;

use crate::categories::OutputColumn;

/// The ranges of the indices, classes and query ids in some rows, from which a schema is resolved.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct ValueBounds {
    /// The number of columns that the indices need, with the parser's index base.
    pub feature_count: u64,
    pub has_index_zero: bool,
    pub class_count: u64,
    pub has_negative_qid: bool,
    pub has_qid_above_i64: bool,
}

impl ValueBounds {
    pub fn merge(&mut self, other: Self) {
        self.feature_count = self.feature_count.max(other.feature_count);
        self.has_index_zero |= other.has_index_zero;
        self.class_count = self.class_count.max(other.class_count);
        self.has_negative_qid |= other.has_negative_qid;
        self.has_qid_above_i64 |= other.has_qid_above_i64;
    }
}

/// The start of consecutive rows of one query.
#[derive(Clone, Copy)]
pub struct QueryRun {
    pub id: i128,
    pub first_row: usize,
    pub position: LinePosition,
}

/// The text of a CSV field whose `f64` value would not reproduce it.
#[derive(Clone, Debug, PartialEq)]
pub struct VerbatimField {
    pub row: usize,
    pub column: OutputColumn,
    pub text: Box<str>,
}

/// Column indices or row offsets, in 32 bits while they fit.
pub enum IndexVec {
    Narrow(Vec<i32>),
    Wide(Vec<i64>),
}

impl Default for IndexVec {
    fn default() -> Self {
        Self::Narrow(Vec::new())
    }
}

impl IndexVec {
    pub fn widen(&mut self) -> Result<&mut Vec<i64>> {
        if let Self::Narrow(narrow) = self {
            let mut wide = memory::with_capacity(narrow.len())?;
            wide.extend(narrow.iter().copied().map(i64::from));
            *self = Self::Wide(wide);
        }
        let Self::Wide(wide) = self else { unreachable!("widened above") };
        Ok(wide)
    }
}

#[derive(Default)]
pub struct Chunk<F> {
    pub file_index: usize,
    /// The size of the block.
    pub text_bytes: usize,
    pub start: LinePosition,
    pub row_count: usize,
    pub entry_count: usize,
    pub values: Vec<F>,
    /// For sparse rows, the offset of each row's first entry, followed by the number of entries.
    pub offsets: Vec<u32>,
    pub indices: IndexVec,
    pub fields: Vec<i32>,
    pub labels: Vec<f64>,
    /// For multilabel rows, the offsets into `classes`.
    pub class_offsets: Vec<u32>,
    pub classes: Vec<i32>,
    pub weights: Vec<f64>,
    pub margins: Vec<f64>,
    pub queries: Vec<QueryRun>,
    /// For each categorical column, the categories that this chunk's local codes index.
    pub categories: Vec<Vec<String>>,
    /// In row order. Only a conversion requests these.
    pub verbatim_fields: Vec<VerbatimField>,
    pub bounds: ValueBounds,
    /// The number of rows that earlier batches consumed. `None` until the chunk is first delivered.
    pub consumed_row_count: Option<usize>,
}

impl<F> Chunk<F> {
    /// Empties the chunk for `block`. Vectors that a kernel overwrites keep their length, so that
    /// it need not zero them first.
    pub fn reset(&mut self, block: &Block) {
        self.file_index = block.file_index();
        self.text_bytes = block.end() - block.start();
        self.start = block.track_positions()(block.start());
        self.row_count = 0;
        self.offsets.clear();
        self.fields.clear();
        self.labels.clear();
        self.class_offsets.clear();
        self.classes.clear();
        self.weights.clear();
        self.margins.clear();
        self.queries.clear();
        self.categories.clear();
        self.verbatim_fields.clear();
        self.bounds = ValueBounds::default();
        self.consumed_row_count = None;
    }

    /// Records that the next row belongs to query `id`. `get_position` is called if it starts a run.
    #[inline]
    pub fn set_next_qid(&mut self, id: i128, get_position: impl FnOnce() -> LinePosition) {
        if self.queries.last().is_none_or(|last| last.id != id) {
            self.queries.push(QueryRun { id, first_row: self.row_count, position: get_position() });
            self.bounds.has_negative_qid |= id < 0;
            self.bounds.has_qid_above_i64 |= id > i64::MAX.into();
        }
    }

    /// The id and the number of rows of each query run.
    pub fn iter_query_sizes(&self) -> impl Iterator<Item = (i128, usize)> {
        let ends = self.queries.iter().skip(1).map(|next| next.first_row).chain([self.row_count]);
        self.queries.iter().zip(ends).map(|(query, end)| (query.id, end - query.first_row))
    }
}
