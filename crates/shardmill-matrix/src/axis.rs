//! The direction of an aggregate.

use serde::{Deserialize, Serialize};
use shardmill_core::{Error, Result};

/// Which elements are aggregated together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Axis {
    /// The elements of each row: NumPy's `axis=1`.
    Row,
    /// The elements of each column: NumPy's `axis=0`.
    Column,
    /// All elements: NumPy's `axis=None`.
    All,
}

impl Axis {
    /// Converts NumPy's `axis` argument.
    ///
    /// # Errors
    ///
    /// If `number` is not an axis of a 2-D array.
    pub fn from_number(number: Option<i64>) -> Result<Self> {
        match number {
            Some(1 | -1) => Ok(Self::Row),
            Some(0 | -2) => Ok(Self::Column),
            None => Ok(Self::All),
            Some(other) => Err(Error::usage(format!(
                "axis must be 1 (each row), 0 (each column) or None (all elements), not {other}"
            ))),
        }
    }

    /// NumPy's `axis` argument.
    pub fn to_number(self) -> Option<i64> {
        match self {
            Self::Row => Some(1),
            Self::Column => Some(0),
            Self::All => None,
        }
    }

    /// The axis that selects the same elements in the transposed matrix.
    #[must_use]
    pub fn transposed(self) -> Self {
        match self {
            Self::Row => Self::Column,
            Self::Column => Self::Row,
            Self::All => Self::All,
        }
    }

    pub(crate) fn description(self) -> &'static str {
        match self {
            Self::Row => "each row",
            Self::Column => "each column",
            Self::All => "all elements",
        }
    }
}
