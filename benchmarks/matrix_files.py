"""Matrix files: file sweeps compared with SystemDS, and reads compared with NumPy and SciPy.

SHARDMILL_SYSTEMDS is the directory of SystemDS's Python package. The SystemDS time is its reported
"execution time", which excludes JVM start-up and script compilation.
"""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse as sp

import shardmill as sm

from .harness import DATA_DIRECTORY, Case, CaseFilter, TimedResult, get_or_create_input
from .sweeps import generate_sparse_matrix

#: Maps each input name to (row count, Shardmill format name, SystemDS format name).
INPUTS = {
    "dense binary": (500_000, "binary", "binary"),
    "dense CSV": (100_000, "systemds-csv", "csv"),
    "sparse binary": (200_000, "binary", "binary"),
    "sparse text": (100_000, "text", "text"),
}
JOBS = {"/ row sums": ("uark+", "rowSums"), "/ column sums": ("uack+", "colSums")}


@cache
def _generate_matrix(storage: str, row_count: int) -> Any:
    if storage == "sparse":
        return generate_sparse_matrix("float64", row_count, 5000)
    return np.random.default_rng(0).random((row_count, 100))


def _get_input(name: str) -> Path:
    def write(directory: Path) -> None:
        row_count, format, _ = INPUTS[name]
        directory.mkdir(exist_ok=True)
        sm.write_matrix(directory / "X", _generate_matrix(name.split()[0], row_count), format)

    return get_or_create_input("matrix-" + name.replace(" ", "-"), write) / "X"


def _run_systemds(source: Path, target: Path, aggregate: str, format: str) -> TimedResult:
    package = os.environ["SHARDMILL_SYSTEMDS"]
    shutil.rmtree(target.parent, ignore_errors=True)
    target.parent.mkdir(parents=True)
    script = f'X = read("{source}"); Y = X / {aggregate}(X); '
    script += f'write(Y, "{target}", format="{format}")'
    argv = ["java", "-Xms8g", "-Xmx8g", "--add-modules=jdk.incubator.vector", "-cp"]
    argv += [f"{package}/SystemDS.jar:{package}/lib/*", "org.apache.sysds.api.DMLScript"]
    argv += ["-exec", "singlenode", "-stats", "-s", script]
    report = subprocess.run(argv, cwd=target.parent, capture_output=True, text=True).stdout
    seconds = re.search(r"Total execution time:\s+([\d.]+)", report)
    assert seconds, report
    return TimedResult(target, float(seconds[1]))


def _run_sweep(source: Path, target: Path, opcode: str) -> Path:
    sm.sweep_file(source, target / "new/Y", "/", opcode)
    return target / "old/Y"


def _rotate_output(target: Path) -> None:
    """Moves the previous output from `new/` to `old/`, where the check reads it."""
    if (target / "new/Y").exists():
        shutil.rmtree(target / "old", ignore_errors=True)
        (target / "new").rename(target / "old")
    (target / "new").mkdir(parents=True, exist_ok=True)


def _assert_matrices_close(actual: Any, expected: Any) -> None:
    actual, expected = (sm.read_matrix(Y) if isinstance(Y, Path) else Y for Y in (actual, expected))
    assert (
        actual.shape == expected.shape and abs(actual - expected).max() <= 1e-13 * abs(actual).max()
    )


def generate_cases(is_selected: CaseFilter) -> Iterator[Case]:
    output_directory = DATA_DIRECTORY / "matrix-results"
    for name, (_, _, format) in INPUTS.items():
        for job, (opcode, aggregate) in JOBS.items():
            if not is_selected(f"{name} {job}"):
                continue
            source = _get_input(name)
            target = output_directory / "shardmill"
            peer_target = output_directory / "systemds/Y"
            yield Case(
                f"{name} {job}",
                partial(_run_sweep, source, target, opcode),
                {"SystemDS": partial(_run_systemds, source, peer_target, aggregate, format)},
                _assert_matrices_close,
                (source.stat().st_size / 1e6, "MB"),
                prepare=partial(_rotate_output, target),
                group="File to file",
            )
    shutil.rmtree(output_directory, ignore_errors=True)
    for name, storage, row_count, save, load in [
        ("X.npy", "dense", 500_000, np.save, np.load),
        ("X.npz", "sparse", 200_000, sp.save_npz, sp.load_npz),
        ("X.mtx", "sparse", 100_000, scipy.io.mmwrite, lambda path: scipy.io.mmread(path).tocsr()),
    ]:
        if is_selected(f"read {name}"):
            path = get_or_create_input(
                f"matrix-{name}",
                lambda path: save(path, _generate_matrix(storage, row_count)),  # noqa: B023
            )
            peers = {"NumPy" if storage == "dense" else "SciPy": partial(load, path)}
            work = (path.stat().st_size / 1e6, "MB")
            yield Case(
                f"read {name}", partial(sm.read_matrix, path), peers, _assert_matrices_close, work
            )
