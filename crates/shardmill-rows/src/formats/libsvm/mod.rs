//! LibSVM and libffm text as sparse rows.
//!
//! Only a line's label, weight and qid are read byte by byte. For the rest, the parser records the
//! offsets of the colons, and converts the entries of the entire block at once.

mod detect;
mod entries;
mod labels;
mod parser;
#[cfg(test)]
mod tests;
mod tokenize;
mod tokens;

pub use detect::{KnownSyntax, could_be_table, has_entries, infer_syntax};
pub use parser::{LibsvmParser, LibsvmScratch, LibsvmSyntax};
