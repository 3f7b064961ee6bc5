//! The size of a tile, and the positions of its rows.

/// Three buffers of this size (elements, operands and results) fit the L1 cache together.
pub const TILE_BYTES: usize = 4096;

/// The offsets of a tile's rows within its values.
#[derive(Clone, Copy)]
pub enum RowBounds<'a> {
    /// Each row has this many values.
    Uniform(usize),
    /// Row `r` is `offsets[r]..offsets[r + 1]`.
    Ragged(&'a [usize]),
}

impl RowBounds<'_> {
    #[inline(always)]
    pub fn get_row<T>(self, values: &[T], row: usize) -> &[T] {
        match self {
            Self::Uniform(row_length) => &values[row * row_length..][..row_length],
            Self::Ragged(offsets) => &values[offsets[row]..offsets[row + 1]],
        }
    }
}
