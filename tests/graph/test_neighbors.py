import pickle
from collections import Counter
from itertools import permutations, product

import numpy as np
import pytest

import shardmill as sm
from graph.graph_checks import (
    WRITES,
    assert_matches_distribution,
    create_academic_graph,
    create_homogeneous_graph,
)


def create_star_graph(weights):
    leaves = np.arange(1, len(weights) + 1)
    return sm.Graph((leaves, 0 * leaves), edge_data={"w": weights})


@pytest.mark.parametrize(
    "weights", [None, [1, 0, 2, 3, 4], [1e9, 0, 2, 3, 4], [True] * 4 + [False]]
)
@pytest.mark.parametrize("replace", [False, True])
def test_sample_neighbors_matches_exact_distribution(weights, replace):
    prob = weights and "w"
    weights = weights or [1] * 5
    sample = sm.sample_neighbors(
        create_star_graph(weights), [0] * 30_000, 3, "in", prob, replace, seed=1
    )
    distribution = Counter()
    for edges in product(range(5), repeat=3) if replace else permutations(range(5), 3):
        removed_weights = [
            0 if replace else sum(weights[edge] for edge in edges[:n]) for n in range(3)
        ]
        probabilities = [
            weights[edge] / (sum(weights) - removed)
            for edge, removed in zip(edges, removed_weights, strict=True)
        ]
        distribution[tuple(sorted(edges))] += np.prod(probabilities)
    draws = np.sort(sample.edge_data()[sm.EID].reshape(-1, 3))
    if replace and max(weights) == 1e9:
        assert not draws.any()
    else:
        assert_matches_distribution(draws, distribution)


@pytest.mark.parametrize("weights", [None, [5, 1, 0, 9, 2, 3, 0], [1e12, 1, 0, 1e12, 2, 3, 0]])
@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("edge_dir", ["in", "out"])
def test_sample_neighbors_excludes_edges_before_sampling(weights, replace, edge_dir):
    prob = weights and "w"
    weights = weights or [1] * 7
    # The edges of hub 0 precede those of the sampled hub 1, whose ids are 7 to 13.
    hubs = np.repeat([0, 1], 7)
    leaves = np.arange(2, 16)
    edges = (leaves, hubs) if edge_dir == "in" else (hubs, leaves)
    g = sm.Graph(edges, edge_data={"w": weights * 2})
    options = {"exclude_edges": [13, 7, 2, 10, 7]}
    sample = sm.sample_neighbors(g, [1] * 20_000, 2, edge_dir, prob, replace, seed=1, **options)
    allowed = [1, 2, 4, 5]
    distribution = Counter()
    total = sum(weights[edge] for edge in allowed)
    for a, b in product(allowed, repeat=2) if replace else permutations(allowed, 2):
        remaining = total if replace else total - weights[a]
        distribution[min(a, b), max(a, b)] += weights[a] * weights[b] / remaining
    assert_matches_distribution(
        np.sort(sample.edge_data()[sm.EID].reshape(20_000, 2)) - 7, distribution
    )
    all_allowed = sm.sample_neighbors(g, [1], -1, edge_dir, prob, replace, **options)
    assert all_allowed.edge_data()[sm.EID].tolist() == [
        7 + edge for edge in allowed if weights[edge]
    ]
    all_excluded = sm.sample_neighbors(g, [1], 2, edge_dir, prob, replace, exclude_edges=range(14))
    assert all_excluded.num_edges() == 0


def test_sample_neighbors_applies_and_validates_fanout_direction_and_exclusions():
    g = create_star_graph([1, 0, 2])

    def sample_edge_ids(*arguments, **options):
        return sm.sample_neighbors(g, *arguments, **options).edge_data()[sm.EID].tolist()

    assert sample_edge_ids([0], -1, replace=True) == sample_edge_ids([0], 9) == [0, 1, 2]
    assert (
        sample_edge_ids([0], -1, prob="w") == sample_edge_ids([0], 3, exclude_edges=[1]) == [0, 2]
    )
    assert (
        sample_edge_ids([0], 0)
        == sample_edge_ids([1], 5, replace=True)
        == sample_edge_ids([2], 2, "out", "w", True)
        == []
    )
    assert sample_edge_ids([3], 2, "out", replace=True) == [2, 2]
    with pytest.raises(ValueError, match="fanout has no entry for"):
        sm.sample_neighbors(create_academic_graph(), {"paper": [0]}, {"writes": 1})
    with pytest.raises(ValueError, match="node 4"):
        sample_edge_ids([4], 1)
    with pytest.raises(ValueError, match="excluded edge 9"):
        sample_edge_ids([0], 1, exclude_edges=[9])


def test_sample_neighbors_parts_match_full_sample_with_edge_features():
    g = create_academic_graph()
    nodes = {"paper": np.arange(3000) % 30}
    parts = [sm.sample_neighbors(g, nodes, 2, seed=1, part=(k, 3)) for k in range(3)]
    full_result = sm.sample_neighbors(g, nodes, 2, seed=1)
    edges = full_result.edge_data(WRITES)[sm.EID]
    assert np.array_equal(np.concatenate([part.edge_data(WRITES)[sm.EID] for part in parts]), edges)
    assert np.array_equal(full_result.edges(WRITES), np.array(g.edges(WRITES))[:, edges])
    assert np.array_equal(full_result.edge_data(WRITES)["w"], g.edge_data(WRITES)["w"][edges])
    assert full_result.num_nodes() == g.num_nodes() and full_result.num_edges("rev_writes") == 0


def test_neighbor_sampler_blocks_map_local_ids_to_graph_edges():
    g = create_academic_graph(np.int32)
    seeds = {"paper": [5, 2, 9]}
    inputs, outputs, blocks = sm.NeighborSampler([3, 2]).sample(g, seeds, seed=1)
    assert outputs["paper"].tolist() == [5, 2, 9]
    for ntype in g.ntypes:
        assert np.array_equal(inputs[ntype], blocks[0].src_nodes(ntype))
        assert len(set(inputs[ntype])) == len(inputs[ntype])
        assert np.array_equal(blocks[0].dst_nodes(ntype), blocks[1].src_nodes(ntype))
    for block, fanout in zip(pickle.loads(pickle.dumps(blocks)), [3, 2], strict=True):
        for etype in g.canonical_etypes:
            src, dst = block.edges(etype)
            endpoints = g.edges(etype)
            ids = block.edge_ids(etype)
            targets = block.dst_nodes(etype[2])
            assert np.array_equal(block.src_nodes(etype[0])[src], endpoints[0][ids])
            assert np.array_equal(targets[dst], endpoints[1][ids]) and len(set(ids)) == len(ids)
            degrees = np.bincount(endpoints[1], minlength=40)[targets]
            assert np.array_equal(np.bincount(dst, minlength=len(targets)), degrees.clip(0, fanout))


def test_neighbor_sampler_is_uniform_and_independent_of_batch(set_threads):
    nodes = np.arange(20_000)
    g = sm.Graph((np.tile(np.arange(4), len(nodes)), np.repeat(nodes, 4)))

    def sample_edge_ids(**options):
        return sm.NeighborSampler([2]).sample(g, nodes, seed=3, **options)[2][0].edge_ids()

    full_result = sample_edge_ids()
    set_threads(1)
    assert np.array_equal(
        np.concatenate([sample_edge_ids(part=(k, 9)) for k in range(9)]), full_result
    )
    assert_matches_distribution(
        np.sort(full_result.reshape(-1, 2) % 4), {(a, b): 1 for b in range(4) for a in range(b)}
    )


def test_pinsage_visit_counts_match_transition_probabilities():
    g = create_academic_graph()
    paper_to_author, author_to_paper = (
        g.to_scipy(etype).toarray()[:38, :38] for etype in ("rev_writes", "writes")
    )
    transition = (paper_to_author / paper_to_author.sum(1, keepdims=True)) @ (
        author_to_paper / author_to_paper.sum(1, keepdims=True).clip(1)
    )
    one_traversal = sm.PinSAGESampler(g, "paper", "author", 1, 0.9, 50_000, 30)([4], seed=1)
    visits = np.repeat(one_traversal.edges()[0], one_traversal.edge_data()["weights"])
    assert len(visits) == 50_000
    assert_matches_distribution(
        visits, {(paper,): probability for paper, probability in enumerate(transition[4])}
    )
    two_traversals = sm.PinSAGESampler(g, "paper", "author", 2, 0.25, 50_000, 30)([4], seed=1)
    expected = (transition + 0.75 * transition @ transition)[4, two_traversals.edges()[0]] * 50_000
    assert np.all(abs(two_traversals.edge_data()["weights"] - expected) < 5 * expected**0.5)

    all_sampler, top_sampler = (
        sm.PinSAGESampler(g, "paper", "author", 3, 0.5, 20, n) for n in (30, 3)
    )
    full = all_sampler([7], seed=2)
    ranked = sorted(zip(full.edge_data()["weights"], full.edges()[0], strict=True), reverse=True)
    src, dst = top_sampler([1, 7], seed=2, part=(1, 2)).edges()
    assert src.tolist() == [node for _, node in ranked[:3]] and dst.tolist() == [7] * 3
    assert (
        sm.RandomWalkNeighborSampler(create_homogeneous_graph(), 2, 0.0, 5, 2)([0]).num_edges() == 2
    )
