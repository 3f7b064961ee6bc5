//! Products, as fixed-point sums of logarithms.
//!
//! A logarithm has about 64 correct bits, so this is more accurate than repeated multiplication.

use serde::{Deserialize, Serialize};

use super::accumulator::Accumulator;
use super::extended_float::ExtendedFloat;
use crate::kernels::power::{LOG_UNIT, compute_exp, decompose_factor};
use crate::kernels::real::Real;
use crate::kernels::reduce_columns::{Strip, multiply_lanes};
use crate::statistic::Statistic;
use crate::sweep_kind::SweepKind;

/// ln 2 in units of `2^-80`.
const LN_2: i128 = 0xB172_17F7_D1CF_79AB_C9E4;

/// `sign * 2^exponent * exp(logarithm / 2^80)`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Product {
    /// ±1, or the IEEE product's zero, infinity or NaN.
    sign: f64,
    exponent: i64,
    logarithm: i128,
}

impl Product {
    #[inline(always)]
    fn multiply(&mut self, [sign, exponent, high, low]: [f64; 4]) {
        self.sign *= sign;
        self.exponent += exponent as i64;
        self.logarithm += (i128::from(high as i64) << LOG_UNIT.ilog2()) + i128::from(low as i64);
    }
}

impl Accumulator for Product {
    fn new(_: Statistic) -> Self {
        Self { sign: 1.0, exponent: 0, logarithm: 0 }
    }

    #[inline(always)]
    fn add(&mut self, _: Statistic, value: f64, _: f64) {
        self.multiply(decompose_factor(value));
    }

    fn add_zeros(&mut self, _: Statistic, _: f64, _: f64) {
        self.sign *= 0.0;
    }

    fn add_tile<T: Real>(columns: &mut [Self], _: Statistic, tile: Strip<T>, _: f64) {
        for (lane, factor) in multiply_lanes(tile.to_lanes()).into_iter().enumerate() {
            columns[lane % tile.width].multiply(factor);
        }
    }

    fn merge(&mut self, _: Statistic, other: &Self, _: f64) {
        self.sign *= other.sign;
        self.exponent += other.exponent;
        self.logarithm += other.logarithm;
    }

    fn finish(&self, kind: SweepKind, _: f64) -> [ExtendedFloat; 2] {
        let extra_exponent = (self.logarithm + LN_2 / 2).div_euclid(LN_2);
        let remainder = self.logarithm - extra_exponent * LN_2;
        let high = remainder as f64;
        let unit = (LOG_UNIT as f64) * (LOG_UNIT as f64);
        let mantissa = compute_exp(high / unit, (remainder - high as i128) as f64 / unit);
        let exponent = (i128::from(self.exponent) + extra_exponent).clamp(-1 << 20, 1 << 20);
        kind.to_operands(ExtendedFloat::new(self.sign * mantissa, exponent as i32))
    }
}
