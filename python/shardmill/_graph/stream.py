"""Streams of random walks, generated in bounded memory."""

from __future__ import annotations

import os
from collections.abc import Iterator
from copy import copy
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import validate_count
from .._arrays import Array, Part, PathLike
from .._native import graph as native
from .arguments import Metapath, to_id_vector
from .graph import Graph, call_sampler
from .walks import build_walk_options

_TOKENS_PER_BATCH = 2**14
_IDS_PER_BATCH = 2**18


class _WalkArguments(NamedTuple):
    """The arguments of `build_walk_options`. The field order is part of the pickled layout."""

    metapath: Metapath | None
    length: int | None
    prob: str | None
    restart_prob: ArrayLike | None
    bias: tuple[float, float] | None
    return_eids: bool = False


class _StreamArguments(NamedTuple):
    """The arguments that recreate a stream. The field order is part of the pickled layout."""

    nodes: Array | None
    walk: _WalkArguments
    walks_per_node: int
    shuffle: bool
    seed: int


class WalkStream:
    """Random walks that are generated on demand. Each iteration yields the same walks.

    Iterating yields each walk as a list of tokens, so the stream is a gensim corpus. A token is a
    node's original id if it has one, and its node id otherwise. If the graph has several node
    types, the type is a prefix: ``"paper:12"``. The walks do not depend on the batch size or on the
    number of threads or parts. A stream can be pickled, with its graph.

    Args:
        g: The graph. The stream keeps its current weights.
        nodes: The start nodes. Defaults to all nodes of the metapath's first type.
        walks_per_node: The number of walks from each start node.
        p: node2vec's return parameter.
        q: node2vec's in-out parameter.
        shuffle: Whether to yield the walks in a random order.
        seed: The random seed. Defaults to a new one, which is stored as `seed`.
        part: Yields only this part of the walks.

    The other arguments are those of `random_walk`.
    """

    def __init__(
        self,
        g: Graph,
        nodes: ArrayLike | None = None,
        *,
        metapath: Metapath | None = None,
        length: int | None = None,
        walks_per_node: int = 1,
        prob: str | None = None,
        restart_prob: ArrayLike | None = None,
        p: float = 1.0,
        q: float = 1.0,
        shuffle: bool = False,
        seed: int | None = None,
        part: Part = (0, 1),
    ) -> None:
        if shuffle and seed is None and part[1] > 1:
            raise ValueError("shuffle with several parts requires the same seed for every part")
        self.seed = int.from_bytes(os.urandom(8)) if seed is None else validate_count(seed, "seed")
        self.part = part
        self.epoch = 0
        self._arguments = _StreamArguments(
            nodes=None if nodes is None else to_id_vector(nodes, "nodes").copy(),
            walk=_WalkArguments(
                metapath=copy(metapath),
                length=length,
                prob=prob,
                restart_prob=None if restart_prob is None else np.asarray(restart_prob).tolist(),
                bias=None if p == q == 1 else (p, q),
            ),
            walks_per_node=validate_count(walks_per_node, "walks_per_node"),
            shuffle=bool(shuffle),
            seed=self.seed,
        )
        self._stream = _create_native_stream(g, self._arguments)
        self._stream.get_part_range(part)  # Validates `part`.
        # Every pickle uses this one object, so that child processes map the same shared memory.
        self._graph = self._stream.get_graph()

    @property
    def types(self) -> Array:
        """The node type of each column of a batch."""
        return self._stream.get_types()

    def select(self, *, part: Part | None = None, epoch: int | None = None) -> WalkStream:
        """Returns another `part` of the full stream, or the walks and order of another `epoch`."""
        selected = object.__new__(WalkStream)
        vars(selected).update(vars(self))
        selected.part = self.part if part is None else part
        selected.epoch = self.epoch if epoch is None else validate_count(epoch, "epoch")
        self._stream.get_part_range(selected.part)  # Validates `part`.
        return selected

    def __len__(self) -> int:
        start, end = self._stream.get_part_range(self.part)
        return end - start

    def _split_into_batches(self, batch_size: int) -> Iterator[tuple[int, int]]:
        """Returns the start and end index of each batch of this part."""
        step = validate_count(batch_size, "batch_size", 1)
        start, end = self._stream.get_part_range(self.part)
        return ((first, min(first + step, end)) for first in range(start, end, step))

    def __iter__(self) -> Iterator[list[str]]:
        stream = self._stream.with_epoch(self.epoch)
        for start, end in self._split_into_batches(max(1, _TOKENS_PER_BATCH // len(self.types))):
            yield from stream.sample_sentences(start, end)

    def batches(self, batch_size: int | None = None) -> Iterator[Array]:
        """Yields the traces in batches of `batch_size` rows. The default is about 2 MB a batch."""
        if batch_size is None:
            batch_size = max(1, _IDS_PER_BATCH // len(self.types))
        stream = self._stream.with_epoch(self.epoch)
        ranges = self._split_into_batches(batch_size)
        return (stream.sample_traces(start, end) for start, end in ranges)

    def windows(
        self, context_size: int, *, batch_size: int = 1024, num_negative_samples: int = 1
    ) -> Iterator[tuple[Array, Array]]:
        """Yields ``(pos_rw, neg_rw)`` for the `loss` of PyG's `Node2Vec` and `MetaPath2Vec`.

        Both are int64, with `context_size` columns, and come from `batch_size` walks. Ids are
        offset by type as in `MetaPath2Vec`. After a dead end, a window repeats the last node.
        """
        context_size = validate_count(context_size, "context_size")
        negative_count = validate_count(num_negative_samples, "num_negative_samples")
        stream = self._stream.with_epoch(self.epoch)
        return (
            stream.sample_windows(start, end, context_size, negative_count)
            for start, end in self._split_into_batches(batch_size)
        )

    def save(self, path: PathLike) -> None:
        """Writes the walks in constant memory: as a matrix for ``.npy``, and otherwise as text."""
        self._stream.with_epoch(self.epoch).save(path, self.part)

    def __getstate__(self) -> dict[str, Any]:
        # The pickled layout has plain tuples, and the graph in place of the native stream.
        nodes, walk, *schedule = self._arguments
        return {**vars(self), "_arguments": (nodes, tuple(walk), *schedule), "_stream": self._graph}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        nodes, walk, *schedule = state["_arguments"]
        self._arguments = _StreamArguments(nodes, _WalkArguments(*walk), *schedule)
        self._graph = state["_stream"]
        self._stream = _create_native_stream(self._graph, self._arguments)

    def __repr__(self) -> str:
        return f"WalkStream({len(self)} walks of {len(self.types) - 1} steps, seed={self.seed})"


def _create_native_stream(g: Graph, arguments: _StreamArguments) -> native.WalkStreamHandle:
    options = build_walk_options(g, **arguments.walk._asdict())
    schedule = {
        "walks_per_node": arguments.walks_per_node,
        "shuffle": arguments.shuffle,
        "seed": arguments.seed,
    }
    return call_sampler(
        g, arguments.walk.prob, native.WalkStreamHandle, arguments.nodes, options, schedule
    )
