//! Splits a snapshot's box into domains, counts their particles, and loads them.
//!
//! The boundaries depend only on exact particle counts, so they are the same for any number of
//! ranks, threads or files.

mod counter;
mod curve;
mod decompose;
mod domain_map;
mod load;
mod lookup_grid;
mod mesh;
mod occupancy;
mod options;
mod row_bounds;

pub(crate) use decompose::decompose_with_limit;
pub use decompose::{Domains, MAX_DOMAINS, decompose};
pub(crate) use occupancy::has_empty_region;
pub use options::{DomainMethod, DomainOptions, ExchangeOptions};
