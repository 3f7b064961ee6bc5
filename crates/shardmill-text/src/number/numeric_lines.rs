//! The fast path for lines of a few integers and an optional decimal number, as programs write
//! matrix entries and edges.

use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use shardmill_core::simd;

use super::decimals::DecimalParser;
use super::integers::{IntegerParser, Terminator};
use super::scalar::parse_float;
use crate::block::Block;
use crate::positions::{Positions, WINDOW_BYTES, load_window, mask_before_end, to_bitmask};

/// The columns of a block whose lines start with `N` integers.
#[derive(Debug)]
pub struct NumericLines<const N: usize> {
    /// The integers, column by column.
    pub integers: [Vec<i32>; N],
    /// The number after them, if the lines have one.
    pub values: Vec<f64>,
}

impl<const N: usize> NumericLines<N> {
    /// Parses all lines at once, if each has one `separator` between its numbers, no leading zero
    /// in an integer, and a line feed at its end. A space also matches a tab. Returns `None` for any
    /// other block, valid or not, which the caller must parse itself.
    pub fn parse(block: &Block, separator: u8, has_values: bool) -> Option<Self> {
        let text = block.padded_text();
        let level = simd::get_level();
        let column_count = N + usize::from(has_values);
        let mut token_ends = Positions::default();
        dispatch!(level, simd => for offset in (block.start()..block.end()).step_by(WINDOW_BYTES) {
            let bytes = load_window(simd, text, offset);
            let separators = to_bitmask(bytes.simd_le(b' ') | bytes.simd_eq(separator));
            token_ends.push_bits(offset, separators & mask_before_end(offset, block.end()));
        });
        let is_separator = |&end: &u32| {
            text[end as usize] == separator || (separator, text[end as usize]) == (b' ', b'\t')
        };
        let is_regular = |line: &[u32]| {
            line.len() == column_count
                && text[line[column_count - 1] as usize] == b'\n'
                && line[..column_count - 1].iter().all(is_separator)
        };
        if token_ends.is_empty() || !token_ends.chunks(column_count).all(is_regular) {
            return None;
        }
        let mut token_starts = Positions::default();
        token_starts.set_starts(block.start(), &token_ends);
        let select_column = |positions: &Positions, index: usize| {
            let mut selected = Positions::default();
            let outputs = selected.overwrite(positions.len() / column_count).iter_mut();
            let lines = positions.chunks_exact(column_count);
            outputs.zip(lines).for_each(|(output, line)| *output = line[index]);
            selected
        };
        let mut lines = Self { integers: [const { Vec::new() }; N], values: Vec::new() };
        for (index, integers) in lines.integers.iter_mut().enumerate() {
            let mut starts = Positions::default();
            let mut ends = select_column(&token_ends, index);
            let parser = IntegerParser { level, terminator: Terminator::NOT_ABOVE_SLASH };
            let unparsed = parser.parse(text, &mut ends, &mut starts, integers);
            let has_leading_zero =
                |(&start, &end): (&u32, &u32)| (text[start as usize] == b'0') & (end - start > 1);
            let has_only_digits = *starts == *select_column(&token_starts, index);
            if !unparsed.is_empty()
                || !has_only_digits
                || starts.iter().zip(&*ends).any(has_leading_zero)
            {
                return None;
            }
        }
        if has_values {
            let spans = (&mut select_column(&token_starts, N), &mut select_column(&token_ends, N));
            let parser = DecimalParser { level, separator: b'.', empty_value: None };
            let outcome = parser.parse(text, spans, &mut lines.values, |index, starts, ends| {
                parse_float(&text[starts[index] as usize..ends[index] as usize]).ok_or(())
            });
            outcome.ok()?;
        }
        Some(lines)
    }
}
