//! A sum of floats that is the same, bit for bit, in any order and any grouping.
//!
//! Each term is split into digits at fixed powers of two, and digits are added as integers without
//! carries. Only the four most significant digits are kept, which extend at least 84 bits below the
//! largest term. Without carries, the result does not depend on when a lower digit is dropped.

use serde::{Deserialize, Serialize};

/// An `i64` can accumulate 2^35 digits of this size without overflow.
const DIGIT_BITS: u32 = 28;
const DIGIT_COUNT: usize = 4;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct ExactSum {
    /// Most significant first.
    digits: [i64; DIGIT_COUNT],
    /// The position of `digits[0]`, counted in digits from the smallest subnormal.
    top_position: u8,
    has_non_finite: bool,
}

impl ExactSum {
    #[inline]
    pub fn add(&mut self, term: f64) {
        let exponent = (term.to_bits() >> 52 & 0x7ff) as u32;
        let mantissa = term.to_bits() & ((1 << 52) - 1) | u64::from(exponent > 0) << 52;
        self.has_non_finite |= exponent == 0x7ff;
        // The position of the mantissa's leading bit, counted from the smallest subnormal.
        let leading_bit = exponent.max(1) + 51;
        self.raise_top_position((leading_bit / DIGIT_BITS) as u8);
        // The term as an integer whose bit 111 is the leading bit of `digits[0]`.
        let shift = (u32::from(self.top_position) + 1) * DIGIT_BITS - 1 - leading_bit;
        let aligned = (u128::from(mantissa) << 59).checked_shr(shift).unwrap_or(0);
        let sign = term.to_bits() as i64 >> 63;
        for (index, digit) in self.digits.iter_mut().enumerate() {
            let term_digit = (aligned >> (DIGIT_BITS as usize * (DIGIT_COUNT - 1 - index))) as i64
                & ((1 << DIGIT_BITS) - 1);
            *digit += (term_digit ^ sign) - sign;
        }
    }

    #[inline]
    fn raise_top_position(&mut self, top_position: u8) {
        if top_position > self.top_position {
            let old = self.digits;
            let shift = usize::from(top_position - self.top_position);
            self.digits =
                std::array::from_fn(|index| index.checked_sub(shift).map_or(0, |index| old[index]));
            self.top_position = top_position;
        }
    }

    pub fn merge(&mut self, mut other: Self) {
        self.raise_top_position(other.top_position);
        other.raise_top_position(self.top_position);
        self.digits.iter_mut().zip(other.digits).for_each(|(digit, increment)| *digit += increment);
        self.has_non_finite |= other.has_non_finite;
    }

    /// The sum, or NaN if a term was not finite.
    pub fn value(&self) -> f64 {
        let [a, b, c, d] = self.digits.map(i128::from);
        let [high, low] = [
            (a << DIGIT_BITS) + b + (c >> DIGIT_BITS),
            ((c & ((1 << DIGIT_BITS) - 1)) << DIGIT_BITS) + d,
        ];
        let digits = high as f64 * (1_u64 << (2 * DIGIT_BITS)) as f64 + low as f64;
        // Scale in two steps, because 2^`unit` alone may underflow.
        let unit = (i32::from(self.top_position) - 3) * DIGIT_BITS as i32 - 1074;
        let power = |exponent: i32| f64::from_bits(((exponent + 1023) as u64) << 52);
        if self.has_non_finite {
            f64::NAN
        } else {
            digits * power(unit / 2) * power(unit - unit / 2)
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn compute_sum<'a>(terms: impl IntoIterator<Item = &'a f64>) -> ExactSum {
        let mut sum = ExactSum::default();
        terms.into_iter().for_each(|&term| sum.add(term));
        sum
    }

    proptest! {
        #[test]
        fn test_sum_is_independent_of_order_and_grouping(
            terms in vec((-1.0..1.0, -90..90).prop_map(|(x, power)| x * 2_f64.powi(power)), 1..40),
            split in any::<prop::sample::Index>(),
        ) {
            let (first, second) = terms.split_at(split.index(terms.len()));
            let mut merged = compute_sum(second.iter().rev());
            merged.merge(compute_sum(first));
            prop_assert_eq!(merged.value().to_bits(), compute_sum(&terms).value().to_bits());
            let scale: f64 = terms.iter().map(|term| term.abs()).sum();
            prop_assert!((merged.value() - terms.iter().sum::<f64>()).abs() <= 1e-14 * scale);
        }

        #[test]
        fn test_single_term_round_trips(term: f64) {
            prop_assert_eq!(compute_sum(&[term]).value(), term);
        }
    }
}
