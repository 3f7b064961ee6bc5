"""Edge-case snapshots and point sets, compared with h5py and SciPy."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.testing import assert_array_equal

import shardmill as sm

from . import _boxes, neighbors
from .harness import Case, CaseFilter, get_or_create_input

SIDE = 128
#: The file count, storage options and particle count of each snapshot.
SNAPSHOTS: dict[str, tuple[int, dict[str, Any], int]] = {
    "1,000 files": (1000, {}, SIDE**3),
    "chunks of 64 rows": (1, {"chunks": (64, 3)}, SIDE**3),
    "one chunk per column": (1, {"chunks": (SIDE**3, 1), "compression": "gzip"}, SIDE**3),
    "LZF": (1, {"chunks": (8192, 3), "compression": "lzf", "shuffle": True}, SIDE**3),
    "big-endian float64": (1, {"dtype": ">f8"}, SIDE**3),
    "100 particles": (1, {}, 100),
}


def get_snapshot_path(name: str) -> Path:
    file_count, storage, count = SNAPSHOTS[name]

    def write_snapshot(directory: Path) -> None:
        directory.mkdir(exist_ok=True)
        header = {"BoxSize": float(SIDE), "NumFilesPerSnapshot": file_count, "MassTable": [0, 1.0]}
        for index, rows in enumerate(
            np.array_split(_boxes.load_positions(SIDE)[:count], file_count)
        ):
            with h5py.File(directory / f"snap.{index}.hdf5", "w") as file:
                file.create_group("Header").attrs.update(header)
                file.create_dataset("PartType1/Coordinates", data=rows, **storage)

    return get_or_create_input(f"snapshot, {name}", write_snapshot)


def read_with_shardmill(directory: Path) -> np.ndarray:
    return sm.open_snapshot(directory).read(1, "position")["position"]


def read_with_h5py(directory: Path, file_count: int) -> np.ndarray:
    parts = []
    for index in range(file_count):
        with h5py.File(directory / f"snap.{index}.hdf5") as file:
            dataset = file["PartType1/Coordinates"]
            parts.append(dataset.astype(dataset.dtype.newbyteorder("="))[:])
    return np.concatenate(parts) if file_count > 1 else parts[0]


def make_uniform_points(count: int = 500_000) -> np.ndarray:
    return np.random.default_rng(0).random((count, 3)) * 80


POINTS: dict[str, Callable[[], np.ndarray]] = {
    "uniform": make_uniform_points,
    "a lattice": lambda: np.indices((80, 80, 80), float).reshape(3, -1).T,
    "a plane": lambda: make_uniform_points() * [1, 1, 0],
    "a line": lambda: make_uniform_points(100_000) * [1, 0, 0],
    "100 points": partial(make_uniform_points, 100),
}


def generate_cases(is_selected: CaseFilter) -> Iterator[Case]:
    for case_name, (file_count, _, count) in SNAPSHOTS.items():
        if is_selected(name := f"read, {case_name}"):
            directory = get_snapshot_path(case_name)
            call_count = 100 if count == 100 else 1
            peers = {"h5py": partial(read_with_h5py, directory, file_count)}
            yield Case(
                name,
                partial(read_with_shardmill, directory),
                peers,
                assert_array_equal,
                call_count=call_count,
            )
    for case_name, make_points in POINTS.items():
        points = make_points()
        call_count = 100 if case_name == "100 points" else 1
        if is_selected(name := f"{neighbors.NEIGHBOR_COUNT} nearest, {case_name}"):
            run_shardmill = partial(sm.knn_graph, points, neighbors.NEIGHBOR_COUNT, box=80)
            peers = {"cKDTree.query": partial(neighbors.query_scipy_nearest, points, 80)}
            yield Case(
                name, run_shardmill, peers, neighbors.assert_same_distances, call_count=call_count
            )
        if is_selected(name := f"friends, {case_name}"):
            run_shardmill = partial(sm.friends_of_friends, points, neighbors.LINKING_LENGTH, box=80)
            peers = {
                "kdcount": partial(neighbors.run_kdcount_fof, np.ascontiguousarray(points), 80)
            }
            yield Case(
                name, run_shardmill, peers, neighbors.assert_same_partition, call_count=call_count
            )
