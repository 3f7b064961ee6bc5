//! Loads a domain's particles. A single process reads them directly. Under MPI, each rank reads a
//! range of rows, and the ranks exchange the particles.

use std::ops::Range;

use shardmill_core::{Array, Communicator, Error, Result, collective, comm, job, memory, threads};

use super::decompose::Domains;
use super::lookup_grid::DomainLookupGrid;
use crate::snapshot::{
    FORMATION_TIME, FieldReader, IndexedParticles, ParticleReader, Particles, ResolvedType,
    gather_rows, remove_wind,
};
use crate::space::{Points, validate_length};

/// A message has one tag per particle, `row << 1 | is_ghost`, followed by each field's values.
const TAG_BYTES: usize = size_of::<u64>();

impl Domains {
    /// Reads the particles of `domain`, and as ghosts those within `ghost_depth` of it along every
    /// axis. They are in file order.
    ///
    /// It is collective, and each rank of `comm` may request a different domain.
    ///
    /// # Errors
    ///
    /// Fails if `domain` or `ghost_depth` is out of range, the type or a field does not exist, a
    /// file is corrupt or has changed, memory runs out, or the ranks differ in an argument other
    /// than `domain`.
    pub fn load(
        &self,
        domain: usize,
        ptype: impl Into<ResolvedType>,
        fields: &[&str],
        ghost_depth: f64,
        comm: &dyn Communicator,
    ) -> Result<IndexedParticles> {
        let selection = ptype.into();
        if comm.part().count() > 1 {
            let method = self.method().name();
            let snapshot = self.snapshot.describe_identity();
            let domains = format!("{} {method} domains of {snapshot}", self.len());
            collective::ensure_same_request(
                comm,
                format!("{fields:?} of {selection:?} with ghost {ghost_depth} from {domains}"),
            )?;
        }
        if !selection.excludes_wind {
            return self.load_rows(domain, selection.ptype, fields, ghost_depth, comm);
        }
        let fields = [fields, &[FORMATION_TIME]].concat();
        comm::agree_on_success(
            comm,
            remove_wind(self.load_rows(domain, selection.ptype, &fields, ghost_depth, comm)?),
        )
    }

    fn load_rows(
        &self,
        domain: usize,
        ptype: u8,
        fields: &[&str],
        ghost_depth: f64,
        comm: &dyn Communicator,
    ) -> Result<IndexedParticles> {
        let requested_domains = comm::gather(comm, Ok(domain))?;
        if let Some(domain) = requested_domains.iter().find(|&&domain| domain >= self.len()) {
            return Err(Error::usage(format!(
                "domain index {domain} is out of range for {} domains",
                self.len()
            )));
        }
        validate_length("ghost", ghost_depth)?;
        let mut reader = ParticleReader::new(&self.snapshot, ptype, fields)?;
        job::begin_stage("loading", None);
        if requested_domains.len() > 1 {
            return self.load_distributed(&requested_domains, ptype, reader, ghost_depth, comm);
        }
        let domain = domain as u32;
        let ranges =
            self.find_nearby_rows(ptype, 0..self.snapshot.count(ptype), ghost_depth, |index| {
                index == domain
            });
        let lookup_grid = self.build_lookup_grid(
            ghost_depth,
            ranges.iter().map(|rows| rows.end - rows.start).sum(),
        )?;
        reader.read_filtered(&ranges, |point| {
            let [min_domain, max_domain] = lookup_grid.get_domain_range(point);
            if min_domain == max_domain || !(min_domain..=max_domain).contains(&domain) {
                return (min_domain == domain).then_some(false);
            }
            let is_near =
                self.map.any_domain_near_point(point, ghost_depth, &mut |index| index == domain);
            is_near.then(|| ghost_depth > 0.0 && self.map.find_owner(point) != domain)
        })
    }

    fn build_lookup_grid(&self, ghost_depth: f64, particle_count: u64) -> Result<DomainLookupGrid> {
        DomainLookupGrid::new(&self.map, &self.frame, ghost_depth, particle_count)
    }

    fn find_nearby_rows(
        &self,
        ptype: u8,
        rows: Range<u64>,
        ghost_depth: f64,
        is_requested: impl Fn(u32) -> bool,
    ) -> Vec<Range<u64>> {
        match self.row_bounds.get(&ptype) {
            Some(row_bounds) => row_bounds.filter_rows(rows, |bounds| {
                self.map.any_domain_near(bounds, ghost_depth, &mut |domain| is_requested(domain))
            }),
            None => vec![rows],
        }
    }

    fn load_distributed(
        &self,
        requested_domains: &[usize],
        ptype: u8,
        mut reader: ParticleReader,
        ghost_depth: f64,
        comm: &dyn Communicator,
    ) -> Result<IndexedParticles> {
        let mut position_reader = FieldReader::for_positions(&self.snapshot, ptype)?;
        let mut ranks_by_domain = vec![Vec::new(); self.len()];
        requested_domains
            .iter()
            .enumerate()
            .for_each(|(rank, &domain)| ranks_by_domain[domain].push(rank));
        let row_count = self.snapshot.count(ptype);
        let record_bytes = TAG_BYTES + reader.row_bytes();
        let local_rows = self.exchange.assign_rows(comm.part(), row_count);
        let batch_rows = (self.exchange.buffer_bytes / record_bytes).max(1) as u64;
        let round_count = row_count
            .div_ceil(self.exchange.count_readers(requested_domains.len()) as u64)
            .div_ceil(batch_rows);

        let lookup_grid = comm::agree_on_success(
            comm,
            self.build_lookup_grid(ghost_depth, local_rows.end - local_rows.start),
        )?;
        let mut received = vec![Vec::new(); requested_domains.len()];
        for round in 0..round_count {
            let [start, end] = [round, round + 1]
                .map(|index| (local_rows.start + index * batch_rows).min(local_rows.end));
            let ranges = self.find_nearby_rows(ptype, start..end, ghost_depth, |domain| {
                !ranks_by_domain[domain as usize].is_empty()
            });
            let rows = ranges
                .first()
                .zip(ranges.last())
                .map_or(0..0, |(first, last)| first.start..last.end);
            let messages = position_reader.read(rows.clone()).and_then(|positions| {
                let tags = self.route_particles(
                    Points::from_array(&positions)?,
                    rows.start,
                    ghost_depth,
                    &lookup_grid,
                    &ranks_by_domain,
                    requested_domains.len(),
                )?;
                let read = |field: &mut FieldReader| {
                    if field.is_position() {
                        Ok(positions.clone())
                    } else {
                        field.read(rows.clone())
                    }
                };
                let particles = reader.read_fields(read)?;
                threads::map(&tags, |tags| pack_message(tags, &particles, &rows, record_bytes))
            });
            for (rank_messages, message) in
                received.iter_mut().zip(collective::exchange_bytes(comm, messages)?)
            {
                rank_messages.push(message);
            }
        }
        // Lower ranks read earlier rows, so concatenating by rank gives file order.
        comm::agree_on_success(
            comm,
            unpack_messages(received.into_iter().flatten().collect(), &reader),
        )
    }

    /// Returns, for each rank, the tags of the particles to send to it.
    fn route_particles(
        &self,
        points: Points<'_>,
        first_row: u64,
        ghost_depth: f64,
        lookup_grid: &DomainLookupGrid,
        ranks_by_domain: &[Vec<usize>],
        rank_count: usize,
    ) -> Result<Vec<Vec<u64>>> {
        const TASK_POINTS: usize = 1 << 15;
        let tags_by_task = threads::map((0..points.len()).step_by(TASK_POINTS), |start| {
            let mut tags = vec![Vec::new(); rank_count];
            for index in start..points.len().min(start + TASK_POINTS) {
                let point = self.map.space.wrap(points.point(index));
                let owned_tag = (first_row + index as u64) << 1;
                let [min_domain, max_domain] = lookup_grid.get_domain_range(point);
                if min_domain == max_domain {
                    ranks_by_domain[min_domain as usize]
                        .iter()
                        .for_each(|&rank| tags[rank].push(owned_tag));
                    continue;
                }
                let owner = (ghost_depth > 0.0).then(|| self.map.find_owner(point));
                self.map.any_domain_near_point(point, ghost_depth, &mut |domain| {
                    let tag = owned_tag | u64::from(owner.is_some_and(|owner| owner != domain));
                    for &rank in &ranks_by_domain[domain as usize] {
                        if tags[rank].last() != Some(&tag) {
                            tags[rank].push(tag);
                        }
                    }
                    false
                });
            }
            Ok(tags)
        })?;
        let collect_rank_tags =
            |rank: usize| Vec::from_iter(tags_by_task.iter().map(|tags| &tags[rank][..])).concat();
        Ok((0..rank_count).map(collect_rank_tags).collect())
    }
}

fn pack_message(
    tags: &[u64],
    particles: &Particles,
    rows: &Range<u64>,
    record_bytes: usize,
) -> Result<Vec<u8>> {
    let mut message = memory::allocate_zeroed(tags.len() * record_bytes)?;
    let (tag_bytes, mut remaining) = message.split_at_mut(tags.len() * TAG_BYTES);
    tag_bytes.copy_from_slice(bytemuck::cast_slice(tags));
    for (_, field) in &particles.fields {
        let output;
        (output, remaining) = remaining.split_at_mut(tags.len() * field.row_bytes());
        let indices = tags.iter().map(|tag| ((tag >> 1) - rows.start) as usize);
        gather_rows(field.bytes(), field.shape()[0], indices, field.row_bytes(), output);
    }
    Ok(message)
}

/// Each message is freed as it is copied, so the particles are never in memory twice.
fn unpack_messages(messages: Vec<Vec<u8>>, reader: &ParticleReader) -> Result<IndexedParticles> {
    let record_bytes = TAG_BYTES + reader.row_bytes();
    let particle_count = messages.iter().map(|message| message.len() / record_bytes).sum::<usize>();
    let field_row_bytes: Vec<_> =
        reader.fields.iter().map(|(_, field)| field.row_bytes()).collect();
    let buffers = field_row_bytes
        .iter()
        .map(|row_bytes| memory::allocate_zeroed::<u64>((particle_count * row_bytes).div_ceil(8)));
    let mut columns = buffers.collect::<Result<Vec<_>>>()?;
    let mut rows = Vec::new();
    let mut is_ghost = Vec::new();
    memory::reserve(&mut rows, particle_count)?;
    for message in messages {
        let message_rows = message.len() / record_bytes;
        let (tags, mut remaining) = message.split_at(message_rows * TAG_BYTES);
        for (column, row_bytes) in columns.iter_mut().zip(&field_row_bytes) {
            let values;
            (values, remaining) = remaining.split_at(message_rows * row_bytes);
            bytemuck::cast_slice_mut(column)[rows.len() * row_bytes..][..values.len()]
                .copy_from_slice(values);
        }
        let tags = tags.as_chunks().0.iter().map(|&tag| u64::from_ne_bytes(tag));
        rows.extend(tags.clone().map(|tag| tag >> 1));
        is_ghost.extend(tags.map(|tag| tag & 1 == 1));
    }
    let fields = reader.fields.iter().zip(columns).map(|((name, field), column)| {
        let bytes = Array::from(column).bytes().slice(0..particle_count * field.row_bytes());
        Ok((
            name.clone(),
            Array::from_bytes(field.dtype, &field.get_output_shape(particle_count), bytes)?,
        ))
    });
    Ok(IndexedParticles {
        particles: Particles { fields: fields.collect::<Result<_>>()? },
        rows,
        is_ghost,
    })
}
