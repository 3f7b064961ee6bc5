"""Oversized requests under `ulimit -v`: each raises an exception, and the interpreter survives."""

import gzip
import os
import resource
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

import shardmill as sm

SNAPSHOT_PATH = Path(__file__).parents[1] / "data/particles/swift"


def write_text_file(name, text):
    Path(name).write_text(text)
    return name


def write_matrix_market(sizes, entry):
    return write_text_file(
        "X.mtx", f"%%MatrixMarket matrix coordinate real general\n{sizes}\n{entry}\n"
    )


def write_huge_line(name, prefix):
    """Writes 8 MB of gzip data that decompress to one line of 8 GB."""
    Path(name).write_bytes(gzip.compress(prefix) + gzip.compress(b"1" * (8 << 20)) * 1000)
    return name


def make_ring_graph():
    return sm.Graph(([0, 1, 2], [1, 2, 0]))


def make_points():
    return np.random.default_rng(0).random((300_000, 3))


def make_wide_matrix(column_count=2**40):
    return sp.csr_array(([1.0], [5], [0, 1, 1]), (2, column_count))


REQUESTS = {
    "a row index of 2^60": lambda: sm.read_matrix(
        write_matrix_market(f"{2**60} 1 1", f"{2**60} 1 1")
    ),
    "2^39 rows": lambda: sm.read_matrix(write_matrix_market(f"{2**39} 1 1", "1 1 1")),
    "a matrix of 2^63 columns": lambda: sm.read_matrix(
        write_matrix_market(f"1 {2**63} 1", "1 1 1")
    ),
    "a LibSVM line": lambda: sm.read_rows(write_huge_line("a.txt.gz", b"1 1:1\n1 2:")),
    "a CSV line": lambda: sm.read_rows(write_huge_line("a.csv.gz", b"1,")),
    "10^12 walks": lambda: sm.metapath_random_walk(make_ring_graph(), ["_E"], [0], 10**12),
    "10^12 steps": lambda: sm.random_walk(make_ring_graph(), [0], length=10**12),
    "10^12 steps in total": lambda: sm.random_walk(
        make_ring_graph(), np.zeros(10**6, int), length=10**6
    ),
    "10^12 node2vec steps": lambda: sm.node2vec_random_walk(make_ring_graph(), [0], 2, 2, 10**12),
    "a batch of 10^12 walks": lambda: next(
        sm.WalkStream(make_ring_graph(), length=9, walks_per_node=10**12).batches(10**12)
    ),
    "10^12 neighbors": lambda: sm.sample_neighbors(make_ring_graph(), [0], 10**12, replace=True),
    "10^12 PinSAGE walks": lambda: sm.RandomWalkNeighborSampler(
        make_ring_graph(), 2, 0.5, 10**12, 3
    )([0]),
    "2^60 nodes": lambda: sm.random_walk(sm.Graph(([0], [2**60])), [0], length=2),
    "a radius that covers all pairs": lambda: sm.radius_graph(make_points(), 2.0),
    "k = n - 1 neighbors": lambda: sm.knn_graph(make_points(), 299_999),
    "10^12 domains": lambda: sm.decompose(SNAPSHOT_PATH, 10**12),
    "a dense result": lambda: sm.sweep(make_wide_matrix(), "-", "mean"),
    "2^40 column sums": lambda: sm.aggregate(make_wide_matrix(), "sum", axis=0),
    "30M column sums": lambda: sm.aggregate(make_wide_matrix(30_000_000), "sum", axis=0),
    "2^40 columns of CSV": lambda: sm.write_matrix("X.csv", make_wide_matrix()),
    "2^40 columns of npy": lambda: sm.write_matrix("X.npy", make_wide_matrix()),
    "2^40 columns of blocks": lambda: sm.write_matrix("X.bin", make_wide_matrix()),
    "10^12 threads": lambda: sm.set_num_threads(10**12),
}


def get_resource_limits():
    """Allows 1 GiB of address space above the current usage, 60 s of CPU time and 256 MiB files."""
    used_bytes = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    return {"RLIMIT_AS": used_bytes + (1 << 30), "RLIMIT_CPU": 60, "RLIMIT_FSIZE": 1 << 28}


@pytest.mark.parametrize("name", REQUESTS)
def test_oversized_request_is_rejected(name, assert_subprocess_succeeds, tmp_path):
    def run_request():
        os.chdir(tmp_path)
        sm.set_num_threads(2)
        with pytest.raises((MemoryError, ValueError), match=r"limit|at most|\b1 to"):
            REQUESTS[name]()
        assert sm.sweep([[1.0, 3.0]], "/", "sum").tolist() == [[0.25, 0.75]]

    assert_subprocess_succeeds(run_request, **get_resource_limits())


def test_large_dimensions_with_small_data_succeed(assert_subprocess_succeeds, tmp_path):
    def run_requests():
        os.chdir(tmp_path)
        sm.set_num_threads(2)
        assert sm.read_rows(write_text_file("a.txt", f"1 {2**60}:1\n")).X.shape == (1, 2**60 + 1)
        assert sm.sweep(make_wide_matrix(2**60), "/", "sum").nnz == 1
        assert not sm.friends_of_friends(make_points(), 2.0).any()
        assert (
            len(next(sm.WalkStream(make_ring_graph(), length=9, walks_per_node=10**12).batches(8)))
            == 8
        )

    assert_subprocess_succeeds(run_requests, **get_resource_limits())
