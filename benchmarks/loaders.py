"""Two DataLoader workers compared with one, each with one thread. Requires torch."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from numpy.testing import assert_equal
from torch.utils.data import DataLoader

import shardmill as sm
from shardmill.torch import NeighborDataset

from . import graph_inputs
from .harness import Case, CaseFilter


def use_one_thread(_: int) -> None:
    sm.set_num_threads(1)


def run_epoch(dataset: Any, worker_count: int) -> int:
    loader = DataLoader(
        dataset, batch_size=None, num_workers=worker_count, worker_init_fn=use_one_thread
    )
    return sum(len(inputs) for inputs, _, _ in loader)


def generate_cases(is_selected: CaseFilter) -> Iterator[Case]:
    if is_selected(name := "2 DataLoader workers sample [15, 10] for 200k nodes"):
        graph = sm.load_graphs(graph_inputs.generate_social_graph(1_000_000, 10_000_000))[0][0]
        dataset = NeighborDataset(
            graph, range(200_000), sm.NeighborSampler([15, 10]), 1024, shuffle=True
        )
        dataset.set_epoch(0)  # The check requires both runs to draw the same samples.
        yield Case(
            name,
            partial(run_epoch, dataset, 2),
            {"1 worker": partial(run_epoch, dataset, 1)},
            assert_equal,
        )
