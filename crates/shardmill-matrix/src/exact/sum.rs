//! A sum without rounding, in 24 bytes unless it needs more than two floats.

use serde::{Deserialize, Serialize};

use super::extended_float::ExtendedFloat;
use super::long_accumulator::LongAccumulator;
use crate::kernels::fold::two_sum;
use crate::kernels::lane_sums::{ScannedTile, SumTerm};
use crate::kernels::real::Real;

/// A floating-point expansion: its value is the exact sum of its three fields.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ExpansionSum {
    high: f64,
    low: f64,
    spill: Option<Box<LongAccumulator>>,
}

impl ExpansionSum {
    #[inline(always)]
    pub fn add(&mut self, term: f64) {
        let (high, error) = two_sum(self.high, term);
        let (low, remainder) = two_sum(self.low, error);
        if remainder != 0.0 {
            if !remainder.is_finite() {
                return self.add_to_spill(term, 0);
            }
            self.add_to_spill(remainder, 0);
        }
        (self.high, self.low) = (high, low);
    }

    /// Adds the term of `value`, and for `SquareAndError` its rounding error to `errors`.
    #[inline(always)]
    pub fn add_term(&mut self, term: SumTerm, value: f64, errors: Option<&mut Self>) {
        if !term.is_quadratic() {
            return self.add(if term == SumTerm::Magnitude { value.abs() } else { value });
        }
        let get_error = |x: f64| x.mul_add(x, -(x * x));
        if (1e-140..1e140).contains(&value.abs()) || value == 0.0 {
            self.add(value * value);
            if let Some(errors) = errors {
                errors.add(get_error(value));
            }
        } else {
            let (fraction, exponent) = libm::frexp(value);
            self.add_to_spill(fraction * fraction, 2 * exponent);
            if let Some(errors) = errors {
                errors.add_to_spill(get_error(fraction), 2 * exponent);
            }
        }
    }

    #[inline(never)]
    fn add_to_spill(&mut self, term: f64, shift: i32) {
        self.spill.get_or_insert_default().add(term, shift);
    }

    pub fn merge(&mut self, other: &Self) {
        self.add(other.high);
        self.add(other.low);
        if let Some(spill) = &other.spill {
            self.spill.get_or_insert_default().merge(spill);
        }
    }

    /// The rounded sum and the exact remainder, if nothing has spilled. They may have overflowed.
    #[inline]
    pub fn to_pair(&self) -> Option<(f64, f64)> {
        self.spill.is_none().then(|| two_sum(self.high, self.low))
    }

    pub fn to_long_accumulator(&self) -> LongAccumulator {
        let mut sum = self.spill.as_deref().cloned().unwrap_or_default();
        sum.add(self.high, 0);
        sum.add(self.low, 0);
        sum
    }

    /// The sum, rounded to the nearest number of 53 bits.
    #[inline]
    pub fn round(&self) -> ExtendedFloat {
        match self.to_pair() {
            Some((sum, _)) if sum.is_finite() => sum.into(),
            _ => self.to_long_accumulator().round(),
        }
    }
}

/// Adds the terms of lane `i` to the sums that `get_sums` selects from `columns[i %
/// columns.len()]`. The second sum is for the errors of `SquareAndError`.
pub fn add_lanes<T: Real, A>(
    columns: &mut [A],
    get_sums: impl Fn(&mut A) -> (&mut ExpansionSum, Option<&mut ExpansionSum>),
    term: SumTerm,
    tile: &ScannedTile<T>,
) {
    let mut column_index = 0;
    tile.sum(term, |lane, addends| {
        let (sum, mut errors) = get_sums(&mut columns[column_index]);
        let values = || tile.lanes.column(lane).map(Into::<f64>::into);
        if let Some(mut addends) = addends {
            if let Some(errors) = errors.filter(|_| T::NEEDS_COMPENSATION) {
                let error_addends = addends.split_off(addends.len() / 2..).unwrap_or_default();
                error_addends.iter().for_each(|&addend| errors.add(addend));
            }
            addends.iter().for_each(|&addend| sum.add(addend));
        } else if !tile.is_finite(lane) && values().any(f64::is_nan) {
            sum.add(f64::NAN);
        } else {
            values().for_each(|value| sum.add_term(term, value, errors.as_deref_mut()));
        }
        column_index = if column_index + 1 == columns.len() { 0 } else { column_index + 1 };
    });
}
