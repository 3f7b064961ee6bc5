//! Text whose schema is resolved only as far as each read needs.

use std::borrow::Cow;

use shardmill_core::comm::SingleProcess;
use shardmill_core::{DType, Error, Hint, Part, Result};
use shardmill_text::TextFile;
use shardmill_text::pipeline::BlockParser;

use super::batches::{read_part, scan_part};
use super::parser::RowParser;
use super::partial_schema::PartialSchema;
use super::scan::{RowStatistics, ScanOptions, scan_source};
use super::settings::ParseMode;
use super::source::TextSource;
use crate::chunk::Chunk;
use crate::format::Format;
use crate::formats::traits::Batches;
use crate::rows::Rows;

/// A text data set of which only the first lines have been read. See
/// [`OpenedSource`](crate::OpenedSource).
#[derive(Clone, Debug)]
pub struct UnresolvedSource {
    pub(crate) source: TextSource,
    pub(crate) schema: PartialSchema,
}

/// How rows will be read, which determines what must be known beforehand.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ReadMode {
    /// All rows as one batch, which resolves the schema as it ends.
    SingleBatch,
    /// All rows in batches. Each sparse batch has only the columns that it needs.
    RaggedBatches,
    /// All rows in batches with the same columns.
    Batches,
    /// One of several parts.
    Parts,
}

/// Something that only a scan can determine.
pub struct ScanReason {
    description: &'static str,
    /// The option that would specify it.
    option: Option<&'static str>,
}

impl UnresolvedSource {
    pub(crate) fn read(&self, part: Part) -> Result<Rows> {
        let mode = if part == Part::FULL { ReadMode::SingleBatch } else { ReadMode::Parts };
        let prepared = self.prepare(mode)?;
        read_part(&prepared.source, &prepared.schema, part)
    }

    /// If the rows will be converted to a `target_format`, they are parsed to suit it.
    pub(crate) fn scan(
        &self,
        part: Part,
        batch_bytes: usize,
        target_format: Option<Format>,
    ) -> Result<Batches> {
        let text_format = target_format.filter(|format| !format.is_matrix_only());
        let read_mode = match text_format {
            _ if part != Part::FULL => ReadMode::Parts,
            // LibSVM does not store the number of columns, which saves a scan.
            Some(format) if !format.is_table() => ReadMode::RaggedBatches,
            _ => ReadMode::Batches,
        };
        let parse_mode = text_format.map_or(ParseMode::Rows, |format| ParseMode::Conversion {
            keeps_timestamps: format.is_table(),
        });
        let prepared = self.prepare(read_mode)?;
        scan_part(&prepared.source, &prepared.schema, part, batch_bytes, parse_mode)
    }

    /// This source, with its type inferred and after a scan, if `mode` needs those.
    pub(crate) fn prepare(&self, mode: ReadMode) -> Result<Cow<'_, Self>> {
        let mut prepared = Cow::Borrowed(self);
        let pipe = self.source.files.iter().find(|file| file.is_pipe());
        // A single batch from files needs no sample, since it can restart with a wider type.
        if self.schema.dtype.is_none() && (mode != ReadMode::SingleBatch || pipe.is_some()) {
            prepared.to_mut().infer_dtype();
        }
        let Some(ScanReason { description, option }) = self.find_scan_reason(mode) else {
            return Ok(prepared);
        };
        if let Some(pipe) = pipe {
            let message = format!(
                "{:?} is a pipe, which cannot be read once for {description} and again for the rows",
                pipe.path()
            );
            return Err(Error::usage(message).with_hints(option.map(Hint::new)));
        }
        prepared.to_mut().scan_locally(false)?;
        Ok(prepared)
    }

    pub(crate) fn find_scan_reason(&self, mode: ReadMode) -> Option<ScanReason> {
        let schema = &self.schema;
        let unindexed = self.source.ranking.as_ref().filter(|ranking| ranking.index.is_none());
        let may_grow =
            mode == ReadMode::RaggedBatches && self.source.syntax.line.as_libsvm().is_some();
        let (description, option) = match mode {
            _ if unindexed.is_some_and(|ranking| ranking.may_have_query_weights()) => {
                ("the number of queries", None)
            }
            ReadMode::SingleBatch => return None,
            _ if schema.feature_count.is_none() && !may_grow => {
                ("the number of features", Some("num_features"))
            }
            _ if schema.index_base.is_none() => ("the index base", Some("index_base")),
            _ if schema.class_count.is_none() && !may_grow => {
                ("the number of classes", Some("like"))
            }
            _ if schema.categories.is_none() => ("the categories", Some("like")),
            ReadMode::Parts if unindexed.is_some() => ("the starts of the queries", None),
            _ => return None,
        };
        Some(ScanReason { description, option })
    }

    pub(crate) fn scan_locally(&mut self, checks_values: bool) -> Result<RowStatistics> {
        let options = ScanOptions { comm: &SingleProcess, has_same_files: true, checks_values };
        scan_source(&mut self.source, &mut self.schema, options)
    }

    /// Infers an unknown type from the first lines of the first file and the last lines of the last
    /// one, where an ascending id is largest. The sample is the same for every part.
    pub(crate) fn infer_dtype(&mut self) {
        if self.schema.dtype.is_some() {
            return;
        }
        let files = &self.source.files;
        let mode = ParseMode::Scan { checks_values: true };
        let parser = RowParser::<f32>::new(&self.source, &self.schema, mode);
        let mut scratch = Default::default();
        let mut chunk = Chunk::default();
        let first_lines = files.iter().find_map(TextFile::sample_first_lines);
        for block in
            first_lines.into_iter().chain(files.last().and_then(TextFile::sample_last_lines))
        {
            // The reader reports malformed rows, with their line numbers.
            parser.parse(&block, &mut scratch, &mut chunk).ok();
        }
        self.schema.dtype = Some(if parser.needs_float64() { DType::F64 } else { DType::F32 });
    }
}
