"""The heterogeneous graph."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import validate_count
from .._arrays import Array, is_sparse
from .._native.graph import FeatureOwner, GraphHandle
from .aliases import ArrayAliases, TensorAlias
from .arguments import EdgeType, Triple, to_id_vector, to_numpy
from .shared_memory import ArraySnapshot, is_starting_process, share_arrays

if TYPE_CHECKING:
    from scipy.sparse import csr_array

EdgeList: TypeAlias = tuple[ArrayLike, ArrayLike] | ArrayLike

DEFAULT_ETYPE: Triple = ("_N", "_E", "_N")

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


class Features(MutableMapping[str, Array]):
    """The features of one node type or relation: named arrays with one row per node or edge.

    Contiguous arrays are shared, not copied. Once an edge feature has been used as `prob`, its
    NumPy arrays are read-only: assign a new array to change the weights. An in-place operation on
    an assigned tensor takes effect.
    """

    __slots__ = ("_graph", "_owner")

    def __init__(self, graph: Graph, owner: FeatureOwner) -> None:
        self._graph = graph
        self._owner = owner

    def __getitem__(self, name: str) -> Array:
        owner = self._owner
        if not owner.is_relation:
            return self._graph._handle.get_feature(owner, name)
        array = get_handle(self._graph).get_feature(owner, name)
        if array.flags.writeable:
            self._graph._get_array_aliases(owner.index, name).add(array)
        return array

    def __setitem__(self, name: str, values: ArrayLike) -> None:
        array = to_numpy(values)
        self._graph._handle.set_feature(self._owner, name, array, array.flags.writeable)
        if self._owner.is_relation:
            self._track_source(name, values)

    def _track_source(self, name: str, values: Any) -> None:
        """Records the array or tensor that the edge feature `name` was created from."""
        graph = self._graph
        relation = self._owner.index
        self._remove_aliases(name)
        if isinstance(values, np.ndarray):
            graph._get_array_aliases(relation, name).add(values)
        elif alias := TensorAlias.create(values):
            graph._tensor_aliases = (graph._tensor_aliases or {}) | {(relation, name): alias}

    def __delitem__(self, name: str) -> None:
        if name not in self:
            raise KeyError(name)
        self._graph._handle.remove_feature(self._owner, name)
        if self._owner.is_relation:
            self._remove_aliases(name)

    def _remove_aliases(self, name: str) -> None:
        for aliases in (self._graph._array_aliases, self._graph._tensor_aliases):
            if aliases:
                aliases.pop((self._owner.index, name), None)

    def __contains__(self, name: object) -> bool:
        return name in self._graph._handle.get_feature_names(self._owner)

    def __iter__(self) -> Iterator[str]:
        return iter(self._graph._handle.get_feature_names(self._owner))

    def __len__(self) -> int:
        return len(self._graph._handle.get_feature_names(self._owner))

    def __repr__(self) -> str:
        return f"Features({', '.join(f'{name!r}: {self.shape(name)}' for name in self)})"

    def __getstate__(self) -> tuple[None, dict[str, Any]]:
        return None, {"_graph": self._graph, "_owner": _encode_owner(self._owner)}

    def __setstate__(self, state: tuple[None, dict[str, Any]]) -> None:
        _, slots = state
        self._graph = slots["_graph"]
        self._owner = _decode_owner(slots["_owner"])

    def _get_row_count(self) -> int:
        return self._graph._handle.get_row_count(self._owner)

    def shape(self, name: str) -> tuple[int, ...]:
        """Returns the shape of the feature `name` without reading its values."""
        return tuple(self._graph._handle.get_feature_shape(self._owner, name))

    def rows(self, name: str, rows: ArrayLike) -> Array:
        """Returns the given `rows` of a feature. Only those rows are read from the file."""
        row_ids = to_id_vector(rows, "rows")
        return get_handle(self._graph).read_feature_rows(self._owner, name, row_ids)


class Graph:
    """A heterogeneous graph with node and edge features. Ids start at 0 within each type.

    A graph owns its edges, which are immutable. An `ntype` or `etype` argument is optional if the
    graph has only one such type, and a relation's name is sufficient if it is unambiguous.

    Args:
        edges: ``(sources, destinations)``, or a dict of such pairs keyed by ``(source type, name,
            destination type)``. Ids are int32 if all input ids are int32, and int64 otherwise.
        num_nodes: The node count, or a dict of counts by type. Defaults to the largest id plus 1.
        node_data: A dict of arrays by name, or a dict of such dicts by node type.
        edge_data: A dict of arrays by name, or a dict of such dicts by relation.
    """

    __slots__ = (
        "__weakref__",
        "_array_aliases",
        "_handle",
        "_labels",
        "_snapshot",
        "_tensor_aliases",
    )
    _handle: GraphHandle
    _labels: dict[str, Array] | None
    #: The objects through which callers can write to edge features, by relation index and name.
    _array_aliases: dict[tuple[int, str], ArrayAliases] | None
    _tensor_aliases: dict[tuple[int, str], TensorAlias] | None
    #: The shared memory that child processes map. Unset until a child is started.
    _snapshot: ArraySnapshot | None

    def __init__(
        self,
        edges: EdgeList | Mapping[Triple, EdgeList],
        *,
        num_nodes: int | Mapping[str, int] | None = None,
        node_data: Mapping[str, Any] | None = None,
        edge_data: Mapping[Any, Any] | None = None,
    ) -> None:
        if is_sparse(edges):
            raise TypeError("edges is a sparse matrix; use Graph.from_scipy")
        pairs: Mapping[Triple, Any] = (
            edges if isinstance(edges, Mapping) else {DEFAULT_ETYPE: edges}
        )
        endpoints = {etype: _parse_endpoints(etype, pair) for etype, pair in pairs.items()}
        if num_nodes is not None and not isinstance(num_nodes, Mapping):
            ntypes = {ntype for etype in pairs for ntype in etype[::2]}
            if len(ntypes) > 1:
                raise TypeError("num_nodes must be a dict by type if there are several node types")
            num_nodes = dict.fromkeys(ntypes, num_nodes)
        node_counts = {
            ntype: validate_count(count, "num_nodes") for ntype, count in (num_nodes or {}).items()
        }
        self._set_handle(GraphHandle(endpoints, node_counts))
        for get_features, data in ((self.node_data, node_data), (self.edge_data, edge_data)):
            for key, values in (data or {}).items():
                if isinstance(values, Mapping):
                    get_features(key).update(values)
                else:
                    get_features()[key] = values

    def _set_handle(self, handle: GraphHandle) -> None:
        self._handle = handle
        self._labels = self._array_aliases = self._tensor_aliases = None

    @property
    def labels(self) -> dict[str, Array]:
        """A mutable dict of graph-level arrays, such as the class of the graph.

        `batch_graphs` and `save_graphs` stack them into arrays with one row per graph.
        """
        if self._labels is None:
            self._labels = {}
        return self._labels

    @labels.setter
    def labels(self, labels: dict[str, Array]) -> None:
        self._labels = labels

    @property
    def ntypes(self) -> list[str]:
        """The node types. The `types` array of a walk holds indices into this list."""
        return self._handle.get_ntypes()

    @property
    def canonical_etypes(self) -> list[Triple]:
        """The relations, as ``(source type, name, destination type)``."""
        ntypes = self.ntypes
        return [(ntypes[src], name, ntypes[dst]) for src, name, dst in self._handle.get_relations()]

    @property
    def etypes(self) -> list[str]:
        """The relations' names."""
        return [name for _, name, _ in self._handle.get_relations()]

    @property
    def idtype(self) -> np.dtype[Any]:
        """int32 or int64: the dtype of edge endpoints and of the ids that samplers return."""
        return np.dtype(self._handle.get_id_type())

    @property
    def is_homogeneous(self) -> bool:
        """Whether there is one node type and one relation."""
        return len(self.ntypes) == len(self.etypes) == 1

    @property
    def index_bytes(self) -> int:
        """The size in bytes of the sampling indexes that have been built for this graph."""
        return self._handle.get_index_bytes()

    def num_nodes(self, ntype: str | None = None) -> int:
        """Returns the number of nodes of one type, or of all types."""
        handle = self._handle
        if ntype is None:
            return handle.get_total_node_count()
        return handle.get_row_count(handle.resolve_node_owner(ntype))

    def num_edges(self, etype: EdgeType | None = None) -> int:
        """Returns the number of edges of one relation, or of all relations."""
        handle = self._handle
        if etype is None:
            return handle.get_total_edge_count()
        return handle.get_row_count(handle.resolve_edge_owner(etype))

    def edges(self, etype: EdgeType | None = None) -> tuple[Array, Array]:
        """Returns a copy of a relation's sources and destinations, in the order of the edge ids."""
        return self._handle.copy_edges(self._handle.resolve_relation(etype))

    def node_data(self, ntype: str | None = None) -> Features:
        """Returns the features of a node type as a mutable mapping."""
        return Features(self, self._handle.resolve_node_owner(ntype))

    def edge_data(self, etype: EdgeType | None = None) -> Features:
        """Returns the features of a relation as a mutable mapping."""
        return Features(self, self._handle.resolve_edge_owner(etype))

    def add_reverse(self) -> Graph:
        """Returns a graph that also has the reverse of each edge, with that edge's features.

        In a homogeneous graph, the reversed edges are appended to the relation. Otherwise each
        ``(a, name, b)`` adds ``(b, "rev_" + name, a)``, unless its reverse relation exists.
        """
        result = get_handle(self).add_reverse()
        result._labels = self._labels and dict(self._labels)
        # A homogeneous graph's features are concatenated into new arrays, which have no aliases.
        if not self.is_homogeneous:
            self._share_aliases_with(result)
        return result

    def _share_aliases_with(self, result: Graph) -> None:
        """Gives `result`, returned by `add_reverse`, the aliases of the features that it shares."""
        relations = {etype: index for index, etype in enumerate(self.canonical_etypes)}
        result._array_aliases = {}
        result._tensor_aliases = {}
        for index, etype in enumerate(result.canonical_etypes):
            src, relation_name, dst = etype
            forward_etype = dst, relation_name.removeprefix("rev_"), src
            relation = relations[etype if etype in relations else forward_etype]
            for name in self._handle.get_feature_names(FeatureOwner.for_relation(relation)):
                result._array_aliases[index, name] = self._get_array_aliases(relation, name)
                if self._tensor_aliases and (relation, name) in self._tensor_aliases:
                    result._tensor_aliases[index, name] = self._tensor_aliases[relation, name]

    def to_scipy(self, etype: EdgeType | None = None, *, weight: str | None = None) -> csr_array:
        """Returns a relation as an adjacency matrix, with one row per source node.

        Its entries are 1, or the edge feature `weight`. Parallel edges are summed.
        """
        from scipy.sparse import csr_array

        src, _, dst = triple = self.canonical_etypes[self._handle.resolve_relation(etype)]
        values: Array
        if weight is None:
            values = np.ones(self.num_edges(triple))
        else:
            values = self.edge_data(triple)[weight]
        if values.ndim == 2 and values.shape[1] == 1:
            values = values[:, 0]
        if values.dtype.name in ("float16", "bfloat16"):
            values = values.astype(np.float32)
        elif values.dtype.kind in "biu" and values.itemsize < 8:
            values = values.astype(np.int64)  # Sums of parallel edges must not overflow.
        shape = self.num_nodes(src), self.num_nodes(dst)
        return csr_array((values, self.edges(triple)), shape=shape)

    @staticmethod
    def from_scipy(
        matrix: Any, etype: Triple = DEFAULT_ETYPE, *, weight: str | None = "weight"
    ) -> Graph:
        """Returns a graph with an edge from row to column for each stored entry of `matrix`.

        The entries become the edge feature `weight`, unless that is None. A matrix that is not
        square needs an `etype` between two node types.
        """
        entries = matrix.tocoo()
        src, _, dst = etype
        if src == dst and entries.shape[0] != entries.shape[1]:
            raise ValueError(
                f"a matrix of shape {entries.shape} requires an etype with two node types"
            )
        return Graph(
            {etype: (entries.row, entries.col)},
            num_nodes={src: entries.shape[0], dst: entries.shape[1]},
            edge_data={} if weight is None else {weight: entries.data.copy()},
        )

    def _get_array_aliases(self, relation: int, name: str) -> ArrayAliases:
        if self._array_aliases is None:
            self._array_aliases = {}
        key = relation, name
        return self._array_aliases.get(key) or self._array_aliases.setdefault(key, ArrayAliases())

    def _freeze_weights(self, prob: str) -> None:
        """Makes the arrays of the edge feature `prob` read-only in each relation that uses it."""
        array_aliases = self._array_aliases or {}
        for relation, name in list(array_aliases):
            if name == prob and self._is_edge_feature_read_only(relation, name):
                # Another thread may have removed the entry.
                aliases = array_aliases.pop((relation, name), None)
                if aliases is not None:
                    aliases.freeze()

    def _reload_modified_weights(self) -> None:
        """Replaces each weight feature whose tensor was modified after its tables were built."""
        for (relation, name), alias in list((self._tensor_aliases or {}).items()):
            if alias.is_modified() and self._is_edge_feature_read_only(relation, name):
                Features(self, FeatureOwner.for_relation(relation))[name] = alias.tensor

    def _is_edge_feature_read_only(self, relation: int, name: str) -> bool:
        return self._handle.is_feature_read_only(FeatureOwner.for_relation(relation), name)

    def __repr__(self) -> str:
        return self._handle.format_summary()

    def __getstate__(self) -> dict[str, Any]:
        handle = get_handle(self)
        ntypes = handle.get_ntypes()
        relations = handle.get_relations()
        node_owners = [FeatureOwner.for_node_type(index) for index in range(len(ntypes))]
        edge_owners = [FeatureOwner.for_relation(index) for index in range(len(relations))]
        node_counts = [handle.get_row_count(owner) for owner in node_owners]
        # A feature that has not been read is pickled as a reference to its file.
        features = {
            (_encode_owner(owner), name): handle.get_feature_reference(owner, name)
            or handle.get_feature(owner, name)
            for owner in edge_owners[::-1] + node_owners
            for name in handle.get_feature_names(owner)
        }
        state: dict[str, Any] = {"features": features, **getattr(self, "__dict__", {})}
        if self._labels:
            state["labels"] = self._labels
        if not is_starting_process():
            edges = [handle.copy_edges(relation) for relation in range(len(relations))]
            return {"structure": (ntypes, node_counts, relations, edges), **state}
        state["structure"] = ntypes, node_counts, relations, handle.export_edges()
        state["indexes"] = handle.export_indexes()
        shared_state, self._snapshot = share_arrays(state, getattr(self, "_snapshot", None))
        return shared_state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        # Only a new child process receives indexes. Nothing else in that process references the
        # edge arrays, so they need no defensive copy.
        indexes = state.pop("indexes", None)
        ntypes, node_counts, relations, edges = state.pop("structure")
        self._set_handle(
            GraphHandle.restore(ntypes, node_counts, relations, edges, copy_edges=indexes is None)
        )
        for (owner_code, name), values in state.pop("features").items():
            owner = _decode_owner(owner_code)
            if isinstance(values, bytes):
                self._handle.set_feature_reference(owner, name, values)
            else:
                Features(self, owner)[name] = values
        for index in indexes or ():
            self._handle.import_index(index)
        for name, value in state.items():
            setattr(self, name, value)


def _encode_owner(owner: FeatureOwner) -> int:
    """Returns the pickled form of `owner`: a node type index, or the complement of a relation's."""
    return ~owner.index if owner.is_relation else owner.index


def _decode_owner(code: int) -> FeatureOwner:
    return FeatureOwner.for_relation(~code) if code < 0 else FeatureOwner.for_node_type(code)


def _parse_endpoints(etype: Triple, pair: Any) -> tuple[Array, Array]:
    if not isinstance(etype, tuple) or len(etype) != 3:
        raise TypeError(
            f"a key of edges must be (source type, name, destination type), found {etype!r}"
        )
    if len(pair) != 2:
        raise ValueError(f"edges must be (sources, destinations), found {len(pair)} items")
    return to_id_vector(pair[0], "sources"), to_id_vector(pair[1], "destinations")


def wrap_handle(handle: GraphHandle) -> Graph:
    """Returns a `Graph` for `handle`. Called by the native module."""
    graph = object.__new__(Graph)
    # `_set_handle` is inlined, because this runs once per graph of a file.
    graph._handle = handle
    graph._labels = graph._array_aliases = graph._tensor_aliases = None
    return graph


def get_handle(graph: Graph) -> GraphHandle:
    """Checks the type of `graph`, reloads its modified weights and returns its native handle."""
    if not isinstance(graph, Graph):
        type_name = f"{type(graph).__module__}.{type(graph).__name__}"
        raise TypeError(f"expected a shardmill.Graph, found {type_name}")
    if graph._tensor_aliases:
        graph._reload_modified_weights()
    return graph._handle


def call_sampler(
    graph: Graph,
    prob: str | None,
    function: Callable[Concatenate[GraphHandle, _Parameters], _Result],
    *args: _Parameters.args,
    **kwargs: _Parameters.kwargs,
) -> _Result:
    """Calls a native `function` that may build weight tables from the edge feature `prob`.

    The tables are built from a copy of the feature, so its arrays are then made read-only. That
    also applies if the call fails, since it may have built the tables first.
    """
    handle = get_handle(graph)
    try:
        return function(handle, *args, **kwargs)
    finally:
        if prob is not None:
            graph._freeze_weights(prob)


def add_reverse(g: Graph) -> Graph:
    """Returns `g` with the reverse of each edge, as `Graph.add_reverse` does."""
    get_handle(g)  # Validates the type.
    return g.add_reverse()
