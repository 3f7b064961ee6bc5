"""Writes SystemDS's binary blocks from several partitions.

One writer must write all `BLOCK_SIZE` rows of a block row. Each task therefore writes the block
rows that lie entirely in its partition, and emits the remaining rows at its two boundaries as
fragments. A second stage groups the fragments by block row and writes those.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._arrays import pack_matrix
from .._native.matrix import BLOCK_SIZE
from .._native.rows import RowWriter
from .._parts import divide_rounding_up
from .batch import RowBatch
from .output import OutputCommitter

#: The message key of a `StagedFile`. The key of a `_Fragment` is the index of its block row.
_STAGED_FILE_KEY = -1


class StagedFile(NamedTuple):
    path: str
    nonzero_count: int


class _Fragment(NamedTuple):
    first_row: int
    X: Any


@dataclass
class BinaryPartWriter:
    committer: OutputCommitter
    column_count: int
    #: The first row of each partition, followed by the total row count.
    row_offsets: list[int]

    def has_fragments(self) -> bool:
        """Whether a partition boundary falls inside a block row."""
        row_count = self.row_offsets[-1]
        return any(offset % BLOCK_SIZE and offset != row_count for offset in self.row_offsets)

    def write_partition(
        self, partition_index: int, batches: Iterable[RowBatch]
    ) -> Iterator[tuple[int, StagedFile | _Fragment]]:
        """The first stage. Yields keyed messages: one staged file, and any fragments."""
        start, end = self.row_offsets[partition_index : partition_index + 2]
        aligned_start = divide_rounding_up(start, BLOCK_SIZE) * BLOCK_SIZE
        is_last = end == self.row_offsets[-1]
        aligned_end = max(aligned_start, end if is_last else end - end % BLOCK_SIZE)
        fragments: list[_Fragment] = []

        def select_aligned_rows() -> Iterator[Any]:
            next_row = start
            for X in (batch.X for batch in batches):
                row_count = X.shape[0]
                low = min(max(aligned_start - next_row, 0), row_count)
                high = min(max(aligned_end - next_row, 0), row_count)
                if low > 0:
                    fragments.append(_Fragment(next_row, X[:low].copy()))
                if high < row_count:
                    fragments.append(_Fragment(next_row + high, X[high:].copy()))
                next_row += row_count
                yield X if (low, high) == (0, row_count) else X[low:high]
            if next_row != end:
                raise RuntimeError(
                    f"partition {partition_index} had {end - start} rows when it was counted, but "
                    f"now has {next_row - start}; cache the DataFrame"
                )

        staged = self._write_file(f"{partition_index:05}", aligned_start, select_aligned_rows())
        yield _STAGED_FILE_KEY, staged
        yield from ((fragment.first_row // BLOCK_SIZE, fragment) for fragment in fragments)

    def write_fragments(self, key: int, messages: list[Any]) -> list[StagedFile]:
        """The second stage. Takes all messages of the first stage that have one `key`."""
        if key == _STAGED_FILE_KEY:
            return messages
        fragments = sorted(messages, key=lambda fragment: fragment.first_row)
        chunks = (fragment.X for fragment in fragments)
        return [self._write_file(f"band{key}", key * BLOCK_SIZE, chunks)]

    def _write_file(self, name: str, first_row: int, chunks: Iterable[Any]) -> StagedFile:
        path = self.committer.create_attempt_path(name)
        writer = RowWriter(path, format="binary", first_row=first_row)
        for X in chunks:
            writer.write(pack_matrix(X))
        return StagedFile(str(path), writer.finish()["nonzero_count"])
