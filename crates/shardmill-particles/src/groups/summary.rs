//! Partial statistics of a group's members. Summaries merge exactly, in any order.

use serde::{Deserialize, Serialize};

use super::exact_sum::ExactSum;
use crate::space::{Point, Space, fast_max, fast_min, map_axes};

/// One row of the catalog.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Group {
    /// The member count.
    pub size: u64,
    /// The total mass, or NaN if the snapshot has no masses.
    pub mass: f64,
    /// The center of mass, computed across the periodic boundary and wrapped into the box.
    pub center: Point,
    /// The mass-weighted mean velocity, or NaN if the snapshot has no velocities.
    pub velocity: Point,
    /// The totals for each of [`Groups::types`](super::Groups::types).
    pub by_type: Vec<TypeTotals>,
    /// The minimum member id.
    pub min_id: u64,
    /// The global row of that member. It breaks ties, because ids may repeat.
    pub(super) min_id_row: u64,
}

/// A group's members of one particle type.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TypeTotals {
    /// The member count.
    pub size: u64,
    /// The total mass, or NaN if the snapshot has no masses.
    pub mass: f64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Member {
    /// An index into `GroupPlan::types`.
    pub type_index: usize,
    pub id: u64,
    /// The particle's row, counted through all searched types in order.
    pub global_row: u64,
    /// Wrapped into the box.
    pub position: Point,
    pub velocity: Point,
    pub mass: f64,
}

/// The members in one quarter of the box along one axis.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Quarter {
    low: f64,
    high: f64,
    mass: ExactSum,
}

impl Default for Quarter {
    fn default() -> Self {
        Self { low: f64::INFINITY, high: f64::NEG_INFINITY, mass: ExactSum::default() }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct GroupSummary {
    /// The member count and mass for each type index.
    by_type: Vec<(u64, ExactSum)>,
    /// The minimum `(id, global_row)`.
    min_member: (u64, u64),
    moment: [ExactSum; 3],
    momentum: [ExactSum; 3],
    /// Indexed by axis, then by quarter. They let `finish` unwrap the center across the periodic
    /// boundary, without all domains agreeing on a reference member first.
    quarters: [[Option<Quarter>; 4]; 3],
}

impl GroupSummary {
    pub fn new(type_count: usize) -> Self {
        Self {
            by_type: vec![Default::default(); type_count],
            min_member: (u64::MAX, u64::MAX),
            moment: Default::default(),
            momentum: Default::default(),
            quarters: [[None; 4]; 3],
        }
    }

    pub fn add(&mut self, members: impl Iterator<Item = Member>, space: &Space) {
        let scale = space.period.map(|period| 4.0 / period);
        // Consecutive members usually have the same type and quarters, so accumulate their mass
        // once.
        let mut run = (0, [0; 3]);
        let mut run_mass = ExactSum::default();
        for member in members {
            let quarters =
                map_axes(|axis| ((member.position[axis] * scale[axis]) as u32).min(3) as usize);
            if (member.type_index, quarters) != run {
                self.add_mass(
                    std::mem::replace(&mut run, (member.type_index, quarters)),
                    std::mem::take(&mut run_mass),
                );
            }
            run_mass.add(member.mass);
            self.by_type[member.type_index].0 += 1;
            self.min_member = self.min_member.min((member.id, member.global_row));
            for (axis, position) in member.position.into_iter().enumerate() {
                self.moment[axis].add(member.mass * position);
                self.momentum[axis].add(member.mass * member.velocity[axis]);
                let quarter = self.quarters[axis][quarters[axis]].get_or_insert_default();
                quarter.low = fast_min(quarter.low, position);
                quarter.high = fast_max(quarter.high, position);
            }
        }
        self.add_mass(run, run_mass);
    }

    fn add_mass(&mut self, (type_index, quarters): (usize, [usize; 3]), mass: ExactSum) {
        self.by_type[type_index].1.merge(mass);
        let occupied = self
            .quarters
            .iter_mut()
            .zip(quarters)
            .filter_map(|(axis_quarters, index)| axis_quarters[index].as_mut());
        occupied.for_each(|quarter| quarter.mass.merge(mass));
    }

    pub fn merge(&mut self, other: &Self) {
        for (total, addend) in self.by_type.iter_mut().zip(&other.by_type) {
            total.0 += addend.0;
            total.1.merge(addend.1);
        }
        self.min_member = self.min_member.min(other.min_member);
        for axis in 0..3 {
            self.moment[axis].merge(other.moment[axis]);
            self.momentum[axis].merge(other.momentum[axis]);
        }
        for (total, addend) in
            self.quarters.iter_mut().flatten().zip(other.quarters.iter().flatten())
        {
            let Some(addend) = addend else { continue };
            let total = total.get_or_insert_default();
            total.low = fast_min(total.low, addend.low);
            total.high = fast_max(total.high, addend.high);
            total.mass.merge(addend.mass);
        }
    }

    /// Returns the mass below the widest gap between occupied quarters. Unwrapping shifts those
    /// members up by one period.
    fn compute_wrapped_mass(&self, axis: usize, period: f64) -> f64 {
        let occupied: Vec<_> = self.quarters[axis].iter().flatten().collect();
        let mut max_gap = occupied[0].low + period - occupied[occupied.len() - 1].high;
        let mut mass_below = ExactSum::default();
        let mut wrapped = 0.0;
        for pair in occupied.windows(2) {
            mass_below.merge(pair[0].mass);
            if pair[1].low - pair[0].high > max_gap {
                max_gap = pair[1].low - pair[0].high;
                wrapped = mass_below.value();
            }
        }
        wrapped
    }

    /// If `has_masses` is false, the members' masses were only weights, and are reported as NaN.
    pub fn finish(&self, space: &Space, has_masses: bool) -> Group {
        let mut mass = ExactSum::default();
        self.by_type.iter().for_each(|&(_, addend)| mass.merge(addend));
        let mass = mass.value();
        let sides = space.sides();
        let moment = |axis: usize| {
            self.moment[axis].value()
                + sides[axis] * self.compute_wrapped_mass(axis, space.period[axis])
        };
        let report_mass = |mass: f64| if has_masses { mass } else { f64::NAN };
        Group {
            size: self.by_type.iter().map(|(size, _)| size).sum(),
            mass: report_mass(mass),
            center: space.wrap(map_axes(|axis| moment(axis) / mass)),
            velocity: self.momentum.map(|momentum| momentum.value() / mass),
            by_type: self
                .by_type
                .iter()
                .map(|(size, mass)| TypeTotals { size: *size, mass: report_mass(mass.value()) })
                .collect(),
            min_id: self.min_member.0,
            min_id_row: self.min_member.1,
        }
    }
}
