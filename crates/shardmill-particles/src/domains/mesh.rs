//! A uniform mesh over a box. A point outside the box maps to the nearest cell.

use fearless_simd::dispatch;
use serde::{Deserialize, Serialize};
use shardmill_core::simd;

use crate::space::{Bounds, Point, Points, fast_max, fast_min, map_axes, widen_point, with_points};

/// A cell's index along each axis.
pub type Cell = [u32; 3];

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Mesh {
    origin: Point,
    scale: Point,
    cell_counts: Point,
}

/// Converts an integral value below 2^32. Unlike a saturating `as` cast, this vectorizes.
#[inline(always)]
fn to_u32(value: f64) -> u32 {
    (value + (1_u64 << 52) as f64).to_bits() as u32
}

impl Mesh {
    pub fn new(frame: &Bounds, cell_counts: [u64; 3]) -> Self {
        let extent = frame.extent();
        let cell_counts = cell_counts.map(|count| count as f64);
        // Treat a thinner axis as flat: the scale of a fine mesh would overflow.
        let scale = map_axes(|axis| {
            if extent[axis] <= 1e-280 {
                return 0.0;
            }
            // Rounded up, so that a point on a face always belongs to the upper cell.
            let scale = cell_counts[axis] / extent[axis];
            if scale.mul_add(extent[axis], -cell_counts[axis]) < 0.0 {
                scale.next_up()
            } else {
                scale
            }
        });
        Self { origin: frame.low, scale, cell_counts }
    }

    #[inline(always)]
    fn find_float_coordinate(&self, axis: usize, value: f64) -> f64 {
        let scaled = (value - self.origin[axis]) * self.scale[axis];
        fast_min(fast_max(scaled, 0.0), self.cell_counts[axis] - 1.0).floor()
    }

    #[inline(always)]
    pub fn find_coordinate(&self, axis: usize, value: f64) -> u32 {
        // The cast saturates, and rounds down.
        let scaled = (value - self.origin[axis]) * self.scale[axis];
        fast_min(scaled, self.cell_counts[axis] - 1.0) as u32
    }

    #[inline(always)]
    pub fn find_cell(&self, point: Point) -> Cell {
        map_axes(|axis| self.find_coordinate(axis, point[axis]))
    }

    /// Writes each point's linear cell index, with x varying fastest. The mesh must have fewer than
    /// 2^32 cells.
    pub fn compute_cell_indices(&self, points: Points<'_>, indices: &mut Vec<u32>) {
        indices.resize(points.len(), 0);
        let mesh = *self;
        dispatch!(simd::get_level(), _ => with_points!(points, points => {
            for (index, &point) in indices.iter_mut().zip(points) {
                let point = widen_point(point);
                let [x, y, z] = map_axes(|axis| mesh.find_float_coordinate(axis, point[axis]));
                *index = to_u32(x + mesh.cell_counts[0] * (y + mesh.cell_counts[1] * z));
            }
        }));
    }
}

/// Returns the block count along each axis in VELOCIraptor's regular split. Factors of two go to x,
/// y and z in rotation, and x gets the odd factor.
pub fn compute_grid_shape(domain_count: u32) -> [u32; 3] {
    let doublings = domain_count.trailing_zeros().min(domain_count.ilog2().saturating_sub(1));
    let mut shape = [1; 3];
    (0..=doublings as usize).for_each(|halving| shape[halving % 3] *= 2);
    shape[0] = shape[0] * (domain_count >> doublings) / 2;
    shape
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn test_cell_indices_match_scalar_lookup_at_each_simd_level() {
        let mesh = Mesh::new(&Bounds { low: [0.0; 3], high: [7.0, 3.0, 5.0] }, [7, 4, 3]);
        // These include points on cell faces and outside the box.
        let get_point = |index: i32| [1, 3, 7].map(|step| (index * step % 37 - 4) as f32 / 4.0);
        let points = Vec::from_iter((0..101).map(get_point));
        let expected = Vec::from_iter(points.iter().map(|&point| {
            let [x, y, z] = mesh.find_cell(widen_point(point));
            x + 7 * (y + 4 * z)
        }));
        simd::run_at_each_level(|| {
            let mut indices = Vec::new();
            mesh.compute_cell_indices(Points::F32(&points), &mut indices);
            assert_eq!(indices, expected);
        });
    }

    #[test]
    fn test_grid_shape_matches_velociraptor() {
        let expected = [
            [1, 1, 1],
            [2, 1, 1],
            [3, 1, 1],
            [2, 2, 1],
            [3, 2, 1],
            [7, 1, 1],
            [2, 2, 2],
            [3, 2, 2],
            [4, 2, 2],
        ];
        assert_eq!([1, 2, 3, 4, 6, 7, 8, 12, 16].map(compute_grid_shape), expected);
        assert!((1..5000).all(|count| compute_grid_shape(count).iter().product::<u32>() == count));
    }
}
