//! Particle snapshots, domains, groups and neighbor graphs.

use shardmill_particles::search::{NeighborEdges, knn_edges, radius_edges};
pub use shardmill_particles::*;

use crate::graph::{FeatureOwner, Graph};
use crate::{Array, Ids, Result};

/// The name of the edge feature that holds each edge's length.
pub const DISTANCE: &str = "distance";

/// Returns [`radius_edges`] as a graph with one node per point and the edge feature [`DISTANCE`].
///
/// # Errors
///
/// Fails like [`radius_edges`].
pub fn radius_graph(points: Points<'_>, radius: f64, space: Space) -> Result<Graph> {
    build_graph(radius_edges(points, radius, space)?, points.len())
}

/// Returns [`knn_edges`] as a graph with one node per point and the edge feature [`DISTANCE`].
///
/// # Errors
///
/// Fails like [`knn_edges`].
pub fn knn_graph(points: Points<'_>, k: usize, space: Space) -> Result<Graph> {
    build_graph(knn_edges(points, k, space)?, points.len())
}

fn build_graph(edges: NeighborEdges, node_count: usize) -> Result<Graph> {
    let mut graph =
        Graph::homogeneous(Ids::I64(edges.sources), Ids::I64(edges.targets), Some(node_count))?;
    graph.set_feature(FeatureOwner::Edges(0), DISTANCE, Array::from(edges.distances))?;
    Ok(graph)
}
