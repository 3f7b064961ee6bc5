//! Converts a block's located entries to sorted rows of indices and values.

use std::ops::Range;

use fearless_simd::dispatch;
use shardmill_core::{Error, Hint, Id};
use shardmill_text::number::{
    DecimalParser, IntegerParser, Terminator, TextFloat, parse_float, parse_unsigned,
};
use shardmill_text::positions::Positions;
use shardmill_text::{Block, ParseError, quote_excerpt};

use super::parser::{EndStrategy, LibsvmParser, LibsvmScratch};
use super::tokens::{split_at_colon, split_tokens};
use crate::chunk::{Chunk, IndexVec};

/// The number of features, one more than the largest index, must also fit in an `i64`.
const MAX_INDEX: u64 = i64::MAX as u64 - 1;
const MAX_FIELD: u64 = i32::MAX as u64;

impl LibsvmParser {
    pub(super) fn convert_entries<F: TextFloat>(
        &self,
        strategy: EndStrategy,
        block: &Block,
        scratch: &mut LibsvmScratch,
        chunk: &mut Chunk<F>,
    ) -> Result<(), ParseError> {
        let LibsvmScratch { colons, field_colons, row_spans, token_starts, value_starts, ends } =
            scratch;
        let mut narrow = match std::mem::take(&mut chunk.indices) {
            IndexVec::Narrow(reused) => reused,
            IndexVec::Wide(_) => Vec::new(),
        };
        let wide_indices = if self.syntax.has_fields {
            for (entry, field_colon) in
                field_colons.overwrite(colons.len() / 2)[..colons.len() / 2].iter_mut().enumerate()
            {
                (*field_colon, colons[entry]) = (colons[2 * entry], colons[2 * entry + 1]);
            }
            colons.truncate(field_colons.len());
            let wide_fields = self.parse_integers(
                block,
                field_colons,
                Terminator::WHITESPACE,
                token_starts,
                &mut chunk.fields,
            )?;
            if let Some(&(entry, _)) = wide_fields.first() {
                return Err(self.find_error(block, colons[entry] as usize));
            }
            self.parse_integers(block, colons, Terminator::COLON, value_starts, &mut narrow)?
        } else {
            self.parse_integers(block, colons, Terminator::WHITESPACE, token_starts, &mut narrow)?
        };
        chunk.entry_count = colons.len();
        value_starts.truncate(0);
        dispatch!(self.level, _ => value_starts.extend_from(colons, 0..colons.len(), 1));
        if strategy == EndStrategy::Inferred {
            dispatch!(self.level, _ => infer_ends(token_starts, &chunk.offsets, row_spans, ends))
                .map_err(|offset| self.find_error(block, offset))?;
        }
        let text = block.padded_text();
        let parser = DecimalParser { level: self.level, separator: b'.', empty_value: None };
        parser.parse(text, (value_starts, ends), &mut chunk.values, |entry, starts, ends| {
            let start = starts[entry] as usize;
            let end = ends[entry] as usize;
            let value = match text.get(start..end) {
                None if strategy == EndStrategy::Searched => Some(F::from_f64(1.0)),
                value => value.and_then(|value| parse_float(value.trim_ascii_end())),
            };
            value.ok_or_else(|| self.find_error(block, start - 1))
        })?;
        let get_span = |entry: usize| value_starts[entry] as usize..ends[entry] as usize;
        self.rounding.check(self.level, &chunk.values, text, get_span)?;
        let checked = if wide_indices.is_empty() {
            dispatch!(self.level, _ => self.sort_and_check(&mut narrow, chunk))
                .map(|()| IndexVec::Narrow(narrow))
        } else {
            let mut wide: Vec<_> = narrow.into_iter().map(i64::from).collect();
            wide_indices.into_iter().for_each(|(entry, index)| wide[entry] = index);
            self.sort_and_check(&mut wide, chunk).map(|()| IndexVec::Wide(wide))
        };
        chunk.indices = checked.map_err(|entry| self.find_error(block, colons[entry] as usize))?;
        Ok(())
    }

    /// Fills `values`, and returns the integers that exceed `i32`, each with its index.
    fn parse_integers(
        &self,
        block: &Block,
        ends: &mut Positions,
        terminator: Terminator,
        starts: &mut Positions,
        values: &mut Vec<i32>,
    ) -> Result<Vec<(usize, i64)>, ParseError> {
        let text = block.padded_text();
        let mut wide_indices = Vec::new();
        for token in
            (IntegerParser { level: self.level, terminator }).parse(text, ends, starts, values)
        {
            let end = ends[token] as usize;
            let digit_count =
                text[..end].iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
            starts[token] = (end - digit_count) as u32;
            let number = parse_unsigned(&text[end - digit_count..end])
                .filter(|_| terminator.matches(text[end - digit_count - 1]));
            let number = number
                .filter(|&number| number <= MAX_INDEX)
                .ok_or_else(|| self.find_error(block, end))?;
            i32::try_from(number).map_or_else(
                |_| wide_indices.push((token, number as i64)),
                |number| values[token] = number,
            );
        }
        Ok(wide_indices)
    }

    /// Converts indices to sorted, distinct columns. Fails with an entry whose index is out of
    /// range.
    #[inline(always)]
    fn sort_and_check<I: Id, F: TextFloat>(
        &self,
        indices: &mut Vec<I>,
        chunk: &mut Chunk<F>,
    ) -> Result<(), usize> {
        let Some(&first) = indices.first() else { return Ok(()) };
        let (min_index, max_index) = indices
            .iter()
            .fold((first, first), |(min, max), &index| (min.min(index), max.max(index)));
        let base = i64::from(self.index_base);
        let is_out_of_range = |&index: &I| {
            index.into() < base
                || self
                    .feature_count
                    .is_some_and(|feature_count| (index.into() - base) as u64 >= feature_count)
        };
        if is_out_of_range(&min_index) || is_out_of_range(&max_index) {
            return Err(indices.iter().position(is_out_of_range).unwrap_or(0));
        }
        chunk.bounds.feature_count = (max_index.into() + 1 - base) as u64;
        chunk.bounds.has_index_zero = min_index.into() == 0;
        if !self.sorts_rows {
            return Ok(());
        }
        let descent_count: u32 =
            indices.iter().zip(&indices[1..]).map(|(left, right)| u32::from(left >= right)).sum();
        let row_starts = chunk
            .offsets
            .windows(2)
            .filter(|row| 0 < row[0] && row[0] < row[1])
            .map(|row| row[0] as usize);
        if descent_count
            != row_starts.map(|start| u32::from(indices[start - 1] >= indices[start])).sum::<u32>()
        {
            sort_rows(&chunk.offsets, indices, &mut chunk.values, &mut chunk.fields);
            // In libffm, one index may occur in several fields.
            if !self.syntax.has_fields {
                sum_repeated_indices(&mut chunk.offsets, indices, &mut chunk.values);
                chunk.entry_count = indices.len();
            }
        }
        if base > 0 {
            indices.iter_mut().for_each(|index| *index = I::from_i64((*index).into() - 1));
        }
        Ok(())
    }

    /// Finds the first malformed token in the line that contains `offset`, which must have one.
    #[cold]
    pub(super) fn find_error(&self, block: &Block, offset: usize) -> ParseError {
        let line = &block.padded_text()[block.find_line(offset)];
        let mut tokens = split_tokens(line).peekable();
        tokens.next_if(|label| {
            !self.syntax.is_unlabeled && (!self.syntax.is_multilabel || !label.contains(&b':'))
        });
        tokens.next_if(|_| self.syntax.has_qid);
        match tokens.find_map(|token| self.find_token_error(token)) {
            Some(error) => ParseError::from_error(offset, error),
            None => ParseError::expected(offset, "a row of entries", line),
        }
    }

    fn find_token_error(&self, token: &[u8]) -> Option<Error> {
        let found = quote_excerpt(token);
        let create_error =
            |expected: &str| Some(Error::data(format!("expected {expected}, found {found}")));
        if token.starts_with(b"qid:") {
            return create_error("an entry: a qid must follow the label, in every row or in none");
        }
        let entry = match split_at_colon(token) {
            _ if !self.syntax.has_fields => token,
            (field, Some(entry)) if entry.contains(&b':') => match parse_unsigned(field) {
                Some(..=MAX_FIELD) => entry,
                _ => return create_error("a field from 0 to 2^31 - 1 in field:index:value"),
            },
            _ => {
                let hint = Hint::set("format", "libsvm").explain("for index:value");
                return Some(create_error("field:index:value")?.with_hint(hint));
            }
        };
        let (index, value) = split_at_colon(entry);
        match (parse_unsigned(index).filter(|&index| index <= MAX_INDEX), self.feature_count) {
            (None, _) => create_error("index:value, with an index from 0 to 2^63 - 2"),
            _ if value.is_some_and(|value| parse_float::<f64>(value).is_none()) => {
                create_error("index:value, with a number as the value")
            }
            (Some(0), _) if self.index_base == 1 => {
                create_error("an index from 1, as index_base is 1")
            }
            (Some(index), Some(feature_count))
                if index - u64::from(self.index_base) >= feature_count =>
            {
                let message = format!(
                    "the index in {found} is beyond the data set's {feature_count} features"
                );
                Some(
                    Error::data(message)
                        .with_hint(Hint::new("num_features").explain("with a larger value")),
                )
            }
            _ => None,
        }
    }
}

/// Infers the end of each entry from the start of the next, or from the end of its row. Fails with
/// the offset of a row that does not start with its first entry.
#[inline(always)]
fn infer_ends(
    token_starts: &Positions,
    offsets: &[u32],
    row_spans: &[Range<u32>],
    ends: &mut Positions,
) -> Result<(), usize> {
    if !token_starts.is_empty() {
        ends.extend_from(token_starts, 1..token_starts.len() + 1, 1_u32.wrapping_neg());
    }
    for (row, span) in offsets.windows(2).zip(row_spans).filter(|(row, _)| row[0] < row[1]) {
        if token_starts[row[0] as usize] != span.start {
            return Err(span.start as usize);
        }
        ends[row[1] as usize - 1] = span.end;
    }
    Ok(())
}

/// Sorts each row by index. Entries with equal indices keep their order.
fn sort_rows<I: Id, F: Copy>(
    offsets: &[u32],
    indices: &mut [I],
    values: &mut [F],
    fields: &mut [i32],
) {
    let mut entries = Vec::new();
    for row in offsets.windows(2).map(|row| row[0] as usize..row[1] as usize) {
        if indices[row.clone()].is_sorted() {
            continue;
        }
        entries.clear();
        entries.extend(
            row.clone().map(|entry| {
                (indices[entry], values[entry], fields.get(entry).copied().unwrap_or(0))
            }),
        );
        entries.sort_by_key(|&(index, ..)| index);
        for (entry, &(index, value, field)) in row.zip(&entries) {
            indices[entry] = index;
            values[entry] = value;
            if let Some(output) = fields.get_mut(entry) {
                *output = field;
            }
        }
    }
}

/// Replaces the entries of a sorted row that have equal indices with their sum.
fn sum_repeated_indices<I: Id, F: TextFloat>(
    offsets: &mut [u32],
    indices: &mut Vec<I>,
    values: &mut Vec<F>,
) {
    let mut row_start = 0;
    let mut kept_count = 0;
    for row_end in &mut offsets[1..] {
        for entry in row_start..*row_end as usize {
            if entry > row_start && indices[entry] == indices[kept_count - 1] {
                let sum = values[kept_count - 1].into() + values[entry].into();
                values[kept_count - 1] = F::from_f64(sum);
            } else {
                indices[kept_count] = indices[entry];
                values[kept_count] = values[entry];
                kept_count += 1;
            }
        }
        row_start = std::mem::replace(row_end, kept_count as u32) as usize;
    }
    indices.truncate(kept_count);
    values.truncate(kept_count);
}
