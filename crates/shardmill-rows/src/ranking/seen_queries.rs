//! Detects a qid that recurs after another, which would otherwise become a second query.

use foldhash::HashSet;
use shardmill_core::{Communicator, Error, Result, collective};
use shardmill_text::TextFile;

use crate::chunk::Chunk;

/// The qids seen so far. They usually ascend, and a sorted vector then serves as the set.
#[derive(Default)]
pub struct SeenQueries {
    ascending: Vec<i128>,
    others: HashSet<i128>,
    current: Option<i128>,
}

impl SeenQueries {
    /// Starts as if the queries `ended_ids` had ended.
    pub fn with_ended(ended_ids: Vec<i128>) -> Self {
        Self { others: ended_ids.into_iter().collect(), ..Self::default() }
    }

    /// Returns false if query `id` has already ended.
    fn insert(&mut self, id: i128) -> bool {
        if self.current.replace(id) == Some(id) {
            return true;
        }
        if self.ascending.last().is_none_or(|&max| id > max) {
            self.ascending.push(id);
            return !self.others.contains(&id);
        }
        self.ascending.binary_search(&id).is_err() && self.others.insert(id)
    }

    pub fn check<F>(&mut self, chunk: &Chunk<F>, files: &[TextFile]) -> Result<()> {
        let Some(query) = chunk.queries.iter().find(|query| !self.insert(query.id)) else {
            return Ok(());
        };
        let error = Error::data(format!(
            "qid {} recurs after another; the rows of a query must be consecutive, so sort them by qid or renumber the queries",
            query.id
        ));
        Err(files[chunk.file_index].locate(query.position, error))
    }

    /// Those of this rank's qids that a lower rank has too. Each is compared on the rank that it
    /// hashes to, so no rank receives much more than its fraction.
    pub fn find_on_lower_ranks(&self, comm: &dyn Communicator) -> Result<Vec<i128>> {
        let rank_count = comm.part().count();
        let mut ids_by_rank = vec![Vec::new(); rank_count];
        for &id in self.ascending.iter().chain(&self.others) {
            let hash = (id as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32;
            ids_by_rank[hash as usize % rank_count].push(id);
        }
        let mut received = collective::exchange_values(comm, Ok(ids_by_rank))?;
        let mut seen = HashSet::default();
        received.iter_mut().for_each(|ids| ids.retain(|&id| !seen.insert(id)));
        Ok(collective::exchange_values(comm, Ok(received))?.concat())
    }
}
