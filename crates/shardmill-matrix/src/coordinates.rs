//! Builds CSR matrices from coordinate (COO) entries in any order.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use shardmill_core::{
    Csr, DType, Float, Floats, Id, Ids, Matrix, Result, job, memory, threads, with_ids,
};

use crate::reshape::{fits_i32, to_canonical};

/// One stored element of a sparse matrix.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct CooEntry {
    /// The 0-based row index.
    pub row: usize,
    /// The 0-based column index.
    pub column: usize,
    /// The value.
    pub value: f64,
}

impl CooEntry {
    /// Creates an entry.
    #[inline]
    pub fn new(row: usize, column: usize, value: f64) -> Self {
        Self { row, column, value }
    }

    /// Whether the entry is inside a matrix of this shape.
    pub fn is_within(self, (row_count, column_count): (usize, usize)) -> bool {
        self.row < row_count && self.column < column_count
    }
}

/// Entries that can be iterated more than once.
pub trait CooSource: Sync {
    /// The number of entries.
    fn entry_count(&self) -> usize;

    /// Calls `visit` with each entry in `range`.
    fn for_each_in(&self, range: Range<usize>, visit: impl FnMut(CooEntry));
}

impl CooSource for Vec<CooEntry> {
    fn entry_count(&self) -> usize {
        self.len()
    }

    #[inline]
    fn for_each_in(&self, range: Range<usize>, visit: impl FnMut(CooEntry)) {
        self[range].iter().copied().for_each(visit);
    }
}

/// Entries as three parallel arrays.
#[derive(Debug)]
pub struct CooArrays {
    /// The row index of each entry.
    pub rows: Ids,
    /// The column index of each entry.
    pub columns: Ids,
    /// The value of each entry.
    pub values: Floats,
}

impl CooArrays {
    /// The entries of the transpose of `csr`.
    ///
    /// # Errors
    ///
    /// If memory is insufficient or the job is cancelled.
    pub fn from_transposed(csr: &Csr) -> Result<Self> {
        let columns = with_ids!(csr.indptr(), offsets => {
            let mut columns = memory::with_capacity(csr.indices().len())?;
            for (column, end) in offsets[1..].iter().enumerate() {
                columns.resize(end.index(), column as i64);
                job::check_cancelled_at(column)?;
            }
            columns
        });
        Ok(Self {
            rows: csr.indices().clone(),
            columns: columns.into(),
            values: csr.values().clone(),
        })
    }

    /// The entry at `index`.
    ///
    /// # Panics
    ///
    /// If `index` is out of range.
    #[inline]
    pub fn get(&self, index: usize) -> CooEntry {
        CooEntry::new(
            self.rows.at(index) as usize,
            self.columns.at(index) as usize,
            self.values.at(index),
        )
    }
}

impl CooSource for CooArrays {
    fn entry_count(&self) -> usize {
        self.values.len()
    }

    #[inline]
    fn for_each_in(&self, range: Range<usize>, mut visit: impl FnMut(CooEntry)) {
        range.for_each(|index| visit(self.get(index)));
    }
}

/// Builds the canonical matrix of `rows`. Duplicate entries are summed in their order. All
/// `entries` must lie in `rows`.
///
/// # Errors
///
/// If a column is out of range, memory is insufficient, or the job is cancelled.
pub fn build_csr<E: CooSource>(
    entries: &E,
    rows: Range<usize>,
    column_count: usize,
    dtype: DType,
) -> Result<Matrix> {
    let sort_by_row =
        match (fits_i32(entries.entry_count().max(column_count).max(rows.len())), dtype) {
            (true, DType::F32) => sort_by_row::<i32, f32, E>,
            (true, _) => sort_by_row::<i32, f64, E>,
            (false, DType::F32) => sort_by_row::<i64, f32, E>,
            (false, _) => sort_by_row::<i64, f64, E>,
        };
    Ok(to_canonical(&Matrix::Sparse(sort_by_row(entries, rows, column_count)?))?.into_owned())
}

/// A counting sort by row. Each task scans the entries, and writes those in its range of rows.
fn sort_by_row<I: Id, T: Float, E: CooSource>(
    entries: &E,
    rows: Range<usize>,
    column_count: usize,
) -> Result<Csr> {
    const CHUNK_LENGTH: usize = 1 << 14;
    // `indptr[row + 1]` first holds the row's entry count, then its write cursor, which ends as the
    // start of the next row.
    let mut indptr = memory::allocate_zeroed::<I>(rows.len() + 1)?;
    let task_count = (entries.entry_count() >> 17).clamp(1, threads::num_threads());
    let rows_per_task = rows.len().div_ceil(task_count).max(1);
    // Entries are usually nearly sorted, so a task can skip most chunks by their row range.
    let chunks = (0..entries.entry_count())
        .step_by(CHUNK_LENGTH)
        .map(|start| start..entries.entry_count().min(start + CHUNK_LENGTH));
    let row_bounds = threads::map(chunks.clone().filter(|_| task_count > 1), |chunk| {
        let mut bounds = (usize::MAX, 0);
        entries.for_each_in(chunk, |entry| {
            bounds = (entry.row.min(bounds.0), entry.row.max(bounds.1))
        });
        Ok(bounds)
    })?;
    let get_overlapping_chunks = |first_row: usize| {
        let overlaps = move |&(min_row, max_row): &(usize, usize)| {
            min_row < first_row + rows_per_task && first_row <= max_row
        };
        let row_bounds = &row_bounds;
        chunks
            .clone()
            .filter(move |chunk| row_bounds.get(chunk.start / CHUNK_LENGTH).is_none_or(overlaps))
    };
    let first_rows = rows.step_by(rows_per_task);
    let task_entry_counts = threads::map(
        indptr[1..].chunks_mut(rows_per_task).zip(first_rows.clone()),
        |(counts, first_row)| {
            let mut total = 0;
            for chunk in get_overlapping_chunks(first_row) {
                job::check_cancelled()?;
                entries.for_each_in(chunk, |entry| {
                    if let Some(count) = counts.get_mut(entry.row.wrapping_sub(first_row)) {
                        *count = I::from_i64(count.index() as i64 + 1);
                        total += 1;
                    }
                });
            }
            Ok(total)
        },
    )?;
    let mut indices = memory::allocate_zeroed::<I>(entries.entry_count())?;
    let mut values = memory::allocate_zeroed::<T>(entries.entry_count())?;
    let task_offsets = task_entry_counts
        .iter()
        .scan(0, |task_offset, total| Some(std::mem::replace(task_offset, *task_offset + total)));
    let outputs = memory::split_mut(&mut indices, task_entry_counts.clone())
        .into_iter()
        .zip(memory::split_mut(&mut values, task_entry_counts.clone()));
    let tasks =
        indptr[1..].chunks_mut(rows_per_task).zip(first_rows).zip(task_offsets).zip(outputs);
    threads::for_each(tasks, |(((cursors, first_row), task_offset), (indices, values))| {
        let mut next_offset = task_offset;
        for (row, count) in cursors.iter_mut().enumerate() {
            next_offset += std::mem::replace(count, I::from_i64(next_offset as i64)).index();
            job::check_cancelled_at(row)?;
        }
        for chunk in get_overlapping_chunks(first_row) {
            job::check_cancelled()?;
            entries.for_each_in(chunk, |entry| {
                if let Some(cursor) = cursors.get_mut(entry.row.wrapping_sub(first_row)) {
                    let offset =
                        std::mem::replace(cursor, I::from_i64(cursor.index() as i64 + 1)).index();
                    indices[offset - task_offset] = I::from_i64(entry.column as i64);
                    values[offset - task_offset] = T::from_f64(entry.value);
                }
            });
        }
        Ok(())
    })?;
    Csr::new(column_count, indptr.into(), indices.into(), values.into())
}
