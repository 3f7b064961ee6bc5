"""A data set that is opened once and read one partition at a time."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from .._arrays import is_sparse
from .._matrix import MatrixFile, open_matrix, scan_matrix
from .._native import matrix as native
from .._row_fields import PER_ROW_FIELD_NAMES, RowFields
from .._rows import Rows, scan_rows
from .._rows._read import open_source
from .batch import BATCH_BYTES, RowBatch
from .planning import Split, assign_splits, choose_partition_count


@dataclass
class FileListing:
    """Data files, grouped by their partition values."""

    file_groups: list[list[str]]
    #: Each partition column, with one value for each group.
    partition_columns: dict[str, pa.Array] = field(default_factory=dict)


class PartitionedSource:
    """Row files or a matrix file. The driver opens it, and sends it to every task."""

    feature_count: int
    is_sparse: bool
    partition_count: int
    partition_columns: dict[str, pa.Array]
    #: Zero rows with the fields, names and categories of the source. None for a matrix file.
    empty_rows: Rows | None = None

    def __init__(
        self,
        listing: FileListing,
        options: dict[str, Any],
        core_count: int,
        partition_count: int | None,
    ) -> None:
        self.partition_columns = listing.partition_columns
        self._matrix: MatrixFile | None = None
        paths = list(chain.from_iterable(listing.file_groups))
        if len(paths) == 1 and not self.partition_columns and native.is_matrix_file(paths[0]):
            input_bytes = self._open_matrix(paths[0], options)
        else:
            input_bytes = self._open_rows(paths, listing.file_groups, options)
        self.partition_count = partition_count or choose_partition_count(input_bytes, core_count)
        if self.empty_rows is not None:
            sizes = [source.size for source in self._sources]
            self._splits = assign_splits(sizes, self.partition_count)
            if _has_query_sidecar(self.empty_rows):
                self._number_queries()

    def _open_matrix(self, path: str, options: dict[str, Any]) -> int:
        """Returns the input size in bytes."""
        self._matrix = open_matrix(path, **options)
        if self._matrix.fields:
            raise ValueError(
                f"{path!r} is a matrix file, so the options cannot select the fields "
                f"{self._matrix.fields}"
            )
        self.feature_count = self._matrix.shape[1]
        self.is_sparse = self._matrix.sparse
        return self._matrix._native.stored_size()

    def _open_rows(
        self, paths: list[str], file_groups: list[list[str]], options: dict[str, Any]
    ) -> int:
        """Returns the input size in bytes."""
        row_options: Any = {"index_base": 1, **options}
        # Unlike this mode, an explicit float64 would allow integers beyond 2**53 to be rounded.
        source = open_source(paths[0] if len(paths) == 1 else paths, row_options, mode="exact")
        self.empty_rows = source.no_rows()
        self.feature_count = self.empty_rows.X.shape[1]
        self.is_sparse = is_sparse(self.empty_rows.X)
        self._sources = [source]
        if len(file_groups) > 1:
            group_options = row_options | {"like": source, "index_base": source.index_base}
            self._sources = [
                open_source(group, group_options, mode="exact") for group in file_groups
            ]
        return source.size

    def _number_queries(self) -> None:
        """Counts each split's queries, so that a qid does not depend on the partition count."""
        query_count = 0
        for split in chain.from_iterable(self._splits):
            split.first_qid = query_count
            query_count += sum(map(_count_queries, self._scan_split(split)))

    def _scan_split(self, split: Split) -> Iterator[Rows]:
        source = self._sources[split.source_index]
        return scan_rows(source, part=split.part, batch_bytes=BATCH_BYTES)

    @property
    def has_categorical_features(self) -> bool:
        return self.empty_rows is not None and bool(self.empty_rows.categories)

    def get_empty_columns(self) -> RowFields:
        """Returns zero rows of each column of a batch, except for the partition columns."""
        return {} if self.empty_rows is None else _get_columns(self.empty_rows, 0)

    def get_row_counts(self) -> list[Any] | None:
        """Returns the row count of each partition, or None if the metadata does not give it."""
        if self._matrix is None:
            return None
        parts = ((index, self.partition_count) for index in range(self.partition_count))
        row_counts = [self._matrix._native.count_rows(part) for part in parts]
        return None if None in row_counts else row_counts

    def read_partition(self, partition_index: int) -> Iterator[RowBatch]:
        if self._matrix is not None:
            part = (partition_index, self.partition_count)
            yield from (RowBatch(X, {}) for X in scan_matrix(self._matrix, part=part))
            return
        has_weights = "weight" in self.get_empty_columns()
        for split in self._splits[partition_index]:
            next_qid = split.first_qid
            for rows in self._scan_split(split):
                columns = _get_columns(rows, next_qid)
                next_qid += _count_queries(rows)
                # Only some of the file groups may have weights.
                if has_weights and "weight" not in columns:
                    columns["weight"] = np.ones(len(rows))
                for name, values in self.partition_columns.items():
                    columns[name] = pa.repeat(values[split.source_index], len(rows))
                yield RowBatch(rows.X, columns)


def _has_query_sidecar(rows: Rows) -> bool:
    return rows.qid is None and rows.group is not None


def _count_queries(rows: Rows) -> int:
    return 0 if rows.group is None else len(rows.group)


def _get_columns(rows: Rows, first_qid: int) -> RowFields:
    """Returns the per-row fields. Queries without ids are numbered from `first_qid`."""
    arrays = {name: getattr(rows, name) for name in PER_ROW_FIELD_NAMES}
    if rows.qid is None and rows.group is not None:
        arrays["qid"] = np.repeat(first_qid + np.arange(len(rows.group)), rows.group)
    return {name: array for name, array in arrays.items() if array is not None}
