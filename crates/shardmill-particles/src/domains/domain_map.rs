//! Maps a position to the domain that owns it, and to the domains near it.

use serde::{Deserialize, Serialize};

use super::curve::HilbertPartition;
use super::mesh::{Cell, Mesh};
use crate::space::{Bounds, Point, Space, map_axes};

#[derive(Debug, Serialize, Deserialize)]
pub enum Partition {
    Grid([u32; 3]),
    Curve(HilbertPartition),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct DomainMap {
    pub space: Space,
    pub mesh: Mesh,
    pub partition: Partition,
}

impl DomainMap {
    /// The domain of a wrapped point.
    #[inline]
    pub fn find_owner(&self, point: Point) -> u32 {
        let cell = self.mesh.find_cell(point);
        match &self.partition {
            Partition::Grid([nx, ny, _]) => cell[0] + nx * (cell[1] + ny * cell[2]),
            Partition::Curve(curve) => curve.find_owner(cell),
        }
    }

    /// Whether `predicate` holds for any domain within `distance` of `bounds` along every axis,
    /// including periodic images. It may be called several times for one domain.
    pub fn any_domain_near(
        &self,
        bounds: &Bounds,
        distance: f64,
        predicate: &mut dyn FnMut(u32) -> bool,
    ) -> bool {
        let sides = self.space.sides();
        // The extra term exceeds any rounding error in computing a distance or in wrapping.
        let margin = map_axes(|axis| {
            distance
                + 1e-14
                    * (distance + sides[axis] + bounds.low[axis].abs() + bounds.high[axis].abs())
        });
        let low = map_axes(|axis| bounds.low[axis] - margin[axis]);
        let high = map_axes(|axis| bounds.high[axis] + margin[axis]);
        let mut start = self.space.wrap(low);
        let mut end = self.space.wrap(high);
        let mut wrapping_axes = 0;
        for axis in 0..3 {
            if high[axis] - low[axis] >= 0.999 * self.space.period[axis] {
                start[axis] = f64::MIN;
                end[axis] = f64::MAX;
            }
            wrapping_axes |= u32::from(start[axis] > end[axis]) << axis;
        }
        let start = self.mesh.find_cell(start);
        let end = self.mesh.find_cell(end);
        if wrapping_axes == 0 {
            return self.any_owner_in(start, end, predicate);
        }
        let last_cell = self.mesh.find_cell([f64::MAX; 3]);
        (0..8).filter(|image| image & !wrapping_axes == 0).any(|image| {
            let is_wrapped_part = |axis: usize| image >> axis & 1 == 1;
            let low = map_axes(|axis| if is_wrapped_part(axis) { 0 } else { start[axis] });
            let high = map_axes(|axis| {
                if wrapping_axes >> axis & 1 == 1 && !is_wrapped_part(axis) {
                    last_cell[axis]
                } else {
                    end[axis]
                }
            });
            self.any_owner_in(low, high, predicate)
        })
    }

    /// [`any_domain_near`](Self::any_domain_near) for one wrapped point.
    pub fn any_domain_near_point(
        &self,
        point: Point,
        distance: f64,
        predicate: &mut dyn FnMut(u32) -> bool,
    ) -> bool {
        if distance == 0.0 {
            return predicate(self.find_owner(point));
        }
        self.any_domain_near(&Bounds { low: point, high: point }, distance, predicate)
    }

    fn any_owner_in(&self, low: Cell, high: Cell, predicate: &mut dyn FnMut(u32) -> bool) -> bool {
        let get_range = |axis: usize| low[axis]..=high[axis];
        match &self.partition {
            Partition::Grid([nx, ny, _]) => get_range(2).any(|z| {
                get_range(1).any(|y| get_range(0).any(|x| predicate(x + nx * (y + ny * z))))
            }),
            Partition::Curve(curve) => curve.any_owner_in(low, high, predicate),
        }
    }
}
