//! Removes the padding from walks.

use shardmill_core::{DType, Error, Ids, Result, job, memory, with_ids};

use crate::arrays::{build_ids, cast_ids, select_id_type};

/// Concatenated walks without padding.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct PackedTraces {
    /// The node ids of all walks.
    pub nodes: Ids,
    /// The number of nodes in each walk.
    pub lengths: Ids,
    /// The offset of each walk in `nodes`.
    pub offsets: Ids,
}

impl PackedTraces {
    /// Returns the type of each of `nodes`, given the type of each packed column.
    ///
    /// # Errors
    /// If the result does not fit in memory.
    ///
    /// # Panics
    /// If `column_types` is shorter than a walk.
    pub fn expand_types(&self, column_types: &Ids) -> Result<Ids> {
        with_ids!(column_types, types => {
            let mut packed = memory::with_capacity(self.nodes.len())?;
            for (walk, length) in self.lengths.iter().enumerate() {
                packed.extend_from_slice(&types[..length as usize]);
                job::check_cancelled_at(walk)?;
            }
            Ok(packed.into())
        })
    }
}

/// Removes the padding and the first `skipped_columns` columns from the row-major `traces`.
///
/// # Errors
/// If `column_count` is zero, is less than `skipped_columns` or does not divide the length of
/// `traces`.
pub fn pack_traces(
    traces: &Ids,
    column_count: usize,
    skipped_columns: usize,
) -> Result<PackedTraces> {
    if column_count < skipped_columns.max(1) || !traces.len().is_multiple_of(column_count) {
        return Err(Error::usage(format!(
            "cannot split {} ids into traces of {column_count} columns",
            traces.len()
        )));
    }
    let dtype = select_id_type(traces.dtype() == DType::I32, traces.len());
    with_ids!(traces, traces => {
        let get_row = |walk: usize| &traces[walk * column_count..][skipped_columns..column_count];
        let walk_count = traces.len() / column_count;
        let count_nodes = |walk| get_row(walk).iter().take_while(|&&id| id >= 0).count() as i64;
        let lengths = build_ids(dtype, walk_count, count_nodes)?;
        let mut offsets = memory::allocate_zeroed::<i64>(walk_count)?;
        let total = offsets.iter_mut().zip(lengths.iter()).fold(0, |start, (offset, length)| {
            *offset = start;
            start + length
        });
        let mut nodes = memory::with_capacity(total as usize)?;
        for (walk, length) in lengths.iter().enumerate() {
            nodes.extend_from_slice(&get_row(walk)[..length as usize]);
            job::check_cancelled_at(walk)?;
        }
        Ok(PackedTraces { nodes: nodes.into(), lengths, offsets: cast_ids(offsets.into(), dtype)? })
    })
}
