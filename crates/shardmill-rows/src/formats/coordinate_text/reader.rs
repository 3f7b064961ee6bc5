//! Collects parsed entries into batches of rows.

use std::path::Path;

use serde::{Deserialize, Serialize};
use shardmill_core::{DType, Dense, Error, Matrix, Part, Result, memory};
use shardmill_matrix::coordinates::CooEntry;
use shardmill_matrix::reshape::{to_dense, to_row_major};
use shardmill_text::{TextFile, for_each_block};

use super::parser::{EntryParser, LineFormat, ParsedEntries};
use super::symmetry::Symmetry;
use crate::format::Format;
use crate::formats::sorter::EntrySorter;
use crate::formats::systemds::metadata::SystemdsMetadata;
use crate::formats::traits::{BatchSize, Batches, FormatReader, MatrixBatches};
use crate::schema::Schema;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CoordinateReader {
    pub(super) files: Vec<TextFile>,
    pub(super) parser: EntryParser,
    pub(super) symmetry: Symmetry,
    /// From the header or the `.mtd` file.
    pub(super) declared_line_count: Option<u64>,
    pub(super) entry_count: Option<u64>,
}

impl CoordinateReader {
    pub fn open_systemds(
        files: Vec<TextFile>,
        format: Format,
        metadata: &SystemdsMetadata,
        allows_rounding: bool,
    ) -> Result<(Self, Schema)> {
        let shape = metadata.require_shape()?;
        let (line_format, declared_line_count) = match format {
            Format::SystemdsText => (LineFormat::SystemdsTriple, metadata.nonzero_count),
            _ => (LineFormat::SystemdsRow(metadata.separator as u8), Some(shape.0 as u64)),
        };
        let reader = Self {
            files,
            parser: EntryParser { line_format, shape, allows_rounding },
            symmetry: Symmetry::General,
            declared_line_count,
            entry_count: metadata.nonzero_count,
        };
        Ok((reader, Schema::for_matrix(shape.1, DType::F64, true)))
    }

    /// Passes every entry to `sorter`.
    fn sort_entries(&self, mut sorter: EntrySorter) -> Result<MatrixBatches> {
        let EntryParser { line_format, shape, .. } = self.parser;
        let mut total_line_count = 0;
        let mut dense_positions = self.symmetry.iter_stored_positions(shape);
        let consume = |ParsedEntries { mut entries, line_count }| {
            match line_format {
                LineFormat::SystemdsRow(_) => {
                    entries.iter_mut().for_each(|entry| entry.row += total_line_count)
                }
                LineFormat::Value => {
                    for (entry, (row, column)) in entries.iter_mut().zip(&mut dense_positions) {
                        *entry = CooEntry::new(row, column, entry.value);
                    }
                }
                _ => {}
            }
            total_line_count += line_count;
            sorter.extend(entries.iter().copied())?;
            match self.symmetry {
                Symmetry::General => Ok(()),
                symmetry => {
                    sorter.extend(entries.iter().filter_map(|&entry| symmetry.mirror(entry)))
                }
            }
        };
        for_each_block(&self.files, Part::FULL, |block| self.parser.parse(block), consume)?;
        self.check_line_count(total_line_count)?;
        let sparse_batches = sorter.finish()?;
        Ok(match line_format {
            LineFormat::Value => {
                Box::new(sparse_batches.map(|batch| to_dense(&batch?).map(Matrix::Dense)))
            }
            _ => sparse_batches,
        })
    }

    /// Reads all of a dense file that lists every element.
    fn read_dense(&self) -> Result<Matrix> {
        let mut column_major = memory::with_capacity(self.estimate_entry_capacity())?;
        let append = |values: Vec<f64>| memory::append(&mut column_major, values.len(), values);
        for_each_block(&self.files, Part::FULL, |block| self.parser.parse_values(block), append)?;
        self.check_line_count(column_major.len())?;
        let (row_count, column_count) = self.parser.shape;
        Dense::new(row_count, column_count, to_row_major(&column_major, column_count)?)
            .map(Matrix::Dense)
    }

    /// Caps the declared count at one entry per 8 input bytes, so that a corrupt header cannot force
    /// a huge allocation.
    fn estimate_entry_capacity(&self) -> usize {
        self.declared_line_count.unwrap_or(0).min(self.stored_size() / 8) as usize
    }

    fn check_line_count(&self, found: usize) -> Result<()> {
        let Some(declared) = self.declared_line_count.filter(|&declared| declared != found as u64)
        else {
            return Ok(());
        };
        let unit = if self.format() == Format::SystemdsLibSvm { "rows" } else { "entries" };
        let error = Error::data(format!("{declared} {unit} are declared, but {found} follow"));
        Err(match &self.files[..] {
            [file] => error.at_offset(file.stored_size()),
            _ => error,
        })
    }
}

impl FormatReader for CoordinateReader {
    fn format(&self) -> Format {
        match self.parser.line_format {
            LineFormat::SystemdsTriple => Format::SystemdsText,
            LineFormat::SystemdsRow(_) => Format::SystemdsLibSvm,
            _ => Format::MatrixMarket,
        }
    }

    fn paths(&self) -> Vec<&Path> {
        self.files.iter().map(TextFile::path).collect()
    }

    fn stored_size(&self) -> u64 {
        self.files.iter().map(TextFile::stored_size).sum()
    }

    fn is_splittable(&self) -> bool {
        false
    }

    fn count_rows(&self, part: Part) -> Option<usize> {
        Some(part.indices(self.parser.shape.0).len())
    }

    fn entry_count(&self) -> Option<u64> {
        self.entry_count
    }

    fn read_batches(&self, schema: &Schema, part: Part, size: BatchSize) -> Result<Batches> {
        let EntryParser { line_format, shape: (row_count, column_count), .. } = self.parser;
        let reads_at_once = part == Part::FULL && size == BatchSize::Unlimited;
        if reads_at_once && line_format == LineFormat::Value && self.symmetry == Symmetry::General {
            return Ok(Batches::from_matrices(Box::new([self.read_dense()].into_iter()), schema));
        }
        let mut sorter = EntrySorter::new(
            part.indices(row_count),
            column_count,
            DType::F64,
            size.max_elements(),
        );
        if reads_at_once {
            sorter.reserve(self.estimate_entry_capacity())?;
        }
        Ok(Batches::from_matrices(self.sort_entries(sorter)?, schema))
    }
}
