//! The options that still matter after a text source has been opened.

use serde::{Deserialize, Serialize};
use shardmill_core::DType;
use shardmill_text::csv::{Column, CsvOptions};

/// What parsing needs of the options, and what a `like` data set inherits. A field that is `None`
/// was not passed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TextSettings {
    pub csv: CsvOptions,
    /// Every column that the options refer to.
    pub columns: Vec<Column>,
    pub dtype: Option<DType>,
    pub num_features: Option<u64>,
    pub multilabel: Option<bool>,
    pub sidecars: Option<bool>,
    pub skip_empty_rows: Option<bool>,
    pub is_index_base_passed: bool,
    /// Further spellings of a missing number in CSV.
    pub na_values: Vec<String>,
    /// The value of an empty CSV field, if it is not missing.
    pub empty_value: Option<f64>,
}

/// What a parser's output is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParseMode {
    Rows,
    /// Rows that will be written as text again. They keep the text of integers beyond `f64` and, if
    /// `keeps_timestamps`, of timestamps.
    Conversion {
        keeps_timestamps: bool,
    },
    /// Statistics. Unless it `checks_values`, a parser may skip work that only values need.
    Scan {
        checks_values: bool,
    },
}
