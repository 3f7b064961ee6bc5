//! A data set whose schema is resolved.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::{Deserialize, Serialize};
use shardmill_core::{Part, Result, job};
use shardmill_io::Location;
use shardmill_matrix::reshape::stack_rows;
use shardmill_text::csv::Dialect;

use crate::format::Format;
use crate::formats::registry::AnyReader;
use crate::formats::text::{Template, TextSource};
use crate::formats::traits::{BatchSize, Batches, FormatReader};
use crate::rows::Rows;
use crate::schema::Schema;

/// An opened data set with a resolved [`Schema`]. It is small, can be sent to other workers, and
/// reads any part without scanning the others.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RowSource {
    /// The first path that was opened, for errors that belong to no single file.
    pub(crate) location: Location,
    pub(crate) reader: AnyReader,
    pub(crate) schema: Schema,
    /// Whether the `dtype` option is less precise than the stored values.
    pub(crate) is_narrowed: bool,
    is_verified: Arc<AtomicBool>,
}

impl RowSource {
    pub(crate) fn new(location: Location, reader: AnyReader, schema: Schema) -> Self {
        Self { location, reader, schema, is_narrowed: false, is_verified: Arc::default() }
    }

    pub(crate) fn from_text(source: TextSource, schema: Schema) -> Self {
        let is_narrowed = source.settings.dtype == Some(shardmill_core::DType::F32);
        let location = source.location.clone();
        Self { is_narrowed, ..Self::new(location, AnyReader::Text(source), schema) }
    }

    pub(crate) fn reader(&self) -> &dyn FormatReader {
        self.reader.as_dyn()
    }

    /// The path that was opened, or the first of several.
    pub fn path(&self) -> &Path {
        self.location.as_path()
    }

    /// The format.
    pub fn format(&self) -> Format {
        self.reader().format()
    }

    /// The columns and fields of every part.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// The dialect, if this is delimited text.
    pub fn dialect(&self) -> Option<Dialect> {
        Some(self.reader.as_text()?.syntax.line.as_csv()?.metadata.dialect)
    }

    /// The data files, in order.
    pub fn paths(&self) -> Vec<&Path> {
        self.reader().paths()
    }

    /// The total size of the data files as stored.
    pub fn stored_size(&self) -> u64 {
        self.reader().stored_size()
    }

    /// Whether reading a part costs only that part's fraction of the bytes. This is false for
    /// compressed files and for formats whose entries may be in any order.
    pub fn is_splittable(&self) -> bool {
        self.reader().is_splittable()
    }

    /// The number of rows in `part`, if the format declares it.
    pub fn count_rows(&self, part: Part) -> Option<usize> {
        self.reader().count_rows(part)
    }

    /// The number of stored entries or nonzeros, if the format declares it.
    pub fn entry_count(&self) -> Option<u64> {
        self.reader().entry_count()
    }

    /// The value for [`ReadOptions::like`](crate::ReadOptions::like) that makes another data set
    /// adopt this one's columns, categories and dialect.
    pub fn to_template(&self) -> Arc<Template> {
        let text = self.reader.as_text();
        Arc::new(Template {
            format: text.map(|text| text.format()),
            schema: self.schema.clone(),
            line_syntax: text.map(|text| text.syntax.line.clone()),
            settings: text.map(|text| text.settings.clone()).unwrap_or_default(),
        })
    }

    /// Creates zero rows with the schema's columns and fields.
    ///
    /// # Errors
    /// If the job is cancelled.
    pub fn create_empty_rows(&self) -> Result<Rows> {
        self.reader().create_empty_rows(&self.schema)
    }

    /// Reads one part.
    ///
    /// # Errors
    /// If a file is malformed, does not conform to the schema, or has changed since it was opened;
    /// or if the rows do not fit in memory.
    pub fn read(&self, part: Part) -> Result<Rows> {
        let batches = self.read_batches(part, BatchSize::Unlimited)?;
        let mut batches = batches.collect::<Result<Vec<_>>>()?;
        if batches.len() > 1 {
            let matrices = Vec::from_iter(batches.into_iter().map(|rows| rows.x));
            return stack_rows(&matrices).map(Rows::new);
        }
        batches.pop().map_or_else(|| self.create_empty_rows(), Ok)
    }

    /// Reads one part in batches of about `batch_bytes` of arrays. No query is split.
    ///
    /// # Errors
    /// As [`read`](Self::read), here or as the last item.
    pub fn scan(&self, part: Part, batch_bytes: usize) -> Result<Batches> {
        self.read_batches(part, BatchSize::Bytes(batch_bytes))
    }

    fn read_batches(&self, part: Part, size: BatchSize) -> Result<Batches> {
        if part != Part::FULL {
            self.verify()?;
        }
        let location = self.location.clone();
        let batches = self.reader().read_batches(&self.schema, part, size);
        let batches = batches.map_err(|error| error.in_file(&location))?;
        Ok(Batches::new(batches.map(move |batch| {
            job::check_cancelled()?;
            batch.map_err(|error| error.in_file(&location))
        })))
    }

    /// Makes the checks that need all of a file: the checksums of a CSR `.npz`, and the row count
    /// of SystemDS's CSV. A full read makes them as it goes, and the first read of a part calls
    /// this. Call it before sending the source to workers, so that they do not each repeat it.
    ///
    /// # Errors
    /// If a check fails.
    pub fn verify(&self) -> Result<()> {
        if !self.is_verified.load(Ordering::Relaxed) {
            self.reader().verify(&self.schema).map_err(|error| error.in_file(&self.location))?;
            self.is_verified.store(true, Ordering::Relaxed);
        }
        Ok(())
    }
}
