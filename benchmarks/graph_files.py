"""Graph files, compared with DGL."""

from collections.abc import Iterator
from typing import Any

import dgl
import numpy as np

import shardmill as sm

from . import graph_inputs
from .harness import DATA_DIRECTORY, Case, CaseFilter


def assert_arrays_equal(actual: list[Any], expected: list[Any]) -> None:
    assert all(np.array_equal(a, b) for a, b in zip(actual, expected, strict=True))


def generate_cases(is_selected: CaseFilter) -> Iterator[Case]:
    yield from generate_small_graph_cases(is_selected)
    yield from generate_large_graph_cases(is_selected)


def generate_small_graph_cases(is_selected: CaseFilter) -> Iterator[Case]:
    path = str(graph_inputs.generate_molecule_graphs())
    file = sm.open_graphs(path)
    rng = np.random.default_rng(0)
    work = len(file) / 1e3, "k graphs"

    def load_with_shardmill(indices: list[int] | None) -> list[Any]:
        return [g.node_data()["x"] for g in sm.load_graphs(path, indices)[0]]

    def load_with_dgl(indices: list[int] | None) -> list[Any]:
        return [g.ndata["x"] for g in dgl.load_graphs(path, indices)[0]]

    if is_selected(name := "molecules: load all, read a feature"):
        yield Case(
            name,
            lambda: load_with_shardmill(None),
            {"DGL": lambda: load_with_dgl(None)},
            assert_arrays_equal,
            work,
        )
    selected_indices = rng.choice(len(file), 1000, replace=False).tolist()
    if is_selected(name := "molecules: pick 1,000"):
        yield Case(
            name,
            lambda: load_with_shardmill(selected_indices),
            {"DGL": lambda: load_with_dgl(selected_indices)},
            assert_arrays_equal,
            (1, "k graphs"),
        )
    batch = selected_indices[:256]
    loaded_graphs = file[batch]
    loaded_dgl_graphs = dgl.load_graphs(path, batch)[0]

    def assert_batches_equal(actual: Any, expected: Any) -> None:
        assert_arrays_equal(
            [*actual.edges(), actual.node_data()["x"]], [*expected.edges(), expected.ndata["x"]]
        )

    peers = {"dgl.batch, from memory": lambda: dgl.batch(loaded_dgl_graphs)}
    if is_selected(name := "molecules: batch of 256 from memory"):
        yield Case(
            name, lambda: sm.batch_graphs(loaded_graphs), peers, assert_batches_equal, call_count=30
        )
    if is_selected(name := "molecules: batch of 256 from the file"):
        peers["load_graphs, dgl.batch"] = lambda: dgl.batch(dgl.load_graphs(path, batch)[0])
        yield Case(name, lambda: file.batch(batch), peers, assert_batches_equal, call_count=20)
    if is_selected(name := "molecules: save"):
        graphs = sm.load_graphs(path)[0]
        dgl_graphs = dgl.load_graphs(path)[0]
        targets = DATA_DIRECTORY / "saved-shardmill.dgl", DATA_DIRECTORY / "saved-dgl.dgl"

        def save_and_open(write: Any, target: Any, graphs: list[Any]) -> Any:
            write(str(target), graphs)
            return sm.open_graphs(target)

        def remove_targets() -> None:
            for target in targets:
                target.unlink(missing_ok=True)

        yield Case(
            name,
            lambda: save_and_open(sm.save_graphs, targets[0], graphs),
            {"DGL": lambda: save_and_open(dgl.save_graphs, targets[1], dgl_graphs)},
            lambda *files: assert_arrays_equal(
                *(saved.batch(slice(None)).edges() for saved in files)
            ),
            work,
            prepare=remove_targets,
        )
        remove_targets()


def generate_large_graph_cases(is_selected: CaseFilter) -> Iterator[Case]:
    names = "800 MB graph: open, count edges", "800 MB graph: load, read all features"
    if not any(map(is_selected, names)):
        return
    path = graph_inputs.generate_social_graph(1_000_000, 9_000_000, feature_count=128)

    def load_dgl_graph() -> Any:
        return dgl.load_graphs(str(path))[0][0]

    if is_selected(names[0]):
        peers = {"DGL": lambda: [load_dgl_graph().num_edges()]}
        yield Case(
            names[0], lambda: [sm.open_graphs(path)[0].num_edges()], peers, assert_arrays_equal
        )
    if is_selected(names[1]):
        yield Case(
            names[1],
            lambda: list(sm.load_graphs(path)[0][0].node_data().values()),
            {"DGL": lambda: [load_dgl_graph().ndata["x"]]},
            assert_arrays_equal,
            (path.stat().st_size / 1e6, "MB"),
            lower_bounds={"a plain read": path.read_bytes},
        )
