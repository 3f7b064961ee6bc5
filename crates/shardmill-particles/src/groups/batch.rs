//! The particles of one type that a domain has loaded.

use shardmill_core::{Array, Communicator, DType, Floats, Ids, Result, comm, memory};

use super::attach::SearchRadii;
use super::fields::{to_floats, to_ids};
use super::plan::GroupPlan;
use super::summary::Member;
use crate::domains::Domains;
use crate::snapshot::{FORMATION_TIME, IndexedParticles, Snapshot, is_wind, remove_wind};
use crate::space::{Points, Space, map_axes};

/// A decomposition and the index of one of its domains. `None` means the full snapshot.
pub type DomainIndex<'a> = Option<(&'a Domains, usize)>;

pub struct TypeBatch {
    /// The index of the type in `GroupPlan::types`.
    type_index: usize,
    /// The global row of this type's first particle, counting through all searched types.
    first_global_row: u64,
    pub positions: Array,
    velocities: Option<Floats>,
    masses: Masses,
    ids: Option<Ids>,
    /// The formation times that identify wind particles, and the type index of gas.
    wind: Option<(Floats, usize)>,
    /// Used only if the type is attached.
    pub radii: SearchRadii,
    /// Each particle's row within its type. Empty if the batch has all rows.
    rows: Vec<u64>,
    /// Empty if the domain is the full snapshot.
    pub is_ghost: Vec<bool>,
}

enum Masses {
    Uniform(f64),
    /// Stored masses, and the factor that undoes subsampling.
    PerParticle(Floats, f64),
}

impl TypeBatch {
    /// Loads one type of the plan with a ghost layer, and every field that a [`Member`] needs.
    pub fn load(
        snapshot: &Snapshot,
        plan: &GroupPlan,
        type_index: usize,
        domain: DomainIndex<'_>,
        ghost_depth: f64,
        comm: &dyn Communicator,
    ) -> Result<Self> {
        let ptype = plan.types[type_index];
        let common_mass =
            if plan.has_masses { snapshot.header().get_table_mass(ptype) } else { Some(1.0) };
        let is_attached = type_index >= plan.linking_type_count;
        let radius_fields =
            if is_attached { plan.attach_rule.list_fields(snapshot, ptype) } else { &[] };
        let gas_index =
            plan.types.iter().position(|&ptype| ptype == 0).filter(|_| snapshot.has_wind(ptype));
        let mut fields = vec!["position"];
        fields
            .extend(["velocity", "id"].into_iter().filter(|name| snapshot.has_field(ptype, name)));
        fields
            .extend((common_mass.is_none() && !radius_fields.contains(&"mass")).then_some("mass"));
        fields.extend(radius_fields);
        fields.extend(gas_index.map(|_| FORMATION_TIME));
        let loaded = load_fields(snapshot, plan, type_index, &fields, domain, ghost_depth, comm)?;

        // Every rank sees the same types and shapes, so these fail on all or on none.
        let particles = &loaded.particles;
        let get_floats = |name, component_count| {
            particles.get(name).map(|field| to_floats(field, component_count)).transpose()
        };
        let weight = snapshot.header().get_sample_weight(ptype)?;
        let masses = match get_floats("mass", 1)?.filter(|_| common_mass.is_none()) {
            Some(masses) => Masses::PerParticle(masses, weight),
            None => Masses::Uniform(common_mass.unwrap_or(1.0) * weight),
        };
        Ok(Self {
            velocities: get_floats("velocity", 3)?,
            masses,
            ids: particles.get("id").map(to_ids).transpose()?,
            wind: get_floats(FORMATION_TIME, 1)?.zip(gas_index),
            radii: comm::agree_on_success(
                comm,
                plan.attach_rule.compute_radii(particles, radius_fields),
            )?,
            ..Self::from_positions(snapshot, plan, type_index, loaded)
        })
    }

    /// Like [`load`](Self::load), but only for searching among the positions.
    pub fn load_positions(
        snapshot: &Snapshot,
        plan: &GroupPlan,
        type_index: usize,
        domain: DomainIndex<'_>,
        ghost_depth: f64,
        comm: &dyn Communicator,
    ) -> Result<Self> {
        let loaded =
            load_fields(snapshot, plan, type_index, &["position"], domain, ghost_depth, comm)?;
        Ok(Self::from_positions(snapshot, plan, type_index, loaded))
    }

    fn from_positions(
        snapshot: &Snapshot,
        plan: &GroupPlan,
        type_index: usize,
        mut loaded: IndexedParticles,
    ) -> Self {
        Self {
            type_index,
            first_global_row: plan.types[..type_index]
                .iter()
                .map(|&ptype| snapshot.count(ptype))
                .sum(),
            positions: loaded.particles.fields.swap_remove(0).1,
            velocities: None,
            masses: Masses::Uniform(1.0),
            ids: None,
            wind: None,
            radii: SearchRadii::Uniform(0.0),
            rows: loaded.rows,
            is_ghost: loaded.is_ghost,
        }
    }

    pub fn len(&self) -> usize {
        self.positions.shape()[0]
    }

    #[inline(always)]
    pub fn get_global_row(&self, index: usize) -> u64 {
        self.first_global_row + self.rows.get(index).copied().unwrap_or(index as u64)
    }

    /// The index of `global_row` in a batch that was loaded for a domain.
    pub fn find_global_row(&self, global_row: u64) -> Option<usize> {
        self.rows.binary_search(&global_row.checked_sub(self.first_global_row)?).ok()
    }

    /// `points` must be this batch's positions.
    #[inline(always)]
    pub fn get_member(&self, points: Points<'_>, index: usize, space: &Space) -> Member {
        let global_row = self.get_global_row(index);
        let velocities = self.velocities.as_ref();
        Member {
            type_index: match &self.wind {
                Some((times, gas_index)) if is_wind(times.at(index)) => *gas_index,
                _ => self.type_index,
            },
            id: match &self.ids {
                Some(Ids::I32(ids)) => u64::from(ids[index] as u32),
                Some(Ids::I64(ids)) => ids[index] as u64,
                None => global_row - self.first_global_row,
            },
            global_row,
            position: space.wrap(points.point(index)),
            velocity: map_axes(|axis| {
                velocities.map_or(f64::NAN, |values| values.at(3 * index + axis))
            }),
            mass: match &self.masses {
                Masses::Uniform(mass) => *mass,
                Masses::PerParticle(masses, weight) => masses.at(index) * weight,
            },
        }
    }
}

fn load_fields(
    snapshot: &Snapshot,
    plan: &GroupPlan,
    type_index: usize,
    fields: &[&str],
    domain: DomainIndex<'_>,
    ghost_depth: f64,
    comm: &dyn Communicator,
) -> Result<IndexedParticles> {
    let selection = plan.selections[type_index];
    if let Some((domains, index)) = domain {
        return domains.load(index, selection, fields, ghost_depth, comm);
    }
    if !selection.excludes_wind {
        let particles = snapshot.read_for_search(selection, fields)?;
        return Ok(IndexedParticles::unindexed(particles));
    }
    // Filtering here keeps the row numbers, which replace missing ids.
    let particles =
        snapshot.read_for_search(selection.ptype, &[fields, &[FORMATION_TIME]].concat())?;
    let rows = (0..snapshot.count(selection.ptype)).collect();
    remove_wind(IndexedParticles { particles, rows, is_ghost: Vec::new() })
}

/// The batches' positions as one array, in the widest of their precisions.
pub fn concatenate_positions(batches: &[TypeBatch]) -> Result<Array> {
    if let [batch] = batches {
        return Ok(batch.positions.clone());
    }
    let is_f32 = batches.iter().all(|batch| batch.positions.dtype() == DType::F32);
    let dtype = if is_f32 { DType::F32 } else { DType::F64 };
    Array::filled(dtype, &[batches.iter().map(TypeBatch::len).sum(), 3], |bytes| {
        let lengths = batches.iter().map(|batch| 3 * dtype.size() * batch.len());
        for (batch, output) in batches.iter().zip(memory::split_mut(bytes, lengths)) {
            match Points::from_array(&batch.positions)? {
                Points::F32(points) if !is_f32 && !points.is_empty() => {
                    let pairs = bytemuck::cast_slice_mut::<_, f64>(output)
                        .iter_mut()
                        .zip(points.as_flattened());
                    pairs.for_each(|(widened, &value)| *widened = value.into());
                }
                _ => output.copy_from_slice(batch.positions.bytes()),
            }
        }
        Ok(())
    })
}
