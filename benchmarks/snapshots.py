"""Reading snapshots and counting domains, compared with h5py and NumPy."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import h5py
import numpy as np
from numpy.testing import assert_array_equal

import shardmill as sm

from . import _boxes
from .harness import Case, CaseFilter

SIDE = 256
FIELDS = ("Coordinates", "Velocities", "ParticleIDs")


def count_with_numpy(path: Path) -> np.ndarray:
    """Counts particles on a 4 x 4 x 4 grid, in blocks that fit in the cache."""
    counts = np.zeros(64, np.int64)
    with h5py.File(path) as file:
        positions = file["PartType1/Coordinates"]
        for start in range(0, len(positions), 1 << 16):
            cell = (positions[start : start + (1 << 16)] * np.float32(4 / SIDE)).astype(np.int32)
            cell &= 3
            counts += np.bincount(cell[:, 0] + 4 * cell[:, 1] + 16 * cell[:, 2], minlength=64)
    return counts


def read_with_h5py(path: Path) -> dict[str, np.ndarray]:
    with h5py.File(path) as file:
        return {name: file["PartType1"][name][:] for name in FIELDS}


def count_with_shardmill(path: Path, method: str) -> np.ndarray:
    return sm.decompose(path, 64, method=method).counts


def read_with_shardmill(path: Path) -> dict[str, np.ndarray]:
    return sm.open_snapshot(path).read(1, FIELDS)


def assert_balanced(curve_counts: np.ndarray, grid_counts: np.ndarray) -> None:
    assert (
        curve_counts.sum() == grid_counts.sum() and curve_counts.max() <= 1.02 * curve_counts.mean()
    )


def generate_cases(is_selected: CaseFilter) -> Iterator[Case]:
    work = (SIDE**3 / 1e6, "M particles")
    for storage in ("plain", "gzip"):
        get_path = partial(_boxes.get_snapshot_path, SIDE, storage == "gzip")
        for method, check in [("grid", assert_array_equal), ("curve", assert_balanced)]:
            if is_selected(name := f"64 {method} domains, {storage}"):
                peers = {"h5py and NumPy, grid": partial(count_with_numpy, get_path())}
                yield Case(
                    name, partial(count_with_shardmill, get_path(), method), peers, check, work
                )
        if is_selected(name := f"full read, {storage}"):
            peers = {"h5py": partial(read_with_h5py, get_path())}
            yield Case(
                name, partial(read_with_shardmill, get_path()), peers, np.testing.assert_equal, work
            )
