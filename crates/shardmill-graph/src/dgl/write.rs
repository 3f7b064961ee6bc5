//! Writes the simplest form of each version, which the most DGL releases can load. Names are
//! sorted and padding is zeroed, so equal input gives equal bytes.

use std::borrow::Borrow;
use std::fmt;
use std::path::Path;

use shardmill_core::{Array, DType, Error, Ids, Result, with_ids};
use shardmill_io::OutputFile;
use shardmill_io::detect::{DGL_GRAPHS_MAGIC, DGL_TENSORS_MAGIC};

use super::file::GraphSize;
use super::tensors::Tensors;
use super::version::{DglVersion, HEADER_BYTES};
use crate::arrays::build_ids;
use crate::edges::Direction;
use crate::feature::Features;
use crate::graph::{FeatureOwner, Graph};
use crate::index::{IndexInt, with_index_int};
use crate::stored::{MIN_NAMED_ARRAY_BYTES, get_type_code, is_mask_name, magic, type_tag};

/// The offset of the graph count in the header of version 2.
const GRAPH_COUNT_OFFSET: u64 = 24;

/// Writes `graphs` and `labels` atomically, as a version 2 file. The graphs are streamed.
///
/// # Errors
/// If `path` is not writable or not seekable, or if a lazy graph cannot be read.
pub fn save_graphs<G: Borrow<Graph>>(
    path: impl AsRef<Path>,
    graphs: impl IntoIterator<Item = G>,
    labels: &Tensors,
) -> Result<()> {
    let mut writer = GraphWriter::create(path, labels, DglVersion::V2)?;
    graphs.into_iter().try_for_each(|graph| writer.write_graph(graph.borrow()))?;
    writer.finish()
}

/// Writes a tensor file atomically.
///
/// # Errors
/// If `path` cannot be written.
pub fn save_tensors(path: impl AsRef<Path>, tensors: &Tensors) -> Result<()> {
    let mut encoder = DglEncoder::create(path.as_ref())?;
    encoder.write_u64s(&[DGL_TENSORS_MAGIC, tensors.len() as u64]);
    encoder.write_tensors(tensors)?;
    encoder.into_file()?.commit()
}

/// Writes a graph file incrementally. The file becomes visible at [`finish`](Self::finish).
pub struct GraphWriter {
    encoder: DglEncoder,
    offsets: Vec<u64>,
    version: DglVersion,
    /// Present if the file starts with data that is known last: the index of version 1, or deferred
    /// labels. `encoder` then writes the graphs to a temporary file.
    prefix: Option<DeferredPrefix>,
}

impl fmt::Debug for GraphWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GraphWriter")
            .field("path", &self.encoder.file.path())
            .field("version", &self.version)
            .field("graph_count", &self.offsets.len())
            .finish_non_exhaustive()
    }
}

/// The output file, and the sections that precede the graphs in it.
struct DeferredPrefix {
    encoder: DglEncoder,
    labels: Tensors,
    sizes: Vec<GraphSize>,
}

impl GraphWriter {
    /// Starts a file with the given `labels`.
    ///
    /// # Errors
    /// If `path` is not writable or not seekable.
    pub fn create(path: impl AsRef<Path>, labels: &Tensors, version: DglVersion) -> Result<Self> {
        if version == DglVersion::V1 {
            let mut writer = Self::create_with_deferred_labels(path, version)?;
            writer.set_labels(labels.clone())?;
            return Ok(writer);
        }
        let mut encoder = DglEncoder::create_graph_file(path.as_ref(), version)?;
        encoder.write_v2_labels(labels)?;
        Ok(Self { encoder, offsets: Vec::new(), version, prefix: None })
    }

    /// Starts a file whose labels are passed to [`set_labels`](Self::set_labels) later. Labels
    /// precede the graphs in the file, so this copies the graphs once more.
    ///
    /// # Errors
    /// If `path` is not writable or not seekable.
    pub fn create_with_deferred_labels(
        path: impl AsRef<Path>,
        version: DglVersion,
    ) -> Result<Self> {
        let encoder = DglEncoder::create_graph_file(path.as_ref(), version)?;
        let prefix = Some(DeferredPrefix { encoder, labels: Tensors::new(), sizes: Vec::new() });
        Ok(Self {
            encoder: DglEncoder::create(path.as_ref())?,
            offsets: Vec::new(),
            version,
            prefix,
        })
    }

    /// Sets the labels of a writer from
    /// [`create_with_deferred_labels`](Self::create_with_deferred_labels).
    ///
    /// # Errors
    /// If the labels have already been written.
    pub fn set_labels(&mut self, labels: Tensors) -> Result<()> {
        let message = "the labels are already written; use create_with_deferred_labels";
        self.prefix.as_mut().ok_or_else(|| Error::usage(message))?.labels = labels;
        Ok(())
    }

    /// Appends a graph. After an error, drop the writer.
    ///
    /// # Errors
    /// If the write fails, if a lazy graph cannot be read, or if version 1 cannot represent
    /// the graph's types.
    pub fn write_graph(&mut self, graph: &Graph) -> Result<()> {
        self.offsets.push(self.encoder.offset());
        let (DglVersion::V1, Some(prefix)) = (self.version, &mut self.prefix) else {
            return self.encoder.write_v2_graph(graph);
        };
        if !graph.schema().is_homogeneous()
            || !matches!(graph.schema().triple(0), ["_N" | "_U", "_E", _])
        {
            let index = prefix.sizes.len();
            return Err(Error::usage(format!(
                "version 1 cannot hold the named types of graph {index}; use version 2"
            )));
        }
        prefix.sizes.push(graph.into());
        with_index_int!(graph, W => self.encoder.write_v1_graph::<W>(graph))
    }

    /// Writes the index and commits the file.
    ///
    /// # Errors
    /// If the write or the rename fails.
    pub fn finish(self) -> Result<()> {
        let Self { mut encoder, mut offsets, version, prefix } = self;
        let graph_count = offsets.len() as u64;
        if let Some(DeferredPrefix { encoder: mut prefix, labels, sizes }) = prefix {
            let index_bytes = if version == DglVersion::V1 { 32 + 24 * graph_count } else { 8 };
            let first_offset = HEADER_BYTES + index_bytes + compute_encoded_size(&labels);
            offsets.iter_mut().for_each(|offset| *offset += first_offset);
            if version == DglVersion::V1 {
                prefix.write_u64s(&[graph_count]);
                prefix.write_list(offsets.iter().copied());
                prefix.write_list(sizes.iter().map(|size| size.node_count as u64));
                prefix.write_list(sizes.iter().map(|size| size.edge_count as u64));
                prefix.write_tensors(&labels)?;
            } else {
                prefix.write_v2_labels(&labels)?;
            }
            prefix.append_file(&encoder.into_file()?)?;
            encoder = prefix;
        }
        if version == DglVersion::V1 {
            return encoder.into_file()?.commit();
        }
        encoder.write_u64s(&[8 + 8 * graph_count, graph_count]);
        encoder.write_payload(bytemuck::cast_slice(&offsets))?;
        encoder.write_u64s(&[8 + 8 * graph_count]);
        let file = encoder.into_file()?;
        file.write_at(GRAPH_COUNT_OFFSET, &graph_count.to_le_bytes())?;
        file.commit()
    }
}

fn compute_encoded_size(tensors: &Tensors) -> u64 {
    let compute_entry_size = |(name, array): (&String, &Array)| {
        MIN_NAMED_ARRAY_BYTES + (name.len() + 8 * array.shape().len() + array.bytes().len()) as u64
    };
    8 + tensors.iter().map(compute_entry_size).sum::<u64>()
}

/// A buffered writer for the structures of DGL's encoding.
struct DglEncoder {
    file: OutputFile,
    buffer: Vec<u8>,
    flushed_bytes: u64,
}

impl DglEncoder {
    const BUFFER_BYTES: usize = 256 << 10;

    fn create(path: &Path) -> Result<Self> {
        Ok(Self { file: OutputFile::create(path)?, buffer: Vec::new(), flushed_bytes: 0 })
    }

    fn create_graph_file(path: &Path, version: DglVersion) -> Result<Self> {
        let mut encoder = Self::create(path)?;
        // The header is completed last, which a pipe does not allow.
        encoder.file.ensure_seekable()?;
        encoder.write_u64s(&[DGL_GRAPHS_MAGIC, version as u64, version as u64]);
        encoder.buffer.resize(HEADER_BYTES as usize, 0);
        Ok(encoder)
    }

    fn write_v2_labels(&mut self, labels: &Tensors) -> Result<()> {
        self.write_u64s(&[HEADER_BYTES + 8 + compute_encoded_size(labels)]);
        self.write_tensors(labels)
    }

    fn append_file(&mut self, source: &OutputFile) -> Result<()> {
        self.flush()?;
        self.flushed_bytes += self.file.append_file(source)?;
        Ok(())
    }

    fn offset(&self) -> u64 {
        self.flushed_bytes + self.buffer.len() as u64
    }

    fn flush(&mut self) -> Result<()> {
        self.file.append(&self.buffer)?;
        self.flushed_bytes += self.buffer.len() as u64;
        self.buffer.clear();
        Ok(())
    }

    fn into_file(mut self) -> Result<OutputFile> {
        self.flush()?;
        Ok(self.file)
    }

    fn write_payload(&mut self, bytes: &[u8]) -> Result<()> {
        if self.buffer.len() + bytes.len() > Self::BUFFER_BYTES {
            self.flush()?;
        }
        if bytes.len() <= Self::BUFFER_BYTES {
            self.buffer.extend_from_slice(bytes);
            return Ok(());
        }
        self.flushed_bytes += bytes.len() as u64;
        self.file.append(bytes)
    }

    #[inline]
    fn write_u64s(&mut self, values: &[u64]) {
        self.buffer.extend_from_slice(bytemuck::cast_slice(values));
    }

    fn write_list(&mut self, values: impl ExactSizeIterator<Item = u64>) {
        self.write_u64s(&[values.len() as u64]);
        values.for_each(|value| self.write_u64s(&[value]));
    }

    fn write_name(&mut self, name: &str) {
        self.write_u64s(&[name.len() as u64]);
        self.buffer.extend_from_slice(name.as_bytes());
    }

    fn write_array_header(&mut self, dtype: DType, shape: &[usize]) {
        self.write_tagged_header(dtype, shape, 0);
    }

    /// Writes the name and the header of a feature, a label or a named tensor.
    fn write_named_header(&mut self, name: &str, dtype: DType, shape: &[usize]) {
        let tag = match dtype {
            DType::Bool => type_tag::BOOL,
            DType::U8 if is_mask_name(name) => type_tag::UINT8,
            _ => 0,
        };
        self.write_name(name);
        self.write_tagged_header(dtype, shape, tag);
    }

    fn write_tagged_header(&mut self, dtype: DType, shape: &[usize], tag: u64) {
        // Only the latest DGL release reads a boolean type code, and no release writes it.
        let code = get_type_code(if dtype == DType::Bool { DType::U8 } else { dtype });
        let element = u64::from(code) | (8 * dtype.size() as u64) << 8 | 1 << 16;
        self.write_u64s(&[magic::ARRAY, tag, 1, shape.len() as u64 | element << 32]);
        shape.iter().for_each(|&extent| self.write_u64s(&[extent as u64]));
        self.write_u64s(&[(dtype.size() * shape.iter().product::<usize>()) as u64]);
    }

    fn write_named_array(&mut self, name: &str, array: &Array) -> Result<()> {
        self.write_named_header(name, array.dtype(), array.shape());
        self.write_payload(array.bytes())
    }

    fn write_ids(&mut self, ids: &Ids) -> Result<()> {
        self.write_array_header(ids.dtype(), &[ids.len()]);
        with_ids!(ids, ids => self.write_payload(bytemuck::cast_slice(ids)))
    }

    fn write_tensors(&mut self, tensors: &Tensors) -> Result<()> {
        self.write_u64s(&[tensors.len() as u64]);
        tensors.iter().try_for_each(|(name, array)| self.write_named_array(name, array))
    }

    fn write_features(&mut self, features: &Features) -> Result<()> {
        self.write_u64s(&[features.len() as u64]);
        features.iter().try_for_each(|(name, feature)| {
            let Some(lazy_array) = feature.as_unloaded() else {
                return self.write_named_array(name, feature.read()?);
            };
            self.write_named_header(name, lazy_array.dtype()?, lazy_array.shape());
            lazy_array.for_each_chunk(|bytes| self.write_payload(bytes))
        })
    }

    /// Writes the metagraph: a square CSR matrix over the node types, whose edge `i` is relation
    /// `i`.
    fn write_metagraph(
        &mut self,
        ntype_count: usize,
        relation_count: usize,
        get_endpoint_types: impl Fn(usize) -> [usize; 2],
    ) {
        let mut order: smallvec::SmallVec<usize, 8> = (0..relation_count).collect();
        order.sort_by_key(|&relation| get_endpoint_types(relation)[0]);
        self.write_u64s(&[magic::METAGRAPH, magic::CSR, ntype_count as u64, ntype_count as u64]);
        self.write_array_header(DType::I64, &[ntype_count + 1]);
        for ntype in 0..=ntype_count {
            self.write_u64s(&[order
                .partition_point(|&relation| get_endpoint_types(relation)[0] < ntype)
                as u64]);
        }
        self.write_array_header(DType::I64, &[relation_count]);
        order
            .iter()
            .for_each(|&relation| self.write_u64s(&[get_endpoint_types(relation)[1] as u64]));
        self.write_array_header(DType::I64, &[relation_count]);
        order.iter().for_each(|&relation| self.write_u64s(&[relation as u64]));
        self.buffer.push(0); // The `sorted` flag.
    }

    fn write_v2_graph(&mut self, graph: &Graph) -> Result<()> {
        const STORED_AS_COO: u64 = 1;
        const ALL_FORMATS_ALLOWED: u64 = 1 << 32 | 0b111;
        let ntypes = graph.schema().ntypes();
        let relations = graph.schema().relations();
        self.write_u64s(&[magic::GRAPH]);
        self.write_metagraph(ntypes.len(), relations.len(), |relation| {
            [relations[relation].src, relations[relation].dst]
        });
        self.write_u64s(&[relations.len() as u64]);
        for (relation, types) in relations.iter().enumerate() {
            self.write_u64s(&[magic::RELATION, STORED_AS_COO, ALL_FORMATS_ALLOWED]);
            let dst_type = usize::from(types.src != types.dst);
            self.write_metagraph(dst_type + 1, 1, |_| [0, dst_type]);
            let [rows, columns] = [types.src, types.dst].map(|ntype| graph.num_nodes(ntype) as u64);
            self.write_u64s(&[magic::COO, columns, rows]);
            let edges = graph.raw_edges(relation)?;
            self.write_ids(&edges.src)?;
            self.write_ids(&edges.dst)?;
            self.write_array_header(DType::I64, &[0]);
            self.buffer.extend([0, 0]); // The `row_sorted` and `col_sorted` flags.
        }
        self.write_list((0..ntypes.len()).map(|ntype| graph.num_nodes(ntype) as u64));
        self.write_u64s(&[ntypes.len() as u64]);
        (0..ntypes.len()).try_for_each(|ntype| {
            self.write_features(graph.features(FeatureOwner::Nodes(ntype)))
        })?;
        self.write_u64s(&[relations.len() as u64]);
        (0..relations.len()).try_for_each(|relation| {
            self.write_features(graph.features(FeatureOwner::Edges(relation)))
        })?;
        self.write_u64s(&[ntypes.len() as u64]);
        ntypes.iter().for_each(|name| self.write_name(name));
        self.write_u64s(&[relations.len() as u64]);
        relations.iter().for_each(|relation| self.write_name(&relation.name));
        Ok(())
    }

    fn write_v1_graph<W: IndexInt>(&mut self, graph: &Graph) -> Result<()> {
        let directed_relation = graph.directed_relation::<W>(0, Direction::In);
        let adjacency = directed_relation.adjacency()?;
        for entries in [adjacency.indptr, adjacency.neighbors, directed_relation.edge_ids()?] {
            self.write_ids(&build_ids(DType::I64, entries.len(), |offset| {
                entries[offset].index() as i64
            })?)?;
        }
        graph.feature_owners().try_for_each(|owner| self.write_features(graph.features(owner)))
    }
}
