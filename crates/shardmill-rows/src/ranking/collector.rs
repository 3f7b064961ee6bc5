//! Builds a ranking's index from a scan, which workers may share.

use serde::{Deserialize, Serialize};
use shardmill_core::{Communicator, Result};
use shardmill_text::lines::LinePosition;
use shardmill_text::{LineReader, TextFile};

use super::index::{Checkpoint, FileIndex, Ranking, RowCounts};
use super::seen_queries::SeenQueries;
use crate::chunk::Chunk;

/// A part reads at most one of this many intervals of a file to find its position in the sidecars.
const MAX_CHECKPOINTS_PER_FILE: u64 = 1024;
const MIN_CHECKPOINT_SPACING: u64 = 256 << 10;

/// What one worker found in its part.
#[derive(Default, Serialize, Deserialize)]
pub struct RankingStatistics {
    /// One for each file in which it found rows.
    segments: Vec<FileSegment>,
    qid_range: Option<(i128, i128)>,
}

/// The rows of one file in one part. Counts are relative to the first of them.
#[derive(Default, Serialize, Deserialize)]
struct FileSegment {
    file_index: usize,
    first_qid: Option<i128>,
    counts: RowCounts,
    checkpoints: Vec<Checkpoint>,
}

/// Collects [`RankingStatistics`], and checks that no qid recurs within the part.
#[derive(Default)]
pub struct RankingCollector {
    statistics: RankingStatistics,
    seen: SeenQueries,
}

impl RankingCollector {
    /// A collector that fails at the first row of any of the queries `ended_ids`.
    pub fn with_ended_queries(ended_ids: Vec<i128>) -> Self {
        Self { seen: SeenQueries::with_ended(ended_ids), ..Self::default() }
    }

    /// Adds a chunk that has rows.
    pub fn add<F>(
        &mut self,
        ranking: &Ranking,
        chunk: &Chunk<F>,
        files: &[TextFile],
    ) -> Result<()> {
        self.seen.check(chunk, files)?;
        let RankingStatistics { segments, qid_range } = &mut self.statistics;
        let file_index = chunk.file_index;
        if segments.last().is_none_or(|segment| segment.file_index != file_index) {
            let first_qid = chunk.queries.first().map(|query| query.id);
            segments.push(FileSegment { file_index, first_qid, ..FileSegment::default() });
        }
        let FileSegment { counts, checkpoints, .. } = segments.last_mut().expect("pushed above");
        let spacing = (files[file_index].stored_size() / MAX_CHECKPOINTS_PER_FILE)
            .max(MIN_CHECKPOINT_SPACING);
        if let LinePosition::Offset(offset) = chunk.start
            && !ranking.kinds.is_empty()
            && counts.row_count > 0
            && checkpoints.last().is_none_or(|last| offset >= last.offset + spacing)
        {
            checkpoints.push(Checkpoint { offset, counts: *counts });
        }
        if chunk.queries.is_empty() {
            counts.add_rows(chunk.row_count, None);
        }
        for (id, row_count) in chunk.iter_query_sizes() {
            counts.add_rows(row_count, Some(id));
            let (min, max) = qid_range.unwrap_or((id, id));
            *qid_range = Some((min.min(id), max.max(id)));
        }
        Ok(())
    }

    pub fn take_statistics(&mut self) -> RankingStatistics {
        std::mem::take(&mut self.statistics)
    }

    /// The qids in this rank's part that ended in a lower rank's. `None`, on all ranks, if the
    /// ranges of the qids show that there are none. This is collective.
    pub fn find_recurring_qids(
        &self,
        comm: &dyn Communicator,
        by_rank: &[RankingStatistics],
    ) -> Result<Option<Vec<i128>>> {
        if !have_overlapping_ranges(by_rank) {
            return Ok(None);
        }
        let (lower, higher) = by_rank.split_at(comm.part().index());
        let previous = lower.iter().flat_map(|statistics| &statistics.segments).next_back();
        let open_qid = previous.and_then(|segment| segment.counts.last_qid);
        let is_continued =
            higher[0].segments.first().is_none_or(|first| first.first_qid == open_qid);
        let mut ids = self.seen.find_on_lower_ranks(comm)?;
        // A query may continue across the split point. The rank in which it starts checks it.
        ids.retain(|&id| !(is_continued && Some(id) == open_qid));
        Ok(Some(ids))
    }
}

/// Whether a qid might be in two parts, other than by continuing across their split point.
fn have_overlapping_ranges(by_rank: &[RankingStatistics]) -> bool {
    let ranges = by_rank.iter().filter_map(|part| Some((part.qid_range?, &part.segments)));
    Vec::from_iter(ranges).array_windows().any(|&[((_, max), earlier), ((min, _), later)]| {
        let is_continued = earlier[earlier.len() - 1].counts.last_qid == Some(max)
            && later[0].first_qid == Some(min);
        max > min || (max == min && !is_continued)
    })
}

impl Ranking {
    /// Builds the index from the statistics of all parts, in order. Returns the number of queries.
    pub fn build_index(&mut self, parts: &[RankingStatistics]) -> Result<u64> {
        let mut index = vec![FileIndex::default(); self.sidecars.len()];
        let mut counts_by_file = vec![RowCounts::default(); index.len()];
        let mut total = RowCounts::default();
        let mut next_file_index = 0;
        for segment in parts.iter().flat_map(|part| &part.segments) {
            let continues = segment.first_qid.is_some() && segment.first_qid == total.last_qid;
            // Files without rows lie inside the query too.
            for file in &mut index[next_file_index..segment.file_index + 1] {
                file.continues_query = continues;
            }
            next_file_index = segment.file_index + 1;
            let file_counts = &mut counts_by_file[segment.file_index];
            let checkpoints = segment.checkpoints.iter().map(|&Checkpoint { offset, counts }| {
                Checkpoint { offset, counts: file_counts.concatenate(counts, continues) }
            });
            index[segment.file_index].checkpoints.extend(checkpoints);
            *file_counts = file_counts.concatenate(segment.counts, continues);
            total = total.concatenate(segment.counts, continues);
        }
        for ((file, sidecars), counts) in index.iter_mut().zip(&*self.sidecars).zip(counts_by_file)
        {
            if let Some(weights) =
                sidecars.weight.as_ref().filter(|_| self.may_have_query_weights())
            {
                let weight_count = count_entries(weights)?;
                let query_count =
                    sidecars.group.as_ref().map_or(Ok(counts.query_count), count_entries)?;
                file.has_query_weights =
                    weight_count != counts.row_count && weight_count == query_count;
            }
        }
        self.index = Some(index.into());
        Ok(total.query_count)
    }
}

fn count_entries(sidecar: &TextFile) -> Result<u64> {
    let mut lines = LineReader::new(sidecar, 0)?;
    let mut count = 0;
    while lines.next_line()?.is_some() {
        count += 1;
    }
    Ok(count)
}
