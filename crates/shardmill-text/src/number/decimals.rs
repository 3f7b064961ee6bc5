//! Parses a block's decimal numbers several at a time, without a branch per token.
//!
//! The kernel accepts only the common forms, and only when it can prove that the result is
//! correctly rounded. The caller's scalar parser gets every other token, so every CPU gives the
//! same bits and the same errors.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use super::lanes::{self, TokenGroup};
use super::scalar::TextFloat;
use crate::positions::{MAX_GROUP_SIZE, Positions, to_bitmask};

/// Exact up to 10^22, and within 64 ulps after that.
const POWERS_OF_TEN: [f64; 128] = {
    let mut powers = [1.0; 128];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10.0;
        exponent += 1;
    }
    powers
};

/// Parses decimal numbers in bulk.
#[derive(Clone, Copy, Debug)]
pub struct DecimalParser {
    /// The SIMD level.
    pub level: Level,
    /// The decimal separator.
    pub separator: u8,
    /// The value of an empty token, if one is allowed.
    pub empty_value: Option<f64>,
}

impl DecimalParser {
    /// Replaces `values` with the numbers in `text[starts[i]..ends[i]]`. `parse_scalar` is called,
    /// in ascending order, with the index of each token that the kernel does not accept.
    ///
    /// # Errors
    /// The first error of `parse_scalar`.
    pub fn parse<F: TextFloat, E>(
        self,
        text: &[u8],
        (starts, ends): (&mut Positions, &mut Positions),
        values: &mut Vec<F>,
        mut parse_scalar: impl FnMut(usize, &Positions, &Positions) -> Result<F, E>,
    ) -> Result<(), E> {
        assert_eq!(starts.len(), ends.len());
        let count = starts.len();
        let mut unparsed = Vec::new();
        values.resize(count.next_multiple_of(MAX_GROUP_SIZE), F::default());
        self.run_kernel(text, starts.pad_to_groups(), ends.pad_to_groups(), values, &mut unparsed);
        values.truncate(count);
        for token in unparsed.into_iter().take_while(|&token| token < count) {
            values[token] = parse_scalar(token, starts, ends)?;
        }
        Ok(())
    }

    fn run_kernel<F: TextFloat>(
        self,
        text: &[u8],
        starts: &[u32],
        ends: &[u32],
        values: &mut [F],
        unparsed: &mut Vec<usize>,
    ) {
        dispatch!(self.level, simd => self.parse_groups(simd, text, starts, ends, values, unparsed));
    }

    #[inline(always)]
    fn parse_groups<S: Simd, F: TextFloat>(
        self,
        simd: S,
        text: &[u8],
        starts: &[u32],
        ends: &[u32],
        values: &mut [F],
        unparsed: &mut Vec<usize>,
    ) {
        let groups = TokenGroup::split(simd, text, starts).zip(TokenGroup::split(simd, text, ends));
        // A group probably needs the slower path if the previous one did.
        let mut needs_long_path = false;
        for (index, ((starts, ends), values)) in
            groups.zip(values.chunks_exact_mut(S::u32s::LEN)).enumerate()
        {
            let lengths = (ends.positions() - starts.positions()).min(64);
            let empty = if self.empty_value.is_some() { to_bitmask(lengths.simd_eq(0)) } else { 0 };
            let mut parsed = 0;
            if !needs_long_path {
                parsed = self.parse_short(starts, lengths, values);
            }
            if parsed | empty != lanes::get_full_mask::<S>() {
                (parsed, needs_long_path) = self.parse_long(starts, ends, lengths, values);
                lanes::record_unparsed::<S>(parsed | empty, index, unparsed);
            }
            if let Some(fill) = self.empty_value.filter(|_| empty != 0) {
                fill_empty::<S, F>(lengths.simd_eq(0), fill, values);
            }
        }
    }

    /// Accepts up to 16 characters without an exponent. Returns a bit for each accepted token.
    #[inline(always)]
    fn parse_short<S: Simd, F: TextFloat>(
        self,
        starts: TokenGroup<S>,
        lengths: S::u32s,
        values: &mut [F],
    ) -> u64 {
        let simd = lengths.token();
        let mantissa = Mantissa::read(starts, lengths, self.separator);
        // In each division both sides are exact, so it rounds once.
        if size_of::<F>() == 4 && to_bitmask(lengths.cast_signed().simd_gt(8)) == 0 {
            let value =
                mantissa.leading.to_float::<S::f32s>() / mantissa.scale.to_float::<S::f32s>();
            value.store_slice(bytemuck::cast_slice_mut(values));
            return to_bitmask(mantissa.invalid.simd_eq(0));
        }
        let value = [mantissa.to_f64(simd, 0), mantissa.to_f64(simd, 1)];
        store::<S, F>(value, values);
        let parsed = to_bitmask((mantissa.invalid | (lengths - 1) & !15).simd_eq(0));
        if size_of::<F>() == 4 { parsed & !find_near_ties::<S>(value, 1) } else { parsed }
    }

    /// Also accepts an exponent as C formats it (`e-05`) after up to 24 characters, or 32 for
    /// `f32`. Returns a bit for each accepted token, and whether any needed this path.
    #[inline(always)]
    fn parse_long<S: Simd, F: TextFloat>(
        self,
        starts: TokenGroup<S>,
        ends: TokenGroup<S>,
        lengths: S::u32s,
        values: &mut [F],
    ) -> (u64, bool) {
        let simd = lengths.token();
        let suffix = ends.load_last_four() ^ u32::from_le_bytes(*b"E+00");
        let suffix_mismatch = (suffix & 0xffdf)
            | (suffix.bitcast::<S::u8s>().saturating_sub(9).bitcast::<S::u32s>() & 0xffff_0000);
        let negative = suffix_mismatch.simd_eq(u32::from(b'+' ^ b'-') << 8);
        let has_exponent =
            (suffix_mismatch.simd_eq(0) | negative) & lengths.cast_signed().simd_gt(4);
        let exponent = has_exponent
            .select(((suffix >> 16) * (10 << 8 | 1)) >> 8 & 0x7f, S::u32s::splat(simd, 0));
        let lengths = has_exponent.select(lengths - 4, lengths);
        let mantissa = Mantissa::read(starts, lengths, self.separator);
        let long_tokens = to_bitmask(lengths.cast_signed().simd_gt(16));
        let (negative, half) = (<[_; 2]>::from(negative.widen()), S::u64s::LEN);

        let (mut value, mut parsed) =
            ([S::f64s::splat(simd, 0.0); 2], to_bitmask(mantissa.invalid.simd_eq(0)));
        let mut extra_digits = S::i32s::splat(simd, 0);
        if size_of::<F>() == 8 && long_tokens != 0 {
            let only_digits;
            (extra_digits, only_digits) = parse_third_word(starts, lengths);
            parsed &= !long_tokens | only_digits;
        }
        for half_index in 0..2 {
            let power = S::f64s::from_fn(
                simd,
                #[inline(always)]
                |lane| POWERS_OF_TEN[exponent[half_index * half + lane] as usize % 128],
            );
            let numerator = mantissa.numerator(simd, half_index);
            let denominator = mantissa.denominator(simd, half_index);
            if size_of::<F>() == 4 {
                value[half_index] = negative[half_index].select(numerator, numerator * power)
                    / negative[half_index].select(denominator * power, denominator);
            } else {
                let divisor = negative[half_index].select(denominator * power, denominator / power);
                parsed &= !(to_bitmask(divisor.abs().simd_lt(1.0) | divisor.abs().simd_gt(1e22))
                    << (half_index * half));
                value[half_index] = numerator / divisor;
                if long_tokens != 0 {
                    let (refined, is_exact) = divide_precisely(
                        numerator,
                        widen_half(simd, extra_digits, half_index) * 1e-8,
                        divisor,
                    );
                    value[half_index] = refined;
                    parsed &= !(to_bitmask(!is_exact) << (half_index * half));
                }
            }
        }
        store::<S, F>(value, values);
        if size_of::<F>() == 4 {
            // A nonzero mantissa is at least 1e-15, so an exponent down to -22 keeps the value
            // normal.
            let may_be_subnormal =
                to_bitmask(exponent.cast_signed().simd_gt(22) & negative[0].narrow(negative[1]));
            parsed &= !find_near_ties::<S>(value, 1 << 18) & !may_be_subnormal;
            if long_tokens != 0 {
                // The ignored digits are then worth less than 2^-36 of the value, or 2^17 ulps.
                parsed &= !long_tokens
                    | (to_bitmask(mantissa.leading.simd_gt(700))
                        & find_digit_only_tails(starts, lengths));
            }
        }
        (parsed, to_bitmask(has_exponent) | long_tokens != 0)
    }
}

/// The first 16 characters of `[-]digits[.digits]`, with at most 7 before the point: the value is
/// `(leading + trailing / 1e8) / scale`.
struct Mantissa<S: Simd> {
    leading: S::i32s,
    trailing: S::i32s,
    /// A power of ten, with the sign.
    scale: S::i32s,
    /// Nonzero for a token of any other form.
    invalid: S::u32s,
}

impl<S: Simd> Mantissa<S> {
    #[inline(always)]
    fn read(starts: TokenGroup<S>, lengths: S::u32s, point: u8) -> Self {
        let simd = lengths.token();
        let [mut leading, mut trailing, mut unit, mut minus, mut non_digits, mut digits] =
            [[S::u64s::splat(simd, 0); 2]; 6];
        for half in 0..2 {
            let [first, second] = starts.load_words::<0>(half);
            let inside = lanes::mask_within_length(simd, lengths, half, 0);
            minus[half] = lanes::mask_equal::<S>(first, b'-') & 0xff;
            let body = inside & !minus[half];
            let first = lanes::as_digits::<S>(first) & body;
            let point = lanes::mask_equal::<S>(first, point ^ b'0');
            // The integer part shifts by one byte, over the separator; `unit` marks where it ends.
            let integer_mask = lanes::mask_before_first::<S>(point | !inside);
            let through_point = integer_mask << 8 | 0xff;
            leading[half] = (first & integer_mask) << 8 | (first & !through_point);
            trailing[half] =
                lanes::as_digits::<S>(second) & lanes::mask_within_length(simd, lengths, half, 1);
            unit[half] = integer_mask + 1;
            non_digits[half] = lanes::find_non_digits::<S>(leading[half], trailing[half]);
            digits[half] = body & !point;
        }
        let scale = lanes::parse_digits::<S>(unit);
        let has_no_digits =
            scale.min(lanes::pack::<S>(digits)).simd_eq(0).to_vector().cast_unsigned();
        let negative = lanes::pack::<S>(minus).cast_signed().simd_gt(0).to_vector();
        Self {
            leading: lanes::parse_digits::<S>(leading).cast_signed(),
            trailing: lanes::parse_digits::<S>(trailing).cast_signed(),
            scale: (scale.cast_signed() ^ negative) - negative,
            invalid: lanes::pack::<S>(non_digits) | has_no_digits,
        }
    }

    /// For the group's first or second half, in order.
    #[inline(always)]
    fn numerator(&self, simd: S, half_index: usize) -> S::f64s {
        widen_half(simd, self.leading, half_index) * 1e8
            + widen_half(simd, self.trailing, half_index)
    }

    #[inline(always)]
    fn to_f64(&self, simd: S, half_index: usize) -> S::f64s {
        self.numerator(simd, half_index) / self.denominator(simd, half_index)
    }

    #[inline(always)]
    fn denominator(&self, simd: S, half_index: usize) -> S::f64s {
        widen_half(simd, self.scale, half_index) * 1e8
    }
}

#[inline(always)]
fn widen_half<S: Simd>(simd: S, integers: S::i32s, half_index: usize) -> S::f64s {
    S::f64s::from_fn(
        simd,
        #[inline(always)]
        |lane| f64::from(integers[half_index * S::u64s::LEN + lane]),
    )
}

/// Characters 17 to 24 as a number, and a bit for each token where those are digits and the last.
#[inline(always)]
fn parse_third_word<S: Simd>(starts: TokenGroup<S>, lengths: S::u32s) -> (S::i32s, u64) {
    let simd = lengths.token();
    let [mut digits, mut non_digits] = [[S::u64s::splat(simd, 0); 2]; 2];
    for half in 0..2 {
        digits[half] = lanes::as_digits::<S>(starts.load_words::<16>(half)[0])
            & lanes::mask_within_length(simd, lengths, half, 2);
        non_digits[half] = lanes::find_non_digits::<S>(digits[half], digits[half]);
    }
    let parsed = lanes::pack::<S>(non_digits).simd_eq(0) & lengths.cast_signed().simd_le(24);
    (lanes::parse_digits::<S>(digits).cast_signed(), to_bitmask(parsed))
}

/// `(integer + fraction) / divisor` for an exact `integer` and `divisor`, and whether it is provably
/// correctly rounded.
#[inline(always)]
fn divide_precisely<V: SimdFloat<S, Element = f64>, S: Simd>(
    integer: V,
    fraction: V,
    divisor: V,
) -> (V, V::Mask) {
    let quotient = integer / divisor;
    // The remainder of a rounded division is exact in one fused step.
    let remainder = (-quotient).mul_add_precise(divisor, integer);
    let correction = (remainder + fraction) / divisor;
    // The correction contains four rounding errors; this bound allows for sixteen.
    let error_bound = (remainder.abs() + fraction) * (8.0 * f64::EPSILON) / divisor;
    (
        quotient + correction,
        (quotient + (correction - error_bound)).simd_eq(quotient + (correction + error_bound)),
    )
}

/// A bit for each token that has up to 32 characters, and only digits after the first 16.
#[inline(always)]
fn find_digit_only_tails<S: Simd>(starts: TokenGroup<S>, lengths: S::u32s) -> u64 {
    let simd = lengths.token();
    let mut non_digits = [S::u64s::splat(simd, 0); 2];
    for (half, non_digits) in non_digits.iter_mut().enumerate() {
        let [third, fourth] = starts.load_words::<16>(half);
        let third =
            lanes::as_digits::<S>(third) & lanes::mask_within_length(simd, lengths, half, 2);
        *non_digits = lanes::find_non_digits::<S>(
            third,
            lanes::as_digits::<S>(fourth) & lanes::mask_within_length(simd, lengths, half, 3),
        );
    }
    to_bitmask((lanes::pack::<S>(non_digits) | (lengths - 1) & !31).simd_eq(0))
}

/// A bit for each value that lies within `ulps` (a power of two) of halfway between two `f32`s.
#[inline(always)]
fn find_near_ties<S: Simd>([low, high]: [S::f64s; 2], ulps: u32) -> u64 {
    const TIE: u32 = 1 << 28;
    to_bitmask(((low.to_bits().narrow(high.to_bits()) + ulps) & (2 * TIE - 2 * ulps)).simd_eq(TIE))
}

#[inline(always)]
fn store<S: Simd, F: TextFloat>([low, high]: [S::f64s; 2], values: &mut [F]) {
    if size_of::<F>() == 4 {
        low.narrow(high).store_slice(bytemuck::cast_slice_mut(values));
    } else {
        let (first, second) = bytemuck::cast_slice_mut(values).split_at_mut(S::f64s::LEN);
        low.store_slice(first);
        high.store_slice(second);
    }
}

#[inline(always)]
fn fill_empty<S: Simd, F: TextFloat>(empty: S::mask32s, fill: f64, values: &mut [F]) {
    let empty = empty.to_vector();
    for (token, value) in values[..S::u32s::LEN].iter_mut().enumerate() {
        *value = if empty[token] != 0 { F::from_f64(fill) } else { *value };
    }
}
