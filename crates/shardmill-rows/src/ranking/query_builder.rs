//! Accumulates the queries of one batch.

use std::ops::Range;

use shardmill_core::{Array, Result, memory};

use crate::chunk::Chunk;

#[derive(Default)]
pub struct QueryBuilder {
    ids: Vec<i128>,
    pub sizes: Vec<i64>,
}

impl QueryBuilder {
    /// The first row of `chunk`, from `min_row`, at which a batch can end without splitting a query.
    pub fn find_batch_end<F>(&self, chunk: &Chunk<F>, min_row: usize) -> usize {
        if chunk.queries.is_empty() {
            return min_row;
        }
        let later = &chunk.queries[chunk.queries.partition_point(|run| run.first_row < min_row)..];
        let next = later.iter().find(|run| run.first_row > 0 || self.ids.last() != Some(&run.id));
        next.map_or(chunk.row_count, |run| run.first_row)
    }

    /// Appends the query runs that start in `rows`.
    pub fn append<F>(&mut self, chunk: &Chunk<F>, rows: Range<usize>) {
        let first_run = chunk.queries.partition_point(|run| run.first_row < rows.start);
        let runs = chunk.queries.iter().zip(chunk.iter_query_sizes()).skip(first_run);
        for (_, (id, size)) in runs.take_while(|(run, _)| run.first_row < rows.end) {
            if self.ids.last() != Some(&id) {
                self.ids.push(id);
                self.sizes.push(0);
            }
            *self.sizes.last_mut().expect("pushed above") += size as i64;
        }
    }

    /// The qid of each row.
    pub fn expand_qids(&self, is_unsigned: bool) -> Result<Array> {
        let mut qids = memory::with_capacity(self.sizes.iter().sum::<i64>() as usize)?;
        for (&id, &size) in self.ids.iter().zip(&self.sizes) {
            qids.extend(std::iter::repeat_n(id as i64, size as usize));
        }
        Ok(if is_unsigned { bytemuck::cast_vec::<i64, u64>(qids).into() } else { qids.into() })
    }
}
