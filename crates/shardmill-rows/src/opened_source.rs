//! A data set whose schema may not be resolved yet.

use std::path::Path;
use std::sync::Arc;

use shardmill_core::{Part, Result, collective, comm};

use crate::format::Format;
use crate::formats::registry::AnyReader;
use crate::formats::text::{
    DistributedOptions, ReadMode, RowStatistics, Template, UnresolvedSource,
};
use crate::formats::traits::{Batches, FormatReader};
use crate::rows::Rows;
use crate::schema::Schema;
use crate::source::RowSource;

/// A data set of which at least the first lines have been read.
#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "there is one value per data set")]
pub enum OpenedSource {
    /// Reads never scan.
    Resolved(RowSource),
    /// Text whose first lines may leave the number of features, the categories or the starts of
    /// queries unknown. Reading all of it takes one pass; any other read first scans for what it
    /// needs, each time.
    Unresolved(UnresolvedSource),
}

impl OpenedSource {
    pub(crate) fn reader(&self) -> &dyn FormatReader {
        match self {
            Self::Resolved(source) => source.reader(),
            Self::Unresolved(text) => &text.source,
        }
    }

    /// The path that was opened, or the first of several.
    pub fn path(&self) -> &Path {
        match self {
            Self::Resolved(source) => source.path(),
            Self::Unresolved(text) => text.source.location.as_path(),
        }
    }

    /// The format.
    pub fn format(&self) -> Format {
        self.reader().format()
    }

    /// The data files, in order.
    pub fn paths(&self) -> Vec<&Path> {
        self.reader().paths()
    }

    /// The total size of the data files as stored.
    pub fn stored_size(&self) -> u64 {
        self.reader().stored_size()
    }

    /// The number of features, if it is known.
    pub fn feature_count(&self) -> Option<usize> {
        match self {
            Self::Resolved(source) => Some(source.schema.feature_count),
            Self::Unresolved(text) => text.schema.feature_count.map(|count| count as usize),
        }
    }

    /// The schema, with 0 or empty for what is unknown.
    pub fn get_provisional_schema(&self) -> Schema {
        match self {
            Self::Resolved(source) => source.schema.clone(),
            Self::Unresolved(text) => text.schema.to_provisional(&text.source.syntax),
        }
    }

    /// Creates zero rows with the columns and fields of the provisional schema.
    ///
    /// # Errors
    /// If the job is cancelled.
    pub fn create_empty_rows(&self) -> Result<Rows> {
        self.reader().create_empty_rows(&self.get_provisional_schema())
    }

    /// Like [`RowSource::read`].
    ///
    /// # Errors
    /// As [`RowSource::read`], or if a pipe would have to be read twice.
    pub fn read(&self, part: Part) -> Result<Rows> {
        match self {
            Self::Resolved(source) => source.read(part),
            Self::Unresolved(text) => text.read(part),
        }
    }

    /// Like [`RowSource::scan`].
    ///
    /// # Errors
    /// As [`read`](Self::read).
    pub fn scan(&self, part: Part, batch_bytes: usize) -> Result<Batches> {
        match self {
            Self::Resolved(source) => source.scan(part, batch_bytes),
            Self::Unresolved(text) => text.scan(part, batch_bytes, None),
        }
    }

    /// Like [`RowSource::to_template`].
    ///
    /// # Errors
    /// As [`into_resolved`](Self::into_resolved).
    pub fn to_template(&self) -> Result<Arc<Template>> {
        match self {
            Self::Resolved(source) => Ok(source.to_template()),
            Self::Unresolved(_) => Ok(self.clone().into_resolved()?.to_template()),
        }
    }

    /// Resolves the schema in this process, with a scan if it needs one.
    ///
    /// # Errors
    /// If a row is malformed, or the source is a pipe that would have to be read twice.
    pub fn into_resolved(self) -> Result<RowSource> {
        match self {
            Self::Resolved(source) => Ok(source),
            Self::Unresolved(text) => {
                let mode = if text.source.has_pipe() { ReadMode::Batches } else { ReadMode::Parts };
                Ok(convert_text(text.prepare(mode)?.into_owned()))
            }
        }
    }

    /// Resolves the schema together with other workers, each of which scans one part if a scan is
    /// needed. All must call this. Only a pipe that needs a scan remains unresolved.
    ///
    /// # Errors
    /// On all workers, if a row is malformed or their data sets are inconsistent.
    pub fn resolve(self, options: &DistributedOptions) -> Result<Self> {
        let mut text = match self {
            Self::Unresolved(text) => text,
            Self::Resolved(RowSource { reader: AnyReader::Text(source), schema, .. }) => {
                UnresolvedSource { source, schema: (&schema).into() }
            }
            Self::Resolved(source) => {
                ensure_same_matrix(&source, options)?;
                return Ok(Self::Resolved(source));
            }
        };
        text.resolve_distributed(options)?;
        Ok(if text.schema.is_complete() {
            Self::Resolved(convert_text(text))
        } else {
            Self::Unresolved(text)
        })
    }

    /// Resolves the schema and counts the rows, checking every value.
    ///
    /// # Errors
    /// If a row is malformed.
    pub fn summarize(self) -> Result<(RowSource, RowStatistics)> {
        const BATCH_BYTES: usize = 4 << 20;
        match self {
            Self::Unresolved(mut text) => {
                let statistics = text.scan_locally(true)?;
                Ok((convert_text(text), statistics))
            }
            Self::Resolved(source) => {
                let mut statistics = RowStatistics::default();
                for batch in source.scan(Part::FULL, BATCH_BYTES)? {
                    let rows = batch?;
                    statistics.row_count += rows.len() as u64;
                    statistics.entry_count += rows.x.values().len() as u64;
                    statistics.query_count += rows.group.map_or(0, |sizes| sizes.len() as u64);
                }
                Ok((source, statistics))
            }
        }
    }
}

/// `text` must have a complete schema.
fn convert_text(text: UnresolvedSource) -> RowSource {
    let schema = text.schema.to_provisional(&text.source.syntax);
    RowSource::from_text(text.source, schema)
}

/// Workers that each read the part of their rank must have the same matrix. Others need only the
/// same columns.
fn ensure_same_matrix(source: &RowSource, options: &DistributedOptions) -> Result<()> {
    let Schema { feature_count, dtype, .. } = source.schema;
    let has_part = comm::gather(options.comm, Ok(options.part.is_some()))?;
    let mut description = format!("a {dtype} matrix of {feature_count} columns");
    if has_part.contains(&false) {
        description += &format!(" in {} bytes", source.stored_size());
    }
    collective::ensure_same_request(options.comm, description)
}
