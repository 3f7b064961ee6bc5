//! Reads sidecars in step with the rows, so that memory does not grow with the file.

use std::path::PathBuf;

use shardmill_core::{Error, Result};
use shardmill_text::number::{parse_float, parse_unsigned};
use shardmill_text::{LineReader, TextFile, quote_excerpt};

use super::index::{Ranking, RowCounts};
use super::sidecars::{Sidecars, split_numbers};
use crate::chunk::{Chunk, QueryRun};

/// The non-blank lines of one sidecar.
struct EntryReader {
    lines: LineReader,
    path: PathBuf,
    entry_count: u64,
}

impl EntryReader {
    /// Starts after `skipped_count` entries.
    fn open(file: Option<&TextFile>, skipped_count: u64) -> Result<Option<Self>> {
        let Some(file) = file else { return Ok(None) };
        let lines = LineReader::new(file, 0)?;
        let mut reader = Self { lines, path: file.path().into(), entry_count: 0 };
        (0..skipped_count).try_for_each(|_| reader.parse_next("", |_| Some(())))?;
        Ok(Some(reader))
    }

    fn parse_next<T>(
        &mut self,
        expected: &str,
        parse: impl FnOnce(&[u8]) -> Option<T>,
    ) -> Result<T> {
        let Some(line) = self.lines.next_line()? else {
            let message =
                format!("its {} entries end before the rows of the data file do", self.entry_count);
            return Err(Error::data(message).in_file(&self.path));
        };
        self.entry_count += 1;
        let parsed = parse(line.trim_ascii()).ok_or_else(|| {
            Error::data(format!("expected {expected}, found {}", quote_excerpt(line)))
        });
        parsed.map_err(|error| self.lines.locate(error))
    }
}

/// The sizes of one file's queries.
pub struct GroupReader {
    entries: EntryReader,
    /// The rows of the current query that have not been consumed.
    remaining_row_count: u64,
}

impl GroupReader {
    /// Starts after `skipped_row_count` rows. `None` if there is no group sidecar.
    pub fn open(sidecars: &Sidecars, mut skipped_row_count: u64) -> Result<Option<Self>> {
        let Some(entries) = EntryReader::open(sidecars.group.as_ref(), 0)? else { return Ok(None) };
        let mut groups = Self { entries, remaining_row_count: 0 };
        while skipped_row_count > 0 {
            skipped_row_count -= groups.consume_rows(skipped_row_count)?;
        }
        Ok(Some(groups))
    }

    pub fn is_between_queries(&self) -> bool {
        self.remaining_row_count == 0
    }

    /// Consumes up to `max_count` rows of one query, and returns their number.
    pub fn consume_rows(&mut self, max_count: u64) -> Result<u64> {
        if self.is_between_queries() {
            let parse_size = |line: &[u8]| parse_unsigned(line).filter(|&size| size > 0);
            self.remaining_row_count =
                self.entries.parse_next("the size of a query, from 1", parse_size)?;
        }
        let count = max_count.min(self.remaining_row_count);
        self.remaining_row_count -= count;
        Ok(count)
    }
}

/// Adds the entries of one file's sidecars to its chunks.
pub struct SidecarReader {
    pub file_index: usize,
    groups: Option<GroupReader>,
    weights: Option<EntryReader>,
    has_query_weights: bool,
    /// The latest qid and its weight, if weights are per query.
    query_weight: (Option<i128>, f64),
    margins: Option<EntryReader>,
    margin_count: usize,
    row_count: u64,
}

impl SidecarReader {
    /// Starts after the rows of `start`, which must end between two queries.
    pub fn open(ranking: &Ranking, file_index: usize, start: RowCounts) -> Result<Self> {
        let sidecars = &ranking.sidecars[file_index];
        let has_query_weights =
            ranking.get_file_index(file_index).is_some_and(|index| index.has_query_weights);
        let groups = GroupReader::open(sidecars, start.row_count)?;
        let query_count =
            groups.as_ref().map_or(start.query_count, |groups| groups.entries.entry_count);
        let weight_count = if has_query_weights { query_count } else { start.row_count };
        Ok(Self {
            file_index,
            groups,
            weights: EntryReader::open(sidecars.weight.as_ref(), weight_count)?,
            has_query_weights,
            query_weight: (None, 0.0),
            margins: EntryReader::open(sidecars.margin.as_ref(), start.row_count)?,
            margin_count: ranking.kinds.margin_count,
            row_count: start.row_count,
        })
    }

    pub fn add_entries<F>(&mut self, chunk: &mut Chunk<F>) -> Result<()> {
        self.row_count += chunk.row_count as u64;
        self.add_queries(chunk)?;
        self.add_weights(chunk)?;
        self.add_margins(chunk)
    }

    fn add_queries<F>(&mut self, chunk: &mut Chunk<F>) -> Result<()> {
        let Some(groups) = &mut self.groups else { return Ok(()) };
        let mut first_row = 0;
        while first_row < chunk.row_count {
            let row_count = groups.consume_rows((chunk.row_count - first_row) as u64)?;
            let id = (chunk.file_index as i128) << 64 | i128::from(groups.entries.entry_count);
            chunk.queries.push(QueryRun { id, first_row, position: chunk.start });
            first_row += row_count as usize;
        }
        Ok(())
    }

    fn add_weights<F>(&mut self, chunk: &mut Chunk<F>) -> Result<()> {
        let Some(weights) = &mut self.weights else { return Ok(()) };
        let mut read_weight = || weights.parse_next("one weight", parse_float::<f64>);
        if !self.has_query_weights {
            return (0..chunk.row_count)
                .try_for_each(|_| read_weight().map(|weight| chunk.weights.push(weight)));
        }
        for (id, row_count) in Vec::from_iter(chunk.iter_query_sizes()) {
            if self.query_weight.0 != Some(id) {
                self.query_weight = (Some(id), read_weight()?);
            }
            chunk.weights.extend(std::iter::repeat_n(self.query_weight.1, row_count));
        }
        Ok(())
    }

    fn add_margins<F>(&mut self, chunk: &mut Chunk<F>) -> Result<()> {
        let Some(margins) = &mut self.margins else { return Ok(()) };
        let expected = format!("as many numbers as the first line has ({})", self.margin_count);
        for row_count in 1..=chunk.row_count {
            margins.parse_next(&expected, |line| {
                for number in split_numbers(line) {
                    chunk.margins.push(parse_float(number)?);
                }
                (chunk.margins.len() == row_count * self.margin_count).then_some(())
            })?;
        }
        Ok(())
    }

    /// Checks that the sidecars end with their file's rows.
    pub fn finish(self) -> Result<()> {
        let error =
            Error::data(format!("it continues after the {} rows of the data file", self.row_count));
        if let Some(groups) = self.groups.as_ref().filter(|groups| !groups.is_between_queries()) {
            return Err(groups.entries.lines.locate(error));
        }
        let readers = [self.groups.map(|groups| groups.entries), self.weights, self.margins];
        for mut entries in readers.into_iter().flatten() {
            if entries.lines.next_line()?.is_some() {
                return Err(entries.lines.locate(error));
            }
        }
        Ok(())
    }
}
