"""Each job at ten times its size in the other suites, compared with ten runs at that base size.

A ratio near 1 means that time grows linearly; the last column shows how memory grows. The "Ctrl-C"
cases measure the maximum latency of a signal handler during the large job.
"""

import itertools
import shutil
import signal
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import h5py
import numpy as np

import shardmill as sm

from . import _boxes, graph_inputs
from .harness import (
    DATA_DIRECTORY,
    Case,
    CaseFilter,
    TimedResult,
    get_or_create_input,
    make_directory_cleaner,
)
from .rows import generate_higgs_line, get_text_file, make_csv_line_generator

#: Takes a scale of 1 or 10, creates the input, and returns a job that returns its item count.
JobFactory = Callable[[int], Callable[[], int]]
OUTPUT_DIRECTORY = DATA_DIRECTORY / "written"
OUTPUT_PATHS = (OUTPUT_DIRECTORY / str(index) for index in itertools.count())


def get_repeated_file(path: Path, scale: int) -> Path:
    def write(target: Path) -> None:
        with target.open("wb") as file:
            for _ in range(scale):
                with path.open("rb") as source:
                    shutil.copyfileobj(source, file)

    return get_or_create_input(f"{scale}x-{path.name}", write) if scale > 1 else path


def tile_positions(side: int, scale: int) -> np.ndarray:
    """Returns the positions of the box, repeated `scale` times along the x axis."""
    return np.vstack(
        [
            _boxes.load_positions(side) + np.float32([side * tile_index, 0, 0])
            for tile_index in range(scale)
        ]
    )


def get_tiled_snapshot(side: int, scale: int) -> Path:
    def write(path: Path) -> None:
        with h5py.File(path, "w") as file:
            header = {"BoxSize": [side * scale, side, side], "MassTable": [0, 1.0]}
            file.create_group("Header").attrs.update(header)
            file["PartType1/Coordinates"] = tile_positions(side, scale)

    return get_or_create_input(f"{scale}x-snapshot-{side}.hdf5", write)


def create_scan_rows_job(scale: int) -> Callable[[], int]:
    path = get_repeated_file(get_text_file("HIGGS.libsvm", generate_higgs_line), scale)
    return lambda: sum(map(len, sm.scan_rows(path, batch_bytes=16 << 20)))


def create_read_rows_job(scale: int) -> Callable[[], int]:
    path = get_repeated_file(get_text_file("6g.csv", make_csv_line_generator("%.6g")), scale)
    return lambda: len(sm.read_rows(path))


def create_sweep_file_job(scale: int) -> Callable[[], int]:
    path = get_repeated_file(get_text_file("6g.csv", make_csv_line_generator("%.6g")), scale)

    def run_job() -> int:
        sm.sweep_file(path, target := next(OUTPUT_PATHS), "/", "sum", axis=0, format="binary")
        return sm.open_matrix(target).shape[0]

    return run_job


def create_sweep_job(scale: int) -> Callable[[], int]:
    X = np.random.default_rng(0).random((500_000 * scale, 100), np.float32)
    return lambda: len(sm.sweep(X, "/", "sum", axis=0))


def create_save_graphs_job(scale: int) -> Callable[[], int]:
    graphs = sm.load_graphs(graph_inputs.generate_molecule_graphs())[0]

    def run_job() -> int:
        sm.save_graphs(target := next(OUTPUT_PATHS), itertools.chain(*[graphs] * scale))
        return len(sm.open_graphs(target))

    return run_job


def create_walk_stream_job(scale: int) -> Callable[[], int]:
    graph = sm.load_graphs(graph_inputs.generate_social_graph(1_000_000, 10_000_000))[0][0]
    stream = sm.WalkStream(graph, length=16, walks_per_node=scale, shuffle=True)
    next(stream.batches(1))
    return lambda: sum(map(len, stream.batches()))


def create_weighted_index_job(scale: int) -> Callable[[], int]:
    rng = np.random.default_rng(0)
    edges = rng.integers(1_000_000 * scale, size=(2, 10_000_000 * scale), dtype=np.int32)
    weights = {"w": rng.random(edges.shape[1], np.float32)}

    def run_job() -> int:
        graph = sm.Graph(edges, edge_data=weights)
        sm.random_walk(graph, [0], length=1, prob="w")
        return graph.num_edges()

    return run_job


def create_decompose_job(scale: int) -> Callable[[], int]:
    path = get_tiled_snapshot(256, scale)
    return lambda: int(sm.decompose(path, 64).counts.sum())


def create_find_groups_job(scale: int) -> Callable[[], int]:
    path = get_tiled_snapshot(128, scale)
    return lambda: int(sm.find_groups(path, linking_length=0.2, memory_limit=200 << 20).sizes.sum())


def create_friends_of_friends_job(scale: int) -> Callable[[], int]:
    points = tile_positions(128, scale)
    return lambda: len(sm.friends_of_friends(points, 0.2))


def create_knn_graph_job(scale: int) -> Callable[[], int]:
    points = tile_positions(128, scale)
    return lambda: sm.knn_graph(points, 4).num_edges()


JOBS: dict[str, JobFactory] = {
    "scan_rows, 1.3 GB": create_scan_rows_job,
    "read_rows, 1.3 GB": create_read_rows_job,
    "sweep_file by columns, 1.3 GB": create_sweep_file_job,
    "sweep by columns, 2 GB": create_sweep_job,
    "save_graphs, 300k graphs": create_save_graphs_job,
    "WalkStream, 160M steps": create_walk_stream_job,
    "a weighted index, 100M edges": create_weighted_index_job,
    "decompose, 168M particles": create_decompose_job,
    "find_groups in 200 MB, 21M particles": create_find_groups_job,
    "friends_of_friends, 21M particles": create_friends_of_friends_job,
    "knn_graph, 21M particles": create_knn_graph_job,
}


def run_ten_times(run_job: Callable[[], int]) -> int:
    return sum(run_job() for _ in range(10))


def measure_max_signal_latency(run_job: Callable[[], int]) -> TimedResult:
    """Raises SIGALRM every 10 ms and returns the longest interval between two handler calls."""
    handler_times = [time.perf_counter()]
    signal.signal(signal.SIGALRM, lambda *_: handler_times.append(time.perf_counter()))
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    result = run_job()
    signal.setitimer(signal.ITIMER_REAL, 0)
    return TimedResult(result, float(np.diff([*handler_times, time.perf_counter()]).max()))


def assert_counts_close(actual: int, expected: int) -> None:
    assert abs(actual - expected) <= 1e-3 * expected, (actual, expected)


def generate_cases(is_selected: CaseFilter) -> Iterator[Case]:
    for name, create_job in JOBS.items():
        if is_selected(latency_name := f"Ctrl-C in {name}"):
            large_job = create_job(10)
            clear_output = make_directory_cleaner(OUTPUT_DIRECTORY)
            if is_selected(name):
                peers = {"base size, 10 runs": partial(run_ten_times, create_job(1))}
                yield Case(name, large_job, peers, assert_counts_close, prepare=clear_output)
            latency_peers = {"total call time": large_job}
            yield Case(
                latency_name,
                partial(measure_max_signal_latency, large_job),
                latency_peers,
                assert_counts_close,
                prepare=clear_output,
            )
