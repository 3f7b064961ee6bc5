//! Sums, norms and variances, from exact sums of the values and of their squares.

use serde::{Deserialize, Serialize};

use super::accumulator::{Accumulator, replace_nan, view_as_lanes};
use super::extended_float::ExtendedFloat;
use super::long_accumulator::LongAccumulator;
use super::sum::{ExpansionSum, add_lanes};
use crate::aggregate_function::Aggregate;
use crate::kernels::fold::{Fold, two_sum};
use crate::kernels::lane_sums::{ScannedTile, SumTerm};
use crate::kernels::real::Real;
use crate::kernels::reduce_columns::Strip;
use crate::statistic::Statistic;
use crate::sweep_kind::{CONSTANT_TOLERANCE, SweepKind};

#[inline(always)]
pub fn get_term(statistic: Statistic) -> SumTerm {
    match statistic.fold {
        Fold::Magnitudes => SumTerm::Magnitude,
        Fold::Squares => SumTerm::Square,
        _ => SumTerm::Value,
    }
}

impl Accumulator for ExpansionSum {
    const IGNORES_ZEROS: bool = true;

    fn new(_: Statistic) -> Self {
        Self::default()
    }

    #[inline(always)]
    fn add(&mut self, statistic: Statistic, value: f64, _: f64) {
        if !(statistic.skips_nan && value.is_nan()) {
            self.add_term(get_term(statistic), value, None);
        }
    }

    fn add_tile<T: Real>(columns: &mut [Self], statistic: Statistic, tile: Strip<T>, _: f64) {
        let term = get_term(statistic);
        let lanes = tile.to_lanes();
        let mut scanned = ScannedTile::new(lanes, term);
        let values;
        if statistic.skips_nan && !scanned.are_all_finite() {
            values = replace_nan(lanes);
            scanned = ScannedTile::new(view_as_lanes(&values, lanes), term);
        }
        add_lanes(columns, |sum| (sum, None), term, &scanned);
    }

    fn merge(&mut self, _: Statistic, other: &Self, _: f64) {
        self.merge(other);
    }

    #[inline(always)]
    fn finish(&self, kind: SweepKind, count: f64) -> [ExtendedFloat; 2] {
        kind.to_operands(match kind.aggregate() {
            Aggregate::Mean => self.round().divide(count),
            Aggregate::L2 => self.round().sqrt(),
            _ => self.round(),
        })
    }
}

/// The first two moments. They are exact, so the one-pass variance formula has no cancellation
/// error.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Moments {
    values: ExpansionSum,
    squares: ExpansionSum,
    square_errors: ExpansionSum,
    missing_count: u64,
}

impl Accumulator for Moments {
    const IGNORES_ZEROS: bool = true;

    fn new(_: Statistic) -> Self {
        Self::default()
    }

    #[inline(always)]
    fn add(&mut self, statistic: Statistic, value: f64, _: f64) {
        if statistic.skips_nan && value.is_nan() {
            self.missing_count += 1;
        } else {
            self.values.add(value);
            self.squares.add_term(SumTerm::SquareAndError, value, Some(&mut self.square_errors));
        }
    }

    fn add_tile<T: Real>(columns: &mut [Self], statistic: Statistic, tile: Strip<T>, _: f64) {
        let lanes = tile.to_lanes();
        let values;
        let mut scanned = ScannedTile::new(lanes, SumTerm::Value);
        if statistic.skips_nan && !scanned.are_all_finite() {
            let mut missing_counts = vec![0_u64; lanes.width];
            for row in lanes.rows() {
                for (count, &value) in missing_counts.iter_mut().zip(row) {
                    *count += u64::from(value.into().is_nan());
                }
            }
            for (lane, count) in missing_counts.into_iter().enumerate() {
                columns[lane % tile.width].missing_count += count;
            }
            values = replace_nan(lanes);
            scanned = ScannedTile::new(view_as_lanes(&values, lanes), SumTerm::Value);
        }
        add_lanes(columns, |column| (&mut column.values, None), SumTerm::Value, &scanned);
        add_lanes(
            columns,
            |column| (&mut column.squares, Some(&mut column.square_errors)),
            SumTerm::SquareAndError,
            &scanned,
        );
    }

    fn merge(&mut self, _: Statistic, other: &Self, _: f64) {
        self.values.merge(&other.values);
        self.squares.merge(&other.squares);
        self.square_errors.merge(&other.square_errors);
        self.missing_count += other.missing_count;
    }

    fn finish(&self, kind: SweepKind, count: f64) -> [ExtendedFloat; 2] {
        let count = count - self.missing_count as f64;
        let is_sample = kind.aggregate() == Aggregate::SampleVariance && count > 1.0;
        let numerator = self
            .try_round_variance_numerator(count)
            .unwrap_or_else(|| self.round_variance_numerator(count));
        let variance = numerator.divide(count * if is_sample { count - 1.0 } else { count });
        match kind {
            SweepKind::Standardize => {
                let mean = self.values.round().divide(count);
                let deviation = variance.sqrt();
                if deviation.is_zero() || deviation.get_ratio(mean) <= CONSTANT_TOLERANCE {
                    [self.refine_mean(mean, count), 1.0.into()]
                } else {
                    [mean, deviation]
                }
            }
            SweepKind::Binary(_, Aggregate::StandardDeviation) => kind.to_operands(variance.sqrt()),
            _ => kind.to_operands(variance),
        }
    }
}

impl Moments {
    /// `count * Σx² - (Σx)²`, rounded once.
    fn round_variance_numerator(&self, count: f64) -> ExtendedFloat {
        let mut squares = self.squares.to_long_accumulator();
        let values = self.values.to_long_accumulator();
        squares.merge(&self.square_errors.to_long_accumulator());
        let mut numerator = LongAccumulator::default();
        numerator.add_product(&squares, &count.into());
        numerator.add_product(&values.clone().negate(), &values);
        numerator.round()
    }

    /// Like `round_variance_numerator`, in double-double arithmetic. `None` if the error bound does
    /// not determine the rounding.
    #[inline]
    fn try_round_variance_numerator(&self, count: f64) -> Option<ExtendedFloat> {
        let (sum, sum_low) = self.values.to_pair()?;
        let (squares, squares_low) = self.squares.to_pair()?;
        let minuend = count * squares;
        let subtrahend = sum * sum;
        let minuend_low = count.mul_add(squares, -minuend)
            + count * (squares_low + self.square_errors.to_pair()?.0);
        let subtrahend_low = sum.mul_add(sum, -subtrahend) + 2.0 * sum * sum_low;
        let (difference, error) = two_sum(minuend, -subtrahend);
        let low = error + (minuend_low - subtrahend_low);
        let error_bound = minuend * 1e-29;
        let [lower_bound, upper_bound] =
            [difference + (low - error_bound), difference + (low + error_bound)];
        let is_in_range = (1e-200..1e200).contains(&minuend) || minuend == 0.0;
        (is_in_range && lower_bound == upper_bound).then(|| lower_bound.into())
    }

    /// Corrects the two roundings in `mean`, so that a constant column centers to exactly zero.
    fn refine_mean(&self, mean: ExtendedFloat, count: f64) -> ExtendedFloat {
        if mean.is_zero() {
            return mean;
        }
        let estimate = mean.to_f64().clamp(f64::MIN, f64::MAX);
        let mut remainder = self.values.to_long_accumulator();
        remainder.add_product(&(-estimate).into(), &count.into());
        (estimate + remainder.round().divide(count).to_f64()).into()
    }
}
