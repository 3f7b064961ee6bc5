//! Merges the fragments of all domains into one catalog. Two fragments belong to one group if they
//! have a particle in common, so only particles near a domain boundary are compared.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use shardmill_core::{Communicator, Result, collective, job, wire};

use super::fragments::{BoundaryRow, Fragment};
use super::plan::GroupPlan;
use super::summary::{Group, GroupSummary};

/// Identifies a fragment among those of all domains.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct FragmentId {
    domain: u32,
    index: u32,
}

/// The fragments of all domains of one rank.
#[derive(Default)]
pub struct RankFragments {
    complete: Vec<(FragmentId, Group)>,
    /// Encoded [`GroupSummary`] values.
    partial: Vec<(FragmentId, Vec<u8>)>,
    /// `(global row, fragment)` for each particle that another domain also holds.
    boundary_rows: Vec<(u64, FragmentId)>,
    /// `(domain index, fragment count)` for each domain.
    fragment_counts: Vec<(u32, usize)>,
}

impl RankFragments {
    pub fn add_domain(
        &mut self,
        domain: u32,
        fragments: Vec<Fragment>,
        boundary_rows: Vec<BoundaryRow>,
    ) {
        let make_id = |index| FragmentId { domain, index };
        self.fragment_counts.push((domain, fragments.len()));
        self.boundary_rows.extend(
            boundary_rows.into_iter().map(|row| (row.global_row, make_id(row.fragment_index))),
        );
        for (fragment, index) in fragments.into_iter().zip(0..) {
            match fragment {
                Fragment::Complete(group) => self.complete.push((make_id(index), group)),
                Fragment::Partial(summary) => self.partial.push((make_id(index), summary)),
            }
        }
    }
}

/// Returns the pairs of fragments that have a particle in common, on every rank.
fn find_overlaps(
    boundary_rows: Vec<(u64, FragmentId)>,
    comm: &dyn Communicator,
) -> Result<Vec<[FragmentId; 2]>> {
    let rank_count = comm.part().count();
    // Partitioning by row brings all records of one particle to the same rank.
    let mut messages = vec![Vec::new(); rank_count];
    for (global_row, id) in boundary_rows {
        messages[(global_row % rank_count as u64) as usize].push((global_row, id));
    }
    let mut records = collective::exchange_values(comm, Ok(messages))?.concat();
    records.sort_unstable();
    let mut pairs = Vec::from_iter(
        records.array_windows().filter(|[a, b]| a.0 == b.0).map(|[a, b]| [a.1, b.1]),
    );
    pairs.sort_unstable();
    pairs.dedup();
    // Many ranks may find the same pair, so deduplicate on one rank before sending it to all.
    let mut messages = vec![Vec::new(); rank_count];
    pairs.into_iter().for_each(|pair| messages[pair[0].domain as usize % rank_count].push(pair));
    let mut pairs = collective::exchange_values(comm, Ok(messages))?.concat();
    pairs.sort_unstable();
    pairs.dedup();
    collective::gather_concatenated(comm, Ok(pairs))
}

/// Disjoint sets of fragments. The root of a set is its minimum id, and has no entry in `parents`.
#[derive(Default)]
struct UnionFind {
    parents: BTreeMap<FragmentId, FragmentId>,
}

impl UnionFind {
    fn find_root(&mut self, mut id: FragmentId) -> FragmentId {
        while let Some(&parent) = self.parents.get(&id) {
            let Some(&grandparent) = self.parents.get(&parent) else { return parent };
            self.parents.insert(id, grandparent);
            id = grandparent;
        }
        id
    }

    fn union(&mut self, pair: [FragmentId; 2]) {
        let [a, b] = pair.map(|id| self.find_root(id));
        if a != b {
            self.parents.insert(a.max(b), a.min(b));
        }
    }
}

/// For each of a rank's domains, the catalog index of each fragment's group, or `None` if the group
/// is below `min_size`.
pub type GroupIndices = Vec<Vec<Option<u64>>>;

/// Returns the catalog, which is the same on every rank, and the indices of this rank's fragments.
pub fn merge_fragments(
    fragments: RankFragments,
    plan: &GroupPlan,
    comm: &dyn Communicator,
) -> Result<(Vec<Group>, GroupIndices)> {
    let RankFragments { mut complete, partial, boundary_rows, fragment_counts } = fragments;
    let mut sets = UnionFind::default();
    find_overlaps(boundary_rows, comm)?.into_iter().for_each(|pair| sets.union(pair));

    // The rank that has a group's root fragment merges that group.
    let rank_count = comm.part().count();
    let mut messages = vec![Vec::new(); rank_count];
    for (id, summary) in partial {
        let root = sets.find_root(id);
        messages[root.domain as usize % rank_count].push((root, summary));
    }
    let mut partial =
        Vec::from_iter(collective::exchange_values(comm, Ok(messages))?.into_iter().flatten());
    partial.sort_unstable_by_key(|&(root, _)| root);
    let result = partial.chunk_by(|a, b| a.0 == b.0).try_for_each(|fragments| {
        let mut summary = GroupSummary::new(plan.types.len());
        for (_, fragment) in fragments {
            summary.merge(&wire::decode(fragment)?);
        }
        let group = summary.finish(&plan.space, plan.has_masses);
        complete.extend((group.size >= plan.min_size).then_some((fragments[0].0, group)));
        job::check_cancelled()
    });

    let mut groups = collective::gather_concatenated(comm, result.map(|()| complete))?;
    groups.sort_unstable_by_key(|(_, group)| (Reverse(group.size), group.min_id, group.min_id_row));
    let index_by_root: BTreeMap<_, _> = groups.iter().map(|(root, _)| *root).zip(0..).collect();
    let group_indices = fragment_counts.into_iter().map(|(domain, count)| {
        (0..count as u32)
            .map(|index| index_by_root.get(&sets.find_root(FragmentId { domain, index })).copied())
            .collect()
    });
    let group_indices = group_indices.collect();
    Ok((groups.into_iter().map(|(_, group)| group).collect(), group_indices))
}
