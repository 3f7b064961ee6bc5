//! Context windows over walks, for the skip-gram losses of PyG's `Node2Vec` and `MetaPath2Vec`.

use std::ops::Range;

use shardmill_core::{Error, Result, job, memory, threads, with_ids};

use super::stream::WalkStream;

/// Row-major windows of `context_size` node ids, in walk order.
///
/// Ids are offset by type: the node types of the metapath occupy consecutive ranges, sorted by
/// name.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ContextWindows {
    /// Windows over the walks. A window that extends past a dead end repeats the last node, and a
    /// window that starts at the last node is omitted.
    pub positive: Vec<i64>,
    /// Windows over sequences that keep a walk's start node and continue with uniformly sampled
    /// nodes of each column's type.
    pub negative: Vec<i64>,
}

impl WalkStream {
    /// Samples the windows of the walks at `indices`, with `num_negative_samples` negative
    /// sequences per walk.
    ///
    /// # Errors
    /// If `indices` is out of range, or unless `2 <= context_size <= length + 1`.
    pub fn sample_windows(
        &self,
        indices: Range<usize>,
        context_size: usize,
        num_negative_samples: usize,
    ) -> Result<ContextWindows> {
        let graph = self.graph();
        let walker = self.walker()?;
        let column_count = walker.length() + 1;
        if !(2..=column_count).contains(&context_size) {
            return Err(Error::usage(format!(
                "context_size must be from 2 to length + 1 = {column_count}, found {context_size}"
            )));
        }
        let mut visited_types: Vec<_> = walker.metapath_types().collect();
        visited_types.sort_by_key(|&ntype| &graph.schema().ntypes()[ntype]);
        visited_types.dedup();
        let get_offset_and_count = |ntype: usize| {
            let preceding_types = visited_types.iter().take_while(|&&other| other != ntype);
            (
                preceding_types.map(|&other| graph.num_nodes(other) as i64).sum::<i64>(),
                graph.num_nodes(ntype),
            )
        };
        let columns: Vec<_> = (0..column_count)
            .map(|column| get_offset_and_count(walker.column_type(column)))
            .collect();

        let walks = self.sample_walks(indices.clone())?;
        let windows_per_walk = column_count + 1 - context_size;
        let lengths: Vec<_> = with_ids!(&walks.traces, traces => {
            let walks = traces.chunks(column_count);
            walks.map(|walk| walk.partition_point(|&node| node >= 0)).collect()
        });
        let count_positive_ids = |length: &usize| windows_per_walk.min(length - 1) * context_size;
        let negative_ids_per_walk =
            (windows_per_walk * context_size).saturating_mul(num_negative_samples);
        let mut positive = memory::allocate_zeroed(
            lengths.iter().map(count_positive_ids).fold(0, usize::saturating_add),
        )?;
        let mut negative =
            memory::allocate_zeroed(negative_ids_per_walk.saturating_mul(walks.len()))?;

        let walks_per_task =
            ((1 << 17) / (windows_per_walk * context_size + negative_ids_per_walk)).max(1);
        let tasks = lengths.chunks(walks_per_task);
        let outputs = memory::split_mut(
            &mut positive,
            tasks.clone().map(|task| task.iter().map(count_positive_ids).sum()),
        )
        .into_iter()
        .zip(memory::split_mut(
            &mut negative,
            tasks.map(|task| task.len() * negative_ids_per_walk),
        ));
        threads::for_each(outputs.enumerate(), |(task, (positive, negative))| {
            let mut nodes = vec![0; column_count];
            let [mut positive, mut negative] =
                [positive, negative].map(|output| output.chunks_mut(context_size));
            for (walk, &length) in
                lengths.iter().enumerate().skip(task * walks_per_task).take(walks_per_task)
            {
                for (column, node) in nodes.iter_mut().enumerate() {
                    let column = column.min(length - 1);
                    *node = columns[column].0 + walks.traces.at(walk * column_count + column);
                }
                let windows = nodes.windows(context_size).take(length - 1);
                windows
                    .zip(&mut positive)
                    .for_each(|(window, output)| output.copy_from_slice(window));
                let mut rng = self.get_start(indices.start + walk).1.fork(0);
                for negative_walk in 0..num_negative_samples {
                    job::check_cancelled_at(negative_walk)?;
                    for (node, &(offset, count)) in nodes.iter_mut().zip(&columns).skip(1) {
                        *node = offset + rng.next_index(count) as i64;
                    }
                    let windows = nodes.windows(context_size);
                    windows
                        .zip(&mut negative)
                        .for_each(|(window, output)| output.copy_from_slice(window));
                }
            }
            Ok(())
        })?;
        Ok(ContextWindows { positive, negative })
    }
}
