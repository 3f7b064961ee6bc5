"""Neighbor sampling. One seed gives the same sample for any number of threads or parts."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import validate_count, validate_optional_count
from .._arrays import Array, Part
from .._native import graph as native
from .arguments import EdgeType, Metapath, Triple, to_float, to_id_vector
from .graph import Graph, call_sampler, get_handle

#: The edge feature of a sample that holds the edge ids in the original graph, as `dgl.EID`.
EID = "_ID"

Fanout: TypeAlias = int | Mapping[Any, int]
Nodes: TypeAlias = ArrayLike | Mapping[str, ArrayLike]
Direction: TypeAlias = Literal["in", "out"]


def _group_by_type(
    values: Any, parameter_name: str, type_count: int, resolve_type: Callable[[Any], int]
) -> list[Array]:
    """Converts ids, or a dict of ids by type, to one id array per type index."""
    ids_by_type = [np.empty(0, np.int64)] * type_count
    for key, ids in (values if isinstance(values, Mapping) else {None: values}).items():
        ids_by_type[resolve_type(key)] = to_id_vector(ids, parameter_name)
    return ids_by_type


def _group_nodes(g: Graph, nodes: Nodes) -> list[Array]:
    resolve_ntype = get_handle(g).resolve_ntype
    return _group_by_type(nodes, "nodes", len(g.ntypes), resolve_ntype)


def _resolve_fanouts(g: Graph, fanout: Fanout) -> list[int | None]:
    """Returns the fanout of each relation. None selects all edges."""

    def validate_fanout(value: int) -> int | None:
        return None if value == -1 else validate_count(value, "a fanout other than -1")

    handle = get_handle(g)
    if not isinstance(fanout, Mapping):
        return [validate_fanout(fanout)] * len(g.etypes)
    fanouts = {
        handle.resolve_relation(etype): validate_fanout(value) for etype, value in fanout.items()
    }
    if missing := [etype for index, etype in enumerate(g.canonical_etypes) if index not in fanouts]:
        raise ValueError(f"fanout has no entry for {missing}; use 0 to skip a relation")
    return [fanouts[relation] for relation in range(len(fanouts))]


def _build_sample_options(edge_dir: Direction, prob: str | None, replace: bool) -> dict[str, Any]:
    """Returns the fields of the native `SampleOptions`."""
    if edge_dir not in ("in", "out"):
        raise ValueError(f"edge_dir must be 'in' or 'out', found {edge_dir!r}")
    return {"edge_dir": edge_dir, "prob": prob, "replace": bool(replace)}


def sample_neighbors(
    g: Graph,
    nodes: Nodes,
    fanout: Fanout,
    edge_dir: Direction = "in",
    prob: str | None = None,
    replace: bool = False,
    *,
    exclude_edges: ArrayLike | Mapping[Any, ArrayLike] | None = None,
    seed: int | None = None,
    part: Part = (0, 1),
) -> Graph:
    """Samples edges for each of `nodes`.

    Args:
        g: The graph.
        nodes: Node ids, or a dict of ids by node type. A repeated node is sampled independently.
        fanout: The number of edges per node and relation, or a dict by relation. -1 selects all.
        edge_dir: Whether to sample in-edges or out-edges.
        prob: The name of the edge feature with weights or a mask. Weight 0 is never sampled.
        replace: Whether to sample with replacement.
        exclude_edges: Edge ids, or a dict of ids by relation, that are never sampled.
        seed: The random seed. By default, each call uses a new one.
        part: Samples only this part of each type's nodes.

    Returns:
        A graph with all nodes of `g` and the sampled edges. The edges keep their features, and the
        feature `EID` holds their ids in `g`.
    """
    excluded_edges = []
    if exclude_edges is not None:
        resolve = get_handle(g).resolve_relation
        excluded_edges = _group_by_type(exclude_edges, "exclude_edges", len(g.etypes), resolve)
    return call_sampler(
        g,
        prob,
        native.sample_neighbors,
        nodes=_group_nodes(g, nodes),
        fanouts=_resolve_fanouts(g, fanout),
        options=_build_sample_options(edge_dir, prob, replace),
        excluded_edges=excluded_edges,
        seed=validate_optional_count(seed, "seed"),
        part=part,
    )


class Block:
    """The sampled edges of one layer, with block-local node ids.

    The destination nodes are a prefix of the source nodes. An `ntype` or `etype` argument is
    optional if the graph has only one such type.
    """

    def __init__(
        self,
        g: Graph,
        src_nodes: list[Array],
        num_dst_nodes: list[int],
        edges: list[tuple[Array, Array]],
        edge_ids: list[Array],
    ) -> None:
        self.ntypes: list[str] = g.ntypes
        self.canonical_etypes: list[Triple] = g.canonical_etypes
        self._src_nodes = src_nodes
        self._num_dst_nodes = num_dst_nodes
        self._edges = edges
        self._edge_ids = edge_ids
        # An empty graph resolves the type names, so that pickling a block does not pickle `g`.
        self._types = g._handle.create_empty_graph()

    def src_nodes(self, ntype: str | None = None) -> Array:
        """Returns the original id of each source node."""
        return self._src_nodes[self._types._handle.resolve_ntype(ntype)]

    def dst_nodes(self, ntype: str | None = None) -> Array:
        """Returns the original id of each destination node."""
        type_index = self._types._handle.resolve_ntype(ntype)
        return self._src_nodes[type_index][: self._num_dst_nodes[type_index]]

    def edges(self, etype: EdgeType | None = None) -> tuple[Array, Array]:
        """Returns each edge's source and destination, as indices into `src_nodes`."""
        return self._edges[self._types._handle.resolve_relation(etype)]

    def edge_ids(self, etype: EdgeType | None = None) -> Array:
        """Returns the original id of each edge."""
        return self._edge_ids[self._types._handle.resolve_relation(etype)]

    def num_src_nodes(self, ntype: str | None = None) -> int:
        """Returns the number of source nodes of one type, or of all types."""
        return sum(map(len, self._src_nodes)) if ntype is None else len(self.src_nodes(ntype))

    def num_dst_nodes(self, ntype: str | None = None) -> int:
        """Returns the number of destination nodes of one type, or of all types."""
        return sum(self._num_dst_nodes) if ntype is None else len(self.dst_nodes(ntype))

    def num_edges(self, etype: EdgeType | None = None) -> int:
        """Returns the number of edges of one relation, or of all relations."""
        return sum(map(len, self._edge_ids)) if etype is None else len(self.edge_ids(etype))

    def __repr__(self) -> str:
        nodes = f"{self.num_src_nodes()} source nodes, {self.num_dst_nodes()} destination nodes"
        return f"Block({nodes}, {self.num_edges()} edges)"


class NeighborSampler:
    """Samples the multi-hop neighborhood of a batch of nodes, as one `Block` per GNN layer.

    `fanouts` starts with the outermost layer. With ``[15, 10]``, each batch node samples 10 edges
    per relation; then the batch nodes and their sampled neighbors each sample 15. The other
    arguments are those of `sample_neighbors`.
    """

    def __init__(
        self,
        fanouts: Sequence[Fanout],
        edge_dir: Direction = "in",
        prob: str | None = None,
        *,
        replace: bool = False,
    ) -> None:
        _build_sample_options(edge_dir, prob, replace)  # Validates the arguments.
        self.fanouts = list(fanouts)
        self.edge_dir = edge_dir
        self.prob = prob
        self.replace = replace

    def sample(
        self, g: Graph, nodes: Nodes, *, seed: int | None = None, part: Part = (0, 1)
    ) -> tuple[Any, Any, list[Block]]:
        """Returns ``(input_nodes, output_nodes, blocks)``, with the outermost block first.

        The nodes are dicts by type if `nodes` is a dict. For a given `seed` and layer, a node gets
        the same edges in any batch or `part`, so use a different seed for each epoch.
        """
        blocks = self._sample_blocks(g, nodes, seed, part, expand_once=False)
        if not isinstance(nodes, Mapping):
            return blocks[0].src_nodes(), blocks[-1].dst_nodes(), blocks
        inputs = {ntype: blocks[0].src_nodes(ntype) for ntype in g.ntypes}
        return inputs, {ntype: blocks[-1].dst_nodes(ntype) for ntype in nodes}, blocks

    def _sample_blocks(
        self, g: Graph, nodes: Nodes, seed: int | None, part: Part, *, expand_once: bool
    ) -> list[Block]:
        """With `expand_once`, each hop samples only the nodes that the previous hop added."""
        layers = call_sampler(
            g,
            self.prob,
            native.sample_blocks,
            fanouts=[_resolve_fanouts(g, fanout) for fanout in self.fanouts],
            options=_build_sample_options(self.edge_dir, self.prob, self.replace),
            nodes=_group_nodes(g, nodes),
            expand_once=expand_once,
            seed=validate_optional_count(seed, "seed"),
            part=part,
        )
        return [Block(g, **layer) for layer in layers]

    def _build_indexes(self, g: Graph) -> None:
        """Builds the index of every relation with a nonzero fanout. One batch may not use all."""
        layers = [_resolve_fanouts(g, fanout) for fanout in self.fanouts]
        is_used = [any(fanout != 0 for fanout in fanouts) for fanouts in zip(*layers, strict=True)]
        fanout = dict(zip(g.canonical_etypes, map(int, is_used), strict=False))
        nodes = {ntype: np.arange(min(1, g.num_nodes(ntype))) for ntype in g.ntypes}
        NeighborSampler([fanout], self.edge_dir, self.prob).sample(g, nodes, seed=0)

    def __repr__(self) -> str:
        options = f"edge_dir={self.edge_dir!r}, prob={self.prob!r}, replace={self.replace}"
        return f"NeighborSampler({self.fanouts}, {options})"


class _PinSageSettings(NamedTuple):
    """Fields of the native `PinSageSampler`. Their order is part of the pickled layout."""

    num_traversals: int
    termination_prob: float
    num_random_walks: int
    num_neighbors: int
    weight_column: str


class RandomWalkNeighborSampler:
    """Selects as a node's neighbors the nodes that short random walks from it visit most often.

    Args:
        G: The graph.
        num_traversals: The maximum number of metapath traversals per walk. The last node of each
            traversal counts as a visit.
        termination_prob: The probability that a walk ends between two traversals.
        num_random_walks: The number of walks from each node.
        num_neighbors: The maximum number of neighbors per node. Ties go to the larger id.
        metapath: One traversal, which must end on its first node type. Optional if the graph has
            one relation.
        weight_column: The name of the edge feature that receives the visit counts.
    """

    def __init__(
        self,
        G: Graph,
        num_traversals: int,
        termination_prob: float,
        num_random_walks: int,
        num_neighbors: int,
        metapath: Metapath | None = None,
        weight_column: str = "weights",
    ) -> None:
        if metapath is None and len(get_handle(G).get_relations()) > 1:
            raise ValueError("metapath is required for a graph with several relations")
        self.G = G
        self.metapath: list[EdgeType] = list(G.canonical_etypes if metapath is None else metapath)
        self._settings = _PinSageSettings(
            num_traversals=validate_count(num_traversals, "num_traversals"),
            termination_prob=to_float(termination_prob, "termination_prob"),
            num_random_walks=validate_count(num_random_walks, "num_random_walks"),
            num_neighbors=validate_count(num_neighbors, "num_neighbors"),
            weight_column=weight_column,
        )
        self([])  # Validates the settings.

    def __call__(self, nodes: ArrayLike, *, seed: int | None = None, part: Part = (0, 1)) -> Graph:
        """Returns a graph on all nodes of the type, with edges from the neighbors to `nodes`."""
        handle = get_handle(self.G)
        options = {"metapath": handle.resolve_metapath(self.metapath), **self._settings._asdict()}
        start_nodes = to_id_vector(nodes, "nodes")
        seed = validate_optional_count(seed, "seed")
        return native.sample_pinsage_neighbors(handle, start_nodes, options, seed, part)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_settings": tuple(self._settings)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _settings=_PinSageSettings(*state["_settings"]))

    def __repr__(self) -> str:
        return f"{type(self).__name__}{self._settings[:4]} along {self.metapath}"


class PinSAGESampler(RandomWalkNeighborSampler):
    """A `RandomWalkNeighborSampler` whose metapath goes from `ntype` to `other_type` and back."""

    def __init__(
        self,
        G: Graph,
        ntype: str,
        other_type: str,
        num_traversals: int,
        termination_prob: float,
        num_random_walks: int,
        num_neighbors: int,
        weight_column: str = "weights",
    ) -> None:
        handle = get_handle(G)
        forward = G.canonical_etypes[handle.find_relation_between(ntype, other_type)]
        backward = G.canonical_etypes[handle.find_relation_between(other_type, ntype)]
        super().__init__(
            G,
            num_traversals,
            termination_prob,
            num_random_walks,
            num_neighbors,
            [forward, backward],
            weight_column,
        )
