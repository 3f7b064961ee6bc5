//! HDF5 access. libhdf5 parses a file's structure, but it holds a global lock, so the data of
//! common layouts is read and decoded outside it, on all threads.

mod attributes;
mod dataset;
mod file;
mod filters;
mod links;
mod storage;
mod szip;

pub use attributes::{read_number, read_numbers, read_string};
pub use dataset::{ChunkBuffers, DatasetReader, MAX_DEFLATE_RATIO};
pub use file::{Hdf5ResultExt, open_file};
pub use hdf5_metno::{File, Group};
pub use links::{list_linked_files, list_virtual_sources, query_required_file};
pub use storage::get_dtype;
