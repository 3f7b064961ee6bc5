"""Index sampling for `NeighborLoader`: the seed nodes and the random seed of each batch."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from torch.utils.data import DistributedSampler, Sampler

from .. import _native
from .._arrays import Part
from .._parts import count_even_batches, select_part, slice_batch
from ..torch._accelerate import find_calling_wrapper


class SeedBatch(list[int]):
    """Indices into `input_nodes`. They carry a random seed, so all workers sample identically."""

    def __init__(self, indices: Iterable[int], seed: int, defers_gathering: bool = False) -> None:
        super().__init__(indices)
        self.seed = seed
        self.defers_gathering = defers_gathering


class SeedIndices:
    """The map-style dataset of a `NeighborLoader`: item i is i."""

    def __init__(self, length: int) -> None:
        self._indices = range(length)

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, index: int) -> int:
        return self._indices[index]

    def __getitems__(self, indices: Any) -> Any:
        return indices


class SeededSampler(Sampler):  # type: ignore[misc]
    """Yields `part` of the indices. With a `seed`, each pass shuffles them in a new order."""

    def __init__(self, seed_count: int, seed: int | None, part: Part) -> None:
        self._total = seed_count
        self._seed = seed
        self._part = part
        self._epoch = 0
        self._positions = select_part(range(seed_count), *part)

    def __len__(self) -> int:
        return len(self._positions)

    def __iter__(self) -> Iterator[int]:
        # A generator, because DataLoader also creates iterators that it never advances.
        start = self._positions.start
        stop = self._positions.stop
        epoch = self._epoch
        self._epoch += 1
        if self._seed is None:
            yield from self._positions
        else:
            yield from _native.shuffled(start, stop, self._total, self._seed, epoch).tolist()


class PartSampler(SeededSampler, DistributedSampler):  # type: ignore[misc]
    """Samples one part. Lightning does not shard a `DistributedSampler` a second time."""

    def set_epoch(self, epoch: int) -> None:
        if find_calling_wrapper() is not None:
            raise ValueError("Accelerate's prepare() shards this loader; do not pass part as well")
        self._epoch = epoch

    def count_batches(self, batch_size: int, drop_last: bool) -> int:
        """Returns the number of batches, which is the same for all parts."""
        if drop_last:
            return self._total // self._part[1] // batch_size
        return count_even_batches(self._total, batch_size, self._part[1])

    def iterate_batches(self, batch_size: int, drop_last: bool) -> Iterator[list[int]]:
        indices = list(self)
        batch_count = self.count_batches(batch_size, drop_last)
        positions = range(batch_count * batch_size if drop_last else len(indices))
        for index in range(batch_count):
            batch = slice_batch(positions, index, batch_count, batch_size)
            yield indices[batch.start : batch.stop]
