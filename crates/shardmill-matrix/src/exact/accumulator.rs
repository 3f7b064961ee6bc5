//! The interface that all column accumulators implement.

use super::extended_float::ExtendedFloat;
use crate::kernels::real::Real;
use crate::kernels::reduce_columns::{STRIP_WIDTH, Strip};
use crate::statistic::Statistic;
use crate::sweep_kind::SweepKind;

/// The state of one column's statistic. An index is a value's position in that column.
pub trait Accumulator: Clone + Send + Sync {
    /// Whether a zero leaves the state unchanged, so that implicit zeros can be skipped.
    const IGNORES_ZEROS: bool = false;

    fn new(statistic: Statistic) -> Self;

    fn add(&mut self, statistic: Statistic, value: f64, index: f64);

    /// Adds the `count > 0` zeros that start at `first_index`.
    fn add_zeros(&mut self, _statistic: Statistic, _first_index: f64, _count: f64) {}

    /// Adds each column of `tile`, whose first row has `first_index`, to its accumulator.
    fn add_tile<T: Real>(
        columns: &mut [Self],
        statistic: Statistic,
        tile: Strip<T>,
        first_index: f64,
    );

    /// Adds the values of `other`, with `index_offset` added to their indices.
    fn merge(&mut self, statistic: Statistic, other: &Self, index_offset: f64);

    /// The operands of `kind`'s two steps, after `count` values.
    fn finish(&self, kind: SweepKind, count: f64) -> [ExtendedFloat; 2];
}

/// A contiguous copy of `lanes` with zero in place of each NaN.
pub fn replace_nan<T: Real>(lanes: Strip<T>) -> Vec<T> {
    lanes.map(
        &[(); STRIP_WIDTH],
        #[inline(always)]
        |value, ()| if value.into().is_nan() { T::default() } else { value },
    )
}

/// The lanes whose values [`Strip::map`] copied from `source`.
pub fn view_as_lanes<'a, T: Real, U>(values: &'a [U], source: Strip<T>) -> Strip<'a, U> {
    Strip { values, width: source.width, stride: source.width }
}
