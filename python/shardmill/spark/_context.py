"""What Spark's `TaskContext` says about the running task."""

from __future__ import annotations

from contextlib import AbstractContextManager

from pyspark import TaskContext

from .._tasks.planning import limit_threads


def get_partition_index() -> int:
    task = TaskContext.get()
    assert task is not None
    return task.partitionId()


def limit_task_threads() -> AbstractContextManager[None]:
    """Limits the thread count to ``spark.task.cpus``."""
    task = TaskContext.get()
    return limit_threads(None if task is None else int(task.cpus()))
