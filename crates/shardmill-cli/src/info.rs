//! `shardmill info`: describes a file in whichever format its content shows.

use std::path::{Path, PathBuf};

use shardmill::Result;

use crate::read_arguments::ReadArguments;
use crate::{graph, matrix, particles, report, rows};

/// Show what a file of rows, graphs, particles or a matrix holds
#[derive(clap::Args)]
#[command(after_help = "Example:\n  shardmill info snapshot_000.0.hdf5 --json")]
pub struct Info {
    /// A file, or a directory or pattern of parts
    file: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    snapshot: particles::SnapshotArguments,
    #[command(flatten)]
    read: ReadArguments,
}

impl Info {
    pub fn run(self) -> Result<()> {
        // Rows come last: text has no magic number, and its reader gives the most useful error.
        let describe_snapshot = |path: &Path| particles::describe(path, &self.snapshot);
        let describers: [&dyn Fn(&Path) -> _; 3] =
            [&graph::describe, &describe_snapshot, &matrix::describe];
        for describe in describers {
            if let Some(description) = describe(&self.file)? {
                return report::print(&description, self.json);
            }
        }
        report::print(&rows::describe(&self.file, self.read.0)?, self.json)
    }
}
