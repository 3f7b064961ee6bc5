//! Decodes a relation's sparse matrix into edges, eagerly or on first access.

use std::sync::Arc;

use shardmill_core::{Buffer, DType, Error, Id, Ids, Result, job, memory};
use shardmill_io::InputFile;

use super::array::read_payload;
use super::cursor::{HeaderCursor, TensorHeader};
use crate::arrays::with_id_type;
use crate::edges::Edges;

#[derive(Clone, Copy, PartialEq)]
pub enum SparseFormat {
    Coo,
    Csr,
    /// A CSR matrix whose rows are the destinations.
    Csc,
}

/// The header of the sparse matrix that stores a relation's edges.
#[derive(Clone)]
pub struct StoredMatrix {
    pub format: SparseFormat,
    pub shape: [usize; 2],
    /// The row ids (COO) or `indptr`, the column ids, and the edge ids. If the edge ids are empty,
    /// entry `j` is edge `j`.
    pub arrays: [TensorHeader; 3],
}

impl StoredMatrix {
    pub fn edge_count(&self) -> usize {
        self.arrays[1].shape[0]
    }

    /// Returns the edges in edge id order. The endpoints are not validated.
    pub fn decode_edges(
        &self,
        get_payload: impl Fn(&TensorHeader) -> Result<Buffer<u8>>,
    ) -> Result<Edges> {
        let read_ids = |index: usize| {
            get_payload(&self.arrays[index]).map(|bytes| decode_ids(&self.arrays[index], &bytes))
        };
        let rows = read_ids(0)?;
        let columns = read_ids(1)?;
        if self.format == SparseFormat::Coo && self.arrays[2].byte_count == 0 {
            return Ok(Edges { src: rows, dst: columns });
        }
        let edges = with_id_type!(rows.dtype(), I => {
            let Some(columns) = I::unwrap(&columns) else {
                return Err(self.corruption_error(1, "the id arrays have different dtypes".into()));
            };
            let rows = match self.format {
                SparseFormat::Coo => I::unwrap(&rows).expect("`I` is the type of `rows`").clone(),
                _ => self.expand_indptr::<I>(&rows)?.into(),
            };
            self.sort_by_edge_id(rows, columns.clone(), &read_ids(2)?)?
        });
        Ok(if self.format == SparseFormat::Csc { edges.into_reversed() } else { edges })
    }

    pub fn validate_shape(
        &self,
        node_counts: [usize; 2],
        describe_relation: impl Fn() -> String,
    ) -> Result<()> {
        let [rows, columns] = self.shape;
        let shape =
            if self.format == SparseFormat::Csc { [columns, rows] } else { [rows, columns] };
        if shape == node_counts {
            return Ok(());
        }
        let relation = describe_relation();
        Err(self.corruption_error(
            0,
            format!(
                "relation {relation} has shape {shape:?}, expected the node counts {node_counts:?}"
            ),
        ))
    }

    pub fn decode_validated_edges(
        &self,
        get_payload: impl Fn(&TensorHeader) -> Result<Buffer<u8>>,
        node_counts: [usize; 2],
        id_type: DType,
        describe_relation: impl Fn() -> String,
    ) -> Result<Edges> {
        let edges =
            self.decode_edges(get_payload)?.into_validated(node_counts, id_type, describe_relation);
        edges.map_err(|error| error.at_offset(self.arrays[0].offset))
    }

    fn corruption_error(&self, array_index: usize, message: String) -> Error {
        Error::data(message).at_offset(self.arrays[array_index].offset)
    }

    /// Returns the row of each entry.
    fn expand_indptr<I: Id>(&self, indptr: &Ids) -> Result<Vec<I>> {
        let rows = self.shape[0];
        let edge_count = self.edge_count();
        let has_valid_bounds =
            indptr.len() == rows + 1 && indptr.at(0) == 0 && indptr.at(rows) == edge_count as i64;
        if !has_valid_bounds || !indptr.iter().is_sorted() {
            let message =
                format!("expected {} row offsets that ascend from 0 to {edge_count}", rows + 1);
            return Err(self.corruption_error(0, message));
        }
        let mut expanded = memory::with_capacity(edge_count)?;
        for row in 0..rows {
            expanded.resize(indptr.at(row + 1) as usize, I::from_i64(row as i64));
        }
        Ok(expanded)
    }

    fn sort_by_edge_id<I: Id>(
        &self,
        rows: Buffer<I>,
        columns: Buffer<I>,
        edge_ids: &Ids,
    ) -> Result<Edges> {
        if edge_ids.is_empty() {
            return Ok(Edges { src: I::wrap(rows), dst: I::wrap(columns) });
        }
        let edge_count = columns.len();
        let permutation_error = |found| {
            self.corruption_error(
                2,
                format!("expected each edge id below {edge_count} exactly once, {found}"),
            )
        };
        if (edge_ids.len(), rows.len()) != (edge_count, edge_count) {
            return Err(permutation_error(format!(
                "found {} ids for {} rows",
                edge_ids.len(),
                rows.len()
            )));
        }
        let mut src = memory::allocate_zeroed::<I>(edge_count)?;
        let mut dst = memory::allocate_zeroed::<I>(edge_count)?;
        let mut seen = memory::allocate_zeroed::<u64>(edge_count.div_ceil(64))?;
        for (entry, edge) in edge_ids.iter().enumerate() {
            let index = edge as usize;
            if index >= edge_count || seen[index / 64] >> (index % 64) & 1 == 1 {
                return Err(permutation_error(format!("found {edge} at index {entry}")));
            }
            seen[index / 64] |= 1 << (index % 64);
            src[index] = rows[entry];
            dst[index] = columns[entry];
            job::check_cancelled_at(entry)?;
        }
        Ok(Edges { src: src.into(), dst: dst.into() })
    }
}

/// Edges that are read and validated on first access.
pub struct LazyEdges {
    pub file: Arc<InputFile>,
    pub matrix: StoredMatrix,
    pub node_counts: [usize; 2],
    pub id_type: DType,
    pub relation_description: String,
}

impl LazyEdges {
    pub fn edge_count(&self) -> usize {
        self.matrix.edge_count()
    }

    pub fn read(&self) -> Result<Edges> {
        let cursor = HeaderCursor::new(&self.file, 0..0);
        let get_payload = |header: &TensorHeader| read_payload(&cursor, header);
        let describe_relation = || self.relation_description.clone();
        let edges = self.matrix.decode_validated_edges(
            get_payload,
            self.node_counts,
            self.id_type,
            describe_relation,
        );
        self.file.ensure_unchanged()?;
        edges.map_err(|error| error.in_file(self.file.path()))
    }
}

/// Reinterprets the payload of a header that [`HeaderCursor::read_ids_header`] returned.
fn decode_ids(header: &TensorHeader, bytes: &Buffer<u8>) -> Ids {
    let ids = match header.dtype {
        DType::I32 => bytes.cast().map(Ids::I32),
        _ => bytes.cast().map(Ids::I64),
    };
    ids.expect("payloads are read into aligned memory")
}
