//! Minima and maxima, with the index of the first or last occurrence.

use serde::{Deserialize, Serialize};

use super::accumulator::{Accumulator, replace_nan, view_as_lanes};
use super::extended_float::ExtendedFloat;
use crate::aggregate_function::Aggregate;
use crate::kernels::find::{find_index, is_equal_or_both_nan};
use crate::kernels::real::Real;
use crate::kernels::reduce_columns::{Strip, find_lane_extrema};
use crate::kernels::simd::vectorized;
use crate::statistic::{ExtraStatistic, Statistic};
use crate::sweep_kind::SweepKind;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Extremum {
    value: f64,
    pub index: f64,
}

impl Accumulator for Extremum {
    fn new(statistic: Statistic) -> Self {
        let index = if statistic.extra == ExtraStatistic::LastIndex {
            f64::NEG_INFINITY
        } else {
            f64::INFINITY
        };
        Self { value: statistic.fold.identity(), index }
    }

    #[inline(always)]
    fn add(&mut self, statistic: Statistic, value: f64, index: f64) {
        if statistic.skips_nan && value.is_nan() {
            return;
        }
        let value = statistic.fold.term(value, 0.0);
        let extremum = statistic.fold.select_extreme(self.value, value);
        if statistic.extra.is_index() && is_equal_or_both_nan(value, extremum) {
            let wins_tie = (index > self.index) == (statistic.extra == ExtraStatistic::LastIndex);
            if wins_tie || !is_equal_or_both_nan(self.value, extremum) {
                self.index = index;
            }
        }
        self.value = extremum;
    }

    #[inline(always)]
    fn add_zeros(&mut self, statistic: Statistic, first_index: f64, count: f64) {
        let offset = if statistic.extra == ExtraStatistic::LastIndex { count - 1.0 } else { 0.0 };
        self.add(statistic, 0.0, first_index + offset);
    }

    fn add_tile<T: Real>(
        columns: &mut [Self],
        statistic: Statistic,
        tile: Strip<T>,
        first_index: f64,
    ) {
        let fold = statistic.fold;
        let lanes = tile.to_lanes();
        let mut extrema = find_lane_extrema(fold, lanes);
        if statistic.skips_nan && extrema.iter().any(|extremum| extremum.is_nan()) {
            // `MaxMagnitude` is the only fold here that skips NaN, and an extra zero cannot change
            // it.
            extrema = find_lane_extrema(fold, view_as_lanes(&replace_nan(lanes), lanes));
        }
        for lane in (tile.width..lanes.width).rev() {
            let target = lane - tile.width;
            extrema[target] = fold.select_extreme(extrema[target], extrema[lane]);
        }
        let is_last = statistic.extra == ExtraStatistic::LastIndex;
        let mut indices = vec![-1.0; tile.width];
        if statistic.extra.is_index() && tile.stride == 1 {
            indices[0] = vectorized!(_ => find_index(tile.values, extrema[0], is_last)) as f64;
        } else if statistic.extra.is_index() {
            vectorized!(_ => for (row_index, row) in tile.rows().enumerate() {
                for ((index, &extremum), &value) in indices.iter_mut().zip(&extrema).zip(row) {
                    let is_match = (is_last | (*index < 0.0))
                        & is_equal_or_both_nan(value.into(), extremum);
                    *index = if is_match { row_index as f64 } else { *index };
                }
            });
        }
        for ((column, extremum), index) in columns.iter_mut().zip(extrema).zip(indices) {
            column.add(statistic, extremum, first_index + index);
        }
    }

    fn merge(&mut self, statistic: Statistic, other: &Self, index_offset: f64) {
        self.add(statistic, other.value, other.index + index_offset);
    }

    fn finish(&self, kind: SweepKind, _: f64) -> [ExtendedFloat; 2] {
        let index = if self.index.is_finite() { self.index } else { 0.0 };
        kind.to_operands(ExtendedFloat::from(match kind.aggregate() {
            Aggregate::ArgMin | Aggregate::ArgMax => index,
            Aggregate::IndexMin | Aggregate::IndexMax => index + 1.0,
            _ => self.value,
        }))
    }
}
