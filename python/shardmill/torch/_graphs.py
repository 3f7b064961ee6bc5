"""Datasets of graph batches, random walks and sampled neighborhoods."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Unpack

from numpy.typing import ArrayLike

from .._arguments import validate_count
from .._arrays import Array, Part, PathLike
from .._graph import Graph, GraphBatch, GraphFile, NeighborSampler, WalkStream, open_graphs
from .._graph.arguments import to_id_vector
from ._epochs import EpochDataset, EpochOptions
from ._tensors import convert_block, graph_tensors, to_tensors


class GraphDataset(EpochDataset):
    """Batches of a file's graphs, read and joined in Rust.

    Args:
        source: A path, or a `GraphFile`.
        batch_size: The number of graphs per batch.
        indices: The indices of the graphs to use, such as a training split. Defaults to all.
        transform: Converts each `GraphBatch` before it is yielded, like `shardmill.pyg.to_pyg`.
        **options: The arguments of `EpochDataset`.
    """

    def __init__(
        self,
        source: PathLike | GraphFile,
        batch_size: int,
        *,
        indices: ArrayLike | None = None,
        transform: Callable[[GraphBatch], Any] = graph_tensors,
        **options: Unpack[EpochOptions],
    ) -> None:
        self.file = source if isinstance(source, GraphFile) else open_graphs(source)
        self.indices = None if indices is None else to_id_vector(indices, "indices").copy()
        self.transform = transform
        super().__init__(
            len(self.file if self.indices is None else self.indices), batch_size, **options
        )

    def _generate_batches(self, batches: Iterator[range], epoch: int) -> Iterator[Any]:
        for positions in batches:
            items = self._get_item_indices(positions, self.items, epoch)
            yield self.transform(
                self.file.batch(items if self.indices is None else self.indices[items])
            )


class WalkDataset(EpochDataset):
    """Batches of random walks, resampled in each epoch.

    Args:
        g: The graph.
        batch_size: The number of walks per batch.
        context_size: If set, yields PyG's ``(pos_rw, neg_rw)`` windows instead of traces.
        num_negative_samples: The number of negative walks per walk, with `context_size`.
        **walk_options: The arguments of `WalkStream`, such as `nodes`, `metapath` and `length`.

    The other arguments are those of `EpochDataset`.
    """

    def __init__(
        self,
        g: Graph,
        batch_size: int,
        *,
        context_size: int | None = None,
        num_negative_samples: int = 1,
        shuffle: bool = False,
        seed: int = 0,
        even: bool = True,
        part: Part | None = None,
        **walk_options: Any,
    ) -> None:
        self.stream = WalkStream(g, shuffle=shuffle, seed=seed, **walk_options)
        self.context_size = (
            None if context_size is None else validate_count(context_size, "context_size")
        )
        self.num_negative_samples = validate_count(num_negative_samples, "num_negative_samples")
        super().__init__(
            len(self.stream), batch_size, shuffle=shuffle, seed=seed, even=even, part=part
        )
        # Builds the indexes in this process, so that workers share them.
        next(self.stream.batches(1), None)

    def _generate_batches(self, batches: Iterator[range], epoch: int) -> Iterator[Any]:
        stream = self.stream._stream.with_epoch(epoch)
        for walks in batches:
            if self.context_size is None:
                yield to_tensors(stream.sample_traces(walks.start, walks.stop))
            else:
                yield to_tensors(
                    stream.sample_windows(
                        walks.start, walks.stop, self.context_size, self.num_negative_samples
                    )
                )


class NeighborDataset(EpochDataset):
    """Batches of nodes with their sampled neighborhoods, resampled in each epoch.

    A batch is ``(input_nodes, output_nodes, blocks)``, as from `NeighborSampler.sample`. A block
    is a dict of `src_nodes`, `num_dst_nodes`, `edges` and `edge_ids`, by type if there are several.

    Args:
        g: The graph.
        nodes: Node ids, or a dict of ids by node type.
        sampler: A `NeighborSampler`.
        batch_size: The number of seed nodes per batch.
        **options: The arguments of `EpochDataset`.
    """

    def __init__(
        self,
        g: Graph,
        nodes: ArrayLike | Mapping[str, ArrayLike],
        sampler: NeighborSampler,
        batch_size: int,
        **options: Unpack[EpochOptions],
    ) -> None:
        ids_by_type: Any = nodes if isinstance(nodes, Mapping) else {None: nodes}
        self.g = g
        self.sampler = sampler
        self.nodes = {
            ntype: to_id_vector(ids, "nodes").copy() for ntype, ids in ids_by_type.items()
        }
        super().__init__(sum(map(len, self.nodes.values())), batch_size, **options)
        # Validates the arguments, and builds the indexes that workers will share.
        next(self._generate_batches(iter([range(min(1, self.items))]), 0))
        sampler._build_indexes(g)

    def _generate_batches(self, batches: Iterator[range], epoch: int) -> Iterator[Any]:
        for positions in batches:
            items = self._get_item_indices(positions, self.items, epoch)
            # With one seed per epoch, a hub would get the same neighbors in every batch.
            seed = hash((self.seed, epoch, positions.start)) % 2**63
            yield self._sample_batch(self._select_nodes(items), seed)

    def _select_nodes(self, items: Array) -> Any:
        """Maps indices into the concatenation of `self.nodes` to node ids, by type."""
        nodes = {}
        for ntype, ids in self.nodes.items():
            nodes[ntype] = ids[items[(items >= 0) & (items < len(ids))]]
            items = items - len(ids)
        return nodes.get(None, nodes)

    def _sample_batch(self, nodes: Any, seed: int) -> Any:
        inputs, outputs, blocks = self.sampler.sample(self.g, nodes, seed=seed)
        return to_tensors(inputs), to_tensors(outputs), [convert_block(block) for block in blocks]
