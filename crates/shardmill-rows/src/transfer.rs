//! Converts and sweeps from file to file, in bounded memory.

use std::path::Path;
use std::sync::Arc;

use shardmill_core::{DType, Error, Hint, Part, Result, threads};
use shardmill_io::{Location, ensure_not_input, is_input};
use shardmill_matrix::Sweep;
use shardmill_matrix::reshape::to_canonical;
use shardmill_matrix::streaming::BatchSweep;

use crate::categories::OutputColumn;
use crate::format::Format;
use crate::formats::systemds::SystemdsMetadata;
use crate::formats::traits::{BATCH_BYTES, BATCH_ELEMENTS, Batches, FormatReader};
use crate::opened_source::OpenedSource;
use crate::options::WriteOptions;
use crate::rows::Rows;
use crate::schema::{RowField, Schema};
use crate::source::RowSource;
use crate::writer::{
    RowWriter, WriteSummary, adapt_matrix_format, choose_row_format, ensure_supported_suffix,
};

/// Converts one part of `source`. Missing values stay missing, zeros stay zero, and the integers of
/// a table keep all their digits. A suffix that names no format keeps the source's.
///
/// # Errors
/// Those of reading and writing, or a usage error if `target` is an input and data would be lost.
pub fn convert_rows(
    source: &OpenedSource,
    part: Part,
    target: impl AsRef<Path>,
    options: WriteOptions,
) -> Result<WriteSummary> {
    const BATCH_BYTES: usize = 16 << 20;
    let target = target.as_ref();
    let format = choose_row_format(target, options.format)?.unwrap_or(source.format());
    let options = WriteOptions { format: Some(format), omits_nan: true, ..options };
    let mut writer = RowWriter::start(target, options, false)?;
    let schema = source.get_provisional_schema();
    let is_lossless = part == Part::FULL
        && schema.dtype == DType::F64
        && (format == source.format() || (format.is_table() && source.format().is_table()));
    let is_replaceable = is_lossless && is_input(target, source.paths());
    check_target(source.reader(), source.path(), target, is_replaceable)?;
    let batches = match source {
        OpenedSource::Unresolved(text) => text.scan(part, BATCH_BYTES, Some(format)),
        OpenedSource::Resolved(source) => match source.reader.as_text() {
            Some(text) => text.to_unresolved(&schema).scan(part, BATCH_BYTES, Some(format)),
            None => source.scan(part, BATCH_BYTES),
        },
    };
    batches?.try_for_each(|batch| writer.write_storable_fields(&batch?))?;
    finish_transfer(writer, source.reader(), &schema)
}

/// Copies one part of `source` as a matrix in `format`: by default the suffix's, or else the
/// source's.
///
/// # Errors
/// As [`convert_rows`].
pub fn convert_matrix(
    source: &RowSource,
    part: Part,
    target: impl AsRef<Path>,
    format: Option<Format>,
) -> Result<WriteSummary> {
    let writer = create_matrix_writer(source, part, target.as_ref(), format, !source.is_narrowed)?;
    write_batches(source, writer, source.scan(part, BATCH_BYTES)?)
}

/// Sweeps one part of `source` into a new file, as [`convert_matrix`] would copy it. Labels,
/// weights and query ids pass through. A column or full aggregate is that of all rows, and takes
/// one more pass.
///
/// # Errors
/// As [`convert_matrix`], or if a feature is categorical, or the result depends on an `index_base`
/// that was not passed.
pub fn sweep_file(
    sweep: &Sweep,
    source: &RowSource,
    part: Part,
    target: impl AsRef<Path>,
    format: Option<Format>,
) -> Result<WriteSummary> {
    check_sweepable(sweep, source)?;
    let writer = create_matrix_writer(source, part, target.as_ref(), format, true)?;
    let batch_sweep = Arc::new(BatchSweep::new(sweep, || {
        let mut aggregate = sweep.partial(source.schema.feature_count)?;
        source.scan(Part::FULL, BATCH_BYTES)?.try_for_each(|rows| aggregate.add(&rows?.x))?;
        Ok(aggregate)
    })?);
    let swept = source.scan(part, BATCH_BYTES)?.flat_map(move |batch| {
        let swept = batch.and_then(|rows| sweep_batch(batch_sweep.clone(), rows));
        swept.unwrap_or_else(|error| Batches::new([Err(error)].into_iter()))
    });
    write_batches(source, writer, Batches::new(swept))
}

fn check_sweepable(sweep: &Sweep, source: &RowSource) -> Result<()> {
    let mut categorical_columns =
        source.schema.categories.iter().map(|categories| categories.column);
    if categorical_columns.any(|column| matches!(column, OutputColumn::Feature(_))) {
        return Err(Error::usage(
            "categorical features cannot be swept; drop them or name them as labels",
        ));
    }
    if let Some(text) = source.reader.as_text()
        && sweep.depends_on_empty_column()
        && text.may_be_one_based(&source.schema)?
    {
        let message = "no row has index 0, so this sweep would count an empty column if the indices start at 1";
        return Err(Error::data(message).in_file(source.path()).with_hints([
            Hint::set("index_base", 1).explain("if they do"),
            Hint::set("index_base", 0).explain("to count it"),
        ]));
    }
    Ok(())
}

/// Sweeps one batch, which is split first if the result is dense.
fn sweep_batch(sweep: Arc<BatchSweep>, rows: Rows) -> Result<Batches> {
    let x = to_canonical(&rows.x)?.into_owned();
    if rows.field.is_some()
        && (!sweep.preserves_sparsity() || x.values().len() != rows.x.values().len())
    {
        return Err(Error::usage(
            "libffm rows keep their fields only if they repeat no index and the sweep adds no entry",
        ));
    }
    let rows = Rows { x, ..rows };
    let batches = if sweep.densifies(&rows.x)? {
        Batches::new(rows.split_for_dense(BATCH_ELEMENTS))
    } else {
        Batches::new([Ok(rows)].into_iter())
    };
    Ok(Batches::new(batches.map(move |batch| {
        let rows = batch?;
        Ok(Rows { x: sweep.apply(&rows.x)?, ..rows })
    })))
}

fn create_matrix_writer(
    source: &RowSource,
    part: Part,
    target: &Path,
    format: Option<Format>,
    keeps_precision: bool,
) -> Result<RowWriter> {
    ensure_supported_suffix(target, format)?;
    let schema = &source.schema;
    let has_only_features = schema.names.is_none() && schema.fields.is_empty();
    let format = match (format, Format::from_suffix(target), source.format()) {
        (Some(format), ..) => format,
        (None, Some(Format::Csv | Format::Tsv) | None, Format::SystemdsCsv) => {
            if has_only_features { Format::SystemdsCsv } else { Format::Csv }
        }
        (None, None, Format::Tsv) => Format::Csv,
        (None, named, source_format) => named.unwrap_or(source_format),
    };
    let format = adapt_matrix_format(target, format, schema.fields.contains(&RowField::Label));
    let options = WriteOptions {
        format: Some(format),
        is_one_based: schema.index_base == Some(1),
        row_count: source.count_rows(part),
        ..WriteOptions::default()
    };
    let writer = RowWriter::start(target, options, true)?;
    let has_text = schema.names.is_some() || !schema.categories.is_empty();
    let is_lossless = part == Part::FULL
        && keeps_precision
        && schema.fields.iter().all(|&field| format.can_store(field))
        && (!has_text || format.is_table());
    let is_replaceable = is_lossless && is_input(target, [source.path()]);
    check_target(source.reader(), source.path(), target, is_replaceable)?;
    Ok(writer)
}

/// Rejects a `target` that is one of the inputs. It may be the data file only if that
/// `is_replaceable` by the output, and reading it skips no content.
fn check_target(
    reader: &dyn FormatReader,
    source_path: &Path,
    target: &Path,
    is_replaceable: bool,
) -> Result<()> {
    ensure_not_input(target, reader.sidecar_paths())?;
    ensure_not_input(target, SystemdsMetadata::find(&Location::new(source_path)))?;
    if is_replaceable && reader.reads_all_content()? {
        return Ok(());
    }
    ensure_not_input(target, reader.paths())
}

fn write_batches(
    source: &RowSource,
    mut writer: RowWriter,
    batches: Batches,
) -> Result<WriteSummary> {
    // Appending to a file occupies only one core, so the next batch is computed meanwhile.
    threads::for_each_with_read_ahead(batches, |rows| writer.write_storable_fields(&rows))?;
    finish_transfer(writer, source.reader(), &source.schema)
}

fn finish_transfer(
    mut writer: RowWriter,
    reader: &dyn FormatReader,
    schema: &Schema,
) -> Result<WriteSummary> {
    if writer.is_unused() {
        // The header and the number of columns come with a batch.
        writer.write_storable_fields(&reader.create_empty_rows(schema)?)?;
    }
    let summary = writer.finish()?;
    let fields = schema.fields.iter().copied();
    let omitted_fields = fields.filter(|&field| !summary.format.can_store(field)).collect();
    Ok(WriteSummary { omitted_fields, ..summary })
}
