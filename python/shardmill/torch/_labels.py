"""Chooses the dtype of a `RowDataset`'s labels, once for the entire data set."""

from __future__ import annotations

from enum import Flag, auto
from typing import Any

import numpy as np

import torch


class LabelTraits(Flag):
    """Properties of a set of labels. The traits of two sets of labels merge with ``|``."""

    NONE = 0
    #: A value that is negative, fractional or missing, or several labels in a row.
    NOT_CLASS_INDEX = auto()
    ABOVE_ONE = auto()
    #: A value that float32 would change by 1 or more.
    NEEDS_FLOAT64 = auto()


def inspect_labels(label: Any) -> LabelTraits:
    if not isinstance(label, np.ndarray) or label.size == 0:
        return LabelTraits.NOT_CLASS_INDEX
    traits = LabelTraits.NONE
    min_label = label.min()
    max_label = label.max()
    if (
        label.ndim > 1
        or not (min_label >= 0 and max_label <= 2**53)
        or (label != np.floor(label)).any()
    ):
        traits |= LabelTraits.NOT_CLASS_INDEX
    if max_label > 1:
        traits |= LabelTraits.ABOVE_ONE
    if not max(-min_label, max_label) <= 2**24:
        with np.errstate(over="ignore", invalid="ignore"):
            if (abs(label.astype(np.float32) - label) >= 1).any():
                traits |= LabelTraits.NEEDS_FLOAT64
    return traits


def choose_label_dtype(traits: LabelTraits, feature_dtype: Any) -> Any:
    """`CrossEntropyLoss` needs int64 class indices, and `BCELoss` the dtype of its input."""
    if LabelTraits.ABOVE_ONE in traits and LabelTraits.NOT_CLASS_INDEX not in traits:
        return torch.int64
    return torch.float64 if LabelTraits.NEEDS_FLOAT64 in traits else feature_dtype


def convert_labels(label: Any, dtype: Any) -> Any:
    converted = label.to(dtype)
    if not dtype.is_floating_point and label.layout == torch.strided:
        inexact = label[converted != label]
        if len(inexact):
            raise ValueError(f"label_dtype={dtype} cannot represent the label {inexact[0].item()}")
    return converted
