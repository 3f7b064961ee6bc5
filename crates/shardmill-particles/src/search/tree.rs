//! A binary tree of tight bounding boxes. It stores a permutation of the points, not a copy.

use shardmill_core::{Error, Result, memory, threads};

use super::build::build_nodes;
use super::node::{Node, WrappedPoints};
use crate::space::{Bounds, Points, Space, fast_max, fast_min, map_axes, non_finite_error};

pub struct Tree<'a> {
    pub(super) points: WrappedPoints<'a>,
    /// Point indices in tree order. An *offset* is a position in this array.
    pub(super) order: Vec<u32>,
    /// In preorder. Empty if there are no points.
    pub(super) nodes: Vec<Node>,
}

impl<'a> Tree<'a> {
    pub fn new(points: Points<'a>, space: Space) -> Result<Self> {
        const TASK_POINTS: usize = 1 << 18;
        let count = points.len();
        if count >= u32::MAX as usize {
            return Err(Error::TooLarge(format!(
                "one search accepts at most 2^32 - 2 points, found {count}; search one domain at a time"
            )));
        }
        let mut order = memory::allocate_zeroed::<u32>(count)?;
        let task_bounds = threads::map(
            order.chunks_mut(TASK_POINTS).zip((0..).step_by(TASK_POINTS)),
            |(order, start)| {
                order.iter_mut().zip(start as u32..).for_each(|(index, value)| *index = value);
                let task_points = points.slice(start..start + order.len());
                task_points
                    .compute_bounds()
                    .map_err(|index| non_finite_error(start + index, task_points.point(index)))
            },
        )?;
        let bounds = task_bounds.iter().fold(Bounds::EMPTY, |total, bounds| total.union(bounds));
        let points = WrappedPoints { points, space, needs_wrapping: !space.contains(&bounds) };
        let nodes = build_nodes(&points, &mut order, (!points.needs_wrapping).then_some(bounds))?;
        Ok(Self { points, order, nodes })
    }

    #[inline(always)]
    pub(super) fn children(&self, node: usize) -> [usize; 2] {
        [node + 1, node + self.nodes[node].right_distance as usize]
    }

    /// A lower bound on the squared distance between a point in `a` and a point in `b`.
    #[inline(always)]
    pub(super) fn squared_box_distance(&self, a: &Bounds, b: &Bounds) -> f64 {
        let [x, y, z] = map_axes(|axis| {
            let above = a.low[axis] - b.high[axis];
            let below = b.low[axis] - a.high[axis];
            let wrapped = self.points.space.period[axis] + fast_min(above, below);
            fast_max(fast_min(fast_max(above, below), wrapped), 0.0)
        });
        (x * x + y * y) + z * z
    }

    /// Groups the leaves into parallel tasks, which shrink as `cost_per_point` grows.
    pub(super) fn split_leaf_tasks(
        &self,
        cost_per_point: usize,
    ) -> impl Iterator<Item = impl Iterator<Item = usize>> + Send {
        let step = (4096 / cost_per_point.max(1)).max(1);
        (0..self.nodes.len()).step_by(step).map(move |start| {
            (start..self.nodes.len().min(start + step)).filter(|&node| self.nodes[node].is_leaf())
        })
    }
}
