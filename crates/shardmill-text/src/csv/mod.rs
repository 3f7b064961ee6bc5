//! Delimited text.
//!
//! [`infer_dialect`] finds the delimiter, the decimal separator and the header in a file's first
//! lines, and fails where two interpretations are plausible. A record is one line: a line end
//! inside quotes is an error, since a part that starts there could not detect it.

mod fields;
mod infer;
mod metadata;
mod options;
pub mod split_fields;
mod timestamp;

pub use fields::{Dialect, Field, write_field, write_quoted_field};
pub use infer::{
    InferredDialect, StringColumn, create_header_hints, infer_decimal, infer_dialect, is_comment,
    is_sample_complete, skip_to_rows,
};
pub use metadata::{Column, CsvMetadata, normalize_name};
pub use options::{CsvOptions, parse_separator};
pub use timestamp::{is_missing_timestamp, parse_timestamp};
