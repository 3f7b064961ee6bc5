"""Argument validation and conversion shared by the graph functions."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Array, to_id_array, to_unmasked_array

Triple: TypeAlias = tuple[str, str, str]
EdgeType: TypeAlias = str | Triple
Metapath: TypeAlias = Sequence[EdgeType]

_INT64 = np.dtype(np.int64)


def to_numpy(values: Any) -> Array:
    """Converts an array-like or a torch tensor, including bfloat16, to a NumPy array."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(values, torch.Tensor):
        return to_unmasked_array(values)
    values = values.detach().cpu()
    if values.dtype != torch.bfloat16:
        return to_unmasked_array(values)
    import ml_dtypes

    bfloat16_array: Array = to_unmasked_array(values.view(torch.int16)).view(ml_dtypes.bfloat16)
    return bfloat16_array


def to_named_arrays(arrays: Mapping[str, ArrayLike] | None) -> dict[str, Array]:
    """Applies `to_numpy` to each value."""
    return {name: to_numpy(values) for name, values in (arrays or {}).items()}


def to_id_vector(values: Any, parameter_name: str) -> Array:
    """Converts one id or a sequence of ids to a 1-D int32 or int64 array."""
    if type(values) is np.ndarray and values.dtype is _INT64 and values.ndim == 1:
        return values
    if isinstance(values, range):
        return np.arange(values.start, values.stop, values.step)
    array = to_id_array(values, parameter_name)
    if array.ndim > 1:
        raise ValueError(f"{parameter_name} must be a 1-D array of ids, found shape {array.shape}")
    return array.reshape(-1)


def to_float(value: float, parameter_name: str) -> float:
    """Converts a number, including a NumPy or torch scalar, to `float`. Rejects strings."""
    if not hasattr(value, "__float__") or isinstance(value, str):
        raise TypeError(f"{parameter_name} must be a number, found {value!r}")
    return float(value)
