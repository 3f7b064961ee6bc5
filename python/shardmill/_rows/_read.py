"""Opens and reads rows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, Unpack

import numpy as np

from .._arguments import validate_byte_count
from .._arrays import Array, Matrix, Part, PathLike, unpack_matrix
from .._comm import to_communicator
from .._native import rows as native
from .._row_fields import OPTIONAL_FIELD_NAMES
from ._options import (
    Paths,
    RowOptions,
    convert_like,
    convert_options,
    convert_paths,
    document_options,
)

DEFAULT_BATCH_BYTES = native.DEFAULT_BATCH_BYTES


@dataclass(eq=False, repr=False, slots=True)
class Rows:
    """Some rows of a data set. Every part and batch has the same features and fields."""

    #: A `csr_array` with sorted rows for LibSVM and libffm; a 2-D array for CSV.
    X: Matrix
    #: float64. 2-D for several label columns; for `multilabel`, a `csr_array` with 1 for a class.
    label: Any
    #: One float64 per row.
    weight: Array | None
    #: One int64 per row, or uint64 if an id requires it.
    qid: Array | None
    #: The number of rows in each query.
    group: Array | None
    #: Initial predictions; 2-D if a row has several.
    base_margin: Array | None
    #: libffm's field of each entry, parallel to ``X.indices``.
    field: Array | None
    #: The features' names, if the file has a header.
    names: list[str] | None
    #: For each categorical column of `X`, by index, the values that its codes represent.
    categories: dict[int, list[str]]
    #: The same for the columns of `label`.
    label_categories: dict[int, list[str]]

    def __len__(self) -> int:
        return int(self.X.shape[0])

    def __repr__(self) -> str:
        kind = "dense" if isinstance(self.X, np.ndarray) else f"{self.X.nnz:,} entries"
        fields = "".join(
            f", {name}" for name in OPTIONAL_FIELD_NAMES if getattr(self, name) is not None
        )
        return f"Rows({len(self):,} x {self.X.shape[1]:,} {self.X.dtype}, {kind}{fields})"


class RowSource:
    """An opened data set, from `open_rows`. It is small, can be pickled, and reads any part."""

    #: ``"libsvm"``, ``"libffm"``, ``"csv"``, ``"tsv"``, or the name of a matrix format.
    format: str
    #: The data files, in order.
    paths: list[str]
    #: Their total size in bytes, as stored.
    size: int
    #: The number of features in every part. None only for a pipe.
    num_features: int | None
    #: The index of the first column in LibSVM text; None for CSV.
    index_base: int | None
    #: ``"float32"`` or ``"float64"``.
    dtype: str
    #: The attributes of `Rows`, from ``"label"`` to ``"field"``, that are not None.
    fields: list[str]
    #: As in `Rows`.
    names: list[str] | None
    categories: dict[int, list[str]]
    label_categories: dict[int, list[str]]

    def __init__(self, source: native.RowSource) -> None:
        self._native = source
        vars(self).update(source.describe())

    def __reduce__(self) -> tuple[Any, ...]:
        return RowSource, (self._native,)

    def __repr__(self) -> str:
        others = f" and {len(self.paths) - 1} more" if len(self.paths) > 1 else ""
        summary = ", ".join([self.format, f"{self.num_features} features", *self.fields])
        return f"RowSource({self.paths[0]!r}{others}: {summary})"

    def no_rows(self) -> Rows:
        """Returns zero rows, with the features and fields of this source."""
        return _create_rows(self._native.create_empty_rows())


def open_rows(source: Paths, **options: Unpack[RowOptions]) -> RowSource:
    """Resolves the features, fields and dialect of a data set, with a scan only if necessary.

    An option that is None is inferred. Columns are selected by name, or by index from 0.

    Args:
        source: A path, directory, glob pattern or list of them, ``"-"`` for standard input, or an
            XGBoost URI such as ``"a.txt;b.txt?format=csv&label_column=0"``. Files may be
            compressed.
        like: An opened training set, whose features, columns and categories this one adopts.
        comm: An mpi4py communicator, whose ranks all make this call and divide the scan.
    """
    return open_source(source, options)


document_options(open_rows)


def open_source(
    source: Paths | RowSource,
    options: RowOptions,
    *,
    mode: Literal["training", "exact"] = "training",
    part: Part | None = None,
    cache_directory: PathLike | None = None,
) -> RowSource:
    """`open_rows` for adapters.

    Args:
        source: What `open_rows` takes or returns.
        options: Those of `open_rows`.
        mode: With ``"exact"``, text is read as float64 by default.
        part: The part that this worker will read.
        cache_directory: Where to cache input that is slow to decompress.
    """
    comm = to_communicator(options.get("comm"))
    if isinstance(source, RowSource):
        _reject_options(source, options)
        opened = source._native.distribute(comm=comm, part=part, cache_directory=cache_directory)
    else:
        opened = native.RowSource.open(
            convert_paths(source),
            convert_options(options),
            convert_like(options),
            mode=mode,
            comm=comm,
            part=part,
            cache_directory=cache_directory,
        )
    return RowSource(opened)


def read_rows(
    source: Paths | RowSource, *, part: Part = (0, 1), **options: Unpack[RowOptions]
) -> Rows:
    """Reads part k of n of a data set. The parts concatenate to the whole, and none splits a query.

    `source` is what `open_rows` returns, or what it takes, with the same options. Reading a whole
    source takes one pass.
    """
    return _create_rows(_open_for_one_read(source, options).read(part, describes_columns=True))


def scan_rows(
    source: Paths | RowSource,
    *,
    part: Part = (0, 1),
    batch_bytes: int = DEFAULT_BATCH_BYTES,
    **options: Unpack[RowOptions],
) -> Iterator[Rows]:
    """Like `read_rows`, in batches of about `batch_bytes` of arrays. An empty part has none."""
    batch_bytes = validate_byte_count(batch_bytes, "batch_bytes")
    batches = _open_for_one_read(source, options).scan(part, batch_bytes, describes_columns=True)
    # Only the first batch describes the columns.
    shared_attributes: dict[str, Any] = {}

    def create_batch(attributes: dict[str, Any]) -> Rows:
        if not shared_attributes:
            for name in ("names", "categories", "label_categories"):
                shared_attributes[name] = attributes[name]
        return _create_rows(attributes | shared_attributes)

    # Unlike a generator, `map` keeps no reference to a batch while it reads the next.
    return map(create_batch, batches)


def _open_for_one_read(source: Paths | RowSource, options: RowOptions) -> native.RowSource:
    if options.get("comm") is not None:
        return open_source(source, options)._native
    if isinstance(source, RowSource):
        _reject_options(source, options)
        return source._native
    return native.RowSource.inspect(
        convert_paths(source), convert_options(options), convert_like(options)
    )


def _reject_options(source: RowSource, options: RowOptions) -> None:
    """Raises if `options` would change a source that is already open."""
    if not options:
        return
    resolved = {"dtype": source.dtype, "index_base": str(source.index_base or 0)}
    passed = convert_options(options).items()
    changes = {name: value for name, value in passed if value != resolved.get(name)}
    names = ["like"] if convert_like(options) else native.list_effective_options(changes)
    if names:
        raise ValueError(f"this source is already open; pass {names[0]} to open_rows")


def _create_rows(attributes: dict[str, Any]) -> Rows:
    for name in ("X", "label"):
        attributes[name] = unpack_matrix(attributes[name])
    return Rows(**attributes)
