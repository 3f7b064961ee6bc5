//! The arguments that several particle commands have in common.

use std::path::{Path, PathBuf};

use shardmill::particles::domains::ExchangeOptions;
use shardmill::particles::groups::GroupOptions;
use shardmill::particles::snapshot::{Convention, Snapshot, SnapshotOptions, TypeSet};
use shardmill::particles::{Point, Space};
use shardmill::{Communicator, Error, Result, matrix};
use shardmill_io::OutputFile;

#[derive(clap::Args)]
pub struct SnapshotSource {
    /// Any file of the snapshot, its virtual file, its base name or its directory
    snapshot: PathBuf,
    #[command(flatten)]
    options: SnapshotArguments,
}

impl SnapshotSource {
    pub fn open(&self, comm: &dyn Communicator) -> Result<Snapshot> {
        self.options.open_snapshot(&self.snapshot, comm)
    }
}

#[derive(clap::Args)]
pub struct SnapshotArguments {
    /// A snapshot's convention for names and units, such as gadget-4 or swift [default: detected]
    #[arg(long, value_name = "NAME")]
    convention: Option<Convention>,
    /// The sides of a snapshot's periodic box: one length, or three with commas; 0 for a
    /// non-periodic axis [default: from the file]
    #[arg(long, value_name = "LENGTH", value_parser = parse_period)]
    period: Option<Point>,
    /// Open only the named file of a snapshot that has several
    #[arg(long)]
    single_file: bool,
}

impl SnapshotArguments {
    pub(super) fn open_snapshot(&self, path: &Path, comm: &dyn Communicator) -> Result<Snapshot> {
        let mut options = SnapshotOptions::default();
        options.convention = self.convention;
        options.period = self.period;
        options.single_file = self.single_file;
        Snapshot::open_with(path, &options, comm)
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Under mpirun or srun")]
pub struct ExchangeArguments {
    /// How many ranks read [default: all]
    #[arg(long, value_name = "R")]
    readers: Option<usize>,
    /// How many bytes a rank reads between two exchanges
    #[arg(long, value_name = "BYTES", value_parser = parse_byte_count)]
    #[arg(default_value_t = ExchangeOptions::default().buffer_bytes)]
    buffer_bytes: usize,
}

impl ExchangeArguments {
    pub fn to_options(&self) -> ExchangeOptions {
        let mut options = ExchangeOptions::default();
        options.readers = self.readers;
        options.buffer_bytes = self.buffer_bytes;
        options
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Finding groups")]
pub struct LinkingArguments {
    /// The linking length in mean separations
    #[arg(short, long, default_value_t = GroupOptions::default().b)]
    b: f64,
    /// The linking length in the file's units
    #[arg(long, value_name = "LENGTH", conflicts_with = "b")]
    linking_length: Option<f64>,
    /// The minimum member count of a group
    #[arg(long, value_name = "N", default_value_t = GroupOptions::default().min_size)]
    min_size: u64,
    /// The types that join the group of the nearest linking particle, or none
    #[arg(long, value_name = "TYPES", default_value_t = GroupOptions::default().attach)]
    attach: TypeSet,
    /// The maximum distance to that linking particle, in the file's units [default: the rule of the
    /// code that wrote the snapshot]
    #[arg(long, value_name = "LENGTH")]
    attach_length: Option<f64>,
    /// Process one domain at a time to keep each process within this size, such as 8G
    #[arg(long, value_name = "BYTES", value_parser = parse_byte_count)]
    memory_limit: Option<usize>,
}

impl LinkingArguments {
    pub fn into_options(self) -> GroupOptions {
        let mut options = GroupOptions::default();
        options.b = self.b;
        options.linking_length = self.linking_length;
        options.min_size = self.min_size;
        options.attach = self.attach;
        options.attach_length = self.attach_length;
        options.memory_limit = self.memory_limit;
        options
    }
}

/// Rejects an invalid output path before the computation starts.
pub fn validate_output(snapshot: &Snapshot, output: &Path, usual_suffix: &str) -> Result<()> {
    // `.bin` is allowed, because it is also the usual suffix of DGL's graph files.
    if matrix::Format::from_suffix(output)
        .is_some_and(|format| format != matrix::Format::SystemdsBinary)
    {
        return Err(Error::usage(format!(
            "{output:?} has the suffix of another format; use .{usual_suffix}"
        )));
    }
    snapshot.ensure_not_snapshot_file(output)?;
    OutputFile::create(output)?.ensure_seekable()
}

fn parse_period(text: &str) -> Result<Point, &'static str> {
    let lengths: Result<Vec<f64>, _> = text.split(',').map(|side| side.trim().parse()).collect();
    let sides = match lengths.as_deref() {
        Ok(&[side]) => Some([side; 3]),
        Ok(&[x, y, z]) => Some([x, y, z]),
        _ => None,
    };
    sides
        .filter(|&sides| Space::periodic(sides).is_ok())
        .ok_or("expected one length or three, each finite and >= 0")
}

/// Parses a size in bytes. The suffixes K, M, G and T are powers of 1024.
fn parse_byte_count(text: &str) -> Result<usize, &'static str> {
    let number = text.trim_end_matches(|character: char| character.is_ascii_alphabetic());
    let suffix = text[number.len()..].to_uppercase();
    let prefix = suffix.trim_end_matches(['I', 'B']);
    let power = ["", "K", "M", "G", "T"].iter().position(|&known| known == prefix);
    match (number.parse::<f64>(), power) {
        (Ok(value), Some(power)) if value >= 0.0 => {
            Ok((value * 1024_f64.powi(power as i32)) as usize)
        }
        _ => Err("expected a size such as 500M or 8G"),
    }
}
