//! The ranking step of reading one part: checks the qids, and adds the sidecars' entries.

use std::ops::Range;
use std::sync::Arc;

use shardmill_core::Result;
use shardmill_text::TextFile;

use super::boundaries::Boundary;
use super::index::{Ranking, RowCounts};
use super::seen_queries::SeenQueries;
use super::sidecar_reader::SidecarReader;
use crate::chunk::Chunk;

pub struct RankingReader {
    ranking: Ranking,
    files: Arc<[TextFile]>,
    boundaries: Range<Boundary>,
    /// `None` if a scan has checked the qids.
    seen: Option<SeenQueries>,
    sidecars: Option<SidecarReader>,
}

impl RankingReader {
    pub fn new(ranking: Ranking, files: Arc<[TextFile]>, boundaries: Range<Boundary>) -> Self {
        let seen = (ranking.has_qid && ranking.index.is_none()).then(SeenQueries::default);
        Self { ranking, files, boundaries, seen, sidecars: None }
    }

    /// Call this once for each chunk, in order.
    pub fn process<F>(&mut self, chunk: &mut Chunk<F>) -> Result<()> {
        if let Some(seen) = &mut self.seen {
            seen.check(chunk, &self.files)?;
        }
        if self.ranking.kinds.is_empty() || chunk.row_count == 0 {
            return Ok(());
        }
        self.close_other_file(chunk.file_index)?;
        let sidecars = match &mut self.sidecars {
            Some(sidecars) => sidecars,
            none => {
                let Boundary { point, counts } = self.boundaries.start;
                let start = if chunk.file_index == point.file_index {
                    counts
                } else {
                    RowCounts::default()
                };
                none.insert(SidecarReader::open(&self.ranking, chunk.file_index, start)?)
            }
        };
        sidecars.add_entries(chunk)
    }

    /// Call this after the last chunk.
    pub fn finish(&mut self) -> Result<()> {
        self.close_other_file(self.boundaries.end.point.file_index)
    }

    /// Checks the open sidecars if they belong to another file, which has been read to its end.
    fn close_other_file(&mut self, file_index: usize) -> Result<()> {
        let finished = self.sidecars.take_if(|sidecars| sidecars.file_index != file_index);
        finished.map_or(Ok(()), SidecarReader::finish)
    }
}
