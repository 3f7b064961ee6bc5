//! Moves the split points between parts forward until they split no query.
//!
//! Adjacent parts apply the same rule to the same bytes, so they agree without communication.

use std::ops::Range;

use shardmill_core::Result;
use shardmill_text::lines::LinePosition;
use shardmill_text::pipeline::BlockParser;
use shardmill_text::split::SplitPoint;
use shardmill_text::{Block, LineReader, TextFile};

use super::index::{Checkpoint, Ranking, RowCounts};
use super::sidecar_reader::GroupReader;
use crate::chunk::Chunk;

/// A split point between queries, and the rows of its file before it.
#[derive(Clone, Copy)]
pub struct Boundary {
    pub point: SplitPoint,
    pub counts: RowCounts,
}

/// The first boundaries at or after the two `points`.
pub fn find_boundaries(
    ranking: &Ranking,
    files: &[TextFile],
    parser: &impl BlockParser<Chunk = Chunk<f32>>,
    points: Range<SplitPoint>,
) -> Result<Range<Boundary>> {
    let may_split_query = |point: SplitPoint| {
        point.offset > 0
            || ranking.get_file_index(point.file_index).is_some_and(|index| index.continues_query)
    };
    let find_boundary = |mut point: SplitPoint| -> Result<Boundary> {
        while may_split_query(point) {
            let file = &files[point.file_index];
            if file.splittable_range().is_some()
                && let Some(boundary) = find_boundary_in_file(ranking, file, parser, point)?
            {
                return Ok(boundary);
            }
            point = SplitPoint::before_file(point.file_index + 1);
        }
        Ok(Boundary { point, counts: RowCounts::default() })
    };
    Ok(find_boundary(points.start)?..find_boundary(points.end)?)
}

/// The first row of `file` at or after `point` that is known to start a query.
fn find_boundary_in_file(
    ranking: &Ranking,
    file: &TextFile,
    parser: &impl BlockParser<Chunk = Chunk<f32>>,
    point: SplitPoint,
) -> Result<Option<Boundary>> {
    let sidecars = &ranking.sidecars[point.file_index];
    let Checkpoint { offset: start_offset, mut counts } = if sidecars.is_empty() {
        Checkpoint { offset: point.offset, counts: RowCounts::default() }
    } else {
        let index = ranking.get_file_index(point.file_index);
        let mut checkpoints = index.into_iter().flat_map(|index| &index.checkpoints).copied();
        checkpoints.rfind(|checkpoint| checkpoint.offset <= point.offset).unwrap_or_default()
    };
    let mut groups = GroupReader::open(sidecars, counts.row_count)?;
    let mut lines = LineReader::new(file, start_offset)?;
    let mut scratch = Default::default();
    let mut row = Chunk::default();
    let mut has_previous_row = false;
    while let Some(line) = lines.next_nonempty_line()? {
        let outcome = parser.parse(&Block::from_text(line), &mut scratch, &mut row);
        outcome.map_err(|error| lines.locate(error.into_error()))?;
        let (LinePosition::Offset(offset), 1) = (lines.position(), row.row_count) else { continue };
        let qid = row.queries.first().map(|query| query.id);
        if offset >= point.offset {
            let starts_query = match &groups {
                Some(groups) => groups.is_between_queries(),
                None => qid.is_none() || (has_previous_row && qid != counts.last_qid),
            };
            if starts_query {
                return Ok(Some(Boundary { point: SplitPoint { offset, ..point }, counts }));
            }
            has_previous_row = true;
        }
        counts.add_rows(1, qid);
        if let Some(groups) = &mut groups {
            groups.consume_rows(1)?;
        }
    }
    Ok(None)
}
