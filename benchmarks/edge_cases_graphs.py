"""Graphs with extreme shapes, and calls that other graph suites omit, compared with DGL."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import dgl
import numpy as np
from numpy.testing import assert_array_equal

import shardmill as sm
import torch

from . import graph_inputs
from .harness import DATA_DIRECTORY, Case, CaseFilter, get_or_create_input, make_directory_cleaner
from .sampling import assert_counts_close, get_cached_graphs, sample_start_nodes, warm_up

NODE_COUNT = 1_000_000


def generate_hub_graph() -> Path:
    """Ten nodes, each connected to all others."""

    def write_file(path: Path) -> None:
        g = sm.Graph(
            (np.repeat(np.arange(10), NODE_COUNT // 2), np.tile(np.arange(NODE_COUNT // 2), 10))
        )
        g.edge_data()["w"] = np.random.default_rng(0).random(g.num_edges(), np.float32) + 0.01
        sm.save_graphs(path, g.add_reverse())

    return get_or_create_input("hubs.dgl", write_file)


def generate_knowledge_graph() -> Path:
    """500 relations of 4,000 edges among 20,000 entities."""

    def write_file(path: Path) -> None:
        endpoints = np.random.default_rng(0).integers(20_000, size=(500, 2, 4000))
        edges = {("entity", f"r{n}", "entity"): pair for n, pair in enumerate(endpoints)}
        sm.save_graphs(path, sm.Graph(edges, num_nodes={"entity": 20_000}))

    return get_or_create_input("knowledge.dgl", write_file)


def generate_tiny_graph() -> Path:
    return graph_inputs.generate_social_graph(20, 60, feature_count=4)


def generate_large_graph() -> Path:
    return graph_inputs.generate_social_graph(NODE_COUNT, 10 * NODE_COUNT)


def assert_edge_counts_close(actual: Any, expected: Any) -> None:
    assert_counts_close(actual.num_edges(), expected.num_edges())


def assert_shapes_equal(actual: Any, expected: Any) -> None:
    actual, expected = (
        result[0] if isinstance(result, tuple) else result for result in (actual, expected)
    )
    assert actual.shape == tuple(expected.shape)


#: Each call's graph, function, number of start nodes (the first ones), and other arguments.
CALLS: dict[str, tuple[Callable[[], Path], str, int, dict[str, Any]]] = {
    "walks through hubs": (generate_hub_graph, "random_walk", 50_000, {"length": 40}),
    "weighted walks through hubs": (
        generate_hub_graph,
        "random_walk",
        50,
        {"length": 40, "prob": "w"},
    ),
    "node2vec through hubs": (
        generate_hub_graph,
        "node2vec_random_walk",
        5000,
        {"p": 2, "q": 4, "walk_length": 9},
    ),
    "neighbors of hubs": (generate_hub_graph, "sample_neighbors", 100, {"fanout": 10}),
    "weighted neighbors of hubs": (
        generate_hub_graph,
        "sample_neighbors",
        100,
        {"fanout": 10, "prob": "w"},
    ),
    "all neighbors of hubs": (generate_hub_graph, "sample_neighbors", 100, {"fanout": -1}),
    "neighbors, 500 relations": (generate_knowledge_graph, "sample_neighbors", 1024, {"fanout": 5}),
    "walks of 1 step": (generate_large_graph, "random_walk", NODE_COUNT, {"length": 1}),
    "1 walk of 1M steps": (generate_large_graph, "random_walk", 1, {"length": 10**6}),
    "walks with restarts and edge ids": (
        generate_large_graph,
        "random_walk",
        100_000,
        {"length": 40, "restart_prob": 0.1, "return_eids": True},
    ),
    "neighbors, 20 nodes": (generate_tiny_graph, "sample_neighbors", 4, {"fanout": 2}),
}


def generate_sampling_cases(is_selected: CaseFilter) -> Iterator[Case]:
    for name, (generate_graph, function, count, options) in CALLS.items():
        if is_selected(name):
            g, dgl_graph = get_cached_graphs(generate_graph())
            run_shardmill = partial(getattr(sm, function), g, np.arange(count), **options)
            run_dgl = partial(
                getattr(dgl.sampling, function), dgl_graph, torch.arange(count), **options
            )
            check = (
                assert_edge_counts_close if function == "sample_neighbors" else assert_shapes_equal
            )
            yield warm_up(
                Case(
                    name,
                    run_shardmill,
                    {"DGL": run_dgl},
                    check,
                    call_count=200 if generate_graph is generate_tiny_graph else 1,
                )
            )
    if is_selected(name := "blocks, 500 relations"):
        g, dgl_graph = get_cached_graphs(generate_knowledge_graph())
        nodes, tensor = sample_start_nodes(20_000, 64)
        sampler = sm.NeighborSampler([2, 2])
        dgl_sampler = dgl.dataloading.NeighborSampler([2, 2])
        run_shardmill = lambda: sampler.sample(g, {"entity": nodes})[2][0]  # noqa: E731
        run_dgl = lambda: dgl_sampler.sample(dgl_graph, {"entity": tensor})[2][0]  # noqa: E731
        yield warm_up(Case(name, run_shardmill, {"DGL": run_dgl}, assert_edge_counts_close))
    if is_selected(name := "pack_traces, 200k x 40"):
        walks = sm.random_walk(
            get_cached_graphs(generate_large_graph())[0],
            np.arange(200_000),
            length=40,
            restart_prob=0.1,
        )
        peers = {"DGL": partial(dgl.sampling.pack_traces, *map(torch.from_numpy, walks))}
        check = lambda actual, expected: assert_array_equal(actual[0], expected[0])  # noqa: E731
        yield Case(name, partial(sm.pack_traces, *walks), peers, check)


def generate_graph_operation_cases(
    shape: str, path: Path, is_selected: CaseFilter
) -> Iterator[Case]:
    g, dgl_graph = get_cached_graphs(path)
    call_count = 100 if shape == "20 nodes" else 1
    edges = {etype: g.edges(etype) for etype in g.canonical_etypes}
    tensors = {etype: tuple(map(torch.from_numpy, endpoints)) for etype, endpoints in edges.items()}
    output_directory = DATA_DIRECTORY / "written"
    file_indices = iter(range(10**9))

    def save_graph(library: Any, graph: Any) -> Any:
        library.save_graphs(str(output_directory / f"{next(file_indices)}.dgl"), [graph])
        return graph

    def load_graph(library: Any) -> Any:
        return library.load_graphs(str(path))[0][0]

    for operation, run_shardmill, run_dgl in [
        ("construct", partial(sm.Graph, edges), partial(dgl.heterograph, tensors)),
        (
            "add_reverse",
            g.add_reverse,
            partial(dgl.AddReverse(sym_new_etype=len(edges) > 1), dgl_graph),
        ),
        ("load", partial(load_graph, sm), partial(load_graph, dgl)),
        ("save", partial(save_graph, sm, g), partial(save_graph, dgl, dgl_graph)),
    ]:
        if is_selected(name := f"{operation}, {shape}"):
            yield Case(
                name,
                run_shardmill,
                {"DGL": run_dgl},
                assert_edge_counts_close,
                call_count=call_count,
                prepare=make_directory_cleaner(output_directory),
            )


def generate_cases(is_selected: CaseFilter) -> Iterator[Case]:
    yield from generate_sampling_cases(is_selected)
    for shape, generate_graph in {
        "20 nodes": generate_tiny_graph,
        "500 relations": generate_knowledge_graph,
        "20M edges": generate_large_graph,
    }.items():
        yield from generate_graph_operation_cases(shape, generate_graph(), is_selected)
