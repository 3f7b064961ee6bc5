//! Reads text against a resolved schema.

use std::path::Path;

use shardmill_core::{Part, Result};
use shardmill_text::pipeline::BlockParser;
use shardmill_text::{Block, TextFile, for_each_block};

use super::batches::{create_empty_rows, read_part, scan_part};
use super::parser::RowParser;
use super::settings::ParseMode;
use super::source::TextSource;
use super::unresolved::UnresolvedSource;
use crate::chunk::Chunk;
use crate::format::Format;
use crate::formats::traits::{BatchSize, Batches, FormatReader};
use crate::ranking::Ranking;
use crate::rows::Rows;
use crate::schema::Schema;

impl FormatReader for TextSource {
    fn format(&self) -> Format {
        self.syntax.line.format()
    }

    fn paths(&self) -> Vec<&Path> {
        self.files.iter().map(TextFile::path).collect()
    }

    fn sidecar_paths(&self) -> Vec<&Path> {
        self.ranking.as_ref().map(Ranking::list_sidecar_paths).unwrap_or_default()
    }

    fn stored_size(&self) -> u64 {
        self.sum_file_sizes()
    }

    fn is_splittable(&self) -> bool {
        self.files.iter().all(|file| file.splittable_range().is_some())
    }

    fn read_batches(&self, schema: &Schema, part: Part, size: BatchSize) -> Result<Batches> {
        match size {
            BatchSize::Unlimited => {
                Ok(Batches::new([read_part(self, &schema.into(), part)].into_iter()))
            }
            BatchSize::Bytes(bytes) => {
                scan_part(self, &schema.into(), part, bytes, ParseMode::Rows)
            }
        }
    }

    fn create_empty_rows(&self, schema: &Schema) -> Result<Rows> {
        create_empty_rows(self, &schema.into())
    }

    /// No column, title or comment may be skipped. For LibSVM, finding that out takes a pass.
    fn reads_all_content(&self) -> Result<bool> {
        let [file] = &self.files[..] else { return Ok(false) };
        if let Some(csv) = self.syntax.line.as_csv() {
            let header_line_count = u64::from(csv.metadata.names.is_some());
            return Ok(csv.uses_all_columns() && file.skipped_line_count() <= header_line_count);
        }
        let mut is_complete = file.skipped_line_count() == 0;
        let find_comment = |block: &Block| Ok(block.lines().any(|(_, line)| line.contains(&b'#')));
        for_each_block(&self.files, Part::FULL, find_comment, |has_comment| {
            is_complete &= !has_comment;
            Ok(())
        })?;
        Ok(is_complete)
    }
}

impl TextSource {
    pub fn to_unresolved(&self, schema: &Schema) -> UnresolvedSource {
        UnresolvedSource { source: self.clone(), schema: schema.into() }
    }

    /// Whether this is LibSVM that is read from index 0 by default, although no row has that index.
    /// Unless the first lines have it, this takes a pass.
    pub fn may_be_one_based(&self, schema: &Schema) -> Result<bool> {
        if self.syntax.line.as_libsvm().is_none() || self.settings.is_index_base_passed {
            return Ok(false);
        }
        let mut chunk = Chunk::<f32>::default();
        if let Some(block) = self.files.iter().find_map(TextFile::sample_first_lines) {
            let parser =
                RowParser::new(self, &schema.into(), ParseMode::Scan { checks_values: false });
            parser.parse(&block, &mut Default::default(), &mut chunk).ok();
        }
        if chunk.bounds.has_index_zero || self.has_pipe() {
            return Ok(!chunk.bounds.has_index_zero);
        }
        let statistics = self.to_unresolved(schema).scan_locally(false)?;
        Ok(statistics.entry_count > 0 && !statistics.has_index_zero)
    }
}
