//! A file's first lines as fields, with the type of each field and column.

use super::separators::{FieldType, find_mode, infer_delimiter};
use crate::csv::fields::{Dialect, Field};
use crate::csv::options::CsvOptions;
use crate::csv::timestamp::{is_missing_timestamp, parse_timestamp};
use crate::error::ParseError;
use crate::lines::split_nonblank_lines;

const SAMPLE_LINE_COUNT: usize = 32;

/// Whether `line` starts with `#`, other than in Excel's missing value.
pub fn is_comment(line: &[u8]) -> bool {
    line.starts_with(b"#") && !line.starts_with(b"#N/A")
}

/// Whether `prefix` has enough lines to infer a dialect from.
pub fn is_sample_complete(prefix: &[u8]) -> bool {
    let line_count = if prefix.len() > 256 << 10 { 8 } else { SAMPLE_LINE_COUNT };
    split_nonblank_lines(prefix).filter(|(_, line)| !is_comment(line)).nth(line_count).is_some()
}

/// Whether `field` replaces a number in rows, but is never a column name: `-`, `..`, `#DIV/0!`.
fn is_placeholder(field: &[u8]) -> bool {
    matches!(field, [b'#', .., b'!' | b'?']) || field.iter().all(|byte| b"-.*".contains(byte))
}

pub struct SampleLine<'a> {
    pub offset: usize,
    pub text: &'a [u8],
    pub fields: Vec<Field<'a>>,
    /// Parallel to `fields`.
    pub types: Vec<FieldType>,
    /// Whether the next line is blank or has only delimiters.
    pub precedes_blank_line: bool,
}

impl SampleLine<'_> {
    pub fn count_nonempty_fields(&self) -> usize {
        self.fields.iter().filter(|field| !field.raw().is_empty()).count()
    }

    /// The number of fields without the empty ones at the end.
    pub fn trimmed_length(&self) -> usize {
        self.fields.iter().rposition(|field| !field.raw().is_empty()).map_or(0, |last| last + 1)
    }

    /// R's `write.table` quotes its header, and omits the name of the column of row names.
    fn is_r_table_header(&self, column_count: usize) -> bool {
        column_count > 2
            && self.fields.len() + 1 == column_count
            && !self.precedes_blank_line
            && self.fields.iter().all(Field::is_quoted)
            && !self.types.contains(&FieldType::Number)
    }
}

/// Whether at least half of the values that `rows` have in a column are timestamps. The parser
/// reports the others.
pub fn has_timestamps(rows: &[SampleLine], column_index: usize) -> bool {
    if !rows.iter().any(|row| row.types.get(column_index) == Some(&FieldType::String)) {
        return false;
    }
    let fields = rows.iter().filter_map(|row| row.fields.get(column_index)).map(Field::raw);
    let values = fields.filter(|field| !is_missing_timestamp(field));
    let timestamp_count = values.clone().filter_map(parse_timestamp).count();
    timestamp_count > 0 && 2 * timestamp_count >= values.count()
}

pub struct Sample<'a> {
    /// The offset after Excel's `sep=` line, or 0.
    pub start_offset: usize,
    pub delimiter: u8,
    /// Without the lines that have only delimiters.
    pub lines: Vec<SampleLine<'a>>,
    pub column_count: usize,
    /// `column_count` without the trailing columns that are always empty.
    pub min_field_count: usize,
    /// The majority type of each column's values in the later half of the lines, if it has any.
    pub column_types: Vec<Option<FieldType>>,
}

impl<'a> Sample<'a> {
    pub fn new(prefix: &'a [u8], options: &CsvOptions, suffix: &str) -> Result<Self, ParseError> {
        let mut texts = split_nonblank_lines(prefix).peekable();
        let separator_line =
            texts.next_if(|(_, line)| line.len() == 5 && line[..4].eq_ignore_ascii_case(b"sep="));
        let start_offset = separator_line.and(texts.peek()).map_or(0, |&(offset, _)| offset);
        let comment_count = texts.clone().take_while(|(_, line)| is_comment(line)).count();
        let texts = Vec::from_iter(texts.take(comment_count + SAMPLE_LINE_COUNT));
        let body_start = if comment_count < texts.len() { comment_count } else { 0 };
        let body_texts = Vec::from_iter(texts[body_start..].iter().map(|&(_, text)| text));
        let delimiter = options
            .delimiter
            .or(separator_line.map(|(_, line)| line[4]))
            .unwrap_or_else(|| infer_delimiter(&body_texts, suffix));
        let dialect = Dialect { empty_is_zero: options.empty_is_zero, ..Dialect::new(delimiter) };
        let mut lines = tokenize_lines(prefix, &texts, comment_count, dialect)?;

        let body_start = lines.len().saturating_sub(body_texts.len());
        let body = &mut lines[body_start..];
        let column_count = infer_column_count(body);
        // A header is also one name short if each row ends in a delimiter.
        let has_last_column = body.iter().any(|line| line.trimmed_length() == column_count);
        if let Some(header) = body.first_mut()
            && has_last_column
            && header.is_r_table_header(column_count)
        {
            header.fields.insert(0, Field::from_span(header.text, 0..0));
            header.types.insert(0, FieldType::Missing);
        }
        let rows = Vec::from_iter(body.iter().filter(|line| line.fields.len() == column_count));
        let later_rows = &rows[rows.len() / 2..];
        let min_field_count = later_rows.iter().map(|row| row.trimmed_length()).max().unwrap_or(0);
        let column_types =
            (0..column_count).map(|index| find_majority_type(later_rows, index)).collect();
        Ok(Self { start_offset, delimiter, lines, column_count, min_field_count, column_types })
    }

    /// Whether `line` has as many fields as a row.
    pub fn has_row_length(&self, line: &SampleLine) -> bool {
        line.fields.len() >= self.min_field_count.max(1)
            && line.trimmed_length() <= self.column_count
    }

    /// The fields of `field_type` that `line` has in the numeric columns, except placeholders.
    pub fn filter_numeric_columns<'b>(
        &'b self,
        line: &'b SampleLine,
        field_type: FieldType,
    ) -> impl Iterator<Item = &'b Field<'b>> {
        let types = line.types.iter().zip(&self.column_types);
        line.fields.iter().zip(types).filter_map(move |(field, (&actual, &column_type))| {
            let is_selected = actual == field_type
                && column_type == Some(FieldType::Number)
                && !is_placeholder(field.raw());
            is_selected.then_some(field)
        })
    }

    pub fn has_in_numeric_column(&self, line: &SampleLine, field_type: FieldType) -> bool {
        self.filter_numeric_columns(line, field_type).next().is_some()
    }
}

/// Splits `texts`, the first `comment_count` of which are comments, into fields.
fn tokenize_lines<'a>(
    prefix: &[u8],
    texts: &[(usize, &'a [u8])],
    comment_count: usize,
    dialect: Dialect,
) -> Result<Vec<SampleLine<'a>>, ParseError> {
    let mut lines: Vec<SampleLine> = Vec::new();
    for (index, &(offset, text)) in texts.iter().enumerate() {
        if dialect.is_empty_row(text) {
            continue;
        }
        if let Some(previous) = lines.last_mut() {
            let gap = &prefix[previous.offset + previous.text.len()..offset];
            previous.precedes_blank_line = !matches!(gap, b"\n" | b"\r" | b"\r\n");
        }
        let fields = if index < comment_count {
            // NumPy writes a header as a comment.
            let content = text.strip_prefix(b"# ").unwrap_or(text);
            dialect.split_fields(content, offset).unwrap_or_default()
        } else {
            dialect.split_fields(text, offset)?
        };
        let types = fields.iter().map(FieldType::classify).collect();
        lines.push(SampleLine { offset, text, fields, types, precedes_blank_line: false });
    }
    Ok(lines)
}

/// The length of the first line if it has no strings; else the most frequent length, preferably
/// above 1.
fn infer_column_count(lines: &[SampleLine]) -> usize {
    if let Some(first) = lines.first().filter(|first| !first.types.contains(&FieldType::String)) {
        return first.fields.len();
    }
    let lengths = Vec::from_iter(lines.iter().map(|line| line.fields.len()));
    let delimited_lengths = Vec::from_iter(lengths.iter().copied().filter(|&length| length > 1));
    find_mode(&delimited_lengths).or(find_mode(&lengths)).map_or(0, |mode| mode.value)
}

/// `String` or `Number`, which wins a tie. `None` if all values are missing.
fn find_majority_type(rows: &[&SampleLine], column_index: usize) -> Option<FieldType> {
    let count =
        |field_type| rows.iter().filter(|row| row.types[column_index] == field_type).count();
    match [count(FieldType::String), count(FieldType::Number)] {
        [0, 0] => None,
        [strings, numbers] if strings > numbers => Some(FieldType::String),
        _ => Some(FieldType::Number),
    }
}
