//! The state of the CSV block parser.
//!
//! It first locates the fields of all lines in a block (`tokenize`), and then converts them in bulk
//! (`convert`).

use std::ops::Range;
use std::sync::Arc;

use fearless_simd::Level;
use shardmill_core::simd;
use shardmill_text::csv::split_fields::Spans;
use shardmill_text::number::rounding::RoundingCheck;

use super::schema::CsvSchema;
use crate::categories::Categories;
use crate::formats::text::settings::{ParseMode, TextSettings};

pub struct CsvParser {
    pub(super) level: Level,
    pub(super) schema: Arc<CsvSchema>,
    /// The features, as ranges of adjacent columns.
    pub(super) feature_ranges: Vec<Range<usize>>,
    pub(super) mode: ParseMode,
    pub(super) rounding: RoundingCheck,
    /// Parallel to the categorical columns, once their vocabularies are known.
    pub(super) vocabularies: Option<Arc<[Categories]>>,
    pub(super) skip_empty_rows: Option<bool>,
    pub(super) na_values: Vec<String>,
    pub(super) empty_value: Option<f64>,
}

/// The spans of the current line, and those of the block's fields by role.
#[derive(Default)]
pub struct CsvScratch {
    pub(super) line: Spans,
    pub(super) features: Spans,
    pub(super) labels: Spans,
    pub(super) weights: Spans,
}

impl CsvParser {
    pub fn new(
        schema: Arc<CsvSchema>,
        settings: &TextSettings,
        vocabularies: Option<Arc<[Categories]>>,
        mode: ParseMode,
        rounding: RoundingCheck,
    ) -> Self {
        let runs = schema.projection.features.chunk_by(|left, right| left + 1 == *right);
        Self {
            level: simd::get_level(),
            feature_ranges: runs.map(|run| run[0]..run[0] + run.len()).collect(),
            mode,
            rounding,
            vocabularies,
            skip_empty_rows: settings.skip_empty_rows,
            na_values: settings.na_values.clone(),
            empty_value: settings.empty_value.or(schema.metadata.dialect.parse_number(b"")),
            schema,
        }
    }

    pub fn has_categories(&self) -> bool {
        !self.schema.projection.categorical.is_empty()
    }
}
