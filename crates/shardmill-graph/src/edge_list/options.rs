//! The inputs and options of `read_edge_lists`.

use std::path::PathBuf;

use shardmill_text::csv::{Column, CsvOptions};

/// A file of edges. The files of one relation are concatenated in order.
#[derive(Clone, Debug)]
pub struct EdgeList {
    /// The source type, name and destination type.
    pub relation: [String; 3],
    /// A file of delimited text, which may be compressed.
    pub path: PathBuf,
}

/// The options for reading edge lists.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct EdgeListOptions {
    /// The delimiter, the header and other options of the text dialect.
    pub table: CsvOptions,
    /// The source column, the destination column, then any feature columns.
    ///
    /// Defaults to all columns in order, unless the header has conventional endpoint names such as
    /// `source` and `target`. Features are named by the header; without one, the first is `weight`.
    pub use_columns: Option<Vec<Column>>,
    /// The columns to ignore.
    pub drop_columns: Vec<Column>,
    /// The column to store as the feature `weight`.
    pub weight_column: Option<Column>,
    /// Whether features are `float32` instead of `float64`.
    pub use_float32: bool,
    /// Whether to renumber the nodes even if their ids are usable as node indices.
    pub renumber: bool,
}
