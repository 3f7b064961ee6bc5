//! Queries and per-row sidecars, which only ranking data sets and a few others have.
//!
//! The text reader has an `Option<Ranking>`, and calls this module only if it is present.

mod boundaries;
mod collector;
mod index;
mod query_builder;
mod reader;
mod seen_queries;
mod sidecar_reader;
mod sidecar_writer;
mod sidecars;

pub use boundaries::find_boundaries;
pub use collector::{RankingCollector, RankingStatistics};
pub use index::{Checkpoint, FileIndex, Ranking};
pub use query_builder::QueryBuilder;
pub use reader::RankingReader;
pub use sidecar_writer::{SidecarWriter, ensure_no_stale_sidecars};
pub use sidecars::{SidecarKinds, Sidecars};
