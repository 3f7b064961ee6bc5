//! Finds the *fragments* of one domain: for each group, the members that this domain counts.
//!
//! A link across a domain boundary is found on both sides, because each has the other's particle as
//! a ghost. An attached particle is counted by the domain that owns its nearest linking particle. If
//! search radii are at most one linking length, attached particles are loaded with a ghost layer of
//! that depth, and linking particles with twice that depth. Otherwise, the attached particles that
//! cross a boundary arrive as [`DomainTransfers`].

use shardmill_core::{Communicator, Result, job, memory, threads, wire};

use super::batch::{DomainIndex, TypeBatch, concatenate_positions};
use super::members::{MemberEntry, make_entry};
use super::plan::GroupPlan;
use super::summary::{Group, GroupSummary};
use super::transfer::{DomainTransfers, Import};
use crate::search::{Tree, find_leaders, find_nearest_within};
use crate::snapshot::Snapshot;
use crate::space::Points;

/// In place of a leader or a fragment index: this domain does not count the particle.
const UNASSIGNED: u32 = u32::MAX;

pub enum Fragment {
    /// The group has no members in other domains.
    Complete(Group),
    /// An encoded [`GroupSummary`]. Most have one or two members, and encoding shrinks them fivefold.
    Partial(Vec<u8>),
}

/// A linking particle that a neighboring domain also holds.
pub struct BoundaryRow {
    pub global_row: u64,
    pub fragment_index: u32,
}

pub struct DomainFragments {
    pub fragments: Vec<Fragment>,
    pub boundary_rows: Vec<BoundaryRow>,
    /// The members, with fragment indices as their group indices.
    pub member_entries: Vec<MemberEntry>,
}

/// The connected components of one domain. Each is identified by its *leader*: the minimum index of
/// its linking particles.
struct Components {
    /// The leader or [`UNASSIGNED`], for each particle of each batch and then for each import.
    leaders: Vec<u32>,
    /// `(global row, leader)` for each linking ghost.
    ghosts: Vec<(u64, u32)>,
}

/// The components that become fragments.
struct FragmentTable {
    /// The fragment index of each leader, and [`UNASSIGNED`] for other linking particles.
    index_by_leader: Vec<u32>,
    /// The member count of each fragment.
    sizes: Vec<usize>,
    /// Whether each fragment is linked to a ghost, and so continues in another domain.
    is_partial: Vec<bool>,
}

/// Loads every searched type of the plan.
pub fn load_batches(
    snapshot: &Snapshot,
    plan: &GroupPlan,
    domain: DomainIndex<'_>,
    comm: &dyn Communicator,
) -> Result<Vec<TypeBatch>> {
    let attached_depth = if plan.needs_transfers() { 0.0 } else { plan.max_link_distance() };
    let load_type = |type_index| {
        let ghost_depth =
            if type_index < plan.linking_type_count { plan.ghost_depth() } else { attached_depth };
        TypeBatch::load(snapshot, plan, type_index, domain, ghost_depth, comm)
    };
    (0..plan.selections.len()).map(load_type).collect()
}

/// Links the linking particles, and gives each attached particle the leader of its nearest one.
fn find_components(
    batches: &[TypeBatch],
    transfers: &DomainTransfers,
    plan: &GroupPlan,
) -> Result<Components> {
    let (linking, attached) = batches.split_at(plan.linking_type_count);
    let positions = concatenate_positions(linking)?;
    let tree = Tree::new(Points::from_array(&positions)?, plan.space)?;
    let mut leaders = find_leaders(&tree, plan.linking_length)?;
    let mut ghosts = Vec::new();
    for (batch, leaders) in
        linking.iter().zip(memory::split_mut(&mut leaders, linking.iter().map(TypeBatch::len)))
    {
        for index in (0..batch.is_ghost.len()).filter(|&index| batch.is_ghost[index]) {
            ghosts.push((
                batch.get_global_row(index),
                std::mem::replace(&mut leaders[index], UNASSIGNED),
            ));
        }
    }
    let linking_count = leaders.len();
    let attached_count: usize = attached.iter().map(TypeBatch::len).sum();
    memory::reserve(&mut leaders, attached_count + transfers.imports.len())?;
    for batch in attached {
        let queries = Tree::new(Points::from_array(&batch.positions)?, plan.space)?;
        for nearest in find_nearest_within(&queries, &tree, batch.radii.find_max(), &|index| {
            batch.radii.get(index)
        })? {
            leaders.push(if nearest == UNASSIGNED {
                UNASSIGNED
            } else {
                leaders[nearest as usize]
            });
        }
    }
    transfers.exports.iter().for_each(|index| leaders[linking_count + index] = UNASSIGNED);
    for import in &transfers.imports {
        let neighbor = find_global_row(linking, import.neighbor_row);
        leaders.push(leaders[neighbor.expect("an import is sent to its neighbor's domain")]);
    }
    Ok(Components { leaders, ghosts })
}

/// The index of `global_row` in the concatenated `batches`.
fn find_global_row(batches: &[TypeBatch], global_row: u64) -> Option<usize> {
    batches.iter().enumerate().find_map(|(batch_index, batch)| {
        let index = batch.find_global_row(global_row)?;
        Some(batches[..batch_index].iter().map(TypeBatch::len).sum::<usize>() + index)
    })
}

/// `[batch index, index within the batch]`. The imports count as one more batch after the last.
type ParticleKey = [u32; 2];

pub fn find_fragments(
    batches: &[TypeBatch],
    transfers: &DomainTransfers,
    plan: &GroupPlan,
    domain: DomainIndex<'_>,
) -> Result<DomainFragments> {
    let components = find_components(batches, transfers, plan)?;
    job::begin_stage("measuring", None);
    let linking_count = batches[..plan.linking_type_count].iter().map(TypeBatch::len).sum();
    let component_sizes = count_members(&components.leaders, linking_count)?;
    let FragmentTable { index_by_leader, sizes, is_partial } =
        select_fragments(component_sizes, &components.ghosts, plan.min_size);
    let find_fragment = |leader: u32| {
        index_by_leader.get(leader as usize).copied().filter(|&index| index != UNASSIGNED)
    };
    let mut boundary_rows =
        Vec::from_iter(components.ghosts.iter().filter_map(|&(global_row, leader)| {
            Some(BoundaryRow { global_row, fragment_index: find_fragment(leader)? })
        }));

    let mut fragment_indices = components.leaders;
    threads::for_each(fragment_indices.chunks_mut(1 << 18), |chunk| {
        chunk.iter_mut().for_each(|value| *value = find_fragment(*value).unwrap_or(UNASSIGNED));
        Ok(())
    })?;
    drop(index_by_leader);
    let batch_lengths = batches.iter().map(TypeBatch::len).chain([transfers.imports.len()]);
    let keys = sort_by_fragment(&fragment_indices, batch_lengths, &sizes)?;
    drop(fragment_indices);

    let mut entries = memory::allocate_zeroed(keys.len())?;
    let mut remaining_keys = &keys[..];
    let tasks =
        sizes.iter().map(|&size| remaining_keys.split_off(..size).expect("each key was counted"));
    let tasks = tasks
        .zip(memory::split_mut(&mut entries, sizes.iter().copied()))
        .zip(is_partial)
        .enumerate();
    let results = threads::map(tasks, |(fragment_index, ((keys, entries), is_partial))| {
        let summary = summarize_fragment(
            batches,
            &transfers.imports,
            plan,
            keys,
            entries,
            fragment_index as u64,
        )?;
        let Some((domains, domain_index)) = domain.filter(|_| is_partial) else {
            return Ok((
                Fragment::Complete(summary.finish(&plan.space, plan.has_masses)),
                Vec::new(),
            ));
        };
        let mut owned_boundary_rows = Vec::new();
        for &[batch_index, index] in
            keys.iter().filter(|key| (key[0] as usize) < plan.linking_type_count)
        {
            let batch = &batches[batch_index as usize];
            let index = index as usize;
            let position = plan.space.wrap(Points::from_array(&batch.positions)?.point(index));
            if domains.is_near_other_domain(position, domain_index, plan.ghost_depth()) {
                owned_boundary_rows.push(BoundaryRow {
                    global_row: batch.get_global_row(index),
                    fragment_index: fragment_index as u32,
                });
            }
        }
        Ok((Fragment::Partial(wire::encode(&summary)?), owned_boundary_rows))
    })?;
    let (fragments, owned_boundary_rows): (_, Vec<_>) = results.into_iter().unzip();
    boundary_rows.extend(owned_boundary_rows.into_iter().flatten());
    Ok(DomainFragments { fragments, boundary_rows, member_entries: entries })
}

/// Returns the member count of each leader's component, and 0 for other linking particles.
fn count_members(leaders: &[u32], linking_count: usize) -> Result<Vec<u32>> {
    let mut sizes = memory::allocate_zeroed::<u32>(linking_count)?;
    for chunk in leaders.chunks(1 << 22) {
        for (index, &leader) in chunk.iter().enumerate() {
            memory::prefetch(&sizes, chunk.get(index + 32).map_or(0, |&next| next as usize));
            if let Some(size) = sizes.get_mut(leader as usize) {
                *size += 1;
            }
        }
        job::check_cancelled()?;
    }
    Ok(sizes)
}

/// Numbers the components that have at least `min_size` members or continue in another domain.
fn select_fragments(
    component_sizes: Vec<u32>,
    ghosts: &[(u64, u32)],
    min_size: u64,
) -> FragmentTable {
    let mut ghost_leaders = Vec::from_iter(ghosts.iter().map(|&(_, leader)| leader));
    ghost_leaders.sort_unstable();
    ghost_leaders.dedup();
    let mut ghost_leaders = ghost_leaders.into_iter().peekable();
    let mut sizes = Vec::new();
    let mut is_partial = Vec::new();
    // Collecting a mapped `Vec` reuses its allocation, so peak memory does not grow.
    let indices = component_sizes.into_iter().enumerate().map(|(leader, size)| {
        let has_ghost = ghost_leaders.next_if_eq(&(leader as u32)).is_some();
        if u64::from(size) >= min_size || (has_ghost && size > 0) {
            sizes.push(size as usize);
            is_partial.push(has_ghost);
            sizes.len() as u32 - 1
        } else {
            UNASSIGNED
        }
    });
    FragmentTable { index_by_leader: indices.collect(), sizes, is_partial }
}

/// A counting sort of the assigned particles by fragment index.
fn sort_by_fragment(
    mut fragment_indices: &[u32],
    batch_lengths: impl Iterator<Item = usize>,
    sizes: &[usize],
) -> Result<Vec<ParticleKey>> {
    let mut keys = memory::allocate_zeroed(sizes.iter().sum())?;
    let slices = memory::split_mut(&mut keys, sizes.iter().copied());
    let mut writers: Vec<_> = slices.into_iter().map(|slice| slice.iter_mut()).collect();
    for (batch_index, len) in batch_lengths.enumerate() {
        let batch_fragments =
            fragment_indices.split_off(..len).expect("there is one index per particle");
        for (index, &fragment) in batch_fragments.iter().enumerate() {
            if let Some(key) = writers.get_mut(fragment as usize).and_then(Iterator::next) {
                *key = [batch_index as u32, index as u32];
            }
            job::check_cancelled_at(index)?;
        }
    }
    Ok(keys)
}

/// Accumulates one fragment's members, and writes an entry for each to `entries`.
fn summarize_fragment(
    batches: &[TypeBatch],
    imports: &[Import],
    plan: &GroupPlan,
    keys: &[ParticleKey],
    entries: &mut [MemberEntry],
    fragment_index: u64,
) -> Result<GroupSummary> {
    const TASK_MEMBERS: usize = 1 << 16;
    let points = batches
        .iter()
        .map(|batch| Points::from_array(&batch.positions))
        .collect::<Result<Vec<_>>>()?;
    let parts = threads::map(
        keys.chunks(TASK_MEMBERS).zip(entries.chunks_mut(TASK_MEMBERS)),
        |(keys, entries)| {
            let mut summary = GroupSummary::new(plan.types.len());
            let mut members = Vec::with_capacity(64);
            // Gathering 64 members before accumulating them lets their cache misses overlap.
            for (keys, entries) in keys.chunks(64).zip(entries.chunks_mut(64)) {
                members.extend(keys.iter().zip(entries).map(|(&[batch_index, index], entry)| {
                    let batch_index = batch_index as usize;
                    let index = index as usize;
                    let member = match batches.get(batch_index) {
                        Some(batch) => batch.get_member(points[batch_index], index, &plan.space),
                        None => imports[index].member,
                    };
                    *entry = make_entry(fragment_index, member.type_index, member.id);
                    member
                }));
                summary.add(members.drain(..), &plan.space);
            }
            Ok(summary)
        },
    )?;
    let total = parts.into_iter().reduce(|mut total, part| {
        total.merge(&part);
        total
    });
    Ok(total.expect("a fragment has a member"))
}
