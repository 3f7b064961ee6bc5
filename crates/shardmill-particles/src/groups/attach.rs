//! The search radius within which an attached particle joins its nearest linking particle.

use shardmill_core::{Error, Result, memory};

use super::fields::to_floats;
use crate::snapshot::{Convention, Particles, Snapshot};

/// The rule that gives each attached particle its search radius.
#[derive(Clone, Copy, Debug)]
pub enum AttachRule {
    /// One radius for all particles. SWIFT uses the linking length.
    Fixed(f64),
    /// The Gadget family's rule, for this linking length: an initial radius doubles until it is at
    /// least 4 linking lengths. It starts at the size of a gas particle, or else at a tenth of the
    /// linking length.
    Doubling(f64),
}

/// The search radii of the particles of one type. A neighbor at exactly the radius counts.
pub enum SearchRadii {
    Uniform(f64),
    PerParticle(Vec<f64>),
}

impl SearchRadii {
    pub fn get(&self, index: usize) -> f64 {
        match self {
            Self::Uniform(radius) => *radius,
            Self::PerParticle(radii) => radii[index],
        }
    }

    pub fn find_max(&self) -> f64 {
        match self {
            Self::Uniform(radius) => *radius,
            Self::PerParticle(radii) => radii.iter().copied().fold(0.0, f64::max),
        }
    }
}

impl AttachRule {
    /// `attach_length` if given, else the rule of the code that wrote the snapshot.
    pub fn select(convention: Convention, linking_length: f64, attach_length: Option<f64>) -> Self {
        match attach_length {
            Some(length) => Self::Fixed(length),
            None if convention.is_swift() => Self::Fixed(linking_length),
            None => Self::Doubling(linking_length),
        }
    }

    /// The fields that [`compute_radii`](Self::compute_radii) needs for `ptype`.
    pub fn list_fields(self, snapshot: &Snapshot, ptype: u8) -> &'static [&'static str] {
        let has_field = |field| snapshot.has_field(ptype, field);
        match self {
            Self::Fixed(_) => &[],
            // GIZMO treats gas like any other type.
            _ if ptype != 0 || snapshot.convention().is_gizmo() => &[],
            _ if has_field("smoothing_length") => &["smoothing_length"],
            // The size of an AREPO cell is the radius of a sphere of its volume.
            _ if snapshot.convention() == Convention::Illustris
                && has_field("density")
                && has_field("mass") =>
            {
                &["density", "mass"]
            }
            _ => &[],
        }
    }

    /// The radii of `particles`, which must include `fields` from [`list_fields`](Self::list_fields).
    pub fn compute_radii(self, particles: &Particles, fields: &[&str]) -> Result<SearchRadii> {
        let linking_length = match self {
            Self::Fixed(radius) => return Ok(SearchRadii::Uniform(radius)),
            Self::Doubling(linking_length) => linking_length,
        };
        let compute_radius = |size: f64| {
            let mut radius =
                if size > 0.0 && size.is_finite() { size } else { 0.1 * linking_length };
            while 0.0 < radius && radius < 4.0 * linking_length {
                radius *= 2.0;
            }
            // These codes exclude a neighbor at exactly the radius.
            radius.next_down().max(0.0)
        };
        let columns = fields.iter().map(|name| {
            to_floats(
                particles
                    .get(name)
                    .ok_or_else(|| Error::usage(format!("{name} was not loaded")))?,
                1,
            )
        });
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let Some(first) = columns.first() else {
            return Ok(SearchRadii::Uniform(compute_radius(0.0)));
        };
        let mut radii = memory::with_capacity(first.len())?;
        radii.extend((0..first.len()).map(|index| match &columns[..] {
            [densities, masses] => {
                let volume = masses.at(index) / densities.at(index);
                compute_radius((0.75 * volume / std::f64::consts::PI).cbrt())
            }
            _ => compute_radius(first.at(index)),
        }));
        Ok(SearchRadii::PerParticle(radii))
    }
}
