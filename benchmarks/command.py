"""The command, including start-up, compared with the same job in a new Python process.

The Rust binary at SHARDMILL_BINARY is also timed, to show the overhead of the wheel's Python.
"""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from . import _boxes, graph_inputs
from .harness import DATA_DIRECTORY, Case, CaseFilter, make_directory_cleaner
from .rows import generate_higgs_line, get_text_file, make_csv_line_generator

OUTPUT_DIRECTORY = DATA_DIRECTORY / "written"


def run_process(*argv: Any) -> None:
    subprocess.run(argv, cwd=OUTPUT_DIRECTORY, check=True, capture_output=True)


def get_edge_list(prefix: str) -> Path:
    def generate_edge_line(rng: np.random.Generator, _: int) -> str:
        return f"{prefix}{rng.integers(10**6)},{prefix}{rng.integers(10**6)}"

    return get_text_file(f"edges-{prefix}.csv", generate_edge_line, 64 << 20)


INPUT_FACTORIES: dict[str, Callable[[], Path]] = {
    "small": partial(get_text_file, "small.libsvm", generate_higgs_line, 10_000),
    "libsvm": partial(get_text_file, "HIGGS.libsvm", generate_higgs_line),
    "csv": partial(get_text_file, "6g.csv", make_csv_line_generator("%.6g")),
    "edges": partial(get_edge_list, ""),
    "names": partial(get_edge_list, "user"),
    "graph": partial(graph_inputs.generate_social_graph, 1_000_000, 10_000_000),
    "snapshot": partial(_boxes.get_snapshot_path, 128, False),
}


READ_CSV = "import polars as pl, numpy as np; t = pl.read_csv(path, has_header=False); "
LOAD_GRAPH = "import shardmill as sm; g = sm.load_graphs(path)[0][0]; "
#: Maps each case name to (input name, command arguments, peer name, peer program).
JOBS = {
    "info, 10 KB": ("small", "info", "NumPy's import", "import numpy"),
    "info, 134 MB of LibSVM": (
        "libsvm",
        "info",
        "XGBoost",
        "import xgboost; xgboost.DMatrix(path + '?format=libsvm')",
    ),
    "convert CSV to .npy": (
        "csv",
        "convert X.npy",
        "polars",
        READ_CSV + "np.save('X', t.to_numpy())",
    ),
    "convert CSV to TSV": (
        "csv",
        "convert a.tsv",
        "polars",
        READ_CSV + "t.write_csv('a', separator='\t')",
    ),
    "sweep CSV": (
        "csv",
        "sweep a.csv --op / --aggregate sum",
        "polars",
        READ_CSV + "(t / t.sum_horizontal()).write_csv('a')",
    ),
    "convert an edge list": (
        "edges",
        "convert g.dgl",
        "polars",
        READ_CSV + "np.save('g', t.to_numpy())",
    ),
    "convert an edge list of names": (
        "names",
        "convert g.dgl --no-header",
        "polars",
        READ_CSV + "np.save('g', t.cast(pl.Categorical).select(pl.all().to_physical()).to_numpy())",
    ),
    "convert a graph to an edge list": (
        "graph",
        "convert g.csv",
        "polars",
        LOAD_GRAPH + "import polars; polars.DataFrame(list(g.edges())).write_csv('g')",
    ),
    "walk to text": (
        "graph",
        "walk -o w.txt --length 20",
        "Python API",
        LOAD_GRAPH + "sm.WalkStream(g, length=20).save('w.txt')",
    ),
    "domains": (
        "snapshot",
        "domains -n 64",
        "Python API",
        "import shardmill as sm; sm.decompose(path, 64)",
    ),
    "groups": (
        "snapshot",
        "groups -o g.hdf5",
        "Python API",
        "import shardmill as sm; sm.find_groups(path).save('g.hdf5')",
    ),
    "neighbors": (
        "snapshot",
        "neighbors -o g.dgl -k 4",
        "Python API",
        "import shardmill as sm; s = sm.open_snapshot(path); "
        "x = s.read(1, 'position')['position']; "
        "g = sm.knn_graph(x, 4, box=s.period); g.node_data()['x'] = x; sm.save_graphs('g.dgl', g)",
    ),
}


def assert_outputs_nonempty(*_: Any) -> None:
    """Asserts that no output file is empty. `run_process` checks the exit status."""
    assert all(path.stat().st_size for path in OUTPUT_DIRECTORY.iterdir())


def generate_cases(is_selected: CaseFilter) -> Iterator[Case]:
    run_python = partial(run_process, sys.executable, "-c")
    command = Path(sys.executable).with_name("shardmill")
    for statement in ("import shardmill", "from shardmill import *"):
        if is_selected(statement):
            peers = {"import numpy": partial(run_python, "import numpy")}
            lower_bounds = {"Python start-up": partial(run_python, "pass")}
            yield Case(
                statement,
                partial(run_python, statement),
                peers,
                assert_outputs_nonempty,
                call_count=5,
                prepare=make_directory_cleaner(OUTPUT_DIRECTORY),
                lower_bounds=lower_bounds,
            )
    for name, (input_name, arguments, peer, program) in JOBS.items():
        if is_selected(name):
            path = INPUT_FACTORIES[input_name]()
            subcommand, *options = arguments.split()
            yield Case(
                name,
                partial(run_process, command, subcommand, path, *options),
                {peer: partial(run_python, f"path = {str(path)!r}; {program}")},
                assert_outputs_nonempty,
                prepare=make_directory_cleaner(OUTPUT_DIRECTORY),
                lower_bounds={
                    "Rust binary": partial(
                        run_process, os.environ["SHARDMILL_BINARY"], subcommand, path, *options
                    )
                },
            )
