//! A fixed-point accumulator that grows to cover the exponents of its terms.

use serde::{Deserialize, Serialize};

use super::extended_float::ExtendedFloat;

const LIMB_BITS: i32 = 64;

/// The sum of `limbs[i] * 2^(64 * (first_limb + i))`. Limbs defer their carries.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LongAccumulator {
    first_limb: i32,
    limbs: Vec<i128>,
    /// The IEEE sum of the infinite and NaN terms, which is 0 if there are none.
    non_finite: f64,
}

impl LongAccumulator {
    /// Adds `term * 2^shift`.
    pub fn add(&mut self, term: f64, shift: i32) {
        if !term.is_finite() {
            self.non_finite += term;
        } else if term != 0.0 {
            let biased_exponent = (term.abs().to_bits() >> 52) as i32;
            let mantissa = term.to_bits() & ((1 << 52) - 1) | u64::from(biased_exponent > 0) << 52;
            let exponent = biased_exponent.max(1) - 1075 + shift;
            let bits = u128::from(mantissa) << exponent.rem_euclid(LIMB_BITS);
            self.add_two_limbs(exponent.div_euclid(LIMB_BITS), bits, term < 0.0);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.non_finite += other.non_finite;
        for (index, limb) in (other.first_limb..).zip(&other.limbs) {
            self.add_two_limbs(index, limb.unsigned_abs(), *limb < 0);
        }
    }

    /// Adds `a * b`, which is NaN unless both are finite.
    pub fn add_product(&mut self, a: &Self, b: &Self) {
        self.non_finite += 0.0 * a.non_finite * b.non_finite;
        let (a_is_negative, a_digits) = a.to_digits();
        let (b_is_negative, b_digits) = b.to_digits();
        for (a_index, a_digit) in (a.first_limb..).zip(a_digits) {
            for (b_index, &b_digit) in (b.first_limb..).zip(&b_digits) {
                let bits = u128::from(a_digit) * u128::from(b_digit);
                self.add_two_limbs(a_index + b_index, bits, a_is_negative != b_is_negative);
            }
        }
    }

    pub fn negate(mut self) -> Self {
        self.limbs.iter_mut().for_each(|limb| *limb = -*limb);
        Self { non_finite: -self.non_finite, ..self }
    }

    /// The sum, rounded to the nearest number of 53 bits.
    pub fn round(&self) -> ExtendedFloat {
        let (is_negative, digits) = self.to_digits();
        let top_index = digits.iter().rposition(|&digit| digit != 0);
        let (Some(top_index), 0.0) = (top_index, self.non_finite) else {
            return (self.non_finite + 0.0).into();
        };
        let (second, lower) = digits[..top_index].split_last().unwrap_or((&0, &[]));
        // At least 65 bits are significant, so the lowest bit can be the sticky bit of all lower
        // digits.
        let sticky_bit = u64::from(lower.iter().any(|&digit| digit != 0));
        let magnitude =
            (u128::from(digits[top_index]) << 64 | u128::from(second | sticky_bit)) as f64;
        let exponent = (self.first_limb + top_index as i32 - 1) * LIMB_BITS;
        ExtendedFloat::new(if is_negative { -magnitude } else { magnitude }, exponent)
    }

    #[inline]
    fn add_two_limbs(&mut self, index: i32, bits: u128, is_negative: bool) {
        if self.limbs.is_empty() {
            self.first_limb = index;
        } else if index < self.first_limb {
            self.limbs.splice(..0, std::iter::repeat_n(0, (self.first_limb - index) as usize));
            self.first_limb = index;
        }
        let offset = (index - self.first_limb) as usize;
        if self.limbs.len() < offset + 2 {
            self.limbs.resize(offset + 2, 0);
        }
        let sign = -i128::from(is_negative);
        self.limbs[offset] += (i128::from(bits as u64) ^ sign) - sign;
        self.limbs[offset + 1] += ((bits >> 64) as i128 ^ sign) - sign;
    }

    /// Whether the sum is negative, and its magnitude's digits from `first_limb` upward.
    fn to_digits(&self) -> (bool, Vec<u64>) {
        let propagate_carries = |sign: i128| {
            let mut carry = 0;
            let digits = Vec::from_iter(self.limbs.iter().chain(&[0]).map(|limb| {
                let sum = sign * limb + carry;
                carry = sum >> LIMB_BITS;
                sum as u64
            }));
            (carry < 0, digits)
        };
        match propagate_carries(1) {
            (true, _) => (true, propagate_carries(-1).1),
            non_negative => non_negative,
        }
    }
}

impl From<f64> for LongAccumulator {
    fn from(value: f64) -> Self {
        let mut sum = Self::default();
        sum.add(value, 0);
        sum
    }
}
