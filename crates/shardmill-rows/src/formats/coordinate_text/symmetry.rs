//! The symmetries that let a Matrix Market file omit entries.

use serde::{Deserialize, Serialize};
use shardmill_matrix::coordinates::CooEntry;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Symmetry {
    General,
    Symmetric,
    Skew,
}

impl Symmetry {
    /// The entry across the diagonal that the file omits.
    #[inline]
    pub fn mirror(self, CooEntry { row, column, value }: CooEntry) -> Option<CooEntry> {
        let value = if self == Self::Skew { -value } else { value };
        (self != Self::General && row != column).then_some(CooEntry::new(column, row, value))
    }

    /// The rows and columns of the elements that a dense file lists, in its order.
    pub fn iter_stored_positions(
        self,
        (row_count, column_count): (usize, usize),
    ) -> impl Iterator<Item = (usize, usize)> {
        (0..if row_count == 0 { 0 } else { column_count }).flat_map(move |column| {
            let first_row = match self {
                Self::General => 0,
                Self::Symmetric => column,
                Self::Skew => column + 1,
            };
            (first_row..row_count).map(move |row| (row, column))
        })
    }

    /// The number of elements that a dense file lists.
    pub fn count_stored(self, row_count: u64, column_count: u64) -> u64 {
        match self {
            Self::General => row_count.saturating_mul(column_count),
            Self::Symmetric => row_count.saturating_mul(row_count + 1) / 2,
            Self::Skew => row_count.saturating_mul(row_count.saturating_sub(1)) / 2,
        }
    }
}
