"""The public names for graphs."""

from .batch import GraphBatch, batch_graphs
from .files import (
    GraphFile,
    load_graphs,
    load_labels,
    load_tensors,
    open_graphs,
    save_graphs,
    save_tensors,
)
from .graph import Features, Graph, add_reverse
from .sampling import (
    EID,
    Block,
    NeighborSampler,
    PinSAGESampler,
    RandomWalkNeighborSampler,
    sample_neighbors,
)
from .stream import WalkStream
from .walks import metapath_random_walk, node2vec_random_walk, pack_traces, random_walk

__all__ = [
    "EID",
    "Block",
    "Features",
    "Graph",
    "GraphBatch",
    "GraphFile",
    "NeighborSampler",
    "PinSAGESampler",
    "RandomWalkNeighborSampler",
    "WalkStream",
    "add_reverse",
    "batch_graphs",
    "load_graphs",
    "load_labels",
    "load_tensors",
    "metapath_random_walk",
    "node2vec_random_walk",
    "open_graphs",
    "pack_traces",
    "random_walk",
    "sample_neighbors",
    "save_graphs",
    "save_tensors",
]
