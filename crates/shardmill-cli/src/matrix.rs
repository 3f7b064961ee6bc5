//! The commands for matrices.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use shardmill::matrix::{self, Axis, Format};
use shardmill::rows::{ReadOptions, RowField, WriteSummary, detect_matrix_format};
use shardmill::{Error, Part, Result};

use crate::convert_arguments::Convert;
use crate::read_arguments::ReadArguments;
use crate::terminal;

#[derive(clap::Subcommand)]
pub enum Command {
    Sweep(Sweep),
}

/// Compute X op aggregate(X) from one matrix file to another, in bounded memory
#[derive(clap::Args)]
#[command(after_help = "Examples:
  shardmill sweep counts.csv fractions.csv --op / --aggregate sum --axis 1
  shardmill sweep train.libsvm unit.libsvm --op normalize --aggregate l2
  shardmill sweep X.bin Y.bin --op - --aggregate uacmean")]
pub struct Sweep {
    /// A .npy, .npz, Matrix Market, CSV, LibSVM or SystemDS file
    source: PathBuf,
    /// The output; its suffix gives the format, which otherwise stays the source's
    target: PathBuf,
    /// An operation such as / - '*' or '>='; normalize, standardize or softmax; or a complete
    /// binuaggchain instruction
    #[arg(long, allow_hyphen_values = true)]
    op: String,
    /// A name such as sum, mean, max or std; a SystemDS opcode such as uark+; or a norm
    #[arg(long)]
    aggregate: Option<String>,
    /// 1 for each row, 0 for each column, or all [default: 1, but 0 to standardize]
    #[arg(long, value_parser = parse_axis, allow_negative_numbers = true)]
    axis: Option<Axis>,
    /// Write only part K of N of the rows, counted from 0
    #[arg(long, value_name = "K/N", default_value_t)]
    part: Part,
    /// npy, npz, mm, csv, libsvm, or SystemDS's binary, text, systemds-csv or systemds-libsvm
    #[arg(long, value_name = "FORMAT")]
    to: Option<Format>,
    #[command(flatten)]
    read: ReadArguments,
}

fn parse_axis(text: &str) -> Result<Axis> {
    match text.to_ascii_lowercase().as_str() {
        "all" | "none" => Ok(Axis::All),
        number => Axis::from_number(Some(
            number.parse().map_err(|_| Error::usage("expected 1, 0 or all"))?,
        )),
    }
}

impl Command {
    pub fn run(self) -> Result<()> {
        let Self::Sweep(request) = self;
        let sweep =
            matrix::Sweep::from_arguments(&request.op, request.aggregate.as_deref(), request.axis)?;
        let source = matrix::open_matrix(&request.source, &request.read.0)?;
        let summary =
            matrix::sweep_file(&sweep, &source, request.part, &request.target, request.to)?;
        print_summary(&summary, &request.target);
        Ok(())
    }
}

fn print_summary(summary: &WriteSummary, target: &Path) {
    let WriteSummary { format, row_count, column_count, omitted_fields, .. } = summary;
    let note = match &omitted_fields[..] {
        [] if *format == Format::SystemdsLibSvm => ", with the last column as the label".into(),
        [] => String::new(),
        fields => {
            let names = Vec::from_iter(fields.iter().map(RowField::to_string));
            format!(", which cannot store: {}", names.join(", "))
        }
    };
    if target != Path::new("-") || !note.is_empty() {
        terminal::print_message(&format!(
            "wrote a {row_count} x {column_count} matrix to {target:?} as {format}{note}"
        ));
    }
}

/// Describes `path`, if it is in a format that stores only a matrix.
pub fn describe(path: &Path) -> Result<Option<Value>> {
    if detect_matrix_format(path)?.is_none() {
        return Ok(None);
    }
    let source = matrix::open_matrix(path, &ReadOptions::default())?;
    let schema = source.schema();
    Ok(Some(json!({
        "kind": "matrix",
        "format": source.format().to_string(),
        "rows": source.count_rows(Part::FULL),
        "columns": schema.feature_count,
        "dtype": schema.dtype.name(),
        "sparse": schema.is_sparse,
        "entries": source.entry_count(),
    })))
}

/// Whether the source or the target is in a format that stores only a matrix.
pub fn is_matrix_conversion(request: &Convert) -> Result<bool> {
    let target_format = request
        .to
        .as_deref()
        .map_or(Format::from_suffix(&request.target), |name| name.parse().ok());
    let formats = [target_format, request.read.0.format];
    Ok(formats.into_iter().flatten().any(Format::is_matrix_only)
        || detect_matrix_format(&request.source)?.is_some())
}

pub fn convert(request: &Convert) -> Result<()> {
    let Convert { source, target, part, to, target_index_base, read, .. } = request;
    if target_index_base.is_some() {
        return Err(Error::usage(
            "--target-index-base is for rows; a matrix as LibSVM counts from 1",
        ));
    }
    let format = to.as_deref().map(str::parse).transpose()?;
    let source = matrix::open_matrix(source, &read.0)?;
    print_summary(&matrix::convert_matrix(&source, *part, target, format)?, target);
    Ok(())
}
