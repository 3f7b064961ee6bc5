//! k-nearest-neighbor search. All query points of one leaf traverse the tree together.

use bytemuck::Zeroable;
use fearless_simd::{Simd, dispatch};
use shardmill_core::{Error, Result, job, memory, simd, threads};

use super::leaf::{Leaf, LeafCache, iter_set_bits, splat};
use super::node::MAX_LEAF_POINTS;
use super::output::{MaxEdgeBytes, NeighborEdges, build_edges};
use super::tree::Tree;
use crate::space::{Points, Space};

/// `squared_distance_bits << 64 | point_index`, so integer order sorts by distance, then index.
type Candidate = u128;

fn make_candidate(squared_distance: f64, index: u32) -> Candidate {
    Candidate::from(squared_distance.to_bits()) << 64 | Candidate::from(index)
}

fn get_squared_distance(candidate: Candidate) -> f64 {
    f64::from_bits((candidate >> 64) as u64)
}

/// Returns edges to each point from its `k` nearest neighbors, nearest first, or from all other
/// points if there are fewer than `k`. Ties go to the lower index.
///
/// # Errors
///
/// Fails if `k` is 0, a point is not finite, there are 2^32 − 1 points or more, the edges exceed
/// the memory limit, or the job is cancelled.
pub fn knn_edges(points: Points<'_>, k: usize, space: Space) -> Result<NeighborEdges> {
    if k == 0 {
        return Err(Error::usage("k must be at least 1, found 0"));
    }
    let k = k.min(points.len().saturating_sub(1));
    memory::ensure_fits::<MaxEdgeBytes>(k.saturating_mul(points.len()))?;
    let tree = Tree::new(points, space)?;
    build_edges(
        points,
        |point| point * k,
        |output| {
            let prefetch = |point| {
                (0..k.min(32)).step_by(8).for_each(|rank| output.prefetch(point * k + rank))
            };
            search_all(&tree, &tree, k, f64::INFINITY, &prefetch, &|point, nearest| {
                for (edge, &neighbor) in (point * k..).zip(nearest) {
                    output.set(edge, neighbor as u32, get_squared_distance(neighbor));
                }
            })
        },
    )
}

/// Returns the index of each query's nearest point in `tree`, or `u32::MAX` if none is within
/// `get_radius(query)`. No radius may exceed `max_radius`.
#[cfg(feature = "hdf5")]
pub fn find_nearest_within(
    queries: &Tree<'_>,
    tree: &Tree<'_>,
    max_radius: f64,
    get_radius: &(dyn Fn(usize) -> f64 + Sync),
) -> Result<Vec<u32>> {
    let mut neighbors = memory::allocate_zeroed(queries.order.len())?;
    let output = super::output::as_atomic_u32(&mut neighbors);
    search_all(queries, tree, 1, max_radius * max_radius, &|_| {}, &|point, nearest| {
        let radius = get_radius(point);
        let index = if get_squared_distance(nearest[0]) <= radius * radius {
            nearest[0] as u32
        } else {
            u32::MAX
        };
        output[point].store(index, std::sync::atomic::Ordering::Relaxed);
    })?;
    Ok(neighbors)
}

struct KnnSearch<'a> {
    queries: &'a Tree<'a>,
    tree: &'a Tree<'a>,
    k: usize,
    limit: f64,
    query_leaf: Leaf,
    cache: LeafCache,
    stack: Vec<usize>,
    /// `k` candidates for each query point, with the farthest last. Sorted after `search_leaf`.
    best: Vec<Candidate>,
}

/// Calls `emit` with each query's `k` nearest candidates within the squared distance `limit`.
/// `prefetch` is called for a query before its search, so that it can prefetch the output.
fn search_all(
    queries: &Tree<'_>,
    tree: &Tree<'_>,
    k: usize,
    limit: f64,
    prefetch: &(dyn Fn(usize) + Sync),
    emit: &(dyn Fn(usize, &[Candidate]) + Sync),
) -> Result<()> {
    if k == 0 {
        return Ok(());
    }
    job::begin_stage("searching", Some(queries.order.len() as u64));
    let create_search = || KnnSearch {
        queries,
        tree,
        k,
        limit,
        query_leaf: Leaf::zeroed(),
        cache: LeafCache::new(tree),
        stack: Vec::new(),
        best: vec![0; MAX_LEAF_POINTS * k],
    };
    let level = simd::get_level();
    threads::for_each_with(queries.split_leaf_tasks(k / 8), create_search, |search, task| {
        let mut processed_count = 0;
        for leaf in task {
            let points = &queries.order[queries.nodes[leaf].offsets()];
            points.iter().for_each(|&point| prefetch(point as usize));
            dispatch!(level, simd => search.search_leaf(simd, leaf));
            points
                .iter()
                .zip(search.best.chunks(k))
                .for_each(|(&point, best)| emit(point as usize, best));
            processed_count += points.len() as u64;
            job::check_cancelled()?;
        }
        job::report_progress(processed_count);
        Ok(())
    })
    .map(drop)
}

impl KnnSearch<'_> {
    #[inline(always)]
    fn search_leaf<S: Simd>(&mut self, simd: S, leaf: usize) {
        let tree = self.tree;
        let k = self.k;
        let bounds = &self.queries.nodes[leaf].bounds;
        self.query_leaf.load(self.queries, leaf);
        self.best[..self.queries.nodes[leaf].len() * k].fill(make_candidate(self.limit, u32::MAX));
        let mut limits = splat(self.limit);
        let mut squared_distances = splat(0.0);
        // In a self-join, search the query's own leaf first: it gives tight limits for pruning.
        let mut first_leaf = std::ptr::eq(self.queries, tree).then_some(leaf);
        let own_leaf = first_leaf;
        self.stack.extend((!tree.nodes.is_empty()).then_some(0));
        while let Some(node_index) = first_leaf.or_else(|| self.stack.pop()) {
            let is_own_leaf = first_leaf.take().is_some();
            let node = &tree.nodes[node_index];
            let wrap = tree.find_wrap_period(bounds, &node.bounds);
            let near_mask = self.query_leaf.select_near_box(
                simd,
                &node.bounds,
                wrap,
                &limits,
                &mut squared_distances,
            );
            // Coincident points all tie on distance, so only `min_index` can prune their nodes.
            let can_improve = |point: usize| {
                make_candidate(squared_distances.as_flattened()[point], node.min_index)
                    < self.best[(point + 1) * k - 1]
            };
            if (own_leaf == Some(node_index) && !is_own_leaf)
                || !iter_set_bits(near_mask).any(can_improve)
            {
                continue;
            }
            if !node.is_leaf() {
                let [a, b] = tree.children(node_index);
                let get_distance =
                    |child: usize| tree.squared_box_distance(bounds, &tree.nodes[child].bounds);
                self.stack.extend(if get_distance(a) <= get_distance(b) { [b, a] } else { [a, b] });
                continue;
            }
            let leaf_points = self.cache.get(tree, node_index);
            let indices = &tree.order[node.offsets()];
            for point in iter_set_bits(near_mask) {
                let best = &mut self.best[point * k..][..k];
                let limit = &mut limits.as_flattened_mut()[point];
                let neighbors = leaf_points.select_near_point(
                    simd,
                    self.query_leaf.point(point),
                    wrap,
                    *limit,
                    &mut squared_distances,
                );
                for offset in iter_set_bits(neighbors & !(u32::from(is_own_leaf) << point)) {
                    insert_candidate(
                        best,
                        make_candidate(squared_distances.as_flattened()[offset], indices[offset]),
                    );
                }
                *limit = get_squared_distance(best[k - 1]);
            }
        }
        if k > MAX_SORTED_K {
            let neighbors = &mut self.best[..self.queries.nodes[leaf].len() * k];
            neighbors.chunks_mut(k).for_each(<[Candidate]>::sort_unstable);
        }
    }
}

/// Above this `k`, candidates are kept in a heap, because sorted insertion is O(`k`).
const MAX_SORTED_K: usize = 128;

/// Replaces the root of a max-heap that is stored in reverse, with the root last.
#[inline(never)]
fn replace_farthest(heap: &mut [Candidate], candidate: Candidate) {
    let last = heap.len() - 1;
    let mut node = 0;
    while 2 * node < last {
        let mut child = 2 * node + 1;
        child += usize::from(child < last && heap[last - child - 1] > heap[last - child]);
        if heap[last - child] <= candidate {
            break;
        }
        heap[last - node] = heap[last - child];
        node = child;
    }
    heap[last - node] = candidate;
}

#[inline(always)]
fn insert_candidate(best: &mut [Candidate], candidate: Candidate) {
    let mut index = best.len() - 1;
    if candidate >= best[index] {
        return;
    }
    if best.len() > MAX_SORTED_K {
        return replace_farthest(best, candidate);
    }
    while index > 0 && best[index - 1] > candidate {
        best[index] = best[index - 1];
        index -= 1;
    }
    best[index] = candidate;
}
