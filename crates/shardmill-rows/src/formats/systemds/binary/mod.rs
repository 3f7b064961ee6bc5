//! SystemDS's binary format: a Hadoop sequence file with one record for each block of the matrix.
//!
//! A band is the rows that one row of blocks covers.

mod index;
mod layout;
mod read;
mod write;

pub use read::BlockReader;
pub use write::BlockWriter;
