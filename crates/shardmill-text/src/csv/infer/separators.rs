//! Infers the delimiter and the decimal separator.

use memchr::{memchr, memchr_iter};
use shardmill_core::Hint;

use crate::csv::fields::{Dialect, Field, is_missing};
use crate::error::{ParseError, quote_excerpt};
use crate::number::parse_float;

/// In order of preference: a comma may be a decimal separator, and a space part of a string.
const DELIMITERS: [u8; 5] = *b"\t;|, ";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FieldType {
    Missing,
    Number,
    String,
}

impl FieldType {
    /// Accepts any use of commas in a number, since a malformed number still shows that its line is
    /// a row.
    pub fn classify(field: &Field) -> Self {
        let text = field.raw().trim_ascii();
        let is_numeric = |byte: &u8| byte.is_ascii_digit() || b"+-.,eE".contains(byte);
        if is_missing(text) {
            Self::Missing
        } else if parse_float::<f64>(text).is_some()
            || (text.contains(&b',')
                && text.iter().all(is_numeric)
                && text.iter().any(u8::is_ascii_digit))
        {
            Self::Number
        } else {
            Self::String
        }
    }
}

pub struct Mode {
    pub value: usize,
    pub frequency: usize,
}

/// The most frequent of `values`. The earliest wins a tie.
pub fn find_mode(values: &[usize]) -> Option<Mode> {
    let count = |&value: &usize| Mode {
        value,
        frequency: values.iter().filter(|&&other| other == value).count(),
    };
    values.iter().rev().map(count).max_by_key(|mode| mode.frequency)
}

/// The largest number of `lines` that `delimiter` splits into equally many fields, at least two.
fn count_consistent_lines(lines: &[&[u8]], delimiter: u8) -> usize {
    let count_fields = |line: &&[u8]| match (memchr(delimiter, line), memchr(b'"', line)) {
        (None, _) => 0,
        (_, None) if delimiter != b' ' => memchr_iter(delimiter, line).count() + 1,
        _ => {
            let mut field_count = 0;
            Dialect::new(delimiter).for_each_field(line, 0, |_| field_count += 1).ok();
            field_count
        }
    };
    let field_counts = Vec::from_iter(lines.iter().map(count_fields).filter(|&count| count > 1));
    find_mode(&field_counts).map_or(0, |mode| mode.frequency)
}

/// The delimiter that splits the most lines into equally many fields.
pub fn infer_delimiter(lines: &[&[u8]], suffix: &str) -> u8 {
    let choose_best = |candidates: &[u8]| {
        let scores = candidates.iter().map(|&delimiter| count_consistent_lines(lines, delimiter));
        let scored = candidates.iter().zip(scores).rev().filter(|&(_, score)| score > 0);
        scored.max_by_key(|&(_, score)| score).map(|(&delimiter, _)| delimiter)
    };
    let is_string = |field: &Field| FieldType::classify(field) == FieldType::String;
    let split_on_whitespace = |line| Dialect::new(b' ').split_fields(line, 0).ok();
    let last_tokens = lines.last().and_then(|&line| split_on_whitespace(line));
    // Above a single numeric column, whitespace only occurs inside a name or a title.
    let is_single_column =
        last_tokens.as_ref().is_some_and(|tokens| tokens.len() == 1 && !is_string(&tokens[0]))
            && lines
                .iter()
                .filter_map(|&line| split_on_whitespace(line))
                .all(|tokens| tokens.len() == 1 || tokens.iter().any(is_string));
    let whitespace_separates_numbers = !is_single_column
        && last_tokens.is_some_and(|tokens| {
            tokens.iter().all(|token| !is_string(token) && !token.raw().ends_with(b","))
        });
    let candidates = &DELIMITERS[..DELIMITERS.len() - usize::from(!whitespace_separates_numbers)];
    let allows_whitespace = !is_single_column && !matches!(suffix, "csv" | "tsv");
    choose_best(candidates)
        .or_else(|| choose_best(b" ").filter(|_| allows_whitespace))
        .unwrap_or(if suffix == "tsv" { b'\t' } else { b',' })
}

/// The decimal separator of the numeric columns of `lines`, which come with their offsets. It
/// defaults to `,` if the delimiter is `;`, and to `.` otherwise.
///
/// # Errors
/// If the other separator occurs only where it could group thousands, as in `1,234`.
pub fn infer_decimal<'a>(
    lines: impl Iterator<Item = (usize, &'a [u8])>,
    delimiter: u8,
    is_numeric: impl Fn(usize) -> bool,
) -> Result<u8, ParseError> {
    let [default, alternative] = if delimiter == b';' { *b",." } else { *b".," };
    let mut first_ambiguous = None;
    for (offset, line) in lines {
        // Between commas, a decimal comma needs quotes.
        let required_byte = if delimiter == b',' { b'"' } else { alternative };
        let may_use_alternative = memchr(required_byte, line).is_some();
        if delimiter == b',' && !may_use_alternative {
            continue;
        }
        let fields = Dialect::new(delimiter).split_fields(line, offset).unwrap_or_default();
        let mut uses_default = false;
        for (_, field) in fields.iter().enumerate().filter(|&(index, _)| is_numeric(index)) {
            let text = field.raw().trim_ascii();
            let uses_separator = |decimal: u8| {
                let dialect = Dialect { decimal, ..Dialect::new(delimiter) };
                text.contains(&decimal) && dialect.parse_number::<f64>(text).is_some()
            };
            if uses_separator(default) {
                uses_default = true;
            } else if may_use_alternative && uses_separator(alternative) {
                if !could_group_thousands(text) {
                    return Ok(alternative);
                }
                first_ambiguous.get_or_insert((offset, text));
            }
        }
        if uses_default {
            return Ok(default);
        }
    }
    let Some((offset, text)) = first_ambiguous else { return Ok(default) };
    let separator = char::from(alternative);
    let message = format!(
        "the {separator:?} in {} could be a decimal separator or group thousands",
        quote_excerpt(text)
    );
    Err(ParseError::new(offset, message).with_hints([Hint::set(
        "decimal",
        &*separator.to_string(),
    )
    .explain("if it is the former, or save the file without grouping")]))
}

fn could_group_thousands(number: &[u8]) -> bool {
    let digits = number.strip_prefix(b"-").unwrap_or(number);
    let groups = Vec::from_iter(digits.split(|byte| !byte.is_ascii_digit()));
    matches!(groups[..], [[b'1'..=b'9', rest @ ..], [_, _, _]] if rest.len() < 3)
}
