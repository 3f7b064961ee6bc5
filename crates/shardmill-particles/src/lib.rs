//! Particle snapshots, domain decomposition, friends-of-friends groups and neighbor search.
//!
//! Searches are exact, and no result depends on the number of threads, ranks, domains or files.
//!
//! | Module | Starts with | Purpose |
//! |---|---|---|
//! | [`search`] | [`Points`], [`Space`] | labels and neighbor edges for points in memory |
//! | `snapshot` | `Snapshot::open` | reads HDF5 snapshots by type, field, part and region |
//! | `domains` | `decompose` | splits a snapshot's box, and loads one domain with its ghosts |
//! | `groups` | `find_groups` | builds and saves a group catalog |
//!
//! ```
//! use shardmill_particles::search::{friends_of_friends, knn_edges};
//! use shardmill_particles::{Points, Space};
//!
//! let points = Points::F64(&[[0.1, 5.0, 5.0], [5.0, 5.0, 5.0], [9.9, 5.0, 5.0]]);
//! let space = Space::periodic([10.0; 3])?;
//! assert_eq!(friends_of_friends(points, 0.5, space)?, [0, 1, 0]);
//! assert_eq!(*knn_edges(points, 1, space)?.sources, [2, 0, 0]);
//! # Ok::<(), shardmill_core::Error>(())
//! ```
//!
//! The last three modules need the `hdf5` feature, which is on by default. A function that takes a
//! [`Communicator`](shardmill_core::Communicator) is collective: every rank must call it.
//!
//! ```
//! # #[cfg(feature = "hdf5")] {
//! use shardmill_core::comm::SingleProcess;
//! use shardmill_particles::domains::{DomainOptions, decompose};
//! use shardmill_particles::groups::{GroupOptions, find_groups};
//! use shardmill_particles::snapshot::Snapshot;
//!
//! let snapshot = Snapshot::open("../../tests/data/particles/swift")?;
//! let domains = decompose(&snapshot, 8, &DomainOptions::default(), &SingleProcess)?;
//! assert!(domains.imbalance() <= 1.02);
//! let groups = find_groups(&snapshot, &GroupOptions::default(), &SingleProcess)?;
//! assert_eq!((groups.table().len(), groups.table()[0].size), (39, 576));
//! # }
//! # Ok::<(), shardmill_core::Error>(())
//! ```

#![warn(missing_debug_implementations, clippy::missing_errors_doc)]

#[cfg(feature = "hdf5")]
pub mod domains;
#[cfg(feature = "hdf5")]
pub mod groups;
#[cfg(feature = "hdf5")]
mod hdf5;
pub mod search;
#[cfg(feature = "hdf5")]
pub mod snapshot;
mod space;

pub use space::{Bounds, Point, Points, Space};
