//! Converts the located fields of a block to numbers, category codes and timestamps.

use std::ops::Range;

use foldhash::HashMap;
use unicode_normalization::UnicodeNormalization;

use shardmill_core::{Error, Hint};
use shardmill_text::csv::split_fields::Spans;
use shardmill_text::csv::{Field, is_missing_timestamp, parse_timestamp};
use shardmill_text::number::rounding::{RoundingPolicy, find_rounded, parse_integer_magnitude};
use shardmill_text::number::{DecimalParser, TextFloat, parse_float};
use shardmill_text::{ParseError, quote_excerpt};

use super::parser::{CsvParser, CsvScratch};
use crate::categories::OutputColumn;
use crate::chunk::{Chunk, VerbatimField};
use crate::formats::text::settings::ParseMode;

impl CsvParser {
    pub(super) fn convert_fields<F: TextFloat>(
        &self,
        text: &[u8],
        scratch: &mut CsvScratch,
        chunk: &mut Chunk<F>,
    ) -> Result<(), ParseError> {
        let projection = &self.schema.projection;
        let codes = self.encode_categories(text, scratch, chunk)?;
        // A scan needs no values, and leaves their errors to the reader.
        if self.mode == (ParseMode::Scan { checks_values: false }) {
            return Ok(());
        }
        let seconds = self.parse_timestamps(text, scratch, chunk)?;
        let CsvScratch { features, labels, weights, .. } = scratch;
        self.parse_numbers(text, features, &projection.features, &mut chunk.values)?;
        self.parse_numbers(text, labels, &projection.labels, &mut chunk.labels)?;
        self.parse_numbers(text, weights, projection.weight.as_slice(), &mut chunk.weights)?;

        let verbatim_fields = &mut chunk.verbatim_fields;
        let feature_count = projection.features.len();
        let label_count = projection.labels.len();
        self.check_rounding(text, features, &chunk.values, verbatim_fields, |index| {
            (index / feature_count, OutputColumn::Feature(index % feature_count))
        })?;
        self.check_rounding(text, labels, &chunk.labels, verbatim_fields, |index| {
            (index / label_count, OutputColumn::Label(index % label_count))
        })?;
        verbatim_fields.sort_by_key(|field| field.row);

        for (columns, values) in
            [(&projection.categorical, codes), (&projection.timestamps, seconds)]
        {
            for (row, values) in values.chunks(columns.len().max(1)).enumerate() {
                for (&(_, output), &value) in columns.iter().zip(values) {
                    match output {
                        OutputColumn::Feature(column) => {
                            chunk.values[row * feature_count + column] = F::from_f64(value);
                        }
                        OutputColumn::Label(column) => {
                            chunk.labels[row * label_count + column] = value
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// Applies the rounding policy, except that a conversion keeps the integers' text instead of
    /// failing. `locate` gives the row and the column of an index into `values`.
    fn check_rounding<F: TextFloat>(
        &self,
        text: &[u8],
        spans: &Spans,
        values: &[F],
        verbatim_fields: &mut Vec<VerbatimField>,
        locate: impl Fn(usize) -> (usize, OutputColumn),
    ) -> Result<(), ParseError> {
        let keeps_text = matches!(self.mode, ParseMode::Conversion { .. })
            && self.rounding.policy == RoundingPolicy::Reject
            && size_of::<F>() == 8;
        if !keeps_text {
            return self.rounding.check(self.level, values, text, |index| spans.get(index));
        }
        for index in find_rounded(self.level, values, |index| &text[spans.get(index)]) {
            let (row, output) = locate(index);
            let sign = if values[index].into() < 0.0 { "-" } else { "" };
            let magnitude = parse_integer_magnitude(&text[spans.get(index)]);
            let text = magnitude.map(|magnitude| format!("{sign}{magnitude}").into());
            verbatim_fields.extend(text.map(|text| VerbatimField { row, column: output, text }));
        }
        Ok(())
    }

    /// Empties the span of a feature or label, so that the number kernel skips it, and returns it.
    #[inline]
    fn take_span(
        &self,
        scratch: &mut CsvScratch,
        row: usize,
        output: OutputColumn,
    ) -> Range<usize> {
        let projection = &self.schema.projection;
        let (spans, index) = match output {
            OutputColumn::Feature(column) => {
                (&mut scratch.features, row * projection.features.len() + column)
            }
            OutputColumn::Label(column) => {
                (&mut scratch.labels, row * projection.labels.len() + column)
            }
        };
        let span = spans.get(index);
        spans.ends[index] = spans.starts[index];
        span
    }

    /// The Unix seconds of each timestamp column, row by row.
    fn parse_timestamps<F>(
        &self,
        text: &[u8],
        scratch: &mut CsvScratch,
        chunk: &mut Chunk<F>,
    ) -> Result<Vec<f64>, ParseError> {
        let columns = &self.schema.projection.timestamps;
        let keeps_text = self.mode == ParseMode::Conversion { keeps_timestamps: true };
        let mut seconds = Vec::with_capacity(chunk.row_count * columns.len());
        for row in (0..chunk.row_count).take_while(|_| !columns.is_empty()) {
            for &(column, output) in columns {
                let span = self.take_span(scratch, row, output);
                let field = text[span.clone()].trim_ascii();
                if is_missing_timestamp(field) {
                    seconds.push(f64::NAN);
                    continue;
                }
                seconds.push(parse_timestamp(field).ok_or_else(|| {
                    let name = self.schema.metadata.describe_column(column);
                    ParseError::expected(
                        span.start,
                        &format!("an ISO 8601 date in column {name}"),
                        field,
                    )
                })?);
                if keeps_text {
                    let text = String::from_utf8_lossy(field).into();
                    chunk.verbatim_fields.push(VerbatimField { row, column: output, text });
                }
            }
        }
        Ok(seconds)
    }

    /// Assigns each categorical field a code that is local to this chunk, and hides it from the
    /// number kernel.
    fn encode_categories<F>(
        &self,
        text: &[u8],
        scratch: &mut CsvScratch,
        chunk: &mut Chunk<F>,
    ) -> Result<Vec<f64>, ParseError> {
        let projection = &self.schema.projection;
        let mut local_codes = vec![HashMap::<&[u8], f64>::default(); projection.categorical.len()];
        chunk.categories.resize(local_codes.len(), Vec::new());
        let mut codes = Vec::with_capacity(chunk.row_count * local_codes.len());
        for row in (0..chunk.row_count).filter(|_| !projection.categorical.is_empty()) {
            for (column, &(_, output)) in projection.categorical.iter().enumerate() {
                let span = self.take_span(scratch, row, output);
                let field = Field::from_span(text, span.clone());
                let code = match local_codes[column].get(field.raw()) {
                    Some(&code) => code,
                    None if field.raw().is_empty() => f64::NAN,
                    None => {
                        let category = field.decode(span.start)?;
                        // The same string may be saved with composed or decomposed accents.
                        let category: String = if category.is_ascii() {
                            category.into()
                        } else {
                            category.nfc().collect()
                        };
                        if let OutputColumn::Label(_) = output {
                            self.check_label(column, &category, span.start)?;
                        }
                        chunk.categories[column].push(category);
                        *local_codes[column]
                            .entry(field.raw())
                            .or_insert((chunk.categories[column].len() - 1) as f64)
                    }
                };
                codes.push(code);
            }
        }
        Ok(codes)
    }

    /// Rejects a label that is not in the vocabulary of the categorical column at `index`.
    fn check_label(&self, index: usize, label: &str, offset: usize) -> Result<(), ParseError> {
        let Some(categories) = self.vocabularies.as_ref().map(|all| &all[index]) else {
            return Ok(());
        };
        if categories.find_code(label).is_some() {
            return Ok(());
        }
        let name =
            self.schema.metadata.describe_column(self.schema.projection.categorical[index].0);
        let label_count = categories.values.len();
        let expected =
            format!("one of the {label_count} labels of the `like` source in column {name}");
        Err(ParseError::expected(offset, &expected, label.as_bytes()))
    }

    fn parse_numbers<F: TextFloat>(
        &self,
        text: &[u8],
        spans: &mut Spans,
        columns: &[usize],
        values: &mut Vec<F>,
    ) -> Result<(), ParseError> {
        let metadata = &self.schema.metadata;
        if metadata.has_padded_fields {
            for (start, &end) in spans.starts.iter_mut().zip(spans.ends.iter()) {
                while *start < end && text[*start as usize] == b' ' {
                    *start += 1;
                }
            }
        }
        let mut missing = Vec::new();
        for index in (0..spans.ends.len()).take_while(|_| !self.na_values.is_empty()) {
            let field = text[spans.get(index)].trim_ascii();
            if self.na_values.iter().any(|spelling| spelling.as_bytes() == field) {
                spans.ends[index] = spans.starts[index];
                missing.push(index);
            }
        }
        let parser = DecimalParser {
            level: self.level,
            separator: metadata.dialect.decimal,
            empty_value: self.empty_value,
        };
        parser.parse(
            text,
            (&mut spans.starts, &mut spans.ends),
            values,
            |index, starts, ends| {
                let span = starts[index] as usize..ends[index] as usize;
                let field = &text[span.clone()];
                let empty_value = self.empty_value.filter(|_| field.trim_ascii().is_empty());
                empty_value
                    .map(F::from_f64)
                    .or_else(|| metadata.dialect.parse_number(field))
                    .ok_or_else(|| {
                        ParseError::from_error(
                            span.start,
                            self.create_number_error(
                                field.trim_ascii(),
                                columns[index % columns.len()],
                            ),
                        )
                    })
            },
        )?;
        missing.into_iter().for_each(|index| values[index] = F::from_f64(f64::NAN));
        Ok(())
    }

    #[cold]
    fn create_number_error(&self, field: &[u8], column: usize) -> Error {
        let is_kept = |byte: &u8| byte.is_ascii() && !b"., '".contains(byte);
        let digits = Vec::from_iter(field.iter().copied().filter(is_kept));
        let is_formatted_number = parse_float::<f64>(&digits).is_some()
            && digits.len() < field.len()
            && field.last().is_some_and(u8::is_ascii_digit);
        if !is_formatted_number {
            return self.schema.create_non_numeric_error(&[column], field);
        }
        let metadata = &self.schema.metadata;
        let message = format!(
            "expected a number in column {}, found {}; numbers are read with {:?} as the decimal \
             separator, ASCII signs and no grouping of thousands",
            metadata.describe_column(column),
            quote_excerpt(field),
            char::from(metadata.dialect.decimal)
        );
        Error::data(message).with_hint(Hint::new("decimal").explain("to change the separator"))
    }
}
