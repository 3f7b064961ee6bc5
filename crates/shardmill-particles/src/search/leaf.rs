//! A leaf's points in SIMD layout, and distance tests against them.
//!
//! A leaf is gathered from the input array when a search reaches it, and each thread caches its
//! recent leaves. That needs less memory than a sorted copy of all points, and fits in the CPU
//! cache.

use bytemuck::Zeroable;
use fearless_simd::prelude::*;
use fearless_simd::{Simd, f64x8, mask64x8};

use super::node::MAX_LEAF_POINTS;
use super::tree::Tree;
use crate::space::{Bounds, Point, map_axes};

const LANES: usize = 8;

/// One value for each point of a leaf.
pub type LeafValues = [[f64; LANES]; MAX_LEAF_POINTS / LANES];

/// The indices of the set bits of `mask`, in ascending order.
#[inline(always)]
pub fn iter_set_bits(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        bit
    })
}

#[derive(Clone, Copy, Zeroable)]
pub struct Leaf {
    coordinates: [LeafValues; 3],
    /// A bit for each point.
    pub point_mask: u32,
    vector_count: u32,
    /// The node index plus one, or 0 if no leaf is loaded.
    tag: usize,
}

/// The periods if two boxes may be closer across the periodic boundary, else `None`.
pub type WrapPeriod<'a> = Option<&'a Point>;

impl Tree<'_> {
    #[inline(always)]
    pub(super) fn find_wrap_period(&self, a: &Bounds, b: &Bounds) -> WrapPeriod<'_> {
        let period = &self.points.space.period;
        let [x, y, z] = a.union(b).extent();
        ((x + x > period[0]) | (y + y > period[1]) | (z + z > period[2])).then_some(period)
    }
}

impl Leaf {
    #[inline(always)]
    pub fn load(&mut self, tree: &Tree<'_>, node: usize) {
        if self.tag != node + 1 {
            self.fetch(tree, node);
        }
    }

    fn fetch(&mut self, tree: &Tree<'_>, node: usize) {
        let indices = &tree.order[tree.nodes[node].offsets()];
        tree.points.gather(
            indices,
            #[inline(always)]
            |offset, point| {
                for (values, value) in self.coordinates.iter_mut().zip(point) {
                    values.as_flattened_mut()[offset % MAX_LEAF_POINTS] = value;
                }
            },
        );
        self.point_mask = u32::MAX >> (MAX_LEAF_POINTS - indices.len());
        self.vector_count = indices.len().div_ceil(LANES) as u32;
        self.tag = node + 1;
    }

    #[inline(always)]
    pub fn point(&self, offset: usize) -> Point {
        map_axes(|axis| self.coordinates[axis].as_flattened()[offset % MAX_LEAF_POINTS])
    }

    /// Returns the mask of the points that satisfy `predicate`, which tests one vector of points.
    #[inline(always)]
    fn select<S: Simd>(&self, mut predicate: impl FnMut(usize) -> mask64x8<S>) -> u32 {
        let mut mask = 0;
        for vector in 0..(self.vector_count as usize).min(MAX_LEAF_POINTS / LANES) {
            mask |= (predicate(vector).to_bitmask() as u32) << (vector * LANES);
        }
        mask & self.point_mask
    }

    /// Returns the mask of the points whose squared distance to `point` is at most `limit`. Writes
    /// every point's squared distance to `squared_distances`.
    #[inline(always)]
    pub fn select_near_point<S: Simd>(
        &self,
        simd: S,
        point: Point,
        wrap: WrapPeriod<'_>,
        limit: f64,
        squared_distances: &mut LeafValues,
    ) -> u32 {
        self.select(
            #[inline(always)]
            |vector| {
                let squared_distance = sum_of_squares(
                    #[inline(always)]
                    |axis| {
                        let difference =
                            f64x8::from_slice(simd, &self.coordinates[axis][vector]) - point[axis];
                        let Some(period) = wrap else { return difference };
                        difference.abs().min(f64x8::splat(simd, period[axis]) - difference.abs())
                    },
                );
                squared_distance.store_slice(&mut squared_distances[vector]);
                squared_distance.simd_le(limit)
            },
        )
    }

    /// Returns the mask of the points whose squared distance to `bounds` is at most their entry in
    /// `limits`. Writes every point's squared distance to `squared_distances`.
    #[inline(always)]
    pub fn select_near_box<S: Simd>(
        &self,
        simd: S,
        bounds: &Bounds,
        wrap: WrapPeriod<'_>,
        limits: &LeafValues,
        squared_distances: &mut LeafValues,
    ) -> u32 {
        self.select(
            #[inline(always)]
            |vector| {
                let squared_distance = sum_of_squares(
                    #[inline(always)]
                    |axis| {
                        let values = f64x8::from_slice(simd, &self.coordinates[axis][vector]);
                        let above = values - bounds.high[axis];
                        let below = f64x8::splat(simd, bounds.low[axis]) - values;
                        let Some(period) = wrap else { return above.max(below).max(0.0) };
                        above.max(below).min(above.min(below) + period[axis]).max(0.0)
                    },
                );
                squared_distance.store_slice(&mut squared_distances[vector]);
                squared_distance.simd_le(f64x8::from_slice(simd, &limits[vector]))
            },
        )
    }
}

#[inline(always)]
fn sum_of_squares<S: Simd>(compute_difference: impl Fn(usize) -> f64x8<S>) -> f64x8<S> {
    let x = compute_difference(0);
    let y = compute_difference(1);
    let z = compute_difference(2);
    (x * x + y * y) + z * z
}

/// The same value for every point.
pub fn splat(value: f64) -> LeafValues {
    [[value; LANES]; MAX_LEAF_POINTS / LANES]
}

/// One thread's direct-mapped cache of the leaves of one tree.
pub struct LeafCache {
    entries: Vec<Leaf>,
    /// Holds the second leaf of a pair whose leaves map to the same entry.
    overflow: Leaf,
}

impl LeafCache {
    pub fn new(tree: &Tree<'_>) -> Self {
        let entry_count = tree.nodes.len().next_power_of_two().min(512);
        Self { entries: bytemuck::zeroed_vec(entry_count), overflow: Leaf::zeroed() }
    }

    #[inline(always)]
    fn entry_index(&self, node: usize) -> usize {
        node & (self.entries.len() - 1)
    }

    #[inline(always)]
    pub fn get(&mut self, tree: &Tree<'_>, node: usize) -> &Leaf {
        let entry_index = self.entry_index(node);
        self.entries[entry_index].load(tree, node);
        &self.entries[entry_index]
    }

    #[inline(always)]
    pub fn get_pair(&mut self, tree: &Tree<'_>, a: usize, b: usize) -> [&Leaf; 2] {
        let first = self.entry_index(a);
        let second = self.entry_index(b);
        self.entries[first].load(tree, a);
        if first == second {
            self.overflow.load(tree, b);
            return [&self.entries[first], &self.overflow];
        }
        self.entries[second].load(tree, b);
        [&self.entries[first], &self.entries[second]]
    }
}
