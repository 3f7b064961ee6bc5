"""Graph factories and assertions shared by the graph tests."""

import numpy as np
from scipy.stats import chisquare

import shardmill as sm

WRITES = ("author", "writes", "paper")
CITES = ("paper", "cites", "paper")


def create_academic_graph(dtype=np.int64):
    """Authors 38 and 39 have no edges, and about a quarter of the weights are zero."""
    rng = np.random.default_rng(0)
    node_counts = {WRITES: (38, 30), CITES: (30, 30)}
    g = sm.Graph(
        {
            etype: [rng.integers(count, size=200).astype(dtype) for count in counts]
            for etype, counts in node_counts.items()
        },
        num_nodes={"author": 40, "paper": 30},
        node_data={"paper": {"x": rng.random((30, 3), np.float32)}},
        edge_data={etype: {"w": rng.integers(4, size=200).astype(float)} for etype in node_counts},
    )
    return g.add_reverse()


def create_homogeneous_graph(node_count=30, edge_count=200, seed=0):
    rng = np.random.default_rng(seed)
    return sm.Graph(
        rng.integers(node_count, size=(2, edge_count)),
        num_nodes=node_count,
        node_data={"x": rng.random((node_count, 4), np.float32)},
        edge_data={"w": rng.integers(4, size=edge_count).astype(float)},
    )


def assert_same_arrays(actual, expected):
    assert sorted(actual) == sorted(expected)
    for name, array in expected.items():
        assert (actual[name].dtype, actual[name].shape) == (array.dtype, array.shape), name
        assert actual[name].tobytes() == array.tobytes(), name


def assert_same_graph(actual, expected):
    assert (actual.ntypes, actual.canonical_etypes) == (expected.ntypes, expected.canonical_etypes)
    assert actual.idtype == expected.idtype
    for ntype in expected.ntypes:
        assert actual.num_nodes(ntype) == expected.num_nodes(ntype)
        assert_same_arrays(actual.node_data(ntype), expected.node_data(ntype))
    for etype in expected.canonical_etypes:
        assert np.array_equal(actual.edges(etype), expected.edges(etype))
        assert_same_arrays(actual.edge_data(etype), expected.edge_data(etype))


def assert_matches_distribution(draws, distribution):
    """A chi-square test of rows of `draws` against `distribution`, which maps tuples to weights."""
    outcomes, counts = np.unique(np.reshape(draws, (len(draws), -1)), axis=0, return_counts=True)
    actual = dict(zip(map(tuple, outcomes.tolist()), counts, strict=True))
    distribution = {outcome: weight for outcome, weight in distribution.items() if weight > 0}
    assert set(actual) <= set(distribution)
    expected = np.array(list(distribution.values())) * len(draws) / sum(distribution.values())
    observed = np.array([actual.get(outcome, 0) for outcome in distribution])
    if (rare := expected < 5).any():
        # The test needs expected counts >= 5, so pool rare outcomes with the most frequent one.
        rare[expected.argmax()] = True
        observed, expected = (np.r_[x[~rare], x[rare].sum()] for x in (observed, expected))
    assert len(expected) > 1 and chisquare(observed, expected).pvalue > 1e-4
