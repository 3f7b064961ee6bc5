//! Parses a block of lines as entries.

use serde::{Deserialize, Serialize};
use shardmill_matrix::coordinates::CooEntry;
use shardmill_text::number::rounding::{create_rounding_error, is_rounded};
use shardmill_text::number::{F64_INTEGER_LIMIT, NumericLines, parse_float, parse_unsigned};
use shardmill_text::{Block, ParseError};

/// What each line contains. Rows and columns count from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LineFormat {
    /// A row, a column and a value.
    Triple,
    /// The same, but the declared number of lines excludes zeros.
    SystemdsTriple,
    /// A row and a column. The value is 1.
    Pair,
    /// The next value, in column-major order.
    Value,
    /// The next row: its last value, then `column:value` for the others. Tokens are separated by
    /// this byte or by whitespace.
    SystemdsRow(u8),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct EntryParser {
    pub line_format: LineFormat,
    pub shape: (usize, usize),
    pub allows_rounding: bool,
}

/// The entries of a block. For `SystemdsRow`, rows are relative to the block; for `Value`, rows and
/// columns are 0.
pub struct ParsedEntries {
    pub entries: Vec<CooEntry>,
    /// The lines that count toward the declared number.
    pub line_count: usize,
}

impl EntryParser {
    /// Whether some value is so large that only its text can show whether it is exact.
    fn may_be_rounded(&self, values: &[f64]) -> bool {
        let is_large = |value: &f64| value.abs() >= F64_INTEGER_LIMIT;
        !self.allows_rounding && values.iter().fold(false, |found, value| found | is_large(value))
    }

    /// Parses lines of one value each.
    pub fn parse_values(&self, block: &Block) -> Result<Vec<f64>, ParseError> {
        match NumericLines::<0>::parse(block, b' ', true) {
            Some(lines) if !self.may_be_rounded(&lines.values) => Ok(lines.values),
            _ => Ok(self.parse(block)?.entries.iter().map(|entry| entry.value).collect()),
        }
    }

    /// The fast path of [`parse`](Self::parse), for valid lines with single separators.
    fn parse_regular(&self, block: &Block) -> Option<ParsedEntries> {
        let has_values = match self.line_format {
            LineFormat::Triple | LineFormat::SystemdsTriple => true,
            LineFormat::Pair => false,
            _ => return None,
        };
        let NumericLines { integers: [rows, columns], values } =
            NumericLines::parse(block, b' ', has_values)?;
        if self.may_be_rounded(&values) {
            return None;
        }
        let to_index = |number: i32| (number as usize).wrapping_sub(1);
        let values = values.iter().chain(std::iter::repeat(&1.0));
        let mut entries = Vec::with_capacity(rows.len());
        entries.extend(rows.iter().zip(&columns).zip(values).map(|((&row, &column), &value)| {
            CooEntry::new(to_index(row), to_index(column), value)
        }));
        let is_counted = |entry: &&CooEntry| {
            self.line_format != LineFormat::SystemdsTriple || entry.value != 0.0
        };
        let line_count = entries.iter().filter(is_counted).count();
        let is_valid = entries.iter().all(|entry| entry.is_within(self.shape));
        is_valid.then_some(ParsedEntries { entries, line_count })
    }

    pub fn parse(&self, block: &Block) -> Result<ParsedEntries, ParseError> {
        if let Some(parsed) = self.parse_regular(block) {
            return Ok(parsed);
        }
        let Self { line_format, shape: (row_count, column_count), allows_rounding } = *self;
        let separator =
            if let LineFormat::SystemdsRow(separator) = line_format { separator } else { b' ' };
        let mut entries = Vec::new();
        let mut line_count = 0;
        for (offset, text) in block.lines().filter(|(_, text)| text[0] != b'%') {
            let mut tokens = Tokenizer { offset, rest: text, separator, allows_rounding };
            let mut is_counted = true;
            match line_format {
                LineFormat::Value => entries.push(CooEntry::new(0, 0, tokens.parse_value()?)),
                LineFormat::SystemdsRow(_) => {
                    let label = tokens.parse_value()?;
                    let feature_count = column_count.saturating_sub(1);
                    while let Some(token) = tokens.next_token() {
                        let mut pair = Tokenizer { rest: token, separator: b':', ..tokens };
                        let column = pair.parse_index(
                            "a column of the matrix in the .mtd file,",
                            feature_count,
                        )?;
                        entries.push(CooEntry::new(line_count, column, pair.parse_value()?));
                        pair.expect_end()?;
                    }
                    entries.extend((label != 0.0).then_some(CooEntry::new(
                        line_count,
                        feature_count,
                        label,
                    )));
                }
                // SystemDS writes this for a block without entries.
                _ if text.trim_ascii_end() == b"0 0 0" => continue,
                _ => {
                    let row = tokens.parse_index("a row", row_count)?;
                    let column = tokens.parse_index("a column", column_count)?;
                    let value =
                        if line_format == LineFormat::Pair { 1.0 } else { tokens.parse_value()? };
                    entries.push(CooEntry::new(row, column, value));
                    is_counted = line_format != LineFormat::SystemdsTriple || value != 0.0;
                }
            }
            tokens.expect_end()?;
            line_count += usize::from(is_counted);
        }
        Ok(ParsedEntries { entries, line_count })
    }
}

/// The remaining tokens of the line at `offset`.
struct Tokenizer<'a> {
    offset: usize,
    rest: &'a [u8],
    separator: u8,
    allows_rounding: bool,
}

impl<'a> Tokenizer<'a> {
    #[inline]
    fn next_token(&mut self) -> Option<&'a [u8]> {
        let is_separator = |&byte: &u8| byte == b' ' || byte == b'\t' || byte == self.separator;
        let rest = &self.rest[self.rest.iter().position(|byte| !is_separator(byte))?..];
        let (token, rest) = rest.split_at(rest.iter().position(is_separator).unwrap_or(rest.len()));
        self.rest = rest;
        Some(token)
    }

    /// Parses a number from 1 to `extent` as an index from 0.
    #[inline]
    fn parse_index(&mut self, description: &str, extent: usize) -> Result<usize, ParseError> {
        let token = self.next_token().unwrap_or_default();
        match parse_unsigned(token) {
            Some(number @ 1..) if number <= extent as u64 => Ok(number as usize - 1),
            _ => Err(ParseError::expected(
                self.offset,
                &format!("{description} from 1 to {extent}"),
                token,
            )),
        }
    }

    #[inline]
    fn parse_value(&mut self) -> Result<f64, ParseError> {
        let token = self.next_token().unwrap_or_default();
        let value: f64 = parse_float(token)
            .ok_or_else(|| ParseError::expected(self.offset, "a number", token))?;
        if !self.allows_rounding && value.abs() >= F64_INTEGER_LIMIT && is_rounded(token, value) {
            return Err(ParseError::from_error(self.offset, create_rounding_error::<f64>(token)));
        }
        Ok(value)
    }

    #[inline]
    fn expect_end(mut self) -> Result<(), ParseError> {
        self.next_token()
            .map_or(Ok(()), |extra| Err(ParseError::expected(self.offset, "nothing more", extra)))
    }
}
