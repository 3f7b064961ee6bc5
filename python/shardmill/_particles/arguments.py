"""Normalizes particle types, field names, positions and sizes for the native module."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import validate_int64_count
from .._arrays import Array, to_float_array
from .._native import particles as native

ParticleType: TypeAlias = int | str
ParticleTypes: TypeAlias = ParticleType | Iterable[ParticleType]
FieldNames: TypeAlias = str | Iterable[str]


def format_types(types: ParticleTypes) -> str:
    """Joins type numbers and names with commas."""
    if isinstance(types, Iterable) and not isinstance(types, str):
        return ",".join(map(str, types))
    return str(types)


def resolve_fields(
    snapshot: native.Snapshot, ptype: ParticleType, fields: FieldNames | None
) -> list[str]:
    if fields is None:
        return snapshot.list_default_fields(str(ptype))
    return [fields] if isinstance(fields, str) else list(fields)


def broadcast_to_axes(values: ArrayLike, parameter_name: str) -> list[float]:
    """Returns one float for each of the three axes."""
    array = np.asarray(values, np.float64).ravel()
    if array.size not in (1, 3):
        raise ValueError(f"{parameter_name} must have 1 or 3 values, not {array.size}")
    return [float(value) for value in np.broadcast_to(array, 3)]


def to_position_array(positions: ArrayLike) -> Array:
    array = to_float_array(positions, "positions")
    if array.ndim != 2 or array.shape[1] != 3:
        raise ValueError(f"positions must have shape (n, 3), not {array.shape}")
    return array


def build_exchange_options(readers: int | None, buffer_bytes: int) -> dict[str, int | None]:
    return {
        "readers": None if readers is None else validate_int64_count(readers, "readers"),
        "buffer_bytes": validate_int64_count(buffer_bytes, "buffer_bytes"),
    }
