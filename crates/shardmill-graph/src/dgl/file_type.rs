//! Rejects a file of the wrong type, and says how to read it instead.

use shardmill_core::{Error, Result};
use shardmill_io::InputFile;
use shardmill_io::detect::FileType;

/// Fails unless `file` is of the `expected` type, which is one of DGL's two.
pub fn validate_file_type(file: &InputFile, expected: FileType) -> Result<()> {
    let message = match FileType::detect(file)? {
        Some(found) if found == expected => return Ok(()),
        Some(FileType::DglGraphs) => "expected a tensor file, found a graph file; use load_graphs",
        Some(FileType::DglTensors) => {
            "expected a graph file, found a tensor file; use load_tensors"
        }
        Some(FileType::Pickle) => {
            "this is a Python pickle (from pickle.dump or torch.save), which is never loaded \
             because it can execute arbitrary code. If you trust it and it contains graphs, load \
             it where DGL is installed and write them with dgl.save_graphs"
        }
        _ => {
            "expected the magic number of DGL's save_graphs or save_tensors; \
             `shardmill convert` creates a graph file from an edge list"
        }
    };
    Err(Error::data(message).in_file(file.path()).at_offset(0))
}
