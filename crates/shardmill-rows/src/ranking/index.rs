//! What a part needs to start at a query boundary and at the matching line of each sidecar.

use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use shardmill_text::TextFile;

use super::sidecars::{SidecarKinds, Sidecars};

/// The queries and sidecars of a data set that has either.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ranking {
    pub has_qid: bool,
    pub kinds: SidecarKinds,
    /// Parallel to the data files.
    pub sidecars: Arc<[Sidecars]>,
    /// Parallel to the data files. A scan builds it, and checks that no qid recurs.
    pub index: Option<Arc<[FileIndex]>>,
}

impl Ranking {
    /// `None` if the data set has neither qids nor sidecars.
    pub fn new(has_qid: bool, kinds: SidecarKinds, sidecars: Vec<Sidecars>) -> Option<Self> {
        (has_qid || !kinds.is_empty()).then(|| Self {
            has_qid,
            kinds,
            sidecars: sidecars.into(),
            index: None,
        })
    }

    /// Whether a weight sidecar may have one line per query, as in XGBoost, instead of one per row,
    /// as in LightGBM. Only the counts from a scan can decide that.
    pub fn may_have_query_weights(&self) -> bool {
        self.kinds.has_weights && (self.has_qid || self.kinds.has_groups)
    }

    pub fn get_file_index(&self, file_index: usize) -> Option<&FileIndex> {
        self.index.as_ref()?.get(file_index)
    }

    pub fn list_sidecar_paths(&self) -> Vec<&Path> {
        self.sidecars.iter().flat_map(Sidecars::as_array).flatten().map(TextFile::path).collect()
    }
}

/// What a scan found in one file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FileIndex {
    pub has_query_weights: bool,
    /// Whether its first row belongs to the last query of the preceding files.
    pub continues_query: bool,
    /// In ascending order.
    pub checkpoints: Vec<Checkpoint>,
}

/// The start of a line, from which a part can count its position in the sidecars.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Checkpoint {
    pub offset: u64,
    pub counts: RowCounts,
}

/// The rows and queries of a file before some row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RowCounts {
    pub row_count: u64,
    /// The queries that have started, by the qids in the file.
    pub query_count: u64,
    pub last_qid: Option<i128>,
}

impl RowCounts {
    pub fn add_rows(&mut self, row_count: usize, qid: Option<i128>) {
        self.row_count += row_count as u64;
        self.query_count += u64::from(qid.is_some() && qid != self.last_qid);
        self.last_qid = qid;
    }

    /// The counts after the rows of `later`, whose first row may continue this one's last query.
    pub fn concatenate(self, later: Self, continues_query: bool) -> Self {
        let shared_query_count = u64::from(continues_query && self.row_count > 0);
        Self {
            row_count: self.row_count + later.row_count,
            query_count: self.query_count + later.query_count - shared_query_count,
            last_qid: later.last_qid,
        }
    }
}
