//! The three arrays of a CSR matrix as streams.

use std::collections::VecDeque;

use shardmill_core::{Array, Csr, DType, Error, Ids, Matrix, Result};
use shardmill_io::SpillBuffer;
use shardmill_io::npy::NpyHeader;

use super::array::{ArrayStream, convert_to_floats};

/// Reads batches of rows. `indptr` starts at the end of the first row, and the other streams at its
/// first entry.
pub struct CsrStream {
    pub indptr: ArrayStream,
    pub indices: ArrayStream,
    pub values: ArrayStream,
    pub column_count: usize,
    /// The number of rows whose ends have not been read from `indptr`.
    pub unread_row_count: usize,
    /// The start of the next row, followed by the ends that have been read.
    pub offsets: VecDeque<i64>,
    /// The maximum number of entries, and of rows, in a batch of several rows.
    pub max_entries: usize,
    pub allows_rounding: bool,
}

pub fn create_offsets_error(entry_count: usize, indptr: &ArrayStream) -> Error {
    Error::data(format!("the offsets must ascend from 0 to {entry_count}")).at_offset(indptr.offset)
}

impl CsrStream {
    fn read_batch(&mut self) -> Result<Matrix> {
        if self.offsets.len() == 1 {
            let row_count = self.unread_row_count.min(self.max_entries);
            self.offsets.extend(self.indptr.read_ids(row_count)?.iter());
            self.unread_row_count -= row_count;
            let entry_count = self.indices.header.shape[0];
            if !self.offsets.iter().is_sorted() || self.offsets[row_count] > entry_count as i64 {
                return Err(create_offsets_error(entry_count, &self.indptr));
            }
        }
        let start = self.offsets[0];
        let offset_count =
            self.offsets.partition_point(|&end| (end - start) as usize <= self.max_entries);
        let row_count = offset_count.max(2) - 1;
        let indptr = Vec::from_iter(self.offsets.range(..=row_count).map(|end| end - start));
        self.offsets.drain(..row_count);
        let entry_count = indptr[row_count] as usize;
        let indices = self.indices.read_ids(entry_count)?;
        let values = convert_to_floats(&self.values.read(entry_count)?, self.allows_rounding)?;
        let (indptr, indices): (Ids, Ids) = match indices {
            Ids::I32(_) if i32::try_from(entry_count).is_ok() => {
                (Vec::from_iter(indptr.iter().map(|&end| end as i32)).into(), indices)
            }
            Ids::I32(_) => (indptr.into(), Vec::from_iter(indices.iter()).into()),
            Ids::I64(_) => (indptr.into(), indices),
        };
        Csr::new(self.column_count, indptr, indices, values).map(Matrix::Sparse)
    }
}

impl Iterator for CsrStream {
    type Item = Result<Matrix>;

    fn next(&mut self) -> Option<Self::Item> {
        (self.unread_row_count > 0 || self.offsets.len() > 1)
            .then(|| self.read_batch().map_err(|error| error.at_offset(self.indices.offset)))
    }
}

/// Buffers sparse rows, in memory or in spill files, for a format that starts with its size.
#[derive(Debug)]
pub struct CsrSpool {
    row_ends: SpillBuffer,
    indices: SpillBuffer,
    values: SpillBuffer,
    value_dtype: DType,
    pub row_count: usize,
    pub column_count: usize,
    pub entry_count: usize,
}

impl Default for CsrSpool {
    fn default() -> Self {
        let [row_ends, indices, values] = [(); 3].map(|()| SpillBuffer::new(16 << 20));
        Self {
            row_ends,
            indices,
            values,
            value_dtype: DType::F64,
            row_count: 0,
            column_count: 0,
            entry_count: 0,
        }
    }
}

impl CsrSpool {
    fn get_index_dtype(&self) -> DType {
        if i32::try_from(self.column_count).is_ok() { DType::I32 } else { DType::I64 }
    }

    /// Every batch must be sparse, with the same type and number of columns.
    pub fn append(&mut self, batch: &Matrix) -> Result<()> {
        let Matrix::Sparse(csr) = batch else { unreachable!("the format stores sparse rows") };
        self.column_count = csr.shape().1;
        self.value_dtype = batch.dtype();
        let row_ends =
            Vec::from_iter(csr.indptr().iter().skip(1).map(|end| end + self.entry_count as i64));
        let indices: Array = match (csr.indices(), self.get_index_dtype()) {
            (indices, dtype) if indices.dtype() == dtype => indices.clone().into(),
            (indices, DType::I32) => {
                Vec::from_iter(indices.iter().map(|index| index as i32)).into()
            }
            (indices, _) => Vec::from_iter(indices.iter()).into(),
        };
        self.row_ends.append(bytemuck::cast_slice(&row_ends))?;
        self.indices.append(indices.bytes())?;
        self.values.append(Array::from(csr.values().clone()).bytes())?;
        self.row_count += csr.shape().0;
        self.entry_count += csr.values().len();
        Ok(())
    }

    /// Reads the rows back in batches of `max_entries`.
    pub fn into_stream(self, max_entries: usize) -> Result<CsrStream> {
        let index_dtype = self.get_index_dtype();
        let open = |buffer: SpillBuffer, dtype, length| -> Result<ArrayStream> {
            let header = NpyHeader::new(dtype, vec![length]);
            Ok(ArrayStream { header, offset: 0, reader: Box::new(buffer.into_reader()?) })
        };
        Ok(CsrStream {
            indptr: open(self.row_ends, DType::I64, self.row_count)?,
            indices: open(self.indices, index_dtype, self.entry_count)?,
            values: open(self.values, self.value_dtype, self.entry_count)?,
            column_count: self.column_count,
            unread_row_count: self.row_count,
            offsets: [0].into(),
            max_entries,
            allows_rounding: false,
        })
    }
}
