//! One pass over the rows that resolves a schema. Workers share it, each scanning one part.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use shardmill_core::{Communicator, DType, Part, Result, comm, job};
use shardmill_text::pipeline::{ChunkSink, Pipeline};
use shardmill_text::split::split_by_bytes;

use super::parser::RowParser;
use super::partial_schema::PartialSchema;
use super::settings::ParseMode;
use super::source::TextSource;
use crate::categories::{Categories, check_category_count};
use crate::chunk::{Chunk, ValueBounds};
use crate::ranking::{RankingCollector, RankingStatistics};

/// A scan keeps so little of each chunk that an entire compressed file can be read ahead.
const READ_AHEAD_BYTES: usize = 16 << 30;

/// What a pass over all rows counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RowStatistics {
    /// The number of rows.
    pub row_count: u64,
    /// The number of stored feature values.
    pub entry_count: u64,
    /// The number of distinct qids.
    pub query_count: u64,
    /// Whether some LibSVM row has the index 0 as written.
    pub has_index_zero: bool,
}

#[derive(Clone, Copy)]
pub struct ScanOptions<'a> {
    pub comm: &'a dyn Communicator,
    /// If false, each worker scans all of its own files.
    pub has_same_files: bool,
    pub checks_values: bool,
}

/// What one worker found.
#[derive(Default, Serialize, Deserialize)]
struct PartStatistics {
    row_count: u64,
    entry_count: u64,
    bounds: ValueBounds,
    /// For each categorical column, unless the vocabularies are known.
    categories: Vec<BTreeSet<String>>,
    needs_float64: bool,
}

impl PartStatistics {
    fn merge(mut self, other: Self) -> Self {
        self.row_count += other.row_count;
        self.entry_count += other.entry_count;
        self.bounds.merge(other.bounds);
        for (categories, mut others) in self.categories.iter_mut().zip(other.categories) {
            categories.append(&mut others);
        }
        self.needs_float64 |= other.needs_float64;
        self
    }
}

struct StatisticsCollector<'a> {
    source: &'a TextSource,
    statistics: PartStatistics,
    ranking: &'a mut RankingCollector,
}

impl ChunkSink<Chunk<f32>> for StatisticsCollector<'_> {
    fn consume(&mut self, chunk: &mut Chunk<f32>) -> Result<bool> {
        let Self { source, statistics, .. } = self;
        statistics.bounds.merge(chunk.bounds);
        if chunk.row_count == 0 {
            return Ok(true);
        }
        if let Some(ranking) = &source.ranking {
            self.ranking.add(ranking, chunk, &source.files)?;
        }
        statistics.row_count += chunk.row_count as u64;
        statistics.entry_count += chunk.entry_count as u64;
        for (categories, found) in statistics.categories.iter_mut().zip(&mut chunk.categories) {
            categories.extend(found.drain(..));
            check_category_count(categories.len())?;
        }
        Ok(true)
    }
}

fn scan_part(
    source: &TextSource,
    schema: &PartialSchema,
    part: Part,
    checks_values: bool,
    ranking: &mut RankingCollector,
) -> Result<PartStatistics> {
    let mut statistics = PartStatistics::default();
    if schema.categories.is_none() {
        statistics.categories =
            vec![BTreeSet::new(); source.syntax.line.list_categorical_columns().len()];
    }
    let mut collector = StatisticsCollector { source, statistics, ranking };
    let points = split_by_bytes(&source.files, part)?;
    let parser = RowParser::<f32>::new(source, schema, ParseMode::Scan { checks_values });
    let mut pipeline = Pipeline::new(source.files.clone(), points, parser, READ_AHEAD_BYTES);
    job::begin_stage("scanning", pipeline.count_bytes());
    pipeline.run(&mut collector)?;
    Ok(PartStatistics { needs_float64: pipeline.parser().needs_float64(), ..collector.statistics })
}

/// Completes `schema`, and builds the index of any ranking in `source`. This is collective.
pub fn scan_source(
    source: &mut TextSource,
    schema: &mut PartialSchema,
    ScanOptions { comm, has_same_files, checks_values }: ScanOptions,
) -> Result<RowStatistics> {
    let part = if has_same_files { comm.part() } else { Part::FULL };
    let mut collector = RankingCollector::default();
    let local = scan_part(source, schema, part, checks_values, &mut collector);
    let local = local.map(|statistics| (statistics, collector.take_statistics()));
    let (by_rank, rankings): (Vec<PartStatistics>, Vec<RankingStatistics>) =
        comm::gather(comm, local)?.into_iter().unzip();
    if has_same_files && let Some(ids) = collector.find_recurring_qids(comm, &rankings)? {
        // A second scan, in which those queries have ended, fails at the line where one recurs.
        let rescan = (!ids.is_empty()).then(|| {
            scan_part(source, schema, part, false, &mut RankingCollector::with_ended_queries(ids))
        });
        comm::agree_on_success(comm, rescan.transpose().map(drop))?;
    }

    let total = by_rank.into_iter().reduce(PartStatistics::merge).unwrap_or_default();
    total.categories.iter().try_for_each(|categories| check_category_count(categories.len()))?;
    let columns = source.syntax.line.list_categorical_columns().into_iter().zip(total.categories);
    let resolved = schema.resolve(total.bounds, || {
        columns
            .map(|(column, values)| Categories::new(column, values.into_iter().collect()))
            .collect()
    });
    let rank = comm.part().index();
    let rankings = if has_same_files { &rankings } else { &rankings[rank..=rank] };
    let query_count = resolved.and_then(|resolved| {
        *schema = resolved;
        source.ranking.as_mut().map_or(Ok(0), |ranking| ranking.build_index(rankings))
    });
    let query_count = comm::agree_on_success(comm, query_count)?;
    if total.needs_float64 && source.settings.dtype.is_none() {
        schema.dtype = Some(DType::F64);
    }
    Ok(RowStatistics {
        row_count: total.row_count,
        entry_count: total.entry_count,
        query_count,
        has_index_zero: total.bounds.has_index_zero,
    })
}
