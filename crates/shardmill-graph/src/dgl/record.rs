//! Parses the record of one graph: first all headers, then the payloads.
//!
//! Consecutive records nearly always have the same types and feature names, so the parser caches
//! those of the previous record and allocates only for differences.

use std::ops::Range;
use std::sync::Arc;

use shardmill_core::{Buffer, DType, Error, Result};
use shardmill_io::InputFile;
use smallvec::SmallVec;

use super::version::DglVersion;
use crate::arrays::select_id_type;
use crate::edge_store::EdgeStore;
use crate::edges::Edges;
use crate::feature::{Feature, Features};
use crate::graph::{FeatureOwner, Graph};
use crate::schema::{GraphSchema, Relation};
use crate::stored::{
    HeaderCursor, LazyArray, LazyEdges, MIN_NAMED_ARRAY_BYTES, SparseFormat, StoredMatrix,
    TensorHeader, decode_array, magic, may_be_boolean, read_payload,
};

/// Whether the payloads of a large record are read immediately or on first access.
#[derive(Clone, Copy, PartialEq)]
pub enum LoadMode {
    Eager,
    Lazy,
}

pub struct RecordParser<'a> {
    pub cursor: HeaderCursor<'a>,
    version: DglVersion,
    schema: Option<Arc<GraphSchema>>,
    /// The source and destination type of each relation.
    endpoint_types: Vec<[usize; 2]>,
    ntype_count: usize,
    /// The encoded metagraph of the previous graph, to skip parsing an identical one.
    graph_metagraph: Vec<u8>,
    /// The encoded metagraph of the previous relation, for the same purpose.
    relation_metagraph: Vec<u8>,
    num_nodes: Vec<usize>,
    matrices: Vec<StoredMatrix>,
    /// Each owner's features, as a range of `tensors` and of `names`.
    feature_ranges: Vec<(FeatureOwner, Range<usize>)>,
    tensors: Vec<TensorHeader>,
    /// The feature names, then the type names. Further entries are left from longer records.
    names: Vec<Arc<str>>,
}

impl<'a> RecordParser<'a> {
    pub fn new(file: &'a Arc<InputFile>, version: DglVersion) -> Self {
        Self {
            cursor: HeaderCursor::new(file, 0..0),
            version,
            schema: None,
            endpoint_types: Vec::new(),
            ntype_count: 0,
            graph_metagraph: Vec::new(),
            relation_metagraph: Vec::new(),
            num_nodes: Vec::new(),
            matrices: Vec::new(),
            feature_ranges: Vec::new(),
            tensors: Vec::new(),
            names: Vec::new(),
        }
    }

    /// Parses the graph at the byte range `record`. If that range is buffered, the graph is loaded
    /// eagerly regardless of `load_mode`.
    pub fn parse_graph(&mut self, record: Range<u64>, load_mode: LoadMode) -> Result<Graph> {
        self.cursor.seek(record.clone());
        self.num_nodes.clear();
        self.matrices.clear();
        self.feature_ranges.clear();
        self.tensors.clear();
        let schema = match self.version {
            DglVersion::V1 => self.parse_v1_headers(),
            DglVersion::V2 => self.parse_v2_headers(),
        };
        let graph = schema.and_then(|schema| self.build_graph(schema, record.clone(), load_mode));
        graph.map_err(|error| error.in_file(self.cursor.file.path()).at_offset(record.start))
    }

    fn parse_v1_headers(&mut self) -> Result<Arc<GraphSchema>> {
        let arrays = [
            self.cursor.read_ids_header()?,
            self.cursor.read_ids_header()?,
            self.cursor.read_ids_header()?,
        ];
        let node_count = arrays[0].shape[0].saturating_sub(1);
        self.num_nodes.push(node_count);
        self.matrices.push(StoredMatrix {
            format: SparseFormat::Csc,
            shape: [node_count; 2],
            arrays,
        });
        self.parse_features(FeatureOwner::Nodes(0))?;
        self.parse_features(FeatureOwner::Edges(0))?;
        self.cursor.expect_end()?;
        match &self.schema {
            Some(schema) => Ok(schema.clone()),
            None => Ok(self
                .schema
                .insert(GraphSchema::from_triples(&[["_U", "_E", "_U"]], &[])?.into())
                .clone()),
        }
    }

    fn parse_v2_headers(&mut self) -> Result<Arc<GraphSchema>> {
        self.cursor.expect_u64(magic::GRAPH, "the start of a graph")?;
        let start = self.cursor.offset();
        if !self.cursor.skip_if_equal(&self.graph_metagraph) {
            self.ntype_count = self.parse_metagraph()?;
            self.graph_metagraph = self.cursor.copy_bytes_since(start);
        }
        let ntype_count = self.ntype_count;
        let relation_count = self.endpoint_types.len();
        self.cursor.expect_u64(relation_count as u64, "the number of relations")?;
        for _ in 0..relation_count {
            self.parse_relation()?;
        }
        self.cursor.expect_u64(ntype_count as u64, "the number of node types")?;
        for _ in 0..ntype_count {
            self.num_nodes.push(self.cursor.read_count()?);
        }
        self.cursor.expect_u64(ntype_count as u64, "the number of node types")?;
        (0..ntype_count).try_for_each(|ntype| self.parse_features(FeatureOwner::Nodes(ntype)))?;
        self.cursor.expect_u64(relation_count as u64, "the number of relations")?;
        (0..relation_count)
            .try_for_each(|relation| self.parse_features(FeatureOwner::Edges(relation)))?;
        let start = self.tensors.len();
        self.cursor.expect_u64(ntype_count as u64, "the number of node types")?;
        (start..start + ntype_count).try_for_each(|index| self.parse_name(index))?;
        self.cursor.expect_u64(relation_count as u64, "the number of relations")?;
        (start + ntype_count..start + ntype_count + relation_count)
            .try_for_each(|index| self.parse_name(index))?;
        self.cursor.expect_end()?;

        let (ntypes, names) =
            self.names[start..start + ntype_count + relation_count].split_at(ntype_count);
        let ntypes = ntypes.iter().map(|name| &**name);
        let relations = names.iter().map(|name| &**name).zip(self.endpoint_types.iter().copied());
        if let Some(schema) = &self.schema
            && schema.ntypes().iter().eq(ntypes.clone())
            && schema
                .relations()
                .iter()
                .map(|relation| (&*relation.name, [relation.src, relation.dst]))
                .eq(relations.clone())
        {
            return Ok(schema.clone());
        }
        let relations =
            relations.map(|(name, [src, dst])| Relation { src, name: name.into(), dst });
        let schema = GraphSchema::new(ntypes.map(String::from).collect(), relations.collect())?;
        Ok(self.schema.insert(schema.into()).clone())
    }

    /// Stores the endpoint types of each relation, and returns the number of node types.
    fn parse_metagraph(&mut self) -> Result<usize> {
        self.cursor.expect_u64(magic::METAGRAPH, "the start of the metagraph")?;
        let matrix = self.parse_matrix(SparseFormat::Csr)?;
        let Edges { src, dst } =
            matrix.decode_edges(|tensor| read_payload(&self.cursor, tensor))?;
        self.endpoint_types =
            src.iter().zip(dst.iter()).map(|(src, dst)| [src as usize, dst as usize]).collect();
        Ok(matrix.shape[0])
    }

    fn parse_relation(&mut self) -> Result<()> {
        self.cursor.expect_u64(magic::RELATION, "the start of a relation")?;
        // Since DGL 1.0 this is a bit mask of formats, flagged by a high bit. Earlier versions
        // store the code of one format.
        let formats = match self.cursor.read_u64()? {
            3 => 0b100,
            single_format @ (1 | 2) => single_format,
            format_mask if format_mask >> 32 != 0 && (1..8).contains(&(format_mask as u32)) => {
                format_mask
            }
            other => {
                return Err(self.cursor.data_error(8, format!("unknown sparse format {other:#x}")));
            }
        };
        self.cursor.skip(8)?;
        let first_matrix = self.matrices.len();
        for (bit, format) in
            [SparseFormat::Coo, SparseFormat::Csr, SparseFormat::Csc].into_iter().enumerate()
        {
            if formats >> bit & 1 == 1 {
                let start = self.cursor.offset();
                if !self.cursor.skip_if_equal(&self.relation_metagraph) {
                    self.cursor
                        .expect_u64(magic::METAGRAPH, "the start of a relation's metagraph")?;
                    self.parse_matrix(SparseFormat::Csr)?;
                    self.relation_metagraph = self.cursor.copy_bytes_since(start);
                }
                let matrix = self.parse_matrix(format)?;
                self.matrices.push(matrix);
            }
        }
        // All formats hold the same edges, and the first is the cheapest to decode.
        self.matrices.truncate(first_matrix + 1);
        Ok(())
    }

    #[inline]
    fn parse_matrix(&mut self, format: SparseFormat) -> Result<StoredMatrix> {
        let cursor = &mut self.cursor;
        let (magic_number, flag_bytes) =
            if format == SparseFormat::Coo { (magic::COO, 2) } else { (magic::CSR, 1) };
        cursor.expect_u64(magic_number, "the start of a sparse matrix")?;
        let column_count = cursor.read_count()?;
        let row_count = cursor.read_count()?;
        let arrays =
            [cursor.read_ids_header()?, cursor.read_ids_header()?, cursor.read_ids_header()?];
        cursor.skip(flag_bytes)?;
        Ok(StoredMatrix { format, shape: [row_count, column_count], arrays })
    }

    fn parse_features(&mut self, owner: FeatureOwner) -> Result<()> {
        let start = self.tensors.len();
        for index in start..start + self.cursor.read_list_len(MIN_NAMED_ARRAY_BYTES)? {
            self.parse_name(index)?;
            self.tensors.push(self.cursor.read_tensor_header()?);
        }
        self.feature_ranges.push((owner, start..self.tensors.len()));
        Ok(())
    }

    fn parse_name(&mut self, index: usize) -> Result<()> {
        if index == self.names.len() {
            self.names.push(Arc::default());
        }
        self.cursor.read_name(&mut self.names[index])
    }

    fn build_graph(
        &self,
        schema: Arc<GraphSchema>,
        record: Range<u64>,
        load_mode: LoadMode,
    ) -> Result<Graph> {
        let arena = self
            .cursor
            .get_buffered(record.clone())
            .map(|bytes| self.copy_payloads(bytes, record.start));
        let is_lazy = arena.is_none() && load_mode == LoadMode::Lazy;
        let get_payload = |tensor: &TensorHeader| match &arena {
            Some(arena) => Ok(arena.get_payload(tensor)),
            None => read_payload(&self.cursor, tensor),
        };
        let prefers_int32 = self.matrices.iter().all(|matrix| matrix.arrays[0].dtype == DType::I32);
        let counts = self
            .matrices
            .iter()
            .map(StoredMatrix::edge_count)
            .chain(self.num_nodes.iter().copied());
        let id_type = select_id_type(prefers_int32, counts.max().unwrap_or(0));

        let mut stores = SmallVec::<EdgeStore, 1>::new();
        for (relation, (matrix, endpoint_types)) in
            self.matrices.iter().zip(schema.relations()).enumerate()
        {
            let mut node_counts =
                [self.num_nodes[endpoint_types.src], self.num_nodes[endpoint_types.dst]];
            let describe_relation = || schema.describe_relation(relation);
            matrix.validate_shape(node_counts, describe_relation)?;
            if schema.is_from_block(relation) {
                node_counts[1] = node_counts[1].max(node_counts[0]);
            }
            stores.push(if is_lazy {
                let file = self.cursor.file.clone();
                let matrix = matrix.clone();
                EdgeStore::from_lazy(LazyEdges {
                    file,
                    matrix,
                    node_counts,
                    id_type,
                    relation_description: describe_relation(),
                })
            } else {
                EdgeStore::new(matrix.decode_validated_edges(
                    get_payload,
                    node_counts,
                    id_type,
                    describe_relation,
                )?)
            });
        }
        let mut graph = Graph::from_parts_unchecked(schema, id_type, &self.num_nodes, stores);
        for (owner, indices) in &self.feature_ranges {
            let mut features = Features::with_capacity(indices.len());
            for (name, tensor) in
                self.names[indices.clone()].iter().zip(&self.tensors[indices.clone()])
            {
                let locate_error = |error: Error| error.at_offset(tensor.offset);
                graph.validate_feature_shape(*owner, name, &tensor.shape).map_err(locate_error)?;
                let feature = if is_lazy {
                    Feature::from_lazy(LazyArray::new(
                        self.cursor.file.clone(),
                        name,
                        tensor.clone(),
                    ))
                } else {
                    let array =
                        decode_array(tensor, may_be_boolean(name, tensor), get_payload(tensor)?)?;
                    array.into()
                };
                if !features.insert(name.clone(), feature) {
                    return Err(locate_error(Error::data(format!("duplicate feature {name:?}"))));
                }
            }
            *graph.features_mut(*owner) = features;
        }
        Ok(graph)
    }

    /// Copies the unaligned payloads of a record into one allocation, each aligned to 8 bytes.
    fn copy_payloads(&self, record: &[u8], start: u64) -> PayloadArena {
        let tensors = self.matrices.iter().flat_map(|matrix| &matrix.arrays).chain(&self.tensors);
        let mut words =
            Vec::with_capacity(tensors.clone().map(|tensor| tensor.byte_count.div_ceil(8)).sum());
        let mut offsets = SmallVec::new();
        for tensor in tensors {
            offsets.push((tensor.offset, 8 * words.len()));
            let (full_words, tail) =
                record[(tensor.offset - start) as usize..][..tensor.byte_count].as_chunks();
            words.extend(full_words.iter().map(|&word| u64::from_le_bytes(word)));
            if !tail.is_empty() {
                words.push(tail.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)));
            }
        }
        PayloadArena { bytes: Buffer::from(words).into_bytes(), offsets }
    }
}

struct PayloadArena {
    bytes: Buffer<u8>,
    /// `(offset in the file, offset in bytes)` for each payload, in ascending order.
    offsets: SmallVec<(u64, usize), 12>,
}

impl PayloadArena {
    fn get_payload(&self, tensor: &TensorHeader) -> Buffer<u8> {
        let (_, start) = self.offsets
            [self.offsets.partition_point(|&(file_offset, _)| file_offset < tensor.offset)];
        self.bytes.slice(start..start + tensor.byte_count)
    }
}
