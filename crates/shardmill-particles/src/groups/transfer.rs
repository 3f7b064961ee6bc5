//! Moves each attached particle to the domain that owns its nearest linking particle.
//!
//! Search radii have no upper bound, so no fixed ghost layer covers them. This pass precedes the
//! linking. It loads only the positions of ghosts, as deep as the distances that actually occur, and
//! sends the few particles whose nearest neighbor is in another domain.

use serde::{Deserialize, Serialize};
use shardmill_core::{Communicator, Result, collective, comm, job, memory};

use super::batch::{TypeBatch, concatenate_positions};
use super::plan::GroupPlan;
use super::summary::Member;
use crate::domains::Domains;
use crate::search::{Tree, find_nearest_within};
use crate::snapshot::Snapshot;
use crate::space::{Point, Points, Space};

/// The depth of the first ghost layer, in linking lengths. It bounds most of Gadget's radii.
const INITIAL_DEPTH: f64 = 8.0;

/// A particle that another domain owns, and the global row of the linking particle that it joins.
#[derive(Serialize, Deserialize)]
pub struct Import {
    pub member: Member,
    pub neighbor_row: u64,
}

/// The particles that enter and leave one domain.
#[derive(Default)]
pub struct DomainTransfers {
    pub imports: Vec<Import>,
    /// Indices into the domain's attached particles, concatenated in the order of their types.
    pub exports: Vec<usize>,
}

/// The transfers of each of this rank's domains, by round. It is collective.
pub fn find_transfers(
    snapshot: &Snapshot,
    plan: &GroupPlan,
    domains: &Domains,
    comm: &dyn Communicator,
) -> Result<Vec<DomainTransfers>> {
    let rank = comm.part().index();
    let rank_count = comm.part().count();
    let mut transfers =
        Vec::from_iter((0..domains.len() / rank_count).map(|_| DomainTransfers::default()));
    for round in 0..transfers.len() {
        let mut messages = Vec::from_iter((0..rank_count).map(|_| Vec::new()));
        for export in find_exports(snapshot, plan, domains, round * rank_count + rank, comm)? {
            transfers[round].exports.push(export.index);
            messages[export.destination % rank_count]
                .push((export.destination / rank_count, export.import));
        }
        for (round, import) in
            collective::exchange_values(comm, Ok(messages))?.into_iter().flatten()
        {
            transfers[round].imports.push(import);
        }
        memory::trim_allocator();
    }
    Ok(transfers)
}

struct Export {
    index: usize,
    destination: usize,
    import: Import,
}

/// The search for the exports of one domain.
struct ExportSearch<'a> {
    space: Space,
    domains: &'a Domains,
    domain_index: usize,
    attached: Vec<TypeBatch>,
    /// For each attached batch, the particles whose nearest neighbor may not have been loaded yet.
    unresolved: Vec<Vec<usize>>,
    exports: Vec<Export>,
}

fn find_exports(
    snapshot: &Snapshot,
    plan: &GroupPlan,
    domains: &Domains,
    domain_index: usize,
    comm: &dyn Communicator,
) -> Result<Vec<Export>> {
    let domain = Some((domains, domain_index));
    let attached = (plan.linking_type_count..plan.selections.len())
        .map(|type_index| TypeBatch::load(snapshot, plan, type_index, domain, 0.0, comm))
        .collect::<Result<Vec<_>>>()?;
    let max_radius = attached.iter().map(|batch| batch.radii.find_max()).fold(0.0, f64::max);
    let gather_max =
        |local| comm::gather(comm, local).map(|maxima| maxima.into_iter().fold(0.0, f64::max));
    let mut depth =
        gather_max(Ok(add_margin(max_radius)))?.min(INITIAL_DEPTH * plan.max_link_distance());
    let unresolved = attached.iter().map(|batch| (0..batch.len()).collect()).collect();
    let mut search = ExportSearch {
        space: plan.space,
        domains,
        domain_index,
        attached,
        unresolved,
        exports: Vec::new(),
    };
    loop {
        let linking = (0..plan.linking_type_count)
            .map(|type_index| {
                TypeBatch::load_positions(snapshot, plan, type_index, domain, depth, comm)
            })
            .collect::<Result<Vec<_>>>()?;
        let required_depth = gather_max(search.resolve_within(&linking, depth))?;
        if required_depth <= depth {
            return Ok(search.exports);
        }
        // The required depth is only an upper bound, and nearer ghosts usually lower it.
        depth = required_depth.min((2.0 * depth).max(required_depth / 16.0));
    }
}

impl ExportSearch<'_> {
    /// Resolves the particles for which `linking`, with ghosts `depth` deep, holds every candidate.
    /// Returns a depth that suffices for the rest, or 0 if none remain.
    fn resolve_within(&mut self, linking: &[TypeBatch], depth: f64) -> Result<f64> {
        let candidates = concatenate_positions(linking)?;
        let candidates = Points::from_array(&candidates)?;
        let tree = Tree::new(candidates, self.space)?;
        let mut required_depth = 0.0_f64;
        let mut first_index = 0;
        for (batch, unresolved) in self.attached.iter().zip(&mut self.unresolved) {
            let points = Points::from_array(&batch.positions)?;
            let indices = std::mem::take(unresolved);
            let positions = memory::map(&indices, |index| self.space.wrap(points.point(index)))?;
            let queries = Tree::new(Points::F64(&positions), self.space)?;
            let get_radius = |query: usize| batch.radii.get(indices[query]);
            let neighbors =
                find_nearest_within(&queries, &tree, batch.radii.find_max(), &get_radius)?;
            for (query, (&index, neighbor)) in indices.iter().zip(neighbors).enumerate() {
                job::check_cancelled_at(query)?;
                let neighbor = (neighbor != u32::MAX).then_some(neighbor as usize);
                let neighbor = neighbor
                    .map(|neighbor| (neighbor, self.space.wrap(candidates.point(neighbor))));
                let distance = neighbor
                    .map(|(_, position)| measure_distance(positions[query], position, &self.space));
                let bound = add_margin(distance.unwrap_or(get_radius(query)));
                if bound > depth
                    && self.domains.is_near_other_domain(positions[query], self.domain_index, bound)
                {
                    required_depth = required_depth.max(bound);
                    unresolved.push(index);
                } else if let Some((neighbor, position)) = neighbor
                    && let Some(neighbor_row) = get_ghost_row(linking, neighbor)
                {
                    self.exports.push(Export {
                        index: first_index + index,
                        destination: self.domains.find_owner(position),
                        import: Import {
                            member: batch.get_member(points, index, &self.space),
                            neighbor_row,
                        },
                    });
                }
            }
            first_index += batch.len();
        }
        Ok(required_depth)
    }
}

/// The global row of the particle at `index` of the concatenated `batches`, if it is a ghost.
fn get_ghost_row(batches: &[TypeBatch], mut index: usize) -> Option<u64> {
    for batch in batches {
        if index < batch.len() {
            return batch.is_ghost[index].then(|| batch.get_global_row(index));
        }
        index -= batch.len();
    }
    None
}

/// Exceeds `distance` by more than any rounding or underflow in computing it.
fn add_margin(distance: f64) -> f64 {
    (distance * 1.000_001).max(1e-150)
}

/// The distance between two wrapped points.
fn measure_distance(a: Point, b: Point, space: &Space) -> f64 {
    let squares = (0..3).map(|axis| {
        let difference = (a[axis] - b[axis]).abs();
        difference.min(space.period[axis] - difference).powi(2)
    });
    squares.sum::<f64>().sqrt()
}
