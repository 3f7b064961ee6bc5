//! The maximum and the sum of `exp(x - maximum)`, in one pass.
//!
//! Rescaling a running sum whenever the maximum increases would round. Instead a value belongs to
//! the bin of the nearest multiple of 64, and contributes `exp(x - that multiple)` independently of
//! the maximum. Only the top two bins are kept: any other value contributes less than `exp(-64)`
//! relative to the maximum.

use serde::{Deserialize, Serialize};

use super::accumulator::{Accumulator, view_as_lanes};
use super::extended_float::ExtendedFloat;
use super::sum::{ExpansionSum, add_lanes};
use crate::kernels::fold::Fold;
use crate::kernels::lane_sums::{ScannedTile, SumTerm};
use crate::kernels::real::Real;
use crate::kernels::reduce_columns::{Strip, find_lane_extrema};
use crate::statistic::Statistic;
use crate::sweep_kind::SweepKind;

const BIN_WIDTH: f64 = 64.0;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ExponentialSum {
    maximum: f64,
    /// The sums of the maximum's bin and of the one below it.
    bins: [ExpansionSum; 2],
}

#[inline(always)]
fn get_bin_center(value: f64) -> f64 {
    (value / BIN_WIDTH).round_ties_even() * BIN_WIDTH
}

/// The number of bins from `value` up to `maximum`: infinite or NaN unless both are finite.
#[inline(always)]
fn get_bin_distance(maximum: f64, value: f64) -> f64 {
    (get_bin_center(maximum) - get_bin_center(value)) / BIN_WIDTH
}

#[inline(always)]
fn get_contribution(value: f64) -> f64 {
    (value - get_bin_center(value)).exponential()
}

impl ExponentialSum {
    #[inline(always)]
    fn raise_maximum(&mut self, value: f64) {
        let maximum = Fold::Max.select_extreme(self.maximum, value);
        match get_bin_distance(maximum, self.maximum) {
            0.0 => {}
            1.0 => self.bins = [ExpansionSum::default(), std::mem::take(&mut self.bins[0])],
            _ => self.bins = Default::default(),
        }
        self.maximum = maximum;
    }

    #[inline(always)]
    fn add_repeated(&mut self, value: f64, count: f64) {
        self.raise_maximum(value);
        if let distance @ (0.0 | 1.0) = get_bin_distance(self.maximum, value) {
            self.bins[distance as usize].add(count * get_contribution(value));
        }
    }
}

impl Accumulator for ExponentialSum {
    fn new(_: Statistic) -> Self {
        Self { maximum: f64::NEG_INFINITY, bins: Default::default() }
    }

    #[inline(always)]
    fn add(&mut self, _: Statistic, value: f64, _: f64) {
        self.add_repeated(value, 1.0);
    }

    #[inline(always)]
    fn add_zeros(&mut self, _: Statistic, _: f64, count: f64) {
        self.add_repeated(0.0, count);
    }

    fn add_tile<T: Real>(columns: &mut [Self], _: Statistic, tile: Strip<T>, _: f64) {
        let lanes = tile.to_lanes();
        for (lane, maximum) in find_lane_extrema(Fold::Max, lanes).into_iter().enumerate() {
            columns[lane % tile.width].raise_maximum(maximum);
        }
        let maxima = Vec::from_iter(columns.iter().map(|column| column.maximum));
        let maxima = maxima.repeat(lanes.width / tile.width);
        let mut minima = find_lane_extrema(Fold::Min, lanes).into_iter().zip(&maxima);
        let has_two_bins = minima.any(|(min, &max)| get_bin_distance(max, min) != 0.0);
        for bin in 0..=usize::from(has_two_bins) {
            // No value is in a bin whose center is not representable.
            let get_center = |&maximum: &f64| {
                let center = get_bin_center(maximum) - bin as f64 * BIN_WIDTH;
                if get_bin_distance(maximum, center) == bin as f64 { center } else { f64::NAN }
            };
            let terms = lanes.map(
                &Vec::from_iter(maxima.iter().map(get_center)),
                #[inline(always)]
                |value, center| {
                    let contribution = get_contribution(value.into());
                    if get_bin_center(value.into()) == center { contribution } else { 0.0 }
                },
            );
            let scanned = ScannedTile::new(view_as_lanes(&terms, lanes), SumTerm::Value);
            add_lanes(columns, |column| (&mut column.bins[bin], None), SumTerm::Value, &scanned);
        }
    }

    fn merge(&mut self, _: Statistic, other: &Self, _: f64) {
        self.raise_maximum(other.maximum);
        if let distance @ (0.0 | 1.0) = get_bin_distance(self.maximum, other.maximum) {
            for (bin, other_bin) in self.bins[distance as usize..].iter_mut().zip(&other.bins) {
                bin.merge(other_bin);
            }
        }
    }

    fn finish(&self, _: SweepKind, _: f64) -> [ExtendedFloat; 2] {
        let [top_bin, second_bin] = self.bins.each_ref().map(|bin| bin.round().to_f64());
        let sum =
            (top_bin + second_bin * (-BIN_WIDTH).exponential()) / get_contribution(self.maximum);
        [self.maximum.into(), sum.into()]
    }
}
