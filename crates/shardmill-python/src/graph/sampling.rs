//! Neighbor samplers. Nodes, fanouts and edges are lists indexed by node type or by relation.

use pyo3::prelude::*;
use shardmill::Ids;
use shardmill::graph::sample::{
    self, Fanout, NeighborSampler, PinSageSampler, SampleOptions, SampledBlock,
};
use shardmill_core::random::generate_seed;

use super::model::{GraphHandle, PyGraph};
use crate::arrays::NumPy;
use crate::call::{PartArgument, detached};
use crate::options::from_python;

fn to_id_lists(arrays: &[NumPy]) -> PyResult<Vec<Ids>> {
    arrays.iter().map(NumPy::ids).collect()
}

#[pyfunction]
#[expect(clippy::too_many_arguments, reason = "they mirror the Python function")]
fn sample_neighbors(
    py: Python<'_>,
    graph: &GraphHandle,
    nodes: Vec<NumPy>,
    fanouts: Vec<Option<usize>>,
    options: &Bound<'_, PyAny>,
    excluded_edges: Vec<NumPy>,
    seed: Option<u64>,
    part: PartArgument,
) -> PyResult<PyGraph> {
    let graph = graph.graph();
    let nodes = to_id_lists(&nodes)?;
    let fanout = Fanout::PerRelation(fanouts);
    let options: SampleOptions = from_python(options)?;
    let excluded_edges = to_id_lists(&excluded_edges)?;
    let seed = seed.unwrap_or_else(generate_seed);
    detached(py, || {
        sample::sample_neighbors(&graph, &nodes, &fanout, &options, &excluded_edges, seed, part.0)
    })
    .map(PyGraph)
}

/// A [`SampledBlock`] as a dict, whose keys are parameters of `Block`.
#[derive(IntoPyObject)]
struct BlockFields {
    src_nodes: Vec<NumPy>,
    num_dst_nodes: Vec<usize>,
    edges: Vec<(NumPy, NumPy)>,
    edge_ids: Vec<NumPy>,
}

impl From<SampledBlock> for BlockFields {
    fn from(block: SampledBlock) -> Self {
        let edges =
            block.edges.into_iter().map(|edges| (NumPy::of(edges.src), NumPy::of(edges.dst)));
        Self {
            src_nodes: block.src_nodes.into_iter().map(NumPy::of).collect(),
            num_dst_nodes: block.num_dst_nodes,
            edges: edges.collect(),
            edge_ids: block.edge_ids.into_iter().map(NumPy::of).collect(),
        }
    }
}

#[pyfunction]
#[expect(clippy::too_many_arguments, reason = "they mirror the Python method")]
fn sample_blocks(
    py: Python<'_>,
    graph: &GraphHandle,
    nodes: Vec<NumPy>,
    fanouts: Vec<Vec<Option<usize>>>,
    options: &Bound<'_, PyAny>,
    expand_once: bool,
    seed: Option<u64>,
    part: PartArgument,
) -> PyResult<Vec<BlockFields>> {
    let graph = graph.graph();
    let nodes: Vec<_> =
        to_id_lists(&nodes)?.iter().map(|nodes| nodes.slice(part.0.indices(nodes.len()))).collect();
    let fanouts = fanouts.into_iter().map(Fanout::PerRelation).collect();
    let sampler = NeighborSampler::new(fanouts, from_python(options)?);
    let seed = seed.unwrap_or_else(generate_seed);
    let blocks = detached(py, || match expand_once {
        true => sampler.sample_subgraph(&graph, &nodes, seed),
        false => sampler.sample_blocks(&graph, &nodes, seed),
    })?;
    Ok(blocks.into_iter().map(BlockFields::from).collect())
}

#[pyfunction]
fn sample_pinsage_neighbors(
    py: Python<'_>,
    graph: &GraphHandle,
    nodes: NumPy,
    options: &Bound<'_, PyAny>,
    seed: Option<u64>,
    part: PartArgument,
) -> PyResult<PyGraph> {
    let graph = graph.graph();
    let nodes = nodes.ids()?;
    let sampler: PinSageSampler = from_python(options)?;
    let seed = seed.unwrap_or_else(generate_seed);
    detached(py, || sampler.sample_neighbors(&graph, &nodes, seed, part.0)).map(PyGraph)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(sample_neighbors, module)?)?;
    module.add_function(wrap_pyfunction!(sample_blocks, module)?)?;
    module.add_function(wrap_pyfunction!(sample_pinsage_neighbors, module)?)
}
