//! Neighbor sampling.
//!
//! Each node has its own random stream, so its sample does not depend on the thread count or the
//! part. [`NeighborSampler`] and [`PinSageSampler`] key that stream by node id, so a node gets the
//! same neighbors in any batch. [`sample_neighbors`] keys it by the index in `nodes`, so a repeated
//! node is sampled independently.

mod blocks;
mod edge_sampler;
mod exclusion;
mod neighbors;
mod options;
mod pinsage;
mod relabel;

pub use blocks::{NeighborSampler, SampledBlock};
pub use neighbors::{EDGE_ID, sample_neighbors};
pub use options::{Fanout, SampleOptions};
pub use pinsage::PinSageSampler;
