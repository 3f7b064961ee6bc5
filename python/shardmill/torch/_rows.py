"""Batches of rows from text files of any size.

The rows are indexed once, as blocks. An epoch groups the blocks into windows and permutes the rows
within each window. That sequence is then divided among ranks and workers like any other.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain
from typing import Any, Unpack

import numpy as np
from scipy import sparse

import torch

from .._arguments import validate_count
from .._arrays import Array, Part
from .._parts import divide_rounding_up, select_part
from .._row_fields import RowFields, concatenate_fields, take_rows
from .._rows import RowOptions, RowSource
from .._rows._options import Paths
from .._rows._read import open_source
from ._blocks import RowBlocks
from ._communicator import TorchCommunicator, get_distributed_part
from ._epochs import EpochDataset
from ._labels import LabelTraits, choose_label_dtype, convert_labels
from ._tensors import to_tensors
from ._windows import BLOCKS_PER_WINDOW, MAX_OPEN_FILES, plan_windows

#: Larger compressed data sets are not cached by default, if they have enough files to interleave.
_MAX_CACHED_SOURCE_BYTES = 4 << 30
_MIN_INTERLEAVED_FILES = 4 * MAX_OPEN_FILES


class RowDataset(EpochDataset):
    """Batches of rows, as dicts of tensors: `X` and the other fields of `Rows` that are present.

    If the rows have queries, an item is an entire query, and `batch_size` counts queries. The
    constructor reads the data once. The ranks of `torch.distributed` divide that work, so unless
    `part` is given, all of them must call it.

    Args:
        source: The first argument or the result of `open_rows`.
        batch_size: The number of rows in a batch.
        shard_bytes: The size of the rows that a worker holds at a time. A shuffle fills that from
            64 evenly spaced regions of the data set, and permutes the rows within it.
        cache: Whether a shuffle of compressed files keeps their parsed rows in a temporary file.
            Without that, it interleaves 32 files at a time and reads each from start to end. By
            default it caches, unless the source has at least 128 files and exceeds 4 GiB.
        label_dtype: The torch dtype of `label`. By default it is int64 if all labels are class
            indices and one exceeds 1, and else the dtype of `X`; float64 where float32 would
            change a label by 1 or more. `weight` and `base_margin` have the dtype of `X`.
        **options: Those of `open_rows`. `like` may be the training `RowDataset`, whose
            `label_dtype` this one then takes.

    The other arguments are those of `EpochDataset`.
    """

    def __init__(
        self,
        source: Paths | RowSource,
        batch_size: int,
        *,
        shard_bytes: int = 32 << 20,
        cache: bool | None = None,
        label_dtype: Any = None,
        shuffle: bool = False,
        seed: int = 0,
        even: bool = True,
        part: Part | None = None,
        **options: Unpack[RowOptions],
    ) -> None:
        if label_dtype is not None and not isinstance(label_dtype, torch.dtype):
            raise TypeError(f"label_dtype must be a torch dtype, not {label_dtype!r}")
        if isinstance(options.get("dtype"), torch.dtype):
            options["dtype"] = str(options["dtype"]).removeprefix("torch.")
        comm = TorchCommunicator() if part is None and get_distributed_part() else None
        self.source = open_source(source, {"comm": comm, **options})
        self.shard_bytes = validate_count(shard_bytes, "shard_bytes", 1)
        self._is_compressed = not self.source._native.is_splittable()
        self._blocks = self._index_blocks(shuffle, cache, comm)
        self._feature_dtype = getattr(torch, self.source.dtype)
        traits = self._blocks.label_traits
        # A validation set may be missing the classes that determine the training set's dtype.
        if any(len(names) > 2 for names in self.source.label_categories.values()):
            traits |= LabelTraits.ABOVE_ONE
        self.label_dtype: Any = (
            label_dtype
            or getattr(options.get("like"), "label_dtype", None)
            or choose_label_dtype(traits, self._feature_dtype)
        )
        item_count = int(self._blocks.table["item_count"].sum())
        super().__init__(item_count, batch_size, shuffle=shuffle, seed=seed, even=even, part=part)

    def _index_blocks(
        self, shuffle: bool, cache: bool | None, comm: TorchCommunicator | None
    ) -> RowBlocks:
        source_bytes = self.source.size
        file_count = len(self.source.paths)
        input_bytes_per_shard = self.shard_bytes
        block_bytes = 2 * self.shard_bytes
        if shuffle:
            input_bytes_per_shard = divide_rounding_up(self.shard_bytes, BLOCKS_PER_WINDOW)
            # An uncompressed shard has to be a single block, which any worker can seek to.
            block_bytes = (
                input_bytes_per_shard if self._is_compressed else max(block_bytes, 1 << 30)
            )
        if cache is None:
            cache = source_bytes <= _MAX_CACHED_SOURCE_BYTES or file_count < _MIN_INTERLEAVED_FILES
        shard_count = max(divide_rounding_up(source_bytes, input_bytes_per_shard), file_count)
        is_cached = bool(shuffle and self._is_compressed and cache)
        return RowBlocks(self.source, shard_count, block_bytes, is_cached, comm)

    def _assign_batches(self, batch_indices: range, worker_id: int, worker_count: int) -> range:
        """Assigns contiguous ranges, so that few windows are read by more than one worker."""
        return select_part(batch_indices, worker_id, worker_count)

    def _read_windows(
        self, first_position: int, epoch: int
    ) -> Iterator[tuple[int, RowFields, Array]]:
        """Yields each window's start position, rows and item order, from `first_position` on."""
        table = self._blocks.table
        blocks = window_starts = np.arange(len(table))
        if self.shuffle:
            blocks, window_starts = plan_windows(
                table,
                self.shard_bytes,
                self._is_compressed and not self._blocks.is_cached,
                lambda length, salt: self._get_item_indices(range(length), length, epoch, salt),
            )
        bounds = np.append(window_starts, len(blocks))
        positions = np.append(0, np.cumsum(table["item_count"][blocks]))[bounds]
        cursors: dict[int, Any] = {}
        first_window = np.searchsorted(positions, first_position, "right") - 1
        for window in range(first_window, len(window_starts)):
            window_blocks = sorted(blocks[bounds[window] : bounds[window + 1]].tolist())
            fields = concatenate_fields(
                [self._blocks.read_block(block, cursors) for block in window_blocks]
            )
            start, end = positions[window : window + 2].tolist()
            yield start, _make_indexable(fields), self._permute_window(start, end, epoch)
            del fields

    def _permute_window(self, start: int, end: int, epoch: int) -> Array:
        if not self.shuffle:
            return np.arange(end - start)
        # For a full permutation, a Fisher-Yates shuffle is faster than `_get_item_indices`.
        # `RandomState`, unlike `Generator`, gives the same stream in every NumPy release.
        random = np.random.RandomState(np.random.PCG64([self.seed, epoch, start]))
        return random.permutation(end - start)

    def _generate_batches(self, position_ranges: Iterator[range], epoch: int) -> Iterator[Any]:
        first_range = next(position_ranges, None)
        if first_range is None:
            return
        windows = self._read_windows(first_range.start, epoch)
        start, fields, order = next(windows)
        for positions in chain([first_range], position_ranges):
            chunks = []
            while True:
                items = order[max(positions.start - start, 0) : positions.stop - start]
                if len(items):
                    chunks.append(_take_items(fields, items, is_contiguous=not self.shuffle))
                if positions.stop <= start + len(order):
                    break
                del fields  # Frees this window before the next is read.
                start, fields, order = next(windows)
            yield self._convert_batch(concatenate_fields(chunks))

    def _convert_batch(self, fields: RowFields) -> dict[str, Any]:
        if "field" in fields:
            fields = _sum_repeated_indices(fields)
        batch: dict[str, Any] = to_tensors(fields)
        if "label" in batch:
            batch["label"] = convert_labels(batch["label"], self.label_dtype)
        for name in batch.keys() & {"weight", "base_margin"}:
            batch[name] = batch[name].to(self._feature_dtype)
        return batch


def _make_indexable(fields: RowFields) -> RowFields:
    """Converts `field` to a matrix, indexed by row, and `group` to (start, size) per query."""
    if "field" in fields:
        X = fields["X"]
        fields["field"] = sparse.csr_array((fields["field"], X.indices, X.indptr), X.shape)
    if "group" in fields:
        sizes = fields["group"]
        fields["group"] = np.column_stack([np.cumsum(sizes) - sizes, sizes])
    return fields


def _sum_repeated_indices(fields: RowFields) -> RowFields:
    """Sums libffm entries that repeat an index in a row, which a CSR tensor does not allow.

    `entries` keeps the rows as written, and `field` gets the field of each index's first entry.
    """
    X = fields["X"]
    field = fields["field"].data
    entries = {"offsets": X.indptr, "field": field, "index": X.indices, "value": X.data}
    is_first = np.append(True, X.indices[1:] != X.indices[:-1])[: X.nnz]
    is_first[X.indptr[X.indptr < X.nnz]] = True
    if not is_first.all():
        X = sparse.csr_array((X.data, X.indices, X.indptr), X.shape, copy=True)
        X.sum_duplicates()
    return fields | {"X": X, "field": field[is_first], "entries": entries}


def _take_items(fields: RowFields, items: Array, is_contiguous: bool) -> RowFields:
    """Selects rows or, if the rows have queries, entire queries."""
    rows = items
    if "group" in fields:
        starts, sizes = fields["group"][items].T
        rows = np.repeat(starts - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())
    per_row = {name: values for name, values in fields.items() if name != "group"}
    selected = take_rows(per_row, slice(rows[0], rows[-1] + 1) if is_contiguous else rows)
    return {name: sizes if name == "group" else selected[name] for name in fields}
