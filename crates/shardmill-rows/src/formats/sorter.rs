//! Converts entries in any order to batches of rows, in bounded memory.
//!
//! Entries that exceed one batch are spilled as sorted runs, which are merged at the end.

use std::collections::VecDeque;
use std::ops::Range;

use bytemuck::Zeroable;
use shardmill_core::{DType, Matrix, Result, job, memory};
use shardmill_io::SpillFile;
use shardmill_matrix::coordinates::{CooEntry, build_csr};

use super::traits::MatrixBatches;

pub struct EntrySorter {
    /// The rows to keep, and later those that have not been returned yet.
    rows: Range<usize>,
    column_count: usize,
    dtype: DType,
    max_entries: usize,
    unsorted: Vec<CooEntry>,
    spill_file: Option<SpillFile>,
    runs: Vec<SortedRun>,
}

/// Entries in ascending order of rows: the first in memory, and the rest in the spill file.
struct SortedRun {
    loaded: VecDeque<CooEntry>,
    spilled: Range<usize>,
}

impl EntrySorter {
    /// Batches will have about `max_entries` entries, and at most as many rows.
    pub fn new(rows: Range<usize>, column_count: usize, dtype: DType, max_entries: usize) -> Self {
        Self {
            rows,
            column_count,
            dtype,
            max_entries,
            unsorted: vec![],
            spill_file: None,
            runs: vec![],
        }
    }

    /// Reserves capacity once, if all entries are known to stay in memory.
    pub fn reserve(&mut self, entry_count: usize) -> Result<()> {
        memory::reserve(&mut self.unsorted, entry_count)
    }

    /// Adds those of `entries` that lie in its rows. It starts no parallel loop, so an ordered step
    /// may call it.
    pub fn extend(&mut self, entries: impl Iterator<Item = CooEntry>) -> Result<()> {
        let max_count = entries.size_hint().1.unwrap_or(0);
        memory::append(
            &mut self.unsorted,
            max_count,
            entries.filter(|entry| self.rows.contains(&entry.row)),
        )?;
        if self.unsorted.len() >= self.max_entries { self.spill() } else { Ok(()) }
    }

    fn spill(&mut self) -> Result<()> {
        let spill_file = match &mut self.spill_file {
            Some(spill_file) => spill_file,
            none => none.insert(SpillFile::create()?),
        };
        sort_by_row(&mut self.unsorted)?;
        spill_file.append(bytemuck::cast_slice(&self.unsorted))?;
        let start = self.runs.last().map_or(0, |run| run.spilled.end);
        self.runs.push(SortedRun {
            loaded: VecDeque::new(),
            spilled: start..start + self.unsorted.len(),
        });
        self.unsorted.clear();
        Ok(())
    }

    pub fn finish(mut self) -> Result<MatrixBatches> {
        if self.runs.is_empty() && (1..=self.max_entries).contains(&self.rows.len()) {
            let matrix = build_csr(&self.unsorted, self.rows, self.column_count, self.dtype);
            return Ok(Box::new(std::iter::once(matrix)));
        }
        sort_by_row(&mut self.unsorted)?;
        self.runs
            .push(SortedRun { loaded: std::mem::take(&mut self.unsorted).into(), spilled: 0..0 });
        Ok(Box::new(std::iter::from_fn(move || {
            (!self.rows.is_empty()).then(|| self.merge_batch())
        })))
    }

    fn merge_batch(&mut self) -> Result<Matrix> {
        let first_row = self.rows.start;
        let entries_per_run = (self.max_entries / self.runs.len()).max(1024);
        let mut end = self.rows.end.min(first_row.saturating_add(self.max_entries));
        for run in &mut self.runs {
            // A run's last loaded row may continue in the spill file, so it belongs to a later
            // batch.
            let get_last_row =
                |run: &SortedRun| run.loaded.back().map_or(first_row, |entry| entry.row);
            while !run.spilled.is_empty()
                && (run.loaded.len() < entries_per_run || get_last_row(run) == first_row)
            {
                run.load(
                    self.spill_file.as_ref().expect("stored runs have a file"),
                    entries_per_run,
                )?;
            }
            if !run.spilled.is_empty() {
                end = end.min(get_last_row(run));
            }
        }
        let mut entries = Vec::new();
        for run in &mut self.runs {
            match run.loaded.partition_point(|entry| entry.row < end) {
                count if count == run.loaded.len() && entries.is_empty() => {
                    entries = std::mem::take(&mut run.loaded).into();
                }
                count => entries.extend(run.loaded.drain(..count)),
            }
        }
        self.rows.start = end;
        build_csr(&entries, first_row..end, self.column_count, self.dtype)
    }
}

impl SortedRun {
    fn load(&mut self, spill_file: &SpillFile, count: usize) -> Result<()> {
        let mut entries = vec![CooEntry::zeroed(); count.min(self.spilled.len())];
        let offset = (self.spilled.start * size_of::<CooEntry>()) as u64;
        spill_file.read_at(offset, bytemuck::cast_slice_mut(&mut entries))?;
        self.spilled.start += entries.len();
        self.loaded.extend(entries);
        Ok(())
    }
}

/// A radix sort. It is stable, so repeated entries keep their order, and thus their rounded sum.
fn sort_by_row(entries: &mut Vec<CooEntry>) -> Result<()> {
    const DIGIT_BITS: u32 = 11;
    if entries.is_sorted_by_key(|entry| entry.row) {
        return Ok(());
    }
    let extend_bounds = |(min_row, max_row): (usize, usize), entry: &CooEntry| {
        (min_row.min(entry.row), max_row.max(entry.row))
    };
    let (min_row, max_row) = entries.iter().fold((usize::MAX, 0), extend_bounds);
    let mut sorted = memory::allocate_zeroed(entries.len())?;
    for shift in (0..=(max_row - min_row).ilog2()).step_by(DIGIT_BITS as usize) {
        let get_digit = |entry: &CooEntry| (entry.row - min_row) >> shift & ((1 << DIGIT_BITS) - 1);
        let mut offsets = [0; 1 << DIGIT_BITS];
        let mut total = 0;
        entries.iter().for_each(|entry| offsets[get_digit(entry)] += 1);
        offsets.iter_mut().for_each(|count| total += std::mem::replace(count, total));
        for chunk in entries.chunks(1 << 22) {
            job::check_cancelled()?;
            for entry in chunk {
                sorted[offsets[get_digit(entry)]] = *entry;
                offsets[get_digit(entry)] += 1;
            }
        }
        std::mem::swap(entries, &mut sorted);
    }
    Ok(())
}
