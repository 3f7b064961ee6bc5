"""Processes one small file of each kind with Shardmill, from Python and from the command."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import xgboost
from scipy import sparse

import shardmill as sm
from shardmill.xgboost import FileIter

SNAPSHOT_DIRECTORY = Path(__file__).resolve().parents[1] / "tests/data/particles"
rng = np.random.default_rng(0)


def run_command(arguments: str) -> None:
    print(f"$ shardmill {arguments}", flush=True)
    subprocess.run([sys.executable, "-m", "shardmill", *arguments.split()], check=True)


def print_first_lines(path: str, line_count: int = 2) -> None:
    print(*Path(path).read_text().splitlines()[:line_count], sep="\n")


def demo_rows() -> None:
    """LibSVM rows, in parts and into XGBoost"""
    X = rng.standard_normal((20_000, 30)) * (rng.random((20_000, 30)) < 0.3)
    sm.write_rows("train.libsvm", sparse.csr_array(X.astype("f4")), X[:, 0] + X[:, 1] > 0)
    source = sm.open_rows("train.libsvm")
    for part_index in range(3):
        print(f"part {part_index} of 3:", sm.read_rows(source, part=(part_index, 3)))
    train = xgboost.ExtMemQuantileDMatrix(
        FileIter(source, cache_prefix="cache", batch_bytes=400_000)
    )
    model = xgboost.train({"objective": "binary:logistic"}, train, 20)
    accuracy = np.mean((model.predict(train) > 0.5) == train.get_label())
    print(f"XGBoost, trained from external memory, has {accuracy:.1%} training accuracy")
    run_command("info train.libsvm")


def demo_graph_files() -> None:
    """DGL graph files, without DGL"""
    authors = rng.integers(0, 50, 400)
    papers = np.arange(400) % 200
    edges = {
        ("author", "writes", "paper"): (authors, papers),
        ("paper", "written_by", "author"): (papers, authors),
    }
    years = {"paper": {"year": rng.integers(1990, 2027, 200)}}
    sm.save_graphs("papers.bin", [sm.Graph(edges, node_data=years)])
    graphs, _ = sm.load_graphs("papers.bin")
    print(graphs[0])
    run_command("info papers.bin")


def demo_walks() -> None:
    """Walks along a metapath"""
    graph = sm.load_graphs("papers.bin")[0][0]
    traces, types = sm.random_walk(
        graph, [0, 1], metapath=["writes", "written_by"], length=6, seed=1
    )
    print([graph.ntypes[ntype] for ntype in types], traces, sep="\n")
    run_command("walk papers.bin -o walks.txt --metapath writes,written_by --length 6 --seed 1")
    print_first_lines("walks.txt")


def demo_snapshots() -> None:
    """Particle snapshots, partitioned into domains"""
    for simulator in ("swift", "gadget4"):
        Path(simulator).symlink_to(SNAPSHOT_DIRECTORY / simulator)
        snapshot = sm.open_snapshot(simulator)
        print(snapshot, "\nparticles in 4 domains:", sm.decompose(snapshot, 4).counts)
    run_command("domains swift -n 4")


def demo_matrices() -> None:
    """Rows divided by their sums"""
    X = np.array([[1.0, 0, 3], [2, 2, 4]])
    print(sm.sweep(X, "/", "sum"), repr(sm.sweep(sparse.csr_array(X), "/", "sum")), sep="\n")
    np.savetxt("counts.csv", X, "%g", delimiter=",")
    run_command("sweep counts.csv fractions.csv --op / --aggregate sum")
    print_first_lines("fractions.csv")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        for number, run_demo in enumerate(
            [demo_rows, demo_graph_files, demo_walks, demo_snapshots, demo_matrices], 1
        ):
            print(f"\n== {number}. {run_demo.__doc__}")
            run_demo()
