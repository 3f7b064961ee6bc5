"""Keeps Accelerate's `prepare` from dropping or truncating the batches of a dataset.

Accelerate assumes that an `IterableDataset` yields the same samples on every rank, and it has no
protocol by which a dataset can declare that it shards and batches itself. Its wrappers do call the
dataset's `set_epoch` before each pass, so the dataset finds them on the call stack.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from types import FrameType
from typing import Any

import torch

_ADVICE = (
    "create the Accelerator with dataloader_config=DataLoaderConfiguration(dispatch_batches=False),"
    " or do not pass this DataLoader to prepare()"
)


def find_calling_wrapper() -> Any:
    """Returns the Accelerate loader or dataset wrapper that is calling, or None."""
    frame: FrameType | None = sys._getframe() if "accelerate" in sys.modules else None
    while frame is not None:
        if frame.f_globals.get("__name__") == "accelerate.data_loader":
            return frame.f_locals.get("self")
        frame = frame.f_back
    return None


def is_dispatcher(wrapper: Any) -> bool:
    """Whether `wrapper` reads only on rank 0 and slices each batch among the ranks."""
    return type(wrapper).__name__ == "DataLoaderDispatcher"


def validate_dispatcher(dispatcher: Any) -> None:
    if (process_count := dispatcher.state.num_processes) > 1:
        raise ValueError(
            f"Accelerate would read this dataset only on rank 0 and slice its batches among "
            f"{process_count} ranks, which drops or repeats items; {_ADVICE}"
        )


def disable_sharding(wrapper: Any) -> tuple[int, int] | None:
    """Makes an `IterableDatasetShard` yield every batch, and returns the part that it selected."""
    if type(wrapper).__name__ != "IterableDatasetShard" or wrapper.num_processes == 1:
        return None
    part = wrapper.process_index, wrapper.num_processes
    wrapper.process_index, wrapper.num_processes, wrapper.batch_size = 0, 1, 1
    return part


def validate_dispatched_batch(batch: Any) -> Any:
    """Returns `batch` if the dispatcher would neither reject nor truncate it."""
    values = list(_flatten_batch(batch))
    for value in values:
        is_dense = isinstance(value, torch.Tensor) and value.layout == torch.strided
        if not is_dense or value.ndim == 0 or len(value) > len(values[0]):
            raise ValueError(
                "Accelerate's dispatcher needs batches of dense tensors, and truncates each to the "
                f"length of the first, so it cannot pass on this dataset's batches; {_ADVICE}"
            )
    return batch


def _flatten_batch(batch: Any) -> Iterator[Any]:
    if isinstance(batch, Mapping | list | tuple):
        for item in batch.values() if isinstance(batch, Mapping) else batch:
            yield from _flatten_batch(item)
    else:
        yield batch
