//! The quantities that are accumulated to compute an aggregate.

use serde::{Deserialize, Serialize};

use crate::kernels::fold::Fold;

/// A fold, and optionally a second quantity that depends on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Statistic {
    pub fold: Fold,
    pub extra: ExtraStatistic,
    /// Whether NaN is skipped as a missing value, instead of making the result NaN.
    pub skips_nan: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ExtraStatistic {
    None,
    /// With a sum: the sum of squared deviations from the mean.
    SquaredDeviations,
    /// With an extremum: the index of its first occurrence.
    FirstIndex,
    /// With an extremum: the index of its last occurrence.
    LastIndex,
    /// With a maximum: the sum of `exp(x - maximum)`.
    Exponentials,
}

impl Statistic {
    pub fn new(fold: Fold, extra: ExtraStatistic) -> Self {
        Self { fold, extra, skips_nan: false }
    }
}

impl ExtraStatistic {
    pub fn is_index(self) -> bool {
        matches!(self, Self::FirstIndex | Self::LastIndex)
    }
}
