//! Writes CSV, LibSVM and libffm that read back bit for bit.

use shardmill_core::{Error, Result};
use shardmill_io::{CompressedOutput, Location, PendingRenames};

use super::formatter::{RowFormatter, count_label_columns};
use crate::format::Format;
use crate::formats::traits::FormatWriter;
use crate::options::WriteOptions;
use crate::ranking::{SidecarWriter, ensure_no_stale_sidecars};
use crate::rows::Rows;
use crate::schema::RowField;

/// About a megabyte of text.
const NUMBERS_PER_CHUNK: usize = 1 << 16;

#[derive(Debug)]
pub struct TextWriter {
    location: Location,
    options: WriteOptions,
    output: CompressedOutput,
    sidecars: SidecarWriter,
    /// The layout and the header of the first batch.
    first_batch: Option<(BatchLayout, Vec<u8>)>,
    row_count: usize,
}

/// What must not differ between the batches of a file.
#[derive(Debug, PartialEq)]
struct BatchLayout {
    fields: Vec<RowField>,
    margin_count: usize,
    /// In CSV, the numbers of features and labels.
    column_counts: Option<[usize; 2]>,
}

impl BatchLayout {
    fn new(rows: &Rows, format: Format) -> Self {
        let mut fields = rows.fields();
        // LibSVM rows without a label get 0, and qids imply the groups.
        fields.retain(|&field| {
            field != RowField::Label && (field != RowField::Group || rows.qid.is_none())
        });
        Self {
            fields,
            margin_count: rows.base_margin.as_ref().map_or(0, |margins| margins.shape().1),
            column_counts: format.is_table().then(|| [rows.x.shape().1, count_label_columns(rows)]),
        }
    }
}

impl TextWriter {
    /// Without a format in `options`, the first batch selects LibSVM or libffm.
    pub fn new(location: &Location, output: CompressedOutput, options: WriteOptions) -> Self {
        let sidecars = SidecarWriter::default();
        Self {
            location: location.clone(),
            options,
            output,
            sidecars,
            first_batch: None,
            row_count: 0,
        }
    }
}

impl FormatWriter for TextWriter {
    fn write(&mut self, rows: &Rows) -> Result<()> {
        let default_format = if rows.field.is_some() { Format::LibFfm } else { Format::LibSvm };
        let format = *self.options.format.get_or_insert(default_format);
        let formatter = RowFormatter::new(rows, format, self.options, self.row_count)?;
        let layout = BatchLayout::new(rows, format);
        let header = if format.is_table() { formatter.format_header()? } else { Vec::new() };
        match &self.first_batch {
            None => {
                ensure_no_stale_sidecars(&self.location, Some(rows))?;
                if format.is_table() {
                    self.output.write(&header)?;
                }
                self.first_batch = Some((layout, header));
            }
            Some((first_layout, _)) if *first_layout != layout => {
                return Err(Error::usage(
                    "every batch must have the same fields, and in CSV the same number of columns",
                ));
            }
            Some((_, first_header)) if !header.is_empty() && header != *first_header => {
                return Err(Error::usage("the names differ from those of the first batch"));
            }
            Some(_) => {}
        }
        let chunks = formatter.split_rows(NUMBERS_PER_CHUNK);
        self.output.write_chunks(chunks, |rows, text| formatter.format_rows(rows, text))?;
        self.row_count += rows.len();
        self.sidecars.write(&self.location, rows)
    }

    fn prepare_commit(self: Box<Self>) -> Result<PendingRenames> {
        Ok(self.sidecars.prepare_commit()?.chain(self.output.prepare_commit()?))
    }
}
