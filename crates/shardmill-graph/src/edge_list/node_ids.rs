//! Maps the ids of one node type, as a file has them, to node ids from 0.

use std::hash::Hash;

use foldhash::HashMap;
use shardmill_core::{Array, DType, Result, job, memory};
use shardmill_text::number::write_integer;

/// Integer ids below this limit are never renumbered automatically.
const MAX_UNCONDITIONAL_NODE_COUNT: usize = 1 << 20;

/// The ids in one endpoint column of one block of lines.
pub enum RawIdColumn {
    /// Canonical integers, which format back to the same text: no sign and no leading zero.
    Integers(Vec<i64>),
    /// Arbitrary ids: their concatenated bytes, and the end offset of each.
    Text(Vec<u8>, Vec<usize>),
}

impl RawIdColumn {
    /// Appends `id` and returns true if it is a canonical integer and all earlier ids were too.
    #[inline]
    pub fn try_push_integer(&mut self, id: &[u8]) -> bool {
        let is_canonical = matches!(id, [b'0'] | [b'1'..=b'9', ..])
            && id.len() <= 18
            && id.iter().all(u8::is_ascii_digit);
        match self {
            Self::Integers(ids) if is_canonical => {
                ids.push(id.iter().fold(0, |value, digit| 10 * value + i64::from(digit - b'0')))
            }
            _ => return false,
        }
        true
    }

    pub fn push_text(&mut self, id: &str) {
        self.convert_to_text();
        if let Self::Text(bytes, end_offsets) = self {
            bytes.extend_from_slice(id.as_bytes());
            end_offsets.push(bytes.len());
        }
    }

    fn convert_to_text(&mut self) {
        if let Self::Integers(ids) = self {
            let mut bytes = Vec::new();
            let end_offsets = ids.iter().map(|&id| {
                write_integer(&mut bytes, id);
                bytes.len()
            });
            let end_offsets = end_offsets.collect();
            *self = Self::Text(bytes, end_offsets);
        }
    }

    /// Converts the ids to integers, if each is an integer or an integral float such as `3.0`.
    fn try_convert_to_integers(&self) -> Option<Self> {
        let mut converted = Self::Integers(self.integers().to_vec());
        for id in self.iter_strings() {
            if !converted.try_push_integer(id)
                && let Self::Integers(ids) = &mut converted
            {
                ids.push(parse_integral_float(id)?);
            }
        }
        Some(converted)
    }

    fn integers(&self) -> &[i64] {
        if let Self::Integers(ids) = self { ids } else { &[] }
    }

    fn iter_strings(&self) -> impl Iterator<Item = &[u8]> {
        let (bytes, end_offsets) = if let Self::Text(bytes, end_offsets) = self {
            (&bytes[..], &end_offsets[..])
        } else {
            (&[][..], &[][..])
        };
        end_offsets.iter().scan(0, |start, &end| Some(&bytes[std::mem::replace(start, end)..end]))
    }

    fn len(&self) -> usize {
        match self {
            Self::Integers(ids) => ids.len(),
            Self::Text(_, end_offsets) => end_offsets.len(),
        }
    }
}

/// Parses an integer that was formatted as a float, as by pandas, `numpy.savetxt` or R (`1e+05`).
fn parse_integral_float(id: &[u8]) -> Option<i64> {
    const MAX_EXACT_INTEGER: f64 = (1_u64 << 53) as f64;
    let is_float_syntax = matches!(id, [b'0', b'.', ..] | [b'1'..=b'9', ..])
        && (id.contains(&b'.') || id.array_windows().any(|pair| pair == b"e+"));
    let value: f64 = str::from_utf8(id).ok()?.parse().ok()?;
    (is_float_syntax && value < MAX_EXACT_INTEGER && value.fract() == 0.0).then_some(value as i64)
}

pub struct AssignedNodeIds {
    /// The node ids of each input column.
    pub columns: Vec<Vec<i64>>,
    pub node_count: usize,
    /// The original id of each node, or `None` if the ids were kept.
    pub original_ids: Option<Array>,
}

/// Assigns node ids to `columns`, each a list of blocks.
///
/// Integer ids are kept, unless `renumber` is set or most node ids would be unused. Otherwise nodes
/// are numbered in order of first appearance, column by column.
pub fn assign_node_ids(
    mut columns: Vec<Vec<RawIdColumn>>,
    renumber: bool,
) -> Result<AssignedNodeIds> {
    let has_text = |columns: &[Vec<RawIdColumn>]| {
        columns.iter().flatten().any(|block| matches!(block, RawIdColumn::Text(..)))
    };
    if has_text(&columns) {
        let converted = columns
            .iter()
            .map(|blocks| blocks.iter().map(RawIdColumn::try_convert_to_integers).collect());
        columns = converted.collect::<Option<_>>().unwrap_or(columns);
    }
    if has_text(&columns) {
        columns.iter_mut().flatten().for_each(RawIdColumn::convert_to_text);
        let (columns, ids) = intern_ids(&columns, RawIdColumn::iter_strings)?;
        let row_bytes = ids.iter().map(|id| id.len()).max().unwrap_or(1);
        let original_ids = Array::filled(DType::U8, &[ids.len(), row_bytes], |rows| {
            rows.chunks_mut(row_bytes)
                .zip(&ids)
                .for_each(|(row, id)| row[..id.len()].copy_from_slice(id));
            Ok(())
        })?;
        return Ok(AssignedNodeIds {
            columns,
            node_count: ids.len(),
            original_ids: Some(original_ids),
        });
    }
    let endpoint_count: usize = columns.iter().flatten().map(RawIdColumn::len).sum();
    let node_count = columns
        .iter()
        .flatten()
        .flat_map(RawIdColumn::integers)
        .max()
        .map_or(0, |&id| id as usize + 1);
    if renumber || node_count > (4 * endpoint_count).max(MAX_UNCONDITIONAL_NODE_COUNT) {
        let (columns, ids) = intern_ids(&columns, |block| block.integers().iter().copied())?;
        return Ok(AssignedNodeIds {
            columns,
            node_count: ids.len(),
            original_ids: Some(ids.into()),
        });
    }
    let columns = columns.into_iter().map(|blocks| {
        let mut node_ids = allocate_id_column(&blocks)?;
        blocks.into_iter().for_each(|block| node_ids.extend_from_slice(block.integers()));
        Ok(node_ids)
    });
    Ok(AssignedNodeIds { columns: columns.collect::<Result<_>>()?, node_count, original_ids: None })
}

fn allocate_id_column(blocks: &[RawIdColumn]) -> Result<Vec<i64>> {
    memory::with_capacity(blocks.iter().map(RawIdColumn::len).sum())
}

/// Assigns consecutive ids in order of first appearance. Returns the mapped columns, and the
/// original id of each node.
fn intern_ids<'a, K: Copy + Eq + Hash, I: Iterator<Item = K>>(
    columns: &'a [Vec<RawIdColumn>],
    iter_ids: impl Fn(&'a RawIdColumn) -> I,
) -> Result<(Vec<Vec<i64>>, Vec<K>)> {
    job::begin_stage("numbering", Some(columns.iter().map(Vec::len).sum::<usize>() as u64));
    let mut node_by_id = HashMap::default();
    let mut ids = Vec::new();
    let mut mapped_columns = Vec::new();
    for blocks in columns {
        let mut node_ids = allocate_id_column(blocks)?;
        for block in blocks {
            node_ids.extend(iter_ids(block).map(|id| {
                *node_by_id.entry(id).or_insert_with(|| {
                    ids.push(id);
                    ids.len() as i64 - 1
                })
            }));
            job::report_progress(1);
            job::check_cancelled()?;
        }
        mapped_columns.push(node_ids);
    }
    Ok((mapped_columns, ids))
}
