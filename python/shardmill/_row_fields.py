"""The array fields of `Rows`, and how to select and concatenate their rows."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from ._arrays import Array, Matrix, PackedCsr, is_sparse, pack_matrix, unpack_matrix

#: The optional fields that have one value, or one row of values, for each row of `X`.
PER_ROW_FIELD_NAMES = ("label", "weight", "qid", "base_margin")
#: All optional fields. `group` has one value for each query, and `field` for each entry of `X`.
OPTIONAL_FIELD_NAMES = ("label", "weight", "qid", "group", "base_margin", "field")

#: The arrays of some rows, by field name. Absent fields are omitted.
RowFields: TypeAlias = dict[str, Any]


def take_rows(fields: RowFields, rows: slice | Array) -> RowFields:
    """Selects `rows` from each field. A slice of a dense array is a view."""

    def take(values: Any) -> Any:
        if isinstance(rows, slice) or is_sparse(values):
            return values[rows]
        return values.take(rows, axis=0)

    return {name: take(values) for name, values in fields.items()}


def concatenate_fields(chunks: list[RowFields]) -> RowFields:
    """Concatenates each field. Sparse inputs may be `PackedCsr`, and give `csr_array`."""
    return {name: _concatenate_arrays([chunk[name] for chunk in chunks]) for name in chunks[0]}


def _concatenate_arrays(chunks: list[Any]) -> Matrix:
    if len(chunks) == 1:
        return unpack_matrix(chunks[0])
    if isinstance(chunks[0], np.ndarray):
        return np.concatenate(chunks)
    if is_sparse(chunks[0]):
        chunks = [pack_matrix(chunk) for chunk in chunks]
    offsets = np.cumsum([0, *(len(chunk["data"]) for chunk in chunks)])
    index_dtype = chunks[0]["indices"].dtype if offsets[-1] < 2**31 else np.int64
    row_starts = [
        chunk["indptr"][:-1] + offset
        for chunk, offset in zip(chunks, offsets[:-1, None], strict=True)
    ]
    concatenated = PackedCsr(
        data=np.concatenate([chunk["data"] for chunk in chunks]),
        indices=np.concatenate([chunk["indices"] for chunk in chunks], dtype=index_dtype),
        indptr=np.concatenate([*row_starts, offsets[-1:]], dtype=index_dtype),
        column_count=chunks[0]["column_count"],
    )
    return unpack_matrix(concatenated)
