"""The rows of a data set as numbered blocks that can be read in any order.

The source is split into shards by `part`, and scanning a shard yields its blocks. An uncompressed
file splits at any line, so its shards can be as small as one block. A compressed file is one shard
of many blocks, which are either decoded once into a cache file or read through a forward cursor.

A sparse matrix in a block is a `PackedCsr`, because a SciPy object per block is too slow.
"""

from __future__ import annotations

import errno
import os
import pickle
import socket
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._arrays import Array
from .._comm import Communicator, gather_results
from .._graph.shared_memory import InheritedFile, is_starting_process
from .._parts import select_part
from .._row_fields import OPTIONAL_FIELD_NAMES, RowFields
from .._rows import RowSource
from ._labels import LabelTraits, inspect_labels

_BLOCK_DTYPE = np.dtype(
    [
        (name, np.int64)
        for name in ("shard", "item_count", "byte_count", "cache_file", "cache_start", "cache_end")
    ]
)


class RowBlocks:
    """An immutable index of blocks. Creating it reads the data once, divided among the ranks."""

    #: One `_BLOCK_DTYPE` for each block, in the order of the rows.
    table: Array
    label_traits: LabelTraits

    def __init__(
        self,
        source: RowSource,
        shard_count: int,
        block_bytes: int,
        is_cached: bool,
        comm: Communicator | None = None,
    ) -> None:
        self._source = source
        self._shard_count = shard_count
        self._block_bytes = block_bytes
        self._cache_files: list[InheritedFile] = []
        rank, rank_count = (comm.rank, comm.size) if comm else (0, 1)
        # A cache is local to a host and needs all blocks, so only that host's ranks divide them.
        ranks = list(range(rank_count))
        if is_cached:
            files = _create_cache_files(comm)
            ranks = list(files)
            self._cache_files = list(files.values())
        results = gather_results(comm, lambda: self._index_part(ranks.index(rank), len(ranks)))
        self.table = np.concatenate([results[peer][0] for peer in ranks])
        self.label_traits = LabelTraits.NONE
        for _, traits in results:
            self.label_traits |= traits

    @property
    def is_cached(self) -> bool:
        return bool(self._cache_files)

    def _index_part(self, part_index: int, part_count: int) -> tuple[Array, LabelTraits]:
        entries = []
        traits = LabelTraits.NONE
        cache_end = 0
        for shard in select_part(range(self._shard_count), part_index, part_count):
            for fields in self._scan_shard(shard):
                traits |= inspect_labels(fields.get("label"))
                cache_start = cache_end
                if self.is_cached:
                    cache_end += _write_block(self._cache_files[part_index], cache_start, fields)
                sizes = _count_items(fields), _count_bytes(fields)
                entries.append((shard, *sizes, part_index, cache_start, cache_end))
        return np.array(entries, _BLOCK_DTYPE), traits

    def _scan_shard(self, shard: int) -> Iterator[RowFields]:
        part = shard, self._shard_count
        batches = self._source._native.scan(part, self._block_bytes, describes_columns=False)
        return map(_select_fields, batches)

    def read_block(
        self, block: int, cursors: dict[int, tuple[int, Iterator[RowFields]]]
    ) -> RowFields:
        """Reads one block. `cursors` holds the next block and the scan of each unfinished shard."""
        shard, _, _, cache_file, start, end = self.table[block].item()
        if self.is_cached:
            cached: RowFields = pickle.loads(self._cache_files[cache_file].read_range(start, end))
            return cached
        shards = self.table["shard"]
        next_block, scan = cursors.pop(shard, (block + 1, iter(())))
        if next_block > block:
            next_block = block
            scan = self._scan_shard(shard)
            while next_block > 0 and shards[next_block - 1] == shard:
                next_block -= 1
        for _ in range(next_block, block):
            next(scan)
        if block + 1 < len(shards) and shards[block + 1] == shard:
            cursors[shard] = block + 1, scan
        return next(scan)

    def __deepcopy__(self, memo: dict[int, Any]) -> RowBlocks:
        return self

    def __reduce_ex__(self, protocol: Any) -> Any:
        # Only a child process can inherit the cache files. Any other copy creates its own.
        if self.is_cached and not is_starting_process():
            return RowBlocks, (self._source, self._shard_count, self._block_bytes, True)
        return super().__reduce_ex__(protocol)


def _count_items(block: RowFields) -> int:
    items = block["group" if "group" in block else "X"]
    return len(items["indptr"]) - 1 if isinstance(items, dict) else len(items)


def _count_bytes(block: RowFields) -> int:
    return sum(
        array.nbytes
        for values in block.values()
        for array in (values.values() if isinstance(values, dict) else [values])
        if isinstance(array, np.ndarray)
    )


def _select_fields(scanned: dict[str, Any]) -> RowFields:
    names = ("X", *OPTIONAL_FIELD_NAMES)
    return {name: scanned[name] for name in names if scanned[name] is not None}


def _create_cache_files(comm: Communicator | None) -> dict[int, InheritedFile]:
    """Returns an unlinked file for each rank that shares this rank's temporary directory."""
    created_paths: list[str] = []
    files: dict[int, InheritedFile] = {}

    def create_file() -> tuple[str, str]:
        descriptor, path = tempfile.mkstemp(prefix="shardmill-")
        created_paths.append(path)
        os.close(descriptor)
        return socket.gethostname(), path

    def open_files() -> None:
        for rank, (host, path) in enumerate(locations):
            if host == socket.gethostname() and os.path.exists(path):
                files[rank] = InheritedFile(os.open(path, os.O_RDWR))

    try:
        locations = gather_results(comm, create_file)
        gather_results(comm, open_files)
    finally:
        for path in created_paths:
            os.unlink(path)
    return files


def _write_block(file: InheritedFile, offset: int, fields: RowFields) -> int:
    content = pickle.dumps(fields, 5)
    try:
        file.write_at(offset, content)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise OSError(
                error.errno,
                f"no space in {tempfile.gettempdir()} to cache the rows of compressed files for "
                "shuffling; set TMPDIR to a larger directory, or pass cache=False",
            ) from error
        raise
    return len(content)
