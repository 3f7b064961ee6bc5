"""Tracks the objects through which a caller can write to an edge feature.

Sampling with a feature as `prob` builds tables from a copy of it. A later write to the original
must not be ignored: NumPy arrays are made read-only, and tensors, which have no such flag, are
checked for writes before each use.
"""

from __future__ import annotations

import sys
import weakref
from typing import Any

import numpy as np

from .._arrays import Array


class ArrayAliases:
    """Weak references to the arrays that were assigned to a feature or returned for it."""

    __slots__ = ("_references",)

    def __init__(self) -> None:
        self._references: list[weakref.ref[Array]] = []

    def add(self, array: Array) -> None:
        if len(self._references) > 8:
            self._references = [weak for weak in self._references if weak() is not None]
        self._references.append(weakref.ref(array))

    def freeze(self) -> None:
        """Makes each array read-only, along with the base of each contiguous view."""
        references = self._references
        self._references = []
        for reference in references:
            array: Any = reference()
            while isinstance(array, np.ndarray):
                array.flags.writeable = False
                array = array.base if array.flags.c_contiguous else None


class TensorAlias:
    """A tensor that was assigned to a feature, with its version counter at that time."""

    __slots__ = ("_version", "tensor")

    def __init__(self, tensor: Any) -> None:
        self.tensor = tensor.detach()
        self._version = tensor._version

    @staticmethod
    def create(values: Any) -> TensorAlias | None:
        """Returns None unless `values` is a tensor with a version counter."""
        torch = sys.modules.get("torch")
        if torch is None or not isinstance(values, torch.Tensor) or values.is_inference():
            return None
        return TensorAlias(values)

    def is_modified(self) -> bool:
        return bool(self.tensor._version != self._version)
