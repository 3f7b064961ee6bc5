//! Replaces the particle commands in a build without the `hdf5` feature.

use std::path::Path;

use serde_json::Value;
use shardmill::{Error, Result};
use shardmill_io::detect::FileType;

use crate::launch::Launch;

#[derive(clap::Subcommand)]
pub enum ParticleCommand {}

impl ParticleCommand {
    pub fn run(self, _: &Launch) -> Result<()> {
        match self {}
    }
}

#[derive(clap::Args)]
pub struct SnapshotArguments {}

pub fn describe(path: &Path, _: &SnapshotArguments) -> Result<Option<Value>> {
    if FileType::detect_at(path)? == Some(FileType::Hdf5) {
        return Err(Error::usage("this build cannot read HDF5 files: enable the `hdf5` feature"));
    }
    Ok(None)
}
