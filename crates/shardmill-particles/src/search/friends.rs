//! Friends-of-friends: connected components of the points within a linking length of each other.
//!
//! Each node links its two subtrees internally, and then to each other. A node is *connected* if
//! all its points are in one component. Pairs of connected nodes in the same component are skipped,
//! so a dense cluster takes time proportional to its points, not to its pairs.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use fearless_simd::{Level, Simd, dispatch};
use shardmill_core::{Result, job, memory, simd, threads};

use super::leaf::{Leaf, LeafCache, LeafValues, iter_set_bits, splat};
use super::node::{MAX_LEAF_POINTS, Node};
use super::output::as_atomic_u32;
use super::tree::Tree;
use crate::space::{Points, Space, validate_length};

/// Points per task. Unit tests lower it to reach the parallel path.
const TASK_POINTS: usize = if cfg!(test) { 1 << 8 } else { 1 << 16 };

/// Labels each point with its group. Groups, single points included, are numbered from 0 in the
/// order of their first points.
///
/// Two points link if their squared distance in `f64` is at most `linking_length` squared.
///
/// # Errors
///
/// Fails if `linking_length` is negative or not finite, a point is not finite, there are 2^32 − 1
/// points or more, memory runs out, or the job is cancelled.
pub fn friends_of_friends(
    points: Points<'_>,
    linking_length: f64,
    space: Space,
) -> Result<Vec<i64>> {
    validate_length("linking_length", linking_length)?;
    let leaders = find_leaders(&Tree::new(points, space)?, linking_length)?;
    // A label is the rank of the point's leader among all leaders. For each 32 points, this table
    // has the mask of the leaders and the number of preceding leaders.
    let mut rank_table = memory::allocate_zeroed::<[u32; 2]>(leaders.len().div_ceil(32))?;
    let tasks = rank_table
        .chunks_mut(TASK_POINTS / 32)
        .zip(leaders.chunks(TASK_POINTS))
        .zip((0..).step_by(TASK_POINTS));
    threads::for_each(tasks, |((rank_table, leaders), start): (_, usize)| {
        for ((entry, leaders), first) in
            rank_table.iter_mut().zip(leaders.chunks(32)).zip((start..).step_by(32))
        {
            let leader_mask = leaders
                .iter()
                .enumerate()
                .map(|(bit, &leader)| u32::from(leader == (first + bit) as u32) << bit);
            entry[0] = leader_mask.sum();
        }
        Ok(())
    })?;
    let mut group_count = 0;
    for [leader_mask, preceding_count] in &mut rank_table {
        *preceding_count = group_count;
        group_count += leader_mask.count_ones();
    }
    let mut labels = memory::allocate_zeroed(leaders.len())?;
    threads::for_each(
        labels.chunks_mut(4 * TASK_POINTS).zip(leaders.chunks(4 * TASK_POINTS)),
        |(labels, leaders)| {
            dispatch!(simd::get_level(), _ => for (label, &leader) in labels.iter_mut().zip(leaders) {
                let [leader_mask, preceding_count] = rank_table[leader as usize / 32];
                *label = i64::from(preceding_count + (leader_mask & !(u32::MAX << (leader % 32))).count_ones());
            });
            Ok(())
        },
    )?;
    Ok(labels)
}

/// Returns each point's *leader*: the minimum point index in its group.
pub fn find_leaders(tree: &Tree<'_>, linking_length: f64) -> Result<Vec<u32>> {
    let count = tree.order.len();
    let mut parents = memory::allocate_zeroed(count)?;
    let mut leaders = memory::allocate_zeroed(count)?;
    let linker = Linker {
        tree,
        limit: linking_length * linking_length,
        limits: splat(linking_length * linking_length),
        level: simd::get_level(),
        parents: as_atomic_u32(&mut parents),
        leaf_components: as_atomic_u32(&mut leaders),
        is_connected: tree.nodes.iter().map(|_| AtomicBool::new(false)).collect(),
    };
    linker.link_all()?;
    // `leaf_components` is no longer needed, so its memory is reused for the result.
    threads::for_each((0..count).step_by(TASK_POINTS), |start| {
        for offset in start..count.min(start + TASK_POINTS) {
            memory::prefetch(
                linker.leaf_components,
                tree.order[(offset + 16).min(count - 1)] as usize,
            );
            let leader = tree.order[linker.find_root(offset as u32) as usize];
            linker.leaf_components[tree.order[offset] as usize].store(leader, Relaxed);
        }
        Ok(())
    })?;
    Ok(leaders)
}

struct Linker<'a> {
    tree: &'a Tree<'a>,
    /// The square of the linking length.
    limit: f64,
    limits: LeafValues,
    level: Level,
    /// A lock-free union-find forest over tree offsets. A parent has a lower point index than its
    /// child, so there are no cycles, and even a stale value is an ancestor.
    parents: &'a [AtomicU32],
    /// For each offset, the mask of the points in its component, counting only links within its
    /// leaf.
    leaf_components: &'a [AtomicU32],
    is_connected: Vec<AtomicBool>,
}

struct LinkScratch {
    cache: LeafCache,
    pairs: Vec<[usize; 2]>,
}

impl Linker<'_> {
    fn link_all(&self) -> Result<()> {
        let mut levels = Vec::new();
        let mut subtrees = Vec::new();
        let mut level: Vec<_> = (0..self.tree.nodes.len().min(1)).collect();
        while !level.is_empty() {
            subtrees
                .extend(level.extract_if(.., |node| self.tree.nodes[*node].len() <= TASK_POINTS));
            let next_level = level.iter().flat_map(|&node| self.tree.children(node)).collect();
            levels.push(std::mem::replace(&mut level, next_level));
        }
        job::begin_stage("linking", Some(self.tree.order.len() as u64));
        let create_scratch = || LinkScratch { cache: LeafCache::new(self.tree), pairs: Vec::new() };
        threads::for_each_with(subtrees, create_scratch, |scratch, node| {
            job::report_progress(self.tree.nodes[node].len() as u64);
            self.link_subtree(node, scratch)
        })?;
        for level in levels.into_iter().rev() {
            threads::for_each_with(level, create_scratch, |scratch, node| {
                self.link_children(node, scratch)
            })?;
        }
        Ok(())
    }

    fn link_subtree(&self, node: usize, scratch: &mut LinkScratch) -> Result<()> {
        if self.tree.nodes[node].is_leaf() {
            dispatch!(self.level, simd => self.link_leaf(simd, node, &mut scratch.cache));
            return Ok(());
        }
        for child in self.tree.children(node) {
            self.link_subtree(child, scratch)?;
        }
        self.link_children(node, scratch)
    }

    fn link_children(&self, node: usize, scratch: &mut LinkScratch) -> Result<()> {
        let children = self.tree.children(node);
        dispatch!(self.level, simd => self.link_node_pair(simd, children, scratch))?;
        self.is_connected[node].store(self.are_one_component(children), Relaxed);
        Ok(())
    }

    #[inline(always)]
    fn find_root(&self, mut offset: u32) -> u32 {
        offset = self.parents[offset as usize].load(Relaxed);
        loop {
            let parent = self.parents[offset as usize].load(Relaxed);
            let grandparent = self.parents[parent as usize].load(Relaxed);
            if parent == grandparent {
                return parent;
            }
            self.parents[offset as usize].store(grandparent, Relaxed);
            offset = grandparent;
        }
    }

    #[inline(always)]
    fn union(&self, mut a: u32, mut b: u32) {
        loop {
            a = self.find_root(a);
            b = self.find_root(b);
            if a == b {
                return;
            }
            let is_a_parent = self.tree.order[a as usize] < self.tree.order[b as usize];
            let (parent, child) = if is_a_parent { (a, b) } else { (b, a) };
            if self.parents[child as usize]
                .compare_exchange(child, parent, Relaxed, Relaxed)
                .is_ok()
            {
                return;
            }
        }
    }

    #[inline(always)]
    fn are_one_component(&self, [a, b]: [usize; 2]) -> bool {
        let find_root = |node: usize| self.find_root(self.tree.nodes[node].start);
        self.is_connected[a].load(Relaxed) & self.is_connected[b].load(Relaxed)
            && find_root(a) == find_root(b)
    }

    #[inline(always)]
    fn get_leaf_component(&self, node: &Node, point: usize) -> u32 {
        self.leaf_components[node.start as usize + point].load(Relaxed)
    }

    #[inline(always)]
    fn link_leaf<S: Simd>(&self, simd: S, node_index: usize, cache: &mut LeafCache) {
        let node = &self.tree.nodes[node_index];
        let order = &self.tree.order;
        self.tree.points.prefetch(
            &order[node.end as usize..order.len().min(node.end as usize + MAX_LEAF_POINTS)],
        );
        let leaf = cache.get(self.tree, node_index);
        let wrap = self.tree.find_wrap_period(&node.bounds, &node.bounds);
        let mut unassigned = leaf.point_mask;
        while let Some(first) = iter_set_bits(unassigned).next() {
            let mut group = 1 << first;
            let mut frontier = 1_u32 << first;
            unassigned ^= group;
            while let Some(point) = iter_set_bits(frontier).next().filter(|_| unassigned != 0) {
                let friends = unassigned
                    & leaf.select_near_point(
                        simd,
                        leaf.point(point),
                        wrap,
                        self.limit,
                        &mut splat(0.0),
                    );
                group |= friends;
                frontier = (frontier & (frontier - 1)) | friends;
                unassigned ^= friends;
            }
            let offsets = || iter_set_bits(group).map(|point| node.start as usize + point);
            let leader_key = offsets().fold(u64::MAX, |min, offset| {
                min.min(u64::from(order[offset]) << 32 | offset as u64)
            });
            for offset in offsets() {
                self.parents[offset].store(leader_key as u32, Relaxed);
                self.leaf_components[offset].store(group, Relaxed);
            }
        }
        self.is_connected[node_index]
            .store(self.get_leaf_component(node, 0) == leaf.point_mask, Relaxed);
    }

    #[inline(always)]
    fn link_node_pair<S: Simd>(
        &self,
        simd: S,
        pair: [usize; 2],
        LinkScratch { cache, pairs }: &mut LinkScratch,
    ) -> Result<()> {
        let tree = self.tree;
        let mut step_count = 0_u32;
        pairs.push(pair);
        while let Some([a, b]) = pairs.pop() {
            let first = &tree.nodes[a];
            let second = &tree.nodes[b];
            if tree.squared_box_distance(&first.bounds, &second.bounds) > self.limit
                || self.are_one_component([a, b])
            {
                continue;
            }
            step_count = step_count.wrapping_add(1);
            if step_count.is_multiple_of(1 << 16) {
                job::check_cancelled()?;
            }
            let (small, large) = if first.len() < second.len() { (a, b) } else { (b, a) };
            if tree.nodes[large].is_leaf() {
                self.link_leaves(simd, [first, second], cache.get_pair(tree, a, b));
            } else if !tree.nodes[small].is_leaf() || self.may_link(simd, small, large, cache) {
                pairs.extend(tree.children(large).map(|child| [small, child]));
            }
        }
        Ok(())
    }

    /// Whether `leaf` has a point that is near the node `large` and may not yet be in its
    /// component.
    #[inline(always)]
    fn may_link<S: Simd>(&self, simd: S, leaf: usize, large: usize, cache: &mut LeafCache) -> bool {
        let leaf_node = &self.tree.nodes[leaf];
        let large_node = &self.tree.nodes[large];
        if large_node.len() <= 4 * MAX_LEAF_POINTS {
            return true;
        }
        let wrap = self.tree.find_wrap_period(&leaf_node.bounds, &large_node.bounds);
        let near_mask = cache.get(self.tree, leaf).select_near_box(
            simd,
            &large_node.bounds,
            wrap,
            &self.limits,
            &mut splat(0.0),
        );
        if !self.is_connected[large].load(Relaxed) {
            return near_mask != 0;
        }
        let root = self.find_root(large_node.start);
        iter_set_bits(near_mask).any(|point| self.find_root(leaf_node.start + point as u32) != root)
    }

    #[inline(always)]
    fn link_leaves<S: Simd>(&self, simd: S, [a, b]: [&Node; 2], [first, second]: [&Leaf; 2]) {
        let wrap = self.tree.find_wrap_period(&a.bounds, &b.bounds);
        let mut queries =
            first.select_near_box(simd, &b.bounds, wrap, &self.limits, &mut splat(0.0));
        if queries == 0 {
            return;
        }
        let candidates =
            second.select_near_box(simd, &a.bounds, wrap, &self.limits, &mut splat(0.0));
        while let Some(query) = iter_set_bits(queries).next().filter(|_| candidates != 0) {
            let mut group = queries & self.get_leaf_component(a, query);
            queries ^= group;
            let mut unlinked = candidates;
            while let Some(point) = iter_set_bits(group).next().filter(|_| unlinked != 0) {
                group &= group - 1;
                let friends = second.select_near_point(
                    simd,
                    first.point(point),
                    wrap,
                    self.limit,
                    &mut splat(0.0),
                );
                while let Some(friend) = iter_set_bits(friends & unlinked).next() {
                    self.union(a.start + point as u32, b.start + friend as u32);
                    unlinked &= !self.get_leaf_component(b, friend);
                }
            }
        }
    }
}
