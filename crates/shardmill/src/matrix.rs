//! Fused matrix sweeps, in memory and from file to file.
//!
//! A matrix file opens as a [`RowSource`](crate::rows::RowSource), whose `x` is the matrix.

pub use shardmill_matrix::*;
pub use shardmill_rows::{
    Format, MatrixWriter, convert_matrix, open_matrix, read_matrix, sweep_file, write_matrix,
};
