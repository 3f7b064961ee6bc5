//! Runs a group search: each rank processes its domains in sequence, and all merge the results.

use shardmill_core::{Communicator, Error, Result, collective, comm, memory};

use super::catalog::Groups;
use super::fragments::{find_fragments, load_batches};
use super::members::MemberStore;
use super::merge::{RankFragments, merge_fragments};
use super::options::GroupOptions;
use super::plan::GroupPlan;
use super::transfer::find_transfers;
use crate::domains::{DomainOptions, decompose_with_limit};
use crate::snapshot::{Snapshot, TypeSelector};

/// Finds the friends-of-friends groups of a snapshot.
///
/// It is collective. Each rank of `comm` processes its own domains with their ghosts. All ranks get
/// the table of groups, but member ids stay on the rank that found them.
///
/// # Errors
///
/// Fails if an option is out of range, the snapshot has no linking particles or no mean separation
/// for `b`, a file is corrupt or has changed, memory runs out, or the ranks pass different arguments.
pub fn find_groups(
    snapshot: &Snapshot,
    options: &GroupOptions,
    comm: &dyn Communicator,
) -> Result<Groups> {
    collective::ensure_same_request(
        comm,
        format!("groups of {} with {options:?}", snapshot.describe_identity()),
    )?;
    let plan = GroupPlan::new(snapshot, options, comm)?;
    let rank = comm.part().index();
    let rank_count = comm.part().count();
    let round_count = comm::broadcast_from_root(comm, || {
        plan.count_rounds(snapshot, options.memory_limit, rank_count)
    })?;
    let domain_count = round_count * rank_count;
    let types = plan.selections.iter().map(|selection| TypeSelector::Number(selection.ptype));
    let domain_options = DomainOptions {
        types: types.collect(),
        exchange: options.exchange,
        ..DomainOptions::default()
    };
    let domains = (domain_count > 1)
        .then(|| {
            decompose_with_limit(
                snapshot,
                domain_count,
                &domain_options,
                options.memory_limit,
                comm,
            )
        })
        .transpose()?;

    let members = options.members.then(|| MemberStore::new(round_count > 1));
    let mut members = comm::agree_on_success(comm, members.transpose())?;
    let transfers_by_round = match &domains {
        Some(domains) if plan.needs_transfers() => find_transfers(snapshot, &plan, domains, comm)?,
        _ => Vec::new(),
    };
    let mut transfers_by_round = transfers_by_round.into_iter();
    let mut rank_fragments = RankFragments::default();
    for domain_index in (rank..domain_count).step_by(rank_count) {
        let domain = domains.as_ref().map(|domains| (domains, domain_index));
        let batches = load_batches(snapshot, &plan, domain, comm)?;
        let transfers = transfers_by_round.next().unwrap_or_default();
        let result = find_fragments(&batches, &transfers, &plan, domain).and_then(|output| {
            rank_fragments.add_domain(domain_index as u32, output.fragments, output.boundary_rows);
            members.as_mut().map_or(Ok(()), |members| members.push_run(output.member_entries))
        });
        comm::agree_on_success(comm, result)?;
        if round_count > 1 {
            drop(batches);
            memory::trim_allocator();
        }
    }
    let (table, group_indices) = merge_fragments(rank_fragments, &plan, comm)?;
    if !table.is_empty() && table.iter().all(|group| group.mass == 0.0) {
        return Err(Error::data(
            "every group has a mass of 0: the snapshot's masses were never written",
        ));
    }
    comm::agree_on_success(
        comm,
        members.as_mut().map_or(Ok(()), |members| members.renumber(&group_indices)),
    )?;
    let b = options.linking_length.is_none().then_some(options.b);
    Ok(Groups { snapshot: snapshot.clone(), plan, b, table, members })
}
