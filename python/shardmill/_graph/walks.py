"""Random walks. One seed gives the same walks for any number of threads or parts."""

from __future__ import annotations

from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import validate_count, validate_optional_count
from .._arrays import Array, Part, to_id_array
from .._native import graph as native
from .arguments import Metapath, to_float, to_id_vector
from .graph import Graph, call_sampler, get_handle


def build_walk_options(
    g: Graph,
    *,
    metapath: Metapath | None = None,
    length: int | None = None,
    prob: str | None = None,
    restart_prob: ArrayLike | None = None,
    bias: tuple[float, float] | None = None,
    return_eids: bool = False,
) -> dict[str, Any]:
    """Returns the fields of the native `WalkOptions` that were passed. `bias` is ``(p, q)``."""
    options: dict[str, Any] = {}
    if metapath is not None:
        options["metapath"] = resolve_metapath(g, metapath)
    if length is not None:
        options["length"] = validate_count(length, "length")
    if prob is not None:
        options["prob"] = prob
    if restart_prob is not None:
        if np.ndim(restart_prob) > 1:
            shape = np.shape(restart_prob)
            raise ValueError(f"restart_prob must be a scalar or a 1-D array, found shape {shape}")
        options["restart_prob"] = np.asarray(restart_prob, np.float64).tolist()
    if bias is not None:
        p, q = bias
        options["bias"] = {"p": to_float(p, "p"), "q": to_float(q, "q")}
    if return_eids:
        options["return_eids"] = True
    return options


def resolve_metapath(g: Graph, metapath: Metapath) -> list[int]:
    """Returns the relation index of each step of `metapath`."""
    if isinstance(metapath, str):
        raise TypeError(f"metapath must be a list, such as {metapath.split(',')}")
    return get_handle(g).resolve_metapath(metapath)


def _sample_walks(
    g: Graph, nodes: ArrayLike, options: dict[str, Any], seed: int | None, part: Part
) -> dict[str, Any]:
    start_nodes = to_id_vector(nodes, "nodes")
    seed = validate_optional_count(seed, "seed")
    prob = options.get("prob")
    return call_sampler(g, prob, native.sample_walks, start_nodes, options, seed, part)


@overload
def random_walk(
    g: Graph,
    nodes: ArrayLike,
    *,
    metapath: Metapath | None = None,
    length: int | None = None,
    prob: str | None = None,
    restart_prob: ArrayLike | None = None,
    return_eids: Literal[False] = False,
    seed: int | None = None,
    part: Part = (0, 1),
) -> tuple[Array, Array]: ...
@overload
def random_walk(
    g: Graph,
    nodes: ArrayLike,
    *,
    metapath: Metapath | None = None,
    length: int | None = None,
    prob: str | None = None,
    restart_prob: ArrayLike | None = None,
    return_eids: Literal[True],
    seed: int | None = None,
    part: Part = (0, 1),
) -> tuple[Array, Array, Array]: ...
def random_walk(
    g: Graph,
    nodes: ArrayLike,
    *,
    metapath: Metapath | None = None,
    length: int | None = None,
    prob: str | None = None,
    restart_prob: ArrayLike | None = None,
    return_eids: bool = False,
    seed: int | None = None,
    part: Part = (0, 1),
) -> tuple[Array, ...]:
    """Samples one random walk along out-edges from each of `nodes`.

    Args:
        g: The graph.
        nodes: The start nodes. Repeat a node to get several walks from it.
        metapath: The relation of each step, or the sequence of node types if that is unambiguous.
            Optional if the graph has one relation.
        length: The number of steps. `metapath` is repeated or truncated to this length.
        prob: The name of the edge feature with the weights. A relation without it is sampled
            uniformly, and a node whose weights are all zero is a dead end.
        restart_prob: The probability that a walk ends before a step: one value, or one per step.
        return_eids: Whether to also return the edge ids.
        seed: The random seed. By default, each call uses a new one.
        part: Samples only this part of the walks.

    Returns:
        ``(traces, types)`` or ``(traces, eids, types)``. `traces` has one row of node ids per walk,
        beginning with the start node and padded with -1. `eids` has the edge id of each step, and
        `types` has the node type of each column.
    """
    options = build_walk_options(
        g,
        metapath=metapath,
        length=length,
        prob=prob,
        restart_prob=restart_prob,
        return_eids=return_eids,
    )
    walks = _sample_walks(g, nodes, options, seed, part)
    if return_eids:
        return walks["traces"], walks["edge_ids"], walks["types"]
    return walks["traces"], walks["types"]


def node2vec_random_walk(
    g: Graph,
    nodes: ArrayLike,
    p: float,
    q: float,
    walk_length: int,
    prob: str | None = None,
    return_eids: bool = False,
    *,
    seed: int | None = None,
    part: Part = (0, 1),
) -> Any:
    """Samples one exact node2vec walk of `walk_length` steps from each of `nodes`.

    After the first step, an edge's weight is multiplied by ``1 / p`` if it returns to the previous
    node, by 1 if its destination has an edge to the previous node, and by ``1 / q`` otherwise.

    Returns:
        ``traces`` or ``(traces, eids)``, as in `random_walk`.
    """
    options = build_walk_options(
        g, length=walk_length, prob=prob, bias=(p, q), return_eids=return_eids
    )
    walks = _sample_walks(g, nodes, options, seed, part)
    return (walks["traces"], walks["edge_ids"]) if return_eids else walks["traces"]


def metapath_random_walk(
    g: Graph,
    metapath: Metapath,
    nodes: ArrayLike,
    num_traces: int,
    *,
    seed: int | None = None,
    part: Part = (0, 1),
) -> tuple[Array, Array, Array]:
    """Samples `num_traces` unpadded walks from each of `nodes`, following `metapath` once.

    Returns:
        The concatenated walks without their start nodes, the step count of each walk, and the
        number of walks from each node. `part` selects a part of `nodes`.
    """
    walks_per_node = validate_count(num_traces, "num_traces")
    walks = native.sample_ragged_walks(
        get_handle(g),
        to_id_vector(nodes, "nodes"),
        build_walk_options(g, metapath=metapath),
        walks_per_node,
        validate_optional_count(seed, "seed"),
        part,
    )
    lengths = walks["lengths"]
    walk_counts = np.full(walks["start_node_count"], walks_per_node, lengths.dtype)
    return walks["nodes"], lengths, walk_counts


def pack_traces(traces: ArrayLike, types: ArrayLike) -> tuple[Array, Array, Array, Array]:
    """Removes the padding from the result of `random_walk`.

    Returns:
        The concatenated walks, the type of each of those nodes, and each walk's length and offset.
    """
    trace_ids = to_id_array(traces, "traces")
    column_types = to_id_vector(types, "types")
    if trace_ids.shape[1:] != column_types.shape:
        raise ValueError(
            f"traces must have {len(column_types)} columns to match types, "
            f"found shape {trace_ids.shape}"
        )
    packed = native.pack_traces(trace_ids, column_types)
    return packed["nodes"], packed["types"], packed["lengths"], packed["offsets"]
