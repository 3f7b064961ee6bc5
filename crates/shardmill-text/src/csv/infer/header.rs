//! Distinguishes titles and headers from rows.
//!
//! A line is skipped only if it cannot be a row. A line that might be one is either parsed as a row,
//! and so fails with its line number if it is not, or is rejected as ambiguous.

use shardmill_core::Hint;

use super::sample::{Sample, SampleLine, has_timestamps, is_comment};
use super::separators::FieldType;
use crate::csv::fields::{Dialect, Field};
use crate::csv::timestamp::parse_timestamp;
use crate::error::{ParseError, quote_excerpt};
use crate::number::parse_unsigned;

/// The advice for a line that could be a header or a row.
pub fn create_header_hints() -> [Hint; 2] {
    [Hint::set("header", true), Hint::set("header", false)]
}

pub fn create_ambiguous_title_error(offset: usize, quoted_line: &str) -> ParseError {
    ParseError::new(offset, format!("{quoted_line} could be a title or a row"))
        .with_hints([Hint::new("skip_lines")
            .explain("with the number of lines before the header or the rows")])
}

/// Whether `line` has strings, and no number, in the numeric columns.
fn has_only_names(sample: &Sample, line: &SampleLine) -> bool {
    sample.has_row_length(line)
        && sample.has_in_numeric_column(line, FieldType::String)
        && !sample.has_in_numeric_column(line, FieldType::Number)
}

/// Whether `line` is a title that a spreadsheet has padded with delimiters.
fn is_padded_title(sample: &Sample, line: &SampleLine) -> bool {
    line.trimmed_length() == 1
        && line.types[0] == FieldType::String
        && sample.column_count > 1
        && (line.precedes_blank_line || sample.column_count > 2)
}

/// The number of lines before the header or, without one, before the rows.
pub fn count_title_lines(sample: &Sample, has_header: Option<bool>) -> Result<usize, ParseError> {
    let is_mostly_empty = |line: &SampleLine| {
        line.count_nonempty_fields() <= 2
            && line.count_nonempty_fields() < sample.min_field_count
            && line.types[0] == FieldType::String
    };
    let may_be_preamble = |line: &&SampleLine| {
        !sample.has_row_length(line)
            || has_only_names(sample, line)
            || is_mostly_empty(line)
            || (line.precedes_blank_line && sample.has_in_numeric_column(line, FieldType::String))
            || line.text.starts_with(b"# ")
    };
    let preamble = &sample.lines[..sample.lines.iter().take_while(may_be_preamble).count()];
    let is_header =
        |line: &SampleLine| has_only_names(sample, line) && !is_padded_title(sample, line);
    let Some(last) = preamble.iter().rposition(is_header).filter(|_| has_header != Some(false))
    else {
        return count_titles_without_header(sample, preamble, has_header);
    };
    let is_single_spaced =
        sample.lines[last..].iter().rev().skip(1).any(|line| !line.precedes_blank_line);
    let other_candidate = preamble[..last].iter().position(|line| {
        is_header(line)
            && !(line.precedes_blank_line && is_single_spaced)
            && !is_comment(line.text)
            && line.count_nonempty_fields() >= preamble[last].count_nonempty_fields()
    });
    match other_candidate {
        None => Ok(last),
        Some(first) if has_header.is_some() => Ok(first),
        Some(first) => {
            let [first_text, last_text] =
                [first, last].map(|index| quote_excerpt(preamble[index].text));
            let message = format!(
                "both {first_text} and {last_text} have strings where the rows have numbers"
            );
            Err(ParseError::new(preamble[last].offset, message).with_hints([
                Hint::new("skip_lines").explain("to skip the lines before the header"),
                Hint::set("header", false).explain("as well, to skip both"),
            ]))
        }
    }
}

/// Without a header after them, only lines that cannot be a malformed row are titles.
fn count_titles_without_header(
    sample: &Sample,
    preamble: &[SampleLine],
    has_header: Option<bool>,
) -> Result<usize, ParseError> {
    let is_title = |line: &&SampleLine| {
        let has_only_strings = line.types.iter().all(|&field_type| field_type == FieldType::String);
        let is_prose = line.fields.len() == 1
            || line.precedes_blank_line
            || (has_only_strings && sample.delimiter == b' ');
        is_comment(line.text)
            || (is_padded_title(sample, line)
                && (has_only_names(sample, line) || line.precedes_blank_line))
            || (!sample.has_row_length(line) && is_prose && line.types.contains(&FieldType::String))
    };
    let titles = &preamble[..preamble.iter().take_while(is_title).count()];
    let could_be_row = |line: &&SampleLine| {
        has_header != Some(true)
            && sample.has_row_length(line)
            && sample.column_types[0] == Some(FieldType::String)
            && !sample.has_in_numeric_column(line, FieldType::String)
            && !line.text.starts_with(b"# ")
    };
    if let Some(line) = titles.iter().find(could_be_row) {
        return Err(create_ambiguous_title_error(line.offset, &quote_excerpt(line.text)));
    }
    let could_be_one_number =
        |row: &SampleLine| !row.text.contains(&b'.') && !row.types.contains(&FieldType::String);
    if let Some(line) = titles.last()
        && sample.delimiter == b','
        && sample.column_count == 2
        && line.fields.len() == 1
        && !line.precedes_blank_line
        && !is_comment(line.text)
        && sample.lines[titles.len()..].iter().all(could_be_one_number)
    {
        let message = format!(
            "{} could be a title above two columns, or the name of one column with decimal commas",
            quote_excerpt(line.text)
        );
        return Err(ParseError::new(line.offset, message).with_hints([
            Hint::set("skip_lines", 1).explain("for the former"),
            Hint::set("delimiter", ";").explain("for the latter"),
        ]));
    }
    Ok(titles.len())
}

/// Whether `first` is a header. `None` if there is no numeric column to decide by.
pub fn detect_header(
    sample: &Sample,
    first: &SampleLine,
    rows: &[SampleLine],
) -> Result<Option<bool>, ParseError> {
    if !sample.has_row_length(first) {
        return Ok(Some(false));
    }
    let has_number = sample.has_in_numeric_column(first, FieldType::Number);
    let timestamp_column = (0..first.fields.len())
        .find(|&index| first.types[index] == FieldType::String && has_timestamps(rows, index));
    if let Some(index) = timestamp_column.filter(|_| !has_number) {
        return Ok(Some(parse_timestamp(first.fields[index].raw()).is_none()));
    }
    if !sample.column_types.contains(&Some(FieldType::Number))
        && first.types.contains(&FieldType::String)
    {
        return Ok(rows.is_empty().then_some(true));
    }
    if has_quoted_numeric_names(sample, first, rows) {
        return Ok(Some(true));
    }
    let string = sample.filter_numeric_columns(first, FieldType::String).next();
    let ambiguity = match string {
        Some(string) if has_number => Some(format!(
            "the numeric columns have both numbers and {} here",
            quote_excerpt(string.raw())
        )),
        _ if has_default_names(sample, first, rows) => Some("the fields count up from 0".into()),
        _ if has_year_names(sample, first, rows) => {
            Some("the numbers here look like years, and those below do not".into())
        }
        _ if is_axis(sample, first, rows) => {
            Some("the numbers here are ordered like an axis, unlike those below".into())
        }
        Some(_) => find_value_like_name(first, rows)
            .map(|name| format!("{} resembles the values below it", quote_excerpt(name.raw()))),
        None => None,
    };
    let Some(cause) = ambiguity else { return Ok(Some(string.is_some())) };
    let message = format!("{cause}, so this line could be a header or a row");
    Err(ParseError::new(first.offset, message).with_hints(create_header_hints()))
}

/// Whether `first` could be pandas' names for the columns of a bare array: `0,1,2`, optionally
/// after an empty name for the index.
fn has_default_names(sample: &Sample, first: &SampleLine, rows: &[SampleLine]) -> bool {
    let index_column_count = usize::from(first.fields[0].raw().is_empty());
    let mut names = first.fields[index_column_count..].iter().enumerate();
    let has_fractions = |row: &SampleLine| {
        row.fields.iter().skip(index_column_count).all(|field| field.raw().contains(&b'.'))
    };
    names.all(|(index, name)| name.raw() == index.to_string().as_bytes())
        && first.fields.len() > 1
        && rows.first().is_some_and(|row| {
            has_fractions(row)
                || (first.fields.len() > 3
                    && !parse_integers(sample, row).is_some_and(|integers| integers.is_sorted()))
                || (index_column_count == 1 && row.fields[0].raw() == b"0")
        })
}

fn is_strictly_monotonic<T: PartialOrd>(values: &[T]) -> bool {
    values.is_sorted_by(|a, b| a < b) || values.is_sorted_by(|a, b| a > b)
}

/// Whether `first`, unlike all `rows`, is a monotonic sequence of years.
fn has_year_names(sample: &Sample, first: &SampleLine, rows: &[SampleLine]) -> bool {
    let has_years = |line: &SampleLine| {
        parse_integers(sample, line).is_some_and(|years| {
            years.len() > 1
                && years.iter().all(|year| (1800..=2100).contains(year))
                && is_strictly_monotonic(&years)
        })
    };
    has_years(first) && !rows.is_empty() && !rows.iter().any(has_years)
}

/// Whether the numbers in `first` could be coordinates that name the columns, such as wavelengths:
/// they are strictly monotonic, and differ in kind from those in `rows`.
fn is_axis(sample: &Sample, first: &SampleLine, rows: &[SampleLine]) -> bool {
    let numeric_columns =
        Vec::from_iter((0..first.fields.len().min(sample.column_count)).filter(|&index| {
            first.types[index] == FieldType::Number
                && sample.column_types[index] == Some(FieldType::Number)
        }));
    let parse_line = |line: &SampleLine| {
        let parse_field = |&index: &usize| {
            let field = line.fields.get(index)?.raw();
            let decimal = if field.contains(&b',') { b',' } else { b'.' };
            Dialect { decimal, ..Dialect::new(sample.delimiter) }.parse_number::<f64>(field)
        };
        Vec::from_iter(numeric_columns.iter().map(|index| parse_field(index).unwrap_or(f64::NAN)))
    };
    let is_evenly_spaced = |values: &[f64]| {
        values.array_windows().all(|[a, b, c]| ((c - b) - (b - a)).abs() <= 1e-6 * (b - a).abs())
    };
    let axis = parse_line(first);
    if axis.len() < 3 || rows.is_empty() || !is_strictly_monotonic(&axis) {
        return false;
    }
    let rows = Vec::from_iter(rows.iter().map(parse_line));
    let is_outlier = |index: usize| {
        let values = rows.iter().map(|row| row[index]);
        let min = values.clone().fold(f64::INFINITY, f64::min);
        let max = values.fold(f64::NEG_INFINITY, f64::max);
        // Without a spread to compare with, the magnitude is the scale.
        let margin = 4.0 * if min < max { max - min } else { max.abs() };
        min <= max && !(min - margin..=max + margin).contains(&axis[index])
    };
    // Eight random values are monotonic with a probability of 1 in 20,000.
    (axis.len() >= 8 && !rows.iter().any(|row| is_strictly_monotonic(row)))
        || (axis.len() >= 4
            && rows.len() >= 4
            && is_evenly_spaced(&axis)
            && !rows.iter().any(|row| is_evenly_spaced(row)))
        || (0..axis.len()).all(is_outlier)
}

/// Whether the numbers in `first` are quoted as text, while those in `rows` are not.
fn has_quoted_numeric_names(sample: &Sample, first: &SampleLine, rows: &[SampleLine]) -> bool {
    // A decimal comma is another reason for quotes.
    let is_text = |field: &Field| field.is_quoted() && !field.raw().contains(&b',');
    let has_number = |line| sample.has_in_numeric_column(line, FieldType::Number);
    has_number(first)
        && sample.filter_numeric_columns(first, FieldType::Number).all(is_text)
        && rows.iter().any(has_number)
        && !rows
            .iter()
            .any(|row| sample.filter_numeric_columns(row, FieldType::Number).any(is_text))
}

/// The numbers in `line`, if all are non-negative integers.
fn parse_integers(sample: &Sample, line: &SampleLine) -> Option<Vec<u64>> {
    let numbers = sample.filter_numeric_columns(line, FieldType::Number);
    numbers.map(|field| parse_unsigned(field.raw())).collect()
}

/// A field of a candidate header that recurs in its column without the rest of the header, or that
/// is a code such as `000000001X` above codes of the same length.
fn find_value_like_name<'a>(header: &'a SampleLine, rows: &[SampleLine]) -> Option<&'a Field<'a>> {
    let rows = Vec::from_iter(rows.iter().filter(|row| row.text != header.text));
    let mut names = header.fields.iter().enumerate();
    let found = names.find(|&(index, name)| {
        let name = name.raw();
        let mut values = rows.iter().filter_map(|row| row.fields.get(index)).map(Field::raw);
        let digit_count = name.iter().filter(|byte| byte.is_ascii_digit()).count();
        let is_code = digit_count >= 7 && digit_count + 1 == name.len() && !rows.is_empty();
        header.types[index] == FieldType::String
            && ((is_code && values.clone().all(|value| value.len() == name.len()))
                || values.any(|value| value == name))
    });
    found.map(|(_, name)| name)
}
