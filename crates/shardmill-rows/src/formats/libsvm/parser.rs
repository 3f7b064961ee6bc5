//! The state of the LibSVM block parser.

use std::ops::Range;

use fearless_simd::Level;
use serde::{Deserialize, Serialize};
use shardmill_text::number::rounding::RoundingCheck;
use shardmill_text::positions::Positions;

/// What every row has, as the first row shows or the options specify.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LibsvmSyntax {
    /// Whether entries are libffm's `field:index:value`.
    pub has_fields: bool,
    pub is_multilabel: bool,
    pub has_weights: bool,
    pub has_qid: bool,
    pub is_unlabeled: bool,
}

pub struct LibsvmParser {
    pub level: Level,
    pub syntax: LibsvmSyntax,
    pub index_base: u8,
    /// If known, a larger index is an error.
    pub feature_count: Option<u64>,
    /// If known, a larger class is an error.
    pub class_count: Option<u64>,
    /// A scan does not need sorted rows.
    pub sorts_rows: bool,
    pub rounding: RoundingCheck,
}

#[derive(Default)]
pub struct LibsvmScratch {
    /// The end of each index. An index without a value ends where its token does.
    pub(super) colons: Positions,
    pub(super) field_colons: Positions,
    /// For each row, from the start of its first entry to the end of its last.
    pub(super) row_spans: Vec<Range<u32>>,
    pub(super) token_starts: Positions,
    pub(super) value_starts: Positions,
    pub(super) ends: Positions,
}

/// How the ends of the entries are found.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EndStrategy {
    /// The fast path assumes that each ends one byte before the next entry's digits. Conversion
    /// then checks every byte, and fails if some token has no colon.
    Inferred,
    Searched,
}
