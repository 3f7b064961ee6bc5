"""Writes one LibSVM or CSV part file for each partition."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from .._rows import RowWriter
from .batch import RowBatch, densify_batches
from .output import OutputCommitter

_WRITABLE_COLUMNS = ("label", "weight", "qid")
_COMPRESSION_SUFFIXES = {"none": "", "gzip": ".gz", "bzip2": ".bz2", "zstd": ".zst", "xz": ".xz"}


class TextPartWriter:
    """The validated output options of one job."""

    def __init__(
        self,
        column_names: Iterable[str],
        *,
        format: str,
        compression: str | None,
        index_base: Any,
        feature_names: list[str] | None,
    ) -> None:
        if format not in ("libsvm", "csv", "tsv"):
            raise ValueError(
                f"format must be libsvm, csv or tsv, not {format!r}; "
                "BlockMatrix.write also writes SystemDS's binary blocks"
            )
        self.column_names = list(column_names)
        if unsupported := [name for name in self.column_names if name not in _WRITABLE_COLUMNS]:
            raise ValueError(f"{format} cannot store the columns {unsupported}; drop them first")
        compression_suffix = _COMPRESSION_SUFFIXES.get(compression or "none")
        if compression_suffix is None:
            raise ValueError(
                f"compression must be one of {list(_COMPRESSION_SUFFIXES)}, not {compression!r}"
            )
        self._suffix = f".{format}{compression_suffix}"
        self._is_dense = format != "libsvm"
        self._index_base = index_base
        self._feature_names = feature_names if self._is_dense else None

    def write_partition(
        self, committer: OutputCommitter, partition_index: int, batches: Iterable[RowBatch]
    ) -> str:
        """Writes batches whose columns are NumPy or SciPy arrays. Returns the staged path."""
        path = committer.create_attempt_path(f"{partition_index:05}{self._suffix}")
        with RowWriter(path, index_base=self._index_base) as writer:
            # CSV has a field for every column, so wide sparse rows need smaller batches.
            for batch in densify_batches(batches) if self._is_dense else batches:
                columns = {name: batch.columns[name] for name in self.column_names}
                writer.write(batch.X, names=self._feature_names, **columns)
        return str(path)
