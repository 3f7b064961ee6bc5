import pickle
from collections import Counter

import numpy as np
import pytest

import shardmill as sm
from graph.graph_checks import (
    assert_matches_distribution,
    create_academic_graph,
    create_homogeneous_graph,
)

METAPATH = ["writes", "cites", "rev_writes"]


def compute_exact_distribution(
    g, start, metapath, prob=None, restart_probs=(0, 0, 0), bias=lambda *_: 1
):
    """Returns the probability of each sequence of edges, padded with -1."""
    distribution = Counter()

    def extend_walk(nodes, edges, probability):
        step = len(edges)
        if step == len(metapath):
            distribution[edges] += probability
            return
        src, dst = g.edges(metapath[step])
        weights = g.edge_data(metapath[step])[prob] if prob else np.ones(len(src))
        out_weights = {
            edge: weights[edge] * bias(nodes, dst[edge])
            for edge in np.flatnonzero(src == nodes[-1])
        }
        total = sum(out_weights.values())
        distribution[edges + (-1,) * (len(metapath) - step)] += probability * (
            restart_probs[step] if total else 1
        )
        for edge, weight in out_weights.items():
            if weight:
                extend_walk(
                    (*nodes, dst[edge]),
                    (*edges, edge),
                    probability * (1 - restart_probs[step]) * weight / total,
                )

    extend_walk((start,), (), 1.0)
    return distribution


@pytest.mark.parametrize("prob", [None, "w"])
@pytest.mark.parametrize("restart", [None, 0.2, [0.1, 0, 0.6]])
def test_random_walk_matches_exact_distribution(prob, restart):
    g = create_academic_graph(np.int32)
    options = {"metapath": METAPATH, "prob": prob, "restart_prob": restart, "seed": 1}
    traces, eids, types = sm.random_walk(g, [3] * 60_000, return_eids=True, **options)
    assert_matches_distribution(
        eids, compute_exact_distribution(g, 3, METAPATH, prob, np.broadcast_to(restart or 0, 3))
    )
    assert types.tolist() == [0, 1, 1, 0] and traces.dtype == eids.dtype == types.dtype == np.int32
    for step, etype in enumerate(METAPATH):
        assert np.array_equal(np.r_[g.edges(etype)[1], -1][eids[:, step]], traces[:, step + 1])
    assert np.array_equal(sm.random_walk(g, [3] * 60_000, **options)[0], traces)


@pytest.mark.parametrize("prob", [None, "w"])
@pytest.mark.parametrize(("p", "q"), [(0.25, 4), (3, 0.3), (2, 1), (1e-9, 2), (1, 1e9)])
def test_node2vec_matches_exact_distribution(p, q, prob):
    g = create_homogeneous_graph(14, 60, seed=3)
    edges = set(zip(*g.edges(), strict=True))

    def compute_bias(nodes, candidate):
        if len(nodes) < 2:
            return 1
        return 1 / p if candidate == nodes[-2] else 1 if (candidate, nodes[-2]) in edges else 1 / q

    traces, eids = sm.node2vec_random_walk(g, [2] * 40_000, p, q, 3, prob, True, seed=2)
    assert_matches_distribution(
        eids, compute_exact_distribution(g, 2, ["_E"] * 3, prob, bias=compute_bias)
    )
    assert np.array_equal(np.r_[g.edges()[1], -1][eids], traces[:, 1:])


@pytest.mark.parametrize(
    "walk",
    [
        lambda nodes, **options: sm.random_walk(
            create_homogeneous_graph(), nodes, length=30, prob="w", restart_prob=0.1, **options
        )[0],
        lambda nodes, **options: sm.node2vec_random_walk(
            create_homogeneous_graph(), nodes, 0.5, 2, 30, **options
        ),
        lambda nodes, **options: sm.metapath_random_walk(
            create_academic_graph(), METAPATH, nodes, 3, **options
        )[0],
    ],
)
def test_walks_are_independent_of_threads_and_parts(walk, set_threads):
    nodes = np.arange(5000) % 30
    set_threads(1)
    expected = walk(nodes, seed=5)
    set_threads(3)
    assert np.array_equal(walk(nodes, seed=5), expected)
    assert np.array_equal(
        np.concatenate([walk(nodes, seed=5, part=(k, 7)) for k in range(7)]), expected
    )
    assert not np.array_equal(walk(nodes), walk(nodes))


def test_packed_and_ragged_walks_match_padded_traces():
    g = create_academic_graph()
    nodes = [0, 39, 4]
    traces, types = sm.random_walk(g, np.repeat(nodes, 2), metapath=METAPATH[:2], seed=1)
    assert traces[2].tolist() == [39, -1, -1]
    ids, node_types, lengths, offsets = sm.pack_traces(traces, types)
    assert np.array_equal(ids, traces[traces >= 0])
    assert np.array_equal(node_types, np.broadcast_to(types, traces.shape)[traces >= 0])
    assert np.array_equal(offsets, np.cumsum(lengths) - lengths)
    vertices, steps, counts = sm.metapath_random_walk(g, ["author", "paper"], nodes, 2, seed=1)
    assert vertices.tolist() == traces[[0, 1, 4, 5], 1].tolist()
    assert (steps.tolist(), counts.tolist()) == ([1, 1, 0, 0, 1, 1], [2, 2, 2])
    assert sm.random_walk(g, [], metapath=METAPATH, length=7)[0].shape == (0, 8)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"nodes": [0, 40]}, r'"author" node 40 at index 1'),
        ({"nodes": [-1]}, "node -1"),
        ({"prob": "weight"}, 'unknown edge feature "weight"'),
        ({"metapath": ["writes", "writes"]}, "is not connected: step 1"),
        ({"metapath": ["writes"], "length": 2}, "cannot be repeated"),
        ({"metapath": ["paper", "paper"]}, "ambiguous"),
        ({"metapath": ["reads"]}, 'unknown relation "reads"'),
        ({"metapath": None, "length": 2}, "metapath is required"),
        ({"restart_prob": 1.0}, "below 1"),
        ({"restart_prob": [0.5]}, "each of 3 steps"),
        ({"seed": -1}, "seed"),
    ],
)
def test_random_walk_invalid_argument_is_named_in_error(options, message):
    with pytest.raises(ValueError, match=message):
        sm.random_walk(create_academic_graph(), **{"nodes": [0], "metapath": METAPATH, **options})


def test_walks_larger_than_memory_raise_memory_error():
    with pytest.raises(MemoryError):
        sm.metapath_random_walk(create_academic_graph(), METAPATH, [0], 10**12)
    with pytest.raises(MemoryError):
        sm.random_walk(create_homogeneous_graph(), [0], length=10**13)


def test_weights_are_validated_frozen_and_replaceable():
    assigned = np.array([1.0, 0, 0])
    g = sm.Graph(([0, 0, 1], [1, 2, 0]), edge_data={"w": assigned})
    returned = g.edge_data()["w"]

    def sample_walks():
        return set(map(tuple, sm.random_walk(g, [0] * 50, length=2, prob="w")[0].tolist()))

    assert sample_walks() == {(0, 1, -1)}
    for array in (assigned, returned, g.edge_data()["w"]):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0
    assert g.edge_data()["w"].tolist() == [1, 0, 0] and sample_walks() == {(0, 1, -1)}
    g.edge_data()["w"] = np.array([0, 1e308, 1])
    assert sample_walks() == {(0, 2, -1)}
    for invalid_weight in (-1, np.inf, np.nan):
        g.edge_data()["w"] = [1, 1, invalid_weight]
        with pytest.raises(sm.DataError, match=r'"w" of relation .* edge 2'):
            sample_walks()


def test_sampling_derived_graph_freezes_source_weight_array():
    table = np.ones((2, 3))
    unused = np.ones(3)
    edges = {("a", "to", "b"): ([0, 0, 1], [1, 2, 0])}
    g = sm.Graph(edges, edge_data={"w": table[0], "unused": unused}).add_reverse()
    sm.sample_neighbors(g, {"a": [0]}, 1, prob="w")
    with pytest.raises(ValueError, match="read-only"):
        table[0, 0] = 0
    assert unused.flags.writeable


def test_uniform_walk_index_stays_within_size_bound():
    g = create_homogeneous_graph(1000, 20_000)
    sm.random_walk(g, [0], length=1)
    assert 0 < g.index_bytes <= 5 * 20_000 + 8 * 1000


def test_walk_stream_is_independent_of_batch_size_and_parts():
    g = create_academic_graph()
    options = {"metapath": METAPATH, "length": 6, "seed": 9}
    expected = sm.random_walk(g, np.tile(np.arange(40), 5), **options)[0]
    stream = sm.WalkStream(g, walks_per_node=5, **options)
    assert np.array_equal(np.vstack(list(stream.batches(7))), expected)
    names = [g.ntypes[ntype] for ntype in stream.types]
    tokens = [
        [f"{ntype}:{n}" for ntype, n in zip(names, walk, strict=True) if n >= 0]
        for walk in expected
    ]
    assert list(stream) == list(stream) == list(pickle.loads(pickle.dumps(stream))) == tokens
    shuffled = sm.WalkStream(g, walks_per_node=5, shuffle=True, **options)
    assert list(shuffled) != tokens and sorted(shuffled) == sorted(tokens)
    assert [walk for k in range(3) for walk in shuffled.select(part=(k, 3))] == list(shuffled)
    assert sorted(shuffled.select(epoch=1)) != sorted(tokens)


def test_positive_windows_contain_only_visited_nodes():
    g = sm.Graph(
        {("b", "r", "a"): ([0, 1], [0, 1]), ("a", "s", "b"): ([0], [1])}, num_nodes={"b": 3}
    )
    stream = sm.WalkStream(g, metapath=["r", "s"], length=4, walks_per_node=3000, seed=1)
    positive, negative = next(stream.windows(3, batch_size=3, num_negative_samples=2))
    assert positive.tolist() == [[2, 0, 3], [0, 3, 1], [3, 1, 1], [3, 1, 1]]
    assert negative.shape == (18, 3) and negative[::3, 0].tolist() == [2, 2, 3, 3, 4, 4]
    negatives_by_batch_size = [
        np.vstack([neg for _, neg in stream.windows(3, batch_size=n)]) for n in (77, 9000)
    ]
    assert np.array_equal(*negatives_by_batch_size)
    assert_matches_distribution(
        negatives_by_batch_size[0][::3, 1:], {(a, b): 1 for a in (0, 1) for b in (2, 3, 4)}
    )


@pytest.mark.parametrize(
    "failing_call",
    [
        lambda g: sm.random_walk(g, [9], length=1, prob="w"),
        lambda g: sm.WalkStream(g, [9], length=1, prob="w"),
    ],
)
def test_failed_call_still_freezes_weights(failing_call):
    g = sm.Graph(([0, 0], [1, 2]), edge_data={"w": [1.0, 0.0]})
    weights = g.edge_data()["w"]
    with pytest.raises(ValueError, match="out of range"):
        failing_call(g)
    with pytest.raises(ValueError, match="read-only"):
        weights[:] = [0, 1]


def test_save_npy_rejects_original_id_equal_to_padding(tmp_path):
    stream = sm.WalkStream(sm.Graph(([0], [1]), node_data={"original_id": [5, -1]}), length=1)
    with pytest.raises(ValueError, match="original id -1"):
        stream.save(tmp_path / "walks.npy")
    stream.save(tmp_path / "walks.txt")
    assert (tmp_path / "walks.txt").read_text() == "5 -1\n-1\n"
