//! Random walks: uniform, weighted, along a metapath, and node2vec.
//!
//! [`Walker`] samples walks into memory, and [`WalkStream`] generates any number of them on demand.
//! Walk `i` depends only on the seed, its start node and `i`, so it is the same in any thread,
//! batch or part.

mod kernel;
mod lanes;
mod node2vec;
mod options;
mod pack;
mod stream;
mod tokenizer;
mod walker;
mod windows;
mod write;

pub use options::{Node2VecBias, RestartProb, WalkOptions};
pub use pack::{PackedTraces, pack_traces};
pub use stream::{WalkSchedule, WalkStream};
pub use tokenizer::WalkTokenizer;
pub(crate) use walker::validate_walk_count;
pub use walker::{Walker, Walks};
pub use windows::ContextWindows;
