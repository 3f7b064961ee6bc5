//! `pow` without a branch or a table, so that it runs in vector lanes and is the same on every CPU.
//!
//! The logarithm and its product with the exponent use double-double arithmetic. The result is
//! within 1 ulp, and exact if the true result is representable.

use super::real::{EXP_COEFFICIENTS, LN_2};

/// A rounded value and its rounding error.
type DoubleDouble = (f64, f64);

/// Adding this constant rounds to an integer, which is then in the low bits of the mantissa.
const ROUNDING_OFFSET: f64 = (3_u64 << 51) as f64;

/// `x` to the power `y`, or NaN for the inputs that need a general `pow`: a zero, subnormal or
/// non-finite `x`, a result near overflow or underflow, or a negative `x` with a fractional `y`.
#[inline(always)]
pub fn try_power(x: f64, y: f64) -> f64 {
    let (exponent, exponent_low) = multiply((y, 0.0), compute_log(x.abs()));
    let magnitude = compute_exp(exponent, exponent_low);
    let if_negative = if (0.5 * y).trunc() == 0.5 * y { magnitude } else { -magnitude };
    let is_supported = x.is_normal() & (exponent.abs() < 700.0) & ((x > 0.0) | (y.trunc() == y));
    let result = if x < 0.0 { if_negative } else { magnitude };
    if is_supported { result } else { f64::NAN }
}

/// The inverse of the unit of a fixed-point logarithm's high part, and the ratio of that unit to
/// the low part's.
pub const LOG_UNIT: u64 = 1 << 40;

/// `[sign, exponent, high, low]` with `x = sign * 2^exponent * exp(high / 2^40 + low / 2^80)`. The
/// last three are integers below `2^40`. For a zero, an infinity or a NaN, `sign` is `x`.
#[inline(always)]
pub fn decompose_factor(x: f64) -> [f64; 4] {
    const UNIT: f64 = LOG_UNIT as f64;
    let is_regular = x.is_finite() & (x != 0.0);
    let magnitude = if is_regular { x.abs() } else { 1.0 };
    let is_subnormal = magnitude < f64::MIN_POSITIVE;
    let (scale, shift) = if is_subnormal { (UNIT * UNIT, 80.0) } else { (1.0, 0.0) };
    let (mantissa, exponent) = split_exponent(magnitude * scale);
    let (value, error) = compute_log(mantissa);
    let high = (value * UNIT + ROUNDING_OFFSET) - ROUNDING_OFFSET;
    let low = (((value * UNIT - high) + error * UNIT) * UNIT + ROUNDING_OFFSET) - ROUNDING_OFFSET;
    [if is_regular { 1_f64.copysign(x) } else { x }, exponent - shift, high, low]
}

/// `(m, k)` with `x = m 2^k` and `m` between √½ and √2.
#[inline(always)]
fn split_exponent(x: f64) -> (f64, f64) {
    let biased =
        (x.to_bits() + (1_f64.to_bits() - std::f64::consts::FRAC_1_SQRT_2.to_bits())) >> 52;
    let m = f64::from_bits((x.to_bits() + 1_f64.to_bits()).wrapping_sub(biased << 52));
    (m, f64::from_bits(ROUNDING_OFFSET.to_bits() + biased) - (ROUNDING_OFFSET + 1023.0))
}

/// Dekker's fast two-sum. Requires `|a| >= |b|` or `a == 0`.
#[inline(always)]
fn fast_two_sum(a: f64, b: f64) -> DoubleDouble {
    (a + b, (a - (a + b)) + b)
}

#[inline(always)]
fn multiply(a: DoubleDouble, b: DoubleDouble) -> DoubleDouble {
    (a.0 * b.0, a.0.mul_add(b.1, a.1.mul_add(b.0, a.0.mul_add(b.0, -(a.0 * b.0)))))
}

/// Evaluates a polynomial, lowest coefficient first, as independent even and odd halves.
#[inline(always)]
fn evaluate_polynomial(coefficients: &[f64; 12], x: f64) -> f64 {
    let mut even = coefficients[10];
    let mut odd = coefficients[11];
    for pair in (0..5).rev() {
        even = even.mul_add(x * x, coefficients[2 * pair]);
        odd = odd.mul_add(x * x, coefficients[2 * pair + 1]);
    }
    odd.mul_add(x, even)
}

/// With `x = m 2^k` and `s = (m - 1) / (m + 1)`, this is `k ln 2 + 2s + 2s³/3 + 2s⁵/5 + ...`
#[inline(always)]
fn compute_log(x: f64) -> DoubleDouble {
    const TWO_THIRDS: DoubleDouble = (2.0 / 3.0, f64::EPSILON / 6.0);
    const HIGHER_COEFFICIENTS: [f64; 12] = {
        let mut coefficients = [0.0; 12];
        let mut n = 0;
        while n < coefficients.len() {
            coefficients[n] = 2.0 / (2 * n + 5) as f64;
            n += 1;
        }
        coefficients
    };
    let (m, k) = split_exponent(x);
    let numerator = m - 1.0;
    let denominator = fast_two_sum(1.0, m);
    let inverse = 1.0 / denominator.0;
    let s = numerator * (1.0 / denominator.0);
    let s = (s, (-s).mul_add(denominator.1, (-s).mul_add(denominator.0, numerator)) * inverse);
    let square = multiply(s, s);
    let factor =
        fast_two_sum(TWO_THIRDS.0, square.0 * evaluate_polynomial(&HIGHER_COEFFICIENTS, square.0));
    let tail = multiply(multiply(square, s), (factor.0, factor.1 + TWO_THIRDS.1));

    let leading = fast_two_sum(k * LN_2.0, 2.0 * s.0);
    let total = fast_two_sum(leading.0, tail.0);
    fast_two_sum(total.0, k.mul_add(LN_2.1, s.1.mul_add(2.0, leading.1 + total.1 + tail.1)))
}

/// `exp(x + x_low)`, for `|x| < 700`.
#[inline(always)]
pub fn compute_exp(x: f64, x_low: f64) -> f64 {
    let rounded = x.mul_add(std::f64::consts::LOG2_E, ROUNDING_OFFSET + 1023.0);
    let k = rounded - (ROUNDING_OFFSET + 1023.0);
    let (r, r_error) = fast_two_sum(k.mul_add(-LN_2.0, x), k.mul_add(-LN_2.1, x_low));
    let (linear, linear_error) = fast_two_sum(1.0, r);
    let higher_terms = (r * r)
        .mul_add(evaluate_polynomial(&EXP_COEFFICIENTS, r), r_error.mul_add(linear, linear_error));
    (linear + higher_terms) * f64::from_bits(rounded.to_bits() << 52)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(200_000))]
        #[test]
        fn test_power_is_within_one_ulp(
            log_scale in -9.0..3_f64, exponent in -699.0..699_f64, is_below_one: bool,
        ) {
            let sign = if is_below_one { -1.0 } else { 1.0 };
            let x = (10_f64.powf(log_scale).min(700.0) * sign).exp();
            let y = exponent / x.ln();
            prop_assert!(try_power(x, y).to_bits().abs_diff(x.powf(y).to_bits()) <= 1);
        }
    }

    #[test]
    fn test_representable_powers_are_exact() {
        for base in (-300..=300_i64).filter(|&base| base != 0) {
            for (exponent, power) in (0..53).map_while(|n| Some((n, base.checked_pow(n)?))) {
                if power.unsigned_abs() < 1 << 53 {
                    assert_eq!(try_power(base as f64, exponent.into()), power as f64);
                }
            }
            assert_eq!(try_power((base * base) as f64, 0.5), base.abs() as f64);
        }
    }
}
