//! An open graph file: its index, and random access to its graphs.

use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use shardmill_core::{DType, Error, Part, Result, job, threads};
use shardmill_io::detect::FileType;
use shardmill_io::{FileMeta, InputFile};

use super::file_type::validate_file_type;
use super::record::{LoadMode, RecordParser};
use super::tensors::{Tensors, parse_named_arrays};
use super::version::{DglVersion, HEADER_BYTES};
use crate::arrays::build_ids;
use crate::batch::Batch;
use crate::feature::Features;
use crate::graph::Graph;
use crate::lazy::get_or_try_init;
use crate::stored::HeaderCursor;

/// A record up to this size is read in full, which costs little more than reading its headers.
const SMALL_RECORD_BYTES: u64 = 64 << 10;
/// A task ends once its records reach this total size.
const BYTES_PER_TASK: u64 = 96 << 10;
/// Labels up to this total size are cached, which saves one read per selected row.
const MAX_CACHED_LABEL_BYTES: u64 = 16 << 20;

/// One part of a graph file. Opening it reads only that part's index entries.
///
/// The file stays open, so replacing it does not affect the graphs that are returned. Graph indices
/// are relative to the part. Methods that read fail if the file cannot be read, has been modified
/// in place or is corrupt.
#[derive(Debug)]
pub struct GraphFile {
    file: Arc<InputFile>,
    version: DglVersion,
    part: Part,
    /// The number of graphs in all parts.
    total_graph_count: usize,
    /// The file offset of each graph of the part, then the end of the last one.
    offsets: Vec<u64>,
    label_range: Range<u64>,
    labels: OnceLock<Features>,
}

/// The size of one graph, over all types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GraphSize {
    /// The number of nodes.
    pub node_count: usize,
    /// The number of edges.
    pub edge_count: usize,
}

impl From<&Graph> for GraphSize {
    fn from(graph: &Graph) -> Self {
        Self { node_count: graph.total_node_count(), edge_count: graph.total_edge_count() }
    }
}

/// Reads the graphs at `indices` (by default, all) and all labels, then closes the file.
///
/// # Errors
/// If `path` cannot be read, is not a graph file or is corrupt, or if an index is out of range.
pub fn load_graphs(
    path: impl AsRef<Path>,
    indices: Option<&[usize]>,
) -> Result<(Vec<Graph>, Tensors)> {
    let file = GraphFile::open(path, Part::FULL)?;
    let graphs = match indices {
        Some(indices) => file.load_graphs(indices),
        None => file.load_graphs(&Vec::from_iter(0..file.len())),
    };
    Ok((graphs?, file.read_labels()?))
}

impl GraphFile {
    /// Opens `part` of the graphs in `path`.
    ///
    /// # Errors
    /// If `path` cannot be opened, or as [`from_file`](Self::from_file) does.
    pub fn open(path: impl AsRef<Path>, part: Part) -> Result<Self> {
        Self::from_file(InputFile::open(path)?, part)
    }

    /// Reads the index of `part` of the graphs in `file`.
    ///
    /// # Errors
    /// If `file` cannot be read or is not a graph file, or if its index is corrupt.
    pub fn from_file(file: InputFile, part: Part) -> Result<Self> {
        validate_file_type(&file, FileType::DglGraphs)?;
        let file = Arc::new(file);
        let mut cursor = HeaderCursor::new(&file, 8..file.size());
        let version = DglVersion::new(cursor.read_u64()?)
            .map_err(|error| cursor.data_error(8, error.to_string()))?;
        let FileSections { graph_count, index_start, labels_start, graphs_end } = match version {
            DglVersion::V1 => locate_v1_sections(&mut cursor)?,
            DglVersion::V2 => locate_v2_sections(&mut cursor)?,
        };
        let mut read_offsets = |graphs: Range<u64>| {
            cursor.seek(
                index_start + 8 * graphs.start..index_start + 8 * graph_count.min(graphs.end + 1),
            );
            let mut offsets = Vec::new();
            for graph in graphs.start..=graphs.end {
                let offset = if graph == graph_count { graphs_end } else { cursor.read_u64()? };
                let expected = *offsets.last().unwrap_or(&labels_start)..=graphs_end;
                if !expected.contains(&offset) {
                    let message = format!(
                        "expected an offset in {expected:?} for graph {graph}, found {offset}"
                    );
                    return Err(cursor.data_error(8, message));
                }
                offsets.push(offset);
            }
            Ok(offsets)
        };
        let label_range = labels_start..read_offsets(0..0)?[0];
        let offsets = read_offsets(part.range(graph_count))?;
        let total_graph_count = graph_count as usize;
        Ok(Self {
            file,
            version,
            part,
            total_graph_count,
            offsets,
            label_range,
            labels: OnceLock::new(),
        })
    }

    /// Identifies the open version of the file, so that another process can open the same one.
    pub fn meta(&self) -> &FileMeta {
        self.file.meta()
    }

    /// The format version.
    pub fn version(&self) -> DglVersion {
        self.version
    }

    /// The part that is open.
    pub fn part(&self) -> Part {
        self.part
    }

    /// The number of graphs in the part.
    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    /// Whether the part has no graphs.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Returns the graph at `index`. Unless it is small, its edges and features are read on first
    /// access.
    ///
    /// # Errors
    /// If `index` is out of range, or if reading fails.
    pub fn get_graph(&self, index: usize) -> Result<Graph> {
        Ok(self.select_graphs(&[index])?.remove(0))
    }

    /// Like [`get_graph`](Self::get_graph), for each of `indices`, in parallel.
    ///
    /// # Errors
    /// If an index is out of range, or if reading fails.
    pub fn select_graphs(&self, indices: &[usize]) -> Result<Vec<Graph>> {
        self.flat_map_graphs(indices, LoadMode::Lazy, Ok)
    }

    /// Reads the graphs at `indices` in full.
    ///
    /// # Errors
    /// If an index is out of range, or if reading fails.
    pub fn load_graphs(&self, indices: &[usize]) -> Result<Vec<Graph>> {
        self.flat_map_graphs(indices, LoadMode::Eager, Ok)
    }

    /// Reads the graphs at `indices` and joins them into one.
    ///
    /// # Errors
    /// As [`load_graphs`](Self::load_graphs) and [`Batch::from_graphs`] do.
    pub fn read_batch(&self, indices: &[usize]) -> Result<Batch> {
        // Each task joins its graphs while they are still in its CPU cache.
        let join_task = |graphs: Vec<Graph>| Ok(vec![Batch::from_graphs(&graphs)?]);
        match self.flat_map_graphs(indices, LoadMode::Eager, join_task).and_then(Batch::concatenate)
        {
            // Retry in one step, so that the error has the graph's index in the full batch.
            Err(Error::Data(_)) => Batch::from_graphs(&self.load_graphs(indices)?)
                .map_err(|error| error.in_file(self.file.path())),
            result => result,
        }
    }

    /// Reads the size of each graph.
    ///
    /// # Errors
    /// If reading fails.
    pub fn read_sizes(&self) -> Result<Vec<GraphSize>> {
        self.flat_map_graphs(&Vec::from_iter(0..self.len()), LoadMode::Lazy, |graphs| {
            Ok(graphs.iter().map(GraphSize::from).collect())
        })
    }

    /// Parses the graphs at `indices` in parallel tasks, applies `map_task` to the graphs of each
    /// task, and concatenates the results.
    fn flat_map_graphs<R: Send>(
        &self,
        indices: &[usize],
        load_mode: LoadMode,
        map_task: impl Fn(Vec<Graph>) -> Result<Vec<R>> + Sync,
    ) -> Result<Vec<R>> {
        self.validate_indices(indices)?;
        let record_range = |index: usize| self.offsets[index]..self.offsets[index + 1];
        let record_bytes = |index: usize| self.offsets[index + 1] - self.offsets[index];
        let is_small = |index: usize| record_bytes(index) <= SMALL_RECORD_BYTES;
        let mut task_bytes = 0;
        let tasks: Vec<_> = indices
            .split_inclusive(|&index| {
                task_bytes =
                    if task_bytes >= BYTES_PER_TASK { 0 } else { task_bytes } + record_bytes(index);
                task_bytes >= BYTES_PER_TASK
            })
            .collect();
        let task_results = threads::map(tasks, |task| {
            let mut parser = RecordParser::new(&self.file, self.version);
            let mut graphs = Vec::with_capacity(task.len());
            // One read covers each run of adjacent small records.
            for run in task
                .chunk_by(|&index, &next| index + 1 == next && is_small(index) && is_small(next))
            {
                if is_small(run[0]) {
                    parser.cursor.fill_buffer(
                        record_range(run[0]).start..record_range(run[run.len() - 1]).end,
                    )?;
                }
                for &index in run {
                    graphs.push(parser.parse_graph(record_range(index), load_mode)?);
                }
            }
            // Large records report their progress as their payloads are read.
            job::report_progress(
                task.iter().copied().filter(|&index| is_small(index)).map(record_bytes).sum(),
            );
            map_task(graphs)
        });
        self.file.ensure_unchanged()?;
        let mut results = Vec::new();
        task_results?.into_iter().for_each(|task_result| results.extend(task_result));
        Ok(results)
    }

    fn validate_indices(&self, indices: &[usize]) -> Result<()> {
        match indices.iter().find(|&&index| index >= self.len()) {
            Some(index) => Err(Error::usage(format!(
                "graph index {index} is out of range for {} graphs",
                self.len()
            ))),
            None => Ok(()),
        }
    }

    /// Returns the labels of the full file. Each is read on first access.
    ///
    /// # Errors
    /// If reading the label headers fails.
    pub fn open_labels(&self) -> Result<&Features> {
        get_or_try_init(&self.labels, || parse_named_arrays(&self.file, self.label_range.clone()))
    }

    /// Reads all labels. Those with one row per graph are sliced to the part.
    ///
    /// # Errors
    /// If reading fails.
    pub fn read_labels(&self) -> Result<Tensors> {
        let mut labels = match self.len() < self.total_graph_count {
            true => self.read_label_rows(&Vec::from_iter(0..self.len()))?,
            false => Tensors::new(),
        };
        for (name, label) in self.open_labels()?.iter() {
            if !labels.contains_key(name) {
                labels.insert(name.into(), label.read()?.clone());
            }
        }
        Ok(labels)
    }

    /// Reads the rows at `indices` of the labels that have one row per graph.
    ///
    /// # Errors
    /// If an index is out of range, or if reading fails.
    pub fn read_label_rows(&self, indices: &[usize]) -> Result<Tensors> {
        self.validate_indices(indices)?;
        let first_graph = self.part.indices(self.total_graph_count).start;
        let rows = build_ids(DType::I64, indices.len(), |row| (first_graph + indices[row]) as i64)?;
        let labels = self.open_labels()?.iter();
        labels
            .filter(|(_, label)| label.shape().first() == Some(&self.total_graph_count))
            .map(|(name, label)| {
                if self.label_range.end - self.label_range.start <= MAX_CACHED_LABEL_BYTES {
                    label.read()?;
                }
                Ok((name.into(), label.read_rows(&rows)?))
            })
            .collect()
    }
}

/// The file offsets of the sections of a graph file. The graphs follow the labels.
struct FileSections {
    graph_count: u64,
    /// The start of the array of graph offsets.
    index_start: u64,
    labels_start: u64,
    graphs_end: u64,
}

/// Version 1 is: header, graph count, lists of offsets, node counts and edge counts, labels,
/// graphs. `cursor` is after the version field.
fn locate_v1_sections(cursor: &mut HeaderCursor) -> Result<FileSections> {
    cursor.skip(HEADER_BYTES - 16)?;
    let graph_count = cursor.read_list_len(24)? as u64;
    cursor.expect_u64(graph_count, "the number of graphs")?;
    Ok(FileSections {
        graph_count,
        index_start: HEADER_BYTES + 16,
        labels_start: HEADER_BYTES + 32 + 24 * graph_count,
        graphs_end: cursor.file.size(),
    })
}

/// Version 2 is: header, end offset of the labels, labels, graphs, and the list of offsets between
/// two copies of its size. `cursor` is after the version field.
fn locate_v2_sections(cursor: &mut HeaderCursor) -> Result<FileSections> {
    cursor.expect_u64(2, "the graph type code")?;
    let graph_count = cursor.read_list_len(8)? as u64;
    cursor.skip(HEADER_BYTES + 8 - 32)?;
    let labels_start = cursor.offset();
    let index_bytes = 8 + 8 * graph_count;
    cursor.skip(cursor.remaining_bytes().saturating_sub(index_bytes + 16))?;
    let graphs_end = cursor.offset();
    if [cursor.read_u64()?, cursor.read_u64()?] != [index_bytes, graph_count] {
        let message = "truncated or corrupt: expected the graph index at the end of the file";
        return Err(cursor.data_error(16, message.into()));
    }
    let index_start = cursor.skip(8 * graph_count)?.start;
    cursor.expect_u64(index_bytes, "the size of the graph index")?;
    Ok(FileSections { graph_count, index_start, labels_start, graphs_end })
}
