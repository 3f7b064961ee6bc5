//! The offsets of a matrix's rows within its stored values, and their division into tasks.

use std::ops::Range;

use shardmill_core::{Csr, Matrix, threads};

/// The maximum number of values in one task.
pub(crate) const MAX_TASK_LENGTH: usize = 1 << 21;

/// The shape and row offsets of a matrix, without its values.
#[derive(Clone, Copy, Debug)]
pub enum RowLayout<'a> {
    /// The row count and the column count.
    Dense(usize, usize),
    /// The rows have ascending indices. The values are never read, because an in-place sweep may be
    /// overwriting them.
    Sparse(&'a Csr),
}

impl<'a> RowLayout<'a> {
    /// The layout of `matrix`.
    pub fn new(matrix: &'a Matrix) -> Self {
        match matrix {
            Matrix::Dense(dense) => Self::Dense(dense.shape().0, dense.shape().1),
            Matrix::Sparse(csr) => Self::Sparse(csr),
        }
    }

    /// The row count and the column count.
    pub fn shape(self) -> (usize, usize) {
        match self {
            Self::Dense(row_count, column_count) => (row_count, column_count),
            Self::Sparse(csr) => csr.shape(),
        }
    }

    /// The number of values stored before `row`.
    #[inline]
    pub fn row_offset(self, row: usize) -> usize {
        match self {
            Self::Dense(_, column_count) => row * column_count,
            Self::Sparse(csr) => csr.indptr().at(row) as usize,
        }
    }

    /// The range of the stored values of `rows`.
    #[inline]
    pub fn value_range(self, rows: &Range<usize>) -> Range<usize> {
        self.row_offset(rows.start)..self.row_offset(rows.end)
    }

    /// Splits `rows` into chunks of at most `limit` rows and at most `limit` values. A row with
    /// more values is a chunk by itself.
    pub fn chunk_rows(
        self,
        mut rows: Range<usize>,
        limit: usize,
    ) -> impl Iterator<Item = Range<usize>> + Send + 'a {
        let dense_chunk_rows = match self {
            // The kernels process four rows at a time.
            Self::Dense(_, column_count) => Some(limit / column_count.max(1))
                .map(|count| if count >= 4 { count / 4 * 4 } else { count.max(1) }),
            Self::Sparse(_) => None,
        };
        std::iter::from_fn(move || {
            let first_row = rows.next()?;
            rows.start = rows.end.min(first_row + dense_chunk_rows.unwrap_or(limit));
            if dense_chunk_rows.is_none() {
                let max_offset = self.row_offset(first_row) + limit;
                let exceeds_limit = |&row: &usize| self.row_offset(row + 1) > max_offset;
                rows.start = (first_row + 1..rows.start).find(exceeds_limit).unwrap_or(rows.start);
            }
            Some(first_row..rows.start)
        })
    }

    /// Splits all rows into ranges that are each one thread's task.
    pub fn split_into_tasks(self) -> Vec<Range<usize>> {
        let row_count = self.shape().0;
        self.chunk_rows(0..row_count, choose_task_length(self.row_offset(row_count).max(row_count)))
            .collect()
    }
}

/// The number of values in each task, for `len` values in total. Large tasks span several huge
/// pages, so that threads seldom wait for the kernel to zero the same page.
pub(crate) fn choose_task_length(len: usize) -> usize {
    const MIN_TASK_LENGTH: usize = 1 << 16;
    if len <= MIN_TASK_LENGTH {
        return MIN_TASK_LENGTH;
    }
    (len / (8 * threads::num_threads())).clamp(MIN_TASK_LENGTH, MAX_TASK_LENGTH)
}
