//! Finds separators 64 bytes at a time and records their offsets, so that converting the tokens
//! between them needs no search.

use std::ops::{Deref, DerefMut, Range};

use fearless_simd::prelude::*;
use fearless_simd::u8x64;

use crate::block::FRONT_PADDING;

/// The maximum number of tokens that any SIMD level converts in one step.
pub(crate) const MAX_GROUP_SIZE: usize = 16;

/// The number of bytes that one step examines, one for each bit of a `u64`.
pub const WINDOW_BYTES: usize = 64;

/// Loads the window that starts at `offset`.
#[inline(always)]
pub fn load_window<S: Simd>(simd: S, text: &[u8], offset: usize) -> u8x64<S> {
    u8x64::from_slice(simd, &text[offset..offset + WINDOW_BYTES])
}

/// The bits up to and including the lowest set bit of `mask`; all bits if it is 0.
#[inline(always)]
pub fn mask_through_first(mask: u64) -> u64 {
    mask ^ mask.wrapping_sub(1)
}

/// The mask of the bytes of the window at `offset` that lie before `end`.
#[inline(always)]
pub fn mask_before_end(offset: usize, end: usize) -> u64 {
    u64::MAX >> WINDOW_BYTES.saturating_sub(end - offset)
}

/// Converts `mask` to one bit for each lane. The optimization barrier keeps the compiler from
/// moving later arithmetic on the bits back into vector code, one lane at a time.
#[inline(always)]
pub fn to_bitmask<S: Simd>(mask: impl SimdMask<S>) -> u64 {
    #[allow(unused_mut, reason = "other architectures have no barrier")]
    let mut bits = mask.to_bitmask();
    #[cfg(target_arch = "x86_64")]
    // SAFETY: there is no instruction, only a comment that names the register.
    unsafe {
        std::arch::asm!("/* {} */", inout(reg) bits, options(pure, nomem, nostack, preserves_flags));
    }
    bits
}

/// Offsets into a block. Unlike a `Vec`, it may write past its length, which saves a branch per
/// token.
#[derive(Debug, Default)]
pub struct Positions {
    buffer: Vec<u32>,
    len: usize,
}

impl Positions {
    /// The `N` elements from `start`. One more group is always allocated after them.
    #[inline(always)]
    fn reserve_array<const N: usize>(&mut self, start: usize) -> &mut [u32; N] {
        #[cold]
        #[inline(never)]
        fn grow(buffer: &mut Vec<u32>, len: usize) {
            buffer.resize(len + len / 2 + 256, 0);
        }
        if self.buffer.len() < start + N + MAX_GROUP_SIZE {
            grow(&mut self.buffer, start + N + MAX_GROUP_SIZE);
        }
        // SAFETY: the length has just been checked, and `start` is far too small to overflow.
        unsafe { &mut *self.buffer.as_mut_ptr().add(start).cast() }
    }

    /// Appends one position.
    #[inline(always)]
    pub fn push(&mut self, position: usize) {
        *self.reserve_array(self.len) = [position as u32];
        self.len += 1;
    }

    /// Appends `base + i` for each bit `i` of `bits`.
    #[inline(always)]
    pub fn push_bits(&mut self, base: usize, mut bits: u64) {
        let len = self.len;
        let count = bits.count_ones() as usize;
        self.len += count;
        let buffer = self.reserve_array::<WINDOW_BYTES>(len);
        let mut fill = |buffer: &mut [u32]| {
            for position in buffer {
                *position = base as u32 + bits.trailing_zeros();
                bits &= bits.wrapping_sub(1);
            }
        };
        fill(&mut buffer[..4]);
        if count > 4 {
            fill(&mut buffer[4..8]);
        }
        if count > 8 {
            fill(&mut buffer[8..12]);
            buffer[12..count.next_multiple_of(4)]
                .as_chunks_mut::<4>()
                .0
                .iter_mut()
                .for_each(|buffer| fill(buffer));
        }
    }

    /// Appends each position in `range` of `other`, plus `shift`.
    #[inline(always)]
    pub fn extend_from(&mut self, other: &Self, range: Range<usize>, shift: u32) {
        for copied_count in (0..range.len()).step_by(MAX_GROUP_SIZE) {
            let group: &[u32; MAX_GROUP_SIZE] = other.buffer[range.start + copied_count..]
                .first_chunk()
                .expect("`reserve_array` allocates one extra group");
            *self.reserve_array(self.len + copied_count) =
                group.map(|position| position.wrapping_add(shift));
        }
        self.len += range.len();
    }

    /// Replaces the positions with the starts of the tokens that end at `ends`, the first of which
    /// starts at `first_start`. One byte separates adjacent tokens. `ends` must not be empty.
    #[inline(always)]
    pub fn set_starts(&mut self, first_start: usize, ends: &Self) {
        self.truncate(0);
        self.push(first_start);
        self.extend_from(ends, 0..ends.len() - 1, 1);
    }

    /// Keeps the first `len` positions.
    #[inline(always)]
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// Sets the length to `len`, and returns the elements, rounded up to complete groups, for a
    /// kernel to fill.
    #[inline]
    pub fn overwrite(&mut self, len: usize) -> &mut [u32] {
        self.reserve_array::<MAX_GROUP_SIZE>(len);
        self.len = len;
        &mut self.buffer[..len.next_multiple_of(MAX_GROUP_SIZE)]
    }

    /// The positions, followed by valid dummy positions that complete the last group.
    #[inline]
    pub fn pad_to_groups(&mut self) -> &[u32] {
        let padded = self.len.next_multiple_of(MAX_GROUP_SIZE);
        *self.reserve_array(self.len) = [FRONT_PADDING as u32; MAX_GROUP_SIZE];
        &self.buffer[..padded]
    }

    /// The number of positions.
    #[inline(always)]
    #[expect(clippy::len_without_is_empty, reason = "the slice has `is_empty`")]
    pub fn len(&self) -> usize {
        self.len
    }
}

impl Deref for Positions {
    type Target = [u32];

    #[inline(always)]
    fn deref(&self) -> &[u32] {
        &self.buffer[..self.len]
    }
}

impl DerefMut for Positions {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [u32] {
        &mut self.buffer[..self.len]
    }
}
