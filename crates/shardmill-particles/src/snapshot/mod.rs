//! HDF5 snapshots of the Gadget family and SWIFT, opened with no configuration.
//!
//! The rows of one particle type are numbered across all files in order, so no result depends on
//! how a snapshot is split into files.

mod convention;
mod field;
mod gather;
mod header;
mod locate;
mod metadata;
mod open;
mod particles;
mod read;
mod reader;
mod roles;
mod selector;
mod transform;
mod types;
mod wind;

pub use convention::Convention;
pub use field::{COMMON_FIELDS, Field};
pub(crate) use gather::gather_rows;
pub use header::{Cosmology, Header, Units};
pub use metadata::Snapshot;
pub use open::SnapshotOptions;
pub use particles::{IndexedParticles, Particles};
pub use read::ParticleBatches;
pub(crate) use read::ParticleReader;
pub(crate) use reader::{FieldReader, PositionBlock};
pub use selector::{ResolvedType, TypeSelector, TypeSet};
pub(crate) use wind::{FORMATION_TIME, is_wind, remove_wind};
