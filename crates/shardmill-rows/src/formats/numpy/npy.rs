//! A dense matrix in a `.npy` file.

use std::ops::Range;
use std::path::Path;

use serde::{Deserialize, Serialize};
use shardmill_core::{Array, DType, Dense, Error, Matrix, Part, Result, job, threads, with_floats};
use shardmill_io::npy::{self, NpyHeader};
use shardmill_io::{FileMeta, InputFile, OutputFile, PendingRenames};
use shardmill_matrix::reshape::to_row_major;

use super::array::{convert_to_floats, get_float_dtype, read_elements};
use crate::format::Format;
use crate::formats::traits::{BatchSize, Batches, FormatReader, FormatWriter, check_shape};
use crate::rows::Rows;
use crate::schema::Schema;

/// In Fortran order, each column of a batch is a separate read, which must not be tiny.
const MIN_FORTRAN_BATCH_ROWS: usize = 128;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NpyReader {
    file: FileMeta,
    header: NpyHeader,
    row_count: usize,
    column_count: usize,
    allows_rounding: bool,
}

impl NpyReader {
    pub fn open(file: &InputFile, allows_rounding: bool) -> Result<(Self, Schema)> {
        let header = NpyHeader::read(&mut &file.read_prefix(1 << 17)?[..], file.size())
            .map_err(|error| error.at_offset(0))?;
        let (row_count, column_count) = match header.shape[..] {
            [row_count] => check_shape(row_count as u64, 1)?,
            [row_count, column_count] => check_shape(row_count as u64, column_count as u64)?,
            ref shape => {
                return Err(
                    Error::data(format!("expected a matrix, found shape {shape:?}")).at_offset(0)
                );
            }
        };
        let schema = Schema::for_matrix(column_count, get_float_dtype(header.dtype), false);
        Ok((
            Self { file: file.meta().clone(), header, row_count, column_count, allows_rounding },
            schema,
        ))
    }

    fn read_rows(&self, file: &InputFile, rows: Range<usize>) -> Result<Matrix> {
        let Self { header, column_count, .. } = self;
        let element_bytes = header.dtype.size();
        let get_offset = |index: usize| header.data_offset + (index * element_bytes) as u64;
        let elements = read_elements(header, rows.len() * column_count, |bytes| {
            if !header.is_fortran_order {
                return file.read_in_parallel(get_offset(rows.start * column_count), bytes);
            }
            let columns = bytes.chunks_mut(rows.len() * element_bytes).enumerate();
            threads::for_each(columns, |(column, bytes)| {
                job::report_progress(bytes.len() as u64);
                file.read_at(get_offset(column * self.row_count + rows.start), bytes)
            })
        })?;
        file.ensure_unchanged()?;
        let mut values = convert_to_floats(&elements, self.allows_rounding)?;
        if header.is_fortran_order && *column_count > 1 {
            values = with_floats!(values, values => to_row_major(&values, *column_count)?.into());
        }
        Dense::new(rows.len(), *column_count, values).map(Matrix::Dense)
    }
}

impl FormatReader for NpyReader {
    fn format(&self) -> Format {
        Format::Npy
    }

    fn paths(&self) -> Vec<&Path> {
        vec![self.file.path()]
    }

    fn stored_size(&self) -> u64 {
        self.file.size()
    }

    fn is_splittable(&self) -> bool {
        true
    }

    fn count_rows(&self, part: Part) -> Option<usize> {
        Some(part.indices(self.row_count).len())
    }

    fn read_batches(&self, schema: &Schema, part: Part, size: BatchSize) -> Result<Batches> {
        let file = self.file.open()?;
        let rows = part.indices(self.row_count);
        let byte_count = rows.len() * self.column_count * self.header.dtype.size();
        job::begin_stage("reading", Some(byte_count as u64));
        let min_rows = if self.header.is_fortran_order { MIN_FORTRAN_BATCH_ROWS } else { 1 };
        let batch_rows = (size.max_elements() / self.column_count.max(1)).max(min_rows);
        let reader = self.clone();
        let matrices = rows.clone().step_by(batch_rows).map(move |start| {
            reader.read_rows(&file, start..rows.end.min(start.saturating_add(batch_rows)))
        });
        Ok(Batches::from_matrices(Box::new(matrices), schema))
    }
}

#[derive(Debug)]
pub struct NpyWriter {
    file: OutputFile,
    declared_row_count: usize,
    row_count: usize,
    /// The type and the number of columns, once the header is written.
    columns: Option<(DType, usize)>,
}

impl NpyWriter {
    pub fn new(file: OutputFile, row_count: Option<usize>) -> Result<Self> {
        if row_count.is_none() {
            // The header will be rewritten, which a pipe does not allow.
            file.ensure_seekable()?;
        }
        Ok(Self { file, declared_row_count: row_count.unwrap_or(0), row_count: 0, columns: None })
    }
}

impl FormatWriter for NpyWriter {
    fn write(&mut self, rows: &Rows) -> Result<()> {
        if self.columns.is_none() {
            let (dtype, column_count) = *self.columns.insert((rows.x.dtype(), rows.x.shape().1));
            self.file
                .append(&npy::format_header(dtype, &[self.declared_row_count, column_count])?)?;
        }
        self.row_count += rows.len();
        self.file.append(Array::from(rows.x.values().clone()).bytes())
    }

    fn prepare_commit(self: Box<Self>) -> Result<PendingRenames> {
        if let Some((dtype, column_count)) = self.columns
            && self.row_count != self.declared_row_count
        {
            self.file.write_at(0, &npy::format_header(dtype, &[self.row_count, column_count])?)?;
        }
        self.file.prepare_commit()
    }
}
