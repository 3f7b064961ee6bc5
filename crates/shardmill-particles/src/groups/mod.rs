//! Friends-of-friends groups of a snapshot.
//!
//! The catalog is the same, bit for bit, for any number of ranks, threads or domains: links are
//! exact, ties are broken by file order, and sums do not depend on the order of their terms.

mod attach;
mod batch;
mod catalog;
mod exact_sum;
mod fields;
mod find;
mod fragments;
mod members;
mod merge;
mod options;
mod plan;
mod save;
mod separation;
mod summary;
mod transfer;

pub use catalog::{GroupColumns, Groups};
pub use find::find_groups;
pub use options::GroupOptions;
pub use summary::{Group, TypeTotals};
