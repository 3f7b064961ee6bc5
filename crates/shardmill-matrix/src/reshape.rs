//! Conversions of a matrix: between dense and sparse storage, to canonical form, and by slicing or
//! stacking rows.

use std::borrow::Cow;
use std::ops::Range;

use shardmill_core::{
    Csr, DType, Dense, Error, Float, Floats, Id, Ids, Matrix, Result, memory, threads, with_floats,
    with_ids,
};

use crate::kernels::simd::vectorized;
use crate::layout::RowLayout;

/// Builds one chunk of sparse rows, for [`stack_rows`].
struct CsrBuilder {
    indptr: Vec<i64>,
    entries: Vec<(i64, f64)>,
}

impl CsrBuilder {
    fn new() -> Self {
        Self { indptr: vec![0], entries: vec![] }
    }

    /// Adds a row, sorted by column and with the values of a repeated column summed.
    fn push(&mut self, row: impl IntoIterator<Item = (i64, f64)>) {
        let start = self.entries.len();
        self.entries.extend(row);
        if !self.entries[start..].is_sorted_by(|a, b| a.0 < b.0) {
            let mut row = self.entries.split_off(start);
            row.sort_by_key(|&(column, _)| column);
            let runs = row.chunk_by(|a, b| a.0 == b.0);
            let sum_values = |run: &[(i64, f64)]| run.iter().map(|&(_, value)| value).sum::<f64>();
            self.entries.extend(runs.map(|run| (run[0].0, sum_values(run))));
        }
        self.indptr.push(self.entries.len() as i64);
    }

    fn finish(self, column_count: usize, dtype: DType) -> Result<Matrix> {
        let indices = self.entries.iter().map(|&(column, _)| column);
        let values = self.entries.iter().map(|&(_, value)| value);
        let values: Floats = match dtype {
            DType::F32 => Vec::from_iter(values.map(|value| value as f32)).into(),
            _ => Vec::from_iter(values).into(),
        };
        let (indptr, indices): (Ids, Ids) = if fits_i32(column_count.max(self.entries.len())) {
            let indptr = Vec::from_iter(self.indptr.iter().map(|&end| end as i32));
            (indptr.into(), Vec::from_iter(indices.map(|index| index as i32)).into())
        } else {
            (self.indptr.into(), Vec::from_iter(indices).into())
        };
        Csr::new(column_count, indptr, indices, values).map(Matrix::Sparse)
    }
}

pub(crate) fn fits_i32(value: usize) -> bool {
    i32::try_from(value).is_ok()
}

/// Checks that a batch has the column count of the other batches.
///
/// # Errors
///
/// If the counts differ.
pub fn ensure_column_count(expected: usize, found: usize) -> Result<()> {
    if expected != found {
        return Err(Error::usage(format!("expected rows of {expected} columns, found {found}")));
    }
    Ok(())
}

/// Returns the matrix with sorted indices and with duplicate entries summed, as aggregates require.
///
/// # Errors
///
/// If memory is insufficient or the job is cancelled.
pub fn to_canonical(matrix: &Matrix) -> Result<Cow<'_, Matrix>> {
    match matrix {
        Matrix::Sparse(csr) if !csr.is_canonical()? => {
            rebuild_sparse(matrix, |_| true).map(Cow::Owned)
        }
        _ => Ok(Cow::Borrowed(matrix)),
    }
}

/// Returns a canonical sparse matrix of the nonzero values.
///
/// # Errors
///
/// If memory is insufficient or the job is cancelled.
pub fn to_sparse(matrix: &Matrix) -> Result<Matrix> {
    rebuild_sparse(matrix, |value| value != 0.0)
}

/// The row, column and value of each stored element of `rows`.
///
/// # Panics
///
/// May panic if `rows` extends beyond the matrix.
#[inline]
pub fn iter_entries(
    matrix: &Matrix,
    rows: Range<usize>,
) -> impl Iterator<Item = (usize, usize, f64)> {
    let layout = RowLayout::new(matrix);
    let values = matrix.values();
    let mut row = rows.start;
    let mut row_range = layout.value_range(&(rows.start..rows.end.min(rows.start + 1)));
    layout.value_range(&rows).map(move |offset| {
        while offset == row_range.end {
            row += 1;
            row_range = row_range.end..layout.row_offset(row + 1);
        }
        let column = match layout {
            RowLayout::Dense(..) => offset - row_range.start,
            RowLayout::Sparse(csr) => csr.indices().at(offset) as usize,
        };
        (row, column, values.at(offset))
    })
}

/// Counts the stored values that are not zero.
///
/// # Errors
///
/// If the job is cancelled.
pub fn count_nonzeros(matrix: &Matrix) -> Result<u64> {
    let counts = with_floats!(matrix.values(), values => {
        threads::map(values.chunks(1 << 20), |chunk| {
            Ok(vectorized!(_ => chunk.iter().map(|&value| u64::from(value != 0.0)).sum::<u64>()))
        })
    });
    Ok(counts?.iter().sum())
}

fn rebuild_sparse(matrix: &Matrix, should_keep: fn(f64) -> bool) -> Result<Matrix> {
    let layout = RowLayout::new(matrix);
    let (row_count, column_count) = matrix.shape();
    let row_chunks: Vec<_> = layout.chunk_rows(0..row_count, 1 << 16).collect();
    let chunks =
        threads::map(if row_count == 0 { vec![Range::default()] } else { row_chunks }, |rows| {
            let mut builder = CsrBuilder::new();
            for row in rows {
                let kept =
                    iter_entries(matrix, row..row + 1).filter(|&(.., value)| should_keep(value));
                builder.push(kept.map(|(_, column, value)| (column as i64, value)));
            }
            builder.finish(column_count, matrix.dtype())
        })?;
    stack_rows(&chunks)
}

/// Returns the matrix with every element stored.
///
/// # Errors
///
/// If the result would not fit in memory, which is checked before allocating, or the job is
/// cancelled.
pub fn to_dense(matrix: &Matrix) -> Result<Dense> {
    match &*to_canonical(matrix)? {
        Matrix::Dense(dense) => Ok(dense.clone()),
        Matrix::Sparse(csr) => {
            let (row_count, column_count) = csr.shape();
            with_floats!(csr.values(), values => {
                Dense::new(row_count, column_count, scatter_to_dense(csr, values)?)
            })
        }
    }
}

/// The row-major elements of a canonical matrix with the indices of `csr` and these `values`.
pub(crate) fn scatter_to_dense<T: Float>(csr: &Csr, values: &[T]) -> Result<Vec<T>> {
    let layout = RowLayout::Sparse(csr);
    let (row_count, column_count) = csr.shape();
    let mut elements =
        memory::allocate_zeroed(row_count.saturating_mul(column_count)).map_err(|error| {
            Error::TooLarge(format!(
                "the result is a dense {row_count} x {column_count} matrix: {error}"
            ))
        })?;
    let tasks = RowLayout::Dense(row_count, column_count).split_into_tasks();
    let task_elements =
        memory::split_mut(&mut elements, tasks.iter().map(|rows| rows.len() * column_count));
    threads::for_each(tasks.into_iter().zip(task_elements), |(rows, elements)| {
        for (row, elements) in rows.zip(elements.chunks_mut(column_count.max(1))) {
            for offset in layout.value_range(&(row..row + 1)) {
                elements[csr.indices().at(offset) as usize] = values[offset];
            }
        }
        Ok(())
    })?;
    Ok(elements)
}

/// Transposes column-major elements to row-major order.
///
/// # Errors
///
/// If memory is insufficient or the job is cancelled.
pub fn to_row_major<T: Float>(column_major: &[T], column_count: usize) -> Result<Vec<T>> {
    const TILE_ROWS: usize = 32;
    if column_major.is_empty() {
        return Ok(Vec::new());
    }
    let row_count = column_major.len() / column_count;
    let mut elements = memory::allocate_zeroed(column_major.len())?;
    let task_row_count = ((1 << 18) / column_count).next_multiple_of(TILE_ROWS).max(TILE_ROWS);
    threads::for_each(
        elements.chunks_mut(task_row_count * column_count).enumerate(),
        |(task, elements)| {
            for (index, tile) in elements.chunks_mut(TILE_ROWS * column_count).enumerate() {
                let first_row = task * task_row_count + index * TILE_ROWS;
                for (column, values) in column_major.chunks(row_count).enumerate() {
                    let targets = tile[column..].iter_mut().step_by(column_count);
                    targets
                        .zip(&values[first_row..])
                        .for_each(|(element, &value)| *element = value);
                }
            }
            Ok(())
        },
    )?;
    Ok(elements)
}

/// Returns `rows` of a matrix, without copying its values.
///
/// # Errors
///
/// If the job is cancelled.
///
/// # Panics
///
/// If `rows` extends beyond the matrix.
pub fn slice_rows(matrix: &Matrix, rows: Range<usize>) -> Result<Matrix> {
    let value_range = RowLayout::new(matrix).value_range(&rows);
    let column_count = matrix.shape().1;
    let values = matrix.values().slice(value_range.clone());
    match matrix {
        _ if rows.len() == matrix.shape().0 => Ok(matrix.clone()),
        Matrix::Dense(_) => Dense::new(rows.len(), column_count, values).map(Matrix::Dense),
        Matrix::Sparse(csr) => {
            let indptr: Ids = with_ids!(csr.indptr(), offsets => {
                let selected = &offsets[rows.start..=rows.end];
                Vec::from_iter(selected.iter().map(|offset| offset - selected[0])).into()
            });
            Csr::new(column_count, indptr, csr.indices().slice(value_range), values)
                .map(Matrix::Sparse)
        }
    }
}

/// Concatenates the rows of `chunks`. The result is dense if any chunk is, and `f32` if all are.
///
/// # Errors
///
/// If `chunks` is empty, the column counts differ, memory is insufficient, or the job is cancelled.
pub fn stack_rows(chunks: &[Matrix]) -> Result<Matrix> {
    let first = chunks
        .first()
        .ok_or_else(|| Error::usage("expected at least one matrix to stack, found none"))?;
    let row_count = chunks.iter().map(|chunk| chunk.shape().0).sum();
    let column_count = first.shape().1;
    chunks.iter().try_for_each(|chunk| ensure_column_count(column_count, chunk.shape().1))?;
    if chunks.len() == 1 {
        return Ok(first.clone());
    }
    let is_f32 = chunks.iter().all(|chunk| chunk.dtype() == DType::F32);
    let dtype = if is_f32 { DType::F32 } else { DType::F64 };
    let sparse = chunks.iter().map(|chunk| match chunk {
        Matrix::Sparse(csr) => Some(csr),
        Matrix::Dense(_) => None,
    });
    let Some(sparse) = sparse.collect::<Option<Vec<_>>>() else {
        let dense = chunks.iter().map(to_dense).collect::<Result<Vec<_>>>()?;
        let values = concatenate_floats(&Vec::from_iter(dense.iter().map(Dense::values)), dtype)?;
        return Dense::new(row_count, column_count, values).map(Matrix::Dense);
    };
    let values = concatenate_floats(&Vec::from_iter(sparse.iter().map(|csr| csr.values())), dtype)?;
    let (indptr, indices) = match fits_i32(values.len().max(column_count).max(row_count)) {
        true => concatenate_indices::<i32>(&sparse, row_count)?,
        false => concatenate_indices::<i64>(&sparse, row_count)?,
    };
    Csr::new(column_count, indptr, indices, values).map(Matrix::Sparse)
}

/// Converts the values to `F32` if that is `dtype`, and otherwise to `F64`.
///
/// # Errors
///
/// If memory is insufficient or the job is cancelled.
pub fn convert_dtype(matrix: Matrix, dtype: DType) -> Result<Matrix> {
    if matrix.dtype() == dtype {
        return Ok(matrix);
    }
    let values = concatenate_floats(&[matrix.values()], dtype)?;
    let (row_count, column_count) = matrix.shape();
    match matrix {
        Matrix::Dense(_) => Dense::new(row_count, column_count, values).map(Matrix::Dense),
        Matrix::Sparse(csr) => Ok(Matrix::Sparse(csr.with_values(values))),
    }
}

fn concatenate_floats(chunks: &[&Floats], dtype: DType) -> Result<Floats> {
    fn concatenate_as<T: Float>(chunks: &[&Floats]) -> Result<Floats> {
        let copy = |chunk: &Floats, target: &mut [T]| {
            with_floats!(chunk, values => convert_slice(values, target, T::from_f64));
        };
        concatenate(chunks, Floats::len, copy).map(Floats::from)
    }
    if dtype == DType::F32 { concatenate_as::<f32>(chunks) } else { concatenate_as::<f64>(chunks) }
}

fn concatenate_indices<I: Id>(chunks: &[&Csr], row_count: usize) -> Result<(Ids, Ids)> {
    let mut indptr = vec![I::default()];
    let mut entry_offset = 0;
    memory::reserve(&mut indptr, row_count)?;
    for csr in chunks {
        indptr.extend(csr.indptr().iter().skip(1).map(|end| I::from_i64(entry_offset + end)));
        entry_offset += csr.indices().len() as i64;
    }
    let copy = |csr: &Csr, target: &mut [I]| {
        with_ids!(csr.indices(), ids => convert_slice(ids, target, I::from_i64));
    };
    Ok((indptr.into(), concatenate(chunks, |csr| csr.indices().len(), copy)?.into()))
}

fn concatenate<P: Sync, T: bytemuck::Zeroable + Send>(
    chunks: &[&P],
    len: impl Fn(&P) -> usize,
    copy: impl Fn(&P, &mut [T]) + Sync,
) -> Result<Vec<T>> {
    let lengths = chunks.iter().map(|chunk| len(chunk));
    let mut concatenated = memory::allocate_zeroed(lengths.clone().sum())?;
    threads::for_each(
        chunks.iter().zip(memory::split_mut(&mut concatenated, lengths)),
        |(chunk, target)| {
            copy(chunk, target);
            Ok(())
        },
    )?;
    Ok(concatenated)
}

fn convert_slice<A: Copy + Into<Wide>, Wide, B>(
    source: &[A],
    target: &mut [B],
    narrow: impl Fn(Wide) -> B,
) {
    target.iter_mut().zip(source).for_each(|(result, &value)| *result = narrow(value.into()));
}
