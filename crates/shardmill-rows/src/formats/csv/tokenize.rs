//! Locates the fields of a block, and groups them by role.

use std::ops::Range;

use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use shardmill_core::Hint;
use shardmill_text::csv::split_fields::{Spans, split_block, split_line};
use shardmill_text::number::{F64_INTEGER_LIMIT, TextFloat, parse_integer};
use shardmill_text::{Block, ParseError, quote_excerpt};

use super::parser::{CsvParser, CsvScratch};
use super::schema::CsvSchema;
use crate::chunk::Chunk;

impl CsvParser {
    pub fn parse<F: TextFloat>(
        &self,
        block: &Block,
        scratch: &mut CsvScratch,
        chunk: &mut Chunk<F>,
    ) -> Result<(), ParseError> {
        chunk.reset(block);
        dispatch!(self.level, simd => self.locate_fields(simd, block, scratch, chunk))?;
        self.convert_fields(block.padded_text(), scratch, chunk)
    }

    #[inline(always)]
    fn locate_fields<S: Simd, F>(
        &self,
        simd: S,
        block: &Block,
        scratch: &mut CsvScratch,
        chunk: &mut Chunk<F>,
    ) -> Result<(), ParseError> {
        let CsvScratch { line, features, labels, weights } = scratch;
        [&mut *features, labels, weights].into_iter().for_each(Spans::clear);
        let CsvSchema { metadata, projection } = &*self.schema;
        let text = block.padded_text();
        let mut get_position = block.track_positions();
        let mut next = block.start();
        let mut has_last_column = !metadata.may_have_trailing_delimiter;
        let is_regular = split_block(simd, metadata, block, line);
        while next < block.end() {
            let start = next;
            let first_field = if is_regular { chunk.row_count * metadata.column_count } else { 0 };
            if is_regular {
                next = line.ends[first_field + metadata.column_count - 1] as usize + 1;
            } else {
                if matches!(text[start], b'\n' | b'\r')
                    && (metadata.column_count != 1 || !block.is_inner_blank_line(start))
                {
                    next += 1;
                    continue;
                }
                let end = split_line(simd, metadata.dialect, text, start, line)?;
                next = end + 1;
                if metadata.dialect.is_empty_row(&text[start..end])
                    && self.should_skip_empty_line(block, start, line)?
                {
                    continue;
                }
                if line.ends.len() != metadata.column_count {
                    self.normalize_field_count(text, start..end, line)?;
                }
            }
            for run in
                self.feature_ranges.iter().map(|run| first_field + run.start..first_field + run.end)
            {
                features.starts.extend_from(&line.starts, run.clone(), 0);
                features.ends.extend_from(&line.ends, run, 0);
            }
            let get_span = |column: usize| line.get(first_field + column);
            projection.labels.iter().for_each(|&column| labels.push(get_span(column)));
            projection.weight.iter().for_each(|&column| weights.push(get_span(column)));
            if let Some(column) = projection.qid {
                chunk.set_next_qid(self.parse_qid(text, get_span(column), column)?, || {
                    get_position(start)
                });
            }
            has_last_column = has_last_column
                || !text[get_span(metadata.column_count - 1)].trim_ascii().is_empty();
            chunk.row_count += 1;
        }
        chunk.entry_count = features.ends.len();
        chunk.bounds.feature_count =
            (projection.features.len() - usize::from(!has_last_column)) as u64;
        Ok(())
    }

    /// Whether to skip a line that has only delimiters and whitespace. pandas writes a row of
    /// missing values that way, and a spreadsheet a row that is not in use.
    fn should_skip_empty_line(
        &self,
        block: &Block,
        offset: usize,
        line: &Spans,
    ) -> Result<bool, ParseError> {
        let metadata = &self.schema.metadata;
        let could_be_row = match metadata.column_count {
            1 => line.ends.len() == 1 && block.is_inner_blank_line(offset),
            count => {
                line.ends.len()
                    >= (count - usize::from(metadata.may_have_trailing_delimiter)).max(2)
            }
        };
        if !could_be_row || metadata.column_count == 0 {
            return Ok(true);
        }
        self.skip_empty_rows.ok_or_else(|| {
            let message = "every field of this line is empty, so it could be padding or a row of missing values";
            ParseError::new(offset, message).with_hints([
                Hint::set("skip_empty_rows", true).explain("to skip such lines"),
                Hint::set("skip_empty_rows", false).explain("to keep them"),
            ])
        })
    }

    /// Accepts a line that differs from the others only by trailing delimiters.
    fn normalize_field_count(
        &self,
        text: &[u8],
        range: Range<usize>,
        line: &mut Spans,
    ) -> Result<(), ParseError> {
        let metadata = &self.schema.metadata;
        let found = line.ends.len();
        if metadata.may_have_trailing_delimiter && found + 1 == metadata.column_count {
            line.push(range.end..range.end);
        }
        if line.ends.len() >= metadata.column_count
            && (metadata.column_count..found)
                .all(|extra| text[line.get(extra)].trim_ascii().is_empty())
        {
            return Ok(());
        }
        let expected = metadata.column_count;
        let delimiter = metadata.dialect.delimiter as char;
        let line_excerpt = quote_excerpt(&text[range.clone()]);
        let message = format!(
            "expected {expected} fields between {delimiter:?}, found {found} in {line_excerpt}"
        );
        Err(ParseError::new(range.start, message).with_hints([
            Hint::new("delimiter").explain("if the fields have another"),
            Hint::new("skip_lines").explain("if the rows start later"),
        ]))
    }

    fn parse_qid(
        &self,
        text: &[u8],
        span: Range<usize>,
        column: usize,
    ) -> Result<i128, ParseError> {
        let field = text[span.clone()].trim_ascii();
        let is_exact_integer =
            |number: &f64| number.fract() == 0.0 && number.abs() < F64_INTEGER_LIMIT;
        let id = parse_integer(field).or_else(|| {
            self.schema
                .metadata
                .dialect
                .parse_number::<f64>(field)
                .filter(is_exact_integer)
                .map(|id| id as i128)
        });
        id.ok_or_else(|| {
            ParseError::expected(
                span.start,
                &format!(
                    "an integer as the qid in column {}",
                    self.schema.metadata.describe_column(column)
                ),
                field,
            )
        })
    }
}
