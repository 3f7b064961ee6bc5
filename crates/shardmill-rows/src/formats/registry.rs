//! Maps each format to its reader and its writer, and opens their files.

use serde::{Deserialize, Serialize};
use shardmill_core::{Error, Result};
use shardmill_io::{CompressedOutput, Compression, FileMeta, InputFile, Location, OutputFile};
use shardmill_text::TextFile;

use super::coordinate_text::{self, CoordinateReader, MatrixMarketWriter, SystemdsTextWriter};
use super::numpy::{NpyReader, NpyWriter, NpzReader, NpzWriter};
use super::systemds::{self, BlockReader, BlockWriter, SystemdsCsvReader, SystemdsMetadata};
use super::text::{TextSource, TextWriter};
use super::traits::{FormatReader, FormatWriter};
use crate::format::Format;
use crate::options::{ReadOptions, WriteOptions};
use crate::ranking::ensure_no_stale_sidecars;
use crate::schema::Schema;

/// A [`FormatReader`] that can be serialized.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum AnyReader {
    Text(TextSource),
    Npy(NpyReader),
    Npz(NpzReader),
    Coordinate(CoordinateReader),
    SystemdsBinary(BlockReader),
    SystemdsCsv(SystemdsCsvReader),
}

impl AnyReader {
    pub fn as_dyn(&self) -> &dyn FormatReader {
        match self {
            Self::Text(reader) => reader,
            Self::Npy(reader) => reader,
            Self::Npz(reader) => reader,
            Self::Coordinate(reader) => reader,
            Self::SystemdsBinary(reader) => reader,
            Self::SystemdsCsv(reader) => reader,
        }
    }

    pub fn as_text(&self) -> Option<&TextSource> {
        match self {
            Self::Text(source) | Self::SystemdsCsv(SystemdsCsvReader { source, .. }) => {
                Some(source)
            }
            _ => None,
        }
    }
}

/// Opens a file in a format that stores only a matrix. The schema has the stored type.
pub fn open_matrix_reader(
    location: &Location,
    format: Format,
    options: ReadOptions,
) -> Result<(AnyReader, Schema)> {
    fn wrap<T>(variant: fn(T) -> AnyReader, (reader, schema): (T, Schema)) -> (AnyReader, Schema) {
        (variant(reader), schema)
    }
    let allows_rounding = options.dtype.is_some();
    Ok(match format {
        Format::Npy => {
            wrap(AnyReader::Npy, NpyReader::open(&InputFile::open(location)?, allows_rounding)?)
        }
        Format::Npz => {
            wrap(AnyReader::Npz, NpzReader::open(InputFile::open(location)?, allows_rounding)?)
        }
        Format::MatrixMarket => {
            let file = TextFile::open(location)?;
            wrap(AnyReader::Coordinate, coordinate_text::open_matrix_market(file, allows_rounding)?)
        }
        Format::SystemdsBinary => {
            let metadata = SystemdsMetadata::read(location)?;
            let parts = systemds::list_parts(location)?;
            let files = parts.iter().map(FileMeta::query).collect::<Result<_>>()?;
            wrap(AnyReader::SystemdsBinary, BlockReader::open(files, &metadata)?)
        }
        Format::SystemdsText | Format::SystemdsLibSvm => {
            let metadata = SystemdsMetadata::read(location)?;
            let parts = systemds::list_parts(location)?;
            let files = parts.iter().map(TextFile::open).collect::<Result<_>>()?;
            let opened = CoordinateReader::open_systemds(files, format, &metadata, allows_rounding);
            wrap(AnyReader::Coordinate, opened?)
        }
        Format::SystemdsCsv => {
            let metadata = SystemdsMetadata::read(location)?;
            wrap(AnyReader::SystemdsCsv, SystemdsCsvReader::open(location, metadata, options)?)
        }
        Format::LibSvm | Format::LibFfm | Format::Csv | Format::Tsv => {
            unreachable!("text is opened by `inspect_text`")
        }
    })
}

/// Starts a file in `options.format`. `None` is LibSVM or libffm, as the first batch requires.
pub fn create_writer(location: &Location, options: WriteOptions) -> Result<Box<dyn FormatWriter>> {
    let format = options.format.unwrap_or(Format::LibSvm);
    let first_row = options.first_row.unwrap_or(0);
    let create_text = || CompressedOutput::create(location);
    let create_binary = || match Compression::from_suffix(location.as_path()) {
        Some(_) => Err(Error::usage(format!("only text is compressed, and {format} is not text"))),
        None => OutputFile::create(location),
    };
    Ok(match format {
        Format::LibSvm | Format::LibFfm | Format::Csv | Format::Tsv => {
            Box::new(TextWriter::new(location, create_text()?, options))
        }
        Format::SystemdsCsv => {
            let options = WriteOptions { format: Some(Format::Csv), ..WriteOptions::default() };
            Box::new(TextWriter::new(location, create_text()?, options))
        }
        Format::Npy => Box::new(NpyWriter::new(create_binary()?, options.row_count)?),
        Format::Npz => Box::new(NpzWriter::new(create_binary()?)),
        Format::MatrixMarket => Box::new(MatrixMarketWriter::new(create_text()?)),
        Format::SystemdsBinary => Box::new(BlockWriter::new(create_binary()?, first_row)?),
        Format::SystemdsText => {
            Box::new(SystemdsTextWriter::new(create_text()?, format, first_row))
        }
        Format::SystemdsLibSvm => {
            // The file also reads as LibSVM rows, together with any sidecars of those.
            ensure_no_stale_sidecars(location, None)?;
            Box::new(SystemdsTextWriter::new(create_text()?, format, first_row))
        }
    })
}
