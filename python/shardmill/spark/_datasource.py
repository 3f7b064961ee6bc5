"""``spark.read.format("shardmill")`` and ``df.write.format("shardmill")``."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from pyspark.ml.linalg import VectorUDT
from pyspark.sql import SparkSession
from pyspark.sql.datasource import (
    DataSource,
    DataSourceArrowWriter,
    DataSourceReader,
    InputPartition,
    WriterCommitMessage,
)
from pyspark.sql.types import StructType

from .._arrays import is_sparse
from .._native import matrix as native
from .._native import rows as native_rows
from .._tasks.batch import RowBatch, densify_batches
from .._tasks.output import OutputCommitter, check_commit_complete
from .._tasks.source import FileListing, PartitionedSource
from .._tasks.text import TextPartWriter
from ._batches import FEATURES_COLUMN, from_record_batches, select_numpy_columns, to_record_batches
from ._context import get_partition_index, limit_task_threads
from ._partitions import discover_partitions
from ._paths import expand_glob, get_default_file_system, resolve_path
from ._schema import create_schema
from ._vectors import get_feature_names


def register(spark: SparkSession) -> None:
    """Registers the format ``"shardmill"`` in this session."""
    # Spark plans a query in a process that has no session, so the class carries the settings.
    settings = {
        "core_count": spark.sparkContext.defaultParallelism,
        "default_file_system": get_default_file_system(spark),
        "time_zone": spark.conf.get("spark.sql.session.timeZone"),
    }
    spark.dataSource.register(type("Shardmill", (_ShardmillDataSource,), settings))


def _parse_flag(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise ValueError(f"expected true or false, found {text!r}")
    return text.lower() == "true"


_READ_OPTION_NAMES = [spec["name"] for spec in native_rows.READ_OPTION_SPECS]
_LISTING_OPTION_NAMES = ["base_path", "recursive_file_lookup", "path_glob_filter"]
#: Spark passes every option as text.
_READER_PARSERS: dict[str, Callable[[str], Any]] = {
    **{name: partial(native_rows.parse_option_text, name) for name in _READ_OPTION_NAMES},
    "base_path": str,
    "recursive_file_lookup": _parse_flag,
    "path_glob_filter": str,
    "path": str,
    "paths": json.loads,
    "num_partitions": int,
    "num_features": int,
    "vector_type": str,
}
_WRITER_PARSERS: dict[str, Callable[[str], Any]] = {
    "path": str,
    "format": str,
    "compression": str,
    "index_base": int,
    "header": _parse_flag,
}


def _parse_options(
    options: Mapping[str, str], parsers: Mapping[str, Callable[[str], Any]]
) -> dict[str, Any]:
    """Returns the options by their Python names. Spark's spelling, such as numFeatures, works."""
    names = {name.replace("_", ""): name for name in parsers}
    parsed = {}
    for key, text in options.items():
        name = names.get(key.lower().replace("_", ""))
        if name is None:
            raise ValueError(f"unknown option {key!r}; choose from {', '.join(parsers)}")
        parsed[name] = parsers[name](text)
    return parsed


@contextmanager
def _use_spark_hints() -> Iterator[None]:
    """Rewrites the hints of an error from keyword arguments to Spark's options."""
    try:
        yield
    except (ValueError, MemoryError) as error:
        if message := getattr(error, "_spark_message", None):
            error.args = (message,)
        raise


class _ShardmillDataSource(DataSource):
    core_count = 1
    default_file_system = "file:///"
    time_zone = "UTC"

    @classmethod
    def name(cls) -> str:
        return "shardmill"

    @cached_property
    def _reader(self) -> _Reader:
        """Opens the source once: Spark pickles this object after it has requested the schema."""
        options = _parse_options(self.options, _READER_PARSERS)
        paths = [options.pop("path")] if "path" in options else []
        paths += options.pop("paths", [])
        if not paths:
            raise ValueError("missing the input path; pass it to load(path)")
        partition_count = options.pop("num_partitions", None)
        if partition_count is not None and partition_count < 1:
            raise ValueError(f"numPartitions must be at least 1, not {partition_count}")
        vector_type = options.pop("vector_type", None)
        if vector_type not in (None, "sparse", "dense"):
            raise ValueError(f"vectorType must be 'sparse' or 'dense', not {vector_type!r}")
        if options.get("num_features", 1) <= 0:  # In Spark, this requests inference.
            del options["num_features"]
        listing_options = {
            name: options.pop(name) for name in _LISTING_OPTION_NAMES if name in options
        }
        listing = self._list_files(paths, listing_options)
        with _use_spark_hints():
            source = PartitionedSource(listing, options, self.core_count, partition_count)
        return _Reader(source, vector_type, create_schema(source))

    def _list_files(self, paths: list[str], options: dict[str, Any]) -> FileListing:
        roots = [root for path in paths for root in expand_glob(path, self.default_file_system)]
        check_commit_complete(roots[0])
        if len(roots) == 1 and native.is_matrix_file(roots[0]):
            return FileListing([[str(roots[0])]])
        if "base_path" in options:
            options["base_path"] = Path(
                resolve_path(options["base_path"], self.default_file_system)
            )
        return discover_partitions(roots, self.time_zone, **options)

    def schema(self) -> StructType:
        return self._reader.schema

    def reader(self, schema: StructType) -> DataSourceReader:
        available_types = {field.name: field.dataType for field in self.schema()}
        if any(available_types.get(field.name) != field.dataType for field in schema):
            raise ValueError(
                f"the schema must be a subset of {self.schema().simpleString()}, "
                f"not {schema.simpleString()}"
            )
        return replace(self._reader, schema=schema)

    def writer(self, schema: StructType, overwrite: bool) -> DataSourceArrowWriter:
        options = _parse_options(self.options, _WRITER_PARSERS)
        if "path" not in options:
            raise ValueError("missing the output directory; pass it to save(path)")
        if FEATURES_COLUMN not in schema.names or schema[FEATURES_COLUMN].dataType != VectorUDT():
            raise ValueError(f"the column {FEATURES_COLUMN!r} must hold MLlib vectors")
        has_header = options.get("header", True)
        part_writer = TextPartWriter(
            [name for name in schema.names if name != FEATURES_COLUMN],
            format=options.get("format", "libsvm"),
            compression=options.get("compression"),
            index_base=options.get("index_base", 1),
            feature_names=get_feature_names(schema[FEATURES_COLUMN]) if has_header else None,
        )
        path = resolve_path(options["path"], self.default_file_system)
        return _Writer(OutputCommitter(path, overwrite), part_writer)


@dataclass
class _Reader(DataSourceReader):
    source: PartitionedSource
    vector_type: str | None
    schema: StructType

    def partitions(self) -> list[InputPartition]:
        return [InputPartition(index) for index in range(self.source.partition_count)]

    def read(self, partition: InputPartition) -> Iterator[Any]:
        batches: Iterator[RowBatch]
        batches = map(_drop_stored_zeros, self.source.read_partition(partition.value))
        if self.vector_type == "dense":
            batches = densify_batches(batches)
        elif self.vector_type == "sparse":
            from scipy.sparse import csr_array

            batches = (RowBatch(csr_array(batch.X), batch.columns) for batch in batches)
        with limit_task_threads(), _use_spark_hints():
            yield from to_record_batches(batches, self.schema, FEATURES_COLUMN)


def _drop_stored_zeros(batch: RowBatch) -> RowBatch:
    """Spark's LibSVM source omits an entry such as ``3:0`` from its sparse vector."""
    if is_sparse(batch.X) and not batch.X.data.all():
        batch.X.eliminate_zeros()
    return batch


@dataclass
class _CommitMessage(WriterCommitMessage):
    staged_path: str


@dataclass
class _Writer(DataSourceArrowWriter):
    committer: OutputCommitter
    part_writer: TextPartWriter

    def write(self, iterator: Iterator[Any]) -> _CommitMessage:
        batches = from_record_batches(iterator, FEATURES_COLUMN)
        batches = select_numpy_columns(batches, self.part_writer.column_names)
        with limit_task_threads():
            path = self.part_writer.write_partition(self.committer, get_partition_index(), batches)
        return _CommitMessage(path)

    def commit(self, messages: list[Any]) -> None:
        self.committer.commit(message.staged_path for message in messages)

    def abort(self, messages: list[Any]) -> None:
        self.committer.remove_staging_directory()
