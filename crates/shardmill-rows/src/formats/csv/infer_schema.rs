//! Infers the schema of a data set of CSV files, each of which may have its own title and header.

use std::path::Path;

use foldhash::HashSet;
use shardmill_core::{Result, threads};
use shardmill_io::get_format_suffix;
use shardmill_text::csv::{
    Column, CsvMetadata, CsvOptions, Dialect, Field, InferredDialect, create_header_hints,
    infer_decimal, infer_dialect, is_comment, is_missing_timestamp, is_sample_complete,
    parse_timestamp,
};
use shardmill_text::lines::split_nonblank_lines;
use shardmill_text::{ParseError, TextFile};

use super::schema::CsvSchema;
use super::select::{match_columns, select_columns};
use crate::format::Format;
use crate::formats::text::settings::TextSettings;
use crate::options::{OpenMode, ReadOptions};

/// Infers the schema from the file at `first_index`, which starts with `prefix`, and makes every
/// file skip to its first row.
pub fn infer_csv_schema(
    files: &mut [TextFile],
    first_index: usize,
    prefix: &[u8],
    options: &ReadOptions,
    settings: &TextSettings,
    mode: OpenMode,
) -> Result<CsvSchema> {
    let (earlier_files, rest) = files.split_at_mut(first_index);
    let (first, later_files) =
        rest.split_first_mut().expect("`first_index` is the index of a file");
    let like = options.like.as_ref().and_then(|like| like.line_syntax.as_ref()?.as_csv());
    let like_names = like.and_then(|like| like.metadata.names.as_deref());
    let mut csv_options = settings.csv;
    if options.format == Some(Format::Tsv) {
        csv_options.delimiter.get_or_insert(b'\t');
    }
    if options.iter_columns().any(|column| matches!(column, Column::Name(_))) {
        csv_options.header.get_or_insert(true);
    }
    // Only numeric columns may determine the decimal separator, and those are not known yet.
    csv_options.decimal.get_or_insert(b'.');
    let locate = |error| first.locate_in_prefix(prefix, error);
    let mut inferred =
        infer_with_names(first.path(), prefix, &csv_options, like_names).map_err(locate)?;

    let metadata = inferred.metadata.clone();
    let string_columns = inferred.string_columns.iter().map(|column| column.index);
    let inferred_categorical = Vec::from_iter(string_columns.filter(|_| mode == OpenMode::Summary));
    let schema = match like {
        Some(like) => match_columns(metadata, like, options.num_features),
        None => {
            select_columns(metadata, options, &inferred.timestamp_columns, &inferred_categorical)
        }
    };
    let mut schema = schema.map_err(|error| error.in_file(first.path()))?;
    let is_numeric = schema.find_numeric_columns();
    check_sample(&schema, &inferred, &is_numeric, &settings.na_values).map_err(locate)?;
    if inferred.is_header_ambiguous && like_names.is_none() && mode != OpenMode::Summary {
        let message = "no column holds numbers, so the first line could be a header or a row";
        return Err(locate(ParseError::new(0, message).with_hints(create_header_hints())));
    }
    let is_numeric_column = |index: usize| is_numeric.get(index) == Some(&true);
    let (preamble, rows) = prefix.split_at(inferred.data_offset);
    first.skip(preamble);
    if settings.csv.decimal.is_none() {
        let dialect = &mut inferred.metadata.dialect;
        dialect.decimal =
            infer_decimal(split_nonblank_lines(rows), dialect.delimiter, is_numeric_column)
                .map_err(|error| first.locate_in_prefix(rows, error))?;
        schema.metadata.dialect = *dialect;
    }

    let metadata = &inferred.metadata;
    let preamble_line_count =
        split_nonblank_lines(preamble).filter(|(_, line)| !is_comment(line)).count();
    let first_file = FirstFile {
        path: first.path(),
        metadata,
        is_numeric: &is_numeric,
        has_title: preamble_line_count > usize::from(metadata.names.is_some()),
        options: csv_options,
    };
    threads::for_each(earlier_files.iter_mut().chain(later_files), |file| {
        first_file.skip_to_rows(file)
    })?;
    if like.is_none() {
        // A trailing delimiter is no reason to read further.
        let is_trailing =
            |index| metadata.may_have_trailing_delimiter && index + 1 == metadata.column_count;
        let mut untyped_columns = inferred.empty_columns;
        untyped_columns.retain(|&index| is_numeric_column(index) && !is_trailing(index));
        let late_timestamps = find_timestamp_columns(files, metadata.dialect, untyped_columns)?;
        let outputs = schema.projection.find_outputs(&late_timestamps);
        schema.projection.timestamps.extend(outputs);
    }
    Ok(schema)
}

/// Rejects a title that could be a row, and columns of strings that would be parsed as numbers.
fn check_sample(
    schema: &CsvSchema,
    inferred: &InferredDialect,
    is_numeric: &[bool],
    na_values: &[String],
) -> Result<(), ParseError> {
    inferred.check_title(is_numeric[0])?;
    let is_missing = |value: &[u8]| na_values.iter().any(|spelling| spelling.as_bytes() == value);
    let invalid = Vec::from_iter(inferred.string_columns.iter().filter(|column| {
        is_numeric.get(column.index) == Some(&true) && !is_missing(&column.example)
    }));
    let Some(first) = invalid.first() else { return Ok(()) };
    let indices = Vec::from_iter(invalid.iter().map(|column| column.index));
    Err(ParseError::from_error(
        first.offset,
        schema.create_non_numeric_error(&indices, &first.example),
    ))
}

/// Like [`infer_dialect`], but a line that repeats `known_names` is a header, however ambiguous it
/// would be by itself.
fn infer_with_names(
    path: &Path,
    prefix: &[u8],
    options: &CsvOptions,
    known_names: Option<&[String]>,
) -> Result<InferredDialect, ParseError> {
    let suffix = get_format_suffix(path);
    if let Some(known_names) = known_names.filter(|_| options.header.is_none())
        && let Ok(inferred) =
            infer_dialect(prefix, &suffix, &CsvOptions { header: Some(true), ..*options })
        && inferred.metadata.names.as_ref().is_some_and(|names| repeats_names(names, known_names))
    {
        return Ok(inferred);
    }
    infer_dialect(prefix, &suffix, options)
}

/// Whether `names` are `known_names`, or some of them in any order, including a non-numeric one.
fn repeats_names(names: &[String], known_names: &[String]) -> bool {
    let is_non_numeric = |name: &String| !name.is_empty() && name.parse::<f64>().is_err();
    let known = HashSet::from_iter(known_names);
    names == known_names
        || (names.iter().all(|name| known.contains(name)) && names.iter().any(is_non_numeric))
}

/// The file from which the schema was inferred, with which all others must agree.
struct FirstFile<'a> {
    path: &'a Path,
    metadata: &'a CsvMetadata,
    is_numeric: &'a [bool],
    has_title: bool,
    options: CsvOptions,
}

impl FirstFile<'_> {
    /// Makes another file skip its title and header. It may have neither, if a tool has split one
    /// file into several.
    fn skip_to_rows(&self, file: &mut TextFile) -> Result<()> {
        let prefix = file.read_prefix(is_sample_complete)?;
        if !self.has_title && self.starts_with_row(&prefix) {
            return Ok(());
        }
        let data_offset = self
            .find_data_offset(file.path(), &prefix)
            .map_err(|error| file.locate_in_prefix(&prefix, error))?;
        file.skip(&prefix[..data_offset]);
        Ok(())
    }

    fn find_data_offset(&self, path: &Path, prefix: &[u8]) -> Result<usize, ParseError> {
        let CsvMetadata { dialect, names: expected_names, .. } = self.metadata;
        let options = CsvOptions {
            delimiter: Some(dialect.delimiter),
            decimal: Some(dialect.decimal),
            header: expected_names.is_none().then_some(false),
            ..self.options
        };
        let inferred = infer_with_names(path, prefix, &options, expected_names.as_deref())?;
        inferred.check_title(self.is_numeric[0])?;
        match (&inferred.metadata.names, expected_names) {
            (Some(found), Some(expected)) if found != expected => {
                let index = found.iter().zip(expected).take_while(|(a, b)| a == b).count();
                let [found, expected] =
                    [found, expected].map(|names| names.get(index).map_or("", String::as_str));
                Err(ParseError::new(
                    0,
                    format!(
                        "the header differs from that of {:?}: column {index} is {found:?} here and {expected:?} there",
                        self.path
                    ),
                ))
            }
            _ => Ok(inferred.data_offset),
        }
    }

    /// Whether the first line of `prefix` is a valid row, and cannot be a header or a title.
    fn starts_with_row(&self, prefix: &[u8]) -> bool {
        let CsvMetadata { dialect, names, column_count, .. } = self.metadata;
        let names = names.as_deref().unwrap_or_default();
        let is_number = |text: &[u8]| dialect.parse_number::<f64>(text).is_some();
        let mut lines = split_nonblank_lines(prefix);
        let Some((offset, line)) = lines.next() else { return false };
        let Ok(fields) = dialect.split_fields(line, offset) else { return false };
        let numeric_columns =
            || (0..*column_count).filter(|&index| self.is_numeric.get(index) == Some(&true));
        // A numeric column distinguishes a header from a row, unless its name is a number too.
        let is_decidable = numeric_columns()
            .any(|index| names.get(index).is_none_or(|name| !is_number(name.as_bytes())));
        // A title has one field, and is followed by a blank line or the header.
        let could_be_title = fields.iter().skip(1).all(|field| field.raw().is_empty())
            && lines.next().is_some_and(|(next_offset, next)| {
                next_offset > offset + line.len() + 2
                    || dialect.is_empty_row(next)
                    || !self.starts_with_row(next)
            });
        is_decidable
            && !could_be_title
            && !line.starts_with(b"# ")
            && fields.len() >= *column_count
            && numeric_columns().all(|index| is_number(fields[index].raw()))
    }
}

/// Those of `untyped_columns` whose first value is a timestamp, within a bounded prefix of the
/// rows. A column such as `cancelled_at` is often empty in the first rows.
fn find_timestamp_columns(
    files: &[TextFile],
    dialect: Dialect,
    mut untyped_columns: Vec<usize>,
) -> Result<Vec<usize>> {
    const MAX_SAMPLE_BYTES: usize = 1 << 20;
    let mut timestamp_columns = Vec::new();
    let mut remaining_bytes = MAX_SAMPLE_BYTES;
    for file in files {
        if untyped_columns.is_empty() || remaining_bytes == 0 {
            break;
        }
        let prefix = file.read_prefix(|text| 2 * text.len() >= remaining_bytes)?;
        remaining_bytes = remaining_bytes.saturating_sub(prefix.len());
        for (offset, line) in split_nonblank_lines(&prefix) {
            let fields = dialect.split_fields(line, offset).unwrap_or_default();
            untyped_columns.retain(|&index| {
                let field = fields.get(index).map(Field::raw).unwrap_or_default();
                timestamp_columns.extend(parse_timestamp(field).map(|_| index));
                is_missing_timestamp(field)
            });
            if untyped_columns.is_empty() {
                break;
            }
        }
    }
    Ok(timestamp_columns)
}
