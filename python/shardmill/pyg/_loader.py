"""PyG's `NeighborLoader`, sampled in Rust."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from hashlib import blake2b
from typing import Any

from torch.utils.data import DataLoader
from torch_geometric.loader.base import DataLoaderIterator
from torch_geometric.loader.mixin import AffinityMixin

import torch

from .._arguments import validate_optional_count, validate_part
from .._arrays import Part
from ._attributes import merge_levels
from ._seeds import PartSampler, SeedBatch, SeededSampler, SeedIndices
from ._subgraphs import SubgraphCollator


class NeighborLoader(DataLoader, AffinityMixin):  # type: ignore[misc]
    """Yields sampled subgraphs as PyG's loader of this name does, without pyg-lib or torch-sparse.

    Like PyG's, it is a map-style DataLoader over the indices of `input_nodes`, so samplers,
    Lightning and Accelerate shard it. A batch is `Data` or `HeteroData` whose first `batch_size`
    nodes are the seeds, with `n_id`, `e_id`, `input_id`, `num_sampled_nodes` and
    `num_sampled_edges`. Each epoch draws new samples, which do not depend on the worker count.

    Args:
        data: `Data`, `HeteroData`, or a `shardmill.Graph`, whose features are read on demand.
        num_neighbors: The fanout of each hop, from the seeds outward, or a dict of such lists by
            edge type. -1 selects all edges.
        input_nodes: The seeds, as ids or a mask; by default all nodes. With several node types, a
            type or ``(type, nodes)``.
        replace: Whether to sample with replacement.
        weight_attr: The edge attribute that holds weights.
        transform: A function applied to each batch.
        transform_sampler_output: A function applied to the `SamplerOutput`, before attributes are
            gathered.
        is_sorted: Has no effect: the edges may be in any order.
        filter_per_worker: Whether workers gather the attributes, and not the training process. By
            default they do, unless `data` is on a GPU.
        input_id: Replaces the `input_id` of each seed.
        node_attrs: With `edge_attrs`, as in `from_pyg`.
        seed: The random seed of the order and the samples. By default, they derive from `generator`
            or from torch's global generator.
        part: Selects this part of the seeds, for DDP without Lightning or Accelerate. All parts
            have the same batch count. With `shuffle`, all parts need the same `seed`.
        **kwargs: Those of `DataLoader`, such as `batch_size`, `shuffle` and `num_workers`.

    PyG's other arguments accept only their defaults.
    """

    def __init__(
        self,
        data: Any,
        num_neighbors: Sequence[int] | Mapping[Any, Sequence[int]],
        input_nodes: Any = None,
        input_time: Any = None,
        replace: bool = False,
        subgraph_type: Any = "directional",
        disjoint: bool = False,
        temporal_strategy: str = "uniform",
        time_attr: str | None = None,
        weight_attr: str | None = None,
        transform: Callable[[Any], Any] | None = None,
        transform_sampler_output: Callable[[Any], Any] | None = None,
        is_sorted: bool = False,
        filter_per_worker: bool | None = None,
        neighbor_sampler: Any = None,
        directed: bool = True,
        *,
        input_id: Any = None,
        node_attrs: Collection[str] = (),
        edge_attrs: Collection[str] = (),
        seed: int | None = None,
        part: Part = (0, 1),
        **kwargs: Any,
    ) -> None:
        unsupported = {
            "input_time": input_time is not None,
            "time_attr": time_attr is not None,
            "temporal_strategy": temporal_strategy != "uniform",
            "disjoint": disjoint,
            "subgraph_type": getattr(subgraph_type, "value", subgraph_type) != "directional",
            "directed": not directed,
            "neighbor_sampler": neighbor_sampler is not None,
        }
        if names := [name for name, is_set in unsupported.items() if is_set]:
            raise NotImplementedError(
                f"NeighborLoader supports only PyG's default for {' and '.join(names)}: its "
                "sampling is directional, and neither temporal nor disjoint"
            )
        if filter_per_worker is None:
            filter_per_worker = not getattr(data, "is_cuda", False)
        # Lightning creates a new loader from the attributes that have the parameters' names.
        self.data = data
        self.num_neighbors = num_neighbors
        self.input_nodes = input_nodes
        self.replace = replace
        self.weight_attr = weight_attr
        self.input_id = input_id
        self.transform = transform
        self.transform_sampler_output = transform_sampler_output
        self.node_attrs = node_attrs
        self.edge_attrs = edge_attrs
        self.seed = validate_optional_count(seed, "seed")
        self.part = validate_part(part)
        self.filter_per_worker = filter_per_worker
        self._pass_count = 0
        weight_attrs = [] if weight_attr is None else [weight_attr]
        self._collator = SubgraphCollator(
            data,
            num_neighbors,
            input_nodes,
            input_id,
            replace=replace,
            weight_attr=weight_attr,
            declared_levels=merge_levels((), weight_attrs) | merge_levels(node_attrs, edge_attrs),
            transform=transform,
            transform_sampler_output=transform_sampler_output,
        )
        dataset = SeedIndices(len(self._collator.seed_nodes))
        kwargs |= self._choose_sampler(len(dataset), kwargs)
        kwargs.pop("dataset", None)
        kwargs.pop("collate_fn", None)
        super().__init__(dataset, collate_fn=self._collator, **kwargs)

    def _choose_sampler(self, seed_count: int, options: dict[str, Any]) -> dict[str, Any]:
        """Returns the DataLoader options that implement `seed` and `part`."""
        shuffle = options.get("shuffle")
        is_split = self.part[1] > 1
        if options.get("batch_size", 1) is None:
            raise ValueError("batch_size must be the number of seed nodes in a batch, found None")
        sampler = options.get("sampler")
        batch_sampler = options.get("batch_sampler")
        if sampler is not None or batch_sampler is not None:
            if is_split and not isinstance(getattr(batch_sampler, "sampler", sampler), PartSampler):
                raise ValueError("part cannot be combined with sampler or batch_sampler")
            return {}
        if is_split and shuffle and self.seed is None:
            raise ValueError("shuffle with several parts requires the same seed for every part")
        if not is_split and not (shuffle and self.seed is not None):
            return {}
        sampler_type = PartSampler if is_split else SeededSampler
        sampler = sampler_type(seed_count, self.seed if shuffle else None, self.part)
        return {"sampler": sampler, "shuffle": False}

    def __call__(self, index: Any) -> Any:
        """Returns the batch for some indices into `input_nodes`."""
        return self._collator(torch.as_tensor(index).tolist())

    def __len__(self) -> int:
        if isinstance(self.sampler, PartSampler):
            return self.sampler.count_batches(self.batch_size, self.drop_last)
        return len(self.batch_sampler)

    @property
    def _index_sampler(self) -> _SeedBatches:
        """DataLoader's hook for what the training process sends to the workers."""
        return _SeedBatches(self)

    def _iterate_seed_batches(self) -> Iterator[SeedBatch]:
        pass_seed = self._derive_pass_seed()
        batches = self.batch_sampler
        if isinstance(self.sampler, PartSampler):
            batches = self.sampler.iterate_batches(self.batch_size, self.drop_last)
        for batch_index, indices in enumerate(batches):
            batch = SeedBatch(indices, 0, defers_gathering=not self.filter_per_worker)
            # The first index differs between ranks, which may all have the same `pass_seed`.
            batch.seed = hash((pass_seed, batch_index, *map(int, batch[:1]))) % 2**63
            yield batch

    def _derive_pass_seed(self) -> int:
        self._pass_count += 1
        if self.seed is not None:
            return hash((self.seed, self._pass_count))
        # Hashing the generator leaves it unchanged, so a shuffle has the same order as in PyG.
        # DataLoader advances it for each pass, except when it reuses persistent workers.
        state = (self.generator or torch.default_generator).get_state()
        digest = int.from_bytes(blake2b(state.numpy().tobytes(), digest_size=7).digest())
        return digest + (self._pass_count - 1 if self.persistent_workers else 0)

    def _get_iterator(self) -> Any:
        if self.num_workers:
            self._collator.build_indexes()
        iterator = super()._get_iterator()
        if self.filter_per_worker:
            return iterator
        return DataLoaderIterator(iterator, self._collator.gather_batch)

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class _SeedBatches:
    def __init__(self, loader: NeighborLoader) -> None:
        self._loader = loader

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[SeedBatch]:
        return self._loader._iterate_seed_batches()
