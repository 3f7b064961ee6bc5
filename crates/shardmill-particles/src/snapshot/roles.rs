//! Infers what each particle type represents, from its number, datasets and masses.

use std::collections::BTreeMap;

use shardmill_core::{Result, job};

use super::header::read_setting;
use super::metadata::{Role, Snapshot};
use super::reader::FieldReader;
use crate::hdf5;

/// A zoom run's low-resolution particles are heavier than type 1 by more than this factor.
const MIN_BOUNDARY_MASS_RATIO: f64 = 1.5;

pub(super) fn infer_roles(snapshot: &Snapshot) -> Result<BTreeMap<u8, Role>> {
    let roles =
        snapshot.counts().into_keys().map(|ptype| Ok((ptype, infer_role(snapshot, ptype)?)));
    // `estimate_mean_mass` ignores errors, so a cancellation there must be reported here.
    roles.collect::<Result<_>>().and_then(|roles| job::check_cancelled().map(|()| roles))
}

fn infer_role(snapshot: &Snapshot, ptype: u8) -> Result<Role> {
    let has_field = |field| snapshot.has_field(ptype, field);
    let is_massless = matches!(ptype, 2 | 3) && !has_field("mass") && snapshot.has_field(1, "mass");
    Ok(match ptype {
        _ if !has_field("position") || has_field("TracerID") || is_massless => Role::Tracers,
        0 => Role::Baryons,
        1 => Role::DarkMatter,
        _ if snapshot.convention().is_swift() => match ptype {
            2 => Role::HeavyDarkMatter,
            3..=5 => Role::Baryons,
            6 => Role::Neutrinos,
            // Self-interacting dark matter.
            7 => Role::DarkMatter,
            _ => Role::Other,
        },
        _ if ptype != 4 && is_primary_link_type(snapshot, ptype)? => Role::DarkMatter,
        // The disk, bulge, stars and black holes of an isolated galaxy.
        2..=5 if snapshot.header().cosmological == Some(false) => Role::Baryons,
        2 | 3 if estimate_mass_ratio(snapshot, ptype) > 0.5 => Role::HeavyDarkMatter,
        // Dust, for example.
        3 if is_hydrodynamic(snapshot) => Role::Baryons,
        2 | 3 => Role::Neutrinos,
        _ if is_zoom_boundary(snapshot, ptype) => Role::HeavyDarkMatter,
        4 | 5 => Role::Baryons,
        _ => Role::Other,
    })
}

/// Whether Gadget-4 or AREPO was built to link `ptype` in its own friends-of-friends search.
fn is_primary_link_type(snapshot: &Snapshot, ptype: u8) -> Result<bool> {
    let file = hdf5::open_file(&snapshot.0.files[0])?;
    let mask = read_setting(&file, "Config", "FOF_PRIMARY_LINK_TYPES").unwrap_or(0.0) as u64;
    Ok(mask.unbounded_shr(ptype.into()) & 1 == 1)
}

/// Whether the snapshot has gas or stars.
fn is_hydrodynamic(snapshot: &Snapshot) -> bool {
    snapshot.count(0) > 0
        || snapshot.has_field(4, "birth_time")
        || (snapshot.count(4) > 0 && estimate_mass_ratio(snapshot, 4) <= MIN_BOUNDARY_MASS_RATIO)
}

/// Whether a zoom run uses `ptype`, which is 4 or above, for its low-resolution particles.
fn is_zoom_boundary(snapshot: &Snapshot, ptype: u8) -> bool {
    let has_baryon_fields = snapshot.has_field(ptype, "birth_time")
        || snapshot.fields(ptype).iter().any(|field| field.name.starts_with("BH_"));
    if has_baryon_fields || snapshot.header().cosmological == Some(false) {
        return false;
    }
    // Black holes may outweigh a dark-matter particle, but never half of all dark matter.
    let mass_ratio = estimate_mass_ratio(snapshot, ptype);
    let total_ratio = mass_ratio * snapshot.count(ptype) as f64 / snapshot.count(1) as f64;
    mass_ratio > MIN_BOUNDARY_MASS_RATIO && (total_ratio > 0.5 || !is_hydrodynamic(snapshot))
}

/// The particle mass of `ptype` divided by that of type 1, or 1 if either is unknown.
fn estimate_mass_ratio(snapshot: &Snapshot, ptype: u8) -> f64 {
    let masses = estimate_mean_mass(snapshot, ptype).zip(estimate_mean_mass(snapshot, 1));
    masses.map_or(1.0, |(mass, dark_mass)| mass / dark_mass)
}

/// The mean mass of a few evenly spaced rows. `None` if they cannot be read: that is an error
/// only for a caller that asks for masses.
fn estimate_mean_mass(snapshot: &Snapshot, ptype: u8) -> Option<f64> {
    const INTERVAL_COUNT: u64 = 8;
    let mut reader = FieldReader::new(snapshot, ptype, "mass").ok()?;
    let last_row = snapshot.count(ptype) - 1;
    let mut rows =
        Vec::from_iter((0..=INTERVAL_COUNT).map(|index| index * last_row / INTERVAL_COUNT));
    rows.dedup();
    let masses = reader.read_selected(&rows).ok()?.floats()?;
    Some(masses.iter().sum::<f64>() / masses.len() as f64).filter(|&mass| mass > 0.0)
}
