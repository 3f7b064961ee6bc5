//! The parameters of a group search, resolved before any domain is loaded.

use shardmill_core::{Communicator, Error, Result, memory};

use super::attach::AttachRule;
use super::options::GroupOptions;
use super::separation::compute_mean_separation;
use crate::snapshot::{ResolvedType, Snapshot};
use crate::space::{Space, validate_length};

#[derive(Debug)]
pub struct GroupPlan {
    pub space: Space,
    /// The linking types, then the attached types. A *type index* is an index into this list.
    pub types: Vec<u8>,
    /// The rows to load, parallel to `types`. It omits the last entry if that is a type 0 that was
    /// added only to count wind particles.
    pub selections: Vec<ResolvedType>,
    pub linking_type_count: usize,
    pub linking_length: f64,
    pub attach_rule: AttachRule,
    pub min_size: u64,
    /// Whether every type has masses. If not, all particles have equal weight.
    pub has_masses: bool,
}

impl GroupPlan {
    pub fn new(
        snapshot: &Snapshot,
        options: &GroupOptions,
        comm: &dyn Communicator,
    ) -> Result<Self> {
        options.exchange.validate()?;
        validate_length("b", options.b)?;
        if let Some(length) = options.attach_length {
            validate_length("attach_length", length)?;
        }
        let linking_types = snapshot.require_types(&options.types)?;
        let linking_length = match options.linking_length {
            Some(length) => length,
            None => {
                options.b
                    * compute_mean_separation(snapshot, &linking_types, options.exchange, comm)?
            }
        };
        validate_length("linking_length", linking_length)?;
        let mut attached_types = snapshot.select_types(&options.attach);
        attached_types.retain(|ptype| !linking_types.contains(ptype));
        let linking =
            linking_types.iter().map(|&ptype| snapshot.resolve_wind(ptype, &options.types));
        let attached =
            attached_types.iter().map(|&ptype| snapshot.resolve_wind(ptype, &options.attach));
        let selections = Vec::from_iter(linking.chain(attached));

        let mut types = Vec::from_iter(selections.iter().map(|selection| selection.ptype));
        let has_masses = types.iter().all(|&ptype| snapshot.has_field(ptype, "mass"));
        let has_wind = selections
            .iter()
            .any(|selection| snapshot.has_wind(selection.ptype) && !selection.excludes_wind);
        if has_wind && !types.contains(&0) {
            types.push(0);
        }
        Ok(Self {
            space: snapshot.header().space,
            types,
            selections,
            linking_type_count: linking_types.len(),
            linking_length,
            attach_rule: AttachRule::select(
                snapshot.convention(),
                linking_length,
                options.attach_length,
            ),
            min_size: options.min_size.max(1),
            has_masses,
        })
    }

    /// The maximum coordinate difference of two linked particles. The lower bound covers
    /// differences whose squares underflow to 0.
    pub fn max_link_distance(&self) -> f64 {
        self.linking_length.max(1e-150)
    }

    /// The depth of the ghost layer for linking particles.
    pub fn ghost_depth(&self) -> f64 {
        let has_attached_ghosts = self.has_attached_types() && !self.needs_transfers();
        self.max_link_distance() * if has_attached_ghosts { 2.000_001 } else { 1.0 }
    }

    /// Whether attached particles can search farther than the linking length.
    pub fn needs_transfers(&self) -> bool {
        self.has_attached_types()
            && !matches!(self.attach_rule, AttachRule::Fixed(radius) if radius <= self.linking_length)
    }

    fn has_attached_types(&self) -> bool {
        self.selections.len() > self.linking_type_count
    }

    /// Returns how many domains each rank must process in sequence to stay within `memory_limit`.
    pub fn count_rounds(
        &self,
        snapshot: &Snapshot,
        memory_limit: Option<usize>,
        rank_count: usize,
    ) -> Result<usize> {
        /// A particle's fields, its entries in the tree and the member list, and ghost overhead.
        const PARTICLE_BYTES: u64 = 150;
        const MIN_MEMORY_LIMIT: usize = 100_000;
        if let Some(limit) = memory_limit.filter(|&limit| limit < MIN_MEMORY_LIMIT) {
            return Err(Error::usage(format!(
                "memory_limit is in bytes and must be at least {MIN_MEMORY_LIMIT}, found {limit}"
            )));
        }
        let core_count = std::thread::available_parallelism().map_or(1, usize::from);
        let limit = memory_limit.unwrap_or(memory::get_limit() / rank_count.min(core_count)) as u64;
        let particle_count: u64 =
            self.selections.iter().map(|selection| snapshot.count(selection.ptype)).sum();
        let max_domain_size = (limit / PARTICLE_BYTES).min(1 << 31);
        Ok(particle_count.div_ceil(rank_count as u64).div_ceil(max_domain_size) as usize)
    }
}
