//! Finds the index of a known extremum.

use super::real::Real;

/// Like `a == b`, but also true if both are NaN.
#[inline(always)]
pub fn is_equal_or_both_nan(a: f64, b: f64) -> bool {
    (a == b) | (a.is_nan() & b.is_nan())
}

/// The index of the first or the last element that equals `extremum`, or 0 if none does.
#[inline(always)]
pub fn find_index<T: Real>(values: &[T], extremum: f64, is_last: bool) -> usize {
    const CHUNK_LENGTH: usize = 64;
    for step in 0..values.len().div_ceil(CHUNK_LENGTH) {
        let chunk_index = if is_last { (values.len() - 1) / CHUNK_LENGTH - step } else { step };
        let start = CHUNK_LENGTH * chunk_index;
        let chunk = &values[start..values.len().min(start + CHUNK_LENGTH)];
        let mut match_mask = 0_u64;
        for (offset, &value) in chunk.iter().enumerate() {
            match_mask |= u64::from(is_equal_or_both_nan(value.into(), extremum)) << offset;
        }
        if match_mask != 0 {
            let offset = if is_last { match_mask.ilog2() } else { match_mask.trailing_zeros() };
            return start + offset as usize;
        }
    }
    0
}
