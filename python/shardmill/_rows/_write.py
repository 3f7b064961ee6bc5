"""Writes rows."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import (
    Array,
    MatrixLike,
    PathLike,
    ensure_representable,
    is_sparse,
    pack_matrix,
    to_float_array,
    to_id_array,
    to_unmasked_array,
)
from .._native import rows as native


class RowWriter:
    """Writes rows batch by batch. The file is committed if the ``with`` block raises nothing.

    The arguments are those of `write_rows`.
    """

    def __init__(
        self, path: PathLike, *, index_base: Literal[0, 1] = 0, format: str | None = None
    ) -> None:
        if index_base not in (0, 1):
            raise ValueError(f"index_base must be 0 or 1, not {index_base!r}")
        self._native = native.RowWriter(path, format=format, is_one_based=index_base == 1)
        self._path = os.fspath(path)
        self._row_count: int | None = None

    def __repr__(self) -> str:
        state = "unfinished" if self._row_count is None else f"rows={self._row_count}"
        return f"RowWriter({self._path!r}, {state})"

    def write(
        self,
        X: MatrixLike,
        label: MatrixLike | None = None,
        *,
        weight: ArrayLike | None = None,
        qid: ArrayLike | None = None,
        field: ArrayLike | None = None,
        names: Sequence[str] | None = None,
    ) -> None:
        """Appends rows. Every batch must have the same fields."""
        fields: dict[str, Any] = {
            "label": None if label is None else pack_matrix(_to_label_matrix(label), "label"),
            "weight": None if weight is None else _to_float64(weight, "weight"),
            "qid": None if qid is None else _to_qid_array(qid),
            "field": None if field is None else _to_field_array(field, X),
            "names": None if names is None else list(names),
        }
        ensure_representable(X, "X")
        self._native.write(pack_matrix(X), **fields)

    def close(self) -> int:
        """Commits the file, and returns the number of rows."""
        if self._row_count is None:
            self._row_count = self._native.finish()["row_count"]
        return self._row_count

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exception_type: type[BaseException] | None, *_: object) -> None:
        if exception_type is None:
            self.close()
        else:
            self._native.abort()


def write_rows(
    path: PathLike,
    X: MatrixLike,
    label: MatrixLike | None = None,
    *,
    weight: ArrayLike | None = None,
    qid: ArrayLike | None = None,
    index_base: Literal[0, 1] = 0,
    field: ArrayLike | None = None,
    names: Sequence[str] | None = None,
    format: str | None = None,
) -> None:
    """Writes rows that read back bit for bit, given the same index base, features and dtype.

    Args:
        path: Its suffix gives the format (``.libsvm``, ``.ffm``, ``.csv``, ``.tsv``; LibSVM for
            ``.txt`` and others) and then the compression (``.gz``, ``.bz2``, ``.zst``, ``.xz``).
        X: A dense or sparse matrix. In CSV, an absent entry is 0.
        label: One number per row, or a matrix: of 0 and 1 for LibSVM's multilabel form. LibSVM
            needs a label, and gets 0 without one.
        weight: One number per row.
        qid: One integer per row.
        index_base: The index of the first column in LibSVM text.
        field: For libffm, the field of each entry of a CSR matrix.
        names: For CSV, the features' names. The header then starts with label, weight and qid.
        format: The format, regardless of the suffix.
    """
    with RowWriter(path, index_base=index_base, format=format) as writer:
        writer.write(X, label, weight=weight, qid=qid, field=field, names=names)


def _to_label_matrix(label: Any) -> Any:
    label = _to_float64(label, "label")
    return label.reshape(-1, 1) if label.ndim == 1 else label


def _to_float64(values: Any, parameter_name: str) -> Any:
    """Labels and weights are read as float64, so they are written in that precision."""
    ensure_representable(values, parameter_name)
    return (values if is_sparse(values) else to_float_array(values, parameter_name)).astype(
        np.float64, copy=False
    )


def _to_qid_array(qid: ArrayLike) -> Array:
    array = to_unmasked_array(qid)
    if array.dtype.kind == "f" and np.all((array % 1 == 0) & (abs(array) <= 2**53)):
        return array.astype(np.int64)
    return (
        array
        if array.dtype == np.uint64
        else to_id_array(array, "qid").astype(np.int64, copy=False)
    )


def _to_field_array(field: ArrayLike, X: Any) -> Array:
    array = to_id_array(field, "field")
    if getattr(X, "format", None) != "csr":
        raise TypeError("field is parallel to X.indices, so X must be a CSR matrix")
    if array.size and not 0 <= array.min() <= array.max() < 2**31:
        raise ValueError("field values must be from 0 to 2**31 - 1")
    return array.astype(np.int32, copy=False)
