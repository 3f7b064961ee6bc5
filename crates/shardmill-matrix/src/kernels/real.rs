//! The two element types, with `exp` and `pow` functions that are identical on every CPU.

use std::ops::{Add, Div, Mul, Rem, Sub};

use shardmill_core::Float;

/// An element type of the kernels: `f32` or `f64`.
pub trait Real:
    Float
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Rem<Output = Self>
{
    /// Whether an `f64` sum needs compensation to be more precise than this type.
    const NEEDS_COMPENSATION: bool;

    /// The smallest positive normal value.
    const MIN_NORMAL: f64;

    /// The largest finite value.
    const MAX_FINITE: f64;

    /// `pow` from the `libm` crate. The last bit of the system library's result depends on the CPU.
    fn power(self, exponent: Self) -> Self;

    /// The range reduction of `exp`: a small `r` and a `scale` such that `exp(self)` is
    /// `r.evaluate_exp_series() * scale`, for `self <= 32`.
    fn reduce_exp_argument(self) -> (Self, Self);

    /// `exp(self) / 2^60` for `self` near 0. The factor cancels the one in `scale`.
    fn evaluate_exp_series(self) -> Self;

    /// `exp(self)` for `self <= 32`, within 2 ulps.
    #[inline(always)]
    fn exponential(self) -> Self {
        let (r, scale) = self.reduce_exp_argument();
        r.evaluate_exp_series() * scale
    }
}

/// The Taylor coefficients 1/k! from k = 2.
pub const EXP_COEFFICIENTS: [f64; 12] = {
    let mut coefficients = [0.0; 12];
    let mut k = 0;
    let mut factorial = 1.0;
    while k < coefficients.len() {
        factorial *= (k + 2) as f64;
        coefficients[k] = 1.0 / factorial;
        k += 1;
    }
    coefficients
};

/// ln 2 as a high and a low part. The high part times a small integer is exact.
pub const LN_2: (f64, f64) = (0.693_147_180_369_123_8, 1.908_214_929_270_587_7e-10);

/// `scale` is multiplied by `2^SCALE_BIAS`, and the series divided by it, so that `scale` is a
/// normal number even if the result is subnormal.
const SCALE_BIAS: i32 = 60;

// `mul_add` rounds once on every CPU: without hardware FMA it is emulated.
macro_rules! impl_real {
    ($type:ident, $pow:path, underflows_below: $min_argument:literal, ln2: $ln2:expr) => {
        impl Real for $type {
            const NEEDS_COMPENSATION: bool = size_of::<Self>() == 8;
            const MIN_NORMAL: f64 = $type::MIN_POSITIVE as f64;
            const MAX_FINITE: f64 = $type::MAX as f64;

            fn power(self, exponent: Self) -> Self {
                $pow(self, exponent)
            }

            #[inline(always)]
            fn reduce_exp_argument(self) -> (Self, Self) {
                const FRACTION_BITS: u32 = $type::MANTISSA_DIGITS - 1;
                /// Adding this constant rounds to an integer `k`, and leaves the biased exponent of
                /// `scale` in the low bits.
                const ROUNDING_OFFSET: $type = ((3_i64 << (FRACTION_BITS - 1))
                    + ($type::MAX_EXP - 1 + SCALE_BIAS) as i64)
                    as $type;
                let x = if self < $min_argument { $min_argument } else { self };
                let rounded = x.mul_add(std::$type::consts::LOG2_E, ROUNDING_OFFSET);
                let k = rounded - ROUNDING_OFFSET;
                let r = k.mul_add(-$ln2.1, k.mul_add(-$ln2.0, x));
                (r, Self::from_bits(rounded.to_bits() << FRACTION_BITS))
            }

            #[inline(always)]
            fn evaluate_exp_series(self) -> Self {
                // Estrin's scheme: the pairs of terms are independent, so they run in parallel.
                let two_terms = |index: usize| {
                    self.mul_add(
                        EXP_COEFFICIENTS[index + 1] as Self,
                        EXP_COEFFICIENTS[index] as Self,
                    )
                };
                let square = self * self;
                let four_terms =
                    |index: usize| two_terms(index + 2).mul_add(square, two_terms(index));
                let fourth = square * square;
                let higher_terms = if Self::NEEDS_COMPENSATION {
                    four_terms(8).mul_add(fourth, four_terms(4))
                } else {
                    two_terms(4)
                };
                let inverse_bias = 1.0 / (1_u64 << SCALE_BIAS) as Self;
                higher_terms
                    .mul_add(fourth, four_terms(0))
                    .mul_add(square, self)
                    .mul_add(inverse_bias, inverse_bias)
            }
        }
    };
}

impl_real!(f32, libm::powf, underflows_below: -105.0, ln2: (0.693_359_4, -2.121_944_4e-4));
impl_real!(f64, libm::pow, underflows_below: -747.0, ln2: LN_2);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn test_exponential_is_within_two_ulps_over_its_domain() {
        for step in -800_000..=32_000 {
            let x = f64::from(step) * 0.001_000_1;
            assert!(x.exponential().to_bits().abs_diff(x.exp().to_bits()) <= 2, "{x}");
            let x = (x / 7.0) as f32;
            assert!(x.exponential().to_bits().abs_diff(x.exp().to_bits()) <= 2, "{x}");
        }
        assert_eq!([f64::NEG_INFINITY, 0.0].map(Real::exponential), [0.0, 1.0]);
        assert!(f32::NAN.exponential().is_nan());
    }
}
