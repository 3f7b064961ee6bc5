//! Writes sparse rows as Matrix Market, or as SystemDS's `row column value` lines or LibSVM.

use shardmill_core::{Floats, Matrix, Result};
use shardmill_io::{CompressedOutput, PendingRenames};
use shardmill_matrix::layout::RowLayout;
use shardmill_text::number::{write_float, write_integer};

use crate::format::Format;
use crate::formats::numpy::CsrSpool;
use crate::formats::traits::{BATCH_ELEMENTS, FormatWriter};
use crate::rows::Rows;

const ENTRIES_PER_CHUNK: usize = 1 << 15;

/// Appends a canonical sparse matrix whose first row is row `first_row` of the file.
fn write_entries(
    output: &mut CompressedOutput,
    format: Format,
    first_row: usize,
    matrix: &Matrix,
) -> Result<()> {
    let Matrix::Sparse(csr) = matrix else { unreachable!("the format stores sparse rows") };
    let layout = RowLayout::Sparse(csr);
    let (row_count, column_count) = csr.shape();
    let write_value = |text: &mut Vec<u8>, entry: usize| match csr.values() {
        Floats::F32(values) => write_float(text, values[entry]),
        Floats::F64(values) => write_float(text, values[entry]),
    };
    output.write_chunks(layout.chunk_rows(0..row_count, ENTRIES_PER_CHUNK), |rows, text| {
        let mut entry_prefix = Vec::new();
        for row in rows {
            let mut entries = layout.value_range(&(row..row + 1));
            let (separator, entry_suffix): (u8, &[u8]) = if format == Format::SystemdsLibSvm {
                let is_label =
                    |&entry: &usize| csr.indices().at(entry) as usize + 1 == column_count;
                match entries.clone().next_back().filter(is_label) {
                    Some(label) => {
                        write_value(text, label);
                        entries.end = label;
                    }
                    None => text.push(b'0'),
                }
                (b':', b"")
            } else {
                entry_prefix.clear();
                write_integer(&mut entry_prefix, first_row + row + 1);
                (b' ', b"\n")
            };
            for entry in entries {
                text.extend_from_slice(&entry_prefix);
                text.push(b' ');
                write_integer(text, csr.indices().at(entry) + 1);
                text.push(separator);
                write_value(text, entry);
                text.extend_from_slice(entry_suffix);
            }
            if entry_suffix.is_empty() {
                text.push(b'\n');
            }
        }
        Ok(())
    })
}

/// Writes the `coordinate` form, since SystemDS reads no other.
#[derive(Debug)]
pub struct MatrixMarketWriter {
    output: CompressedOutput,
    spool: CsrSpool,
}

impl MatrixMarketWriter {
    pub fn new(output: CompressedOutput) -> Self {
        Self { output, spool: CsrSpool::default() }
    }
}

impl FormatWriter for MatrixMarketWriter {
    fn write(&mut self, rows: &Rows) -> Result<()> {
        self.spool.append(&rows.x)
    }

    fn prepare_commit(self: Box<Self>) -> Result<PendingRenames> {
        const BANNER: &str = "%%MatrixMarket matrix coordinate real general";
        let Self { mut output, spool } = *self;
        let CsrSpool { row_count, column_count, entry_count, .. } = spool;
        output.write(format!("{BANNER}\n{row_count} {column_count} {entry_count}\n").as_bytes())?;
        let mut first_row = 0;
        for batch in spool.into_stream(BATCH_ELEMENTS)? {
            let batch = batch?;
            write_entries(&mut output, Format::MatrixMarket, first_row, &batch)?;
            first_row += batch.shape().0;
        }
        output.prepare_commit()
    }
}

/// Writes [`Format::SystemdsText`] or [`Format::SystemdsLibSvm`].
#[derive(Debug)]
pub struct SystemdsTextWriter {
    output: CompressedOutput,
    format: Format,
    next_row: usize,
    has_nonzero: bool,
}

impl SystemdsTextWriter {
    pub fn new(output: CompressedOutput, format: Format, first_row: usize) -> Self {
        Self { output, format, next_row: first_row, has_nonzero: false }
    }
}

impl FormatWriter for SystemdsTextWriter {
    fn write(&mut self, rows: &Rows) -> Result<()> {
        if self.format == Format::SystemdsLibSvm && rows.x.shape().1 == 0 {
            return Err(shardmill_core::Error::usage("LibSVM needs a column for the label"));
        }
        write_entries(&mut self.output, self.format, self.next_row, &rows.x)?;
        self.next_row += rows.len();
        self.has_nonzero = self.has_nonzero || rows.x.values().iter().any(|value| value != 0.0);
        Ok(())
    }

    fn prepare_commit(mut self: Box<Self>) -> Result<PendingRenames> {
        if self.format == Format::SystemdsText && !self.has_nonzero {
            // SystemDS rejects an empty file.
            self.output.write(b"0 0 0\n")?;
        }
        self.output.prepare_commit()
    }
}
