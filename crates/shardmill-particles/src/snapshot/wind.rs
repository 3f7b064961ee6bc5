//! Wind particles of Illustris, IllustrisTNG and Auriga: gas that AREPO stores among the stars.

use shardmill_core::{Array, Error, Result};

use super::gather::gather_rows;
use super::metadata::Snapshot;
use super::particles::IndexedParticles;

/// The dataset that identifies wind particles.
pub const FORMATION_TIME: &str = "GFM_StellarFormationTime";

pub fn is_wind(formation_time: f64) -> bool {
    formation_time <= 0.0
}

impl Snapshot {
    /// Whether rows of `ptype` may be wind particles.
    pub(crate) fn has_wind(&self, ptype: u8) -> bool {
        ptype == 4 && self.has_field(ptype, FORMATION_TIME)
    }
}

/// Removes the last field, which must be [`FORMATION_TIME`], and the wind particles that it identifies.
pub fn remove_wind(mut loaded: IndexedParticles) -> Result<IndexedParticles> {
    let (_, times) = loaded.particles.fields.pop().expect("the caller appends the formation time");
    let times = times.floats().filter(|_| times.shape().len() == 1).ok_or_else(|| {
        Error::data(format!("expected one float per particle in {FORMATION_TIME}, found {times:?}"))
    })?;
    let star_indices = Vec::from_iter((0..times.len()).filter(|&index| !is_wind(times.at(index))));
    for (_, field) in &mut loaded.particles.fields {
        let shape = [&[star_indices.len()], &field.shape()[1..]].concat();
        *field = Array::filled(field.dtype(), &shape, |output| {
            gather_rows(
                field.bytes(),
                times.len(),
                star_indices.iter().copied(),
                field.row_bytes(),
                output,
            );
            Ok(())
        })?;
    }
    loaded.rows =
        star_indices.iter().filter_map(|&index| loaded.rows.get(index).copied()).collect();
    loaded.is_ghost =
        star_indices.iter().filter_map(|&index| loaded.is_ghost.get(index).copied()).collect();
    Ok(loaded)
}
