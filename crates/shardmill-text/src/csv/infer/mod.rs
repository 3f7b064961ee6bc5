//! Infers a file's dialect from its first lines.

#[cfg(test)]
mod cases;
mod dialect;
mod header;
mod sample;
mod separators;

pub use dialect::{InferredDialect, StringColumn, infer_dialect, skip_to_rows};
pub use header::create_header_hints;
pub use sample::{is_comment, is_sample_complete};
pub use separators::infer_decimal;
