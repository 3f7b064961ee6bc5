"""Child processes that are not forked map a graph instead of copying it."""

import multiprocessing
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import shardmill as sm
from graph.graph_checks import create_homogeneous_graph


def get_anonymous_bytes():
    return int(Path("/proc/self/status").read_text().split("RssAnon:")[1].split()[0]) << 10


def sample_graph(g):
    sample = sm.sample_neighbors(g, range(50), 3, prob="count", seed=1)
    walks = sm.node2vec_random_walk(g, range(50), 2, 0.5, 4, prob="w", seed=1)
    feature_sum = g.node_data()["x"].sum()
    return sample.edge_data()[sm.EID].tolist(), walks.tolist(), feature_sum, repr(g)


def report_from_child(g, stream, results):
    index_bytes = g and g.index_bytes
    sample = g and (sample_graph(g), list(stream))
    if g:
        g.node_data()["x"][0] = 9  # Must stay private to this process.
    mappings = Path("/proc/self/maps").read_text().splitlines()
    inodes = {line.split()[4] for line in mappings if "shardmill (deleted)" in line}
    results.send((get_anonymous_bytes(), inodes, index_bytes, sample))


def run_child(start_method, g=None, stream=None):
    context = multiprocessing.get_context(start_method)
    receiver, sender = context.Pipe()
    child = context.Process(target=report_from_child, args=(g, stream, sender))
    child.start()
    sender.close()
    result = receiver.recv()
    child.join()
    return result


@pytest.mark.parametrize("start_method", ["forkserver", "spawn"])
def test_child_processes_share_edges_indexes_and_features(start_method, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])  # Children import this module.
    g = create_homogeneous_graph(200_000, 1_000_000)
    g.edge_data()["count"] = np.arange(g.num_edges()) % 3
    g.node_data()["half"] = np.ones((g.num_nodes(), 32), ml_dtypes.bfloat16)
    stream = sm.WalkStream(g, range(5), length=3, prob="w", seed=1)
    expected = sample_graph(g), list(stream)
    assert g.index_bytes > 50e6
    baseline_bytes = run_child(start_method)[0]
    first, second = (run_child(start_method, g, stream) for _ in range(2))
    assert first[0] - baseline_bytes < 8e6
    assert first[1:] == second[1:] and first[2:] == (g.index_bytes, expected)
    g.node_data()["x"][:] = 0
    assert run_child(start_method, g, stream)[3][0][2] == 0
