//! Reads named arrays: a tensor file, or the labels of a graph file.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use shardmill_core::{Array, Error, Result};
use shardmill_io::InputFile;
use shardmill_io::detect::FileType;

use super::file_type::validate_file_type;
use crate::feature::{Feature, Features};
use crate::stored::{HeaderCursor, LazyArray, MIN_NAMED_ARRAY_BYTES};

/// Named arrays: the content of a tensor file, or the labels of a graph file.
pub type Tensors = BTreeMap<String, Array>;

/// Parses the headers of a tensor file. Each array is read on first access.
///
/// # Errors
/// If `file` cannot be read, is not a tensor file or is corrupt.
pub fn open_tensors(file: InputFile) -> Result<Features> {
    // The magic number and a count, which the list of arrays repeats.
    const PREFIX_BYTES: u64 = 16;
    validate_file_type(&file, FileType::DglTensors)?;
    let range = PREFIX_BYTES..file.size();
    parse_named_arrays(&file.into(), range)
}

/// Reads all arrays of a tensor file.
///
/// # Errors
/// If `path` cannot be read, is not a tensor file or is corrupt.
pub fn load_tensors(path: impl AsRef<Path>) -> Result<Tensors> {
    let tensors = open_tensors(InputFile::open(path)?)?;
    tensors.iter().map(|(name, tensor)| Ok((name.into(), tensor.read()?.clone()))).collect()
}

/// Parses the headers of the list of named arrays that fills `range`.
pub(super) fn parse_named_arrays(file: &Arc<InputFile>, range: Range<u64>) -> Result<Features> {
    let mut cursor = HeaderCursor::new(file, range);
    let mut name = Arc::default();
    let mut entries = Vec::new();
    for _ in 0..cursor.read_list_len(MIN_NAMED_ARRAY_BYTES)? {
        cursor.read_name(&mut name)?;
        entries.push((name.clone(), cursor.read_tensor_header()?));
    }
    cursor.expect_end()?;
    // In sorted order, each insertion below is an append.
    entries.sort_by(|(first, _), (second, _)| first.cmp(second));
    let mut arrays = Features::default();
    for (name, header) in entries {
        let offset = header.offset;
        if !arrays
            .insert(name.clone(), Feature::from_lazy(LazyArray::new(file.clone(), &name, header)))
        {
            let message = format!("duplicate array name {name:?}");
            return Err(Error::data(message).in_file(file.path()).at_offset(offset));
        }
    }
    Ok(arrays)
}
