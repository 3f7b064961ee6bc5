//! Parses and formats one number at a time.

use shardmill_core::Float;

/// The magnitude from which `f64` skips integers.
pub const F64_INTEGER_LIMIT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
/// The magnitude from which `f32` skips integers.
pub const F32_INTEGER_LIMIT: f64 = (1_u64 << f32::MANTISSA_DIGITS) as f64;

/// `f32` or `f64`, which can be parsed and formatted.
pub trait TextFloat: Float + fast_float2::FastFloat + zmij::Float {}

impl TextFloat for f32 {}
impl TextFloat for f64 {}

/// Parses all of `text` as a decimal number, `nan` or `inf`.
#[inline]
pub fn parse_float<F: TextFloat>(text: &[u8]) -> Option<F> {
    fast_float2::parse(text).ok()
}

/// Parses all of `text` as digits.
#[inline]
pub fn parse_unsigned(text: &[u8]) -> Option<u64> {
    let append_digit = |number: u64, &byte: &u8| {
        number.checked_mul(10)?.checked_add(u64::from(char::from(byte).to_digit(10)?))
    };
    text.iter().try_fold(0, append_digit).filter(|_| !text.is_empty())
}

/// Parses digits with an optional sign: any `i64` or `u64`.
#[inline]
pub fn parse_integer(text: &[u8]) -> Option<i128> {
    match text {
        [b'-', digits @ ..] => {
            parse_unsigned(digits).filter(|&n| n <= 1 << 63).map(|n| -i128::from(n))
        }
        [b'+', digits @ ..] | digits => parse_unsigned(digits).map(i128::from),
    }
}

/// Appends an integer.
#[inline]
pub fn write_integer(text: &mut Vec<u8>, value: impl itoa::Integer) {
    text.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

/// Appends the shortest text that reads back as `value`: `1`, `0.25`, `1e-7`, `NaN` or `-Infinity`.
/// C, Python and Java all read those.
#[inline]
pub fn write_float<F: TextFloat>(text: &mut Vec<u8>, value: F) {
    /// The only `f32` whose shortest text gives its neighbor when read as `f64` and narrowed,
    /// which is how scikit-learn and NumPy read.
    const DOUBLE_ROUNDING_CASE: f64 = 7.038531e-26_f32 as f64;
    let wide: f64 = value.into();
    let mut buffer = zmij::Buffer::new();
    // The shortest text of a large `f32` is another integer: 123456790 for 123456792.
    let needs_all_digits = size_of::<F>() == 4
        && (wide.abs() == DOUBLE_ROUNDING_CASE
            || (F32_INTEGER_LIMIT..F64_INTEGER_LIMIT).contains(&wide.abs()));
    let digits = if needs_all_digits { buffer.format(wide) } else { buffer.format(value) };
    text.extend_from_slice(match wide {
        f64::INFINITY => b"Infinity",
        f64::NEG_INFINITY => b"-Infinity",
        _ => digits.strip_suffix(".0").unwrap_or(digits).as_bytes(),
    });
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn format_float<F: TextFloat>(value: F) -> Vec<u8> {
        let mut text = Vec::new();
        write_float(&mut text, value);
        text
    }

    fn round_trips(value: f32) -> bool {
        let text = format_float(value);
        let parsed = [parse_float::<f32>(&text), parse_float::<f64>(&text).map(|wide| wide as f32)];
        value.is_nan() || parsed.map(|read| read.map(f32::to_bits)) == [Some(value.to_bits()); 2]
    }

    proptest! {
        #[test]
        fn formatted_values_round_trip(single: u32, double: u64) {
            prop_assert!(round_trips(f32::from_bits(single)));
            let value = f64::from_bits(double);
            prop_assert!(value.is_nan() || parse_float::<f64>(&format_float(value)).unwrap().to_bits() == double);
        }
    }

    #[test]
    fn edge_cases_round_trip() {
        for value in [7.038531e-26, -7.038531e-26, -0.0, f32::INFINITY, f32::MIN_POSITIVE, 1e-45] {
            assert!(round_trips(value), "{value}");
        }
    }

    #[test]
    #[ignore = "takes minutes"]
    fn every_float32_round_trips() {
        assert_eq!((0..1 << 31).find(|&bits| !round_trips(f32::from_bits(bits))), None);
    }

    #[test]
    fn integers_parse_exactly_or_are_rejected() {
        assert_eq!(parse_integer(b"18446744073709551615"), Some(u64::MAX.into()));
        assert_eq!(parse_integer(b"-9223372036854775808"), Some(i64::MIN.into()));
        for text in ["18446744073709551616", "-9223372036854775809", "", "-", "1.0", "1_0"] {
            assert_eq!(parse_integer(text.as_bytes()), None, "{text}");
        }
    }
}
