//! Splits a line into fields, and converts a field to a number or a string.

use std::borrow::Cow;
use std::ops::Range;

use memchr::memchr;
use serde::{Deserialize, Serialize};

use crate::error::{ParseError, quote_excerpt};
use crate::number::{TextFloat, parse_float};

/// How NumPy, pandas, R, spreadsheets, databases and the UCI data sets write a missing number.
const MISSING_VALUES: [&str; 10] =
    ["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "\\n"];

/// How a file separates its fields and writes its numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dialect {
    /// A space stands for any run of spaces and tabs.
    pub delimiter: u8,
    /// `.` or `,`.
    pub decimal: u8,
    /// Whether an empty field is 0 instead of missing, as in SystemDS's sparse CSV.
    pub empty_is_zero: bool,
}

/// A field's content, without its quotes or surrounding whitespace.
#[derive(Clone, Debug)]
pub struct Field<'a> {
    line: &'a [u8],
    pub(super) range: Range<usize>,
    is_quoted: bool,
}

impl<'a> Field<'a> {
    /// The field at `range` of `text`, which [`Dialect::for_each_field`] found or would trim.
    #[inline]
    pub fn from_span(text: &'a [u8], range: Range<usize>) -> Self {
        let is_quoted = range.start > 0 && text[range.start - 1] == b'"';
        let leading_whitespace =
            text[range.clone()].len() - text[range.clone()].trim_ascii_start().len();
        let trimmed = range.start + leading_whitespace
            ..range.start + leading_whitespace + text[range.clone()].trim_ascii().len();
        Self { line: text, range: if is_quoted { range } else { trimmed }, is_quoted }
    }

    /// The bytes as written, with inner quotes still doubled.
    #[inline]
    pub fn raw(&self) -> &'a [u8] {
        &self.line[self.range.clone()]
    }

    /// Whether the field is quoted.
    pub fn is_quoted(&self) -> bool {
        self.is_quoted
    }

    /// The content as a string, with doubled quotes unescaped.
    ///
    /// # Errors
    /// An error at `offset` if the field is not UTF-8.
    pub fn decode(&self, offset: usize) -> Result<Cow<'a, str>, ParseError> {
        let text = str::from_utf8(self.raw()).map_err(|_| {
            let found = quote_excerpt(self.raw());
            ParseError::new(offset, format!("{found} is not UTF-8; save the file as UTF-8"))
        })?;
        Ok(if self.is_quoted && text.contains('"') {
            text.replace("\"\"", "\"").into()
        } else {
            text.into()
        })
    }
}

#[inline]
pub(super) fn is_missing(field: &[u8]) -> bool {
    field.len() <= 4
        && MISSING_VALUES.iter().any(|spelling| spelling.as_bytes().eq_ignore_ascii_case(field))
}

impl Dialect {
    /// A dialect with a decimal point, in which an empty field is missing.
    pub fn new(delimiter: u8) -> Self {
        Self { delimiter, decimal: b'.', empty_is_zero: false }
    }

    #[inline]
    fn is_whitespace(self, byte: u8) -> bool {
        byte == b' ' || (byte == b'\t' && self.delimiter != b'\t')
    }

    /// Whether a line has only delimiters and whitespace, as a spreadsheet saves an empty row.
    #[inline]
    pub fn is_empty_row(self, line: &[u8]) -> bool {
        line.iter().all(|&byte| {
            (byte == self.delimiter && !self.empty_is_zero) || self.is_whitespace(byte)
        })
    }

    /// Calls `visit` with each field of `line`.
    ///
    /// # Errors
    /// An error at `offset` if a quote is not closed, or is not followed by a delimiter.
    #[inline]
    pub fn for_each_field<'a>(
        self,
        line: &'a [u8],
        offset: usize,
        mut visit: impl FnMut(Field<'a>),
    ) -> Result<(), ParseError> {
        let splits_on_whitespace = self.delimiter == b' ';
        let ends_field =
            |byte: u8| byte == self.delimiter || (splits_on_whitespace && byte == b'\t');
        let skip_whitespace = |start: usize| {
            start + line[start..].iter().take_while(|&&byte| self.is_whitespace(byte)).count()
        };
        let mut start = skip_whitespace(0);
        loop {
            let mut end;
            if line.get(start) == Some(&b'"') {
                end = find_closing_quote(line, start).ok_or_else(|| {
                    let found = quote_excerpt(&line[start..]);
                    ParseError::new(offset, format!("the quote in {found} is not closed on its line; a field cannot contain a line end"))
                })?;
                visit(Field { line, range: start + 1..end, is_quoted: true });
                end = if splits_on_whitespace { end + 1 } else { skip_whitespace(end + 1) };
                if line.get(end).is_some_and(|&byte| !ends_field(byte)) {
                    return Err(ParseError::expected(
                        offset,
                        "a delimiter after the closing quote",
                        &line[start..],
                    ));
                }
            } else {
                end = start + line[start..].iter().take_while(|&&byte| !ends_field(byte)).count();
                visit(Field {
                    line,
                    range: start..start + line[start..end].trim_ascii_end().len(),
                    is_quoted: false,
                });
            }
            if end == line.len() || (splits_on_whitespace && skip_whitespace(end) == line.len()) {
                return Ok(());
            }
            start = skip_whitespace(end + 1);
        }
    }

    /// The fields of `line`.
    ///
    /// # Errors
    /// An error at `offset` if a quote is not closed, or is not followed by a delimiter.
    pub fn split_fields(self, line: &[u8], offset: usize) -> Result<Vec<Field<'_>>, ParseError> {
        let mut fields = Vec::new();
        self.for_each_field(line, offset, |field| fields.push(field)).map(|()| fields)
    }

    /// Parses a field as a number. An empty field, `NA` and similar spellings are NaN.
    #[inline]
    pub fn parse_number<F: TextFloat>(self, field: &[u8]) -> Option<F> {
        let field = field.trim_ascii();
        let number = match self.decimal {
            _ if field.is_empty() && self.empty_is_zero => Some(F::default()),
            b'.' => parse_float(field),
            _ if field.contains(&b'.') => None,
            separator => parse_float(
                &field
                    .iter()
                    .map(|&byte| if byte == separator { b'.' } else { byte })
                    .collect::<Vec<_>>(),
            ),
        };
        number.or_else(|| is_missing(field).then(|| F::from_f64(f64::NAN)))
    }
}

#[inline]
fn find_closing_quote(line: &[u8], opening: usize) -> Option<usize> {
    let mut start = opening + 1;
    loop {
        let quote = start + memchr(b'"', &line[start..])?;
        if line.get(quote + 1) != Some(&b'"') {
            return Some(quote);
        }
        start = quote + 2;
    }
}

/// Appends `text` as one field, quoted if it could otherwise be misread. It must not contain a line
/// end.
pub fn write_field(line: &mut Vec<u8>, text: &str) {
    let is_unambiguous =
        !text.contains([',', ';', '\t', '|', '"', ' ']) && !text.starts_with(['#', '\u{feff}']);
    if is_unambiguous && text.trim_ascii() == text {
        line.extend_from_slice(text.as_bytes());
    } else {
        write_quoted_field(line, text);
    }
}

/// Appends `text` as one quoted field. It must not contain a line end.
pub fn write_quoted_field(line: &mut Vec<u8>, text: &str) {
    line.extend_from_slice(format!("\"{}\"", text.replace('"', "\"\"")).as_bytes());
}
