//! Writes rows as blocks, one band at a time. The bytes do not depend on how the rows were batched.

use std::ops::Range;

use fearless_simd::dispatch;
use shardmill_core::{Error, Float, Matrix, Result, simd, threads, with_floats};
use shardmill_io::detect::SEQUENCE_FILE_MAGIC;
use shardmill_io::{OutputFile, PendingRenames};
use shardmill_matrix::reshape::{self, slice_rows, stack_rows};

use super::layout::{
    ByteCursor, CLASS_NAMES, KEY_BYTES, PACKAGE, RECORD_HEADER_BYTES, SYNC_ESCAPE,
    SYNC_MARKER_BYTES, is_sparse, kind,
};
use crate::formats::systemds::metadata::BLOCK_SIZE;
use crate::formats::traits::FormatWriter;
use crate::rows::Rows;

/// Hadoop only requires that the marker does not occur in the data. As a float, each half is a NaN.
const SYNC_MARKER: [u8; SYNC_MARKER_BYTES] = *b"\xff\xf7shard\x9c\x7f\xf3mill\xe1\x05";
const BYTES_BETWEEN_MARKERS: usize = 100 << 10;

#[derive(Debug)]
pub struct BlockWriter {
    output: SequenceFileWriter,
    next_band: usize,
    /// Rows that do not complete a band yet.
    pending_rows: Vec<Matrix>,
}

#[derive(Debug)]
struct SequenceFileWriter {
    file: OutputFile,
    bytes_since_marker: usize,
}

impl BlockWriter {
    /// Starts a file whose first row is `first_row` of the matrix.
    pub fn new(mut file: OutputFile, first_row: usize) -> Result<Self> {
        if !first_row.is_multiple_of(BLOCK_SIZE) {
            return Err(Error::usage(format!(
                "a part must start at a multiple of {BLOCK_SIZE} rows"
            )));
        }
        let mut header = SEQUENCE_FILE_MAGIC.to_vec();
        for name in CLASS_NAMES.map(|class| format!("{PACKAGE}.{class}")) {
            header.push(name.len() as u8);
            header.extend(name.bytes());
        }
        file.append(&[&header[..], &[0; 6], &SYNC_MARKER].concat())?;
        let output = SequenceFileWriter { file, bytes_since_marker: 0 };
        Ok(Self { output, next_band: first_row / BLOCK_SIZE, pending_rows: vec![] })
    }

    fn flush(&mut self) -> Result<()> {
        if self.pending_rows.is_empty() {
            return Ok(());
        }
        let band = stack_rows(&std::mem::take(&mut self.pending_rows))?;
        self.write_bands(&band, 0..band.shape().0)
    }

    fn write_bands(&mut self, matrix: &Matrix, rows: Range<usize>) -> Result<()> {
        let bands = (self.next_band..).zip(rows.clone().step_by(BLOCK_SIZE));
        self.next_band += rows.len().div_ceil(BLOCK_SIZE);
        // A task is one dense block, or all blocks of a sparse band.
        let blocks_per_band = matrix.shape().1.div_ceil(BLOCK_SIZE);
        let step = if matches!(matrix, Matrix::Dense(_)) { 1 } else { blocks_per_band.max(1) };
        let tasks = bands
            .flat_map(|band| (0..blocks_per_band).step_by(step).map(move |block| (band, block)));
        let written = threads::for_each_ordered(
            tasks,
            &mut self.output,
            Vec::new,
            |bytes, ((band, first), block), permit| {
                let rows = first..rows.end.min(first + BLOCK_SIZE);
                let len = encode_task(bytes, matrix, rows, (band, block));
                permit.run(|output| output.append(&bytes[..len]))
            },
        );
        written.map(drop)
    }
}

impl FormatWriter for BlockWriter {
    fn write(&mut self, Rows { x: matrix, .. }: &Rows) -> Result<()> {
        if i32::try_from(matrix.shape().1).is_err() {
            return Err(Error::TooLarge("SystemDS's blocks hold at most 2^31 - 1 columns".into()));
        }
        let row_count = matrix.shape().0;
        let pending_count = self.pending_rows.iter().map(|rows| rows.shape().0).sum::<usize>();
        let completing_count = row_count.min((BLOCK_SIZE - pending_count) % BLOCK_SIZE);
        if completing_count > 0 {
            self.pending_rows.push(slice_rows(matrix, 0..completing_count)?);
            if pending_count + completing_count == BLOCK_SIZE {
                self.flush()?;
            }
        }
        let end = row_count - (row_count - completing_count) % BLOCK_SIZE;
        self.write_bands(matrix, completing_count..end)?;
        if end < row_count {
            self.pending_rows.push(slice_rows(matrix, end..row_count)?);
        }
        Ok(())
    }

    fn prepare_commit(mut self: Box<Self>) -> Result<PendingRenames> {
        self.flush()?;
        self.output.file.prepare_commit()
    }
}

impl SequenceFileWriter {
    /// Appends complete records, with a sync marker between them at intervals.
    fn append(&mut self, mut records: &[u8]) -> Result<()> {
        while !records.is_empty() {
            if self.bytes_since_marker >= BYTES_BETWEEN_MARKERS {
                self.file.append(&[&SYNC_ESCAPE.to_be_bytes()[..], &SYNC_MARKER].concat())?;
                self.bytes_since_marker = 0;
            }
            let mut len = 0;
            while let Some(record) = ByteCursor(&records[len..]).read_u32()
                && self.bytes_since_marker + len < BYTES_BETWEEN_MARKERS
            {
                len += 8 + record;
            }
            self.file.append(&records[..len])?;
            (records, self.bytes_since_marker) = (&records[len..], self.bytes_since_marker + len);
        }
        Ok(())
    }
}

/// A row and a column within a block, and a value.
type BlockEntry = (u32, u32, f64);

/// Writes one task's records to the start of `bytes`, and returns their length.
fn encode_task(
    bytes: &mut Vec<u8>,
    matrix: &Matrix,
    rows: Range<usize>,
    (band, block): (usize, usize),
) -> usize {
    let columns = matrix.shape().1;
    let extents = |block: usize| (rows.len(), BLOCK_SIZE.min(columns - block * BLOCK_SIZE));
    if let Matrix::Dense(dense) = matrix {
        let start = rows.start * columns + block * BLOCK_SIZE;
        return with_floats!(dense.values(), values => {
            encode_dense(bytes, (band, block), extents(block), &values[start..], columns)
        });
    }
    let mut blocks: Vec<Vec<BlockEntry>> = vec![Vec::new(); columns.div_ceil(BLOCK_SIZE)];
    for (row, column, value) in
        reshape::iter_entries(matrix, rows.clone()).filter(|entry| entry.2 != 0.0)
    {
        let entry = ((row - rows.start) as u32, (column % BLOCK_SIZE) as u32, value);
        blocks[column / BLOCK_SIZE].push(entry);
    }
    bytes.clear();
    for (block, entries) in blocks.iter().enumerate() {
        encode_entries(bytes, (band, block), extents(block), entries);
    }
    bytes.len()
}

/// `values` starts at the block's first element, and its rows are `stride` apart.
fn encode_dense<T: Float>(
    bytes: &mut Vec<u8>,
    position: (usize, usize),
    (rows, block_columns): (usize, usize),
    values: &[T],
    stride: usize,
) -> usize {
    let len = RECORD_HEADER_BYTES + 8 * rows * block_columns;
    bytes.resize(bytes.len().max(len), 0);
    let run_length = if block_columns == stride { rows * block_columns } else { block_columns };
    let stored = bytes[RECORD_HEADER_BYTES..len].as_chunks_mut::<8>().0;
    let nonzero_count = dispatch!(simd::get_level(), _ => {
        let mut nonzero_count = 0;
        for (row, stored) in stored.chunks_mut(run_length).enumerate() {
            for (bytes, &value) in stored.iter_mut().zip(&values[row * stride..]) {
                let value: f64 = value.into();
                *bytes = value.to_be_bytes();
                nonzero_count += u64::from(value != 0.0);
            }
        }
        nonzero_count
    });
    if !is_sparse(nonzero_count, (rows, block_columns)) {
        bytes[..RECORD_HEADER_BYTES].copy_from_slice(&encode_header(
            len,
            position,
            (rows, block_columns),
            kind::DENSE,
        ));
        return len;
    }
    let entry = |row: usize, column: usize| {
        (row as u32, column as u32, values[row * stride + column].into())
    };
    let entries =
        (0..rows).flat_map(|row| (0..block_columns).map(move |column| entry(row, column)));
    bytes.clear();
    encode_entries(
        bytes,
        position,
        (rows, block_columns),
        &Vec::from_iter(entries.filter(|entry| entry.2 != 0.0)),
    );
    bytes.len()
}

/// Appends the record of a block with these nonzeros, which come row by row.
fn encode_entries(
    bytes: &mut Vec<u8>,
    position: (usize, usize),
    extents: (usize, usize),
    entries: &[BlockEntry],
) {
    let start = bytes.len();
    let (rows, block_columns) = extents;
    bytes.resize(start + RECORD_HEADER_BYTES, 0);
    let kind = match entries.len() {
        0 => kind::EMPTY,
        count if !is_sparse(count as u64, extents) => kind::DENSE,
        count if count < rows => kind::ULTRA_SPARSE,
        _ => kind::SPARSE,
    };
    if matches!(kind, kind::SPARSE | kind::ULTRA_SPARSE) {
        bytes.extend((entries.len() as u32).to_be_bytes());
    }
    match kind {
        kind::DENSE => {
            bytes.resize(bytes.len() + 8 * rows * block_columns, 0);
            let stored = bytes[start + RECORD_HEADER_BYTES..].as_chunks_mut().0;
            for &(row, column, value) in entries {
                stored[row as usize * block_columns + column as usize] = value.to_be_bytes();
            }
        }
        kind::SPARSE => {
            let mut rest = entries;
            for row in 0..rows as u32 {
                let row_entries;
                (row_entries, rest) =
                    rest.split_at(rest.iter().take_while(|entry| entry.0 == row).count());
                bytes.extend((row_entries.len() as u32).to_be_bytes());
                for &(_, column, value) in row_entries {
                    bytes.extend(column.to_be_bytes());
                    bytes.extend(value.to_be_bytes());
                }
            }
        }
        _ => {
            for &(row, column, value) in entries {
                bytes.extend(row.to_be_bytes());
                if block_columns > 1 {
                    bytes.extend(column.to_be_bytes());
                }
                bytes.extend(value.to_be_bytes());
            }
        }
    }
    let header = encode_header(bytes.len() - start, position, extents, kind);
    bytes[start..][..RECORD_HEADER_BYTES].copy_from_slice(&header);
}

/// The header of a record of `len` bytes in total.
fn encode_header(
    len: usize,
    position: (usize, usize),
    extents: (usize, usize),
    kind: u8,
) -> Vec<u8> {
    let lengths = [len - 8, KEY_BYTES].map(|len| (len as u32).to_be_bytes());
    let key = [position.0, position.1].map(|index| (index as u64 + 1).to_be_bytes());
    let extents = [extents.0, extents.1].map(|extent| (extent as u32).to_be_bytes());
    [lengths.as_flattened(), key.as_flattened(), extents.as_flattened(), &[kind]].concat()
}
