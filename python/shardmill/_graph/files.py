"""Reads and writes the files of DGL's `save_graphs` and `save_tensors`, without DGL."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import chain
from typing import SupportsIndex, overload

from numpy.typing import ArrayLike

from .._arguments import validate_count, validate_part
from .._arrays import Array, Part, PathLike
from .._native import graph as native
from .arguments import to_id_vector, to_named_arrays
from .batch import GraphBatch, GraphCollector
from .graph import Graph

#: The number of graphs that iteration reads in one native call.
_ITERATION_CHUNK_SIZE = 256


class GraphFile:
    """One part of a graph file, read on demand. Returned by `open_graphs`.

    It is a sequence of graphs, indexed from 0 within the part. The edges and features of a large
    graph are read on first access. It can be pickled, and used after a fork.
    """

    def __init__(self, file: native.GraphFileHandle) -> None:
        self._file = file

    @property
    def path(self) -> str:
        """The path of the file."""
        return self._file.get_path()

    @property
    def part(self) -> Part:
        """The part that is open."""
        return self._file.get_part()

    @property
    def version(self) -> int:
        """The version of the format: 1 or 2."""
        return self._file.get_version()

    @cached_property
    def labels(self) -> dict[str, Array]:
        """The labels. Those with one row per graph are sliced to the part."""
        return self._file.read_labels()

    def __len__(self) -> int:
        return len(self._file)

    @overload
    def __getitem__(self, index: slice | list[int]) -> list[Graph]: ...
    @overload
    def __getitem__(self, index: SupportsIndex) -> Graph: ...
    def __getitem__(self, index: SupportsIndex | slice | list[int]) -> Graph | list[Graph]:
        if isinstance(index, slice | list | range) or getattr(index, "ndim", 0) != 0:
            return self._file.select_graphs(self._resolve_indices(index))
        return self._file.get_graph(index)

    def __iter__(self) -> Iterator[Graph]:
        for start in range(0, len(self), _ITERATION_CHUNK_SIZE):
            yield from self[start : start + _ITERATION_CHUNK_SIZE]

    def _resolve_indices(self, indices: object) -> Array:
        return to_id_vector(
            range(len(self))[indices] if isinstance(indices, slice) else indices, "indices"
        )

    def batch(self, indices: ArrayLike | slice) -> GraphBatch:
        """Reads the graphs at `indices` and joins them into one, with their labels."""
        return GraphBatch(**self._file.read_batch(self._resolve_indices(indices)))

    def sizes(self) -> tuple[Array, Array]:
        """Returns the number of nodes and the number of edges of each graph."""
        sizes = self._file.read_sizes()
        return sizes["node_counts"], sizes["edge_counts"]

    def split(self, part: Part) -> GraphFile:
        """Subdivides this part, for example among the DataLoader workers of one rank."""
        outer, outer_count = self.part
        inner, inner_count = validate_part(part)
        return _reopen(
            self._file.serialize_meta(), (outer * inner_count + inner, outer_count * inner_count)
        )

    def __reduce__(self) -> tuple[object, ...]:
        return _reopen, (self._file.serialize_meta(), self.part)

    def __repr__(self) -> str:
        part = "" if self.part == (0, 1) else f", part={self.part}"
        return f"GraphFile({self.path!r}{part}, graphs={len(self)})"


def _reopen(file_meta: bytes, part: Part) -> GraphFile:
    return GraphFile(native.GraphFileHandle.reopen(file_meta, part))


def open_graphs(path: PathLike, *, part: Part = (0, 1)) -> GraphFile:
    """Opens `part` of a graph file. Reads only the index."""
    return GraphFile(native.GraphFileHandle(path, part))


def load_graphs(
    path: PathLike, idx_list: ArrayLike | None = None
) -> tuple[list[Graph], dict[str, Array]]:
    """Reads the graphs at `idx_list` (by default, all) and all labels, then closes the file.

    DGL saves bool as uint8, so in its files a uint8 array whose name ends in ``mask`` and that
    holds only 0 and 1 is read as bool. An empty `idx_list` gives no graphs, where DGL gives all.
    """
    indices = None if idx_list is None else to_id_vector(idx_list, "idx_list")
    if indices is not None and indices.size and indices.min() < 0:
        raise IndexError(f"idx_list must be non-negative, found {indices.min()}")
    loaded = native.load_graphs(path, indices)
    return loaded["graphs"], loaded["labels"]


def load_labels(path: PathLike) -> dict[str, Array]:
    """Reads only the labels of a graph file."""
    return open_graphs(path).labels


def save_graphs(
    path: PathLike,
    graphs: Graph | Iterable[Graph],
    labels: Mapping[str, ArrayLike] | None = None,
    *,
    version: int = 2,
) -> None:
    """Writes graphs and labels atomically, in a file that DGL loads.

    `graphs` may be a generator: each graph is written before the next is requested. Version 1,
    for DGL 0.4, supports only graphs of one unnamed node type and relation.

    A `GraphBatch` is written as its graphs. The labels of the graphs, of batches or of a
    `GraphFile` are written too, except where `labels` has the same name.
    """
    arrays = (graphs.labels if isinstance(graphs, GraphFile) else {}) | to_named_arrays(labels)
    collector = GraphCollector(ignored_labels=arrays)
    if isinstance(graphs, Graph):
        graphs = [graphs]
    chunks = [graphs] if isinstance(graphs, list | tuple) else ([graph] for graph in graphs)
    groups = map(collector.add_graphs, chunks)
    first_group = next(groups, [])

    def get_labels() -> dict[str, Array]:
        return collector.join_labels() | arrays

    # Labels precede the graphs in the file, but those of an iterator are known only at its end.
    is_deferred = collector.has_labels() and not isinstance(graphs, list | tuple)
    native.save_graphs(
        path,
        chain([first_group], groups),
        get_labels if is_deferred else get_labels(),
        validate_count(version, "version"),
    )


def load_tensors(path: PathLike) -> dict[str, Array]:
    """Reads a file of named arrays."""
    return native.load_tensors(path)


def save_tensors(path: PathLike, tensors: Mapping[str, ArrayLike]) -> None:
    """Writes named arrays as a file that DGL's `load_tensors` reads."""
    native.save_tensors(path, to_named_arrays(tensors))
