//! Computes a decomposition, and answers queries about it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use shardmill_core::{Communicator, Error, Result, collective, memory, threads};

use super::counter::ParticleCounter;
use super::curve::{HilbertPartition, MAX_DEPTH};
use super::domain_map::{DomainMap, Partition};
use super::mesh::{Mesh, compute_grid_shape};
use super::options::{DomainMethod, DomainOptions, ExchangeOptions};
use super::row_bounds::RowBounds;
use crate::snapshot::{Snapshot, TypeSelector};
use crate::space::{Bounds, Point, Points, non_finite_error};

/// The maximum number of domains.
pub const MAX_DOMAINS: usize = 1_000_000;

/// A decomposition of a snapshot's box into domains. It can be serialized.
#[derive(Debug, Serialize, Deserialize)]
pub struct Domains {
    pub(super) snapshot: Snapshot,
    pub(super) frame: Bounds,
    pub(super) map: DomainMap,
    pub(super) exchange: ExchangeOptions,
    balanced_types: Vec<u8>,
    counts_by_type: BTreeMap<u8, Vec<u64>>,
    pub(super) row_bounds: BTreeMap<u8, RowBounds>,
}

/// Splits the box into `domain_count` domains. It is collective: the ranks of `comm` each read part
/// of the rows, and all get the result.
///
/// # Errors
///
/// Fails if `domain_count` is not in 1..=[`MAX_DOMAINS`], an option is out of range, the snapshot
/// has none of the selected types, a file is corrupt or has changed, or the ranks pass different
/// arguments.
pub fn decompose(
    snapshot: &Snapshot,
    domain_count: usize,
    options: &DomainOptions,
    comm: &dyn Communicator,
) -> Result<Domains> {
    decompose_with_limit(snapshot, domain_count, options, None, comm)
}

/// Like [`decompose`], but uses more and coarser passes if the histograms would exceed
/// `memory_limit`.
pub(crate) fn decompose_with_limit(
    snapshot: &Snapshot,
    domain_count: usize,
    options: &DomainOptions,
    memory_limit: Option<usize>,
    comm: &dyn Communicator,
) -> Result<Domains> {
    collective::ensure_same_request(
        comm,
        format!("{domain_count} domains of {} with {options:?}", snapshot.describe_identity()),
    )?;
    if !(1..=MAX_DOMAINS).contains(&domain_count) {
        return Err(Error::usage(format!(
            "the domain count must be from 1 to {MAX_DOMAINS}, found {domain_count}"
        )));
    }
    options.exchange.validate()?;
    let mut balanced_types = snapshot.require_types(&options.types)?;
    let mut separate_types =
        if options.baryons { snapshot.select_types(&[TypeSelector::Baryons]) } else { Vec::new() };
    if balanced_types.iter().all(|ptype| separate_types.contains(ptype)) {
        separate_types.retain(|ptype| !balanced_types.contains(ptype));
    }
    balanced_types.retain(|ptype| !separate_types.contains(ptype));
    let types = [&balanced_types[..], &separate_types].concat();

    let mut counter = ParticleCounter::new(snapshot, options.exchange, comm);
    let frame = counter.compute_frame(&balanced_types)?;
    let mut loads = vec![vec![0; domain_count]; types.len()];
    let (mesh, partition) = if options.method == DomainMethod::Grid {
        let shape = compute_grid_shape(domain_count as u32);
        let mesh = Mesh::new(&frame, shape.map(u64::from));
        for (loads, &ptype) in loads.iter_mut().zip(&types) {
            *loads = counter.count_particles(ptype, domain_count, &|points, bins| {
                mesh.compute_cell_indices(points, bins)
            })?;
        }
        (mesh, Partition::Grid(shape))
    } else {
        let finest_mesh = Mesh::new(&frame, [1 << MAX_DEPTH; 3]);
        let particle_count = balanced_types.iter().map(|&ptype| snapshot.count(ptype)).sum();
        let curve = HilbertPartition::balance(
            particle_count,
            balanced_types.len(),
            memory_limit,
            &mut loads,
            |pass| {
                let first_mesh = Mesh::new(&frame, [1 << pass.first_bits; 3]);
                let classify = |points: Points<'_>, bins: &mut Vec<u32>| {
                    first_mesh.compute_cell_indices(points, bins);
                    if pass.level > 0 {
                        let open_points = bins
                            .iter()
                            .enumerate()
                            .filter(|&(_, &cell)| pass.first_open[cell as usize]);
                        *bins = open_points
                            .filter_map(|(index, _)| {
                                pass.find_bin(finest_mesh.find_cell(points.point(index)))
                            })
                            .collect();
                    }
                };
                types
                    .iter()
                    .map(|&ptype| counter.count_particles(ptype, pass.bin_count, &classify))
                    .collect()
            },
        )?;
        (finest_mesh, Partition::Curve(curve))
    };
    Ok(Domains {
        snapshot: snapshot.clone(),
        frame,
        map: DomainMap { space: snapshot.header().space, mesh, partition },
        exchange: options.exchange,
        balanced_types,
        counts_by_type: types.into_iter().zip(loads).collect(),
        row_bounds: counter.row_bounds,
    })
}

impl Domains {
    /// The decomposed snapshot.
    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    /// The number of domains.
    #[expect(clippy::len_without_is_empty, reason = "there is always a domain")]
    pub fn len(&self) -> usize {
        self.counts_by_type[&self.balanced_types[0]].len()
    }

    /// How the box was split.
    pub fn method(&self) -> DomainMethod {
        if self.grid().is_some() { DomainMethod::Grid } else { DomainMethod::Curve }
    }

    /// The block count along each axis, for a grid. Domain indices vary fastest in x.
    pub fn grid(&self) -> Option<[u32; 3]> {
        if let Partition::Grid(shape) = self.map.partition { Some(shape) } else { None }
    }

    /// The periodic box or, along an open axis, the extent of the particles.
    pub fn frame(&self) -> Bounds {
        self.frame
    }

    /// The balanced types, which [`counts`](Self::counts) sums over.
    pub fn types(&self) -> &[u8] {
        &self.balanced_types
    }

    /// The particle count of each domain, excluding separately counted baryons.
    pub fn counts(&self) -> Vec<u64> {
        let sum_types = |domain: usize| {
            self.balanced_types.iter().map(|ptype| self.counts_by_type[ptype][domain]).sum()
        };
        (0..self.len()).map(sum_types).collect()
    }

    /// The particle count of each domain, for every type that was counted.
    pub fn counts_by_type(&self) -> &BTreeMap<u8, Vec<u64>> {
        &self.counts_by_type
    }

    /// The maximum of [`counts`](Self::counts) divided by their mean.
    pub fn imbalance(&self) -> f64 {
        let counts = self.counts();
        let max_count = counts.iter().max().copied().unwrap_or(0);
        max_count as f64 * counts.len() as f64 / counts.iter().sum::<u64>() as f64
    }

    /// Returns the domain of each position, after wrapping it into the box.
    ///
    /// # Errors
    ///
    /// Fails if a position is not finite, or the result exceeds the memory limit.
    pub fn find_owners(&self, positions: Points<'_>) -> Result<Vec<i64>> {
        const TASK_POINTS: usize = 1 << 16;
        let mut owners = memory::allocate_zeroed(positions.len())?;
        threads::for_each(
            owners.chunks_mut(TASK_POINTS).zip((0..).step_by(TASK_POINTS)),
            |(owners, start)| {
                let points = positions.slice(start..start + owners.len());
                points
                    .compute_bounds()
                    .map_err(|index| non_finite_error(start + index, points.point(index)))?;
                for (index, owner) in owners.iter_mut().enumerate() {
                    *owner = self.map.find_owner(self.map.space.wrap(points.point(index))).into();
                }
                Ok(())
            },
        )?;
        Ok(owners)
    }

    /// The domain of a wrapped point.
    pub(crate) fn find_owner(&self, point: Point) -> usize {
        self.map.find_owner(point) as usize
    }

    /// Whether a domain other than `domain_index` is within `distance` of the wrapped `point`.
    pub(crate) fn is_near_other_domain(
        &self,
        point: Point,
        domain_index: usize,
        distance: f64,
    ) -> bool {
        self.map
            .any_domain_near_point(point, distance, &mut |domain| domain as usize != domain_index)
    }

    /// Returns a 2-D histogram of the particles over the [`frame`](Self::frame), projected along z,
    /// with x varying fastest. It reads the positions again, and is collective.
    ///
    /// # Errors
    ///
    /// Fails if a file is corrupt or has changed.
    pub fn compute_projection(
        &self,
        pixels: [u16; 2],
        comm: &dyn Communicator,
    ) -> Result<Vec<u64>> {
        let [width, height] = pixels.map(|count| u64::from(count.max(1)));
        let mesh = Mesh::new(&self.frame, [width, height, 1]);
        let mut counter = ParticleCounter::new(&self.snapshot, self.exchange, comm);
        let mut image = memory::allocate_zeroed((width * height) as usize)?;
        for &ptype in &self.balanced_types {
            let counts = counter.count_particles(ptype, image.len(), &|points, bins| {
                mesh.compute_cell_indices(points, bins)
            })?;
            image.iter_mut().zip(counts).for_each(|(pixel, count)| *pixel += count);
        }
        Ok(image)
    }
}
