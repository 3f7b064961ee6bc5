//! The layout of a record: its length, its key's length, the block's row and column from 1, the
//! block's extents, its [`kind`] and its elements. All numbers are big-endian.

pub const PACKAGE: &str = "org.apache.sysds.runtime.matrix.data";
/// The same package before SystemML was renamed, and before it moved to Apache.
pub const OLDER_PACKAGES: [&str; 2] =
    ["org.apache.sysml.runtime.matrix.data", "com.ibm.bi.dml.runtime.matrix.data"];
pub const CLASS_NAMES: [&str; 2] = ["MatrixIndexes", "MatrixBlock"];
pub const KEY_BYTES: usize = 16;
/// The bytes from the start of a record to its elements.
pub const RECORD_HEADER_BYTES: usize = 8 + KEY_BYTES + 9;
/// A record length that introduces the file's sync marker, by which a reader finds a record from
/// mid-file.
pub const SYNC_ESCAPE: u32 = u32::MAX;
pub const SYNC_MARKER_BYTES: usize = 16;

pub mod kind {
    pub const EMPTY: u8 = 0;
    /// A count, then each entry's row, column (unless there is only one) and value.
    pub const ULTRA_SPARSE: u8 = 1;
    /// A count, then for each row a count, and its entries' columns and values.
    pub const SPARSE: u8 = 2;
    pub const DENSE: u8 = 3;
}

/// SystemDS's rule for storing a matrix or a block as sparse: under 40% nonzeros.
pub fn is_sparse(nonzeros: u64, (rows, columns): (usize, usize)) -> bool {
    (nonzeros as f64) < 0.4 * rows as f64 * columns as f64
}

/// Reads big-endian numbers from the front of a slice.
pub struct ByteCursor<'a>(pub &'a [u8]);

impl<'a> ByteCursor<'a> {
    pub fn read_bytes(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    #[inline]
    pub fn read_array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (&first, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(first)
    }

    #[inline]
    pub fn read_u32(&mut self) -> Option<usize> {
        self.read_array().map(|bytes| u32::from_be_bytes(bytes) as usize)
    }

    #[inline]
    pub fn read_u64(&mut self) -> Option<u64> {
        self.read_array().map(u64::from_be_bytes)
    }

    /// Reads the number of entries, for the kinds of block that store it.
    pub fn read_entry_count(&mut self, kind: u8, (rows, columns): (usize, usize)) -> Option<u64> {
        match kind {
            kind::EMPTY => Some(0),
            kind::DENSE => Some((rows * columns) as u64),
            kind::SPARSE if rows * columns > i32::MAX as usize => self.read_u64(),
            _ => self.read_u32().map(|count| count as u64),
        }
    }
}
