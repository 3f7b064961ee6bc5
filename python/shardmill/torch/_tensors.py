"""Arrays and graphs as tensors that share their memory."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

import torch

from .._arrays import is_sparse
from .._graph import Block, Graph, GraphBatch


def to_tensor(array: Any) -> Any:
    """Returns a tensor that shares an array's memory, unless that is read-only.

    bfloat16 stays bfloat16, and a `csr_array` becomes a sparse CSR tensor.
    """
    if is_sparse(array):
        components = map(to_tensor, (array.indptr, array.indices, array.data))
        return torch.sparse_csr_tensor(*components, array.shape, check_invariants=False)
    if not array.flags.writeable:
        array = array.copy()
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def to_tensors(value: Any) -> Any:
    """Applies `to_tensor` to each array in nested dicts and tuples. Integers are unchanged."""
    if isinstance(value, Mapping):
        return {key: to_tensors(inner) for key, inner in value.items()}
    if isinstance(value, tuple):
        return tuple(map(to_tensors, value))
    return value if isinstance(value, int) else to_tensor(value)


def _collect_by_type(
    g: Graph | Block,
    node_getters: dict[str, Callable[[Any], Any]],
    edge_getters: dict[str, Callable[[Any], Any]],
) -> dict[str, Any]:
    is_homogeneous = len(g.ntypes) == len(g.canonical_etypes) == 1
    getters_and_types: list[tuple[Any, Any]] = [
        (node_getters, g.ntypes),
        (edge_getters, g.canonical_etypes),
    ]
    return {
        name: to_tensors(getter(None) if is_homogeneous else {key: getter(key) for key in keys})
        for getters, keys in getters_and_types
        for name, getter in getters.items()
    }


def graph_tensors(g: Graph) -> dict[str, Any]:
    """Returns `num_nodes`, `node_data`, `edges` and `edge_data`, by type if there are several.

    A `GraphBatch` also gives `graph_ids`, `node_offsets`, `edge_offsets` and `labels`.
    """
    node_getters: dict[str, Any] = {"num_nodes": g.num_nodes, "node_data": g.node_data}
    edge_getters: dict[str, Any] = {"edges": g.edges, "edge_data": g.edge_data}
    if not isinstance(g, GraphBatch):
        return _collect_by_type(g, node_getters, edge_getters)
    node_getters |= {"graph_ids": g.graph_ids, "node_offsets": g.node_offsets}
    edge_getters |= {"edge_offsets": g.edge_offsets}
    return _collect_by_type(g, node_getters, edge_getters) | {"labels": to_tensors(g.labels)}


def convert_block(block: Block) -> dict[str, Any]:
    node_getters: dict[str, Any] = {
        "src_nodes": block.src_nodes,
        "num_dst_nodes": block.num_dst_nodes,
    }
    return _collect_by_type(block, node_getters, {"edges": block.edges, "edge_ids": block.edge_ids})
