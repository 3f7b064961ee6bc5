//! What a format implements.

use std::fmt;
use std::path::Path;

use shardmill_core::{Dense, Error, Matrix, Part, Result};
use shardmill_io::PendingRenames;
use shardmill_matrix::coordinates::build_csr;
use shardmill_matrix::reshape::convert_dtype;

use crate::format::Format;
use crate::rows::Rows;
use crate::schema::Schema;

/// A batch of this many elements, its result and its encoding fit in the last-level cache together.
pub const BATCH_ELEMENTS: usize = 1 << 19;
pub const BATCH_BYTES: usize = BATCH_ELEMENTS * size_of::<f64>();

/// An opened data set in one format. Reading is a pure function of it, the schema and the part.
pub trait FormatReader: fmt::Debug + Send + Sync {
    fn format(&self) -> Format;

    /// The data files, in order.
    fn paths(&self) -> Vec<&Path>;

    /// Other files that reading needs.
    fn sidecar_paths(&self) -> Vec<&Path> {
        Vec::new()
    }

    fn stored_size(&self) -> u64;

    /// Whether reading a part costs only that part's fraction of the bytes.
    fn is_splittable(&self) -> bool;

    /// The number of rows in `part`, if that is known without reading it.
    fn count_rows(&self, _part: Part) -> Option<usize> {
        None
    }

    /// The number of stored entries or nonzeros, if the file declares it.
    fn entry_count(&self) -> Option<u64> {
        None
    }

    /// Reads one part. With [`BatchSize::Unlimited`], rows that have fields are one batch.
    fn read_batches(&self, schema: &Schema, part: Part, size: BatchSize) -> Result<Batches>;

    fn create_empty_rows(&self, schema: &Schema) -> Result<Rows> {
        let sparse = build_csr(&Vec::new(), 0..0, schema.feature_count, schema.dtype)?;
        Ok(Rows::new(if schema.is_sparse {
            sparse
        } else {
            Matrix::Dense(Dense::new(0, schema.feature_count, sparse.values().clone())?)
        }))
    }

    /// Makes the checks that a full read makes but a read of one part cannot.
    fn verify(&self, _schema: &Schema) -> Result<()> {
        Ok(())
    }

    /// Whether the rows hold all of the content of a single file, so that they may replace it.
    fn reads_all_content(&self) -> Result<bool> {
        Ok(self.paths().len() == 1)
    }
}

/// A file that is being written in one format.
pub trait FormatWriter: fmt::Debug + Send {
    /// Appends rows. A format that stores only a matrix gets at least one batch. Its batches are
    /// canonical, have the same type and columns, and are dense or sparse as the format requires.
    fn write(&mut self, rows: &Rows) -> Result<()>;

    fn prepare_commit(self: Box<Self>) -> Result<PendingRenames>;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BatchSize {
    Unlimited,
    Bytes(usize),
}

impl BatchSize {
    /// The number of `f64` elements or entries in a batch.
    pub fn max_elements(self) -> usize {
        match self {
            Self::Unlimited => usize::MAX,
            Self::Bytes(bytes) => bytes.div_ceil(size_of::<f64>()).clamp(1, 1 << 48),
        }
    }
}

pub type MatrixBatches = Box<dyn Iterator<Item = Result<Matrix>> + Send>;

/// The batches of one part, in order. A part without rows has none, and an error is the last item.
pub struct Batches(Option<Box<dyn Iterator<Item = Result<Rows>> + Send>>);

impl Batches {
    pub(crate) fn new(batches: impl Iterator<Item = Result<Rows>> + Send + 'static) -> Self {
        Self(Some(Box::new(batches)))
    }

    /// Converts `matrices` to the type of `schema`.
    pub(crate) fn from_matrices(matrices: MatrixBatches, schema: &Schema) -> Self {
        let dtype = schema.dtype;
        Self::new(matrices.map(move |matrix| convert_dtype(matrix?, dtype).map(Rows::new)))
    }
}

impl Iterator for Batches {
    type Item = Result<Rows>;

    fn next(&mut self) -> Option<Result<Rows>> {
        let batch = self.0.as_mut()?.next();
        if !matches!(batch, Some(Ok(_))) {
            self.0 = None;
        }
        batch
    }
}

impl fmt::Debug for Batches {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batches").field("is_finished", &self.0.is_none()).finish()
    }
}

/// Validates the shape that a file declares.
pub fn check_shape(row_count: u64, column_count: u64) -> Result<(usize, usize)> {
    if row_count > 1 << 40 || column_count > 1 << 62 {
        return Err(Error::data(format!(
            "a {row_count} x {column_count} matrix exceeds the limit of 2^40 rows and 2^62 columns"
        )));
    }
    Ok((row_count as usize, column_count as usize))
}
