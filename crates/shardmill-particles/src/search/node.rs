//! The nodes of the search tree, and its view of the points.

use std::ops::Range;

use shardmill_core::memory;

use crate::space::{Bounds, Point, Points, Space, widen_point, with_points};

/// A leaf's points must fit in a `u32` mask.
pub const MAX_LEAF_POINTS: usize = 32;

#[derive(Clone, Copy)]
pub struct Node {
    pub bounds: Bounds,
    /// The range of this node's points in `Tree::order`.
    pub start: u32,
    pub end: u32,
    /// The right child's index minus this node's, or 0 for a leaf. The left child is the next node.
    pub right_distance: u32,
    /// The minimum index of this node's points.
    pub min_index: u32,
}

impl Node {
    pub const EMPTY: Self =
        Self { bounds: Bounds::EMPTY, start: 0, end: 0, right_distance: 0, min_index: u32::MAX };

    #[inline(always)]
    pub fn is_leaf(&self) -> bool {
        self.right_distance == 0
    }

    #[inline(always)]
    pub fn offsets(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        (self.end - self.start) as usize
    }
}

/// Points that are wrapped into the periodic box as they are read.
#[derive(Clone, Copy)]
pub struct WrappedPoints<'a> {
    pub points: Points<'a>,
    pub space: Space,
    /// Whether any point is outside the periodic box.
    pub needs_wrapping: bool,
}

impl WrappedPoints<'_> {
    /// Calls `visit(offset, point)` for each entry of `indices`.
    #[inline(always)]
    pub fn gather(&self, indices: &[u32], mut visit: impl FnMut(usize, Point)) {
        with_points!(self.points, points => {
            for (offset, &index) in indices.iter().enumerate() {
                if let Some(&upcoming) = indices.get(offset + MAX_LEAF_POINTS) {
                    memory::prefetch(points, upcoming as usize);
                }
                let point = widen_point(points[index as usize]);
                visit(offset, if self.needs_wrapping { self.space.wrap(point) } else { point });
            }
        })
    }

    #[inline(always)]
    pub fn prefetch(&self, indices: &[u32]) {
        with_points!(self.points, points => {
            indices.iter().for_each(|&index| memory::prefetch(points, index as usize));
        })
    }
}
