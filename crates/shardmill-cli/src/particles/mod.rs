//! The commands for particles.

mod arguments;
mod domains;
mod groups;
mod neighbors;
mod plot;

use std::path::Path;

pub use arguments::SnapshotArguments;
use serde_json::{Value, json};
use shardmill::Result;
use shardmill::comm::SingleProcess;
use shardmill::particles::snapshot::Snapshot;

use crate::launch::Launch;

#[derive(clap::Subcommand)]
pub enum ParticleCommand {
    Domains(domains::DomainsCommand),
    Groups(groups::GroupsCommand),
    Neighbors(neighbors::NeighborsCommand),
}

impl ParticleCommand {
    pub fn run(self, launch: &Launch) -> Result<()> {
        match self {
            Self::Domains(domains) => domains.run(launch.connect_world()?),
            Self::Groups(groups) => groups.run(launch.connect_world()?),
            Self::Neighbors(neighbors) => neighbors.run(launch),
        }
    }
}

/// Describes the snapshot at `path`. Returns `None` if `path` is not HDF5.
pub fn describe(path: &Path, options: &SnapshotArguments) -> Result<Option<Value>> {
    if !Snapshot::is_hdf5(path)? {
        return Ok(None);
    }
    let snapshot = options.open_snapshot(path, &SingleProcess)?;
    let header = snapshot.header();
    let types = snapshot.counts().into_iter().map(|(ptype, count)| {
        let fields: Vec<_> = snapshot.fields(ptype).iter().map(|field| &field.name).collect();
        json!({"type": ptype, "name": snapshot.type_name(ptype), "count": count, "fields": fields})
    });
    Ok(Some(json!({
        "kind": "snapshot",
        "convention": snapshot.convention().name(),
        "files": snapshot.files().len(),
        "box": header.box_size,
        "period": header.space.sides(),
        "scale_factor": header.scale_factor,
        "redshift": header.redshift,
        "cosmology": header.cosmology,
        "units_in_cgs": header.units,
        "particles": snapshot.counts().values().sum::<u64>(),
        "types": types.collect::<Vec<_>>(),
    })))
}
