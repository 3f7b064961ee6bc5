"""Files modified during a read, array lifetimes, and concurrent Python threads."""

import gc
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_equal

import shardmill as sm
from particles.factories import make_particles, make_positions, write_snapshot

ROW_COUNT = 200_000


def get_values(matrix):
    return matrix.data if sp.issparse(matrix) else matrix.ravel()


def write_graph(path, X):
    sm.save_graphs(path, [sm.Graph(([0], [1]), num_nodes=len(X), node_data={"x": X})])


def scan_node_features(file):
    features = file[0].node_data()
    return (features.rows("x", rows) for rows in np.array_split(np.arange(ROW_COUNT), 8))


def write_positions(path, X):
    write_snapshot(path.with_suffix(""), {1: {"Coordinates": X}})


ROW_FUNCTIONS = (
    sm.write_rows,
    sm.open_rows,
    lambda source: (batch.X for batch in sm.scan_rows(source, batch_bytes=1 << 16)),
)
MATRIX_FUNCTIONS = sm.write_matrix, sm.open_matrix, sm.scan_matrix
#: The (write, open, scan) functions for each file name.
FORMATS = {
    **dict.fromkeys(["a.libsvm", "a.csv", "a.csv.zst"], ROW_FUNCTIONS),
    **dict.fromkeys(["X.npy", "X.npz", "X.mtx", "X.bin"], MATRIX_FUNCTIONS),
    "g.dgl": (write_graph, sm.open_graphs, scan_node_features),
    "s.hdf5": (
        write_positions,
        sm.open_snapshot,
        lambda snap: (batch["position"] for batch in snap.scan(1, "position", batch_bytes=1 << 16)),
    ),
}


def overwrite_in_place(path, replacement):
    with path.open("r+b") as file:
        file.write(replacement.read_bytes())


CHANGES = {
    "replaced": lambda path, replacement: replacement.replace(path),
    "overwritten": overwrite_in_place,
    "truncated": lambda path, _: os.truncate(path, path.stat().st_size // 2),
}


@pytest.mark.parametrize("batches_before", [0, 1])
@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("name", FORMATS)
def test_modified_file_returns_original_data_or_raises(name, change, batches_before, tmp_path):
    write, open_file, scan = FORMATS[name]
    path = tmp_path / name
    replacement = tmp_path / f"new-{name}"
    write(path, np.full((ROW_COUNT, 3), 1.0))
    write(replacement, np.full((ROW_COUNT, 3), 2.0))
    os.utime(path, (1e9, 1e9))
    opened = open_file(path)
    rows_read = 0
    try:
        if not batches_before:
            CHANGES[change](path, replacement)
        for count, batch in enumerate(scan(opened), 1):
            assert (get_values(batch) == 1).all()
            rows_read += batch.shape[0]
            if count == batches_before:
                CHANGES[change](path, replacement)
    except sm.DataError as error:
        assert "has changed" in str(error) and error.path == str(path)
    else:
        assert rows_read == ROW_COUNT


@pytest.mark.parametrize("name", FORMATS)
def test_arrays_outlive_their_source(name, tmp_path):
    write, open_file, scan = FORMATS[name]
    write(tmp_path / name, np.full((ROW_COUNT, 3), 1.0))
    views = [get_values(batch)[1:] for batch in scan(open_file(tmp_path / name))]
    write(tmp_path / name, np.full((ROW_COUNT, 3), 2.0))
    gc.collect()
    assert all((get_values(batch) == 2).all() for batch in list(scan(open_file(tmp_path / name))))
    assert all((view == 1).all() for view in views)


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    """One long-running call for each area. The calls share their input objects between threads."""
    directory = tmp_path_factory.mktemp("calls")
    rng = np.random.default_rng(0)
    X = rng.random((4000, 500))
    points = make_positions(100_000)
    graph = sm.Graph(rng.integers(10_000, size=(2, 200_000)), edge_data={"w": rng.random(200_000)})
    sm.write_rows(directory / "a.csv", X)
    source = sm.open_rows(directory / "a.csv")
    snap = sm.open_snapshot(write_snapshot(directory / "s", {1: make_particles(points)}))
    return {
        "rows": lambda: sm.read_rows(source).X,
        "walks": lambda: sm.random_walk(graph, np.arange(10_000), length=200, prob="w", seed=1)[0],
        "groups": lambda: sm.find_groups(snap).centres,
        "neighbors": lambda: sm.knn_graph(points, 4).edges(),
        "sweeps": lambda: sm.sweep(X, "**", "mean"),
    }


def test_concurrent_calls_match_sequential_calls(calls):
    with ThreadPoolExecutor(8) as pool:
        results = {name: [pool.submit(call) for _ in range(4)] for name, call in calls.items()}
    for name, call in calls.items():
        assert_equal([result.result() for result in results[name]], [call()] * 4)


def test_calls_release_the_gil(calls):
    """With a 100 s switch interval, the other thread runs only while a call releases the GIL."""
    ticks = []
    stop_event = threading.Event()

    def record_ticks():
        while not stop_event.is_set():
            ticks.append(None)
            time.sleep(1e-4)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(100)
    threading.Thread(target=record_ticks).start()
    try:
        for name, call in calls.items():
            initial_tick_count = len(ticks)
            assert any(call() is None or len(ticks) > initial_tick_count + 2 for _ in range(50)), (
                name
            )
    finally:
        stop_event.set()
        sys.setswitchinterval(interval)
