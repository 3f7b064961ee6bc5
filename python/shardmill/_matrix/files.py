"""Opens, reads, writes and sweeps matrix files."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator
from typing import Any, Unpack

from .._arguments import validate_byte_count
from .._arrays import (
    Matrix,
    MatrixLike,
    Part,
    PathLike,
    ensure_representable,
    pack_matrix,
    unpack_matrix,
)
from .._native import matrix as native
from .._native import rows as native_rows
from .._rows._options import RowOptions, convert_like, convert_options
from .sweeps import EACH_ROW, parse_plan

#: Variants of a text format that make no difference to a matrix.
_BASE_FORMATS = {"tsv": "csv", "libffm": "libsvm"}


class MatrixFile:
    """An opened matrix, from `open_matrix`. It is small, can be pickled, and reads any part."""

    path: str
    #: One of the names that `write_matrix` takes.
    format: str
    #: Rows and columns. Plain CSV and LibSVM files do not declare a row count.
    shape: tuple[int | None, int]
    #: ``"float32"`` or ``"float64"``.
    dtype: str
    #: Whether every part is read as a `csr_array`.
    sparse: bool
    #: The stored entries or the nonzeros, if the file declares them.
    nnz: int | None
    #: The fields of its rows besides the matrix, such as ``"label"``.
    fields: list[str]

    def __init__(self, source: native_rows.RowSource) -> None:
        self._native = source
        vars(self).update(source.describe_matrix())
        self.format = _BASE_FORMATS.get(self.format, self.format)

    def __reduce__(self) -> tuple[Any, ...]:
        return MatrixFile, (self._native,)

    def __repr__(self) -> str:
        rows, columns = ("?" if extent is None else f"{extent:,}" for extent in self.shape)
        kind = "sparse" if self.sparse else "dense"
        return f"MatrixFile({self.path!r}: {self.format}, {rows} x {columns} {self.dtype}, {kind})"


def open_matrix(path: PathLike | MatrixFile, **options: Unpack[RowOptions]) -> MatrixFile:
    """Opens a .npy, .npz, Matrix Market, CSV, LibSVM or SystemDS file, detected from its content.

    Args:
        path: A file, or a SystemDS directory of parts.
        options: `dtype` is float32 or float64, to which values are then rounded. By default it is
            float32 only where the file stores that, and no integer is rounded.
            CSV and LibSVM files take the other options of `open_rows`; their matrix is its ``X``.
    """
    if isinstance(path, MatrixFile):
        if options:
            raise TypeError(f"pass {', '.join(options)} to open_matrix, not with an opened file")
        return path
    if options.get("comm") is not None:
        raise TypeError("open_matrix takes no comm: open the file once and send it to the ranks")
    source = native_rows.RowSource.open(
        os.fspath(path),
        convert_options(options),
        convert_like(options),
        mode="matrix",
        comm=None,
        part=None,
        cache_directory=None,
    )
    return MatrixFile(source)


def read_matrix(
    path: PathLike | MatrixFile, *, part: Part = (0, 1), **options: Unpack[RowOptions]
) -> Matrix:
    """Reads part k of n of a matrix's rows, as an array or a `csr_array`.

    `path` is what `open_matrix` returns, or what it takes, with the same options.
    """
    return _get_matrix(open_matrix(path, **options)._native.read(part, describes_columns=False))


def scan_matrix(
    path: PathLike | MatrixFile,
    *,
    part: Part = (0, 1),
    batch_bytes: int = 4 << 20,
    **options: Unpack[RowOptions],
) -> Iterator[Matrix]:
    """Like `read_matrix`, in batches of about `batch_bytes` as float64, or of one block row."""
    batch_bytes = validate_byte_count(batch_bytes, "batch_bytes")
    source = open_matrix(path, **options)._native
    return map(_get_matrix, source.scan(part, batch_bytes, describes_columns=False))


def _get_matrix(fields: dict[str, Any]) -> Matrix:
    return unpack_matrix(fields["X"])


def write_matrix(path: PathLike, X: MatrixLike, format: str | None = None) -> None:
    """Writes a dense or sparse matrix, atomically.

    Args:
        path: The file. Text is compressed if it ends in .gz, .zst, .bz2 or .xz.
        X: The matrix.
        format: ``"npy"``, ``"npz"``, ``"mm"``, ``"csv"``, or SystemDS's ``"binary"``, ``"text"``,
            ``"libsvm"`` or ``"systemds-csv"``, which get a .mtd file. By default, from the suffix:
            .npy, .npz, .mtx, .csv, .bin, .ijv or .libsvm.
    """
    ensure_representable(X, "X")
    native.write_matrix(path, pack_matrix(X), format)


def sweep_file(
    source: PathLike | MatrixFile,
    target: PathLike,
    op: str,
    aggregate: str | None = None,
    *,
    axis: int | None = EACH_ROW,
    format: str | None = None,
    part: Part = (0, 1),
    **options: Any,
) -> None:
    """Applies `sweep` from file to file, in bounded memory.

    Labels, weights and query ids pass through, if the target is CSV or LibSVM. Any other target
    omits them, with a warning.

    Args:
        source: What `open_matrix` returns, or what it takes.
        target: The file to write, which may be the source if all of that is read and kept.
        op: As for `sweep`; or ``"standardize"``, ``"softmax"``, or ``"normalize"`` with a norm
            for its `aggregate`.
        aggregate: As for `sweep`.
        axis: As for `sweep`. By rows the source is read once, and otherwise twice.
        format: The target's, as for `write_matrix`. With an unknown suffix, the source's.
        part: The rows to write. A column or full aggregate is still that of the whole matrix.
        options: For `open_matrix`.
    """
    plan = parse_plan(op, aggregate, axis)
    opened = open_matrix(source, **options)._native
    omitted_fields = native.sweep_file(plan, opened, part, target, format)
    if omitted_fields:
        warnings.warn(
            f"the format of {os.fspath(target)!r} cannot store the source's "
            f"{', '.join(omitted_fields)}; write CSV or LibSVM to keep them",
            stacklevel=2,
        )
