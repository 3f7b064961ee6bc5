//! Combines the evidence in a file's first lines.

use shardmill_core::Result;
use shardmill_io::get_format_suffix;

use super::header::{count_title_lines, create_ambiguous_title_error, detect_header};
use super::sample::{Sample, SampleLine, has_timestamps, is_comment, is_sample_complete};
use super::separators::{FieldType, infer_decimal};
use crate::csv::fields::{Dialect, Field};
use crate::csv::metadata::CsvMetadata;
use crate::csv::options::CsvOptions;
use crate::error::{ParseError, quote_excerpt};
use crate::lines::{skip_line_end, split_nonblank_lines};
use crate::text_file::TextFile;

/// What the first lines of a delimited file show. Offsets are into those lines.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct InferredDialect {
    /// The dialect and the columns.
    pub metadata: CsvMetadata,
    /// The offset of the first row, after any title and header.
    pub data_offset: usize,
    /// Whether no column is numeric, so that nothing distinguishes a header from a row. The first
    /// line was taken as a header; the caller should require the `header` option.
    pub is_header_ambiguous: bool,
    /// The columns whose values are mostly non-numeric.
    pub string_columns: Vec<StringColumn>,
    /// The columns of ISO 8601 dates and times.
    pub timestamp_columns: Vec<usize>,
    /// The columns without a value.
    pub empty_columns: Vec<usize>,
    /// The offset and an excerpt of a skipped title that is a valid row if column 0 holds strings.
    row_like_title: Option<(usize, String)>,
}

/// A column whose values are mostly non-numeric.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StringColumn {
    /// The index of the column.
    pub index: usize,
    /// Its first non-numeric value.
    pub example: Vec<u8>,
    /// The offset of that value's line.
    pub offset: usize,
}

impl InferredDialect {
    /// Checks that no skipped title could be a row, once the type of column 0 is known.
    ///
    /// # Errors
    /// If a title has one field and column 0 is not numeric.
    pub fn check_title(&self, is_first_column_numeric: bool) -> Result<(), ParseError> {
        match &self.row_like_title {
            Some((offset, title)) if !is_first_column_numeric => {
                Err(create_ambiguous_title_error(*offset, title))
            }
            _ => Ok(()),
        }
    }
}

/// Infers the dialect of `file`, and makes the file skip all lines before its first row.
///
/// # Errors
/// If the file cannot be read, or as [`infer_dialect`].
pub fn skip_to_rows(file: &mut TextFile, options: &CsvOptions) -> Result<InferredDialect> {
    file.skip_lines(options.skip_lines.unwrap_or(0))?;
    let prefix = file.read_prefix(is_sample_complete)?;
    let inferred = infer_dialect(&prefix, &get_format_suffix(file.path()), options)
        .map_err(|error| file.locate_in_prefix(&prefix, error))?;
    file.skip(&prefix[..inferred.data_offset]);
    Ok(inferred)
}

/// Infers what `options` leave unspecified. This is a pure function.
///
/// `prefix` is the file's first complete lines after any that `options.skip_lines` excludes, and
/// `suffix` is its format suffix, such as `csv`.
///
/// # Errors
/// If a line is malformed, or the lines have two plausible interpretations. The error's hints name
/// the option that chooses between them.
pub fn infer_dialect(
    prefix: &[u8],
    suffix: &str,
    options: &CsvOptions,
) -> Result<InferredDialect, ParseError> {
    let sample = Sample::new(prefix, options, suffix)?;
    let title_count = match options.skip_lines {
        Some(_) => 0,
        None => count_title_lines(&sample, options.header)?,
    };
    let (titles, body) = sample.lines.split_at(title_count);
    let has_header = match (options.header, body) {
        (_, []) => Some(false),
        (None, [first, rest @ ..]) => detect_header(&sample, first, rest)?,
        (specified, _) => specified,
    };
    let header = body.first().filter(|_| has_header != Some(false));
    let rows = &body[usize::from(header.is_some())..];

    let skip_line = |line: &SampleLine| skip_line_end(prefix, line.offset + line.text.len());
    // A line of only delimiters may be a row, unless it follows a title.
    let data_offset = match (header, titles.last(), rows.first()) {
        (Some(header), ..) => skip_line(header),
        (None, Some(title), Some(row)) if !is_comment(title.text) => row.offset,
        (None, Some(title), _) => skip_line(title),
        (None, None, Some(_)) => sample.start_offset,
        (None, None, None) => prefix.len(),
    };

    let regular_lines = body.iter().filter(|line| sample.has_row_length(line));
    let used_column_count = regular_lines.map(SampleLine::trimmed_length).max().unwrap_or(0);
    let column_count = header.map_or(sample.column_count, |header| {
        used_column_count.min(header.fields.len()).max(header.trimmed_length())
    });
    let names = header.map(|header| read_names(header, column_count)).transpose()?;
    let data_lines = split_nonblank_lines(&prefix[data_offset..])
        .map(|(offset, line)| (data_offset + offset, line));
    let delimiter = sample.delimiter;
    let decimal =
        options.decimal.map_or_else(|| infer_decimal(data_lines, delimiter, |_| true), Ok)?;
    let metadata = CsvMetadata {
        dialect: Dialect { delimiter, decimal, empty_is_zero: options.empty_is_zero },
        names,
        column_count,
        may_have_trailing_delimiter: header.is_none()
            && used_column_count < column_count
            && column_count > 1
            && !options.empty_is_zero,
        has_padded_fields: rows
            .last()
            .is_some_and(|row| memchr::memmem::find(row.text, &[delimiter, b' ']).is_some()),
    };

    let (timestamp_columns, other_columns): (Vec<_>, Vec<_>) =
        (0..column_count.min(sample.column_count)).partition(|&index| has_timestamps(rows, index));
    let string_columns =
        other_columns.into_iter().filter_map(|index| find_string_example(&sample, rows, index));
    let is_empty = |&index: &usize| {
        let mut types = rows.iter().filter_map(|row| row.types.get(index));
        types.all(|&field_type| field_type == FieldType::Missing)
    };
    let row_like_title = titles.iter().find(|line| {
        header.is_none()
            && sample.has_row_length(line)
            && line.trimmed_length() == 1
            && !line.text.starts_with(b"# ")
    });
    Ok(InferredDialect {
        metadata,
        data_offset,
        is_header_ambiguous: has_header.is_none(),
        string_columns: string_columns.collect(),
        timestamp_columns,
        empty_columns: (0..column_count).filter(is_empty).collect(),
        row_like_title: row_like_title.map(|line| (line.offset, quote_excerpt(line.text))),
    })
}

fn read_names(header: &SampleLine, column_count: usize) -> Result<Vec<String>, ParseError> {
    let read_name = |field: &Field| field.decode(header.offset).map(String::from);
    header.fields[..column_count].iter().map(read_name).collect()
}

/// `None` unless the column at `index` is mostly non-numeric.
fn find_string_example(sample: &Sample, rows: &[SampleLine], index: usize) -> Option<StringColumn> {
    sample.column_types[index].filter(|&column_type| column_type == FieldType::String)?;
    let row = rows.iter().find(|row| {
        sample.has_row_length(row) && row.types.get(index) == Some(&FieldType::String)
    })?;
    Some(StringColumn { index, example: row.fields[index].raw().into(), offset: row.offset })
}
