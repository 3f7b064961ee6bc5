//! Fixed-radius search. One traversal counts each point's edges, and a second writes them.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use bytemuck::Zeroable;
use fearless_simd::{Simd, dispatch};
use shardmill_core::{Error, Result, job, memory, simd, threads};

use super::leaf::{Leaf, LeafCache, LeafValues, iter_set_bits, splat};
use super::node::MAX_LEAF_POINTS;
use super::output::{EdgeWriter, MaxEdgeBytes, NeighborEdges, as_atomic_u64, build_edges};
use super::tree::Tree;
use crate::space::{Points, Space, validate_length};

/// Returns edges to each point from all others whose squared distance is at most `radius` squared.
/// The order of one point's neighbors is unspecified, but deterministic.
///
/// # Errors
///
/// Fails if `radius` is negative or not finite, a point is not finite, there are 2^32 − 1 points or
/// more, the edges exceed the memory limit, or the job is cancelled.
pub fn radius_edges(points: Points<'_>, radius: f64, space: Space) -> Result<NeighborEdges> {
    validate_length("radius", radius)?;
    let tree = Tree::new(points, space)?;
    let edge_starts = count_edges(&tree, radius)?;
    build_edges(
        points,
        |point| edge_starts[point] as usize,
        |output| write_edges(&tree, radius, &edge_starts, output),
    )
}

/// Returns the index of each point's first edge, followed by the total edge count.
fn count_edges(tree: &Tree<'_>, radius: f64) -> Result<Vec<u64>> {
    job::begin_stage("counting", Some(tree.order.len() as u64));
    let mut edge_starts = memory::allocate_zeroed::<u64>(tree.order.len() + 1)?;
    let degrees = as_atomic_u64(&mut edge_starts[1..]);
    let total = AtomicUsize::new(0);
    let level = simd::get_level();
    let create_search = || RadiusSearch::new(tree, radius);
    threads::for_each_with(tree.split_leaf_tasks(4), create_search, |search, task| {
        let mut processed_count = 0;
        let mut unreported_count = 0;
        for leaf in task {
            let mut leaf_degrees = [0; MAX_LEAF_POINTS];
            dispatch!(level, simd => search.search_leaf(simd, leaf, #[inline(always)] |point, _, mask, _| {
                leaf_degrees[point] += u64::from(mask.count_ones());
            }));
            let queries = &tree.order[tree.nodes[leaf].offsets()];
            for (&point, degree) in queries.iter().zip(leaf_degrees) {
                degrees[point as usize].store(degree, Relaxed);
            }
            processed_count += queries.len();
            unreported_count += leaf_degrees.iter().sum::<u64>() as usize;
            // Checking the running total rejects a huge radius without counting all its edges.
            if unreported_count > 1 << 16 {
                let edge_count = total.fetch_add(std::mem::take(&mut unreported_count), Relaxed);
                memory::ensure_fits::<MaxEdgeBytes>(edge_count)
                    .map_err(|_| too_many_edges_error(radius))?;
                job::check_cancelled()?;
            }
        }
        job::report_progress(processed_count as u64);
        Ok(())
    })?;
    let mut edge_count = 0;
    for start in &mut edge_starts {
        edge_count += *start;
        *start = edge_count;
    }
    Ok(edge_starts)
}

fn write_edges(
    tree: &Tree<'_>,
    radius: f64,
    edge_starts: &[u64],
    output: &EdgeWriter<'_>,
) -> Result<()> {
    let point_count = tree.order.len();
    job::begin_stage("searching", Some(point_count as u64));
    let cost_per_point = (edge_starts[point_count] as usize / point_count.max(1) / 8).max(4);
    let level = simd::get_level();
    let create_search = || RadiusSearch::new(tree, radius);
    threads::for_each_with(
        tree.split_leaf_tasks(cost_per_point),
        create_search,
        |search, task| {
            let mut processed_count = 0;
            for leaf in task {
                let queries = &tree.order[tree.nodes[leaf].offsets()];
                let mut next_edges = [0; MAX_LEAF_POINTS];
                for (next_edge, &point) in next_edges.iter_mut().zip(queries) {
                    *next_edge = edge_starts[point as usize] as usize;
                }
                next_edges[..queries.len()].iter().for_each(|&edge| output.prefetch(edge));
                dispatch!(level, simd => search.search_leaf(simd, leaf, #[inline(always)] |point, indices, mask, squared_distances| {
                    let mut edge = next_edges[point];
                    output.prefetch(edge + 16);
                    for offset in iter_set_bits(mask) {
                        output.set(edge, indices[offset], squared_distances.as_flattened()[offset]);
                        edge += 1;
                    }
                    next_edges[point] = edge;
                }));
                processed_count += queries.len() as u64;
            }
            job::report_progress(processed_count);
            Ok(())
        },
    )?;
    Ok(())
}

fn too_many_edges_error(radius: f64) -> Error {
    let limit = memory::get_limit() as f64 / 1e9;
    Error::TooLarge(format!(
        "radius={radius} gives more edges than fit in the memory limit of {limit:.1} GB; \
         use a smaller radius or a k-nearest-neighbor search"
    ))
}

struct RadiusSearch<'a> {
    tree: &'a Tree<'a>,
    limit: f64,
    query_leaf: Leaf,
    cache: LeafCache,
    stack: Vec<usize>,
}

impl<'a> RadiusSearch<'a> {
    fn new(tree: &'a Tree<'a>, radius: f64) -> Self {
        let query_leaf = Leaf::zeroed();
        let cache = LeafCache::new(tree);
        Self { tree, limit: radius * radius, query_leaf, cache, stack: Vec::new() }
    }

    /// For each point of `leaf` and each leaf in range of it, calls `visit` with the point's offset
    /// in `leaf`, the other leaf's point indices, the mask of those within the radius, and their
    /// squared distances.
    #[inline(always)]
    fn search_leaf<S: Simd>(
        &mut self,
        simd: S,
        leaf: usize,
        mut visit: impl FnMut(usize, &[u32], u32, &LeafValues),
    ) {
        let tree = self.tree;
        let bounds = &self.tree.nodes[leaf].bounds;
        let limits = splat(self.limit);
        let mut squared_distances = splat(0.0);
        let end = tree.nodes[leaf].end as usize;
        tree.points.prefetch(&tree.order[end..tree.order.len().min(end + MAX_LEAF_POINTS)]);
        self.query_leaf.load(tree, leaf);
        self.stack.push(0);
        while let Some(node_index) = self.stack.pop() {
            let node = &tree.nodes[node_index];
            if tree.squared_box_distance(bounds, &node.bounds) > self.limit {
                continue;
            }
            if !node.is_leaf() {
                self.stack.extend(tree.children(node_index));
                continue;
            }
            let wrap = tree.find_wrap_period(bounds, &node.bounds);
            let near_mask = self.query_leaf.select_near_box(
                simd,
                &node.bounds,
                wrap,
                &limits,
                &mut squared_distances,
            );
            if near_mask == 0 {
                continue;
            }
            let leaf_points = self.cache.get(tree, node_index);
            let indices = &tree.order[node.offsets()];
            for point in iter_set_bits(near_mask) {
                let mask = leaf_points.select_near_point(
                    simd,
                    self.query_leaf.point(point),
                    wrap,
                    self.limit,
                    &mut squared_distances,
                );
                visit(
                    point,
                    indices,
                    mask & !(u32::from(node_index == leaf) << point),
                    &squared_distances,
                );
            }
        }
    }
}
