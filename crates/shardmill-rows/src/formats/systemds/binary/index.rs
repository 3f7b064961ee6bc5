//! Locates and validates every record once, so that any rows can then be read directly.

use serde::{Deserialize, Serialize};
use shardmill_core::{Error, Result, job, threads};
use shardmill_io::detect::SEQUENCE_FILE_MAGIC;
use shardmill_io::{FileMeta, InputFile};

use super::layout::{
    ByteCursor, CLASS_NAMES, KEY_BYTES, OLDER_PACKAGES, PACKAGE, RECORD_HEADER_BYTES, SYNC_ESCAPE,
    SYNC_MARKER_BYTES, kind,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BlockIndex {
    pub(super) files: Vec<FileMeta>,
    pub(super) shape: (usize, usize),
    pub(super) block_shape: (usize, usize),
    /// Sorted by position.
    pub(super) records: Vec<Record>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Record {
    /// The block's row and column, from 0.
    pub position: (usize, usize),
    pub kind: u8,
    pub entry_count: u64,
    pub file_index: usize,
    /// The offset of the elements.
    pub offset: u64,
    pub len: usize,
}

impl BlockIndex {
    /// Indexes `files`, which hold a matrix of `shape` in blocks of `block_shape`.
    pub fn build(
        files: Vec<FileMeta>,
        shape: (usize, usize),
        block_shape: (usize, usize),
    ) -> Result<Self> {
        let mut index = Self { files, shape, block_shape, records: Vec::new() };
        let by_file = threads::map(index.files.iter().enumerate(), |(file_index, file)| {
            index
                .list_records(file_index, &file.open()?)
                .map_err(|error| error.in_file(file.path()))
        })?;
        index.records = by_file.concat();
        index.records.sort_by_key(|record| record.position);
        match index
            .records
            .array_windows()
            .find(|[first, second]| first.position == second.position)
        {
            Some([_, duplicate]) => {
                Err(index.create_error(duplicate, "this block is stored twice"))
            }
            None => Ok(index),
        }
    }

    /// The rows and columns of the block at `position`, if the matrix has one there.
    pub(super) fn get_block_extents(&self, position: (usize, usize)) -> Option<(usize, usize)> {
        let extent = |total: usize, block_extent: usize, index: usize| {
            Some(total.checked_sub(index.checked_mul(block_extent)?)?.min(block_extent))
                .filter(|&extent| extent > 0)
        };
        extent(self.shape.0, self.block_shape.0, position.0).zip(extent(
            self.shape.1,
            self.block_shape.1,
            position.1,
        ))
    }

    pub(super) fn create_error(&self, record: &Record, message: &str) -> Error {
        let start = record.offset - RECORD_HEADER_BYTES as u64;
        Error::data(message).in_file(self.files[record.file_index].path()).at_offset(start)
    }

    fn list_records(&self, file_index: usize, file: &InputFile) -> Result<Vec<Record>> {
        let (marker, mut record_offset) =
            read_header(&file.read_prefix(1 << 10)?).map_err(|error| error.at_offset(0))?;
        let (mut records, mut buffer) = (Vec::new(), [0; RECORD_HEADER_BYTES + 8]);
        while record_offset < file.size() {
            job::check_cancelled()?;
            let remaining_bytes = file.size() - record_offset;
            let header =
                &mut buffer[..remaining_bytes.min(RECORD_HEADER_BYTES as u64 + 8) as usize];
            file.read_at(record_offset, header)?;
            if let Some(rest) = header.strip_prefix(&SYNC_ESCAPE.to_be_bytes()) {
                if !rest.starts_with(&marker) {
                    return Err(Error::data("a sync marker between blocks is corrupt")
                        .at_offset(record_offset));
                }
                record_offset += 4 + SYNC_MARKER_BYTES as u64;
                continue;
            }
            let record = self
                .parse_record(header, remaining_bytes)
                .map_err(|error| error.at_offset(record_offset))?;
            let offset = record_offset + RECORD_HEADER_BYTES as u64;
            record_offset = offset + record.len as u64;
            records.push(Record { file_index, offset, ..record });
        }
        Ok(records)
    }

    /// Parses the record that starts with `header`, `remaining_bytes` before the end of its file.
    fn parse_record(&self, header: &[u8], remaining_bytes: u64) -> Result<Record> {
        let mut cursor = ByteCursor(header);
        let mut read_fields = || {
            let len = cursor.read_u32()? + 8;
            let key_length = cursor.read_u32()?;
            let position = (cursor.read_u64()?, cursor.read_u64()?);
            Some((
                len,
                key_length,
                position,
                (cursor.read_u32()?, cursor.read_u32()?),
                cursor.read_array::<1>()?[0],
            ))
        };
        let (len, key_length, (row, column), extents, kind) = read_fields()
            .filter(|&(len, ..)| len as u64 <= remaining_bytes)
            .ok_or_else(|| Error::data("the file ends within a block"))?;
        let position = (row.wrapping_sub(1) as usize, column.wrapping_sub(1) as usize);
        let is_matrix_empty = self.shape.0 == 0 || self.shape.1 == 0;
        if self.get_block_extents(position) != Some(extents)
            && !(is_matrix_empty && kind == kind::EMPTY)
        {
            return Err(Error::data(format!(
                "block ({row}, {column}) of {extents:?} elements does not belong to the matrix in the \
                 .mtd file: {:?} elements in blocks of {:?}",
                self.shape, self.block_shape
            )));
        }
        if kind > kind::DENSE {
            return Err(Error::data(format!(
                "blocks of kind {kind} are not supported; let SystemDS write them without deduplication"
            )));
        }
        let len = len.checked_sub(RECORD_HEADER_BYTES);
        let entry_count = cursor.read_entry_count(kind, extents);
        let has_valid_length = |&(len, entry_count): &(usize, u64)| match kind {
            kind::EMPTY => len == 0,
            kind::DENSE => Some(len as u64) == entry_count.checked_mul(8),
            _ => entry_count <= len as u64 / 12,
        };
        match len.zip(entry_count).filter(has_valid_length) {
            Some((len, entry_count)) if key_length == KEY_BYTES => {
                Ok(Record { position, kind, entry_count, file_index: 0, offset: 0, len })
            }
            _ => Err(Error::data("a block's length does not match its elements")),
        }
    }
}

/// Returns the file's sync marker and the offset of its first record.
fn read_header(header: &[u8]) -> Result<([u8; SYNC_MARKER_BYTES], u64)> {
    let mut cursor = ByteCursor(header);
    let create_header_error =
        || Error::data("expected the header of a Hadoop sequence file of version 6");
    cursor
        .read_bytes(SEQUENCE_FILE_MAGIC.len())
        .filter(|&start| start == SEQUENCE_FILE_MAGIC)
        .ok_or_else(create_header_error)?;
    for class in CLASS_NAMES {
        let name = cursor
            .read_array::<1>()
            .and_then(|[len]| cursor.read_bytes(len.into()))
            .ok_or_else(create_header_error)?;
        let mut packages = OLDER_PACKAGES.iter().chain([&PACKAGE]);
        if !packages.any(|package| format!("{package}.{class}").as_bytes() == name) {
            let found = String::from_utf8_lossy(name);
            return Err(Error::data(format!("expected SystemDS's class {class}, found {found:?}")));
        }
    }
    if cursor.read_array::<6>().ok_or_else(create_header_error)? != [0; 6] {
        return Err(Error::data(
            "compressed or annotated sequence files are not supported; write it with \
             sysds.io.compression.encoding set to none",
        ));
    }
    let marker = cursor.read_array().ok_or_else(create_header_error)?;
    Ok((marker, (header.len() - cursor.0.len()) as u64))
}
