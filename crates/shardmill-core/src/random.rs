//! Keyed random numbers. A value depends on the seed and on a key such as a walk index, never on
//! the thread or on the order of execution.
//!
//! The algorithms are implemented here, so that no dependency update can change a seeded result.

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::time::SystemTime;

/// Returns a seed that differs between calls, and between forked processes.
pub fn generate_seed() -> u64 {
    RandomState::new().hash_one((std::process::id(), SystemTime::now()))
}

/// The items at `indices` of the permutation of `0..len` that `seed` and `epoch` select.
///
/// The rest of the permutation is not computed, so the cost is independent of `len`.
pub fn shuffled(indices: Range<u64>, len: u64, seed: u64, epoch: u64) -> impl Iterator<Item = u64> {
    let rng = KeyedRng::new(seed).fork(epoch);
    (indices.start..indices.end.min(len)).map(move |index| rng.permute_index(index, len))
}

/// The SplitMix64 finalizer.
#[inline]
fn mix_bits(mut bits: u64) -> u64 {
    bits = (bits ^ bits >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    bits ^ bits >> 31
}

/// A wyrand generator, from which independent streams are derived by key.
#[derive(Clone, Copy, Debug, Default)]
pub struct KeyedRng(u64);

impl KeyedRng {
    /// The root stream of `seed`.
    #[inline]
    pub fn new(seed: u64) -> Self {
        Self(mix_bits(seed ^ 0x5851_F42D_4C95_7F2D))
    }

    /// Derives an independent stream for `key`, without advancing this one.
    #[inline]
    #[must_use]
    pub fn fork(self, key: u64) -> Self {
        Self(mix_bits(self.0.wrapping_add(key.wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15))))
    }

    /// Returns 64 uniform bits.
    #[inline(always)]
    pub fn next_u64(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x2D35_8DCC_AA6C_78A5);
        let (low, high) = self.0.carrying_mul(self.0 ^ 0x8BB8_4B93_962E_ACC9, 0);
        high ^ low
    }

    /// Returns a uniform index in `0..len` and an independent uniform `u32`, from one step.
    #[inline(always)]
    pub fn next_index_and_variate(&mut self, len: usize) -> (usize, u32) {
        let (low, high) = self.next_u64().carrying_mul(len as u64, 0);
        (high as usize, (low >> 32) as u32)
    }

    /// Returns a uniform index in `0..len`.
    #[inline(always)]
    pub fn next_index(&mut self, len: usize) -> usize {
        self.next_index_and_variate(len).0
    }

    /// Returns a uniform value in `[0, 1)`.
    #[inline(always)]
    pub fn next_f64(&mut self) -> f64 {
        (self.next_u64() >> 11) as i64 as f64 / (1_u64 << 53) as f64
    }

    /// Maps `index`, which must be below `len`, through this stream's permutation of `0..len`.
    ///
    /// The permutation is a Feistel network on the next power of four, with cycle walking, so it
    /// needs no table.
    #[inline]
    pub fn permute_index(self, mut index: u64, len: u64) -> u64 {
        let half_bits = len.bit_width().div_ceil(2);
        let mask = (1 << half_bits) - 1;
        loop {
            let mut left = index >> half_bits;
            let mut right = index & mask;
            for round in 0..6 {
                (left, right) = (right, left ^ self.fork(right << 3 | round).0 & mask);
            }
            index = left << half_bits | right;
            if index < len {
                return index;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn test_permute_index_is_a_bijection() {
        for len in [1, 2, 3, 16, 17, 1000] {
            let mut order: Vec<_> =
                (0..len).map(|index| KeyedRng::new(3).permute_index(index, len)).collect();
            assert!(len < 16 || !order.is_sorted());
            order.sort_unstable();
            assert_eq!(order, Vec::from_iter(0..len));
        }
    }
}
