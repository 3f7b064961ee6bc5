"""Converts graphs to and from PyTorch Geometric."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Iterator, Mapping
from functools import cache
from typing import Any

import numpy as np
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.data.storage import E_KEYS

import torch

from .._arrays import Array
from .._graph import Features, Graph, GraphBatch
from .._graph.arguments import to_numpy
from ..torch import to_tensor
from ._attributes import (
    STRUCTURE_KEYS,
    Level,
    classify_attributes,
    get_origins,
    merge_levels,
    record_origins,
)

#: The keys from which PyG would infer a different graph structure.
_RESERVED_KEYS = (*STRUCTURE_KEYS, "ptr", "adj", "adj_t")


def to_pyg(g: Graph) -> Any:
    """Returns `Data` for a graph of one node type and relation, else `HeteroData`.

    Features and labels keep their names and share their memory. A name that is already in use gets
    the prefix ``node_``, ``edge_`` or ``graph_``, which `from_pyg` removes. A name that a PyG
    attribute would shadow, such as ``size``, gets the prefix with a warning. A `GraphBatch` adds
    `batch`, `ptr` and `num_graphs`.
    """
    data = Data() if g.is_homogeneous else HeteroData()
    for ntype in g.ntypes:
        store = get_store(data, ntype)
        store.num_nodes = g.num_nodes(ntype)
        if isinstance(g, GraphBatch):
            store.batch = to_tensor(g.graph_ids(ntype))
            store.ptr = to_tensor(g.node_offsets(ntype))
        _add_arrays(data, store, g.node_data(ntype), "node")
    for etype in g.canonical_etypes:
        store = get_store(data, etype)
        store.edge_index = to_tensor(np.stack(g.edges(etype), dtype=np.int64))
        _add_arrays(data, store, g.edge_data(etype), "edge")
    if isinstance(g, GraphBatch):
        data.num_graphs = g.batch_size
    _add_arrays(data, get_store(data, None), g.labels, "graph")
    return data


def get_store(data: Any, key: Any) -> Any:
    """Returns the store of the node type or edge type `key`, or the global store for None."""
    return data[key] if key is not None and isinstance(data, HeteroData) else data.stores[0]


def _add_arrays(data: Any, store: Any, arrays: Mapping[str, Array], level: Level) -> None:
    if not arrays:
        return
    used_keys = {*_RESERVED_KEYS, *store.keys(), *(() if level == "edge" else E_KEYS)}
    owner_type: Any = type(data if store is get_store(data, None) else store)
    if owner_type is HeteroData:
        used_keys.update(data.node_types, (name for _, name, _ in data.edge_types))
    origins = {}
    for name, array in arrays.items():
        key = name
        while key in used_keys or (key != name and key in arrays) or _is_shadowed(owner_type, key):
            key = f"{level}_{key}"
        if _is_shadowed(owner_type, name):
            message = f"PyG uses the name {name!r} itself, so that {level} attribute is now {key!r}"
            warnings.warn(message, stacklevel=3)
        used_keys.add(key)
        store[key] = to_tensor(array)
        origins[key] = (level, name)
    record_origins(store, origins)


@cache
def _is_shadowed(owner_type: type, key: str) -> bool:
    """Whether reading the attribute `key` finds a method or a property of PyG, not the value."""
    probe = owner_type()
    value = torch.zeros(1)
    try:
        probe[key] = value
        return getattr(probe, key) is not value
    except Exception:  # A property that cannot be computed on an empty store.
        return True


def from_pyg(
    data: Any,
    *,
    node_attrs: Collection[str] = (),
    edge_attrs: Collection[str] = (),
    exclude: Collection[str] = (),
) -> Graph:
    """Returns the graph of `Data` or `HeteroData`, or the `GraphBatch` of a batch of them.

    Numeric tensors, arrays and lists become node features, edge features or `Graph.labels`. A
    warning names the attributes that cannot be kept, such as strings and sparse tensors.

    Args:
        data: The PyG object. Its edges must be in `edge_index`.
        node_attrs: Attributes to treat as node attributes when the node and edge counts are equal
            and the name is ambiguous.
        edge_attrs: Attributes to treat as edge attributes in that case.
        exclude: Attributes to omit without a warning.
    """
    declared = merge_levels(node_attrs, edge_attrs)
    g = _attach_offsets(convert_structure(data), data)
    omitted = {exclude} if isinstance(exclude, str) else set(exclude)
    if isinstance(g, GraphBatch):
        omitted |= {"batch", "ptr", "num_graphs"}
    unsupported = []
    for store, features in iterate_stores(data, g):
        counts = {level: view._get_row_count() for level, view in features.items()}
        if isinstance(g, GraphBatch) and store is get_store(data, None):
            counts["graph"] = g.batch_size
        origins = get_origins(store)
        levels: dict[str, Level] = {**declared, **dict.fromkeys(omitted, "graph")}
        for key, (level, axis) in classify_attributes(data, store, counts, levels).items():
            if key in omitted:
                continue
            array = _convert_numeric(store[key])
            name = origins[key].name if key in origins else key
            target = g.labels if level == "graph" else features[level]
            is_typed_label = level == "graph" and store is not get_store(data, None)
            if array is None or axis != 0 or is_typed_label:
                unsupported.append(key if store._key is None else f"{store._key}.{key}")
                continue
            # Given the tensor itself, the graph can track in-place operations on weights.
            is_edge_tensor = level == "edge" and isinstance(store[key], torch.Tensor)
            target[key if name in target else name] = store[key] if is_edge_tensor else array
    if unsupported:
        warnings.warn(
            f"from_pyg cannot keep {unsupported}: a graph holds dense numeric arrays, with nodes "
            "or edges along axis 0 or at graph level. Pass them in `exclude` to omit them",
            stacklevel=2,
        )
    return g


def convert_structure(data: Any) -> Graph:
    """Returns the nodes and edges of `data`, without attributes."""
    if isinstance(data, HeteroData):
        return Graph(
            {etype: _get_edge_index(store) for etype, store in data.edge_items()},
            num_nodes={ntype: store.num_nodes for ntype, store in data.node_items()},
        )
    return Graph(_get_edge_index(data), num_nodes=data.num_nodes)


def iterate_stores(data: Any, g: Graph) -> Iterator[tuple[Any, dict[Level, Features]]]:
    """Yields each store of `data`, with the features of `g` that its attributes can map to."""
    if not isinstance(data, HeteroData):
        yield get_store(data, None), {"node": g.node_data(), "edge": g.edge_data()}
        return
    yield get_store(data, None), {}
    for ntype, store in data.node_items():
        yield store, {"node": g.node_data(ntype)}
    for etype, store in data.edge_items():
        yield store, {"edge": g.edge_data(etype)}


def _get_edge_index(store: Any) -> Any:
    if "edge_index" in store:
        if store.edge_index.layout == torch.strided:
            return store.edge_index.cpu().numpy()
    elif "adj_t" not in store and "adj" not in store:
        return np.empty((2, 0), np.int64)
    raise ValueError("expected a dense edge_index of shape (2, edge_count), found a sparse matrix")


def _attach_offsets(g: Graph, data: Any) -> Graph:
    """Returns `g` as a `GraphBatch` if `data` is a batch whose edges are grouped by graph."""
    stores = dict(data.node_items()) if isinstance(data, HeteroData) else {g.ntypes[0]: data}
    is_batch = isinstance(data, Batch) or "num_graphs" in data
    if not is_batch or not all(ntype in stores and "ptr" in stores[ntype] for ntype in g.ntypes):
        return g
    node_offsets = {ntype: to_numpy(stores[ntype].ptr).astype(np.int64) for ntype in g.ntypes}
    if any(offsets[-1] != g.num_nodes(ntype) for ntype, offsets in node_offsets.items()):
        return g
    edge_offsets = []
    for etype in g.canonical_etypes:
        src_graphs, dst_graphs = (
            np.searchsorted(node_offsets[ntype], ids, "right") - 1
            for ntype, ids in zip(etype[::2], g.edges(etype), strict=True)
        )
        if (src_graphs != dst_graphs).any() or (np.diff(src_graphs) < 0).any():
            return g
        edge_offsets.append(np.searchsorted(src_graphs, np.arange(len(node_offsets[etype[0]]))))
    return GraphBatch(g._handle, list(node_offsets.values()), edge_offsets, labels={})


def _convert_numeric(value: Any) -> Array | None:
    """Returns `value` as a dense numeric array, or None if it is not one."""
    try:
        array = to_numpy(value)
    except (TypeError, ValueError, RuntimeError):
        return None
    return array if array.dtype.kind in "biufc" or array.dtype.name == "bfloat16" else None
