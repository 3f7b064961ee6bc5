"""Turns the indices of seed nodes into a PyG batch: sampling in Rust, then gathering attributes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from typing import Any

import numpy as np
from torch.utils.data import get_worker_info
from torch_geometric.data import HeteroData
from torch_geometric.loader.utils import index_select
from torch_geometric.sampler import HeteroSamplerOutput, SamplerOutput
from torch_geometric.sampler.base import NumNeighbors

import torch

from .. import _native
from .._arrays import Array
from .._graph import Block, Graph, NeighborSampler
from .._graph.arguments import to_id_vector, to_numpy
from ..torch import to_tensor
from ._attributes import Level, classify_attributes, get_origins, record_origins
from ._convert import convert_structure, get_store, iterate_stores, to_pyg
from ._seeds import SeedBatch

#: The fields of a sampler's output that are given by node type or edge type.
_TYPED_FIELDS = ("node", "row", "col", "edge", "num_sampled_nodes", "num_sampled_edges")


class SubgraphCollator:
    """The `collate_fn` of a `NeighborLoader`.

    It works in any DataLoader over seed indices, because Accelerate moves it into a new DataLoader.
    """

    def __init__(
        self,
        data: Any,
        num_neighbors: Any,
        input_nodes: Any,
        input_id: Any,
        *,
        replace: bool,
        weight_attr: str | None,
        declared_levels: dict[str, Level],
        transform: Callable[[Any], Any] | None,
        transform_sampler_output: Callable[[Any], Any] | None,
    ) -> None:
        self._data = data
        self._declared_levels = declared_levels
        self._graph = data if isinstance(data, Graph) else _convert_weighted(data, weight_attr)
        self._is_typed = isinstance(data, HeteroData) or not self._graph.is_homogeneous
        fanouts = _parse_fanouts(num_neighbors, self._graph)[::-1]
        self._sampler = NeighborSampler(fanouts, prob=weight_attr, replace=replace)
        self._ntype, self.seed_nodes, self._input_ids = _parse_seeds(input_nodes, self._graph)
        if input_id is not None:
            self._input_ids = to_numpy(input_id)
            if len(self._input_ids) != len(self.seed_nodes):
                raise ValueError(
                    f"input_id must have one id for each of the {len(self.seed_nodes)} input "
                    f"nodes, found {len(self._input_ids)}"
                )
        # A trial batch validates the arguments, without the side effects of the user's transforms.
        self._transform = self._transform_sampler_output = None
        self(SeedBatch(range(min(1, len(self.seed_nodes))), seed=0))
        self._transform = transform
        self._transform_sampler_output = transform_sampler_output
        self.build_indexes()

    def build_indexes(self) -> None:
        """Builds missing or stale indexes in this process, so that workers share them."""
        self._sampler._build_indexes(self._graph)

    def __call__(self, indices: Any) -> Any:
        if worker := get_worker_info():
            _native.share_cores_among(worker.num_workers)
        if not isinstance(indices, SeedBatch):
            indices = SeedBatch(indices, seed=int(torch.randint(2**62, ())))
        output = self._sample_subgraph(np.array(indices, np.int64), indices.seed)
        return output if indices.defers_gathering else self.gather_batch(output)

    def _sample_subgraph(self, indices: Array, seed: int) -> Any:
        g = self._graph
        nodes = {self._ntype: self.seed_nodes[indices]}
        hops = self._sampler._sample_blocks(g, nodes, seed, (0, 1), expand_once=True)[::-1]
        ntypes = g.ntypes
        etypes = g.canonical_etypes
        row, col = (
            {
                etype: _concatenate_ids([hop.edges(etype)[endpoint] for hop in hops])
                for etype in etypes
            }
            for endpoint in (0, 1)
        )
        input_ids = indices if self._input_ids is None else self._input_ids[indices]
        return HeteroSamplerOutput(
            node={ntype: _concatenate_ids([hops[-1].src_nodes(ntype)]) for ntype in ntypes},
            row=row,
            col=col,
            edge={
                etype: _concatenate_ids([hop.edge_ids(etype) for hop in hops]) for etype in etypes
            },
            num_sampled_nodes={ntype: _count_nodes_by_hop(hops, ntype) for ntype in ntypes},
            num_sampled_edges={etype: [hop.num_edges(etype) for hop in hops] for etype in etypes},
            metadata=(to_tensor(input_ids), None),
        )

    def gather_batch(self, output: Any) -> Any:
        """Returns the sampled subgraph with its attributes."""
        if self._transform_sampler_output:
            output = self._apply_output_transform(self._transform_sampler_output, output)
        is_graph = isinstance(self._data, Graph)
        batch = self._gather_from_graph(output) if is_graph else self._gather_from_data(output)
        for ntype, node_ids in output.node.items():
            store = get_store(batch, ntype)
            store.n_id = store.n_id if "n_id" in store else node_ids
            store.num_sampled_nodes = output.num_sampled_nodes[ntype]
        for etype, edge_ids in output.edge.items():
            store = get_store(batch, etype)
            store.e_id = store.e_id if "e_id" in store else edge_ids
            store.num_sampled_edges = output.num_sampled_edges[etype]
        store = get_store(batch, self._ntype)
        store.input_id = output.metadata[0]
        store.batch_size = len(output.metadata[0])
        return self._transform(batch) if self._transform else batch

    def _apply_output_transform(self, transform: Callable[[Any], Any], output: Any) -> Any:
        if self._is_typed:
            return transform(output)
        fields = {name: next(iter(getattr(output, name).values())) for name in _TYPED_FIELDS}
        result = transform(SamplerOutput(**fields, metadata=output.metadata))
        for name in _TYPED_FIELDS:
            setattr(output, name, dict.fromkeys(getattr(output, name), getattr(result, name)))
        output.metadata = result.metadata
        return output

    def _gather_from_data(self, output: Any) -> Any:
        g = self._graph
        batch = copy(self._data)
        for store, features in iterate_stores(self._data, g):
            batch_store = get_store(batch, store._key)
            ids = {}
            if "node" in features:
                ids["node"] = output.node[store._key or self._ntype]
                batch_store.num_nodes = len(ids["node"]) if _needs_node_count(store) else None
            if "edge" in features:
                etype = store._key or g.canonical_etypes[0]
                ids["edge"] = output.edge[etype]
                edge_index = torch.stack([output.row[etype], output.col[etype]])
                device = store.edge_index.device if "edge_index" in store else None
                batch_store.edge_index = edge_index.to(device)
                batch_store["num_edges"] = None
            counts = {level: view._get_row_count() for level, view in features.items()}
            classified = classify_attributes(self._data, store, counts, self._declared_levels)
            for key, (level, axis) in classified.items():
                if key in ("adj", "adj_t"):
                    raise ValueError(f"{key!r} cannot be sampled; delete it, and keep edge_index")
                if level != "graph":
                    batch_store[key] = _select_items(store[key], ids[level], axis)
            # A batch can have as many edges as nodes, even if the graph does not.
            levels = {key: (level, key) for key, (level, _) in classified.items()}
            record_origins(batch_store, levels | get_origins(store))
        return batch

    def _gather_from_graph(self, output: Any) -> Any:
        def read_rows(get_features: Callable[[Any], Any], ids: dict[Any, Any]) -> dict[Any, Any]:
            return {
                key: {name: get_features(key).rows(name, ids[key]) for name in get_features(key)}
                for key in ids
            }

        subgraph = Graph(
            {etype: (output.row[etype], output.col[etype]) for etype in output.row},
            num_nodes={ntype: len(ids) for ntype, ids in output.node.items()},
            node_data=read_rows(self._graph.node_data, output.node),
            edge_data=read_rows(self._graph.edge_data, output.edge),
        )
        subgraph.labels = self._graph.labels
        return to_pyg(subgraph)


def _needs_node_count(store: Any) -> bool:
    return "num_nodes" in store or "x" not in store


def _convert_weighted(data: Any, weight_attr: str | None) -> Graph:
    """Returns a graph with the edges and weights of `data`, but no other attribute."""
    g = convert_structure(data)
    for store, features in iterate_stores(data, g):
        if "edge" in features and weight_attr is not None and weight_attr in store:
            # A copy, because torch frees a tensor's memory when it moves it to shared memory.
            features["edge"][weight_attr] = to_numpy(store[weight_attr]).copy()
            features["edge"]._track_source(weight_attr, store[weight_attr])
    return g


def _parse_fanouts(num_neighbors: Any, g: Graph) -> list[Any]:
    if isinstance(num_neighbors, NumNeighbors):
        num_neighbors = num_neighbors.get_values(g.canonical_etypes)
    if not isinstance(num_neighbors, Mapping):
        return list(num_neighbors)
    if len(set(map(len, num_neighbors.values()))) != 1:
        raise ValueError("num_neighbors must have the same number of hops for every edge type")
    return [
        dict(zip(num_neighbors, hop, strict=True))
        for hop in zip(*num_neighbors.values(), strict=True)
    ]


def _parse_seeds(input_nodes: Any, g: Graph) -> tuple[str, Array, Array | None]:
    """Returns the node type, the node ids and, for a mask, the `input_id` of each seed."""
    ntype = g.ntypes[0]
    nodes = input_nodes
    if isinstance(nodes, str):
        ntype = nodes
        nodes = None
    elif isinstance(nodes, Sequence) and len(nodes) == 2 and isinstance(nodes[0], str):
        ntype, nodes = nodes
    elif len(g.ntypes) > 1:
        raise ValueError(f"input_nodes must name one of the node types {g.ntypes}")
    node_count = g.num_nodes(ntype)
    nodes = np.arange(node_count) if nodes is None else to_numpy(nodes)
    if nodes.dtype != bool:
        return ntype, to_id_vector(nodes, "input_nodes").copy(), None
    if nodes.shape != (node_count,):
        raise ValueError(f"input_nodes is a mask of shape {nodes.shape} for {node_count} nodes")
    # As in PyG, `input_id` is the node id for a mask, and otherwise the index among the seeds.
    node_ids = np.flatnonzero(nodes)
    return ntype, node_ids, node_ids


def _select_items(values: Any, ids: Any, axis: int) -> Any:
    if isinstance(values, list | tuple):
        return type(values)(values[index] for index in ids.tolist())
    if isinstance(values, np.ndarray):
        selected = values.take(ids.numpy(), axis)
        return selected if selected.dtype.kind in "OSUMm" else to_tensor(selected)
    if not hasattr(values, "device"):
        return values[ids.numpy()]  # A SciPy matrix, or another container with NumPy's indexing.
    if getattr(values, "layout", torch.strided) != torch.strided:
        selected = values.to_sparse().index_select(axis, ids.to(values.device))
        return selected.to_sparse(layout=values.layout)
    return index_select(values, ids.to(values.device), axis)


def _concatenate_ids(arrays: list[Array]) -> Any:
    return to_tensor(np.concatenate(arrays, dtype=np.int64))


def _count_nodes_by_hop(hops: list[Block], ntype: str) -> list[int]:
    totals = [0, hops[0].num_dst_nodes(ntype), *(hop.num_src_nodes(ntype) for hop in hops)]
    return np.diff(totals).tolist()
