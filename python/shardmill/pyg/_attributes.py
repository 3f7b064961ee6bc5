"""Decides whether an attribute of `Data` or `HeteroData` belongs to nodes, edges or the graph.

PyG does not record that: it compares lengths, and if there are as many edges as nodes, it treats
every attribute without "edge" in its name as a node attribute.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from torch_geometric.data.storage import N_KEYS
from torch_geometric.typing import TensorFrame

import torch

Level: TypeAlias = Literal["node", "edge", "graph"]

#: The keys that describe the structure, and so are not features.
STRUCTURE_KEYS = ("edge_index", "num_nodes", "num_edges")
#: The private attribute of a store in which `to_pyg` records the `Origin` of each key.
_ORIGINS = "_shardmill_origins"


class Origin(NamedTuple):
    """The level and name that a key of a store had in a Shardmill graph."""

    level: Level
    name: str


def get_origins(store: Any) -> dict[str, Origin]:
    """Returns the valid origins. A label whose shape has changed was replaced, so it has none."""
    return {
        key: Origin(level, name)
        for key, (level, name, shape) in vars(store).get(_ORIGINS, {}).items()
        if key in store and (level != "graph" or shape == _get_shape(store[key]))
    }


def record_origins(store: Any, origins: Mapping[str, tuple[Level, str]]) -> None:
    # Plain tuples, so that a saved `Data` loads without Shardmill. Copies of a store share the old
    # dict, so it is replaced and not updated.
    records = {key: (*origin, _get_shape(store[key])) for key, origin in origins.items()}
    vars(store)[_ORIGINS] = vars(store).get(_ORIGINS, {}) | records


def merge_levels(node_attrs: Collection[str], edge_attrs: Collection[str]) -> dict[str, Level]:
    """Returns the level of each attribute that the caller listed."""
    if isinstance(node_attrs, str) or isinstance(edge_attrs, str):
        raise TypeError("node_attrs and edge_attrs must be lists of names, found a string")
    if duplicates := set(node_attrs) & set(edge_attrs):
        raise ValueError(f"{sorted(duplicates)} are in both node_attrs and edge_attrs")
    levels: dict[str, Level] = dict.fromkeys(node_attrs, "node")
    return levels | dict.fromkeys(edge_attrs, "edge")


def classify_attributes(
    data: Any, store: Any, counts: Mapping[Level, int], declared: Mapping[str, Level]
) -> dict[str, tuple[Level, int]]:
    """Returns the level of each attribute of `store`, and the axis that runs over its items.

    `counts` has the number of items at each level that the store can hold. Lengths decide where
    they can, then `declared` levels, recorded origins and PyG's naming conventions.
    """
    origins = get_origins(store)
    classified = {}
    for key, value in store.items():
        if key in STRUCTURE_KEYS:
            continue
        known_level = declared.get(key) or (origins[key].level if key in origins else None)
        classified[key] = _classify_attribute(data, store, key, value, counts, known_level)
    return classified


def _classify_attribute(
    data: Any,
    store: Any,
    key: str,
    value: Any,
    counts: Mapping[Level, int],
    known_level: Level | None,
) -> tuple[Level, int]:
    shape = _get_shape(value)
    if not shape or known_level == "graph" or key == "ptr":
        return "graph", 0
    if known_level and shape[0] == counts.get(known_level) and not _is_pair_list(key):
        return known_level, 0
    # PyG's convention for the target of a whole graph.
    if key == "y" and shape[0] == 1:
        return "graph", 0
    pyg_axis = data.__cat_dim__(key, value, store) if _is_array(value) else 0
    if not isinstance(pyg_axis, int):
        return "graph", 0
    # PyG lays out every name that contains "index" like `edge_index`, but most are plain features.
    for axis in [pyg_axis % len(shape)] + ([] if _is_pair_list(key) else [0]):
        levels = [level for level, count in counts.items() if shape[axis] == count]
        if key == "face" or (key.startswith("edge_label") and "edge" not in levels):
            break
        if len(levels) == 1:
            return levels[0], axis
        if levels:
            return known_level or _resolve_by_name(key, levels, shape[axis]), axis
    return "graph", 0


def _resolve_by_name(key: str, levels: list[Level], count: int) -> Level:
    if "edge" in levels and ("edge" in key or key == "e_id"):
        return "edge"
    if "node" in levels and (key in N_KEYS or "node" in key):
        return "node"
    if key == "y" and "graph" in levels:
        return "graph"
    if "node" in levels and (key == "y" or key in ("train_mask", "val_mask", "test_mask")):
        return "node"
    raise ValueError(
        f"attribute {key!r} has length {count}, which is the number of "
        f"{' and of '.join(f'{level}s' for level in levels)}; list it in node_attrs or edge_attrs"
    )


def _get_shape(value: Any) -> tuple[int, ...]:
    if isinstance(value, list | tuple | TensorFrame):
        return (len(value),)
    return tuple(getattr(value, "shape", ()))


def _is_pair_list(key: str) -> bool:
    return key == "face" or key.endswith(("edge_index", "label_index"))


def _is_array(value: Any) -> bool:
    return isinstance(value, torch.Tensor | np.ndarray)
