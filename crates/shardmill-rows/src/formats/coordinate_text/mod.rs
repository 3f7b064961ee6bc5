//! Text that lists a matrix's entries, possibly in any order: Matrix Market, and SystemDS's
//! `row column value` lines and LibSVM.
//!
//! No byte range of such a file is a range of rows, so every part parses all of it and keeps its
//! own rows.

mod matrix_market;
mod parser;
mod reader;
mod symmetry;
mod writer;

pub use matrix_market::open_matrix_market;
pub use reader::CoordinateReader;
pub use writer::{MatrixMarketWriter, SystemdsTextWriter};
