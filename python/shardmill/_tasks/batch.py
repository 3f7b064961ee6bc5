"""The unit of data that a task processes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from .._arrays import is_sparse
from .._row_fields import RowFields, take_rows

BATCH_BYTES = 4 << 20


@dataclass
class RowBatch:
    """Consecutive rows of a feature matrix, and the same rows of the other columns."""

    X: Any
    #: NumPy, SciPy or Arrow arrays.
    columns: RowFields


def densify_batches(batches: Iterable[RowBatch]) -> Iterator[RowBatch]:
    """Converts sparse batches to dense ones of at most about `BATCH_BYTES`."""
    for batch in batches:
        if not is_sparse(batch.X):
            yield batch
            continue
        row_count, column_count = batch.X.shape
        rows_per_batch = max(1, BATCH_BYTES // (8 * max(1, column_count)))
        for start in range(0, row_count, rows_per_batch):
            rows = slice(start, start + rows_per_batch)
            yield RowBatch(batch.X[rows].toarray(), take_rows(batch.columns, rows))
