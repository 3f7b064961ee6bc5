"""Batches: several graphs joined into one."""

from __future__ import annotations

from collections.abc import Collection, Iterable

import numpy as np

from .._arrays import Array
from .._native.graph import GraphHandle
from .arguments import EdgeType, to_numpy
from .graph import Graph, get_handle


class GraphBatch(Graph):
    """The disjoint union of several graphs, with the node and edge offsets of each.

    Attributes:
        labels: Arrays with one row per graph, from the file or from the graphs' labels.
    """

    def __init__(
        self,
        handle: GraphHandle,
        node_offsets: list[Array],
        edge_offsets: list[Array],
        labels: dict[str, Array],
    ) -> None:
        self._set_handle(handle)
        self._node_offsets = node_offsets
        self._edge_offsets = edge_offsets
        self.labels = labels

    @property
    def batch_size(self) -> int:
        """The number of graphs."""
        return len(self._node_offsets[0]) - 1

    def node_offsets(self, ntype: str | None = None) -> Array:
        """Returns the first node id of each graph, then the node count: PyG's `ptr`."""
        return self._node_offsets[self._handle.resolve_ntype(ntype)]

    def edge_offsets(self, etype: EdgeType | None = None) -> Array:
        """Returns the first edge id of each graph, then the edge count."""
        return self._edge_offsets[self._handle.resolve_relation(etype)]

    def batch_num_nodes(self, ntype: str | None = None) -> Array:
        """Returns the number of nodes in each graph."""
        return np.diff(self.node_offsets(ntype))

    def batch_num_edges(self, etype: EdgeType | None = None) -> Array:
        """Returns the number of edges in each graph."""
        return np.diff(self.edge_offsets(etype))

    def graph_ids(self, ntype: str | None = None) -> Array:
        """Returns the graph index of each node: PyG's `batch`."""
        return np.repeat(np.arange(self.batch_size), self.batch_num_nodes(ntype))

    def __repr__(self) -> str:
        return f"Batch of {self.batch_size}: {super().__repr__()}"


def batch_graphs(graphs: Iterable[Graph]) -> GraphBatch:
    """Joins graphs that have the same types, features and labels, as `dgl.batch` does.

    A `GraphBatch` in `graphs` is unbatched first. A graph without edges may omit the edge
    features, and a graph without nodes may omit the node features.
    """
    collector = GraphCollector()
    handles = collector.add_graphs(list(graphs))
    return GraphBatch(**GraphHandle.batch_graphs(handles), labels=collector.join_labels())


class GraphCollector:
    """Splits batches into their graphs, and collects labels into one row for each graph."""

    def __init__(self, ignored_labels: Collection[str] = ()) -> None:
        self._ignored_labels = ignored_labels
        self._graph_count = 0
        self._label_chunks: dict[str, list[Array]] = {}

    def has_labels(self) -> bool:
        return bool(self._label_chunks)

    def add_graphs(self, graphs: Collection[Graph]) -> list[GraphHandle]:
        """Records the labels of `graphs`, and returns a handle for each individual graph."""
        # The fast path, for files of many small graphs.
        handles = [
            g._handle for g in graphs if type(g) is Graph and not (g._labels or g._tensor_aliases)
        ]
        if len(handles) == len(graphs) and not self._label_chunks:
            self._graph_count += len(handles)
            return handles
        return [handle for graph in graphs for handle in self._add_graph(graph)]

    def _add_graph(self, graph: Graph) -> list[GraphHandle]:
        handles = [get_handle(graph)]
        if isinstance(graph, GraphBatch):
            handles = graph._handle.unbatch(graph._node_offsets, graph._edge_offsets)
        names = sorted(name for name in graph._labels or () if name not in self._ignored_labels)
        if self._graph_count and names != list(self._label_chunks):
            raise ValueError(
                f"graph {self._graph_count} has the labels {names}, "
                f"but the first graph has {list(self._label_chunks)}"
            )
        for name in names:
            self._add_label(name, to_numpy(graph.labels[name]), len(handles))
        self._graph_count += len(handles)
        return handles

    def _add_label(self, name: str, rows: Array, graph_count: int) -> None:
        if graph_count == 1 and rows.shape[:1] != (1,):
            rows = rows[np.newaxis]
        chunks = self._label_chunks.setdefault(name, [])
        expected_shape = (graph_count, *(chunks[0] if chunks else rows).shape[1:])
        if rows.shape != expected_shape:
            raise ValueError(
                f"label {name!r} of graph {self._graph_count} has shape {rows.shape}, expected "
                f"{expected_shape}: labels need one row of the same shape for each graph. Delete "
                "it from the graph's `labels`, or pass it in `exclude` to from_pyg"
            )
        chunks.append(rows.copy())

    def join_labels(self) -> dict[str, Array]:
        return {name: np.concatenate(chunks) for name, chunks in self._label_chunks.items()}
