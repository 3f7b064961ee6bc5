//! Eight bytes of text (a word) in each 64-bit lane of a vector, so that one instruction processes
//! many tokens.
//!
//! One step processes a group of as many tokens as a vector has 32-bit lanes. Their words fill two
//! vectors, the halves, in the order that lets x86 [`pack`] them without crossing its 128-bit
//! blocks: of every four tokens, two go to each half. A word's first character is its lowest byte.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;

use fearless_simd::prelude::*;

pub const EACH_BYTE: u64 = 0x0101_0101_0101_0101;

/// One word of each token of a group.
pub type Halves<S> = [<S as Simd>::u64s; 2];

/// Returns an x86 instruction's result on the levels whose vectors are wider than 128 bits, for
/// the few operations that portable code cannot express as cheaply.
macro_rules! return_x86_intrinsic {
    ($avx2:ident, $avx512:ident, $left:expr, $right:expr) => {
        #[cfg(target_arch = "x86_64")]
        if S::u64s::LEN > 2 {
            use std::mem::transmute_copy as cast;
            let left = &$left;
            let right = &$right;
            // SAFETY: only AVX2 has four such lanes, and only AVX-512 eight; a value of either
            // level proves that the CPU has it. Each cast is between vectors of one size.
            return unsafe {
                match S::u64s::LEN {
                    4 => cast(&$avx2(cast(left), cast(right))),
                    _ => cast(&$avx512(cast(left), cast(right))),
                }
            };
        }
    };
}

#[inline(always)]
pub fn as_bytes<S: Simd>(word: S::u64s) -> S::u8s {
    word.bitcast()
}

/// All ones in each byte that `mask` selects.
#[inline(always)]
pub fn expand_mask<S: Simd>(mask: S::mask8s) -> S::u64s {
    mask.to_vector().bitcast()
}

/// All ones in each byte that equals `byte`.
#[inline(always)]
pub fn mask_equal<S: Simd>(word: S::u64s, byte: u8) -> S::u64s {
    expand_mask::<S>(as_bytes::<S>(word).simd_eq(byte))
}

/// All ones in the bytes before the first that `mask` selects; in all, if it selects none.
#[inline(always)]
pub fn mask_before_first<S: Simd>(mask: S::u64s) -> S::u64s {
    (mask - 1) & !mask
}

/// Maps the characters `0` to `9` to their values, and any other to a larger value.
#[inline(always)]
pub fn as_digits<S: Simd>(word: S::u64s) -> S::u64s {
    word ^ (EACH_BYTE * b'0' as u64)
}

/// Nonzero in each byte that is not a digit in `first` or in `second`.
#[inline(always)]
pub fn find_non_digits<S: Simd>(first: S::u64s, second: S::u64s) -> S::u64s {
    as_bytes::<S>(first).max(as_bytes::<S>(second)).saturating_sub(9).bitcast()
}

/// All ones in the bytes of each token's word number `word` that lie within its length (below 128).
#[inline(always)]
pub fn mask_within_length<S: Simd>(simd: S, lengths: S::u32s, half: usize, word: u64) -> S::u64s {
    let length_bytes = S::u8s::from_fn(simd, |byte| (8 * half + 4 * (byte / 8 % 2)) as u8);
    let lengths: S::i8s = lengths.swizzle_dyn_within_blocks(length_bytes).bitcast();
    let positions = S::u64s::splat(simd, 0x0706_0504_0302_0100 + EACH_BYTE * 8 * word);
    expand_mask::<S>(lengths.simd_gt(positions.bitcast::<S::i8s>()))
}

/// One 32-bit lane a token, in order, that holds the two halves of its word, each saturated to 16
/// bits. So it is zero only if the word is.
#[inline(always)]
pub fn pack<S: Simd>([low, high]: Halves<S>) -> S::u32s {
    return_x86_intrinsic!(_mm256_packs_epi32, _mm512_packs_epi32, low, high);
    low.bitcast::<S::i32s>().saturating_narrow(high.bitcast()).bitcast()
}

/// How many bytes of each word are all ones.
#[inline(always)]
pub fn count_bytes<S: Simd>(mask: S::u64s) -> S::u64s {
    return_x86_intrinsic!(
        _mm256_sad_epu8,
        _mm512_sad_epu8,
        mask & EACH_BYTE,
        S::u64s::splat(mask.token(), 0)
    );
    mask.count_ones() >> 3
}

/// Combines each pair of digits into one number.
#[inline(always)]
fn combine_digit_pairs<S: Simd>(digits: S::u64s) -> S::u32s {
    return_x86_intrinsic!(
        _mm256_maddubs_epi16,
        _mm512_maddubs_epi16,
        digits,
        S::u16s::splat(digits.token(), 1 << 8 | 10)
    );
    ((digits.bitcast::<S::u16s>() * (10 << 8 | 1)) >> 8).bitcast()
}

/// The first 16 bits of each lane times `scale`, plus the second.
#[inline(always)]
fn combine_number_pairs<S: Simd>(numbers: S::u32s, scale: u32) -> S::u32s {
    return_x86_intrinsic!(
        _mm256_madd_epi16,
        _mm512_madd_epi16,
        numbers,
        S::u32s::splat(numbers.token(), 1 << 16 | scale)
    );
    (numbers & 0xffff) * scale + (numbers >> 16)
}

/// Converts each token's eight digits to a number.
#[inline(always)]
pub fn parse_digits<S: Simd>([low, high]: Halves<S>) -> S::u32s {
    let low = combine_number_pairs::<S>(combine_digit_pairs::<S>(low), 100);
    let high = combine_number_pairs::<S>(combine_digit_pairs::<S>(high), 100);
    combine_number_pairs::<S>(pack::<S>([low.bitcast(), high.bitcast()]), 10_000)
}

/// The positions of a group's tokens in padded text.
#[derive(Clone, Copy)]
pub struct TokenGroup<'a, S> {
    simd: S,
    text: &'a [u8],
    positions: &'a [u32],
}

impl<'a, S: Simd> TokenGroup<'a, S> {
    const PADDING_BEFORE: u32 = 16;
    const PADDING_AFTER: usize = 32;

    /// Splits `positions` into groups. Panics unless each has 16 bytes of `text` before it and 32
    /// after.
    #[inline(always)]
    pub fn split(simd: S, text: &'a [u8], positions: &'a [u32]) -> impl Iterator<Item = Self> {
        let mut max_position = S::u32s::splat(simd, 0);
        for group in positions.chunks_exact(S::u32s::LEN) {
            // A position inside the front padding wraps around to a large number.
            max_position =
                max_position.max(S::u32s::from_slice(simd, group) - Self::PADDING_BEFORE);
        }
        let needed = max_position.reduce_max() as usize
            + Self::PADDING_BEFORE as usize
            + Self::PADDING_AFTER;
        assert!(needed <= text.len().min(u32::MAX as usize));
        positions.chunks_exact(S::u32s::LEN).map(move |positions| Self { simd, text, positions })
    }

    #[inline(always)]
    pub fn positions(self) -> S::u32s {
        S::u32s::from_slice(self.simd, self.positions)
    }

    #[inline(always)]
    fn read<T: bytemuck::Pod, const OFFSET: isize>(self, token: usize) -> T {
        const {
            assert!(
                OFFSET >= -(Self::PADDING_BEFORE as isize)
                    && OFFSET + size_of::<T>() as isize <= Self::PADDING_AFTER as isize
            )
        };
        let address =
            self.text.as_ptr().wrapping_add(self.positions[token] as usize).wrapping_offset(OFFSET);
        // SAFETY: `split` has checked that there is this much padding around every position.
        unsafe { address.cast::<T>().read_unaligned() }
    }

    /// The four bytes before each position.
    #[inline(always)]
    pub fn load_last_four(self) -> S::u32s {
        S::u32s::from_fn(
            self.simd,
            #[inline(always)]
            |token| self.read::<u32, -4>(token),
        )
    }

    /// The word at `OFFSET` from each position of one half, and the word after it.
    #[inline(always)]
    pub fn load_words<const OFFSET: isize>(self, half: usize) -> [S::u64s; 2] {
        let even = self.load_every_fourth::<OFFSET>(2 * half);
        let odd = self.load_every_fourth::<OFFSET>(2 * half + 1);
        [unpack_low::<S>(even, odd), unpack_high::<S>(even, odd)]
    }

    /// Sixteen bytes of every fourth token from `first`, one in each 128-bit block.
    #[inline(always)]
    fn load_every_fourth<const OFFSET: isize>(self, first: usize) -> S::u64s {
        #[cfg(target_arch = "x86_64")]
        if S::u64s::LEN > 2 {
            // SAFETY: as in `return_x86_intrinsic`.
            return unsafe {
                let low = _mm256_set_m128i(
                    self.read::<_, OFFSET>(first + 4),
                    self.read::<_, OFFSET>(first),
                );
                if S::u64s::LEN == 4 {
                    return std::mem::transmute_copy(&low);
                }
                let high = _mm256_set_m128i(
                    self.read::<_, OFFSET>(first + 12),
                    self.read::<_, OFFSET>(first + 8),
                );
                std::mem::transmute_copy(&_mm512_inserti64x4::<1>(
                    _mm512_castsi256_si512(low),
                    high,
                ))
            };
        }
        S::u64s::from_slice(self.simd, &self.read::<[u64; 2], OFFSET>(first))
    }
}

#[inline(always)]
fn unpack_low<S: Simd>(even: S::u64s, odd: S::u64s) -> S::u64s {
    return_x86_intrinsic!(_mm256_unpacklo_epi64, _mm512_unpacklo_epi64, even, odd);
    even.zip_low(odd)
}

#[inline(always)]
fn unpack_high<S: Simd>(even: S::u64s, odd: S::u64s) -> S::u64s {
    return_x86_intrinsic!(_mm256_unpackhi_epi64, _mm512_unpackhi_epi64, even, odd);
    even.zip_high(odd)
}

/// Appends the tokens of group number `group` that have no bit in `parsed`.
#[inline(always)]
pub fn record_unparsed<S: Simd>(parsed: u64, group: usize, unparsed: &mut Vec<usize>) {
    #[cold]
    #[inline(never)]
    fn record(mut lanes: u64, first_token: usize, unparsed: &mut Vec<usize>) {
        while lanes != 0 {
            unparsed.push(first_token + lanes.trailing_zeros() as usize);
            lanes &= lanes - 1;
        }
    }
    if parsed != get_full_mask::<S>() {
        record(parsed ^ get_full_mask::<S>(), group * S::u32s::LEN, unparsed);
    }
}

/// A bit for each token of a group.
#[inline(always)]
pub fn get_full_mask<S: Simd>() -> u64 {
    (1 << S::u32s::LEN) - 1
}
