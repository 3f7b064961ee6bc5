//! Reads one part of a text source, in one batch or in several.
//!
//! A batch ends at the first row, or query, at which its arrays reach the requested size. Batches
//! therefore depend only on the rows, and not on threads, blocks, files or compression.

use shardmill_core::memory::PrefaultRange;
use shardmill_core::{DType, Part, Result, job, threads};
use shardmill_text::number::TextFloat;
use shardmill_text::pipeline::{ChunkSink, Pipeline};
use shardmill_text::split::split_by_bytes;

use super::builder::BatchBuilder;
use super::parser::RowParser;
use super::partial_schema::PartialSchema;
use super::settings::ParseMode;
use super::source::TextSource;
use crate::chunk::Chunk;
use crate::formats::traits::Batches;
use crate::ranking::{RankingReader, find_boundaries};
use crate::rows::Rows;

/// Reads one part as one batch, which resolves whatever `schema` leaves unknown. A read of all rows
/// restarts with `f64` if the type was inferred and some number needs that.
pub fn read_part(source: &TextSource, schema: &PartialSchema, part: Part) -> Result<Rows> {
    if schema.dtype != Some(DType::F64) {
        let mut reader =
            BatchReader::<f32>::new(source, schema, part, usize::MAX, ParseMode::Rows)?;
        let rows = reader.read_batch();
        let can_restart = part == Part::FULL && !source.has_pipe();
        if rows.is_ok() || !can_restart || !reader.pipeline.parser().needs_float64() {
            return rows;
        }
    }
    BatchReader::<f64>::new(source, schema, part, usize::MAX, ParseMode::Rows)?.read_batch()
}

/// Reads one part in batches of about `batch_bytes` of arrays.
pub fn scan_part(
    source: &TextSource,
    schema: &PartialSchema,
    part: Part,
    batch_bytes: usize,
    mode: ParseMode,
) -> Result<Batches> {
    Ok(match schema.dtype {
        Some(DType::F64) => {
            Batches::new(BatchReader::<f64>::new(source, schema, part, batch_bytes, mode)?)
        }
        _ => Batches::new(BatchReader::<f32>::new(source, schema, part, batch_bytes, mode)?),
    })
}

pub fn create_empty_rows(source: &TextSource, schema: &PartialSchema) -> Result<Rows> {
    match schema.dtype {
        Some(DType::F64) => BatchBuilder::<f64>::new(&source.syntax, schema, 0).finish(),
        _ => BatchBuilder::<f32>::new(&source.syntax, schema, 0).finish(),
    }
}

struct BatchReader<F: TextFloat> {
    source: TextSource,
    schema: PartialSchema,
    pipeline: Pipeline<RowParser<F>>,
    ranking: Option<RankingReader>,
    batch_bytes: usize,
    /// The estimated size of the remaining text. `None` once the estimate has been exceeded.
    remaining_bytes: Option<u64>,
    is_finished: bool,
}

impl<F: TextFloat> BatchReader<F> {
    fn new(
        source: &TextSource,
        schema: &PartialSchema,
        part: Part,
        batch_bytes: usize,
        mode: ParseMode,
    ) -> Result<Self> {
        let files = &source.files;
        let mut points = split_by_bytes(files, part)?;
        let mut ranking_reader = None;
        if let Some(ranking) = &source.ranking {
            let parser = RowParser::new(source, schema, ParseMode::Scan { checks_values: false });
            let boundaries = find_boundaries(ranking, files, &parser, points)?;
            points = boundaries.start.point..boundaries.end.point;
            ranking_reader = Some(RankingReader::new(ranking.clone(), files.clone(), boundaries));
        }
        let parser = RowParser::new(source, schema, mode);
        let read_ahead_bytes = batch_bytes / threads::num_threads();
        let pipeline = Pipeline::new(files.clone(), points, parser, read_ahead_bytes);
        job::begin_stage("reading", pipeline.count_bytes());
        Ok(Self {
            source: source.clone(),
            schema: schema.clone(),
            remaining_bytes: Some(pipeline.estimate_bytes()),
            pipeline,
            ranking: ranking_reader,
            batch_bytes: batch_bytes.max(1),
            is_finished: false,
        })
    }

    fn read_batch(&mut self) -> Result<Rows> {
        let mut sink = BatchSink {
            builder: BatchBuilder::new(&self.source.syntax, &self.schema, self.batch_bytes),
            ranking: self.ranking.as_mut(),
            remaining_bytes: &mut self.remaining_bytes,
        };
        self.is_finished = !self.pipeline.run(&mut sink)?;
        if let Some(ranking) = sink.ranking.filter(|_| self.is_finished) {
            ranking.finish()?;
        }
        sink.builder.finish().map_err(|error| error.in_file(self.source.files[0].path()))
    }
}

impl<F: TextFloat> Iterator for BatchReader<F> {
    type Item = Result<Rows>;

    fn next(&mut self) -> Option<Result<Rows>> {
        let batch = (!self.is_finished).then(|| self.read_batch());
        batch.filter(|batch| !batch.as_ref().is_ok_and(Rows::is_empty))
    }
}

struct BatchSink<'a, F> {
    builder: BatchBuilder<'a, F>,
    ranking: Option<&'a mut RankingReader>,
    remaining_bytes: &'a mut Option<u64>,
}

impl<F: TextFloat> ChunkSink<Chunk<F>> for BatchSink<'_, F> {
    fn consume(&mut self, chunk: &mut Chunk<F>) -> Result<bool> {
        if chunk.consumed_row_count.is_none() {
            // A block may have one byte more than its text: an appended final line terminator.
            let text_bytes = (chunk.text_bytes as u64).saturating_sub(1);
            *self.remaining_bytes =
                self.remaining_bytes.and_then(|bytes| bytes.checked_sub(text_bytes));
            if let Some(ranking) = &mut self.ranking {
                ranking.process(chunk)?;
            }
        }
        let first_row = chunk.consumed_row_count.unwrap_or(0);
        let end_row = self.builder.consume(chunk, first_row, *self.remaining_bytes)?;
        chunk.consumed_row_count = Some(end_row);
        Ok(end_row == chunk.row_count)
    }

    fn take_prefault_ranges(&mut self) -> [PrefaultRange; 2] {
        std::mem::take(&mut self.builder.prefault_ranges)
    }
}
