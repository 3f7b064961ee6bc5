//! Parses a block's indices several at a time, backwards from the end of each.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use super::lanes::{self, TokenGroup};
use crate::positions::{MAX_GROUP_SIZE, Positions, to_bitmask};

/// The bytes that may precede the digits of an integer.
#[derive(Clone, Copy, Debug)]
pub struct Terminator {
    min: u8,
    max_distance: u8,
}

impl Terminator {
    /// A space or a control character.
    pub const WHITESPACE: Self = Self { min: 0, max_distance: b' ' };
    /// Whitespace, or punctuation such as a comma.
    pub const NOT_ABOVE_SLASH: Self = Self { min: 0, max_distance: b'/' };
    /// A colon.
    pub const COLON: Self = Self { min: b':', max_distance: 0 };

    /// Whether `byte` is one of these bytes.
    #[inline]
    pub fn matches(self, byte: u8) -> bool {
        byte.wrapping_sub(self.min) <= self.max_distance
    }
}

/// Parses unsigned integers of which only the end offset is known.
#[derive(Clone, Copy, Debug)]
pub struct IntegerParser {
    /// The SIMD level.
    pub level: Level,
    /// What precedes each integer.
    pub terminator: Terminator,
}

impl IntegerParser {
    /// Replaces `values` with the integers that end at `ends`, and `starts` with their start
    /// offsets. It accepts 1 to 15 digits with a value below 2,100,000,000, and returns the indices
    /// of all other tokens.
    pub fn parse(
        self,
        text: &[u8],
        ends: &mut Positions,
        starts: &mut Positions,
        values: &mut Vec<i32>,
    ) -> Vec<usize> {
        let count = ends.len();
        let mut unparsed = Vec::new();
        values.resize(count.next_multiple_of(MAX_GROUP_SIZE), 0);
        let ends = ends.pad_to_groups();
        let starts = starts.overwrite(count);
        dispatch!(self.level, simd => self.parse_groups(simd, text, ends, starts, values, &mut unparsed));
        values.truncate(count);
        unparsed.retain(|&token| token < count);
        unparsed
    }

    #[inline(always)]
    fn parse_groups<S: Simd>(
        self,
        simd: S,
        text: &[u8],
        ends: &[u32],
        starts: &mut [u32],
        values: &mut [i32],
        unparsed: &mut Vec<usize>,
    ) {
        let outputs =
            starts.chunks_exact_mut(S::u32s::LEN).zip(values.chunks_exact_mut(S::u32s::LEN));
        for (index, (ends, (starts, values))) in
            TokenGroup::split(simd, text, ends).zip(outputs).enumerate()
        {
            let [[earlier_low, last_low], [earlier_high, last_high]] =
                [ends.load_words::<-16>(0), ends.load_words::<-16>(1)];
            let last = self.parse_trailing_digits::<S>(
                [last_low, last_high],
                [S::u64s::splat(simd, u64::MAX); 2],
            );
            let mut value = last.number;
            let mut length = last.length;
            // In most groups, every length is from 1 to 7.
            let mut parsed =
                to_bitmask((last.non_digits | ((length - 1) | length) & !7).simd_eq(0));
            if parsed != lanes::get_full_mask::<S>() {
                let earlier =
                    self.parse_trailing_digits::<S>([earlier_low, earlier_high], last.continues);
                value += earlier.number * 100_000_000;
                length += earlier.length;
                let invalid = last.non_digits | earlier.non_digits | ((length - 1) | length) & !15;
                parsed = to_bitmask(invalid.simd_eq(0) & earlier.number.simd_le(20));
                lanes::record_unparsed::<S>(parsed, index, unparsed);
            }
            value.cast_signed().store_slice(values);
            (ends.positions() - length).store_slice(starts);
        }
    }

    /// Parses the bytes after the last terminator in each selected word.
    #[inline(always)]
    fn parse_trailing_digits<S: Simd>(
        self,
        words: lanes::Halves<S>,
        selected: lanes::Halves<S>,
    ) -> Digits<S> {
        let Terminator { min, max_distance } = self.terminator;
        let [mut length, mut digits, mut non_digits, mut continues] = [words; 4];
        for half in 0..2 {
            let terminators = lanes::expand_mask::<S>(
                (lanes::as_bytes::<S>(words[half]) - min).simd_le(max_distance),
            );
            let inside = lanes::mask_before_first::<S>(terminators.swap_bytes()).swap_bytes()
                & selected[half];
            length[half] = lanes::count_bytes::<S>(inside);
            digits[half] = lanes::as_digits::<S>(words[half]) & inside;
            non_digits[half] = lanes::find_non_digits::<S>(digits[half], digits[half]);
            continues[half] = terminators.simd_eq(0).to_vector().cast_unsigned();
        }
        Digits {
            number: lanes::parse_digits::<S>(digits),
            length: lanes::pack::<S>(length),
            non_digits: lanes::pack::<S>(non_digits),
            continues,
        }
    }
}

struct Digits<S: Simd> {
    number: S::u32s,
    length: S::u32s,
    /// Nonzero if there is a byte other than a digit.
    non_digits: S::u32s,
    continues: lanes::Halves<S>,
}
