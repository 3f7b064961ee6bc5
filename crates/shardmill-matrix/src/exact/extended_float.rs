//! A float with an unbounded exponent, so that no intermediate result overflows or underflows.

use serde::{Deserialize, Serialize};

/// `value * 2^exponent`. Equal numbers have equal fields: the exponent is 0 for magnitudes within
/// `2^±500`, and otherwise even, with `value` in `[0.5, 2)`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ExtendedFloat {
    value: f64,
    exponent: i32,
}

const UNSCALED_LIMIT: i32 = 500;

impl ExtendedFloat {
    pub fn new(value: f64, exponent: i32) -> Self {
        if value == 0.0 || !value.is_finite() {
            // The sign and payload of a NaN depend on the order of operations.
            return Self { value: if value.is_nan() { f64::NAN } else { value }, exponent: 0 };
        }
        let (fraction, value_exponent) = libm::frexp(value);
        let total_exponent = exponent + value_exponent;
        let exponent = if total_exponent.abs() <= UNSCALED_LIMIT { 0 } else { total_exponent & !1 };
        Self { value: libm::scalbn(fraction, total_exponent - exponent), exponent }
    }

    #[inline]
    fn with_value(self, value: f64) -> Self {
        match self.exponent {
            0 => value.into(),
            exponent => Self::new(value, exponent),
        }
    }

    /// `divisor` must be within `2^±500`, or zero.
    #[inline]
    pub fn divide(self, divisor: f64) -> Self {
        self.with_value(self.value / divisor)
    }

    #[inline]
    pub fn sqrt(self) -> Self {
        Self { exponent: self.exponent / 2, ..self }.with_value(self.value.sqrt())
    }

    pub fn is_zero(self) -> bool {
        self.value == 0.0
    }

    pub fn is_finite(self) -> bool {
        self.value.is_finite()
    }

    /// Whether the magnitude is beyond `2^±500`.
    pub fn is_extreme(self) -> bool {
        self.exponent != 0
    }

    /// `|self / other|`, rounded to the range of `f64`.
    pub fn get_ratio(self, other: Self) -> f64 {
        let exponent = self.exponent - other.exponent;
        Self { value: (self.value / other.value).abs(), exponent }.to_f64()
    }

    #[inline]
    pub fn to_f64(self) -> f64 {
        self.to_f64_shifted(0)
    }

    /// `self * 2^shift`.
    #[inline]
    pub fn to_f64_shifted(self, shift: i32) -> f64 {
        match self.exponent + shift {
            0 => self.value,
            exponent => libm::scalbn(self.value, exponent),
        }
    }
}

impl From<f64> for ExtendedFloat {
    #[inline]
    fn from(value: f64) -> Self {
        let is_moderate = (1e-150..1e150).contains(&value.abs()) || value == 0.0;
        if is_moderate { Self { value, exponent: 0 } } else { Self::new(value, 0) }
    }
}
