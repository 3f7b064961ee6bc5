//! One writer for every format.

use std::path::Path;

use shardmill_core::{DType, Dense, Error, Matrix, Result, job};
use shardmill_io::{Location, get_format_suffix};
use shardmill_matrix::layout::RowLayout;
use shardmill_matrix::reshape::{self, count_nonzeros, to_canonical, to_dense, to_sparse};

use crate::format::{Format, UNSUPPORTED_SUFFIXES};
use crate::formats::registry::create_writer;
use crate::formats::systemds::SystemdsMetadata;
use crate::formats::traits::{BATCH_ELEMENTS, FormatWriter};
use crate::options::WriteOptions;
use crate::rows::Rows;
use crate::schema::RowField;
use crate::sidecar_paths::remove_stale_metadata;

/// What was written to a file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct WriteSummary {
    /// The format.
    pub format: Format,
    /// The number of rows.
    pub row_count: usize,
    /// The number of features in the first batch.
    pub column_count: usize,
    /// The number of nonzeros. It is counted only for SystemDS's formats.
    pub nonzero_count: Option<u64>,
    /// The source's fields, such as `label`, that the format cannot store.
    pub omitted_fields: Vec<RowField>,
}

/// Writes rows batch by batch. The file becomes visible, complete, at [`finish`](Self::finish).
///
/// CSV has the labels first, then any weight and qid, then the features, and a header if the rows
/// have names. Query sizes without qids, and initial scores, are written to sidecars.
#[derive(Debug)]
pub struct RowWriter {
    location: Location,
    format: Format,
    writer: Box<dyn FormatWriter>,
    /// Whether the file is one part of a directory, which has the metadata.
    is_part: bool,
    /// Whether batches are made canonical, and dense or sparse as the format stores them. Without
    /// that, text keeps repeated indices and a dense matrix's zeros.
    has_matrix_semantics: bool,
    /// The number of features and the type of the first batch.
    first_batch: Option<(usize, DType)>,
    row_count: usize,
    nonzero_count: u64,
}

impl RowWriter {
    /// Starts a file, compressed if its suffix says so. `-` is standard output. A suffix such as
    /// `.txt` that names no format gives LibSVM, or libffm for rows with fields.
    ///
    /// # Errors
    /// If the file cannot be created, or its suffix names an unsupported format.
    pub fn create(path: impl AsRef<Path>, options: WriteOptions) -> Result<Self> {
        let format = choose_row_format(path.as_ref(), options.format)?;
        Self::start(path.as_ref(), WriteOptions { format, ..options }, false)
    }

    /// `options.format` is final. `None` is LibSVM or libffm, as the first batch requires.
    pub(crate) fn start(path: &Path, options: WriteOptions, is_matrix: bool) -> Result<Self> {
        let location = Location::new(path);
        let format = options.format.unwrap_or(Format::LibSvm);
        Ok(Self {
            writer: create_writer(&location, options)?,
            location,
            format,
            is_part: options.first_row.is_some(),
            has_matrix_semantics: is_matrix || format.is_matrix_only(),
            first_batch: None,
            row_count: 0,
            nonzero_count: 0,
        })
    }

    /// Appends rows.
    ///
    /// # Errors
    /// If the format cannot store them, they are inconsistent with the first batch, or the write
    /// fails. The writer must then be dropped.
    pub fn write(&mut self, rows: &Rows) -> Result<()> {
        if let Some(field) = rows.fields().first().filter(|_| self.format.is_matrix_only()) {
            return Err(Error::usage(format!(
                "the {} format cannot store {field}; write libsvm, libffm, csv or tsv",
                self.format
            )));
        }
        self.write_storable_fields(rows)
    }

    /// Like [`write`](Self::write), but omits the fields that the format cannot store.
    pub(crate) fn write_storable_fields(&mut self, rows: &Rows) -> Result<()> {
        let column_count = rows.x.shape().1;
        let (first_column_count, dtype) =
            *self.first_batch.get_or_insert((column_count, rows.x.dtype()));
        if !self.has_matrix_semantics {
            return self.append(rows);
        }
        reshape::ensure_column_count(first_column_count, column_count)?;
        if dtype.size() < rows.x.dtype().size() {
            return Err(Error::usage(
                "expected float32 rows, as in the first batch, found float64",
            ));
        }
        let mut rows =
            if self.format.is_matrix_only() { Rows::new(rows.x.clone()) } else { rows.clone() };
        rows.x = reshape::convert_dtype(rows.x, dtype)?;
        // In libffm, one index may occur in several fields.
        if self.format != Format::LibFfm {
            rows.x = to_canonical(&rows.x)?.into_owned();
            rows.field = None;
        }
        let is_dense = matches!(rows.x, Matrix::Dense(_));
        if self.format.is_dense().is_none_or(|expected| expected == is_dense) {
            return self.append(&rows);
        }
        let convert =
            |x: &Matrix| if is_dense { to_sparse(x) } else { to_dense(x).map(Matrix::Dense) };
        if rows.is_empty() {
            return self.append(&Rows { x: convert(&rows.x)?, ..rows });
        }
        rows.split_for_dense(BATCH_ELEMENTS).try_for_each(|batch| {
            let batch = batch?;
            self.append(&Rows { x: convert(&batch.x)?, ..batch })
        })
    }

    fn append(&mut self, rows: &Rows) -> Result<()> {
        self.row_count += rows.len();
        if self.format.is_systemds() {
            self.nonzero_count += count_nonzeros(&rows.x)?;
        }
        self.writer.write(rows)
    }

    /// Whether no batch, not even an empty one, has been written.
    pub(crate) fn is_unused(&self) -> bool {
        self.first_batch.is_none()
    }

    /// Makes the file and its sidecars visible.
    ///
    /// # Errors
    /// If a write fails. The target is then unchanged.
    pub fn finish(mut self) -> Result<WriteSummary> {
        if self.is_unused() && self.format.is_matrix_only() {
            self.write(&Rows::new(Matrix::Dense(Dense::new(0, 0, Vec::<f64>::new())?)))?;
        }
        let Self { location, format, row_count, nonzero_count, .. } = self;
        let column_count = self.first_batch.map_or(0, |(column_count, _)| column_count);
        let has_metadata = format.is_systemds() && !self.is_part && !location.is_output_stream();
        let metadata = SystemdsMetadata::new(format, (row_count, column_count), nonzero_count);
        let pending_metadata =
            has_metadata.then(|| metadata.prepare_write(&location)).transpose()?;
        self.writer.prepare_commit()?.chain(pending_metadata.unwrap_or_default()).commit()?;
        if !self.is_part {
            remove_stale_metadata(&location, has_metadata)?;
        }
        let nonzero_count = format.is_systemds().then_some(nonzero_count);
        Ok(WriteSummary {
            format,
            row_count,
            column_count,
            nonzero_count,
            omitted_fields: Vec::new(),
        })
    }
}

/// Unless a format is `requested`, rejects a suffix that names a format that is not written.
pub(crate) fn ensure_supported_suffix(path: &Path, requested: Option<Format>) -> Result<()> {
    let suffix = get_format_suffix(path);
    if requested.is_none() && UNSUPPORTED_SUFFIXES.contains(&&*suffix) {
        return Err(Error::usage(format!(
            "rows are written as libsvm, libffm, csv, tsv or a matrix format, not as .{suffix}"
        )));
    }
    Ok(())
}

/// The format for rows at `path`. `None` if neither `requested` nor the suffix names one.
pub(crate) fn choose_row_format(path: &Path, requested: Option<Format>) -> Result<Option<Format>> {
    ensure_supported_suffix(path, requested)?;
    // SystemDS's suffixes, `.bin` and `.text`, are too generic to select a format for rows.
    Ok(requested.or(Format::from_suffix(path).filter(|format| !format.is_systemds())))
}

/// The format for a matrix at `path`, given the `format` that the caller or the suffix names.
pub(crate) fn adapt_matrix_format(path: &Path, format: Format, has_label: bool) -> Format {
    match format {
        // The last column becomes the label, so that the file reads back as the same matrix.
        Format::LibSvm | Format::LibFfm if !has_label => Format::SystemdsLibSvm,
        Format::Csv if get_format_suffix(path) == "tsv" => Format::Tsv,
        format => format,
    }
}

/// A [`RowWriter`] for batches of a matrix. Entries of one element are summed, and LibSVM is
/// written in SystemDS's form, with the last column as the label.
#[derive(Debug)]
pub struct MatrixWriter(RowWriter);

impl MatrixWriter {
    /// Starts a file. `-` is standard output.
    ///
    /// # Errors
    /// If the file cannot be created, or neither `options` nor the suffix names a format.
    pub fn create(path: impl AsRef<Path>, options: WriteOptions) -> Result<Self> {
        let path = path.as_ref();
        let format = options.format.or_else(|| Format::from_suffix(path)).ok_or_else(|| {
            Error::usage(format!(
                "the suffix of {path:?} names no format; use .npy, .npz, .mtx, .csv, .libsvm, \
                 .bin or .ijv, or name the format"
            ))
        })?;
        let format = Some(adapt_matrix_format(path, format, false));
        RowWriter::start(path, WriteOptions { format, ..options }, true).map(Self)
    }

    /// Appends rows.
    ///
    /// # Errors
    /// As [`RowWriter::write`].
    pub fn write(&mut self, matrix: &Matrix) -> Result<()> {
        self.0.write(&Rows::new(matrix.clone()))
    }

    /// Makes the file and any `.mtd` file visible.
    ///
    /// # Errors
    /// As [`RowWriter::finish`].
    pub fn finish(self) -> Result<WriteSummary> {
        self.0.finish()
    }
}

/// Writes rows to a new file.
///
/// # Errors
/// As [`RowWriter`].
pub fn write_rows(path: impl AsRef<Path>, rows: &Rows, options: WriteOptions) -> Result<()> {
    let mut writer =
        RowWriter::create(path, WriteOptions { row_count: Some(rows.len()), ..options })?;
    job::begin_stage("writing", None);
    writer.write(rows)?;
    writer.finish().map(drop)
}

/// Writes a matrix in `format`, or else in the one that the suffix names.
///
/// # Errors
/// As [`MatrixWriter`].
pub fn write_matrix(path: impl AsRef<Path>, matrix: &Matrix, format: Option<Format>) -> Result<()> {
    let row_count = matrix.shape().0;
    let options = WriteOptions { format, row_count: Some(row_count), ..WriteOptions::default() };
    let mut writer = MatrixWriter::create(path, options)?;
    job::begin_stage("writing", Some(row_count as u64));
    if row_count == 0 {
        writer.write(matrix)?;
    }
    for rows in RowLayout::new(matrix).chunk_rows(0..row_count, 8 * BATCH_ELEMENTS) {
        job::check_cancelled()?;
        job::report_progress(rows.len() as u64);
        writer.write(&reshape::slice_rows(matrix, rows)?)?;
    }
    writer.finish().map(drop)
}

/// Writes the `.mtd` file of a directory of parts in one of SystemDS's formats, once all workers
/// have written their parts.
///
/// # Errors
/// If the write fails.
pub fn write_systemds_metadata(
    directory: impl AsRef<Path>,
    format: Format,
    shape: (usize, usize),
    nonzero_count: u64,
) -> Result<()> {
    let directory = Location::new(directory);
    SystemdsMetadata::new(format, shape, nonzero_count).prepare_write(&directory)?.commit()?;
    remove_stale_metadata(&directory, true)
}
