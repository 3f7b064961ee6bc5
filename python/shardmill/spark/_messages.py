"""Keyed Python objects that tasks send to each other and to the driver, as DataFrame rows."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterable
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame

from ._context import limit_task_threads

MESSAGE_SCHEMA = "key long, value binary"


def serialize_messages(messages: Iterable[tuple[int, Any]]) -> pa.Table:
    rows = [{"key": key, "value": pickle.dumps(value)} for key, value in messages]
    return pa.Table.from_pylist(rows, pa.schema({"key": pa.int64(), "value": pa.binary()}))


def _deserialize_values(rows: Iterable[Any]) -> list[Any]:
    return [pickle.loads(row["value"]) for row in sorted(rows, key=lambda row: row["key"])]


def collect_values(messages: DataFrame) -> list[Any]:
    """Runs the job, and returns the values in key order."""
    return _deserialize_values(messages.collect())


def reduce_groups(
    messages: DataFrame, keys_per_group: int, reduce: Callable[[int, list[Any]], list[Any]]
) -> DataFrame:
    """Calls ``reduce(group_index, values)`` for each group of consecutive keys.

    The values are in key order. Each result becomes a message whose key is `group_index`.
    """

    # Spark would interpret type hints here as a declaration of the function's kind.
    def run_task(key, table):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
        group_index = key[0].as_py()
        with limit_task_threads():
            results = reduce(group_index, _deserialize_values(table.to_pylist()))
            return serialize_messages((group_index, result) for result in results)

    indexed = messages.selectExpr("*", f"key div {keys_per_group} as group_index")
    return indexed.groupBy("group_index").applyInArrow(run_task, MESSAGE_SCHEMA)
