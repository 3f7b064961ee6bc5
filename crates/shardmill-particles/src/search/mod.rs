//! Exact neighbor searches and friends-of-friends labels for arrays of points.
//!
//! All searches use one tree and one definition of the squared distance: wrap both points into the
//! box, take the minimum-image difference along each axis in `f64`, and sum the squares as
//! `(x² + y²) + z²`. Distances between bounding boxes use the same monotonic operations, so pruning
//! needs no rounding margin.

mod build;
mod friends;
mod leaf;
mod nearest;
mod node;
mod output;
mod radius;
#[cfg(test)]
mod tests;
mod tree;

pub use friends::friends_of_friends;
pub use nearest::knn_edges;
pub use output::NeighborEdges;
pub use radius::radius_edges;
#[cfg(feature = "hdf5")]
pub(crate) use {friends::find_leaders, nearest::find_nearest_within, tree::Tree};
