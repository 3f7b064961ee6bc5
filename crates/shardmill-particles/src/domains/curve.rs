//! Domains as ranges of cells along a Hilbert curve.
//!
//! The cells form an octree. Each pass over the particles counts them on a mesh. A cell that
//! contains a domain boundary, and has too many particles to assign to one side, stays *open* and
//! is counted on a finer mesh in the next pass. So memory depends on the domain count, not on the
//! particle count.

use serde::{Deserialize, Serialize};
use shardmill_core::Result;

use super::mesh::Cell;
use crate::space::map_axes;

/// The finest cells are 2^-32 of the box wide.
pub const MAX_DEPTH: u32 = 32;
/// How far a boundary may be from its ideal position, as a fraction of the mean load. A domain has
/// two boundaries, so its load is within 1.8% of the mean.
const TOLERANCE: f64 = 0.009;
/// The maximum bin count of one pass. It is exceeded only to give each open cell at least 8 bins.
const MAX_BINS: u64 = 1 << 22;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum OctreeNode {
    Domain(u32),
    /// The index of the first of eight children.
    Split(u32),
    /// An index into the list of open cells.
    Open(u32),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct HilbertPartition {
    nodes: Vec<OctreeNode>,
}

/// The curve's orientation in a cell: its entry corner, and the axis along which it exits.
#[derive(Clone, Copy, Default)]
struct Orientation {
    entry_corner: u8,
    axis: u8,
}

impl Orientation {
    /// Returns the octant that the curve visits at `step`, and the orientation in that octant.
    fn get_child(self, step: usize) -> (usize, Self) {
        const GRAY: [u8; 8] = [0, 1, 3, 2, 6, 7, 5, 4];
        const ENTRY_CORNERS: [u8; 8] = [0, 0, 0, 3, 3, 6, 6, 5];
        const AXIS: [u8; 8] = [0, 1, 1, 2, 2, 1, 1, 0];
        let rotate_bits = |bits: u8| (bits << (self.axis + 1) | bits >> (2 - self.axis)) & 7;
        let corner = usize::from(rotate_bits(GRAY[step]) ^ self.entry_corner);
        let next = Self {
            entry_corner: self.entry_corner ^ rotate_bits(ENTRY_CORNERS[step]),
            axis: (self.axis + AXIS[step] + 1) % 3,
        };
        // Swap y and z, so that the first boundaries split x and then y, as in the grid method.
        (corner & 1 | (corner & 2) << 1 | (corner & 4) >> 1, next)
    }
}

struct OpenCell {
    /// The cell's bin in the pass that left it open.
    bin: usize,
    /// The number of particles that precede the cell along the curve.
    preceding_count: u64,
    orientation: Orientation,
}

/// One pass: each open cell at depth `level` is counted on a mesh with 2^`bits` cells per axis.
pub struct CountingPass<'a> {
    curve: &'a HilbertPartition,
    pub level: u32,
    bits: u32,
    pub bin_count: usize,
    /// The first pass's `bits`.
    pub first_bits: u32,
    /// Which cells of the first pass stayed open. This quickly rejects most particles.
    pub first_open: &'a [bool],
}

impl CountingPass<'_> {
    /// Returns the bin for a cell of the finest mesh, if it is inside an open cell.
    #[inline]
    pub fn find_bin(&self, cell: Cell) -> Option<u32> {
        let OctreeNode::Open(open_index) = self.curve.find_leaf(cell) else { return None };
        let [x, y, z] = map_axes(|axis| cell[axis] << self.level >> (MAX_DEPTH - self.bits));
        Some(((open_index << self.bits | z) << self.bits | y) << self.bits | x)
    }
}

/// Converts one pass's histograms to octree nodes.
struct CurvePartitioner<'a> {
    nodes: &'a mut Vec<OctreeNode>,
    /// Indexed by type, then by bin. Only the first `balanced_type_count` types affect the
    /// boundaries.
    counts: &'a [Vec<u64>],
    balanced_type_count: usize,
    /// Particle counts, indexed by type, then by domain.
    loads: &'a mut [Vec<u64>],
    total: u64,
    tolerance: u64,
    bits: u32,
    can_refine: bool,
    preceding_count: u64,
    open_cells: Vec<OpenCell>,
}

impl CurvePartitioner<'_> {
    fn find_ideal_domain(&self, curve_offset: u64) -> u32 {
        let domain_count = self.loads[0].len() as u64;
        let scaled = curve_offset.checked_mul(domain_count).map(|scaled| scaled / self.total);
        let divide_u128 = || {
            (u128::from(curve_offset) * u128::from(domain_count) / u128::from(self.total)) as u64
        };
        scaled.unwrap_or_else(divide_u128).min(domain_count - 1) as u32
    }

    /// Returns the node for the cube with 2^`size_log2` bins per axis whose first bin is `corner`.
    fn partition_cube(
        &mut self,
        corner: usize,
        size_log2: u32,
        orientation: Orientation,
    ) -> OctreeNode {
        if size_log2 == 0 {
            return self.assign_bin(corner, orientation);
        }
        // Most cubes contain no boundary, and need no recursion.
        let sums = Vec::from_iter(
            self.counts.iter().map(|counts| self.sum_cube(&counts[corner..], size_log2)),
        );
        let domain = self.find_ideal_domain(self.preceding_count);
        let count = sums[..self.balanced_type_count].iter().sum::<u64>();
        if domain == self.find_ideal_domain(self.preceding_count + count) {
            self.preceding_count += count;
            self.loads.iter_mut().zip(sums).for_each(|(loads, sum)| loads[domain as usize] += sum);
            return OctreeNode::Domain(domain);
        }
        let mut children = [OctreeNode::Domain(0); 8];
        for step in 0..8 {
            let (octant, orientation) = orientation.get_child(step);
            let offset =
                octant & 1 | (octant >> 1 & 1) << self.bits | (octant >> 2) << (2 * self.bits);
            children[octant] = self.partition_cube(
                corner + (offset << (size_log2 - 1)),
                size_log2 - 1,
                orientation,
            );
        }
        if children == [children[0]; 8] {
            return children[0];
        }
        self.nodes.extend(children);
        OctreeNode::Split(self.nodes.len() as u32 - 8)
    }

    fn sum_cube(&self, from_corner: &[u64], size_log2: u32) -> u64 {
        let side = 1 << size_log2;
        let rows =
            (0..side).flat_map(|z| (0..side).map(move |y| (z << self.bits | y) << self.bits));
        rows.map(|start: usize| from_corner[start..][..side].iter().sum::<u64>()).sum()
    }

    fn assign_bin(&mut self, bin: usize, orientation: Orientation) -> OctreeNode {
        let count: u64 =
            self.counts[..self.balanced_type_count].iter().map(|counts| counts[bin]).sum();
        let preceding_count = self.preceding_count;
        self.preceding_count += count;
        if self.can_refine
            && count > 2 * self.tolerance
            && self.find_ideal_domain(preceding_count + self.tolerance)
                != self.find_ideal_domain(self.preceding_count - 1 - self.tolerance)
        {
            self.open_cells.push(OpenCell { bin, preceding_count, orientation });
            return OctreeNode::Open(self.open_cells.len() as u32 - 1);
        }
        let domain = self.find_ideal_domain(preceding_count + count / 2);
        for (loads, counts) in self.loads.iter_mut().zip(self.counts) {
            loads[domain as usize] += counts[bin];
        }
        OctreeNode::Domain(domain)
    }
}

impl HilbertPartition {
    /// Partitions the curve so that the `total` particles of the first `balanced_type_count` types
    /// are evenly distributed. `count_pass` returns one histogram per type. `loads` receives each
    /// type's particle count per domain.
    pub fn balance(
        total: u64,
        balanced_type_count: usize,
        memory_limit: Option<usize>,
        loads: &mut [Vec<u64>],
        mut count_pass: impl FnMut(&CountingPass<'_>) -> Result<Vec<Vec<u64>>>,
    ) -> Result<Self> {
        let tolerance = (TOLERANCE * total as f64 / loads[0].len() as f64) as u64;
        // A bin has 8 bytes, and is copied several times when the ranks' histograms are summed.
        let max_bins =
            memory_limit.map_or(MAX_BINS, |bytes| (bytes as u64 / 64).clamp(1 << 16, MAX_BINS));
        let budget = (max_bins / loads.len() as u64).min(total.saturating_mul(2).max(4096));
        let mut curve = Self { nodes: vec![OctreeNode::Open(0)] };
        let mut open_cells =
            vec![OpenCell { bin: 0, preceding_count: 0, orientation: Orientation::default() }];
        let mut level = 0;
        let mut unvisited_start = 0;
        let mut first_bits = 0;
        let mut first_open = Vec::new();
        while !open_cells.is_empty() {
            // Every particle updates the first pass's histogram, so it should fit in the L2 cache.
            let max_bits = if level == 0 && loads[0].len() <= 256 { 5 } else { 6 };
            let bits = ((budget / open_cells.len() as u64).max(8).ilog2() / 3)
                .min(max_bits)
                .min(MAX_DEPTH - level);
            first_bits = if level == 0 { bits } else { first_bits };
            let bin_count = open_cells.len() << (3 * bits);
            let counts = count_pass(&CountingPass {
                curve: &curve,
                level,
                bits,
                bin_count,
                first_bits,
                first_open: &first_open,
            })?;
            level += bits;
            let node_count = curve.nodes.len();
            let mut partitioner = CurvePartitioner {
                nodes: &mut curve.nodes,
                counts: &counts,
                balanced_type_count,
                loads,
                total,
                tolerance,
                bits,
                can_refine: level < MAX_DEPTH,
                preceding_count: 0,
                open_cells: Vec::new(),
            };
            for index in std::mem::replace(&mut unvisited_start, node_count)..node_count {
                if let OctreeNode::Open(open_index) = partitioner.nodes[index] {
                    let cell = &open_cells[open_index as usize];
                    partitioner.preceding_count = cell.preceding_count;
                    partitioner.nodes[index] = partitioner.partition_cube(
                        (open_index as usize) << (3 * bits),
                        bits,
                        cell.orientation,
                    );
                }
            }
            open_cells = partitioner.open_cells;
            if level == bits {
                first_open = vec![false; bin_count];
                open_cells.iter().for_each(|cell| first_open[cell.bin] = true);
            }
        }
        Ok(curve)
    }

    #[inline(always)]
    fn find_leaf(&self, [x, y, z]: Cell) -> OctreeNode {
        let mut node = self.nodes[0];
        let mut bit = MAX_DEPTH;
        while let OctreeNode::Split(first_child) = node {
            bit -= 1;
            node = self.nodes[(first_child
                + (x >> bit & 1 | (y >> bit & 1) << 1 | (z >> bit & 1) << 2))
                as usize];
        }
        node
    }

    #[inline]
    pub fn find_owner(&self, cell: Cell) -> u32 {
        match self.find_leaf(cell) {
            OctreeNode::Domain(domain) => domain,
            _ => unreachable!("a finished curve has no open cells"),
        }
    }

    /// Whether `predicate` holds for the owner of any cell from `low` to `high`, both included.
    pub fn any_owner_in(
        &self,
        low: Cell,
        high: Cell,
        predicate: &mut dyn FnMut(u32) -> bool,
    ) -> bool {
        self.any_owner_below(self.nodes[0], MAX_DEPTH, low, high, predicate)
    }

    fn any_owner_below(
        &self,
        mut node: OctreeNode,
        mut bit: u32,
        low: Cell,
        high: Cell,
        predicate: &mut dyn FnMut(u32) -> bool,
    ) -> bool {
        while let OctreeNode::Split(first_child) = node {
            bit -= 1;
            let get_octant =
                |[x, y, z]: Cell| x >> bit & 1 | (y >> bit & 1) << 1 | (z >> bit & 1) << 2;
            let low_octant = get_octant(low);
            let high_octant = get_octant(high);
            if low_octant != high_octant {
                return (low_octant..=high_octant)
                    .filter(|octant| {
                        octant & low_octant == low_octant && octant | high_octant == high_octant
                    })
                    .any(|octant| {
                        let middle = map_axes(|axis| (low[axis] >> bit | 1) << bit);
                        let is_upper = |axis: usize| octant >> axis & 1 == 1;
                        let low = map_axes(|axis| {
                            if is_upper(axis) { low[axis].max(middle[axis]) } else { low[axis] }
                        });
                        let high = map_axes(|axis| {
                            if is_upper(axis) {
                                high[axis]
                            } else {
                                high[axis].min(middle[axis] - 1)
                            }
                        });
                        self.any_owner_below(
                            self.nodes[(first_child + octant) as usize],
                            bit,
                            low,
                            high,
                            predicate,
                        )
                    });
            }
            node = self.nodes[(first_child + low_octant) as usize];
        }
        matches!(node, OctreeNode::Domain(domain) if predicate(domain))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn collect_cells(
        corner: [i32; 3],
        side: i32,
        orientation: Orientation,
        cells: &mut Vec<[i32; 3]>,
    ) {
        if side == 1 {
            return cells.push(corner);
        }
        for (octant, orientation) in (0..8).map(|step| orientation.get_child(step)) {
            let corner = map_axes(|axis| corner[axis] + (octant >> axis & 1) as i32 * side / 2);
            collect_cells(corner, side / 2, orientation, cells);
        }
    }

    #[test]
    fn test_consecutive_curve_cells_are_adjacent() {
        let mut cells = Vec::new();
        collect_cells([0; 3], 16, Orientation::default(), &mut cells);
        let manhattan_distance = |pair: &[[i32; 3]]| {
            (0..3).map(|axis| (pair[0][axis] - pair[1][axis]).abs()).sum::<i32>()
        };
        assert!(cells.windows(2).all(|pair| manhattan_distance(pair) == 1));
    }
}
