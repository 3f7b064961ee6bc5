"""Two worker processes compared with one, each with one thread."""

import multiprocessing
import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from numpy.testing import assert_equal

import shardmill as sm

from . import _boxes
from .harness import DATA_DIRECTORY, Case, CaseFilter
from .rows import generate_higgs_line, get_text_file


def count_rows(source: sm.RowSource, part: tuple[int, int]) -> int:
    return sum(map(len, sm.scan_rows(source, part=part, batch_bytes=16 << 20)))


def count_rows_in_parts(pool: Any, source: sm.RowSource, worker_count: int) -> int:
    return sum(
        pool.starmap(
            count_rows, [(source, (index, worker_count)) for index in range(worker_count)], 1
        )
    )


def run_groups_command(snapshot: Path, rank_count: int) -> bytes:
    """Runs `shardmill groups` under mpiexec, start-up included, and returns the catalog."""
    target = DATA_DIRECTORY / "groups.hdf5"
    mpiexec = Path(sys.executable).with_name("mpiexec")
    command = [sys.executable, "-m", "shardmill", "groups", snapshot, "-o", target]
    environment = os.environ | {"SHARDMILL_NUM_THREADS": "1"}
    subprocess.run(
        [mpiexec, "-n", str(rank_count), *command], env=environment, check=True, capture_output=True
    )
    catalog = target.read_bytes()
    target.unlink()
    return catalog


def generate_cases(is_selected: CaseFilter) -> Iterator[Case]:
    if is_selected(name := "2 processes scan 134 MB of LibSVM"):
        source = sm.open_rows(get_text_file("HIGGS.libsvm", generate_higgs_line))
        with multiprocessing.Pool(2, sm.set_num_threads, [1]) as pool:
            run_parallel, run_serial = (
                partial(count_rows_in_parts, pool, source, worker_count) for worker_count in (2, 1)
            )
            yield Case(name, run_parallel, {"1 process": run_serial}, assert_equal)
    if is_selected(name := "2 MPI ranks find the groups of 256^3"):
        run_parallel, run_serial = (
            partial(run_groups_command, _boxes.get_snapshot_path(256, False), rank_count)
            for rank_count in (2, 1)
        )
        yield Case(name, run_parallel, {"1 rank": run_serial}, assert_equal)
