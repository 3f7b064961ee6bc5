"""Converts arguments to the array types of the native module, with a copy only if needed."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict

import numpy as np
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:
    from scipy.sparse import csr_array, sparray, spmatrix

Array: TypeAlias = NDArray[Any]
PathLike: TypeAlias = str | os.PathLike[str]
Part: TypeAlias = tuple[int, int]
Matrix: TypeAlias = "Array | csr_array"
MatrixLike: TypeAlias = "ArrayLike | sparray | spmatrix"


class PackedCsr(TypedDict):
    """The arrays of a CSR matrix, which cost far less to create than a `csr_array`."""

    data: Array
    indices: Array
    indptr: Array
    column_count: int


PackedMatrix: TypeAlias = Array | PackedCsr


def to_contiguous_array(values: ArrayLike) -> Array:
    """Returns `values` contiguous, aligned and in native byte order."""
    array = to_unmasked_array(values)
    dtype = array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")
    return np.require(array, dtype, ("C", "A"))


def to_unmasked_array(values: ArrayLike) -> Array:
    """Like `numpy.asarray`, but rejects masked values where that would discard the mask."""
    if hasattr(values, "_mask") and np.ma.is_masked(values):
        raise TypeError("masked arrays are not supported: choose a value with .filled()")
    return np.asarray(values)


def to_id_array(values: ArrayLike, parameter_name: str) -> Array:
    """Returns int32 values unchanged, and all other integers as int64."""
    array = to_unmasked_array(values)
    if array.dtype.kind not in "iu" and array.size:
        raise TypeError(f"{parameter_name} must be integers, not {array.dtype}")
    if array.dtype.kind == "u" and array.size and int(array.max()) >= 2**63:
        raise ValueError(f"{parameter_name} holds {array.max()}, but the largest id is 2**63 - 1")
    is_int32 = array.dtype.kind == "i" and array.dtype.itemsize == 4
    return array.astype(np.int32 if is_int32 else np.int64, copy=False)


def to_float_array(values: ArrayLike, parameter_name: str) -> Array:
    """Returns floats of up to 32 bits as float32, and all other real numbers as float64."""
    array = to_unmasked_array(values)
    if array.dtype.char in "fd":
        return array
    if array.dtype.name in ("float16", "bfloat16"):
        return array.astype(np.float32)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{parameter_name} must be real numbers, not {array.dtype}")
    return array.astype(np.float64)


def ensure_representable(values: Any, parameter_name: str, *, advice: str | None = None) -> None:
    """Rejects integers that float64 would round, for a caller that stores `values` as floats."""
    if hasattr(values, "columns") and hasattr(values, "dtypes"):
        # Check each column, because converting a data frame to one array rounds its integers.
        columns = [values[column] for column in values.columns]
    else:
        columns = [
            values.tocoo().data if is_sparse(values) and values.dtype.kind in "iu" else values
        ]
    for array in (np.asarray(column) for column in columns if not is_sparse(column)):
        if array.dtype.kind not in "iu" or array.itemsize < 8 or not array.size:
            continue
        if max(-int(array.min()), int(array.max())) <= 2**53:
            continue
        rounded = next((n for n in map(int, array.flat) if float(n) != n), None)
        if rounded is not None:
            advice = advice or f"pass {parameter_name}.astype('float64')"
            raise ValueError(
                f"{parameter_name} holds the integer {rounded}, which float64 cannot represent; "
                f"{advice} to round it"
            )


def is_sparse(matrix: object) -> bool:
    """Whether `matrix` is a SciPy sparse array or matrix. Does not import SciPy."""
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(matrix))


def pack_matrix(matrix: Any, parameter_name: str = "X") -> PackedMatrix:
    """Returns a dense or sparse matrix in the native module's representation."""
    if not is_sparse(matrix):
        return to_float_array(matrix, parameter_name)
    if matrix.ndim != 2:
        raise ValueError(f"expected a 2-D matrix, found shape {matrix.shape}")
    csr = matrix.tocsr()
    indices = csr.indices
    indptr = csr.indptr
    entry_count = indptr[-1]
    if indices.dtype != indptr.dtype:
        indices = indices.astype(np.int64)
        indptr = indptr.astype(np.int64)
    values = to_float_array(csr.data[:entry_count], parameter_name)
    return PackedCsr(
        data=values, indices=indices[:entry_count], indptr=indptr, column_count=csr.shape[1]
    )


def unpack_matrix(packed: PackedMatrix) -> Matrix:
    """Returns the native module's matrix as an array or a `csr_array`, without a copy."""
    if not isinstance(packed, dict):
        return packed
    from scipy.sparse import csr_array

    shape = len(packed["indptr"]) - 1, packed["column_count"]
    return csr_array((packed["data"], packed["indices"], packed["indptr"]), shape=shape)
