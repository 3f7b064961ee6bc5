//! Reads one field of one particle type, block by block on all threads. Files are opened in
//! sequence and closed after their last block, so any number of files needs only a few descriptors.

use std::ops::Range;
use std::sync::Arc;

use shardmill_core::{Array, DType, Error, Result, job, memory, threads};
use shardmill_io::FileMeta;

use super::gather::gather_rows;
use super::metadata::{FieldSource, Snapshot};
use super::selector::TypeSelector;
use super::transform::Transform;
use crate::hdf5::{ChunkBuffers, DatasetReader, MAX_DEFLATE_RATIO};
use crate::space::{Bounds, Points};

pub struct FieldReader {
    snapshot: Snapshot,
    ptype: u8,
    source: FieldSource,
    /// Converts the stored values to those of the requested common name.
    transform: Option<Transform>,
    pub dtype: DType,
    /// The shape of one particle's value in the result.
    shape: Vec<usize>,
    /// The most recently used file index, and its open dataset.
    current_file: Option<(usize, Arc<DatasetReader>)>,
    /// Whether to fail if a position contradicts an assumed period. Callers that wrap positions
    /// set this.
    pub checks_period: bool,
}

/// Consecutive rows of one file that are read in one call.
struct RowBlock {
    dataset: Arc<DatasetReader>,
    transform: Option<Transform>,
    /// The snapshot whose period the positions are checked against, if any.
    period_source: Option<Snapshot>,
    /// The snapshot-wide row of the file's first row.
    file_start: u64,
    rows: Range<u64>,
}

/// One thread's buffers. They hold `u64` so that they are aligned for every element type.
#[derive(Default)]
struct BlockBuffers {
    chunk_buffers: ChunkBuffers,
    aligned: Vec<u64>,
    transformed: Vec<u64>,
}

/// Consecutive positions, all finite.
pub struct PositionBlock<'a> {
    pub first_row: u64,
    pub points: Points<'a>,
    pub bounds: Bounds,
    /// The memory of `points`.
    pub bytes: &'a [u8],
}

impl FieldReader {
    pub fn new(snapshot: &Snapshot, ptype: u8, name: &str) -> Result<Self> {
        snapshot.require_types(&[TypeSelector::Number(ptype)])?;
        let fields = snapshot.fields(ptype);
        let source = snapshot.find_field_source(ptype, name).ok_or_else(|| {
            let names = Vec::from_iter(fields.iter().map(|field| &field.name));
            Error::usage(format!("type {ptype} has no field {name:?}; its datasets are {names:?}"))
        })?;
        let (transform, dtype, shape) = match source {
            FieldSource::MassTable(_) => (None, DType::F64, vec![]),
            FieldSource::Dataset(index) => {
                let field = &fields[index];
                match Transform::select(name, field, snapshot.header()) {
                    transform @ Some(Transform::Column(_)) => (transform, field.dtype, vec![]),
                    transform @ Some(Transform::FixedPoint(_)) => (transform, DType::F64, vec![3]),
                    transform => (transform, field.dtype, field.shape.clone()),
                }
            }
        };
        Ok(Self {
            snapshot: snapshot.clone(),
            ptype,
            source,
            transform,
            dtype,
            shape,
            current_file: None,
            checks_period: false,
        })
    }

    /// Creates a reader of positions. Fails unless they have three floats per row.
    pub fn for_positions(snapshot: &Snapshot, ptype: u8) -> Result<Self> {
        let reader = Self::new(snapshot, ptype, "position")?;
        if reader.shape != [3] || !matches!(reader.dtype, DType::F32 | DType::F64) {
            let dtype = reader.dtype;
            let shape = &reader.shape;
            let message = format!(
                "expected 3 floats per row in PartType{ptype}/Coordinates, found {dtype}{shape:?}"
            );
            return Err(Error::data(message).in_file(snapshot.0.files[0].path()));
        }
        Ok(Self { checks_period: true, ..reader })
    }

    pub fn is_position(&self) -> bool {
        let is_float_vector = self.shape == [3] && matches!(self.dtype, DType::F32 | DType::F64);
        let fields = self.snapshot.fields(self.ptype);
        is_float_vector
            && matches!(self.source, FieldSource::Dataset(index) if fields[index].name.ends_with("Coordinates"))
    }

    pub fn row_bytes(&self) -> usize {
        self.dtype.bytes_for(&self.shape).unwrap_or(isize::MAX as usize)
    }

    pub fn get_output_shape(&self, row_count: usize) -> Vec<usize> {
        [&[row_count], &self.shape[..]].concat()
    }

    /// Allocates an array for `row_count` rows of this field, which `fill` writes.
    pub fn build_array(
        &self,
        row_count: usize,
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<Array> {
        Array::filled(self.dtype, &self.get_output_shape(row_count), fill)
    }

    fn read_mass_table(&self, row_count: usize) -> Option<Result<Array>> {
        let FieldSource::MassTable(mass) = self.source else { return None };
        Some(self.build_array(row_count, |bytes| {
            threads::for_each(bytes.chunks_mut(2 << 20), |bytes| {
                bytemuck::cast_slice_mut(bytes).fill(mass);
                Ok(())
            })
        }))
    }

    fn open_dataset(&self, file_index: usize) -> Result<DatasetReader> {
        let FieldSource::Dataset(field_index) = self.source else {
            unreachable!("the mass table has no blocks");
        };
        let meta = &self.snapshot.0.files[file_index];
        let metadata = &self.snapshot.0.types[&self.ptype];
        let field = &metadata.fields[field_index];
        let name = format!("PartType{}/{}", self.ptype, field.name);
        let dataset = DatasetReader::open(meta, &name)?;
        let is_used = |known: &&FileMeta| {
            dataset.linked_files.iter().any(|linked| linked.absolute() == known.absolute())
        };
        self.snapshot
            .0
            .linked_files
            .iter()
            .filter(is_used)
            .try_for_each(FileMeta::ensure_unchanged)?;
        let row_count =
            (metadata.row_starts[file_index + 1] - metadata.row_starts[file_index]) as usize;
        let dtype = field.dtype;
        let shape = [&[row_count], &field.shape[..]].concat();
        if (dataset.dtype, &dataset.shape) != (dtype, &shape) {
            let found = format!("{}{:?}", dataset.dtype, dataset.shape);
            let message = format!("expected {dtype}{shape:?} in {name:?}, found {found}");
            return Err(Error::data(message).in_file(meta.path()));
        }
        Ok(dataset)
    }

    /// Closes the libhdf5 handle of the current file, until a read needs it again.
    pub fn close(&self) {
        self.current_file.iter().for_each(|(_, dataset)| dataset.close());
    }

    /// Verifies the storage of each file whose requested rows could not fit in it even if
    /// compressed, so that a corrupt shape cannot force a huge allocation.
    fn ensure_stored(&self, rows: &Range<u64>) -> Result<()> {
        let files = self
            .snapshot
            .0
            .files
            .iter()
            .zip(self.snapshot.0.types[&self.ptype].row_starts.windows(2));
        for (file_index, (meta, row_bounds)) in files.enumerate() {
            let requested_count =
                row_bounds[1].min(rows.end).saturating_sub(row_bounds[0].max(rows.start));
            if requested_count.saturating_mul(self.row_bytes() as u64) / MAX_DEFLATE_RATIO
                > meta.size()
            {
                self.open_dataset(file_index)?.ensure_stored()?;
            }
        }
        Ok(())
    }

    /// Returns the part of the block containing `row` that lies in `row..end`.
    fn get_block(&mut self, row: u64, end: u64) -> Result<RowBlock> {
        let starts = &self.snapshot.0.types[&self.ptype].row_starts;
        let file_index = starts.partition_point(|&start| start <= row) - 1;
        let dataset = match self.current_file.take() {
            Some((current_index, dataset)) if current_index == file_index => dataset,
            _ => Arc::new(self.open_dataset(file_index)?),
        };
        self.current_file = Some((file_index, dataset.clone()));
        let file_start = starts[file_index];
        let end = (file_start + dataset.find_block_end(row - file_start))
            .min(starts[file_index + 1])
            .min(end);
        let period_source = self.checks_period.then(|| self.snapshot.clone());
        Ok(RowBlock {
            dataset,
            transform: self.transform,
            period_source,
            file_start,
            rows: row..end,
        })
    }

    /// Iterates over the blocks that cover `ranges`, and stops after an error.
    fn iter_blocks(
        &mut self,
        ranges: &[Range<u64>],
    ) -> impl Iterator<Item = Result<RowBlock>> + Send {
        let mut pending: Vec<_> =
            ranges.iter().rev().filter(|range| !range.is_empty()).cloned().collect();
        std::iter::from_fn(move || {
            let range = pending.pop()?;
            let block = self.get_block(range.start, range.end);
            match &block {
                Ok(block) if block.rows.end < range.end => pending.push(block.rows.end..range.end),
                Ok(_) => {}
                Err(_) => pending.clear(),
            }
            Some(block)
        })
    }

    /// Reads consecutive rows.
    pub fn read(&mut self, rows: Range<u64>) -> Result<Array> {
        let row_count = (rows.end - rows.start) as usize;
        if let Some(masses) = self.read_mass_table(row_count) {
            return masses;
        }
        self.ensure_stored(&rows)?;
        let row_bytes = self.row_bytes();
        let is_untransformed = self.transform.is_none();
        let is_position = self.is_position();
        let shape = self.get_output_shape(row_count);
        Array::filled(self.dtype, &shape, |mut output| {
            // A task has several blocks, so that two threads rarely fault on the same huge page.
            let ranges = [rows];
            let mut blocks = self.iter_blocks(&ranges).map(|block| {
                let destination =
                    output.split_off_mut(..block.as_ref().map_or(0, RowBlock::len) * row_bytes);
                block.map(|block| (block, destination.expect("the blocks partition the rows")))
            });
            let blocks_per_task = (row_count * row_bytes / (16 << 20)).clamp(1, 24);
            let tasks = std::iter::from_fn(|| {
                let mut task = vec![blocks.next()?];
                while task.len() < blocks_per_task
                    && task[task.len() - 1]
                        .as_ref()
                        .is_ok_and(|(block, _)| block.is_followed_in_file())
                {
                    let Some(next) = blocks.next() else { break };
                    task.push(next);
                }
                Some(task)
            });
            threads::for_each_with(tasks, BlockBuffers::default, |buffers, task| {
                task.into_iter().try_for_each(|item| {
                    let (block, destination) = item?;
                    if is_untransformed {
                        block.read_into(destination, &mut buffers.chunk_buffers)?;
                    } else {
                        destination.copy_from_slice(block.read(buffers)?);
                    }
                    if is_position {
                        block.validate_positions(destination).map(drop)
                    } else {
                        Ok(())
                    }
                })
            })
            .map(drop)
        })
    }

    /// Reads `rows`, which must be ascending. Blocks that contain none of them are skipped.
    pub fn read_selected(&mut self, mut rows: &[u64]) -> Result<Array> {
        if let Some(masses) = self.read_mass_table(rows.len()) {
            return masses;
        }
        let row_bytes = self.row_bytes();
        let shape = self.get_output_shape(rows.len());
        Array::filled(self.dtype, &shape, |mut output| {
            let tasks = std::iter::from_fn(|| {
                let remaining = std::mem::take(&mut rows);
                Some(self.get_block(*remaining.first()?, remaining.last()? + 1).map(|block| {
                    let selected;
                    (selected, rows) =
                        remaining.split_at(remaining.partition_point(|&row| row < block.rows.end));
                    let destination = output.split_off_mut(..selected.len() * row_bytes);
                    (
                        block,
                        selected,
                        destination.expect("the output has one entry per selected row"),
                    )
                }))
            });
            threads::for_each_with(tasks, BlockBuffers::default, |buffers, task| {
                let (block, selected, destination) = task?;
                let indices = selected.iter().map(|row| (row - block.rows.start) as usize);
                gather_rows(block.read(buffers)?, block.len(), indices, row_bytes, destination);
                Ok(())
            })
            .map(drop)
        })
    }

    /// Calls `visit` for each block of positions in `ranges`, in unspecified order. Returns each
    /// thread's state.
    pub fn visit_positions<S: Send + Default>(
        &mut self,
        ranges: &[Range<u64>],
        visit: impl Fn(&mut S, PositionBlock<'_>) -> Result<()> + Sync,
    ) -> Result<Vec<S>> {
        let create_state = <(S, BlockBuffers)>::default;
        let states = threads::for_each_with(
            self.iter_blocks(ranges),
            create_state,
            |(state, buffers), block| {
                let block = block?;
                visit(state, block.validate_positions(block.read(buffers)?)?)
            },
        )?;
        Ok(states.into_iter().map(|(state, _)| state).collect())
    }
}

impl RowBlock {
    fn len(&self) -> usize {
        (self.rows.end - self.rows.start) as usize
    }

    /// Whether the file has more rows after this block.
    fn is_followed_in_file(&self) -> bool {
        self.rows.end - self.file_start < self.dataset.shape[0] as u64
    }

    fn read_into(&self, destination: &mut [u8], buffers: &mut ChunkBuffers) -> Result<()> {
        job::report_progress(self.len() as u64);
        let rows = self.rows.start - self.file_start..self.rows.end - self.file_start;
        self.dataset.read(rows, destination, buffers)
    }

    fn read<'a>(&self, buffers: &'a mut BlockBuffers) -> Result<&'a [u8]> {
        let len = self.len().saturating_mul(self.dataset.row_bytes());
        let bytes = reserve_aligned(&mut buffers.aligned, len)?;
        self.read_into(bytes, &mut buffers.chunk_buffers)?;
        let Some(transform) = self.transform else { return Ok(bytes) };
        let dtype = self.dataset.dtype;
        let output_len = self.len() * transform.get_row_bytes(dtype, self.dataset.row_bytes());
        let output = reserve_aligned(&mut buffers.transformed, output_len)?;
        transform.apply(dtype, bytes, self.len(), output);
        Ok(output)
    }

    fn validate_positions<'a>(&self, bytes: &'a [u8]) -> Result<PositionBlock<'a>> {
        let dtype = if self.transform.is_some() { DType::F64 } else { self.dataset.dtype };
        let points = Points::from_bytes(dtype, bytes);
        let bounds = points.compute_bounds().map_err(|index| {
            let row = self.rows.start - self.file_start + index as u64;
            let point = points.point(index);
            let name = self.dataset.name();
            Error::data(format!("row {row} of {name} is {point:?}, but coordinates must be finite"))
                .in_file(self.dataset.path())
        })?;
        if let Some(snapshot) = &self.period_source {
            snapshot.header().ensure_period_plausible(&bounds)?;
        }
        Ok(PositionBlock { first_row: self.rows.start, points, bounds, bytes })
    }
}

/// The first `len` bytes of `buffer`, which grows as needed.
fn reserve_aligned(buffer: &mut Vec<u64>, len: usize) -> Result<&mut [u8]> {
    if buffer.len() < len.div_ceil(8) {
        *buffer = memory::allocate_zeroed(len.div_ceil(8))?;
    }
    Ok(&mut bytemuck::cast_slice_mut(buffer)[..len])
}
