"""Feeds XGBoost from text files of any size, on one or more workers."""

from __future__ import annotations

import ctypes
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from typing import Any, Unpack

import numpy as np
import xgboost
from xgboost import collective

from ._arrays import Array, Part, PathLike
from ._comm import call_on_all_ranks
from ._errors import DataError
from ._native import rows as native
from ._rows._options import Paths, RowOptions, convert_paths
from ._rows._read import DEFAULT_BATCH_BYTES, Rows, RowSource, open_source, read_rows, scan_rows

__all__ = ["FileIter", "read_dmatrix"]

#: XGBoost's feature indices have 32 bits, and a larger index would silently wrap around.
_MAX_FEATURES = 2**32 - 1
_INTEGER_PATTERN = re.compile(r"(0|-?[1-9][0-9]{0,17})(\.0+)?")


def read_dmatrix(
    source: Paths | RowSource, *, part: Part | None = None, **options: Unpack[RowOptions]
) -> xgboost.DMatrix:
    """Reads LibSVM or CSV files into an in-memory `DMatrix`, as ``DMatrix(path)`` did.

    The result can be sliced, so `xgboost.cv` accepts it. The arguments are those of `FileIter`.
    """
    if comm := _get_communicator():
        source, part = _open_collectively(source, part, options, None)
        rows = call_on_all_ranks(comm, lambda: read_rows(source, part=part))
    else:
        rows = read_rows(source, part=part or (0, 1), **_default_to_float32(source, options))
        _validate_feature_count(rows.X.shape[1])
    inputs = call_on_all_ranks(comm, lambda: _convert_rows(rows, None))
    if len(rows) and isinstance(rows.label, np.ndarray) and np.isnan(rows.label).all():
        inputs["label"] = None  # A file for prediction may have an empty label column.
    matrix = xgboost.DMatrix(**inputs, enable_categorical=True)
    matrix.feature_names = inputs["feature_names"]
    return matrix


class FileIter(xgboost.DataIter):
    """Feeds `QuantileDMatrix` or `ExtMemQuantileDMatrix` from LibSVM or CSV files.

    Args:
        source: The first argument or the result of `shardmill.open_rows`.
        part: The part to read. By default all rows or, inside `xgboost.collective`, the rank's
            part. Pass ``(0, 1)`` if each worker has different files.
        cache_prefix: The path prefix of XGBoost's page files; by default a URI's ``#cache``.
            Compressed files and pipes are decoded once, into its directory or else ``TMPDIR``.
        batch_bytes: The size of a batch's arrays.
        **options: Those of `shardmill.open_rows`. To train from CSV, pass `label_column`. `like`
            may be another `FileIter`.

    Attributes:
        source: The opened data set.
    """

    def __init__(
        self,
        source: Paths | RowSource,
        *,
        part: Part | None = None,
        cache_prefix: PathLike | None = None,
        batch_bytes: int = DEFAULT_BATCH_BYTES,
        **options: Unpack[RowOptions],
    ) -> None:
        # XGBoost's destructor needs the base class initialized, even if opening fails.
        super().__init__(release_data=True)
        if cache_prefix is None and not isinstance(source, RowSource):
            cache_prefix = native.get_cache_prefix(convert_paths(source))
        self.cache_prefix = None if cache_prefix is None else os.fspath(cache_prefix)
        cache_directory = (
            tempfile.gettempdir() if cache_prefix is None else os.path.dirname(cache_prefix)
        )
        self.source, self._part = _open_collectively(source, part, options, cache_directory or ".")
        self._batch_bytes = batch_bytes
        self._batches: Iterator[Rows] | None = None
        if comm := _get_communicator():
            # During iteration, a collective call here would interleave with XGBoost's own.
            call_on_all_ranks(comm, self._validate_part)

    def __repr__(self) -> str:
        return f"FileIter({self.source!r}, part={self._part})"

    def get_callbacks(self, enable_categorical: bool) -> tuple[Any, Any]:
        """Returns XGBoost's callbacks, extended to deliver `KeyboardInterrupt` too."""
        super().get_callbacks(enable_categorical)
        # XGBoost raises `_exception` once its native call has returned.
        reset = native.CatchingCallback(self._reset_wrapper, self, "_exception")
        advance = native.CatchingCallback(self._next_wrapper, self, "_exception")
        return (
            ctypes.CFUNCTYPE(None, ctypes.c_void_p)(reset),
            ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(advance),
        )

    def reset(self) -> None:
        """Restarts from the first batch."""
        self._batches = None

    def next(self, input_data: Callable[..., None]) -> bool:
        """Passes the next batch to `input_data`, and returns whether there was one."""
        if self._batches is None:
            self._batches = self._scan_part()
            rows = next(self._batches, None)
            # XGBoost fails the job if a worker yields no batch, so yield an empty one.
            rows = self.source.no_rows() if rows is None else rows
        elif (rows := next(self._batches, None)) is None:
            return False
        inputs = _convert_rows(rows, self.source)
        input_data(**inputs)
        # For None, XGBoost would take a data frame's column numbers as names.
        self.proxy.feature_names = inputs["feature_names"]
        return True

    def _scan_part(self) -> Iterator[Rows]:
        return scan_rows(self.source, part=self._part, batch_bytes=self._batch_bytes)

    def _validate_part(self) -> None:
        for rows in self._scan_part():
            _get_weights(rows, self.source)


def _default_to_float32(source: Paths | RowSource, options: RowOptions) -> RowOptions:
    """XGBoost stores every feature as float32, so a wider type would gain nothing."""
    if isinstance(source, RowSource) or options.get("dtype") is not None:
        return options
    return options | {"dtype": "float32"}


def _open_collectively(
    source: Paths | RowSource, part: Part | None, options: RowOptions, cache_directory: str | None
) -> tuple[RowSource, Part]:
    """Opens `source` together with the other workers, and returns it with this worker's part."""
    if comm := _get_communicator():
        options = options | {"comm": comm}
    opened = open_source(
        source, _default_to_float32(source, options), part=part, cache_directory=cache_directory
    )
    _validate_feature_count(opened.num_features or 0)
    return opened, part or (collective.get_rank(), collective.get_world_size())


def _validate_feature_count(feature_count: int) -> None:
    if feature_count > _MAX_FEATURES:
        raise ValueError(f"XGBoost supports up to {_MAX_FEATURES} features, not {feature_count}")


def _get_communicator() -> _XGBoostCommunicator | None:
    return _XGBoostCommunicator() if collective.is_distributed() else None


def _convert_rows(rows: Rows, source: RowSource | None) -> dict[str, Any]:
    """Returns the arguments of `DMatrix` and `input_data`."""
    data: Any = _build_frame(rows) if rows.categories else rows.X
    if rows.field is not None:
        # In libffm an index may repeat in several fields, but XGBoost takes one value per index.
        data.sum_duplicates()
    names = rows.names or []
    # Feature names are optional, and XGBoost rejects duplicates and these characters.
    has_valid_names = len(set(names)) == len(names) and not set("[]<") & set("".join(names))
    return {
        "data": data,
        "label": rows.label.toarray() if hasattr(rows.label, "toarray") else rows.label,
        "weight": _get_weights(rows, source),
        # Group sizes, because XGBoost truncates qids to 32 bits and requires ascending order.
        "group": rows.group,
        "base_margin": rows.base_margin,
        "feature_names": names if names and has_valid_names else None,
    }


def _build_frame(rows: Rows) -> Any:
    """Only a data frame gives XGBoost the category names, by which it recodes later data."""
    import pandas as pd

    columns = dict(enumerate(rows.X.T))
    for column, names in rows.categories.items():
        codes = np.nan_to_num(columns[column], nan=-1).astype(np.int32)
        columns[column] = pd.Categorical.from_codes(codes, _parse_integers(names) or names)
    return pd.DataFrame(columns, copy=False)


def _parse_integers(names: list[str]) -> list[int] | None:
    """Returns the names as pandas would read them, if they are all distinct, canonical integers."""
    if not all(map(_INTEGER_PATTERN.fullmatch, names)):
        return None
    integers = [int(name.partition(".")[0]) for name in names]
    return integers if len(set(integers)) == len(integers) else None


def _get_weights(rows: Rows, source: RowSource | None) -> Array | None:
    """Returns one weight per row or, for ranking, one per query, as XGBoost requires."""
    if rows.weight is None or rows.group is None:
        return rows.weight
    weights: Array = rows.weight[np.cumsum(rows.group) - rows.group]
    mismatched_rows = np.flatnonzero(np.repeat(weights, rows.group) != rows.weight)
    if mismatched_rows.size:
        path = source.paths[0] if source and len(source.paths) == 1 else None
        query = "a query" if rows.qid is None else f"qid {rows.qid[mismatched_rows[0]]}"
        message = f"the rows of {query} differ in weight, but XGBoost takes one weight per query"
        raise DataError(f"{path}: {message}" if path else message, path)
    return weights


class _XGBoostCommunicator:
    """XGBoost's workers as a Shardmill communicator, implemented with a sum-allreduce."""

    def __init__(self) -> None:
        self.rank = collective.get_rank()
        self.size = collective.get_world_size()

    def all_gather(self, message: bytes) -> list[bytes]:
        lengths = np.zeros(self.size + 1, np.int64)
        lengths[self.rank + 1] = len(message)
        offsets = np.cumsum(collective.allreduce(lengths, collective.Op.SUM))
        buffer = np.zeros(offsets[-1], np.uint8)
        buffer[offsets[self.rank] : offsets[self.rank + 1]] = np.frombuffer(message, np.uint8)
        buffer = collective.allreduce(buffer, collective.Op.SUM)
        return [chunk.tobytes() for chunk in np.split(buffer, offsets[1:-1])]

    def all_to_all(self, messages: list[bytes]) -> list[bytes]:
        received: list[bytes] = []
        for rank, message in enumerate(messages):
            gathered = self.all_gather(message)
            received = gathered if rank == self.rank else received
        return received
