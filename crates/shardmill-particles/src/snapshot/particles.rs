//! The results of reading particles.

use shardmill_core::Array;

/// Particles of one type, in file order.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Particles {
    /// The requested name and the values of each field.
    pub fields: Vec<(String, Array)>,
}

impl Particles {
    /// The values of the field that was requested as `name`.
    pub fn get(&self, name: &str) -> Option<&Array> {
        self.fields.iter().find(|(field_name, _)| field_name == name).map(|(_, values)| values)
    }
}

/// A subset of one type's particles, such as a domain's, with the row of each.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct IndexedParticles {
    /// The fields, as stored: a ghost from across the periodic boundary is not shifted.
    pub particles: Particles,
    /// Each particle's row among all particles of its type.
    pub rows: Vec<u64>,
    /// Whether each particle is a ghost, which another domain owns.
    pub is_ghost: Vec<bool>,
}

impl IndexedParticles {
    /// Leaves `rows` and `is_ghost` empty, for callers that do not need them.
    pub(crate) fn unindexed(particles: Particles) -> Self {
        Self { particles, rows: Vec::new(), is_ghost: Vec::new() }
    }
}
