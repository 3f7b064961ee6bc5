//! Divides text files among workers without communication.
//!
//! The stored bytes of all files are concatenated and split into equal ranges. A split point inside
//! a compressed file moves to the nearer end of that file.

use std::ops::Range;

use shardmill_core::{Error, Part, Result};

use crate::text_file::TextFile;

/// The point before the first line of a file that starts at or after an offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SplitPoint {
    /// The index of the file.
    pub file_index: usize,
    /// The offset in its text. It is always 0 in a compressed file.
    pub offset: u64,
}

impl SplitPoint {
    /// The point before the first line of a file.
    pub fn before_file(file_index: usize) -> Self {
        Self { file_index, offset: 0 }
    }
}

/// Where `part` starts and ends.
///
/// # Errors
/// A usage error if there are several parts and a file is a pipe.
pub fn split_by_bytes(files: &[TextFile], part: Part) -> Result<Range<SplitPoint>> {
    if let Some(pipe) = files.iter().find(|file| file.is_pipe() && part.count() > 1) {
        let path = pipe.path();
        return Err(Error::usage(format!("{path:?} is a pipe, which cannot be read in parts")));
    }
    let bytes = part.range(files.iter().map(TextFile::stored_size).sum());
    let start = match part.index() {
        0 => SplitPoint::before_file(0),
        _ => find_split_point(files, bytes.start),
    };
    let end = if part.index() + 1 == part.count() {
        SplitPoint::before_file(files.len())
    } else {
        find_split_point(files, bytes.end)
    };
    Ok(start..end)
}

fn find_split_point(files: &[TextFile], mut offset: u64) -> SplitPoint {
    for (file_index, file) in files.iter().enumerate() {
        let size = file.stored_size();
        if offset < size {
            return match file.splittable_range() {
                Some(text) if offset > text.start => SplitPoint { file_index, offset },
                None if 2 * offset + 1 >= size => SplitPoint::before_file(file_index + 1),
                _ => SplitPoint::before_file(file_index),
            };
        }
        offset -= size;
    }
    SplitPoint::before_file(files.len())
}

/// The indices of the files that lie at least partly between two split points.
pub fn get_file_range(points: &Range<SplitPoint>) -> Range<usize> {
    if points.is_empty() {
        return 0..0;
    }
    points.start.file_index..points.end.file_index + usize::from(points.end.offset > 0)
}
