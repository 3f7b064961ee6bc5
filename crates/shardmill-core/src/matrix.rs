//! Matrices that are validated on construction, so that kernels can rely on their structure.

use std::sync::OnceLock;

use fearless_simd::dispatch;

use crate::{Array, DType, Error, Floats, Id, Ids, Result, simd, threads, with_ids};

/// A matrix in compressed sparse rows, laid out as SciPy's.
///
/// Offsets ascend from 0 to the number of entries, every index is a column, and both have the
/// same bit width. A row may repeat an index or hold an explicit zero.
#[derive(Clone, Debug)]
pub struct Csr {
    columns: usize,
    indptr: Ids,
    indices: Ids,
    values: Floats,
    is_canonical: OnceLock<bool>,
}

impl Csr {
    /// Validates the three arrays and combines them.
    ///
    /// # Errors
    /// If the arguments are inconsistent with the layout that the type describes.
    pub fn new(columns: usize, indptr: Ids, indices: Ids, values: Floats) -> Result<Self> {
        if indices.len() != values.len() {
            let (indices, values) = (indices.len(), values.len());
            return Err(Error::data(format!(
                "a CSR matrix has {indices} indices for {values} values"
            )));
        }
        let is_canonical =
            with_ids!(&indptr, offsets => check_structure(offsets, &indices, columns))?.into();
        Ok(Self { columns, indptr, indices, values, is_canonical })
    }

    /// Combines arrays that are valid by construction.
    ///
    /// # Safety
    /// [`Csr::new`] must accept them: kernels may index without checking again.
    pub unsafe fn new_unchecked(columns: usize, indptr: Ids, indices: Ids, values: Floats) -> Self {
        Self { columns, indptr, indices, values, is_canonical: OnceLock::new() }
    }

    /// Whether the indices of every row ascend strictly, so that no element is stored twice.
    ///
    /// # Errors
    /// [`Error::Cancelled`] if the job is cancelled.
    pub fn is_canonical(&self) -> Result<bool> {
        if let Some(&is_canonical) = self.is_canonical.get() {
            return Ok(is_canonical);
        }
        let is_canonical = with_ids!(&self.indptr, offsets => check_structure(offsets, &self.indices, self.columns))?;
        Ok(*self.is_canonical.get_or_init(|| is_canonical))
    }

    /// Rows and columns.
    pub fn shape(&self) -> (usize, usize) {
        (self.indptr.len() - 1, self.columns)
    }

    /// Row `r` holds entries `indptr[r]..indptr[r + 1]`.
    pub fn indptr(&self) -> &Ids {
        &self.indptr
    }

    /// The column of each entry.
    pub fn indices(&self) -> &Ids {
        &self.indices
    }

    /// The value of each entry.
    pub fn values(&self) -> &Floats {
        &self.values
    }

    /// The same entries, shared, with other values. Panics if their number differs.
    #[must_use]
    pub fn with_values(&self, values: Floats) -> Self {
        assert_eq!(values.len(), self.values.len());
        Self { values, ..self.clone() }
    }
}

impl PartialEq for Csr {
    fn eq(&self, other: &Self) -> bool {
        (self.columns, &self.indptr, &self.indices, &self.values)
            == (other.columns, &other.indptr, &other.indices, &other.values)
    }
}

/// Returns whether the indices of every row ascend strictly.
fn check_structure<I: Id>(indptr: &[I], indices: &Ids, columns: usize) -> Result<bool> {
    const TASK_ENTRY_COUNT: usize = 1 << 16;
    let indices = I::unwrap(indices).ok_or_else(|| {
        Error::data("a CSR matrix has offsets and indices of different bit widths")
    })?;
    let ends =
        (indptr.first().map(|offset| offset.index()), indptr.last().map(|offset| offset.index()));
    if ends != (Some(0), Some(indices.len())) || !indptr.is_sorted() {
        let entries = indices.len();
        return Err(Error::data(format!(
            "the offsets of a CSR matrix must ascend from 0 to {entries}"
        )));
    }
    let ascending = threads::map((0..indices.len()).step_by(TASK_ENTRY_COUNT), |first| {
        // Tasks overlap by one index, so that every adjacent pair is compared.
        let task_indices = &indices[first..indices.len().min(first + TASK_ENTRY_COUNT + 1)];
        let (min, max, descent_count) =
            dispatch!(simd::get_level(), _ => find_extremes_and_count_descents(task_indices));
        if let Some(index) = [min, max].into_iter().find(|index| index.index() >= columns) {
            return Err(Error::data(format!(
                "a CSR matrix of {columns} columns has index {index}"
            )));
        }
        // An index may descend only at the start of a row.
        let find_first_row_from =
            |entry: usize| indptr.partition_point(|start| start.index() < entry);
        let starts = indptr
            [find_first_row_from(first + 1)..find_first_row_from(first + task_indices.len())]
            .chunk_by(I::eq);
        let descents_between_rows = starts
            .map(|equal_offsets| equal_offsets[0].index())
            .filter(|&offset| indices[offset - 1] >= indices[offset]);
        Ok(descent_count == descents_between_rows.count())
    })?;
    Ok(!ascending.contains(&false))
}

#[inline(always)]
fn find_extremes_and_count_descents<I: Id>(indices: &[I]) -> (I, I, usize) {
    let mut min = indices[0];
    let mut max = indices[0];
    let mut descent_count = 0_u32;
    for (&previous, &index) in indices.iter().zip(&indices[1..]) {
        (min, max) = (min.min(index), max.max(index));
        descent_count += u32::from(previous >= index);
    }
    (min, max, descent_count as usize)
}

/// A matrix that stores every element, in row-major order.
#[derive(Clone, Debug, PartialEq)]
pub struct Dense {
    shape: (usize, usize),
    values: Floats,
}

impl Dense {
    /// A matrix of `rows` by `columns` values.
    ///
    /// # Errors
    /// If the arguments are inconsistent with the layout that the type describes.
    pub fn new(rows: usize, columns: usize, values: impl Into<Floats>) -> Result<Self> {
        let values = values.into();
        if values.dtype().bytes_for(&[rows, columns]) != Some(values.len() * values.dtype().size())
        {
            return Err(Error::usage(format!(
                "a {rows} x {columns} matrix cannot have {} values",
                values.len()
            )));
        }
        Ok(Self { shape: (rows, columns), values })
    }

    /// Rows and columns.
    pub fn shape(&self) -> (usize, usize) {
        self.shape
    }

    /// The elements in row-major order.
    pub fn values(&self) -> &Floats {
        &self.values
    }
}

impl From<Dense> for Array {
    fn from(Dense { shape, values }: Dense) -> Self {
        Self::from(values).reshape(&[shape.0, shape.1]).expect("`Dense::new` checked the shape")
    }
}

/// A dense or a sparse matrix.
#[derive(Clone, Debug, PartialEq)]
pub enum Matrix {
    /// Every element is stored.
    Dense(Dense),
    /// Absent elements are zero.
    Sparse(Csr),
}

impl Matrix {
    /// Rows and columns.
    pub fn shape(&self) -> (usize, usize) {
        match self {
            Self::Dense(matrix) => matrix.shape(),
            Self::Sparse(matrix) => matrix.shape(),
        }
    }

    /// The stored values, row by row.
    pub fn values(&self) -> &Floats {
        match self {
            Self::Dense(matrix) => matrix.values(),
            Self::Sparse(matrix) => matrix.values(),
        }
    }

    /// `F32` or `F64`.
    pub fn dtype(&self) -> DType {
        self.values().dtype()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_csr(indptr: Vec<i32>, indices: Vec<i32>) -> Result<Csr> {
        let values = vec![1.0_f32; indices.len()];
        Csr::new(3, indptr.into(), indices.into(), values.into())
    }

    #[test]
    fn csr_is_canonical_unless_indices_descend_within_a_row() {
        let is_canonical =
            |indptr, indices| create_csr(indptr, indices).unwrap().is_canonical().unwrap();
        assert!(is_canonical(vec![0, 2, 2, 2, 3], vec![1, 2, 0]));
        assert!(!is_canonical(vec![0, 1, 1, 3], vec![2, 1, 1]));
        let (indptr, mut indices) =
            (Vec::from_iter((0..=30_000).map(|row| 3 * row)), [0, 1, 2].repeat(30_000));
        assert!(is_canonical(indptr.clone(), indices.clone()));
        indices[1 << 16] = 0;
        assert!(!is_canonical(indptr, indices));
    }

    #[test]
    fn invalid_csr_structure_is_rejected() {
        assert_eq!(create_csr(vec![0, 0, 2], vec![2, 0]).unwrap().shape(), (2, 3));
        assert!(create_csr(vec![], vec![]).is_err());
        assert!(create_csr(vec![0, 2, 1, 2], vec![0, 1]).is_err());
        assert!(create_csr(vec![0, 1], vec![0, 1]).is_err());
        assert!(create_csr(vec![0, 2], vec![0, 3]).is_err());
        assert!(create_csr(vec![0, 2], vec![-1, 2]).is_err());
    }
}
