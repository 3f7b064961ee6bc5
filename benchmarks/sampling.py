"""Random walks and neighbor sampling, compared with DGL and PyG."""

import time
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import dgl
import numpy as np

import shardmill as sm
import torch

from . import graph_inputs
from .graph_inputs import METAPATH
from .harness import Case, CaseFilter, TimedResult


def load_both_graphs(path: Path) -> tuple[sm.Graph, Any]:
    return sm.load_graphs(path)[0][0], dgl.load_graphs(str(path))[0][0]


get_cached_graphs = cache(load_both_graphs)


def sample_start_nodes(node_count: int, count: int) -> tuple[np.ndarray, torch.Tensor]:
    nodes = np.random.default_rng(0).choice(node_count, count, replace=count > node_count)
    return nodes, torch.from_numpy(nodes)


def assert_walks_similar(actual: Any, expected: Any) -> None:
    """Random walks differ, so compare the shape, the padding and the distinct last nodes."""
    assert actual.shape == tuple(expected.shape) and actual.min() >= 0
    assert_counts_close(len(np.unique(actual[:, -1])), len(np.unique(expected[:, -1])))


def assert_counts_close(actual: int, expected: int) -> None:
    assert abs(actual - expected) <= 0.03 * expected + 10, (actual, expected)


def warm_up(case: Case, *warmup_calls: Callable[[], Any]) -> Case:
    """Runs each library once, so that building indexes is not timed."""
    for call in warmup_calls or (case.run_shardmill, *case.peers.values()):
        call()
    return case


def generate_cases(is_selected: CaseFilter) -> Iterator[Case]:
    yield from generate_metapath_cases(is_selected)
    yield from generate_homogeneous_walk_cases(is_selected)
    yield from generate_neighbor_cases(is_selected)


def generate_metapath_cases(is_selected: CaseFilter) -> Iterator[Case]:
    metapath = METAPATH * 20

    def create_walk_calls(
        graphs: tuple[sm.Graph, Any], count: int, prob: str | None
    ) -> tuple[Any, Any]:
        g, dgl_graph = graphs
        nodes, tensor = sample_start_nodes(2_000_000, count)
        return (
            lambda: sm.random_walk(g, nodes, metapath=metapath, prob=prob)[0],
            lambda: dgl.sampling.random_walk(dgl_graph, tensor, metapath=metapath, prob=prob)[0],
        )

    if is_selected(name := "uniform metapath walks, 200k x 80"):
        from torch_geometric.nn import MetaPath2Vec

        graphs = get_cached_graphs(graph_inputs.generate_academic_graph())
        g = graphs[0]
        run_shardmill, run_dgl = create_walk_calls(graphs, 200_000, None)
        tensor = sample_start_nodes(2_000_000, 200_000)[1]
        edges = {etype: torch.from_numpy(np.stack(g.edges(etype))) for etype in g.canonical_etypes}
        triples = [graphs[1].to_canonical_etype(step) for step in METAPATH]
        model = MetaPath2Vec(edges, 1, triples, walk_length=80, context_size=81)
        peers = {"DGL": run_dgl, "PyG": lambda: model._pos_sample(tensor)}
        yield warm_up(
            Case(name, run_shardmill, peers, assert_walks_similar, (16, "M steps")),
            *create_walk_calls(graphs, 1, None),
        )
        per_edge = (g.index_bytes - 8 * g.num_nodes()) / g.num_edges()
        print(f"| uniform index | 8 B a node, {per_edge:.2f} B an edge | | | | | |")
    if is_selected(name := "weighted metapath walks, 20k x 80"):
        graphs = get_cached_graphs(graph_inputs.generate_academic_graph())
        run_shardmill, run_dgl = create_walk_calls(graphs, 20_000, "w")
        yield warm_up(
            Case(name, run_shardmill, {"DGL": run_dgl}, assert_walks_similar, (1.6, "M steps")),
            *create_walk_calls(graphs, 1, "w"),
        )
    for prob in (None, "w"):
        if is_selected(name := f"first call, {'weighted' if prob else 'uniform'}, 10k x 80"):

            def time_first_call(library_index: int, prob: str | None = prob) -> TimedResult:
                call = create_walk_calls(
                    load_both_graphs(graph_inputs.generate_academic_graph()), 10_000, prob
                )[library_index]
                start = time.perf_counter()
                return TimedResult(call(), time.perf_counter() - start)

            yield Case(
                name,
                lambda: time_first_call(0),
                {"DGL": lambda: time_first_call(1)},
                assert_walks_similar,
            )


def generate_homogeneous_walk_cases(is_selected: CaseFilter) -> Iterator[Case]:
    small = (10_000, 50_000)
    large = (1_000_000, 10_000_000)
    for name, size, count, length, call_count in [
        ("cache-sized graph, 100k x 80", small, 100_000, 80, 1),
        ("small call on a cache-sized graph, 128 x 20", small, 128, 20, 1000),
        ("small call on a large graph, 128 x 20", large, 128, 20, 1000),
    ]:
        if is_selected(name):
            g, dgl_graph = get_cached_graphs(graph_inputs.generate_social_graph(*size))
            nodes, tensor = sample_start_nodes(size[0], count)
            run_shardmill = lambda: sm.random_walk(g, nodes, length=length)[0]  # noqa: B023, E731
            run_dgl = lambda: dgl.sampling.random_walk(dgl_graph, tensor, length=length)[0]  # noqa: B023, E731
            yield warm_up(
                Case(
                    name,
                    run_shardmill,
                    {"DGL": run_dgl},
                    assert_walks_similar,
                    (count * length / 1e6, "M steps"),
                    call_count,
                )
            )
    for p, q in [(0.5, 2.0), (1.0, 0.5)]:
        if is_selected(name := f"node2vec, p={p}, q={q}, 20k x 40"):
            g, dgl_graph = get_cached_graphs(graph_inputs.generate_social_graph(*large))
            nodes, tensor = sample_start_nodes(large[0], 20_000)
            run_shardmill = lambda: sm.node2vec_random_walk(g, nodes, p, q, 40)  # noqa: B023, E731
            run_dgl = lambda: dgl.sampling.node2vec_random_walk(dgl_graph, tensor, p, q, 40)  # noqa: B023, E731
            yield warm_up(
                Case(name, run_shardmill, {"DGL": run_dgl}, assert_walks_similar, (0.8, "M steps"))
            )


def generate_neighbor_cases(is_selected: CaseFilter) -> Iterator[Case]:
    nodes, tensor = sample_start_nodes(1_000_000, 1024)
    if is_selected(name := "fanout [15, 10], 1,024 seeds"):
        g, dgl_graph = get_cached_graphs(graph_inputs.generate_social_graph(1_000_000, 10_000_000))
        sampler = sm.NeighborSampler([15, 10])
        dgl_sampler = dgl.dataloading.NeighborSampler([15, 10])
        peers = {"DGL": lambda: len(dgl_sampler.sample(dgl_graph, tensor)[0])}
        yield warm_up(
            Case(
                name,
                lambda: len(sampler.sample(g, nodes)[0]),
                peers,
                assert_counts_close,
                call_count=20,
            )
        )
    if is_selected(name := "PinSAGE, 1,024 seeds x 200 walks"):
        g, dgl_graph = get_cached_graphs(graph_inputs.generate_academic_graph())
        settings = "paper", "author", 3, 0.5, 200, 10
        pinsage = sm.PinSAGESampler(g, *settings)
        dgl_pinsage = dgl.sampling.PinSAGESampler(dgl_graph, *settings)
        peers = {"DGL": lambda: dgl_pinsage(tensor).num_edges()}
        yield warm_up(
            Case(name, lambda: pinsage(nodes).num_edges(), peers, assert_counts_close, call_count=3)
        )
