//! The endpoints of one relation's edges.

use serde::{Deserialize, Serialize};
use shardmill_core::{DType, Error, Ids, Result};

use crate::arrays::{cast_ids, copy_ids, find_out_of_range};

/// Selects the in-edges or the out-edges of a node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    /// The edges whose destination is the node.
    #[default]
    In,
    /// The edges whose source is the node.
    Out,
}

/// Edges in coordinate format: edge `i` goes from `src[i]` to `dst[i]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Edges {
    /// The source node ids.
    pub src: Ids,
    /// The destination node ids.
    pub dst: Ids,
}

impl Edges {
    /// Copies the ids into new buffers, for exchange with code that may modify them.
    ///
    /// # Errors
    /// If the copy does not fit in memory.
    pub fn deep_copy(&self) -> Result<Self> {
        let [src, dst] = [&self.src, &self.dst].map(|ids| copy_ids(ids, ids.dtype()));
        Ok(Self { src: src?, dst: dst? })
    }

    pub(crate) fn into_reversed(self) -> Self {
        Self { src: self.dst, dst: self.src }
    }

    /// Validates the ids against the source and destination `node_counts`, and converts them to
    /// `id_type`.
    pub(crate) fn into_validated(
        self,
        node_counts: [usize; 2],
        id_type: DType,
        describe_relation: impl Fn() -> String,
    ) -> Result<Self> {
        let Self { src, dst } = self;
        if src.len() != dst.len() {
            return Err(Error::data(format!(
                "relation {} has {} sources but {} destinations",
                describe_relation(),
                src.len(),
                dst.len()
            )));
        }
        let endpoints = [(&src, "source"), (&dst, "destination")];
        for ((ids, endpoint), node_count) in endpoints.into_iter().zip(node_counts) {
            if let Some(edge) = find_out_of_range(ids, node_count)? {
                return Err(Error::data(format!(
                    "edge {edge} of relation {} has {endpoint} {}, which is out of range: \
                     expected 0 <= id < {node_count}",
                    describe_relation(),
                    ids.at(edge)
                )));
            }
        }
        Ok(Self { src: cast_ids(src, id_type)?, dst: cast_ids(dst, id_type)? })
    }
}
