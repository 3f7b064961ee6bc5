//! Writes a `csr_array` as `scipy.sparse.save_npz` does, without compression.

use std::io::{self, BufWriter, Write};

use shardmill_core::{Array, DType, Error, Result};
use shardmill_io::{OutputFile, PendingRenames, npy};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::csr_stream::{CsrSpool, CsrStream};
use crate::formats::traits::{BATCH_ELEMENTS, FormatWriter};
use crate::rows::Rows;

#[derive(Debug)]
pub struct NpzWriter {
    file: OutputFile,
    spool: CsrSpool,
}

impl NpzWriter {
    pub fn new(file: OutputFile) -> Self {
        Self { file, spool: CsrSpool::default() }
    }
}

/// The lengths of the batches in which `length` elements are copied.
fn split_length(length: usize) -> impl Iterator<Item = usize> {
    (0..length).step_by(BATCH_ELEMENTS).map(move |start| BATCH_ELEMENTS.min(length - start))
}

impl FormatWriter for NpzWriter {
    fn write(&mut self, rows: &Rows) -> Result<()> {
        self.spool.append(&rows.x)
    }

    fn prepare_commit(self: Box<Self>) -> Result<PendingRenames> {
        let Self { mut file, spool } = *self;
        let CsrSpool { row_count, column_count, entry_count, .. } = spool;
        let CsrStream { mut indptr, mut indices, mut values, .. } =
            spool.into_stream(BATCH_ELEMENTS)?;
        let path = file.path().to_owned();
        let add_path = |error: io::Error| Error::io(&path, error);
        let mut archive = ZipWriter::new_stream(BufWriter::new(&mut file));
        let options = SimpleFileOptions::default()
            .compression_method(CompressionMethod::STORE)
            .large_file(true);
        let mut write_member =
            |name: &str, prefix: &[u8], arrays: &mut dyn Iterator<Item = Result<Array>>| {
                archive.start_file(name, options).map_err(|error| add_path(error.into()))?;
                archive.write_all(prefix).map_err(add_path)?;
                for array in arrays {
                    archive.write_all(array?.bytes()).map_err(add_path)?;
                }
                Ok::<_, Error>(())
            };

        // SciPy widens the indices to match the offsets, so those are 32-bit where possible.
        let is_narrow = i32::try_from(entry_count.max(column_count).max(row_count)).is_ok();
        let offset_dtype = if is_narrow { DType::I32 } else { DType::I64 };
        let first_offset = vec![0; offset_dtype.size()];
        let prefix = [npy::format_header(offset_dtype, &[row_count + 1])?, first_offset].concat();
        let mut row_ends = split_length(row_count).map(|count| {
            let ends = indptr.read_ids(count)?;
            Ok(if is_narrow {
                Vec::from_iter(ends.iter().map(|end| end as i32)).into()
            } else {
                ends.into()
            })
        });
        write_member("indptr.npy", &prefix, &mut row_ends)?;
        for (name, stream) in [("indices.npy", &mut indices), ("data.npy", &mut values)] {
            let header = npy::format_header(stream.header.dtype, &[entry_count])?;
            write_member(
                name,
                &header,
                &mut split_length(entry_count).map(|count| stream.read(count)),
            )?;
        }
        let shape = [row_count as u64, column_count as u64].map(u64::to_le_bytes).concat();
        for (name, header, bytes) in [
            ("shape.npy", npy::format_header(DType::I64, &[2])?, &shape[..]),
            ("format.npy", npy::format_raw_header("|S3", &[]), b"csr"),
            ("_is_array.npy", npy::format_header(DType::Bool, &[])?, &[1]),
        ] {
            write_member(name, &[&header, bytes].concat(), &mut std::iter::empty())?;
        }
        archive
            .finish()
            .map_err(io::Error::from)
            .and_then(|mut buffer| buffer.flush())
            .map_err(add_path)?;
        file.prepare_commit()
    }
}
