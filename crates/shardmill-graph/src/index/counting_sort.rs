//! A stable, parallel counting sort in two passes, each of which scatters within the cache.

use shardmill_core::{Id, Ids, Result, job, memory, threads, with_ids};

use super::int::IndexInt;

const EDGES_PER_CHUNK: usize = 1 << 17;

/// A chunk of `[key, value]` pairs, partitioned into buckets by the high bits of the key.
struct PartitionedChunk<'a, W> {
    pairs: &'a [[W; 2]],
    /// The offset of each bucket in `pairs`, then the length.
    bucket_offsets: Vec<u32>,
}

/// Groups `values` by `keys`, which must be below `key_count`. Without `values`, groups the
/// indices. Returns the CSR offsets of the keys, and the grouped values.
pub fn group_by_key<W: IndexInt>(
    keys: &Ids,
    key_count: usize,
    values: Option<&Ids>,
) -> Result<[Vec<W>; 2]> {
    let mut offsets = memory::allocate_zeroed::<W>(key_count + 1)?;
    let mut grouped = memory::allocate_zeroed::<W>(keys.len())?;
    let target_bucket_count = (keys.len().max(key_count) >> 15).clamp(1, 1024);
    let shift = key_count.div_ceil(target_bucket_count).next_power_of_two().ilog2();
    let bucket_count = key_count.div_ceil(1 << shift);

    let mut pairs = memory::allocate_zeroed::<[W; 2]>(keys.len())?;
    let chunks = threads::map(pairs.chunks_mut(EDGES_PER_CHUNK).enumerate(), |(chunk, pairs)| {
        let range = chunk * EDGES_PER_CHUNK..chunk * EDGES_PER_CHUNK + pairs.len();
        let bucket_offsets = with_ids!(keys, keys => match values {
            Some(values) => with_ids!(values, values => {
                let values = values[range.clone()].iter().map(|value| value.index());
                partition_chunk(&keys[range], values, shift, bucket_count, pairs)
            }),
            None => partition_chunk(&keys[range.clone()], range, shift, bucket_count, pairs),
        });
        Ok(PartitionedChunk { pairs, bucket_offsets })
    })?;

    let iter_bucket_slices = |bucket: usize| {
        chunks.iter().map(move |chunk| {
            &chunk.pairs
                [chunk.bucket_offsets[bucket] as usize..chunk.bucket_offsets[bucket + 1] as usize]
        })
    };
    let sizes: Vec<usize> =
        (0..bucket_count).map(|bucket| iter_bucket_slices(bucket).map(<[_]>::len).sum()).collect();
    let bases = sizes.iter().scan(0, |base, size| Some(std::mem::replace(base, *base + size)));
    let outputs = memory::split_mut(&mut grouped, sizes.iter().copied());
    // A key's entry first counts its edges, then serves as its write cursor. It therefore ends at
    // the offset of the next key.
    let tasks = offsets[1..].chunks_mut(1 << shift).zip(outputs).zip(bases).enumerate();
    threads::for_each(tasks, |(bucket, ((cursors, output), base))| {
        let first_key = bucket << shift;
        for pairs in iter_bucket_slices(bucket) {
            check_cancellation_if_large(pairs)?;
            for [key, _] in pairs {
                let count = &mut cursors[key.index() - first_key];
                *count = W::new(count.index() + 1);
            }
        }
        cursors
            .iter_mut()
            .fold(base, |offset, count| offset + std::mem::replace(count, W::new(offset)).index());
        for pairs in iter_bucket_slices(bucket) {
            check_cancellation_if_large(pairs)?;
            for &[key, value] in pairs {
                let cursor = &mut cursors[key.index() - first_key];
                output[cursor.index() - base] = value;
                *cursor = W::new(cursor.index() + 1);
            }
        }
        Ok(())
    })?;
    Ok([offsets, grouped])
}

/// The bucket of a hub node can hold most of the edges, so its task can take seconds.
fn check_cancellation_if_large<T>(pairs: &[T]) -> Result<()> {
    if pairs.len() > EDGES_PER_CHUNK / 16 { job::check_cancelled() } else { Ok(()) }
}

fn partition_chunk<I: Id, W: IndexInt>(
    keys: &[I],
    values: impl Iterator<Item = usize>,
    shift: u32,
    bucket_count: usize,
    pairs: &mut [[W; 2]],
) -> Vec<u32> {
    let mut bucket_offsets = vec![0; bucket_count + 1];
    let cursors = &mut bucket_offsets[1..];
    keys.iter().for_each(|key| cursors[key.index() >> shift] += 1);
    cursors.iter_mut().fold(0, |offset, count| offset + std::mem::replace(count, offset));
    for (key, value) in keys.iter().zip(values) {
        let cursor = &mut cursors[key.index() >> shift];
        pairs[*cursor as usize] = [W::new(key.index()), W::new(value)];
        *cursor += 1;
    }
    bucket_offsets
}

#[cfg(test)]
mod tests {
    use super::*;
    use shardmill_core::random::KeyedRng;

    #[test]
    fn test_group_by_key_matches_stable_sort() {
        for (len, key_count) in [(0, 0), (0, 5), (9, 1), (400_000, 70_001), (50, 300_000)] {
            let mut rng = KeyedRng::new(1);
            let keys: Vec<_> = (0..len).map(|_| rng.next_index(key_count) as i64).collect();
            let [offsets, grouped] =
                group_by_key::<u32>(&keys.clone().into(), key_count, None).unwrap();
            let mut expected = Vec::from_iter(0..len);
            expected.sort_by_key(|&edge| keys[edge as usize]);
            assert_eq!(grouped, expected);
            let start = |key| expected.partition_point(|&edge| keys[edge as usize] < key) as u32;
            assert_eq!(offsets, (0..=key_count as i64).map(start).collect::<Vec<_>>());
        }
    }
}
