//! The entry points for reading.

use std::path::Path;

use shardmill_core::{DType, Error, Matrix, Part, Result, comm};
use shardmill_io::Location;

use crate::detect::choose_matrix_format;
use crate::format::Format;
use crate::formats::registry::open_matrix_reader;
use crate::formats::text::{DistributedOptions, Template, TextSettings, inspect_text};
use crate::formats::traits::Batches;
use crate::opened_source::OpenedSource;
use crate::options::{OpenMode, ReadOptions};
use crate::rows::Rows;
use crate::source::RowSource;
use crate::source_paths::SourcePaths;

/// Large enough for XGBoost's pages to be efficient, and small relative to any machine's memory.
pub const DEFAULT_BATCH_BYTES: usize = 256 << 20;

/// Opens a data set from its first lines or its header, without a scan.
///
/// # Errors
/// If a file is missing or malformed, its format is ambiguous, or the options do not suit it.
pub fn inspect_rows(
    source: impl Into<SourcePaths>,
    options: &ReadOptions,
    mode: OpenMode,
) -> Result<OpenedSource> {
    let source = source.into();
    let mut options = options.clone();
    source.apply_uri_parameters(&mut options)?;
    options.validate()?;
    let matrix_format = match source.paths() {
        [] => return Err(Error::usage("the list of files is empty")),
        [path] => {
            choose_matrix_format(path, &options, mode).map_err(|error| error.in_file(path))?
        }
        _ => options.format.filter(|format| format.is_matrix_only()),
    };
    match (matrix_format, source.paths()) {
        (None, paths) => inspect_text(paths, options, TextSettings::default(), mode)
            .map(OpenedSource::Unresolved),
        (Some(format), [path]) => open_matrix_format(Location::new(path), format, options)
            .map(OpenedSource::Resolved)
            .map_err(|error| error.in_file(path)),
        (Some(format), paths) => Err(Error::usage(format!(
            "expected one path for a matrix in {format} format, found {}",
            paths.len()
        ))),
    }
}

fn open_matrix_format(
    location: Location,
    format: Format,
    options: ReadOptions,
) -> Result<RowSource> {
    let is_applicable = |name: &&str| match *name {
        "dtype" | "like" => true,
        "format" if options.format == Some(format) => true,
        _ => format == Format::SystemdsCsv,
    };
    if let Some(name) = options.list_effective().iter().find(|name| !is_applicable(name)) {
        return Err(Error::usage(format!(
            "{location:?} is in {format} format, so options for text such as {name} do not apply"
        )));
    }
    let dtype = options.dtype;
    let like = options.like.clone();
    let (reader, mut schema) = open_matrix_reader(&location, format, options)?;
    if let Some(Template { schema: expected, .. }) = like.as_deref() {
        if expected.feature_count != schema.feature_count {
            return Err(Error::data(format!(
                "expected {} columns to match the `like` source, found {}",
                expected.feature_count, schema.feature_count
            )));
        }
        if expected.dtype == DType::F64 {
            schema.dtype = DType::F64;
        }
    }
    let is_narrowed = dtype == Some(DType::F32) && schema.dtype == DType::F64;
    schema.dtype = dtype.unwrap_or(schema.dtype);
    let mut source = RowSource::new(location, reader, schema);
    source.is_narrowed = is_narrowed;
    Ok(source)
}

/// Opens a data set and resolves its schema, with a scan only if the options leave that necessary.
///
/// # Errors
/// As [`inspect_rows`] and [`OpenedSource::into_resolved`].
pub fn open_rows(source: impl Into<SourcePaths>, options: &ReadOptions) -> Result<RowSource> {
    inspect_rows(source, options, OpenMode::Training)?.into_resolved()
}

/// Like [`open_rows`], together with other workers, all of which must call this.
///
/// # Errors
/// On all workers, as [`inspect_rows`] and [`OpenedSource::resolve`].
pub fn open_rows_distributed(
    source: impl Into<SourcePaths>,
    options: &ReadOptions,
    mode: OpenMode,
    distributed: &DistributedOptions,
) -> Result<OpenedSource> {
    comm::agree_on_success(distributed.comm, inspect_rows(source, options, mode))?
        .resolve(distributed)
}

/// Opens a data set and reads one part. Reading all of it takes one pass, so it may be a pipe.
///
/// # Errors
/// As [`inspect_rows`] and [`OpenedSource::read`].
pub fn read_rows(
    source: impl Into<SourcePaths>,
    options: &ReadOptions,
    part: Part,
) -> Result<Rows> {
    inspect_rows(source, options, OpenMode::Training)?.read(part)
}

/// Opens a data set and reads one part in batches of about `batch_bytes` of arrays.
///
/// # Errors
/// As [`read_rows`].
pub fn scan_rows(
    source: impl Into<SourcePaths>,
    options: &ReadOptions,
    part: Part,
    batch_bytes: usize,
) -> Result<Batches> {
    inspect_rows(source, options, OpenMode::Training)?.scan(part, batch_bytes)
}

/// Like [`open_rows`], in [`OpenMode::Matrix`]. The matrix is the `x` of the rows.
///
/// # Errors
/// As [`open_rows`].
pub fn open_matrix(path: impl AsRef<Path>, options: &ReadOptions) -> Result<RowSource> {
    inspect_rows(path.as_ref(), options, OpenMode::Matrix)?.into_resolved()
}

/// Opens a matrix and reads one part of its rows.
///
/// # Errors
/// As [`read_rows`].
pub fn read_matrix(path: impl AsRef<Path>, part: Part) -> Result<Matrix> {
    Ok(open_matrix(path, &ReadOptions::default())?.read(part)?.x)
}
