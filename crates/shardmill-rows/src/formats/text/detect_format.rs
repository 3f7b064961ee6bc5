//! Distinguishes delimited text from LibSVM.

use shardmill_core::{Error, Hint, Result};
use shardmill_io::detect::FileType;
use shardmill_text::lines::split_nonblank_lines;
use shardmill_text::number::{parse_float, parse_unsigned};
use shardmill_text::{ParseError, TextFile};

use crate::format::Format;
use crate::formats::libsvm::{could_be_table, has_entries};
use crate::options::ReadOptions;

const SAMPLE_LINE_COUNT: usize = 32;

pub fn is_hash_comment(line: &[u8]) -> bool {
    line.trim_ascii_start().starts_with(b"#")
}

/// The format of `file`, which starts with `prefix`. `LibSvm` also stands for libffm, unless the
/// options or the suffix name that.
pub fn detect_text_format(file: &TextFile, prefix: &[u8], options: &ReadOptions) -> Result<Format> {
    // As a table, the size line would silently become a row.
    if options.format.is_none() && FileType::from_prefix(prefix) == Some(FileType::MatrixMarket) {
        let error = Error::data("this is a Matrix Market file, not a table").in_file(file.path());
        return Err(error.with_hint(Hint::set("format", "mm").explain("to read it on its own")));
    }
    let has_table_options = options.iter_columns().next().is_some()
        || options.delimiter.is_some()
        || options.header == Some(true);
    let named = Format::from_suffix(file.path()).filter(|format| !format.is_matrix_only());
    let format = match options.format.or(named) {
        Some(format) => format,
        None => infer_format(prefix, options, has_table_options)
            .map_err(|error| file.locate_in_prefix(prefix, error))?,
    };
    if !format.is_table() && has_table_options && options.like.is_none() {
        let message = format!(
            "{:?} is read as {format}, which has no columns, header or delimiter",
            file.path()
        );
        return Err(
            Error::usage(message).with_hint(Hint::set("format", "csv").explain("if it is a table"))
        );
    }
    if format.is_table() && options.has_label.is_some() {
        let hint = Hint::new("label_column").explain("to select a table's labels");
        return Err(Error::usage("has_label is for LibSVM").with_hint(hint));
    }
    if format.is_table() && options.multilabel == Some(true) {
        let hint = Hint::new("label_column").explain("with a list of columns instead");
        return Err(Error::usage("multilabel is for LibSVM").with_hint(hint));
    }
    Ok(format)
}

fn infer_format(
    prefix: &[u8],
    options: &ReadOptions,
    has_table_options: bool,
) -> Result<Format, ParseError> {
    let rows = split_nonblank_lines(prefix).filter(|(_, line)| !is_hash_comment(line));
    let (offsets, rows): (Vec<_>, Vec<_>) = rows.take(SAMPLE_LINE_COUNT).unzip();
    let has_entries = rows.iter().any(|row| has_entries(row));
    let is_ambiguous = has_entries && could_be_table(rows.iter().copied());
    if has_entries && !is_ambiguous && options.delimiter.is_none() {
        return Ok(Format::LibSvm);
    }
    if has_table_options {
        return Ok(Format::Csv);
    }
    if options.multilabel == Some(true) || options.has_label.is_some() {
        return Ok(Format::LibSvm);
    }
    if let Some(format) = options.like.as_ref().and_then(|like| like.format) {
        return Ok(format);
    }
    let (message, formats) = if is_ambiguous {
        (
            "this could be LibSVM, or a table with values such as times that contain a colon",
            ["libsvm", "csv"],
        )
    } else if let Some(format) = infer_without_colons(prefix, &rows) {
        return Ok(format);
    } else {
        (
            "this could be a table of integers, or LibSVM whose indices have no values",
            ["csv", "libsvm"],
        )
    };
    Err(ParseError::new(offsets[0], message)
        .with_hints(formats.map(|name| Hint::set("format", name))))
}

/// Rows such as `1 3 8` are a table, or LibSVM whose indices have no values. `None` if they could
/// be either.
fn infer_without_colons(prefix: &[u8], rows: &[&[u8]]) -> Option<Format> {
    let parse_indices = |line: &&[u8]| {
        let mut tokens = line.split(|&byte| byte == b' ').filter(|token| !token.is_empty());
        parse_float::<f64>(tokens.next()?)?;
        tokens.map(parse_unsigned).collect::<Option<Vec<_>>>()
    };
    let Some(indices) = rows.iter().map(parse_indices).collect::<Option<Vec<_>>>() else {
        return Some(Format::Csv);
    };
    let Some(first) = indices.first() else { return Some(Format::LibSvm) };
    let is_ascending = indices.iter().all(|row| row.is_sorted_by(|a, b| a < b));
    let is_ragged = indices.iter().any(|row| row.len() != first.len());
    // The sampled rows may have only labels, with entries further down.
    let has_later_entries = || split_nonblank_lines(prefix).any(|(_, line)| has_entries(line));
    if (is_ascending && is_ragged) || (first.is_empty() && !is_ragged && has_later_entries()) {
        return Some(Format::LibSvm);
    }
    (!is_ascending || first.len() <= 1).then_some(Format::Csv)
}
