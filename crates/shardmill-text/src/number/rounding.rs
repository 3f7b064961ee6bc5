//! Detects numbers that the output type cannot hold: integers, which may be identifiers, and
//! values beyond the range of `f32`.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use fearless_simd::{Level, dispatch};

use shardmill_core::{Error, Hint};

use super::scalar::{F32_INTEGER_LIMIT, F64_INTEGER_LIMIT, TextFloat, parse_float, parse_unsigned};
use crate::error::{ParseError, quote_excerpt};

/// What a parser does with a number that the output type cannot hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RoundingPolicy {
    /// Rounds it, because the caller chose the type.
    #[default]
    Allow,
    /// Rounds it, and sets [`RoundingCheck::needs_float64`].
    Record,
    /// Fails at its line, and sets [`RoundingCheck::needs_float64`].
    Reject,
}

/// A policy and its outcome, shared by the threads of one pass.
#[derive(Clone, Debug, Default)]
pub struct RoundingCheck {
    /// The policy.
    pub policy: RoundingPolicy,
    needs_float64: Arc<AtomicBool>,
}

impl RoundingCheck {
    /// A check that has found nothing yet.
    pub fn new(policy: RoundingPolicy) -> Self {
        Self { policy, needs_float64: Arc::default() }
    }

    /// Whether the pass found a number that `f32` cannot hold.
    pub fn needs_float64(&self) -> bool {
        self.needs_float64.load(Ordering::Relaxed)
    }

    /// Applies the policy to `values`, which were parsed from the spans of `text`.
    ///
    /// # Errors
    /// At the first rounded value, if the policy rejects those.
    pub fn check<F: TextFloat>(
        &self,
        level: Level,
        values: &[F],
        text: &[u8],
        get_span: impl Fn(usize) -> Range<usize>,
    ) -> Result<(), ParseError> {
        let is_single = size_of::<F>() == 4;
        let is_needed = match self.policy {
            RoundingPolicy::Allow => false,
            RoundingPolicy::Record => is_single && !self.needs_float64(),
            RoundingPolicy::Reject => true,
        };
        if !is_needed {
            return Ok(());
        }
        let Some(index) = find_rounded(level, values, |index| &text[get_span(index)]).next() else {
            return Ok(());
        };
        self.needs_float64.fetch_or(is_single, Ordering::Relaxed);
        if self.policy == RoundingPolicy::Record {
            return Ok(());
        }
        let span = get_span(index);
        Err(ParseError::from_error(span.start, create_rounding_error::<F>(&text[span])))
    }
}

/// The error for a `token` that `F` cannot hold.
#[cold]
pub fn create_rounding_error<F: TextFloat>(token: &[u8]) -> Error {
    let found = quote_excerpt(token.trim_ascii());
    if size_of::<F>() == 4 {
        Error::data(format!(
            "float32, the type that was inferred on opening, cannot represent {found}"
        ))
        .with_hint(Hint::set("dtype", "float64").explain("to keep it"))
        .with_hint(Hint::set("dtype", "float32").explain("to round it"))
    } else {
        Error::data(format!("float64 cannot represent the integer {found}"))
            .with_hint(Hint::set("dtype", "float64").explain("to round it, or exclude its column"))
    }
}

/// The indices of the `values` for which [`is_rounded`] holds.
pub fn find_rounded<'a, F: TextFloat>(
    level: Level,
    values: &[F],
    get_token: impl Fn(usize) -> &'a [u8],
) -> impl Iterator<Item = usize> {
    let limit = if size_of::<F>() == 4 { F32_INTEGER_LIMIT } else { F64_INTEGER_LIMIT };
    let is_large = move |value: F| value.into().abs() >= limit;
    // Almost every block has no large value, which this branch-free pass shows at vector speed.
    let has_large = dispatch!(level, _ => has_large_value(values));
    (0..if has_large { values.len() } else { 0 }).filter(move |&index| {
        is_large(values[index]) && is_rounded(get_token(index), values[index])
    })
}

/// The accumulator has the width of the values, so that the loop needs no packing of masks.
#[inline(always)]
fn has_large_value<F: TextFloat>(values: &[F]) -> bool {
    if size_of::<F>() == 4 {
        let get_mask =
            |value: &f32| u32::from(value.abs() >= F32_INTEGER_LIMIT as f32).wrapping_neg();
        bytemuck::cast_slice(values).iter().map(get_mask).fold(0, |any, mask| any | mask) != 0
    } else {
        let get_mask = |value: &f64| u64::from(value.abs() >= F64_INTEGER_LIMIT).wrapping_neg();
        bytemuck::cast_slice(values).iter().map(get_mask).fold(0, |any, mask| any | mask) != 0
    }
}

/// Whether `value`, which was parsed from `token`, overflowed or is not the integer that `token`
/// spells.
pub fn is_rounded<F: TextFloat>(token: &[u8], value: F) -> bool {
    let magnitude = value.into().abs();
    if magnitude.is_infinite() {
        return parse_float::<f64>(token.trim_ascii()).is_some_and(f64::is_finite);
    }
    parse_integer_magnitude(token).is_some_and(|integer| integer != magnitude as u128)
}

/// The magnitude of `token`, if it is an integer that spells out every digit: `123`, `123.0` or
/// `1.230e+02`. A token such as `1.2e+09` is a measurement, which may be rounded.
pub fn parse_integer_magnitude(token: &[u8]) -> Option<u128> {
    let ([b'-' | b'+', unsigned @ ..] | unsigned) = token.trim_ascii();
    let (mantissa, exponent) = split_at_any(unsigned, b"eE");
    let (integer_part, fraction) = split_at_any(mantissa, b".,");
    let shift = match exponent {
        [] => 0,
        [b'+', digits @ ..] | digits => parse_unsigned(digits)? as usize,
    };
    let (shifted, remainder) = fraction.split_at_checked(shift)?;
    if remainder.iter().any(|&digit| digit != b'0') {
        return None;
    }
    let integer = integer_part.iter().chain(shifted).try_fold(0_u128, |integer, &digit| {
        integer.checked_mul(10)?.checked_add(char::from(digit).to_digit(10)?.into())
    })?;
    // Beyond the limit every `f64` is an integer, so `%.18e` shows nothing about the data.
    (shift == 0 || (integer as f64) < F64_INTEGER_LIMIT).then_some(integer)
}

/// The text before and after the first of `separators`. The latter is empty if there is none.
fn split_at_any<'a>(text: &'a [u8], separators: &[u8; 2]) -> (&'a [u8], &'a [u8]) {
    match text.iter().position(|byte| separators.contains(byte)) {
        Some(index) => (&text[..index], &text[index + 1..]),
        None => (text, &[]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_token_rounded<F: TextFloat>(token: &str) -> bool {
        is_rounded(token.as_bytes(), parse_float::<F>(token.as_bytes()).unwrap())
    }

    #[test]
    fn only_integers_and_overflows_count_as_rounded() {
        for token in ["16777217", "-123456789", "123456789.00", "1.234567890000e+08", "1e39"] {
            assert!(is_token_rounded::<f32>(token), "{token}");
            assert!(!is_token_rounded::<f64>(token), "{token}");
        }
        for token in ["16777218", "123456789.5", "1.23456789e+12", "1e30", "inf", "-0.1"] {
            assert!(!is_token_rounded::<f32>(token), "{token}");
        }
        assert!(is_token_rounded::<f64>("9007199254740993"));
        assert!(is_token_rounded::<f64>("89014103211118510720"));
        assert!(!is_token_rounded::<f64>("9007199254740994"));
        assert!(!is_token_rounded::<f64>("1.2345678901234568e+18"));
    }
}
