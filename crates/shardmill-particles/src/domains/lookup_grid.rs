//! A coarse grid of the domains near each cell. It classifies most particles without a tree search.

use shardmill_core::{Result, threads};

use super::domain_map::DomainMap;
use crate::space::{Bounds, Point, map_axes};

pub struct DomainLookupGrid {
    low: Point,
    scale: Point,
    cells_per_axis: usize,
    /// For each cell, with x varying fastest, the minimum and maximum index of the domains near it.
    domain_ranges: Vec<[u32; 2]>,
}

impl DomainLookupGrid {
    /// Builds a grid over `frame`, sized so that building costs little compared with
    /// `particle_count` lookups.
    pub fn new(
        map: &DomainMap,
        frame: &Bounds,
        distance: f64,
        particle_count: u64,
    ) -> Result<Self> {
        let cells_per_axis = ((particle_count as f64 / 256.0).cbrt() as usize).clamp(1, 48);
        let cell_size = frame.extent().map(|extent| extent / cells_per_axis as f64);
        let compute_range = |cell: [usize; 3]| {
            // Cells overlap by more than the rounding error of a lookup.
            let get_corner = |shift: f64| {
                map_axes(|axis| frame.low[axis] + (cell[axis] as f64 + shift) * cell_size[axis])
            };
            let mut range = [u32::MAX, 0];
            map.any_domain_near(
                &Bounds { low: get_corner(-1e-6), high: get_corner(1.0 + 1e-6) },
                distance,
                &mut |domain| {
                    range = [range[0].min(domain), range[1].max(domain)];
                    false
                },
            );
            range
        };
        let rows = threads::map(0..cells_per_axis * cells_per_axis, |row| {
            Ok(Vec::from_iter(
                (0..cells_per_axis)
                    .map(|x| compute_range([x, row % cells_per_axis, row / cells_per_axis])),
            ))
        })?;
        Ok(Self {
            low: frame.low,
            scale: cell_size.map(f64::recip),
            cells_per_axis,
            domain_ranges: rows.concat(),
        })
    }

    /// Returns an inclusive range that contains every domain near the wrapped `point`.
    #[inline]
    pub fn get_domain_range(&self, point: Point) -> [u32; 2] {
        let scaled = map_axes(|axis| (point[axis] - self.low[axis]) * self.scale[axis]);
        if !scaled.iter().all(|value| (0.0..self.cells_per_axis as f64).contains(value)) {
            return [0, u32::MAX];
        }
        let [x, y, z] = map_axes(|axis| scaled[axis] as u32 as usize);
        self.domain_ranges[x + self.cells_per_axis * (y + self.cells_per_axis * z)]
    }
}
