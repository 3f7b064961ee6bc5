//! Reads a sparse matrix as `scipy.sparse.save_npz` stores it: a zip archive of arrays.

use std::collections::BTreeMap;
use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use shardmill_core::{DType, Error, Matrix, Part, Result, job, threads};
use shardmill_io::npy::{self, NpyHeader, convert_read_error};
use shardmill_io::{FileMeta, InputFile};
use shardmill_matrix::coordinates::{CooArrays, CooEntry, build_csr};
use shardmill_matrix::reshape::iter_entries;

use super::archive::{RangeReader, ZipMember, find_members};
use super::array::{ArrayStream, convert_to_floats, convert_to_ids, get_float_dtype};
use super::csr_stream::{CsrStream, create_offsets_error};
use crate::format::Format;
use crate::formats::sorter::EntrySorter;
use crate::formats::traits::{
    BATCH_ELEMENTS, BatchSize, Batches, FormatReader, MatrixBatches, check_shape,
};
use crate::schema::Schema;

const ARRAY_NAMES: [&str; 7] = ["format", "shape", "data", "indices", "indptr", "row", "col"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum SparseFormat {
    Csr,
    Csc,
    Coo,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NpzReader {
    file: FileMeta,
    members: BTreeMap<String, ZipMember>,
    sparse_format: SparseFormat,
    shape: (usize, usize),
    entry_count: usize,
    dtype: DType,
    allows_rounding: bool,
}

/// An open archive.
struct NpzArrays<'a> {
    file: Arc<InputFile>,
    members: &'a BTreeMap<String, ZipMember>,
}

impl NpzArrays<'_> {
    fn get_member(&self, name: &str) -> Result<&ZipMember> {
        self.members.get(name).ok_or_else(|| {
            Error::data(format!(
                "the archive has no array {name:?}, so it is not a matrix from \
                 scipy.sparse.save_npz; save a dense matrix with numpy.save"
            ))
        })
    }

    /// The array `name` from element `start`. If `length` is given, the array must have that length.
    fn open(&self, name: &str, length: Option<usize>, start: usize) -> Result<ArrayStream> {
        let member = self.get_member(name)?;
        let mut reader = member.open(&self.file);
        let offset = member.range.start;
        let header =
            NpyHeader::read(&mut reader, member.size).map_err(|error| error.at_offset(offset))?;
        if let Some(length) = length.filter(|&length| header.shape != [length] || start > length) {
            let message =
                format!("expected {length} elements in {name:?}, found {:?}", header.shape);
            return Err(Error::data(message).at_offset(offset));
        }
        let skipped_bytes = (start * header.dtype.size()) as u64;
        if skipped_bytes > 0 && !member.is_deflated {
            let range = offset + header.data_offset + skipped_bytes..member.range.end;
            reader = Box::new(RangeReader { file: self.file.clone(), range });
        } else {
            let skipped = io::copy(&mut reader.by_ref().take(skipped_bytes), &mut io::sink());
            skipped.map_err(|error| convert_read_error(error).at_offset(offset))?;
        }
        Ok(ArrayStream { header, offset, reader })
    }

    /// The content of the array `format`, which is a string of bytes or of UTF-32.
    fn read_format_name(&self) -> Result<String> {
        let mut reader = self.get_member("format")?.open(&self.file);
        npy::read_header_text(&mut reader)?;
        let mut bytes = Vec::new();
        reader.take(64).read_to_end(&mut bytes).map_err(convert_read_error)?;
        Ok(bytes.into_iter().filter(|&byte| byte != 0).map(char::from).collect())
    }
}

impl NpzReader {
    pub fn open(file: InputFile, allows_rounding: bool) -> Result<(Self, Schema)> {
        // An error that belongs to no array is in the central directory, at the end of the archive.
        let size = file.size();
        let reader =
            Self::read_metadata(file, allows_rounding).map_err(|error| error.at_offset(size))?;
        let schema = Schema::for_matrix(reader.shape.1, reader.dtype, true);
        Ok((reader, schema))
    }

    fn read_metadata(file: InputFile, allows_rounding: bool) -> Result<Self> {
        let members = find_members(&file, &ARRAY_NAMES)?;
        let arrays = NpzArrays { file: Arc::new(file), members: &members };
        let format_name = arrays.read_format_name()?;
        let extents = arrays.open("shape", Some(2), 0)?.read_ids(2)?;
        let shape = check_shape(extents.at(0) as u64, extents.at(1) as u64)?;
        let values = arrays.open("data", None, 0)?.header;
        let (sparse_format, entry_count) = match (&*format_name, &values.shape[..]) {
            ("csr", &[entry_count]) => (SparseFormat::Csr, entry_count),
            ("csc", &[entry_count]) => (SparseFormat::Csc, entry_count),
            ("coo", &[entry_count]) => (SparseFormat::Coo, entry_count),
            _ => {
                return Err(Error::data(format!(
                    "SciPy's {format_name:?} sparse format is not supported; save .tocsr()"
                )));
            }
        };
        let file = arrays.file.meta().clone();
        let dtype = get_float_dtype(values.dtype);
        Ok(Self { file, members, sparse_format, shape, entry_count, dtype, allows_rounding })
    }

    fn open_arrays(&self) -> Result<NpzArrays<'_>> {
        Ok(NpzArrays { file: Arc::new(self.file.open()?), members: &self.members })
    }

    /// Reads `rows` of the compressed arrays as a CSR matrix of `shape`.
    fn stream_csr(
        &self,
        shape: (usize, usize),
        rows: Range<usize>,
        max_entries: usize,
    ) -> Result<CsrStream> {
        let arrays = self.open_arrays()?;
        let (row_count, column_count) = shape;
        let open_indptr = |start| arrays.open("indptr", Some(row_count + 1), start);
        let read_offset =
            |indptr: &mut ArrayStream| indptr.read_ids(1).map(|ids| ids.at(0) as usize);
        let mut indptr = open_indptr(rows.start)?;
        let first_entry = read_offset(&mut indptr)?;
        let entry_count = self.entry_count;
        let has_wrong_end =
            rows.end == row_count && read_offset(&mut open_indptr(row_count)?)? != entry_count;
        if first_entry > entry_count || (rows.start == 0 && first_entry > 0) || has_wrong_end {
            return Err(create_offsets_error(entry_count, &indptr));
        }
        Ok(CsrStream {
            indptr,
            indices: arrays.open("indices", Some(entry_count), first_entry)?,
            values: arrays.open("data", Some(entry_count), first_entry)?,
            column_count,
            unread_row_count: rows.len(),
            offsets: [first_entry as i64].into(),
            max_entries,
            allows_rounding: self.allows_rounding,
        })
    }

    fn convert_all_entries(&self, entries: &CooArrays) -> MatrixBatches {
        Box::new([build_csr(entries, 0..self.shape.0, self.shape.1, self.dtype)].into_iter())
    }

    /// With `reads_at_once`, the entries are converted in memory instead of passing through `sorter`.
    fn read_csc(&self, mut sorter: EntrySorter, reads_at_once: bool) -> Result<MatrixBatches> {
        let (row_count, column_count) = self.shape;
        let max_entries = if reads_at_once { usize::MAX } else { BATCH_ELEMENTS };
        let mut first_column = 0;
        for batch in self.stream_csr((column_count, row_count), 0..column_count, max_entries)? {
            let batch = batch?;
            if let (Matrix::Sparse(transposed), true) = (&batch, reads_at_once) {
                return Ok(self.convert_all_entries(&CooArrays::from_transposed(transposed)?));
            }
            let entries = iter_entries(&batch, 0..batch.shape().0);
            sorter
                .extend(entries.map(|(column, row, value)| {
                    CooEntry::new(row, first_column + column, value)
                }))?;
            first_column += batch.shape().0;
        }
        sorter.finish()
    }

    fn read_coo(&self, mut sorter: EntrySorter, reads_at_once: bool) -> Result<MatrixBatches> {
        let arrays = self.open_arrays()?;
        let open = |name| arrays.open(name, Some(self.entry_count), 0);
        let mut streams = [open("data")?, open("row")?, open("col")?];
        let max_entries = if reads_at_once { usize::MAX } else { BATCH_ELEMENTS };
        for first_entry in (0..self.entry_count).step_by(max_entries) {
            let count = max_entries.min(self.entry_count - first_entry);
            let read = threads::map(&mut streams, |stream| stream.read(count))?;
            let batch = CooArrays {
                values: convert_to_floats(&read[0], self.allows_rounding)?,
                rows: convert_to_ids(&read[1])?,
                columns: convert_to_ids(&read[2])?,
            };
            let rows_offset = streams[1].offset;
            threads::for_each((0..count).step_by(BATCH_ELEMENTS), |start| {
                let mut indices = start..count.min(start + BATCH_ELEMENTS);
                let Some(index) = indices.find(|&index| !batch.get(index).is_within(self.shape))
                else {
                    return Ok(());
                };
                let message = format!(
                    "entry {} lies outside the shape {:?}",
                    first_entry + index,
                    self.shape
                );
                Err(Error::data(message).at_offset(rows_offset))
            })?;
            if reads_at_once {
                return Ok(self.convert_all_entries(&batch));
            }
            sorter.extend((0..count).map(|index| batch.get(index)))?;
        }
        sorter.finish()
    }
}

impl FormatReader for NpzReader {
    fn format(&self) -> Format {
        Format::Npz
    }

    fn paths(&self) -> Vec<&Path> {
        vec![self.file.path()]
    }

    fn stored_size(&self) -> u64 {
        self.file.size()
    }

    fn is_splittable(&self) -> bool {
        self.sparse_format == SparseFormat::Csr
            && self.members.values().all(|member| !member.is_deflated)
    }

    fn count_rows(&self, part: Part) -> Option<usize> {
        Some(part.indices(self.shape.0).len())
    }

    fn entry_count(&self) -> Option<u64> {
        Some(self.entry_count as u64)
    }

    fn read_batches(&self, schema: &Schema, part: Part, size: BatchSize) -> Result<Batches> {
        let rows = part.indices(self.shape.0);
        job::begin_stage("reading", (part == Part::FULL).then(|| self.file.size()));
        let reads_at_once = part == Part::FULL && size == BatchSize::Unlimited;
        let sorter = EntrySorter::new(rows.clone(), self.shape.1, self.dtype, size.max_elements());
        let matrices = match self.sparse_format {
            SparseFormat::Csr => {
                Box::new(self.stream_csr(self.shape, rows, size.max_elements())?)
            }
            SparseFormat::Csc => self.read_csc(sorter, reads_at_once)?,
            SparseFormat::Coo => self.read_coo(sorter, reads_at_once)?,
        };
        Ok(Batches::from_matrices(matrices, schema))
    }

    /// Reads every member of a CSR archive to its end, where its checksum is compared. In the other
    /// sparse formats, every part does that anyway.
    fn verify(&self, _: &Schema) -> Result<()> {
        if self.sparse_format != SparseFormat::Csr {
            return Ok(());
        }
        let file = self.open_arrays()?.file;
        job::begin_stage("verifying", Some(file.size()));
        threads::for_each(self.members.values(), |member| {
            let mut reader = BufReader::with_capacity(256 << 10, member.open(&file));
            let outcome = io::copy(&mut reader, &mut io::sink());
            outcome
                .map(drop)
                .map_err(|error| convert_read_error(error).at_offset(member.range.start))
        })
    }
}
