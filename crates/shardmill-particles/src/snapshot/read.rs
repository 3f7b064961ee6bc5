//! Reads particles: a part of the rows or a region of the box, at once or in batches.

use std::fmt;
use std::ops::Range;

use shardmill_core::{Array, Error, Part, Result, job, memory};

use super::gather::gather_rows;
use super::metadata::Snapshot;
use super::particles::{IndexedParticles, Particles};
use super::reader::FieldReader;
use super::selector::ResolvedType;
use super::wind::{FORMATION_TIME, remove_wind};
use crate::space::{Bounds, Point, Space, map_axes};

/// Reads several fields of one particle type.
pub(crate) struct ParticleReader {
    snapshot: Snapshot,
    ptype: u8,
    pub fields: Vec<(String, FieldReader)>,
    /// Created by the first [`read_filtered`](Self::read_filtered).
    position_reader: Option<FieldReader>,
}

/// The particles of one block that pass a filter.
struct FilteredBlock {
    rows: Vec<u64>,
    is_ghost: Vec<bool>,
    position_bytes: Vec<u8>,
}

impl ParticleReader {
    pub fn new(snapshot: &Snapshot, ptype: u8, names: &[&str]) -> Result<Self> {
        let fields = names
            .iter()
            .map(|&name| Ok((name.to_owned(), FieldReader::new(snapshot, ptype, name)?)))
            .collect::<Result<_>>()?;
        Ok(Self { snapshot: snapshot.clone(), ptype, fields, position_reader: None })
    }

    pub fn row_bytes(&self) -> usize {
        self.fields.iter().fold(0, |sum, (_, reader)| sum.saturating_add(reader.row_bytes()))
    }

    /// Calls `read` for each field, and collects the results.
    pub fn read_fields(
        &mut self,
        mut read: impl FnMut(&mut FieldReader) -> Result<Array>,
    ) -> Result<Particles> {
        let fields = self.fields.iter_mut().map(|(name, reader)| Ok((name.clone(), read(reader)?)));
        Ok(Particles { fields: fields.collect::<Result<_>>()? })
    }

    /// Reads the particles in `ranges` for whose wrapped position `filter` returns `Some(is_ghost)`.
    pub fn read_filtered(
        &mut self,
        ranges: &[Range<u64>],
        filter: impl Fn(Point) -> Option<bool> + Sync,
    ) -> Result<IndexedParticles> {
        let space = self.snapshot.header().space;
        let reader = match &mut self.position_reader {
            Some(reader) => reader,
            none => none.insert(FieldReader::for_positions(&self.snapshot, self.ptype)?),
        };
        let row_bytes = reader.row_bytes();
        let blocks_by_thread = reader.visit_positions(ranges, |blocks: &mut Vec<_>, block| {
            let point_count = block.points.len();
            let mut rows = Vec::new();
            let mut is_ghost = Vec::new();
            for index in 0..point_count {
                if let Some(flag) = filter(space.wrap(block.points.point(index))) {
                    rows.push(block.first_row + index as u64);
                    is_ghost.push(flag);
                }
            }
            if !rows.is_empty() {
                let mut position_bytes = memory::allocate_zeroed(rows.len() * row_bytes)?;
                let indices = rows.iter().map(|row| (row - block.first_row) as usize);
                gather_rows(block.bytes, point_count, indices, row_bytes, &mut position_bytes);
                blocks.push(FilteredBlock { rows, is_ghost, position_bytes });
            }
            Ok(())
        })?;
        let mut blocks = Vec::from_iter(blocks_by_thread.into_iter().flatten());
        blocks.sort_unstable_by_key(|block| block.rows[0]);
        let row_count = blocks.iter().map(|block| block.rows.len()).sum();
        let mut rows = Vec::new();
        let mut is_ghost = Vec::new();
        memory::reserve(&mut rows, row_count)?;
        let positions = reader.build_array(row_count, |output| {
            for block in blocks {
                output[rows.len() * row_bytes..][..block.position_bytes.len()]
                    .copy_from_slice(&block.position_bytes);
                rows.extend(block.rows);
                is_ghost.extend(block.is_ghost);
            }
            Ok(())
        })?;
        let particles = self.read_fields(|reader| {
            if reader.is_position() { Ok(positions.clone()) } else { reader.read_selected(&rows) }
        })?;
        Ok(IndexedParticles { particles, rows, is_ghost })
    }

    fn close(&self) {
        let readers = self.fields.iter().map(|(_, reader)| reader);
        readers.chain(&self.position_reader).for_each(FieldReader::close);
    }
}

/// Batches of particles, from [`Snapshot::scan`].
pub struct ParticleBatches {
    reader: ParticleReader,
    rows: Range<u64>,
    batch_rows: u64,
    region: Option<Bounds>,
    /// If true, the last field of `reader` is the formation time, which is not returned.
    excludes_wind: bool,
}

impl ParticleBatches {
    fn read(&mut self, rows: Range<u64>) -> Result<Particles> {
        let particles = self.read_region(rows)?;
        if !self.excludes_wind {
            return Ok(particles);
        }
        Ok(remove_wind(IndexedParticles::unindexed(particles))?.particles)
    }

    fn read_region(&mut self, rows: Range<u64>) -> Result<Particles> {
        let Some(region) = self.region else {
            return self.reader.read_fields(|reader| reader.read(rows.clone()));
        };
        let is_inside = build_region_filter(&self.reader.snapshot.header().space, region);
        Ok(self.reader.read_filtered(&[rows], |point| is_inside(point).then_some(false))?.particles)
    }
}

impl fmt::Debug for ParticleBatches {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("ParticleBatches")
            .field("ptype", &self.reader.ptype)
            .field("rows", &self.rows)
            .field("region", &self.region)
            .finish_non_exhaustive()
    }
}

impl Iterator for ParticleBatches {
    type Item = Result<Particles>;

    fn next(&mut self) -> Option<Self::Item> {
        while !self.rows.is_empty() {
            let end = self.rows.start.saturating_add(self.batch_rows).min(self.rows.end);
            let batch = self.read(self.rows.start..end);
            self.reader.close();
            self.rows.start = if batch.is_ok() { end } else { self.rows.end };
            let is_empty =
                |batch: &Particles| batch.fields.iter().all(|(_, values)| values.shape()[0] == 0);
            if !batch.as_ref().is_ok_and(is_empty) {
                return Some(batch);
            }
        }
        None
    }
}

/// Returns a predicate for whether a wrapped point has a periodic image in `region`.
fn build_region_filter(space: &Space, region: Bounds) -> impl Fn(Point) -> bool + Sync + use<> {
    let low = space.wrap(region.low);
    let high = space.wrap(region.high);
    let covers_axis = map_axes(|axis| {
        space.period[axis].is_finite() && region.extent()[axis] >= space.period[axis]
    });
    move |point| {
        (0..3).fold(true, |inside, axis| {
            let above = point[axis] >= low[axis];
            let below = point[axis] < high[axis];
            inside
                & (covers_axis[axis]
                    | if low[axis] <= high[axis] { above & below } else { above | below })
        })
    }
}

impl Snapshot {
    /// Reads `fields`, which are common names or dataset names, for one part of the rows of a type.
    ///
    /// A `region` keeps only the particles in the half-open box `low..high`. It wraps if it extends
    /// beyond the periodic box. Values are returned as stored.
    ///
    /// # Errors
    ///
    /// Fails if the type or a field does not exist, the region's corners are out of order, a file
    /// is corrupt or has changed, a position is not finite, or the result exceeds the memory limit.
    pub fn read(
        &self,
        ptype: impl Into<ResolvedType>,
        fields: &[&str],
        part: Part,
        region: Option<Bounds>,
    ) -> Result<Particles> {
        let mut batches = self.scan(ptype, fields, part, region, usize::MAX)?;
        let rows = batches.rows.clone();
        job::begin_stage(
            "reading",
            region.is_none().then(|| (rows.end - rows.start) * fields.len() as u64),
        );
        batches.read(rows)
    }

    /// Reads all rows, for a search in [`Header::space`](super::Header::space).
    ///
    /// # Errors
    ///
    /// Fails like [`read`](Self::read), and also if the positions contradict an assumed period.
    pub fn read_for_search(
        &self,
        ptype: impl Into<ResolvedType>,
        fields: &[&str],
    ) -> Result<Particles> {
        let mut batches = self.scan(ptype, fields, Part::FULL, None, usize::MAX)?;
        batches.reader.fields.iter_mut().for_each(|(_, reader)| reader.checks_period = true);
        job::begin_stage("reading", Some(batches.rows.end * fields.len() as u64));
        batches.read(batches.rows.clone())
    }

    /// Like [`read`](Self::read), but in batches of at most `batch_bytes` and at least one row.
    ///
    /// # Errors
    ///
    /// Fails if the type or a field does not exist, or the region's corners are out of order. Read
    /// errors are returned by the iterator.
    pub fn scan(
        &self,
        ptype: impl Into<ResolvedType>,
        fields: &[&str],
        part: Part,
        region: Option<Bounds>,
        batch_bytes: usize,
    ) -> Result<ParticleBatches> {
        if let Some(Bounds { low, high }) =
            region.filter(|region| !(0..3).all(|axis| region.low[axis] <= region.high[axis]))
        {
            return Err(Error::usage(format!(
                "the region's low corner {low:?} must not exceed its high corner {high:?}; \
                 to cross the periodic boundary, use coordinates below 0 or above the period"
            )));
        }
        let ResolvedType { ptype, excludes_wind } = ptype.into();
        let fields = [fields, excludes_wind.then_some(FORMATION_TIME).as_slice()].concat();
        let reader = ParticleReader::new(self, ptype, &fields)?;
        let batch_rows = (batch_bytes / reader.row_bytes().max(1)).max(1) as u64;
        Ok(ParticleBatches {
            reader,
            rows: part.range(self.count(ptype)),
            batch_rows,
            region,
            excludes_wind,
        })
    }
}
