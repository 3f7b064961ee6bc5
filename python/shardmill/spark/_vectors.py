"""Converts between matrices and Arrow columns of MLlib vectors, without a loop over rows."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.ml.linalg import VectorUDT
from pyspark.sql.pandas.types import to_arrow_type
from pyspark.sql.types import StructField

from .._arrays import Array, Matrix, PackedCsr, is_sparse, unpack_matrix

# The values of a vector's `type` field.
_SPARSE_TYPE = 0
_DENSE_TYPE = 1


def create_vector_field(
    name: str,
    feature_count: int,
    names: list[str] | None = None,
    categories: dict[int, list[str]] | None = None,
) -> StructField:
    """Returns a vector field, with its size, names and categories as MLlib's metadata."""
    if feature_count >= 2**31:
        raise ValueError(f"an MLlib vector holds at most 2**31 - 1 features, not {feature_count}")
    group: dict[str, Any] = {"num_attrs": feature_count}
    categories = categories or {}
    for index in range(feature_count) if names else sorted(categories):
        attribute: dict[str, Any] = {"idx": index}
        if names and names[index]:
            attribute["name"] = names[index]
        if index in categories:
            attribute["vals"] = categories[index]
        kind = "nominal" if index in categories else "numeric"
        group.setdefault("attrs", {}).setdefault(kind, []).append(attribute)
    return StructField(name, VectorUDT(), True, {"numFeatures": feature_count, "ml_attr": group})


def create_scalar_metadata(categories: list[str] | None) -> dict[str, Any]:
    """Returns MLlib's metadata for a numeric column, whose values index `categories` if given."""
    return {} if categories is None else {"ml_attr": {"type": "nominal", "vals": categories}}


def get_feature_names(field: StructField) -> list[str] | None:
    """Returns the names in a vector field's metadata. An unnamed feature has an empty string."""
    group = field.metadata.get("ml_attr", {})
    attributes = [attribute for kind in group.get("attrs", {}).values() for attribute in kind]
    names = {attribute["idx"]: attribute["name"] for attribute in attributes if "name" in attribute}
    if not names:
        return None
    return [names.get(index, "") for index in range(group.get("num_attrs", len(attributes)))]


@cache
def _get_arrow_fields() -> list[Any]:
    """Returns the fields of a vector in Arrow: type, size, indices and values."""
    return list(to_arrow_type(VectorUDT()))


def _create_list_array(field: Any, offsets: Array, values: Array) -> pa.Array:
    items = pa.array(values).cast(field.type.value_type)
    return pa.ListArray.from_arrays(pa.array(offsets).cast(pa.int32()), items, field.type)


def to_vectors(X: Any) -> pa.Array:
    """Returns one vector for each row. The values of a float64 matrix are not copied."""
    row_count, column_count = X.shape
    fields = _get_arrow_fields()
    _, _, indices_field, values_field = fields
    if is_sparse(X):
        X.sum_duplicates()
        vector_type = _SPARSE_TYPE
        sizes = pa.array(np.full(row_count, column_count, np.int32))
        indices = _create_list_array(indices_field, X.indptr, X.indices)
        values = _create_list_array(values_field, X.indptr, X.data)
    else:
        vector_type = _DENSE_TYPE
        sizes = pa.nulls(row_count, pa.int32())
        indices = pa.nulls(row_count, indices_field.type)
        offsets = np.arange(row_count + 1) * column_count
        values = _create_list_array(values_field, offsets, X.ravel())
    types = pa.array(np.full(row_count, vector_type, np.int8))
    return pa.StructArray.from_arrays([types, sizes, indices, values], fields=fields)


def from_vectors(
    vectors: pa.Array, column_count: int | None = None, sparse: bool | None = None
) -> Matrix:
    """Returns one row for each vector.

    By default, `column_count` is the first vector's size, and `sparse` is true if any vector is.
    """
    if vectors.null_count:
        raise ValueError("a vector is null; drop or fill those rows first")
    types, sparse_sizes, index_lists, value_lists = vectors.flatten()
    is_dense = types.to_numpy() == _DENSE_TYPE
    lengths = value_lists.value_lengths().to_numpy()
    sizes = np.where(is_dense, lengths, sparse_sizes.fill_null(0).to_numpy())
    column_count = int(sizes[0]) if column_count is None else column_count
    if len(other_sizes := sizes[sizes != column_count]):
        raise ValueError(f"expected vectors of size {column_count}, found {other_sizes[0]}")
    shape = len(vectors), column_count
    values = value_lists.flatten().to_numpy()
    if is_dense.all() and not sparse:
        return np.reshape(values, shape)
    indices = index_lists.flatten().to_numpy()
    if is_dense.any():
        has_stored_index = np.repeat(~is_dense, lengths)
        all_indices = np.empty(len(values), np.int32)
        all_indices[has_stored_index] = indices
        all_indices[~has_stored_index] = np.tile(np.arange(column_count), is_dense.sum())
        indices = all_indices
    indptr = np.concatenate([[0], lengths.cumsum()]).astype(np.int32)
    X: Any = unpack_matrix(
        PackedCsr(
            data=values.copy(), indices=indices.copy(), indptr=indptr, column_count=column_count
        )
    )
    if is_dense.any():
        X.eliminate_zeros()
    return X.toarray() if sparse is False else X
