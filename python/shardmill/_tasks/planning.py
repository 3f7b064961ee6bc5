"""Assigns input bytes and CPU cores to tasks."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from .._arrays import Part
from .._native import set_num_threads
from .._parts import divide_rounding_up

# The input size of a partition has the same bounds as in Spark's file sources.
_MIN_PARTITION_BYTES = 4 << 20
_MAX_PARTITION_BYTES = 128 << 20


@dataclass
class Split:
    """One part of one source."""

    source_index: int
    part: Part
    #: The number of queries in all earlier splits, if a sidecar defines the queries.
    first_qid: int = 0


def choose_partition_count(input_bytes: int, core_count: int) -> int:
    """Returns a multiple of `core_count`, unless the partitions would then be too small."""
    min_count = divide_rounding_up(input_bytes, _MAX_PARTITION_BYTES)
    max_count = divide_rounding_up(input_bytes, _MIN_PARTITION_BYTES)
    return max(1, min(max_count, core_count * divide_rounding_up(min_count, core_count)))


def assign_splits(source_sizes: list[int], partition_count: int) -> list[list[Split]]:
    """Divides sources of the given sizes, in order, among partitions of about equal size."""
    sizes = [max(size, 1) for size in source_sizes]
    partition_size = sum(sizes) / partition_count
    partitions: list[list[Split]] = [[] for _ in range(partition_count)]
    offset = 0
    for source_index, size in enumerate(sizes):
        part_count = max(1, round(size / partition_size))
        for part_index in range(part_count):
            midpoint = offset + (part_index + 0.5) * size / part_count
            split = Split(source_index, (part_index, part_count))
            partitions[int(midpoint / partition_size)].append(split)
        offset += size
    return partitions


@contextmanager
def limit_threads(core_count: int | None) -> Iterator[None]:
    """Limits the thread count to a task's cores, unless ``SHARDMILL_NUM_THREADS`` is set."""
    if core_count is not None and "SHARDMILL_NUM_THREADS" not in os.environ:
        set_num_threads(max(1, core_count))
    try:
        yield
    finally:
        set_num_threads(None)
