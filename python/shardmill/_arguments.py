"""Validation of scalar arguments."""

from __future__ import annotations

import operator

from ._arrays import Part


def validate_count(value: int, parameter_name: str, minimum: int = 0, *, bits: int = 64) -> int:
    """Returns `value` as an `int` if ``minimum <= value < 2**bits``, and raises otherwise."""
    if not hasattr(value, "__index__"):
        raise TypeError(f"{parameter_name} must be an integer, not {value!r}")
    integer = operator.index(value)
    if not minimum <= integer < 1 << bits:
        raise ValueError(f"{parameter_name} must be from {minimum} to 2**{bits} - 1, not {value}")
    return integer


def validate_int64_count(value: int, parameter_name: str) -> int:
    """Like `validate_count`, for a value that must also fit in a signed 64-bit integer."""
    return validate_count(value, parameter_name, bits=63)


def validate_optional_count(value: int | None, parameter_name: str) -> int | None:
    """Like `validate_count`, but passes None through."""
    return None if value is None else validate_count(value, parameter_name)


def validate_byte_count(value: float, parameter_name: str) -> int:
    """Returns a positive size in bytes as an `int`. Accepts floats such as ``8e9`` and ``inf``."""
    if isinstance(value, str):
        raise TypeError(f"{parameter_name} must be a number of bytes, such as 8e9, not {value!r}")
    if value < 1:
        raise ValueError(f"{parameter_name} must be at least 1, not {value}")
    return int(min(value, 2**62))


def validate_part(part: Part) -> Part:
    """Validates a part that Python code uses before the native module can validate it."""
    if not 0 <= part[0] < part[1]:
        raise ValueError(f"part must be (k, n) with 0 <= k < n, not {part}")
    return part
