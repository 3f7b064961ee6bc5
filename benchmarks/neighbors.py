"""Friends-of-friends compared with kdcount, and neighbor graphs compared with SciPy."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import cKDTree

import shardmill as sm

from . import _boxes
from .harness import Case, CaseFilter

LINKING_LENGTH = 0.2
NEIGHBOR_COUNT = 16
#: About 30 neighbors per point on average, though most points have none and a few have thousands.
RADIUS = 0.1


def run_kdcount_fof(points: np.ndarray, side: int) -> np.ndarray:
    from kdcount import cluster

    return cluster.fof(cluster.dataset(points, boxsize=side), LINKING_LENGTH, np=0).labels


def assert_same_partition(actual: np.ndarray, expected: np.ndarray) -> None:
    label_map = np.zeros(actual.max() + 1, np.int64)
    label_map[actual] = expected
    assert_array_equal(label_map[actual], expected)
    assert len(np.unique(label_map)) == len(label_map)


def assert_same_sizes(groups: sm.Groups, labels: np.ndarray) -> None:
    sizes = np.sort(np.bincount(labels))[::-1]
    assert_array_equal(groups.sizes, sizes[sizes >= 20])


def query_scipy_nearest(points: np.ndarray, side: int) -> np.ndarray:
    tree = cKDTree(points, boxsize=side, balanced_tree=False)
    return tree.query(points, NEIGHBOR_COUNT + 1, workers=sm.num_threads())[0][:, 1:]


def assert_same_distances(graph: sm.Graph, distances: np.ndarray) -> None:
    assert_allclose(graph.edge_data()["distance"].reshape(-1, NEIGHBOR_COUNT), distances, rtol=1e-6)


def query_scipy_ball(points: np.ndarray, side: int) -> Any:
    tree = cKDTree(points, boxsize=side, balanced_tree=False)
    return tree.query_ball_point(points, RADIUS, workers=sm.num_threads(), return_sorted=False)


def query_scipy_pairs(points: np.ndarray, side: int) -> np.ndarray:
    """Each pair once, without its distance, on one thread: SciPy's fastest method."""
    tree = cKDTree(points, boxsize=side, balanced_tree=False)
    return tree.query_pairs(RADIUS, output_type="ndarray")


def assert_same_degrees(graph: sm.Graph, expected: np.ndarray) -> None:
    degrees = np.bincount(graph.edges()[1], minlength=graph.num_nodes())
    if expected.dtype == object:
        assert_array_equal(degrees + 1, [len(neighbors) for neighbors in expected])
    else:
        assert_array_equal(degrees, np.bincount(expected.ravel(), minlength=len(degrees)))


def generate_cases(is_selected: CaseFilter) -> Iterator[Case]:
    for side in (128, 256):
        work = (side**3 / 1e6, "M particles")
        for dtype in ("float32", "float64"):
            if is_selected(name := f"friends {side}^3 {dtype}") and (side, dtype) != (
                256,
                "float64",
            ):
                points = _boxes.load_positions(side)
                # kdcount computes distances in the input's precision.
                peers = {"kdcount": partial(run_kdcount_fof, points.astype(np.float64), side)}
                run_shardmill = partial(
                    sm.friends_of_friends, points.astype(dtype), LINKING_LENGTH, box=side
                )
                yield Case(name, run_shardmill, peers, assert_same_partition, work)

    side = 128
    work = (128**3 / 1e6, "M particles")
    points = _boxes.load_positions(side)
    if is_selected(name := "catalog from a file, 128^3"):
        peers = {"kdcount, labels only": partial(run_kdcount_fof, points.astype(np.float64), side)}
        run_shardmill = partial(
            sm.find_groups, _boxes.get_snapshot_path(side, False), linking_length=LINKING_LENGTH
        )
        yield Case(name, run_shardmill, peers, assert_same_sizes, work)
    if is_selected(name := f"{NEIGHBOR_COUNT} nearest, 128^3"):
        peers = {"cKDTree.query": partial(query_scipy_nearest, points, side)}
        yield Case(
            name,
            partial(sm.knn_graph, points, NEIGHBOR_COUNT, box=side),
            peers,
            assert_same_distances,
            work,
        )
    if is_selected(name := "radius graph, 128^3"):
        peers = {
            "cKDTree.query_ball_point": partial(query_scipy_ball, points, side),
            "cKDTree.query_pairs": partial(query_scipy_pairs, points, side),
        }
        run_shardmill = partial(sm.radius_graph, points, RADIUS, box=side)
        yield Case(name, run_shardmill, peers, assert_same_degrees, work)
