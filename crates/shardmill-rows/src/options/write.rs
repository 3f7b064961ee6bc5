//! Options for writing.

use crate::format::Format;

/// How to write rows or a matrix.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct WriteOptions {
    /// By default, the format that the suffix names.
    pub format: Option<Format>,
    /// Whether LibSVM and libffm indices start at 1.
    pub is_one_based: bool,
    /// The number of rows that will be written, if known. `.npy` needs it to write to a pipe.
    pub row_count: Option<usize>,
    /// Makes the file one part of a SystemDS directory, starting at this row. See
    /// [`write_systemds_metadata`](crate::write_systemds_metadata).
    pub first_row: Option<usize>,
    /// Whether NaN in dense CSV rows is an empty field instead of `NaN`.
    pub(crate) omits_nan: bool,
}
