//! Reads the rows of one dataset of one file, from any number of threads.

use std::ops::Range;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use hdf5_metno::dataset::FillValue;
use hdf5_metno::sync::sync;
use hdf5_metno::{Dataset, Dataspace, Hyperslab, SliceOrIndex, h5check};
use hdf5_metno_sys::h5d::H5Dread;
use hdf5_metno_sys::h5p::H5P_DEFAULT;
use shardmill_core::{DType, Error, Result};
use shardmill_io::{FileMeta, InputFile};

use super::file::{Hdf5ResultExt, open_file, open_with_input};
use super::filters::{ChunkDecoder, Filter, reserve_bytes};
use super::links::list_linked_files;
use super::storage::{
    ChunkLocation, Storage, detect_byte_swap, find_unavailable_filter, get_dtype,
    get_native_datatype, inspect_storage, is_allocated,
};

/// A block of this size stays in a core's L2 cache between being read and being used.
const BLOCK_BYTES: usize = 192 << 10;
/// The maximum compression ratio of deflate.
pub const MAX_DEFLATE_RATIO: u64 = 1032;

pub struct DatasetReader {
    file: InputFile,
    /// The other files that libhdf5 reads for this dataset.
    pub linked_files: Vec<FileMeta>,
    /// libhdf5 caches a file's metadata while any of its objects is open, and would serve that
    /// stale cache to a caller that opens a newer version of the file. So `close` clears this
    /// between API calls.
    dataset: Mutex<Option<Dataset>>,
    name: String,
    pub dtype: DType,
    pub shape: Vec<usize>,
    storage: Storage,
    /// Whether the stored byte order differs from the native one.
    is_swapped: bool,
    chunk_rows: u64,
    /// Whether unwritten rows are an error. They are unless the writer chose a fill value.
    must_be_written: bool,
}

/// One thread's buffers.
#[derive(Default)]
pub struct ChunkBuffers {
    decoder: ChunkDecoder,
    stored: Vec<u8>,
    decoded: Vec<u8>,
}

impl DatasetReader {
    pub fn open(meta: &FileMeta, name: &str) -> Result<Self> {
        let path = meta.path();
        let (file, hdf5_file) = open_with_input(meta)?;
        if !hdf5_file.link_exists(name) {
            return Err(Error::data(format!("the file has no dataset {name:?}")).in_file(path));
        }
        let dataset = hdf5_file.dataset(name).or_data_error(path)?;
        let dtype = get_dtype(&dataset)
            .ok_or_else(|| Error::data(format!("dataset {name:?} is not numeric")).in_file(path))?;
        let linked_files = list_linked_files(&dataset, meta)?;
        let is_swapped = detect_byte_swap(&dataset, dtype).or_data_error(path)?;
        let must_be_written =
            dataset.dcpl().or_data_error(path)?.fill_value_defined() != FillValue::UserDefined;
        let storage = match is_swapped {
            Some(_) if hdf5_file.userblock() == 0 && linked_files.is_empty() => {
                inspect_storage(&dataset).or_data_error(path)?
            }
            _ => Storage::Libhdf5,
        };
        // libhdf5 returns zeros for unallocated storage and reports no error.
        let storage = match storage {
            Storage::Libhdf5 if must_be_written && !is_allocated(&dataset) => Storage::Unwritten,
            storage => storage,
        };
        Ok(Self {
            file,
            linked_files,
            name: name.into(),
            dtype,
            shape: dataset.shape(),
            storage,
            is_swapped: is_swapped == Some(true),
            chunk_rows: dataset.chunk().and_then(|chunk| chunk.first().copied()).unwrap_or(1)
                as u64,
            must_be_written,
            dataset: Mutex::new(Some(dataset)),
        })
    }

    /// Closes the libhdf5 handle, until a read needs it again.
    pub fn close(&self) {
        self.dataset.lock().unwrap_or_else(PoisonError::into_inner).take();
    }

    fn get_or_open_dataset(&self) -> Result<Dataset> {
        match &mut *self.dataset.lock().unwrap_or_else(PoisonError::into_inner) {
            Some(dataset) => Ok(dataset.clone()),
            closed => {
                let dataset = open_file(self.file.meta())?.dataset(&self.name);
                Ok(closed.insert(dataset.or_data_error(self.file.path())?).clone())
            }
        }
    }

    /// Fails if the file has no storage for some of the rows that the shape declares.
    pub fn ensure_stored(&self) -> Result<()> {
        let row_count = self.shape[0] as u64;
        let is_stored = match &self.storage {
            Storage::Contiguous { offset } => {
                row_count.saturating_mul(self.row_bytes() as u64).saturating_add(*offset)
                    <= self.file.size()
            }
            Storage::Chunked { chunks, .. } => {
                !self.must_be_written || chunks.len() as u64 >= row_count.div_ceil(self.chunk_rows)
            }
            Storage::Unwritten => !self.must_be_written,
            Storage::Libhdf5 => true,
        };
        if is_stored {
            return Ok(());
        }
        let message = format!("some of the {row_count} rows of {:?} were never written", self.name);
        Err(Error::data(message).in_file(self.file.path()))
    }

    pub fn path(&self) -> &Path {
        self.file.path()
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    fn column_count(&self) -> usize {
        self.shape.iter().skip(1).product()
    }

    pub fn row_bytes(&self) -> usize {
        self.column_count() * self.dtype.size()
    }

    /// Returns the end row of the block that contains `row`. No chunk spans two blocks.
    pub fn find_block_end(&self, row: u64) -> u64 {
        let target_rows = (BLOCK_BYTES / self.row_bytes().max(1)).max(1) as u64;
        let block_rows = target_rows.next_multiple_of(self.chunk_rows.max(1));
        (row + 1).next_multiple_of(block_rows)
    }

    /// Reads `rows` into `output`, which must have exactly their size.
    pub fn read(
        &self,
        rows: Range<u64>,
        output: &mut [u8],
        buffers: &mut ChunkBuffers,
    ) -> Result<()> {
        assert_eq!(output.len() as u64, (rows.end - rows.start) * self.row_bytes() as u64);
        match &self.storage {
            _ if output.is_empty() => Ok(()),
            Storage::Contiguous { offset } => self
                .file
                .read_at(offset.saturating_add(rows.start * self.row_bytes() as u64), output),
            Storage::Chunked { chunk_columns, filters, chunks } => {
                let first_row = rows.start - rows.start % self.chunk_rows;
                let find_chunk = |row| chunks.partition_point(|chunk| chunk.row < row);
                let chunks = &chunks[find_chunk(first_row)..find_chunk(rows.end)];
                let expected_origins =
                    (first_row..rows.end).step_by(self.chunk_rows as usize).flat_map(|row| {
                        (0..self.column_count() as u64)
                            .step_by(*chunk_columns)
                            .map(move |column| (row, column))
                    });
                if !expected_origins.eq(chunks.iter().map(|chunk| (chunk.row, chunk.column))) {
                    return self.read_unwritten(rows, output);
                }
                chunks.iter().try_for_each(|chunk| {
                    self.read_chunk(chunk, *chunk_columns, filters, &rows, output, buffers)
                        .map_err(|error| error.in_file(self.file.path()).at_offset(chunk.address))
                })
            }
            Storage::Unwritten => return self.read_unwritten(rows, output),
            Storage::Libhdf5 => return self.read_with_libhdf5(rows, output),
        }?;
        if self.is_swapped {
            self.dtype.swap_bytes(output);
        }
        self.file.ensure_unchanged()
    }

    fn read_chunk(
        &self,
        chunk: &ChunkLocation,
        chunk_columns: usize,
        filters: &[Filter],
        rows: &Range<u64>,
        output: &mut [u8],
        ChunkBuffers { decoder, stored, decoded }: &mut ChunkBuffers,
    ) -> Result<()> {
        let element_bytes = self.dtype.size();
        let row_bytes = self.row_bytes();
        let len = self.chunk_rows.saturating_mul((chunk_columns * element_bytes) as u64);
        let is_ratio_bounded =
            !filters.iter().any(|filter| matches!(filter, Filter::Blosc | Filter::Szip(_)));
        if chunk.len > self.file.size() || (is_ratio_bounded && len / MAX_DEFLATE_RATIO > chunk.len)
        {
            return Err(Error::data(format!(
                "a chunk of {:?} cannot decode from {} to {len} bytes",
                self.name, chunk.len
            )));
        }
        let stored = reserve_bytes(stored, chunk.len as usize)?;
        self.file.read_at(chunk.address, stored)?;
        let applied_filters = filters.iter().enumerate();
        let applied_filters =
            applied_filters.filter(|(index, _)| chunk.skipped_filters >> index & 1 == 0);
        let applied_filters = applied_filters.map(|(_, &filter)| filter);

        let overlap = chunk.row.max(rows.start)..(chunk.row + self.chunk_rows).min(rows.end);
        let row_count = (overlap.end - overlap.start) as usize;
        let output = &mut output[(overlap.start - rows.start) as usize * row_bytes..]
            [..row_count * row_bytes];
        if chunk_columns == self.column_count() && output.len() as u64 == len {
            return decoder.decode(stored, applied_filters, element_bytes, output);
        }
        let decoded = reserve_bytes(decoded, len as usize)?;
        decoder.decode(stored, applied_filters, element_bytes, decoded)?;
        let start = chunk.column as usize * element_bytes;
        let stride = chunk_columns * element_bytes;
        let input = &decoded[(overlap.start - chunk.row) as usize * stride..][..row_count * stride];
        let pairs = output.chunks_exact_mut(row_bytes).zip(input.chunks_exact(stride));
        // A constant length compiles to one move per row instead of a `memcpy` call.
        match stride.min(row_bytes - start) {
            _ if stride == row_bytes => output.copy_from_slice(input),
            4 => pairs.for_each(|(destination, source)| {
                destination[start..][..4].copy_from_slice(&source[..4])
            }),
            8 => pairs.for_each(|(destination, source)| {
                destination[start..][..8].copy_from_slice(&source[..8])
            }),
            len => pairs.for_each(|(destination, source)| {
                destination[start..][..len].copy_from_slice(&source[..len])
            }),
        }
        Ok(())
    }

    fn read_unwritten(&self, rows: Range<u64>, output: &mut [u8]) -> Result<()> {
        if self.must_be_written {
            let message = format!("some of rows {rows:?} of {:?} were never written", self.name);
            return Err(Error::data(message).in_file(self.file.path()));
        }
        output.fill(0);
        self.read_with_libhdf5(rows, output)
    }

    fn read_with_libhdf5(&self, rows: Range<u64>, output: &mut [u8]) -> Result<()> {
        let mut shape = self.shape.clone();
        shape[0] = (rows.end - rows.start) as usize;
        let mut slab: Vec<SliceOrIndex> = shape.iter().map(|&extent| (0..extent).into()).collect();
        slab[0] = (rows.start as usize..rows.end as usize).into();
        let dataset = self.get_or_open_dataset()?;
        let read = || {
            let file_space = dataset.space()?.select(Hyperslab::from(slab))?;
            let memory_space = Dataspace::try_new(shape)?;
            let dtype = get_native_datatype(self.dtype)?;
            let dataset_id = dataset.id();
            let output = output.as_mut_ptr().cast();
            // SAFETY: `read` asserted that `output` has the size of `memory_space` in `dtype`. The ids
            // are alive, and `sync` holds libhdf5's lock.
            h5check(unsafe {
                H5Dread(
                    dataset_id,
                    dtype.id(),
                    memory_space.id(),
                    file_space.id(),
                    H5P_DEFAULT,
                    output,
                )
            })
        };
        let result = sync(read);
        self.linked_files.iter().try_for_each(FileMeta::ensure_unchanged)?;
        if result.is_err()
            && let Some(id) = find_unavailable_filter(&dataset)
        {
            let message = format!(
                "{:?} uses HDF5 filter {id}, which is not supported for this dataset; rewrite the \
                 file with `h5repack -f GZIP=4`",
                self.name
            );
            return Err(Error::data(message).in_file(self.file.path()));
        }
        result.or_data_error(self.file.path())?;
        self.file.ensure_unchanged()
    }
}
