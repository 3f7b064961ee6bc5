//! Builds the tree by counting sorts, with no comparison sort.
//!
//! Points are sorted into the cells of a cubic grid over their bounding box, in Morton order, and
//! bisecting that order gives the nodes. A cell that still has too many points is sorted again on
//! its own grid, so the tree adapts to any range of densities. The sorts are stable, so the tree
//! does not depend on the thread count.

use std::ops::Range;

use shardmill_core::{Result, job, memory, threads};

use super::node::{MAX_LEAF_POINTS, Node, WrappedPoints};
use crate::space::{Bounds, Point};
use crate::space::{fast_max, fast_min, map_axes};

/// A grid has at most 2^4 cells along each axis.
const MAX_BITS: u32 = 4;
/// Consecutive cells form one task up to this many points, which fit in a core's cache.
const TASK_POINTS: usize = 1 << 13;
/// Larger ranges are sorted by all threads, without copying the points. Unit tests lower the
/// threshold to reach that path.
const MAX_SERIAL_POINTS: usize = if cfg!(test) { 1 << 13 } else { 1 << 17 };

struct MortonGrid {
    low: Point,
    scale: f64,
    /// There are `2^bits` cells along each axis.
    bits: u32,
    point_count: usize,
}

impl MortonGrid {
    fn from_bounds(bounds: &Bounds, count: usize) -> Self {
        let bits = (count / 8).max(2).ilog2().div_ceil(3).min(MAX_BITS);
        let [x, y, z] = bounds.extent();
        let scale = f64::from(1 << bits) / fast_max(x, fast_max(y, z));
        Self {
            low: bounds.low,
            scale: if scale.is_finite() { scale } else { 0.0 },
            bits,
            point_count: count,
        }
    }

    fn cell_count(&self) -> usize {
        1 << (3 * self.bits)
    }

    #[inline(always)]
    fn find_cell(&self, offset: usize, point: Point) -> u16 {
        const INTERLEAVED_BITS: [u16; 16] =
            [0, 1, 8, 9, 64, 65, 72, 73, 512, 513, 520, 521, 576, 577, 584, 585];
        if self.scale == 0.0 {
            // All points coincide, so distribute them over the cells by offset.
            return (offset * self.cell_count() / self.point_count) as u16;
        }
        let last = f64::from((1 << self.bits) - 1);
        let [x, y, z] = map_axes(|axis| {
            // Adding 2^48 puts the integer part in the mantissa, above four fractional bits.
            let scaled = fast_min((point[axis] - self.low[axis]) * self.scale, last);
            INTERLEAVED_BITS[(scaled + (1_u64 << 48) as f64).to_bits() as usize >> 4 & 15]
        });
        x | y << 1 | z << 2
    }
}

/// Appends the nodes for the cells whose offsets are in `starts`. Calls `build_subtree` for each
/// range of cells that has at most `max_points` points, or is a single cell.
fn bisect_cells(
    starts: &[u32],
    max_points: usize,
    nodes: &mut Vec<Node>,
    build_subtree: &mut dyn FnMut(Range<usize>, &mut Vec<Node>),
) {
    let middle = starts.len() / 2;
    let first = starts[0];
    let split = starts[middle];
    let last = starts[starts.len() - 1];
    if (last - first) as usize <= max_points || starts.len() == 2 {
        return build_subtree(first as usize..last as usize, nodes);
    }
    let lower = &starts[..=middle];
    let upper = &starts[middle..];
    if split == first || split == last {
        return bisect_cells(
            if split == first { upper } else { lower },
            max_points,
            nodes,
            build_subtree,
        );
    }
    let parent = nodes.len();
    nodes.push(Node::EMPTY);
    bisect_cells(lower, max_points, nodes, build_subtree);
    let right_index = nodes.len();
    bisect_cells(upper, max_points, nodes, build_subtree);
    let left = nodes[parent + 1];
    let right = nodes[right_index];
    nodes[parent] = Node {
        bounds: left.bounds.union(&right.bounds),
        start: left.start,
        end: right.end,
        right_distance: (right_index - parent) as u32,
        min_index: left.min_index.min(right.min_index),
    };
}

#[derive(Clone, Copy, Default)]
struct SortItem {
    point: Point,
    index: u32,
    cell: u16,
}

/// Sorts `order` into tree order, and returns the nodes.
pub fn build_nodes(
    points: &WrappedPoints<'_>,
    order: &mut [u32],
    bounds: Option<Bounds>,
) -> Result<Vec<Node>> {
    job::begin_stage("indexing", Some(order.len() as u64));
    match order.len() {
        0 => Ok(Vec::new()),
        count if count <= MAX_SERIAL_POINTS.min(4 * TASK_POINTS) => {
            Ok(build_serial(points, order, 0, &mut Vec::new()))
        }
        _ => build_parallel(points, order, 0, bounds),
    }
}

fn build_parallel(
    points: &WrappedPoints<'_>,
    order: &mut [u32],
    start: usize,
    bounds: Option<Bounds>,
) -> Result<Vec<Node>> {
    let task_len = order.len().div_ceil(4 * threads::num_threads()).min(1 << 22);
    let compute_bounds = || {
        let task_bounds = threads::map(order.chunks(task_len), |indices| {
            let mut bounds = Bounds::EMPTY;
            points.gather(indices, |_, point| bounds.include(point));
            Ok(bounds)
        });
        task_bounds.map(|task_bounds| {
            task_bounds.iter().fold(Bounds::EMPTY, |total, bounds| total.union(bounds))
        })
    };
    let grid = MortonGrid::from_bounds(&bounds.map_or_else(compute_bounds, Ok)?, order.len());
    let starts = sort_by_cell(points, order, &grid, task_len)?;

    let mut ranges = Vec::new();
    bisect_cells(&starts, TASK_POINTS, &mut Vec::new(), &mut |range, nodes| {
        ranges.push(range);
        nodes.push(Node::EMPTY);
    });
    let mut subtrees = vec![Vec::new(); ranges.len()];
    let tasks = memory::split_mut(order, ranges.iter().map(Range::len))
        .into_iter()
        .zip(&ranges)
        .zip(&mut subtrees);
    threads::for_each_with(tasks, Vec::new, |items, ((order, range), subtree)| {
        *subtree = match order.len() {
            ..=MAX_SERIAL_POINTS => build_serial(points, order, start + range.start, items),
            _ => build_parallel(points, order, start + range.start, None)?,
        };
        Ok(())
    })?;
    let mut nodes = Vec::new();
    memory::reserve(&mut nodes, subtrees.iter().map(|subtree| subtree.len() + 1).sum())?;
    let mut subtrees = subtrees.into_iter();
    bisect_cells(&starts, TASK_POINTS, &mut nodes, &mut |_, nodes| {
        nodes.extend(subtrees.next().unwrap_or_default())
    });
    Ok(nodes)
}

/// Sorts `order` by cell with `task_len` points per task, and returns each cell's start offset.
fn sort_by_cell(
    points: &WrappedPoints<'_>,
    order: &mut [u32],
    grid: &MortonGrid,
    task_len: usize,
) -> Result<Vec<u32>> {
    let mut cells = memory::allocate_zeroed::<u16>(order.len())?;
    let mut indices = memory::allocate_zeroed(order.len())?;
    let tasks =
        order.chunks(task_len).zip(indices.chunks_mut(task_len)).zip(cells.chunks_mut(task_len));
    let counts = threads::map(tasks.enumerate(), |(task, ((order, indices), cells))| {
        indices.copy_from_slice(order);
        let mut counts = vec![0_u32; grid.cell_count()];
        points.gather(
            order,
            #[inline(always)]
            |offset, point| {
                cells[offset] = grid.find_cell(task * task_len + offset, point);
                counts[usize::from(cells[offset])] += 1;
            },
        );
        Ok(counts)
    })?;
    let mut starts = vec![0];
    let mut writers: Vec<_> =
        counts.iter().map(|_| Vec::with_capacity(grid.cell_count())).collect();
    let mut remaining = order;
    for cell in 0..grid.cell_count() {
        for (writers, counts) in writers.iter_mut().zip(&counts) {
            let cell_output = remaining.split_off_mut(..counts[cell] as usize);
            writers.push(cell_output.expect("each point was counted once").iter_mut());
        }
        starts.push((indices.len() - remaining.len()) as u32);
    }
    let tasks = indices.chunks(task_len).zip(cells.chunks(task_len)).zip(writers);
    threads::for_each(tasks, |((indices, cells), mut writers)| {
        for (&index, &cell) in indices.iter().zip(cells) {
            *writers[usize::from(cell)].next().expect("each point was counted once") = index;
        }
        Ok(())
    })?;
    Ok(starts)
}

/// Builds a subtree from a copy of the points, so that each is fetched from the input only once.
fn build_serial(
    points: &WrappedPoints<'_>,
    order: &mut [u32],
    start: usize,
    items: &mut Vec<SortItem>,
) -> Vec<Node> {
    items.resize(items.len().max(2 * order.len()), SortItem::default());
    let (items, scratch) = items[..2 * order.len()].split_at_mut(order.len());
    points.gather(
        order,
        #[inline(always)]
        |offset, point| items[offset] = SortItem { point, index: order[offset], cell: 0 },
    );
    let mut nodes = Vec::with_capacity(order.len() / 10 + 1);
    sort_items(items, scratch, order, start, &mut nodes);
    job::report_progress(order.len() as u64);
    nodes
}

fn sort_items(
    items: &mut [SortItem],
    scratch: &mut [SortItem],
    order: &mut [u32],
    start: usize,
    nodes: &mut Vec<Node>,
) {
    let mut bounds = Bounds::EMPTY;
    items.iter().for_each(|item| bounds.include(item.point));
    if items.len() <= MAX_LEAF_POINTS {
        order.iter_mut().zip(&*items).for_each(|(index, item)| *index = item.index);
        let min_index = order.iter().copied().fold(u32::MAX, u32::min);
        let end = (start + items.len()) as u32;
        let start = start as u32;
        return nodes.push(Node { bounds, start, end, right_distance: 0, min_index });
    }
    let grid = MortonGrid::from_bounds(&bounds, items.len());
    // Cell `c` is counted at `starts[c + 2]`. The scatter below advances `starts[c + 1]`, which
    // leaves each cell's start offset in `starts[c]`.
    let mut starts = vec![0_u32; grid.cell_count() + 2];
    for (offset, item) in items.iter_mut().enumerate() {
        item.cell = grid.find_cell(offset, item.point);
        starts[usize::from(item.cell) + 2] += 1;
    }
    let mut total = 0;
    for start in &mut starts {
        total += *start;
        *start = total;
    }
    for item in &*items {
        let next = &mut starts[usize::from(item.cell) + 1];
        scratch[*next as usize] = *item;
        *next += 1;
    }
    bisect_cells(&starts[..=grid.cell_count()], MAX_LEAF_POINTS, nodes, &mut |range, nodes| {
        let first = start + range.start;
        sort_items(
            &mut scratch[range.clone()],
            &mut items[range.clone()],
            &mut order[range],
            first,
            nodes,
        );
    });
}
