//! CSV whose dialect, missing values and shape a `.mtd` file specifies.

use std::path::Path;

use serde::{Deserialize, Serialize};
use shardmill_core::{DType, Error, Part, Result};
use shardmill_io::Location;
use shardmill_text::csv::CsvOptions;

use super::metadata::SystemdsMetadata;
use crate::format::Format;
use crate::formats::text::{ReadMode, TextSettings, TextSource, inspect_text};
use crate::formats::traits::{BatchSize, Batches, FormatReader};
use crate::options::{OpenMode, ReadOptions};
use crate::rows::Rows;
use crate::schema::Schema;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SystemdsCsvReader {
    pub source: TextSource,
    declared_row_count: Option<usize>,
    nonzero_count: Option<u64>,
}

impl SystemdsCsvReader {
    pub fn open(
        location: &Location,
        metadata: SystemdsMetadata,
        mut options: ReadOptions,
    ) -> Result<(Self, Schema)> {
        options.format = Some(Format::Csv);
        options.delimiter.get_or_insert(metadata.separator as u8);
        options.header.get_or_insert(metadata.has_header);
        options.skip_lines.get_or_insert(0);
        options.skip_empty_rows.get_or_insert(false);
        let settings = TextSettings {
            csv: CsvOptions { empty_is_zero: true, ..CsvOptions::default() },
            na_values: metadata.na_values,
            empty_value: Some(metadata.empty_value),
            ..TextSettings::default()
        };
        let selects_columns =
            options.use_columns.is_some() || options.list_effective().contains(&"drop_columns");
        let text = inspect_text(&[location.as_path().into()], options, settings, OpenMode::Matrix)?;
        let text = text.prepare(ReadMode::Parts)?.into_owned();
        let schema =
            Schema { dtype: DType::F64, ..text.schema.to_provisional(&text.source.syntax) };
        let found = schema.feature_count;
        if let Some((_, declared)) = metadata.shape
            && declared != found
            && schema.fields.is_empty()
            && !selects_columns
        {
            return Err(Error::data(format!(
                "its .mtd file declares {declared} columns, but there are {found}"
            )));
        }
        let declared_row_count = metadata.shape.map(|(row_count, _)| row_count);
        Ok((
            Self { source: text.source, declared_row_count, nonzero_count: metadata.nonzero_count },
            schema,
        ))
    }
}

fn check_row_count(declared: usize, found: usize) -> Result<()> {
    if declared != found {
        return Err(Error::data(format!(
            "its .mtd file declares {declared} rows, but there are {found}"
        )));
    }
    Ok(())
}

impl FormatReader for SystemdsCsvReader {
    fn format(&self) -> Format {
        Format::SystemdsCsv
    }

    fn paths(&self) -> Vec<&Path> {
        self.source.paths()
    }

    fn sidecar_paths(&self) -> Vec<&Path> {
        self.source.sidecar_paths()
    }

    fn stored_size(&self) -> u64 {
        self.source.stored_size()
    }

    fn is_splittable(&self) -> bool {
        self.source.is_splittable()
    }

    fn count_rows(&self, part: Part) -> Option<usize> {
        self.declared_row_count.filter(|_| part == Part::FULL)
    }

    fn entry_count(&self) -> Option<u64> {
        self.nonzero_count
    }

    fn read_batches(&self, schema: &Schema, part: Part, size: BatchSize) -> Result<Batches> {
        let mut batches = self.source.read_batches(schema, part, size)?;
        let Some(declared) = self.count_rows(part) else { return Ok(batches) };
        let mut row_count = 0;
        Ok(Batches::new(std::iter::from_fn(move || match batches.next() {
            Some(batch) => Some(batch.inspect(|rows| row_count += rows.len())),
            None => check_row_count(declared, row_count).err().map(Err),
        })))
    }

    fn create_empty_rows(&self, schema: &Schema) -> Result<Rows> {
        self.source.create_empty_rows(schema)
    }

    fn verify(&self, schema: &Schema) -> Result<()> {
        let Some(declared) = self.declared_row_count else { return Ok(()) };
        let statistics = self.source.to_unresolved(schema).scan_locally(false)?;
        check_row_count(declared, statistics.row_count as usize)
    }

    fn reads_all_content(&self) -> Result<bool> {
        self.source.reads_all_content()
    }
}
