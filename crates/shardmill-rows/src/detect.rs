//! Chooses the reader for a source: one of the matrix formats, or text.

use std::path::Path;

use shardmill_core::Result;
use shardmill_io::Location;
use shardmill_io::detect::FileType;

use crate::format::Format;
use crate::formats::systemds::SystemdsMetadata;
use crate::options::{OpenMode, ReadOptions};

/// The format that the magic number or the `.mtd` file of `path` shows. `None` for CSV and LibSVM
/// text, which have neither.
///
/// # Errors
/// If the file cannot be read, or its `.mtd` file is malformed.
pub fn detect_matrix_format(path: impl AsRef<Path>) -> Result<Option<Format>> {
    let location = Location::new(path);
    if let Some(format) = detect_by_content(&location)? {
        return Ok(Some(format));
    }
    if let Some(metadata) = SystemdsMetadata::read_if_present(&location)? {
        return Ok(Some(metadata.format));
    }
    // The reader that the suffix names can report that the file is corrupt or has no metadata.
    let candidates = [Format::Npy, Format::Npz, Format::MatrixMarket, Format::SystemdsText];
    Ok(Format::from_suffix(location.as_path()).filter(|format| candidates.contains(format)))
}

fn detect_by_content(location: &Location) -> Result<Option<Format>> {
    Ok(match FileType::detect_at(location)? {
        Some(FileType::Npy) => Some(Format::Npy),
        Some(FileType::Zip) => Some(Format::Npz),
        Some(FileType::SequenceFile) => Some(Format::SystemdsBinary),
        Some(FileType::MatrixMarket) => Some(Format::MatrixMarket),
        _ => None,
    })
}

/// The matrix format in which to open `path`. `None` selects the text reader.
pub fn choose_matrix_format(
    path: &Path,
    options: &ReadOptions,
    mode: OpenMode,
) -> Result<Option<Format>> {
    if let Some(format) = options.format.filter(|format| format.is_matrix_only()) {
        return Ok(Some(format));
    }
    if mode == OpenMode::Matrix {
        return detect_matrix_format(path);
    }
    // Rows are text unless the suffix and the content agree. SystemDS's CSV and LibSVM files are
    // also valid text, with labels and missing values.
    let named = Format::from_suffix(path).filter(|format| format.is_matrix_only());
    if named.is_none() || options.format.is_some() {
        return Ok(None);
    }
    Ok(detect_by_content(&Location::new(path))?.filter(|&format| Some(format) == named))
}
