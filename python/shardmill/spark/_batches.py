"""Converts between `RowBatch` and the Arrow record batches that Spark exchanges with a task."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import StructType

from .._arrays import ensure_representable
from .._tasks.batch import RowBatch
from ._vectors import from_vectors, to_vectors

FEATURES_COLUMN = "features"


def to_record_batches(
    batches: Iterable[RowBatch], schema: StructType, matrix_column: str
) -> Iterator[pa.RecordBatch]:
    """Yields record batches of `schema`, with `X` as the vectors of `matrix_column`."""
    # PySpark 4.0 assumes UTC and has no such parameter.
    has_timezone = "timezone" in inspect.signature(to_arrow_schema).parameters
    arrow_schema = (
        to_arrow_schema(schema, timezone="UTC") if has_timezone else to_arrow_schema(schema)
    )
    for batch in batches:
        columns = batch.columns | {matrix_column: batch.X}
        arrays = [to_arrow_column(columns[name]) for name in schema.names]
        # This also casts a qid of int64 to decimal, if another file group needs that type.
        yield pa.RecordBatch.from_arrays(arrays, schema=arrow_schema)


def from_record_batches(
    record_batches: Iterable[pa.RecordBatch],
    matrix_column: str,
    column_count: int | None = None,
    sparse: bool | None = None,
) -> Iterator[RowBatch]:
    """The inverse of `to_record_batches`. The other columns remain Arrow arrays."""
    for record_batch in record_batches:
        if record_batch.num_rows:
            columns = dict(zip(record_batch.schema.names, record_batch.columns, strict=True))
            yield RowBatch(from_vectors(columns.pop(matrix_column), column_count, sparse), columns)


def to_arrow_column(values: Any) -> pa.Array:
    """Converts a field of `Rows` to a type that Spark supports. A matrix becomes vectors."""
    if isinstance(values, pa.Array):
        return values
    if values.ndim == 2:
        return to_vectors(values)
    if values.dtype == np.uint64:
        # Spark has no unsigned integers, and reads Parquet's uint64 as this type.
        return pa.array(values).cast(pa.decimal128(20))
    return pa.array(values, pa.float64() if values.dtype.kind == "f" else pa.int64())


def select_numpy_columns(batches: Iterable[RowBatch], names: list[str]) -> Iterator[RowBatch]:
    """Keeps the columns `names`, as the NumPy or SciPy arrays that `RowWriter` takes."""
    for batch in batches:
        columns = {name: _to_numpy(name, to_arrow_column(batch.columns[name])) for name in names}
        yield RowBatch(batch.X, columns)


def _to_numpy(name: str, column: pa.Array) -> Any:
    if column.null_count:
        raise ValueError(f"the column {name!r} has a null; drop or fill those rows first")
    if column.type.num_fields > 0:
        return from_vectors(column)
    if not pa.types.is_integer(column.type) and getattr(column.type, "scale", None) != 0:
        return column.to_numpy(zero_copy_only=False)
    for integer_type in pa.int64(), pa.uint64():
        with contextlib.suppress(pa.ArrowInvalid):
            integers = column.cast(integer_type).to_numpy()
            break
    else:
        raise ValueError(f"the integers of the column {name!r} fit neither int64 nor uint64")
    if name != "qid":
        ensure_representable(integers, name, advice="cast the column to double")
    return integers
