"""Sweeps and aggregates of matrices in memory."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._arrays import (
    Array,
    Matrix,
    MatrixLike,
    PackedMatrix,
    is_sparse,
    pack_matrix,
    to_contiguous_array,
    unpack_matrix,
)
from .._native import matrix as native


class _DefaultAxis(int):
    """Marks an `axis` that was not passed, which a SystemDS opcode may override."""


EACH_ROW: int = _DefaultAxis(1)


def parse_plan(op: str, aggregate: str | None, axis: int | None) -> native.Plan:
    _validate_axis_type(axis)
    return native.Plan.parse(op, aggregate, axis=axis, is_axis_explicit=axis is not EACH_ROW)


def _validate_axis_type(axis: int | None) -> None:
    if isinstance(axis, str):
        raise TypeError(f"axis must be 1 (each row), 0 (each column) or None (all), not {axis!r}")


def sweep(
    X: MatrixLike,
    op: str,
    aggregate: str | None = None,
    *,
    axis: int | None = EACH_ROW,
    out: Matrix | None = None,
) -> Matrix:
    """Computes ``X op aggregate(X)`` in one fused pass.

    >>> sweep([[1, 3], [2, 2]], "/", "sum")
    array([[0.25, 0.75],
           [0.5 , 0.5 ]])

    Args:
        X: A dense or sparse matrix. float32 stays float32; integers become float64.
        op: An operation such as ``"/"``, ``"-"``, ``"**"`` or ``">="``. Without an aggregate, a
            complete ``binuaggchain`` instruction of SystemDS.
        aggregate: A NumPy name, such as ``"sum"``, ``"mean"``, ``"var"`` or ``"argmax"``, or
            a SystemDS opcode, such as ``"uack+"``, which fixes the axis.
        axis: 1 aggregates each row, 0 each column, None all elements.
        out: The output matrix. ``out=X`` works in place.

    Returns:
        An array or, if `X` is sparse and no implicit zero changes, a `csr_array`. Implicit zeros
        never change under ``*`` and ``/``.
    """
    return _apply_plan(parse_plan(op, aggregate, axis), X, out)


def normalize(
    X: MatrixLike, norm: str = "l2", *, axis: int | None = 1, out: Matrix | None = None
) -> Matrix:
    """Scales each row to an ``"l1"``, ``"l2"`` or ``"max"`` norm of 1. Zero rows are unchanged.

    A NaN is a missing value: it stays NaN and does not count toward the norm.
    `axis` and `out` are as for `sweep`. A sparse matrix stays sparse.
    """
    return _apply_plan(parse_plan("normalize", norm, axis), X, out)


def standardize(X: MatrixLike, *, axis: int | None = 0, out: Matrix | None = None) -> Matrix:
    """Gives each column a mean of 0 and a variance (over n) of 1. Constants are only centered.

    A NaN is a missing value: it stays NaN and counts toward neither statistic.
    `axis` and `out` are as for `sweep`. The result is dense.
    """
    return _apply_plan(parse_plan("standardize", None, axis), X, out)


def softmax(X: MatrixLike, *, axis: int | None = 1, out: Matrix | None = None) -> Matrix:
    """Computes ``exp(x - max) / sum(exp(x - max))`` over each row, which cannot overflow.

    `axis` and `out` are as for `sweep`. The result is dense.
    """
    return _apply_plan(parse_plan("softmax", None, axis), X, out)


def aggregate(
    X: MatrixLike, aggregate: str, *, axis: int | None = EACH_ROW, keepdims: bool = False
) -> Any:
    """Returns the aggregate that `sweep` would use: a 1-D array, or a scalar for all elements.

    Indices are int64; other values have the precision of `X`. With `keepdims` the result is
    2-D, and broadcasts against `X`.
    """
    is_transposed = _is_column_major(X) and axis is not None
    packed = pack_matrix(_transpose(X) if is_transposed else X)
    _validate_axis_type(axis)
    result = native.aggregate(
        packed,
        aggregate,
        axis=axis,
        is_axis_explicit=axis is not EACH_ROW,
        is_transposed=is_transposed,
    )
    dtype = np.int64 if result["is_index"] else _get_stored_values(packed).dtype.type
    values = result["values"].astype(dtype, copy=False)
    if keepdims:
        return values[:, None] if result["axis"] == 1 else values[None]
    return values[0] if result["axis"] is None else values


def _apply_plan(plan: native.Plan, X: Any, out: Any) -> Matrix:
    if out is not None:
        _apply_into(plan, X, out)
        return out
    if isinstance(X, np.ndarray) and _is_column_major(X) and (transposed_plan := plan.transposed()):
        return _apply_allocating(transposed_plan, X.T).T
    return _apply_allocating(plan, X)


def _apply_allocating(plan: native.Plan, X: Any) -> Matrix:
    """Allocates the result. If `X` has to be converted, the sweep runs in place on that copy."""
    if is_sparse(X) and X.format in ("csc", "coo") and plan.keeps_sparse:
        result = unpack_matrix(pack_matrix(X))
    else:
        packed = pack_matrix(X)
        if not isinstance(X, np.ndarray) or (packed is X and X.flags.c_contiguous):
            return unpack_matrix(plan.apply(packed))
        result = to_contiguous_array(_get_stored_values(packed))
        if np.may_share_memory(result, X) or not result.size:
            return unpack_matrix(plan.apply(result))
    _apply_into(plan, result, result)
    return result


def _apply_into(plan: native.Plan, X: Any, out: Any) -> None:
    if is_sparse(out):
        if out is not X or X.format not in ("csr", "csc"):
            raise TypeError("a sparse out must be X itself, in CSR or CSC format")
        X.sum_duplicates()
    elif not isinstance(out, np.ndarray):
        raise TypeError(f"out must be an array, not {type(out).__name__}")
    if _is_column_major(X) and (transposed_plan := plan.transposed()):
        plan = transposed_plan
        X = _transpose(X)
        out = _transpose(out)
    elif is_sparse(out) and out.format != "csr":
        raise TypeError("an in-place argmin or argmax with axis=None requires CSR format")
    packed = pack_matrix(X)
    source = _get_stored_values(packed)
    target = out.data[: len(source)] if is_sparse(out) else out
    if out.shape != np.shape(X):
        raise ValueError(f"out must have the shape of X, {np.shape(X)}, not {out.shape}")
    if target.dtype.type is not source.dtype.type:
        raise TypeError(f"the result is {source.dtype.name}, but out is {target.dtype.name}")
    if not target.flags.writeable:
        raise ValueError("out is read-only")
    if is_sparse(X) and not is_sparse(out):
        result: Any = unpack_matrix(plan.apply(packed))
        target[...] = result.toarray() if is_sparse(result) else result
        return
    is_native_contiguous = target.flags.carray and target.dtype.isnative
    if is_native_contiguous and (source is target or not _overlaps_partially(source, target)):
        plan.apply_into(packed, target)
    else:
        results = np.empty(source.shape, source.dtype.type)
        plan.apply_into(packed, results)
        target[...] = results


def _overlaps_partially(source: Array, target: Array) -> bool:
    return (
        np.may_share_memory(source, target)
        and to_contiguous_array(source).ctypes.data != target.ctypes.data
    )


def _get_stored_values(packed: PackedMatrix) -> Array:
    return packed["data"] if isinstance(packed, dict) else packed


def _is_column_major(X: Any) -> bool:
    if isinstance(X, np.ndarray):
        return X.flags.fnc and X.ndim == 2
    return is_sparse(X) and X.format == "csc"


def _transpose(X: Any) -> Any:
    return X.T
