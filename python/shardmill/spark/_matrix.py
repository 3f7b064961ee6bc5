"""A distributed matrix that is read, swept and written within one Python task per partition."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import Any

from pyspark.ml.linalg import SparseVector, VectorUDT
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from .._arrays import PathLike, pack_matrix, unpack_matrix
from .._matrix.sweeps import EACH_ROW, parse_plan
from .._native import matrix as native
from .._parts import divide_rounding_up
from .._tasks.batch import RowBatch, densify_batches
from .._tasks.output import OutputCommitter, check_commit_complete
from .._tasks.source import FileListing, PartitionedSource
from .._tasks.systemds import BinaryPartWriter
from .._tasks.text import TextPartWriter
from ._batches import FEATURES_COLUMN, from_record_batches, select_numpy_columns, to_record_batches
from ._context import get_partition_index, limit_task_threads
from ._messages import MESSAGE_SCHEMA, collect_values, reduce_groups, serialize_messages
from ._paths import get_default_file_system, resolve_path
from ._schema import create_schema
from ._vectors import create_vector_field, get_feature_names

#: The maximum number of partial aggregates that one task, or the driver, merges.
_MERGE_FAN_IN = 32


@dataclass(frozen=True)
class _SweepStep:
    #: The plan of a sweep by rows, or else the operands that were aggregated from all partitions.
    sweep: native.Plan | native.Operands
    keeps_sparse: bool

    def apply(self, batches: Iterable[RowBatch]) -> Iterator[RowBatch]:
        for batch in batches if self.keeps_sparse else densify_batches(batches):
            yield RowBatch(unpack_matrix(self.sweep.apply(pack_matrix(batch.X))), batch.columns)


@dataclass(frozen=True)
class _Pipeline:
    """The input and the sweeps of each task. Unlike a DataFrame, it can be pickled."""

    #: None if the task's input is the rows of a DataFrame, and not a partition index.
    source: PartitionedSource | None
    matrix_column: str
    column_count: int
    is_sparse: bool
    steps: tuple[_SweepStep, ...] = ()

    def open_partition(self, task_input: Iterator[Any]) -> tuple[int, Iterator[RowBatch]]:
        """Returns this task's partition index, and its batches after all sweeps."""
        if self.source is None:
            index = get_partition_index()
            batches = from_record_batches(
                task_input, self.matrix_column, self.column_count, self.is_sparse
            )
        else:
            (index,) = (index for batch in task_input for index in batch[0].to_pylist())
            batches = self.source.read_partition(index)
        for step in self.steps:
            batches = step.apply(batches)
        return index, batches


@dataclass(frozen=True, eq=False, repr=False)
class BlockMatrix:
    """A matrix that is partitioned by rows. Create one with `read` or `from_vectors`.

    It is lazy, like a DataFrame: every action reads the source again. Only a sweep by columns or
    over all elements runs a job immediately, to compute its aggregate.
    """

    _input: DataFrame
    _schema: StructType
    _pipeline: _Pipeline

    @classmethod
    def read(
        cls,
        spark: SparkSession,
        path: PathLike,
        *,
        num_partitions: int | None = None,
        **options: Any,
    ) -> BlockMatrix:
        """Opens a source of `open_matrix` or `open_rows`, with the same options.

        As in Spark, LibSVM indices start at 1 and values are float64 by default.
        """
        local_path = resolve_path(path, get_default_file_system(spark))
        check_commit_complete(Path(local_path))
        core_count = spark.sparkContext.defaultParallelism
        source = PartitionedSource(FileListing([[local_path]]), options, core_count, num_partitions)
        indices = spark.range(source.partition_count, numPartitions=source.partition_count)
        pipeline = _Pipeline(source, FEATURES_COLUMN, source.feature_count, source.is_sparse)
        return cls(indices, create_schema(source), pipeline)

    @classmethod
    def from_vectors(
        cls, frame: DataFrame, column: str = FEATURES_COLUMN, *, sparse: bool | None = None
    ) -> BlockMatrix:
        """Wraps a column of MLlib vectors, and keeps the other columns.

        `sparse` applies to the entire matrix. By default it follows the first vector.
        """
        if frame.schema[column].dataType != VectorUDT():
            raise TypeError(f"the column {column!r} must hold MLlib vectors")
        first_row = frame.select(frame[column]).first()
        if first_row is None or first_row[0] is None:
            raise ValueError(
                f"cannot infer the vector size: column {column!r} is empty or starts with a null"
            )
        sparse = isinstance(first_row[0], SparseVector) if sparse is None else sparse
        return cls(frame, frame.schema, _Pipeline(None, column, first_row[0].size, sparse))

    @property
    def num_columns(self) -> int:
        """The number of columns."""
        return self._pipeline.column_count

    def __repr__(self) -> str:
        return f"BlockMatrix(columns={self.num_columns}, sweeps={len(self._pipeline.steps)})"

    def sweep(
        self, op: str, aggregate: str | None = None, *, axis: int | None = EACH_ROW
    ) -> BlockMatrix:
        """Computes ``X op aggregate(X)``. The arguments are as for `shardmill.sweep_file`.

        A row aggregate is computed in the task that reads the row. Any other aggregate is merged
        from the partial results of all tasks, and sent to later tasks.
        """
        plan = parse_plan(op, aggregate, axis)
        pipeline = self._pipeline
        if pipeline.source is not None and pipeline.source.has_categorical_features:
            raise ValueError(
                "categorical features cannot be swept; drop them or select them as labels"
            )
        step = _SweepStep(
            plan if plan.is_by_row else self._compute_operands(plan), plan.keeps_sparse
        )
        # Swept values are no longer category indices or bits, so only the names stay valid.
        names = get_feature_names(self._schema[pipeline.matrix_column])
        swept = create_vector_field(pipeline.matrix_column, pipeline.column_count, names)
        schema = StructType(
            [swept if field.name == swept.name else field for field in self._schema]
        )
        pipeline = replace(pipeline, steps=(*pipeline.steps, step))
        return replace(self, _schema=schema, _pipeline=pipeline)

    def to_vectors(self) -> DataFrame:
        """Returns a DataFrame with the matrix as MLlib vectors, and the other columns."""
        pipeline = self._pipeline
        schema = self._schema

        def run_task(task_input: Any) -> Iterator[Any]:
            with limit_task_threads():
                _, batches = pipeline.open_partition(task_input)
                yield from to_record_batches(batches, schema, pipeline.matrix_column)

        return self._input.mapInArrow(run_task, schema)

    def write(
        self,
        path: PathLike,
        format: str = "binary",
        *,
        overwrite: bool = False,
        compression: str | None = None,
        index_base: int = 1,
        header: bool = True,
        features_only: bool = False,
    ) -> None:
        """Writes a directory of part files, and then a ``_SUCCESS`` file.

        Args:
            path: The output directory.
            format: SystemDS's ``"binary"``, which stores only the matrix; or ``"libsvm"``,
                ``"csv"`` or ``"tsv"``, which keep the columns label, weight and qid.
            overwrite: Whether to replace the parts of an earlier job.
            compression: For text: ``"gzip"``, ``"bzip2"``, ``"zstd"`` or ``"xz"``.
            index_base: The index of the first column in LibSVM text.
            header: Whether CSV and TSV parts start with the features' names, if they have any.
            features_only: Whether to omit the other columns. Otherwise, a column that
                `format` cannot store is an error for text and a warning for ``"binary"``.
        """
        column = self._pipeline.matrix_column
        other_columns = (
            [] if features_only else [name for name in self._schema.names if name != column]
        )
        if format == "binary" and other_columns:
            warnings.warn(
                f"format='binary' cannot store the columns {other_columns}, so it omits them; "
                "write 'libsvm' or 'csv', or pass features_only=True to silence this warning",
                stacklevel=2,
            )
        default_file_system = get_default_file_system(self._input.sparkSession)
        committer = OutputCommitter(resolve_path(path, default_file_system), overwrite=True)
        if not overwrite and committer.list_visible_entries():
            raise FileExistsError(
                f"{str(committer.directory)!r} already has part files; pass overwrite=True"
            )
        try:
            if format == "binary" and compression is None:
                self._write_binary(committer)
            else:
                writer = TextPartWriter(
                    other_columns,
                    format=format,
                    compression=compression,
                    index_base=index_base,
                    feature_names=get_feature_names(self._schema[column]) if header else None,
                )
                self._write_text(committer, writer)
        finally:
            committer.remove_staging_directory()

    def _write_text(self, committer: OutputCommitter, writer: TextPartWriter) -> None:
        def write_partition(index: int, batches: Iterator[RowBatch]) -> list[tuple[int, str]]:
            selected = select_numpy_columns(batches, writer.column_names)
            return [(index, writer.write_partition(committer, index, selected))]

        committer.commit(collect_values(self._map_partitions(write_partition)))

    def _write_binary(self, committer: OutputCommitter) -> None:
        source = self._pipeline.source
        row_counts = (source and source.get_row_counts()) or self._count_partition_rows()
        row_offsets = list(accumulate(row_counts, initial=0))
        writer = BinaryPartWriter(committer, self.num_columns, row_offsets)
        messages = self._map_partitions(writer.write_partition)
        if writer.has_fragments():
            messages = reduce_groups(messages, 1, writer.write_fragments)
        staged_files = collect_values(messages)
        nonzero_count = sum(file.nonzero_count for file in staged_files)
        committer.commit(
            [file.path for file in staged_files],
            lambda: native.write_systemds_metadata(
                committer.directory,
                row_count=sum(row_counts),
                column_count=self.num_columns,
                nonzero_count=nonzero_count,
            ),
        )

    def _count_partition_rows(self) -> list[int]:
        def count_rows(index: int, batches: Iterator[RowBatch]) -> list[tuple[int, int]]:
            return [(index, sum(batch.X.shape[0] for batch in batches))]

        without_sweeps = replace(self, _pipeline=replace(self._pipeline, steps=()))
        return collect_values(without_sweeps._map_partitions(count_rows))

    def _compute_operands(self, plan: native.Plan) -> native.Operands:
        """Aggregates each partition, and merges the results in a tree, in partition order."""
        column_count = self.num_columns

        def aggregate_partition(
            index: int, batches: Iterator[RowBatch]
        ) -> list[tuple[int, native.Partial]]:
            partial = plan.partial(column_count)
            for batch in batches:
                partial.add(pack_matrix(batch.X))
            return [(index, partial)]

        def merge_partials(_: int, partials: list[native.Partial]) -> list[native.Partial]:
            total = plan.partial(column_count)
            for partial in partials:
                total.merge(partial)
            return [total]

        messages = self._map_partitions(aggregate_partition)
        source = self._pipeline.source
        message_count = source.partition_count if source else self._input.rdd.getNumPartitions()
        while message_count > _MERGE_FAN_IN:
            messages = reduce_groups(messages, _MERGE_FAN_IN, merge_partials)
            message_count = divide_rounding_up(message_count, _MERGE_FAN_IN)
        return merge_partials(0, collect_values(messages))[0].finish()

    def _map_partitions(
        self, function: Callable[[int, Iterator[RowBatch]], Iterable[tuple[int, Any]]]
    ) -> DataFrame:
        """Returns the messages of ``function(index, batches)``. File rows never enter the JVM."""
        pipeline = self._pipeline

        def run_task(task_input: Any) -> Iterator[Any]:
            with limit_task_threads():
                messages = function(*pipeline.open_partition(task_input))
                yield from serialize_messages(messages).to_batches()

        return self._input.mapInArrow(run_task, MESSAGE_SCHEMA)
