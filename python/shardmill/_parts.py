"""Arithmetic that divides a range of items into parts and batches."""

from __future__ import annotations


def divide_rounding_up(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def select_part(items: range, part_index: int, part_count: int) -> range:
    """Returns one of `part_count` contiguous subranges whose lengths differ by at most 1."""
    start = len(items) * part_index // part_count
    stop = len(items) * (part_index + 1) // part_count
    return items[start:stop]


def count_even_batches(item_count: int, batch_size: int, rank_count: int) -> int:
    """Returns the number of non-empty batches that every rank can form from its part."""
    if 0 < item_count < rank_count:
        raise ValueError(f"{item_count} items cannot give {rank_count} ranks a batch each")
    return min(divide_rounding_up(item_count, rank_count * batch_size), item_count // rank_count)


def slice_batch(positions: range, batch_index: int, batch_count: int, batch_size: int) -> range:
    """Returns one batch of `positions`.

    If batches of `batch_size` would not number `batch_count`, the positions are divided evenly.
    """
    if batch_count != divide_rounding_up(len(positions), batch_size):
        return select_part(positions, batch_index, batch_count)
    return positions[batch_size * batch_index : batch_size * (batch_index + 1)]
