"""The data source and block matrix on two cores, compared with Spark's "libsvm" and MLlib."""

import os
import shutil
import sys
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

import shardmill as sm

from .harness import DATA_DIRECTORY, Case, CaseFilter, get_or_create_input
from .sweeps import generate_sparse_matrix

ROW_COUNTS = {"100 MB": 120_000, "1 GB": 1_200_000}
OUTPUT_DIRECTORY = DATA_DIRECTORY / "spark-results"


@cache
def _get_session() -> Any:
    from pyspark.sql import SparkSession

    import shardmill.spark

    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    settings = {"driver.host": "127.0.0.1", "driver.memory": "4g", "ui.enabled": "false"}
    settings["ui.showConsoleProgress"] = "false"
    builder = SparkSession.builder.master("local[2]")
    spark = builder.config(map={f"spark.{key}": value for key, value in settings.items()})
    spark = spark.getOrCreate()
    shardmill.spark.register(spark)
    # Warm up both readers, so that no timing includes worker start-up or JIT compilation.
    for format in ("shardmill", "libsvm"):
        _read(spark, format, _get_input(5000))
    return spark


def _get_input(row_count: int) -> Path:
    def write(path: Path) -> None:
        X = generate_sparse_matrix("float32", row_count)
        sm.write_rows(path, X, np.arange(row_count) % 2, index_base=1)

    return get_or_create_input(f"spark-{row_count}.libsvm", write)


def _read(spark: Any, format: str, path: Path, **options: Any) -> Any:
    """Materializes every vector in the JVM."""
    frame = spark.read.format(format).load(str(path), **options)
    frame.write.format("noop").mode("overwrite").save()
    return frame


def _assert_frames_equal(actual: Any, expected: Any) -> None:
    assert actual.dtypes == expected.dtypes and actual.take(1000) == expected.take(1000)


def _sweep(spark: Any, path: Path) -> Path:
    from shardmill.spark import BlockMatrix

    BlockMatrix.read(spark, path).sweep("/", "sum").write(
        OUTPUT_DIRECTORY / "shardmill", "libsvm", overwrite=True
    )
    return OUTPUT_DIRECTORY / "shardmill"


def _normalize(spark: Any, path: Path) -> Path:
    from pyspark.ml.feature import Normalizer

    frame = spark.read.format("libsvm").load(str(path))
    scaled = Normalizer(p=1, inputCol="features", outputCol="normalized").transform(frame)
    scaled.select("label", "normalized").write.format("libsvm").mode("overwrite").save(
        str(OUTPUT_DIRECTORY / "mllib")
    )
    return OUTPUT_DIRECTORY / "mllib"


def _assert_files_close(actual_path: Path, expected_path: Path) -> None:
    actual, expected = (
        sm.read_rows(path, index_base=1, dtype="float64") for path in (actual_path, expected_path)
    )
    assert (actual.label == expected.label).all() and abs(actual.X - expected.X).max() < 1e-15


def generate_cases(is_selected: CaseFilter) -> Iterator[Case]:
    for size, row_count in ROW_COUNTS.items():
        if is_selected(name := f"read {size}"):
            spark = _get_session()
            path = _get_input(row_count)
            run_shardmill, run_peer = (
                partial(_read, spark, format, path) for format in ("shardmill", "libsvm")
            )
            yield Case(
                name,
                run_shardmill,
                {"Spark": run_peer},
                _assert_frames_equal,
                (path.stat().st_size / 1e6, "MB"),
            )
    if is_selected(name := "2 tasks read 100 MB"):
        read = partial(_read, _get_session(), "shardmill", _get_input(ROW_COUNTS["100 MB"]))
        run_parallel, run_serial = (
            partial(read, numPartitions=task_count) for task_count in (2, 1)
        )
        yield Case(name, run_parallel, {"1 task": run_serial}, _assert_frames_equal)
    if is_selected(name := "divide by row sums and write 100 MB"):
        spark = _get_session()
        path = _get_input(ROW_COUNTS["100 MB"])
        run_shardmill, run_peer = (partial(job, spark, path) for job in (_sweep, _normalize))
        yield Case(
            name,
            run_shardmill,
            {"MLlib": run_peer},
            _assert_files_close,
            (path.stat().st_size / 1e6, "MB"),
        )
        shutil.rmtree(OUTPUT_DIRECTORY)
