//! Random walks, in memory and as a stream.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::{PyList, PyString};
use shardmill::graph::walk::{self, WalkOptions, WalkSchedule, WalkStream, WalkTokenizer, Walker};
use shardmill::{Array, Result};
use shardmill_core::random::generate_seed;

use super::model::{GraphHandle, PyGraph};
use crate::arrays::NumPy;
use crate::call::{OrRaise, PartArgument, detached};
use crate::options::from_python;

fn to_matrix(values: impl Into<Array>, row_count: usize, column_count: usize) -> Result<NumPy> {
    values.into().reshape(&[row_count, column_count]).map(NumPy)
}

#[derive(IntoPyObject)]
struct WalkFields {
    traces: NumPy,
    edge_ids: Option<NumPy>,
    types: NumPy,
}

#[pyfunction]
fn sample_walks(
    py: Python<'_>,
    graph: &GraphHandle,
    nodes: NumPy,
    options: &Bound<'_, PyAny>,
    seed: Option<u64>,
    part: PartArgument,
) -> PyResult<WalkFields> {
    let graph = graph.graph();
    let nodes = nodes.ids()?;
    let options: WalkOptions = from_python(options)?;
    detached(py, || {
        let walker = Walker::new(&graph, &options)?;
        let walks = walker.sample_walks(&nodes, seed.unwrap_or_else(generate_seed), part.0)?;
        let walk_count = walks.len();
        let edge_ids = walks.edge_ids.map(|ids| to_matrix(ids, walk_count, walks.length));
        Ok(WalkFields {
            traces: to_matrix(walks.traces, walk_count, walks.length + 1)?,
            edge_ids: edge_ids.transpose()?,
            types: NumPy::of(walker.column_types()?),
        })
    })
}

#[derive(IntoPyObject)]
struct RaggedWalkFields {
    nodes: NumPy,
    lengths: NumPy,
    start_node_count: usize,
}

/// Samples walks without their start nodes and without padding.
#[pyfunction]
fn sample_ragged_walks(
    py: Python<'_>,
    graph: &GraphHandle,
    nodes: NumPy,
    options: &Bound<'_, PyAny>,
    walks_per_node: usize,
    seed: Option<u64>,
    part: PartArgument,
) -> PyResult<RaggedWalkFields> {
    let graph = graph.graph();
    let nodes = nodes.ids()?;
    let options: WalkOptions = from_python(options)?;
    detached(py, || {
        let seed = seed.unwrap_or_else(generate_seed);
        let walks = Walker::new(&graph, &options)?.sample_repeated_walks(
            &nodes,
            walks_per_node,
            seed,
            part.0,
        )?;
        let packed = walk::pack_traces(&walks.traces, walks.length + 1, 1)?;
        Ok(RaggedWalkFields {
            nodes: NumPy::of(packed.nodes),
            lengths: NumPy::of(packed.lengths),
            start_node_count: part.0.indices(nodes.len()).len(),
        })
    })
}

#[derive(IntoPyObject)]
struct PackedTraceFields {
    nodes: NumPy,
    types: NumPy,
    lengths: NumPy,
    offsets: NumPy,
}

#[pyfunction]
fn pack_traces(py: Python<'_>, traces: NumPy, types: NumPy) -> PyResult<PackedTraceFields> {
    let traces = traces.ids()?;
    let column_types = types.ids()?;
    detached(py, || {
        let packed = walk::pack_traces(&traces, column_types.len(), 0)?;
        Ok(PackedTraceFields {
            types: NumPy::of(packed.expand_types(&column_types)?),
            nodes: NumPy::of(packed.nodes),
            lengths: NumPy::of(packed.lengths),
            offsets: NumPy::of(packed.offsets),
        })
    })
}

#[pyclass(frozen, module = "shardmill._native.graph")]
struct WalkStreamHandle(WalkStream);

#[pymethods]
impl WalkStreamHandle {
    #[new]
    fn new(
        py: Python<'_>,
        graph: &GraphHandle,
        nodes: Option<NumPy>,
        options: &Bound<'_, PyAny>,
        schedule: &Bound<'_, PyAny>,
    ) -> PyResult<Self> {
        let graph = graph.graph();
        let options: WalkOptions = from_python(options)?;
        let mut schedule: WalkSchedule = from_python(schedule)?;
        schedule.nodes = nodes.as_ref().map(NumPy::ids).transpose()?;
        detached(py, || WalkStream::new(graph, options, schedule)).map(Self)
    }

    fn get_graph(&self) -> PyGraph {
        PyGraph(self.0.graph().clone())
    }

    fn with_epoch(&self, epoch: u64) -> Self {
        Self(self.0.with_epoch(epoch))
    }

    /// Returns the start and the end of the walk indices of `part`.
    fn get_part_range(&self, part: PartArgument) -> (usize, usize) {
        let range = part.0.indices(self.0.len());
        (range.start, range.end)
    }

    fn get_types(&self) -> PyResult<NumPy> {
        self.0.walker().and_then(|walker| walker.column_types()).map(NumPy::of).or_raise()
    }

    fn sample_traces(&self, py: Python<'_>, start: usize, end: usize) -> PyResult<NumPy> {
        detached(py, || {
            let walks = self.0.sample_walks(start..end)?;
            let walk_count = walks.len();
            to_matrix(walks.traces, walk_count, walks.length + 1)
        })
    }

    /// Returns PyG's `(pos_rw, neg_rw)` pair.
    fn sample_windows(
        &self,
        py: Python<'_>,
        start: usize,
        end: usize,
        context_size: usize,
        num_negative_samples: usize,
    ) -> PyResult<(NumPy, NumPy)> {
        detached(py, || {
            let windows = self.0.sample_windows(start..end, context_size, num_negative_samples)?;
            let to_window_matrix = |ids: Vec<i64>| {
                let window_count = ids.len() / context_size;
                to_matrix(ids, window_count, context_size)
            };
            Ok((to_window_matrix(windows.positive)?, to_window_matrix(windows.negative)?))
        })
    }

    fn sample_sentences<'py>(
        &self,
        py: Python<'py>,
        start: usize,
        end: usize,
    ) -> PyResult<Vec<Bound<'py, PyList>>> {
        let (walks, tokenizer) =
            detached(py, || Ok((self.0.sample_walks(start..end)?, WalkTokenizer::new(&self.0)?)))?;
        let traces = Vec::from_iter(walks.traces.iter());
        let mut buffer = Vec::new();
        let build_sentence = |walk| {
            let mut tokens = Vec::with_capacity(walks.length + 1);
            tokenizer.write_tokens(walk, &mut buffer, |token, _| {
                tokens.push(PyString::from_bytes(py, token));
                token.clear();
            });
            PyList::new(py, tokens.into_iter().collect::<PyResult<Vec<_>>>()?)
        };
        traces.chunks(walks.length + 1).map(build_sentence).collect()
    }

    fn save(&self, py: Python<'_>, path: PathBuf, part: PartArgument) -> PyResult<()> {
        detached(py, || self.0.save(path, part.0))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<WalkStreamHandle>()?;
    module.add_function(wrap_pyfunction!(sample_walks, module)?)?;
    module.add_function(wrap_pyfunction!(sample_ragged_walks, module)?)?;
    module.add_function(wrap_pyfunction!(pack_traces, module)?)
}
