//! Decodes bands of blocks.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use fearless_simd::dispatch;
use serde::{Deserialize, Serialize};
use shardmill_core::{DType, Dense, Error, Matrix, Part, Result, job, memory, simd, threads};
use shardmill_io::{FileMeta, InputFile};
use shardmill_matrix::coordinates::{CooEntry, build_csr};
use shardmill_matrix::reshape::stack_rows;

use super::index::{BlockIndex, Record};
use super::layout::{ByteCursor, is_sparse, kind};
use crate::format::Format;
use crate::formats::systemds::metadata::SystemdsMetadata;
use crate::formats::traits::{BatchSize, Batches, FormatReader};
use crate::schema::Schema;

/// Dense blocks are read through a buffer that stays in the CPU cache.
const READ_BYTES: usize = 256 << 10;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BlockReader {
    /// Without the empty blocks.
    index: Arc<BlockIndex>,
    nonzero_count: Option<u64>,
}

impl BlockReader {
    pub fn open(files: Vec<FileMeta>, metadata: &SystemdsMetadata) -> Result<(Self, Schema)> {
        let shape = metadata.require_shape()?;
        let mut index = BlockIndex::build(files, shape, metadata.block_shape)?;
        let stored_count = index.records.iter().map(|record| record.entry_count).sum::<u64>();
        // Spark omits empty blocks, so only the number of nonzeros can show that a part is lost.
        if let Some(declared) = metadata.nonzero_count {
            let block_count =
                index.count_bands().saturating_mul(shape.1.div_ceil(index.block_shape.1));
            // A dense block stores its zeros too, which could make up for the lost nonzeros.
            let needs_exact_count = declared < stored_count && index.records.len() < block_count;
            let max_count = if needs_exact_count {
                index.count_nonzeros(&index.records)?
            } else {
                stored_count
            };
            if declared > max_count {
                return Err(Error::data(format!(
                    "blocks are missing: the .mtd file counts {declared} nonzeros, but there are at most {max_count}"
                )));
            }
        }
        index.records.retain(|record| record.kind != kind::EMPTY);
        let nonzero_count = metadata.nonzero_count;
        let schema = Schema::for_matrix(
            shape.1,
            DType::F64,
            is_sparse(nonzero_count.unwrap_or(stored_count), shape),
        );
        Ok((Self { index: index.into(), nonzero_count }, schema))
    }
}

impl FormatReader for BlockReader {
    fn format(&self) -> Format {
        Format::SystemdsBinary
    }

    fn paths(&self) -> Vec<&Path> {
        self.index.files.iter().map(FileMeta::path).collect()
    }

    fn stored_size(&self) -> u64 {
        self.index.files.iter().map(FileMeta::size).sum()
    }

    fn is_splittable(&self) -> bool {
        true
    }

    fn count_rows(&self, part: Part) -> Option<usize> {
        Some(self.index.get_band_rows(part.indices(self.index.count_bands())).len())
    }

    fn entry_count(&self) -> Option<u64> {
        self.nonzero_count
    }

    /// Parts and batches consist of entire bands, so that each block is read once.
    fn read_batches(&self, schema: &Schema, part: Part, size: BatchSize) -> Result<Batches> {
        let index = self.index.clone();
        let mut bands = part.indices(index.count_bands());
        let byte_count =
            index.get_band_records(bands.clone()).iter().map(|record| record.len as u64).sum();
        job::begin_stage("reading", Some(byte_count));
        let max_elements = size.max_elements();
        memory::ensure_fits::<[i64; 3]>(
            index.get_band_rows(bands.clone()).len().min(max_elements),
        )?;
        let is_sparse = schema.is_sparse;
        let min_band_elements =
            index.block_shape.0.saturating_mul(if is_sparse { 1 } else { index.shape.1.max(1) });
        let matrices = std::iter::from_fn(move || {
            let first_band = bands.start;
            let mut element_count = 0_usize;
            while element_count < max_elements
                && let Some(band) = bands.next()
            {
                let entry_counts =
                    index.get_band_records(band..band + 1).iter().map(|record| record.entry_count);
                element_count = element_count
                    .saturating_add(min_band_elements.max(entry_counts.sum::<u64>() as usize));
            }
            let batch = first_band..bands.start;
            (!batch.is_empty())
                .then(|| if is_sparse { index.read_sparse(batch) } else { index.read_dense(batch) })
        });
        Ok(Batches::from_matrices(Box::new(matrices), schema))
    }
}

/// One thread's open file and buffer.
#[derive(Default)]
struct RecordBuffer {
    open_file: Option<(usize, InputFile)>,
    bytes: Vec<u8>,
}

impl BlockIndex {
    fn count_bands(&self) -> usize {
        self.shape.0.div_ceil(self.block_shape.0)
    }

    fn count_nonzeros(&self, records: &[Record]) -> Result<u64> {
        let counts = threads::map(records, |record| {
            if record.kind != kind::DENSE {
                return Ok(record.entry_count);
            }
            let mut count = 0;
            self.decode(&mut RecordBuffer::default(), record, |_, _, _| count += 1)?;
            Ok(count)
        })?;
        Ok(counts.iter().sum())
    }

    fn get_band_records(&self, bands: Range<usize>) -> &[Record] {
        let count_before = |band| self.records.partition_point(|record| record.position.0 < band);
        &self.records[count_before(bands.start)..count_before(bands.end)]
    }

    fn get_band_rows(&self, bands: Range<usize>) -> Range<usize> {
        self.shape.0.min(bands.start * self.block_shape.0)
            ..self.shape.0.min(bands.end * self.block_shape.0)
    }

    fn read_dense(&self, bands: Range<usize>) -> Result<Matrix> {
        let rows = self.get_band_rows(bands.clone()).len();
        let columns = self.shape.1;
        let mut elements = memory::allocate_zeroed::<f64>(rows.saturating_mul(columns))?;
        let band_elements = elements.chunks_mut(self.block_shape.0.saturating_mul(columns).max(1));
        threads::for_each_with(
            bands.zip(band_elements),
            RecordBuffer::default,
            |buffer, (band, elements)| {
                for record in self.get_band_records(band..band + 1) {
                    let elements = &mut elements[record.position.1 * self.block_shape.1..];
                    if record.kind == kind::DENSE {
                        self.copy_dense(buffer, record, elements)?;
                    } else {
                        self.decode(buffer, record, |row, column, value| {
                            elements[row * columns + column] = value
                        })?;
                    }
                }
                Ok(())
            },
        )?;
        Dense::new(rows, columns, elements).map(Matrix::Dense)
    }

    /// `elements` starts at the block's first element.
    fn copy_dense(
        &self,
        buffer: &mut RecordBuffer,
        record: &Record,
        elements: &mut [f64],
    ) -> Result<()> {
        let (rows, block_columns) =
            self.get_block_extents(record.position).expect("validated by the index");
        let step = READ_BYTES.div_ceil(8 * block_columns);
        let stride = self.shape.1;
        for first in (0..rows).step_by(step) {
            let range = first * block_columns * 8..rows.min(first + step) * block_columns * 8;
            let stored = self.read_record_bytes(buffer, record, range)?.as_chunks::<8>().0;
            // A block that has all columns is one contiguous run of elements.
            let run_length = if block_columns == stride { stored.len() } else { block_columns };
            dispatch!(simd::get_level(), _ => for (row, stored) in stored.chunks(run_length).enumerate() {
                for (element, bytes) in elements[(first + row) * stride..].iter_mut().zip(stored) {
                    *element = f64::from_be_bytes(*bytes);
                }
            });
        }
        Ok(())
    }

    fn read_sparse(&self, bands: Range<usize>) -> Result<Matrix> {
        let band_matrices = threads::map(bands, |band| {
            let records = self.get_band_records(band..band + 1);
            let stored = records.iter().map(|record| record.entry_count as usize).sum();
            let mut buffer = RecordBuffer::default();
            let mut entries = memory::with_capacity(stored)?;
            for record in records {
                let first = record.position.1 * self.block_shape.1;
                self.decode(&mut buffer, record, |row, column, value| {
                    entries.push(CooEntry::new(row, first + column, value));
                })?;
            }
            build_csr(
                &entries,
                0..self.get_band_rows(band..band + 1).len(),
                self.shape.1,
                DType::F64,
            )
        })?;
        stack_rows(&band_matrices)
    }

    /// Calls `visit` with the row and column within the block, and the value, of each nonzero.
    fn decode(
        &self,
        buffer: &mut RecordBuffer,
        record: &Record,
        mut visit: impl FnMut(usize, usize, f64),
    ) -> Result<()> {
        let (rows, columns) =
            self.get_block_extents(record.position).expect("validated by the index");
        let mut cursor = ByteCursor(self.read_record_bytes(buffer, record, 0..record.len)?);
        let mut decode_entries = || {
            let mut remaining_count = cursor.read_entry_count(record.kind, (rows, columns))?;
            let mut row = 0_usize;
            let mut remaining_in_row = 0;
            let mut element = 0;
            let mut started_row_count = 0;
            while remaining_count > 0 {
                let column = match record.kind {
                    kind::DENSE => {
                        (row, element) = (element / columns, element + 1);
                        (element - 1) % columns
                    }
                    kind::SPARSE => {
                        while remaining_in_row == 0 {
                            (row, remaining_in_row, started_row_count) =
                                (started_row_count, cursor.read_u32()?, started_row_count + 1);
                        }
                        remaining_in_row -= 1;
                        cursor.read_u32()?
                    }
                    _ => {
                        row = cursor.read_u32()?;
                        if columns == 1 { 0 } else { cursor.read_u32()? }
                    }
                };
                let value = f64::from_bits(cursor.read_u64()?);
                (row < rows && column < columns).then_some(())?;
                if value != 0.0 {
                    visit(row, column, value);
                }
                remaining_count -= 1;
            }
            // Only the counts of empty rows may remain.
            let empty_rows = if record.kind == kind::SPARSE { rows - started_row_count } else { 0 };
            (remaining_in_row == 0
                && cursor.0.len() == 4 * empty_rows
                && cursor.0.iter().all(|&byte| byte == 0))
            .then_some(())
        };
        decode_entries().ok_or_else(|| {
            self.create_error(record, "a block's entries do not match its size or their count")
        })
    }

    /// Reads `range` of a record's element bytes.
    fn read_record_bytes<'a>(
        &self,
        buffer: &'a mut RecordBuffer,
        record: &Record,
        range: Range<usize>,
    ) -> Result<&'a [u8]> {
        job::check_cancelled()?;
        let file = match &mut buffer.open_file {
            Some((index, file)) if *index == record.file_index => file,
            other => &other.insert((record.file_index, self.files[record.file_index].open()?)).1,
        };
        buffer.bytes.resize(buffer.bytes.len().max(range.len()), 0);
        let bytes = &mut buffer.bytes[..range.len()];
        file.read_at(record.offset + range.start as u64, bytes)?;
        file.ensure_unchanged()?;
        job::report_progress(range.len() as u64);
        Ok(bytes)
    }
}
