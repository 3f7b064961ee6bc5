import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import cKDTree

import shardmill as sm
from particles.factories import compute_reference_labels, make_positions


@pytest.fixture(params=[(np.float32, 10.0), (np.float64, None), (np.float64, [10.0, 3.0, 7.0])])
def point_cloud(request):
    dtype, box = request.param
    return make_positions(40_000, box or 10.0, dtype=dtype, cluster_count=200), box


def test_friends_of_friends_equals_scipy(point_cloud, set_threads):
    points, box = point_cloud
    expected = compute_reference_labels(points, 0.06, box)
    for thread_count in (1, 3):
        set_threads(thread_count)
        assert_array_equal(sm.friends_of_friends(points, 0.06, box=box), expected)


def test_knn_graph_equals_scipy(point_cloud):
    points = np.unique(point_cloud[0], axis=0)
    box = point_cloud[1]
    graph = sm.knn_graph(points, 7, box=box)
    distances, neighbors = cKDTree(points, boxsize=box).query(points, 8)
    assert_array_equal(graph.edges(), [neighbors[:, 1:].ravel(), np.arange(len(points)).repeat(7)])
    assert graph.edge_data()["distance"].dtype == points.dtype
    assert_allclose(graph.edge_data()["distance"], distances[:, 1:].ravel(), rtol=1e-7)


@pytest.mark.parametrize("k", [128, 129, 400, 999])
def test_knn_graph_with_large_k_breaks_ties_by_index(k):
    points = np.random.default_rng(0).integers(12, size=(1000, 3))
    differences = abs(points[:, None] - points)
    squared_distances = (np.minimum(differences, 12 - differences) ** 2).sum(2) + 1000 * np.eye(
        1000
    )
    expected = np.argsort(squared_distances, kind="stable")[:, :k]
    assert_array_equal(sm.knn_graph(points, k, box=12).edges()[0], expected.ravel())


def test_radius_graph_equals_scipy(point_cloud, set_threads):
    points, box = point_cloud
    graph = sm.radius_graph(points, 0.03, box=box)
    tree = cKDTree(points, boxsize=box)
    pairs = tree.sparse_distance_matrix(tree, 0.03, output_type="ndarray")
    pairs = pairs[pairs["i"] != pairs["j"]]
    pairs = pairs[np.lexsort([pairs["j"], pairs["i"]])]
    order = np.lexsort(graph.edges())
    assert_array_equal(np.array(graph.edges())[:, order], [pairs["j"], pairs["i"]])
    assert_allclose(graph.edge_data()["distance"][order], pairs["v"], rtol=1e-7)
    set_threads(1)
    assert_array_equal(sm.radius_graph(points, 0.03, box=box).edges(), graph.edges())


def test_pair_at_exactly_linking_length_is_linked():
    points = [[0, 0, 0], [3, 4, 12], [97, 96, 88]]
    assert sm.friends_of_friends(points, 13, box=100).tolist() == [0, 0, 0]
    assert sm.friends_of_friends(points, 13).tolist() == [0, 0, 1]
    assert sm.friends_of_friends(points, np.nextafter(13, 0), box=100).tolist() == [0, 1, 2]


@pytest.mark.parametrize("spread", [0, 1e-6, 0.3])
def test_dense_clusters_take_subquadratic_time(spread):
    # 10^11 pairs would take minutes.
    points = np.random.default_rng(0).random((500_000, 3)) * spread
    points[::2, 0] += 1 + 1e-9 + spread
    points[-1] = 1e9
    assert np.bincount(sm.friends_of_friends(points, 1.0)).tolist() == [250_000, 249_999, 1]
    sources = sm.knn_graph(points, 2).edges()[0]
    assert spread or sources[[0, 1, 2, 3, 200, 201]].tolist() == [2, 4, 3, 5, 0, 2]


@pytest.mark.parametrize("point_count", [0, 1, 3])
def test_searches_accept_zero_to_three_points(point_count):
    points = np.arange(3 * point_count).reshape(point_count, 3)
    assert sm.friends_of_friends(points, 1).tolist() == list(range(point_count))
    for graph in (sm.knn_graph(points, 5), sm.radius_graph(points, 100)):
        assert (graph.num_nodes(), graph.num_edges()) == (
            point_count,
            point_count * (point_count - 1),
        )


def test_invalid_or_oversized_searches_are_rejected():
    points = make_positions(1_000_000, cluster_count=1)
    for call in (lambda: sm.radius_graph(points, 100), lambda: sm.knn_graph(points, 10**9)):
        with pytest.raises(MemoryError):
            call()
    points[123_456, 2] = np.inf
    with pytest.raises(sm.DataError, match="position 123456"):
        sm.friends_of_friends(points, 1)
    for call in [
        lambda: sm.friends_of_friends(points[:5, :2], 1),
        lambda: sm.friends_of_friends(points[:5], -1),
        lambda: sm.radius_graph(points[:5], 1, box=-1),
        lambda: sm.knn_graph(points[:5], 0),
    ]:
        with pytest.raises(ValueError):
            call()


def test_neighbors_command_writes_particle_and_group_graphs(run_command, test_data, tmp_path):
    snap = sm.open_snapshot(test_data / "particles/gadget4")
    output = tmp_path / "graph.bin"
    result = run_command("neighbors", snap.files[0], "-o", output, "--radius", 0.166679, "--json")
    assert json.loads(result.stdout)["edges"] == 2 * 23047
    (graph,), _ = sm.load_graphs(output)
    for name, values in snap.read(1).items():
        assert_array_equal(graph.node_data()[name], values)

    run_command("neighbors", snap.files[0], "-o", output, "--groups", "-k", 3, "--min-size", 32)
    (graph,), _ = sm.load_graphs(output)
    groups = sm.find_groups(snap, min_size=32)
    assert_array_equal(graph.node_data()["mass"], groups.masses)
    assert_array_equal(graph.edges(), sm.knn_graph(groups.centres, 3, box=snap.box).edges())
    for options in [(), ("-k", 3, "--radius", 1), ("-k", 3, "--min-size", 5)]:
        run_command("neighbors", snap.files[0], "-o", output, *options, status=2)
