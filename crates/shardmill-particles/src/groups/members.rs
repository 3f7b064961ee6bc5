//! Stores member ids on the rank that found them.
//!
//! Each domain contributes one sorted run, in memory or in a spill file. The full list is the merge
//! of all ranks' runs, and only one batch of it is in memory at a time.

use std::ops::Range;
use std::sync::Arc;

use shardmill_core::{Communicator, Result, collective, comm, job, memory, threads};
use shardmill_io::SpillFile;

/// `[group_index << 8 | type_index, particle_id]`. Lexicographic order is the order of the `IDs/ID`
/// dataset.
pub type MemberEntry = [u64; 2];

pub fn make_entry(group_index: u64, type_index: usize, id: u64) -> MemberEntry {
    [group_index << 8 | type_index as u64, id]
}

fn get_group_index(entry: &MemberEntry) -> u64 {
    entry[0] >> 8
}

/// Longer slices are split in two before sorting.
const MAX_SERIAL_SORT_LEN: usize = 1 << 17;

/// The entries of one domain.
#[derive(Debug)]
enum Run {
    Memory(Vec<MemberEntry>),
    Spilled { file: Arc<SpillFile>, offset: u64, len: usize },
}

impl Run {
    fn len(&self) -> usize {
        match self {
            Self::Memory(entries) => entries.len(),
            Self::Spilled { len, .. } => *len,
        }
    }

    fn read(&self, range: Range<usize>) -> Result<Vec<MemberEntry>> {
        let mut output = memory::allocate_zeroed(range.len())?;
        match self {
            Self::Memory(entries) => output.copy_from_slice(&entries[range]),
            Self::Spilled { file, offset, .. } => {
                let offset = offset + (range.start * size_of::<MemberEntry>()) as u64;
                file.read_at(offset, bytemuck::cast_slice_mut(&mut output))?;
            }
        }
        Ok(output)
    }

    fn read_entry(&self, index: usize) -> Result<MemberEntry> {
        Ok(self.read(index..index + 1)?[0])
    }

    /// `new_entries` must not be longer than the run, or they would overwrite the next spilled run.
    fn replace_entries(&mut self, new_entries: Vec<MemberEntry>) -> Result<()> {
        match self {
            Self::Memory(entries) => *entries = new_entries,
            Self::Spilled { file, offset, len } => {
                file.write_at(*offset, bytemuck::cast_slice(&new_entries))?;
                *len = new_entries.len();
            }
        }
        Ok(())
    }

    /// Returns the first index in `range` whose entry does not satisfy `predicate`.
    fn find_partition_point(
        &self,
        mut range: Range<usize>,
        predicate: impl Fn(&MemberEntry) -> bool,
    ) -> Result<usize> {
        while !range.is_empty() {
            let middle = range.start.midpoint(range.end);
            let is_before = predicate(&self.read_entry(middle)?);
            range = if is_before { middle + 1..range.end } else { range.start..middle };
        }
        Ok(range.start)
    }
}

#[derive(Debug)]
pub struct MemberStore {
    runs: Vec<Run>,
    spill_file: Option<Arc<SpillFile>>,
}

impl MemberStore {
    pub fn new(spills: bool) -> Result<Self> {
        let spill_file = spills.then(SpillFile::create).transpose()?;
        Ok(Self { runs: Vec::new(), spill_file: spill_file.map(Arc::new) })
    }

    /// Adds one domain's entries. Their group indices are that domain's fragment indices, and the
    /// entries of one fragment are consecutive.
    pub fn push_run(&mut self, entries: Vec<MemberEntry>) -> Result<()> {
        self.runs.push(match &self.spill_file {
            None => Run::Memory(entries),
            Some(file) => {
                let offset = file.append(bytemuck::cast_slice(&entries))?;
                Run::Spilled { file: file.clone(), offset, len: entries.len() }
            }
        });
        Ok(())
    }

    /// Replaces each run's fragment indices with `group_indices[run][fragment]`, drops the fragments
    /// that map to `None`, and sorts the run.
    pub fn renumber(&mut self, group_indices: &[Vec<Option<u64>>]) -> Result<()> {
        for (run, group_indices) in self.runs.iter_mut().zip(group_indices) {
            let entries = match &mut *run {
                Run::Memory(entries) => std::mem::take(entries),
                spilled => spilled.read(0..spilled.len())?,
            };
            run.replace_entries(renumber_entries(&entries, group_indices)?)?;
        }
        Ok(())
    }

    /// Returns one group's ids on every rank, sorted by type index and then by id.
    pub fn read_group(&self, group_index: u64, comm: &dyn Communicator) -> Result<Vec<u64>> {
        let local_runs = self.runs.iter().map(|run| {
            let find_start = |group_index| {
                run.find_partition_point(0..run.len(), |entry| get_group_index(entry) < group_index)
            };
            run.read(find_start(group_index)?..find_start(group_index + 1)?)
        });
        let local_entries = local_runs.collect::<Result<Vec<_>>>().map(|runs| runs.concat());
        Ok(merge_ids(collective::gather_concatenated(comm, local_entries)?))
    }

    /// Passes all ids to `write` on rank 0, in order and in batches of about `batch_len`.
    pub fn stream_ids(
        &self,
        batch_len: usize,
        comm: &dyn Communicator,
        mut write: impl FnMut(&[u64]) -> Result<()>,
    ) -> Result<()> {
        let rank_count = comm.part().count();
        let step = (batch_len / (rank_count * self.runs.len()).max(1)).max(batch_len / 32).max(1);
        let mut unread = Vec::from_iter(self.runs.iter().map(|run| 0..run.len()));
        loop {
            // The batch ends at the minimum over all runs of the entry that is `step` ahead. So each
            // run contributes about `step` entries at most.
            let long_runs = self.runs.iter().zip(&unread).filter(|(_, range)| range.len() > step);
            let local_bound = long_runs
                .map(|(run, range)| run.read_entry(range.start + step))
                .collect::<Result<Vec<_>>>()
                .map(|entries| entries.into_iter().min());
            let bound = comm::gather(comm, job::check_cancelled().and(local_bound))?
                .into_iter()
                .flatten()
                .min();

            let mut messages = vec![Vec::new(); rank_count];
            let result = self.runs.iter().zip(&mut unread).try_for_each(|(run, range)| {
                let is_in_batch = |entry: &MemberEntry| bound.is_none_or(|bound| *entry <= bound);
                let end = run.find_partition_point(range.clone(), is_in_batch)?;
                messages[0].extend(run.read(range.start..end)?);
                range.start = end;
                Ok(())
            });
            let received =
                collective::exchange_values::<Vec<MemberEntry>>(comm, result.map(|()| messages))?;
            let batch = merge_ids(received.concat());
            job::report_progress(batch.len() as u64);
            comm::agree_on_success(comm, if batch.is_empty() { Ok(()) } else { write(&batch) })?;
            if bound.is_none() {
                return Ok(());
            }
        }
    }
}

fn renumber_entries(
    entries: &[MemberEntry],
    group_indices: &[Option<u64>],
) -> Result<Vec<MemberEntry>> {
    let mut fragments = Vec::from_iter(
        entries.chunk_by(|a, b| get_group_index(a) == get_group_index(b)).filter_map(|fragment| {
            Some((group_indices[get_group_index(&fragment[0]) as usize]?, fragment))
        }),
    );
    fragments.sort_by_key(|&(group_index, _)| group_index);
    let groups = Vec::from_iter(fragments.chunk_by(|a, b| a.0 == b.0));
    let sizes: Vec<usize> =
        groups.iter().map(|group| group.iter().map(|(_, entries)| entries.len()).sum()).collect();
    let mut renumbered = memory::allocate_zeroed::<MemberEntry>(sizes.iter().sum())?;
    let tasks = groups.into_iter().zip(memory::split_mut(&mut renumbered, sizes));
    threads::for_each(tasks, |(group, output)| {
        let group_index = group[0].0;
        let entries = group.iter().flat_map(|&(_, entries)| entries);
        for (entry, &[key, id]) in output.iter_mut().zip(entries) {
            *entry = make_entry(group_index, key as u8 as usize, id);
        }
        sort_entries(output)
    })?;
    Ok(renumbered)
}

/// Splits a long slice at its median first, so that the sort is parallel and can be cancelled.
fn sort_entries(entries: &mut [MemberEntry]) -> Result<()> {
    let get_key = |&[key, id]: &MemberEntry| u128::from(key) << 64 | u128::from(id);
    if entries.len() <= MAX_SERIAL_SORT_LEN {
        entries.sort_unstable_by_key(get_key);
        return Ok(());
    }
    job::check_cancelled()?;
    let (low, _, high) = entries.select_nth_unstable_by_key(entries.len() / 2, get_key);
    threads::for_each([low, high], sort_entries)
}

/// Returns the ids of concatenated sorted runs, in entry order.
fn merge_ids(mut entries: Vec<MemberEntry>) -> Vec<u64> {
    // The stable sort detects the runs and only merges them.
    entries.sort();
    entries.iter().map(|&[_, id]| id).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const RANK_COUNT: usize = 3;
    const RUN_COUNT: usize = 2;
    /// The group of each fragment. Fragment 1 is dropped, and fragments 0 and 3 are merged.
    const GROUP_INDICES: [Option<u64>; 4] = [Some(1), None, Some(0), Some(1)];

    /// 50 entries per fragment, with unsorted ids that differ between domains.
    fn make_run(domain: usize) -> Vec<MemberEntry> {
        let get_id = |index: u64| index * 37 % 200 * 10 + domain as u64;
        (0..200).map(|index| make_entry(index / 50, index as usize % 2, get_id(index))).collect()
    }

    #[test]
    fn test_runs_merge_in_order_for_any_batch_length() {
        let mut expected = Vec::from_iter(
            (0..RANK_COUNT * RUN_COUNT)
                .flat_map(make_run)
                .filter_map(|[key, id]| Some((GROUP_INDICES[key as usize >> 8]?, key as u8, id))),
        );
        expected.sort_unstable();
        let expected_ids = Vec::from_iter(expected.iter().map(|&(.., id)| id));
        for (spills, batch_len) in [(false, 1), (true, 64), (false, 64), (true, 1 << 17)] {
            comm::run_on_threads(RANK_COUNT, |comm| {
                let rank = comm.part().index();
                let mut store = MemberStore::new(spills).unwrap();
                for round in 0..RUN_COUNT {
                    store.push_run(make_run(round * RANK_COUNT + rank)).unwrap();
                }
                store.renumber(&vec![GROUP_INDICES.to_vec(); RUN_COUNT]).unwrap();
                assert_eq!(store.read_group(1, comm).unwrap(), expected_ids[300..]);
                let mut ids = Vec::new();
                let write = |batch: &[u64]| {
                    assert!(batch.len() <= batch_len + RANK_COUNT * RUN_COUNT * 2);
                    ids.extend_from_slice(batch);
                    Ok(())
                };
                store.stream_ids(batch_len, comm, write).unwrap();
                assert_eq!(ids, if rank == 0 { &expected_ids[..] } else { &[] });
            });
        }
    }
}
