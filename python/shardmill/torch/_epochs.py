"""Distributes an epoch's items among ranks and workers, without communication."""

from __future__ import annotations

from collections.abc import Iterator
from copy import copy
from typing import Any, TypedDict

import numpy as np
from torch.utils.data import IterableDataset, get_worker_info

from .. import _native
from .._arguments import validate_count, validate_part
from .._arrays import Array, Part
from .._parts import count_even_batches, divide_rounding_up, select_part, slice_batch
from . import _accelerate
from ._communicator import get_distributed_part
from ._passes import PassCounter


class EpochOptions(TypedDict, total=False):
    shuffle: bool
    seed: int
    even: bool
    part: Part | None


class EpochDataset(IterableDataset):  # type: ignore[misc]
    """Yields every item exactly once per epoch, over all ranks and workers together.

    The items of a batch do not depend on the number of DataLoader workers. Each pass is a
    new epoch, counted from 0, unless `set_epoch` is used.

    Args:
        items: The number of items.
        batch_size: The number of items in a batch. A rank's last batch may have fewer.
        shuffle: Whether each epoch has a different order.
        seed: Determines the orders and all sampling. It must be equal on all ranks.
        even: Whether all ranks get the same number of batches, without which DDP hangs. A rank
            that would have one more or one fewer divides its items evenly among them.
        part: This rank and the number of ranks. By default, those of `torch.distributed`.
    """

    def __init__(
        self,
        items: int,
        batch_size: int,
        *,
        shuffle: bool = False,
        seed: int = 0,
        even: bool = True,
        part: Part | None = None,
    ) -> None:
        self.items = items
        self.batch_size = validate_count(batch_size, "batch_size", 1)
        self.shuffle = shuffle
        self.seed = validate_count(seed, "seed")
        self.even = even
        self._part = None if part is None else validate_part(part)
        self._passes = PassCounter()
        self._has_user_epoch = False
        self._is_dispatched = False

    def set_epoch(self, epoch: int) -> None:
        """Fixes the order and the samples of all passes that start before the next call."""
        is_user_call = not self._adapt_to_accelerate()
        # Accelerate sets its own count before each pass, which must not replace the user's epoch.
        if is_user_call or not self._has_user_epoch:
            self._passes.fix_epoch(validate_count(epoch, "epoch"))
            self._has_user_epoch = is_user_call

    def _adapt_to_accelerate(self) -> bool:
        """Returns whether the caller is one of Accelerate's wrappers."""
        wrapper = _accelerate.find_calling_wrapper()
        if wrapper is None:
            return False
        self._is_dispatched = _accelerate.is_dispatcher(wrapper)
        if self._is_dispatched:
            _accelerate.validate_dispatcher(wrapper)
        selected_part = _accelerate.disable_sharding(wrapper)
        self._part = self._part or selected_part
        return True

    @property
    def part(self) -> Part:
        """This rank and the number of ranks."""
        return self._part or get_distributed_part() or (0, 1)

    def __getstate__(self) -> dict[str, Any]:
        # A spawned worker has no process group, so resolve the part now.
        part = self._part or get_distributed_part()
        return {**vars(self), "_part": part, "_passes": copy(self._passes)}

    def __repr__(self) -> str:
        settings = f"batch_size={self.batch_size}, shuffle={self.shuffle}, part={self.part}"
        return f"{type(self).__name__}(items={self.items}, {settings})"

    def __len__(self) -> int:
        """The number of batches of this rank."""
        self._adapt_to_accelerate()
        return self._count_batches()

    def _count_batches(self) -> int:
        if self.even:
            return count_even_batches(self.items, self.batch_size, self.part[1])
        return divide_rounding_up(len(self._get_rank_positions()), self.batch_size)

    def _get_rank_positions(self) -> range:
        """Returns this rank's positions in the epoch's order."""
        return select_part(range(self.items), *self.part)

    def __iter__(self) -> Iterator[Any]:
        rank_positions = self._get_rank_positions()
        batch_count = self._count_batches()
        epoch = self._passes.start_pass()
        batch_indices = range(batch_count)
        if (worker := get_worker_info()) is not None:
            _native.share_cores_among(worker.num_workers)
            batch_indices = self._assign_batches(batch_indices, worker.id, worker.num_workers)
        position_ranges = (
            slice_batch(rank_positions, index, batch_count, self.batch_size)
            for index in batch_indices
        )
        batches = self._generate_batches(position_ranges, epoch)
        if self._is_dispatched:
            return map(_accelerate.validate_dispatched_batch, batches)
        return batches

    def _assign_batches(self, batch_indices: range, worker_id: int, worker_count: int) -> range:
        """Returns one worker's batches. DataLoader polls round-robin, so this keeps their order."""
        return batch_indices[worker_id::worker_count]

    def _generate_batches(self, position_ranges: Iterator[range], epoch: int) -> Iterator[Any]:
        """Yields one batch for each range of positions in the epoch's order."""
        raise NotImplementedError

    def _get_item_indices(
        self, positions: range, item_count: int, epoch: int, salt: int = 0
    ) -> Array:
        """Returns the values at `positions` in the epoch's permutation of ``range(item_count)``."""
        if not self.shuffle:
            return np.arange(positions.start, positions.stop)
        seed = (self.seed + salt * 0x9E3779B97F4A7C15) % 2**64
        return _native.shuffled(positions.start, positions.stop, item_count, seed, epoch)
