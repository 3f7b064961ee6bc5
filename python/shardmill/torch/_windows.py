"""Groups blocks into windows: the sets of rows that are held in memory and shuffled together.

Each function depends only on its arguments, so every rank and worker computes the same windows.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .._arrays import Array

#: A window takes this many blocks, from evenly spaced regions of the data set.
BLOCKS_PER_WINDOW = 64
#: Without a cache, a window takes its blocks from this many compressed files.
MAX_OPEN_FILES = 32

#: Returns a random permutation of ``range(length)`` for ``(length, salt)``.
Permute = Callable[[int, int], Array]


def plan_windows(
    blocks: Array, window_bytes: int, is_sequential: bool, permute: Permute
) -> tuple[Array, Array]:
    """Returns the block indices in the order of an epoch, and the index where each window starts.

    If `is_sequential`, the blocks of a shard can only be read from its start onward.
    """
    total_bytes = int(blocks["byte_count"].sum())
    window_count = min(-(-total_bytes // window_bytes), len(blocks))
    jitter = permute(len(blocks), 0) / len(blocks)
    if is_sequential:
        keys = _interleave_shards(blocks["shard"], jitter, permute)
    else:
        keys = _stratify_blocks(window_count, jitter, permute)
    order = np.argsort(keys, kind="stable")
    sizes = blocks["byte_count"][order]
    window_indices = (np.cumsum(sizes) - sizes / 2) // (total_bytes / window_count)
    return order, np.flatnonzero(np.diff(window_indices, prepend=-1))


def _stratify_blocks(window_count: int, jitter: Array, permute: Permute) -> Array:
    """Returns sort keys that spread each `window_count` adjacent blocks evenly over the epoch.

    Unlike a uniform shuffle, this gives every window nearly the data set's class proportions.
    """
    block_count = len(jitter)
    strata, ranks = np.divmod(np.arange(block_count), window_count)
    stratum_sizes = np.bincount(strata)[strata]
    keys = np.empty(block_count)
    keys[np.lexsort((permute(block_count, 1), strata))] = (ranks + jitter) / stratum_sizes
    return keys


def _interleave_shards(shards: Array, jitter: Array, permute: Permute) -> Array:
    """Returns sort keys that read `MAX_OPEN_FILES` shards at a time, in a random order.

    The shards start at staggered points and wrap around the end of the epoch, so files that are
    each sorted by label are at different labels at any time.
    """
    _, first_blocks, shard_indices, block_counts = np.unique(
        shards, return_index=True, return_inverse=True, return_counts=True
    )
    indices_in_shard = np.arange(len(shards)) - first_blocks[shard_indices]
    progress = (indices_in_shard + jitter) / block_counts[shard_indices]
    shard_count = len(first_blocks)
    starts = permute(shard_count, 1)[shard_indices]
    keys: Array = (starts + progress * min(MAX_OPEN_FILES, shard_count)) % shard_count
    return keys
