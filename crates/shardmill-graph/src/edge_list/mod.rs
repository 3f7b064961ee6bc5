//! Graphs as delimited text, with one line per edge and one or more files per relation.

mod columns;
mod file_name;
mod node_ids;
mod omitted;
mod options;
mod read;
#[cfg(test)]
mod tests;
mod write;

pub use file_name::parse_relation_file_name;
pub use omitted::OmittedData;
pub use options::{EdgeList, EdgeListOptions};
pub use read::read_edge_lists;
pub use write::{write_edge_list, write_edge_lists};
