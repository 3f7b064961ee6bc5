//! Selects the block parser for a source's syntax.

use std::marker::PhantomData;
use std::mem;

use shardmill_core::{memory, simd};
use shardmill_text::number::TextFloat;
use shardmill_text::number::rounding::{RoundingCheck, RoundingPolicy};
use shardmill_text::pipeline::BlockParser;
use shardmill_text::{Block, ParseError};

use super::partial_schema::PartialSchema;
use super::settings::ParseMode;
use super::source::TextSource;
use super::syntax::LineSyntax;
use crate::chunk::{Chunk, IndexVec};
use crate::formats::csv::parser::{CsvParser, CsvScratch};
use crate::formats::libsvm::{LibsvmParser, LibsvmScratch};

/// Parses rows with values of type `F`.
pub struct RowParser<F> {
    line_parser: LineParser,
    mode: ParseMode,
    rounding: RoundingCheck,
    value_type: PhantomData<F>,
}

enum LineParser {
    Libsvm(LibsvmParser),
    Csv(CsvParser),
}

impl<F> RowParser<F> {
    pub fn new(source: &TextSource, schema: &PartialSchema, mode: ParseMode) -> Self {
        let rounding = RoundingCheck::new(match mode {
            _ if source.settings.dtype.is_some() => RoundingPolicy::Allow,
            ParseMode::Scan { .. } => RoundingPolicy::Record,
            _ => RoundingPolicy::Reject,
        });
        let line_parser = match &source.syntax.line {
            LineSyntax::Csv(csv_schema) => LineParser::Csv(CsvParser::new(
                csv_schema.clone(),
                &source.settings,
                schema.categories.clone(),
                mode,
                rounding.clone(),
            )),
            &LineSyntax::Libsvm(syntax) => LineParser::Libsvm(LibsvmParser {
                level: simd::get_level(),
                syntax,
                index_base: schema.index_base.unwrap_or(0),
                // If the base turns out to be 1, the last feature has an index one higher.
                feature_count: schema
                    .feature_count
                    .map(|count| count + u64::from(schema.index_base.is_none())),
                class_count: schema.class_count,
                sorts_rows: mode != ParseMode::Scan { checks_values: false },
                rounding: rounding.clone(),
            }),
        };
        Self { line_parser, mode, rounding, value_type: PhantomData }
    }

    /// Whether it has found a number that `f32` cannot hold.
    pub fn needs_float64(&self) -> bool {
        self.rounding.needs_float64()
    }
}

impl<F: TextFloat> BlockParser for RowParser<F> {
    type Scratch = (LibsvmScratch, CsvScratch);
    type Chunk = Chunk<F>;

    fn parse(
        &self,
        block: &Block,
        (libsvm_scratch, csv_scratch): &mut Self::Scratch,
        chunk: &mut Chunk<F>,
    ) -> Result<(), ParseError> {
        match &self.line_parser {
            LineParser::Libsvm(parser) => parser.parse(block, libsvm_scratch, chunk),
            LineParser::Csv(parser) => parser.parse(block, csv_scratch, chunk),
        }
    }

    /// Each chunk has its own vocabularies, which must be merged.
    fn prefers_large_blocks(&self) -> bool {
        matches!(&self.line_parser, LineParser::Csv(parser) if parser.has_categories())
    }

    fn detach_chunk(&self, chunk: &mut Chunk<F>) -> Chunk<F> {
        if !matches!(self.mode, ParseMode::Scan { .. }) {
            return mem::take(chunk);
        }
        let Chunk { file_index, start, row_count, entry_count, bounds, .. } = *chunk;
        let queries = mem::take(&mut chunk.queries);
        let categories = mem::take(&mut chunk.categories);
        Chunk {
            file_index,
            start,
            row_count,
            entry_count,
            bounds,
            queries,
            categories,
            ..Chunk::default()
        }
    }

    /// The chunks of an entire compressed file may have been queued. Their pages are returned to
    /// the kernel as they are copied, since the allocator would keep them and double the peak.
    fn discard_chunk(chunk: Chunk<F>) {
        if chunk.text_bytes > 512 << 10 {
            memory::release(chunk.values);
            match chunk.indices {
                IndexVec::Narrow(indices) => memory::release(indices),
                IndexVec::Wide(indices) => memory::release(indices),
            }
        }
    }
}
