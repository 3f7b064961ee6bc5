"""`NeighborLoader` with real PyG models."""

import inspect
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from torch.utils.data import DataLoader
from torch_geometric.data import Data, HeteroData
from torch_geometric.loader import NeighborLoader as PygNeighborLoader
from torch_geometric.nn import GraphSAGE, HeteroConv, SAGEConv
from torch_geometric.utils import mask_to_index

import torch
from shardmill.pyg import NeighborLoader, from_pyg

FORKED_WORKERS = {"num_workers": 2, "multiprocessing_context": "fork"}


@pytest.fixture
def data():
    torch.manual_seed(0)
    edges = torch.randint(200, (2, 3000))
    mask = torch.arange(200) % 3 == 0
    return Data(torch.randn(200, 4), edges, torch.randn(3000, 2), train_mask=mask)


@pytest.fixture
def hetero_data():
    torch.manual_seed(0)
    data = HeteroData()
    edges = torch.stack([torch.randint(30, (300,)), torch.randint(80, (300,))])
    data["paper"].x = torch.randn(80, 4)
    data["author"].x = torch.randn(30, 4)
    data["author", "writes", "paper"].edge_index = edges
    data["paper", "by", "author"].edge_index = edges.flip(0)
    return data


@pytest.mark.parametrize("use_shardmill_graph", [False, True])
def test_batch_has_pyg_structure_and_attributes(data, use_shardmill_graph):
    source = from_pyg(data) if use_shardmill_graph else data
    batches = list(NeighborLoader(source, [3, 2], data.train_mask, batch_size=16, shuffle=True))
    seeds = torch.cat([batch.n_id[: batch.batch_size] for batch in batches])
    assert torch.equal(seeds.sort().values, mask_to_index(data.train_mask))
    for batch in batches:
        assert isinstance(batch, Data) and len(batch.n_id.unique()) == batch.num_nodes
        assert torch.equal(batch.n_id[batch.edge_index], data.edge_index[:, batch.e_id])
        assert torch.equal(batch.x, data.x[batch.n_id])
        assert torch.equal(batch.edge_attr, data.edge_attr[batch.e_id])
        assert torch.equal(batch.input_id, batch.n_id[: batch.batch_size])
        # Seeds use the first fanout, first-hop nodes the second, and second-hop nodes get 0.
        fanouts = torch.tensor([3, 2, 0]).repeat_interleave(torch.tensor(batch.num_sampled_nodes))
        expected_degrees = fanouts.minimum(data.edge_index[1].bincount(minlength=200)[batch.n_id])
        assert torch.equal(
            batch.edge_index[1].bincount(minlength=batch.num_nodes), expected_degrees
        )
        assert sum(batch.num_sampled_edges) == batch.num_edges


def test_full_fanout_matches_full_graph_output(data):
    model = GraphSAGE(4, 8, 2)
    expected = model(data.x, data.edge_index)
    for batch in NeighborLoader(
        data, [-1, -1], torch.tensor([5, 1, 99]), batch_size=2, **FORKED_WORKERS
    ):
        hops = {
            "num_sampled_nodes_per_hop": batch.num_sampled_nodes,
            "num_sampled_edges_per_hop": batch.num_sampled_edges,
        }
        seeds = torch.tensor([5, 1, 99])[batch.input_id]
        torch.testing.assert_close(
            model(batch.x, batch.edge_index, **hops)[: batch.batch_size], expected[seeds]
        )


@pytest.mark.parametrize("use_shardmill_graph", [False, True])
def test_heterogeneous_full_fanout_matches_full_graph_output(hetero_data, use_shardmill_graph):
    layers = [
        HeteroConv({etype: SAGEConv(4, 4) for etype in hetero_data.edge_types}) for _ in range(2)
    ]

    def embed_papers(data):
        return layers[1](layers[0](data.x_dict, data.edge_index_dict), data.edge_index_dict)[
            "paper"
        ]

    fanouts = {etype: [-1, -1] for etype in hetero_data.edge_types}
    for batch in NeighborLoader(
        from_pyg(hetero_data) if use_shardmill_graph else hetero_data,
        fanouts,
        "paper",
        batch_size=32,
    ):
        seeds = batch["paper"].n_id[: batch["paper"].batch_size]
        torch.testing.assert_close(
            embed_papers(batch)[: len(seeds)], embed_papers(hetero_data)[seeds]
        )


def test_weighted_loader_resamples_each_epoch_and_skips_zero_weights(data):
    data.w = (torch.arange(3000) % 2).float()
    first, second = (
        NeighborLoader(data, [4], batch_size=200, weight_attr="w", seed=1) for _ in range(2)
    )
    (first_epoch,) = first
    (second_epoch,) = first
    (repeated_epoch,) = second
    assert torch.equal(first_epoch.e_id, repeated_epoch.e_id) and not torch.equal(
        first_epoch.e_id, second_epoch.e_id
    )
    assert (first_epoch.e_id % 2 == 1).all()


def test_overlapping_iterators_with_delayed_workers_each_yield_all_seeds(data):
    def delay_worker_start(worker):
        time.sleep(0.3 * worker)

    loader = NeighborLoader(
        data, [2], batch_size=10, shuffle=True, worker_init_fn=delay_worker_start, **FORKED_WORKERS
    )
    first = iter(loader)
    time.sleep(0.15)
    for batches in (first, iter(loader)):
        assert sorted(torch.cat([batch.input_id for batch in batches]).tolist()) == [*range(200)]


def test_dataset_length_is_seed_count_and_loader_length_is_batch_count(data):
    loader = NeighborLoader(data, [2], data.train_mask, batch_size=16)
    assert (len(loader.dataset), len(loader), len(list(loader))) == (67, 5, 5)


def test_input_nodes_mask_of_wrong_length_is_rejected(data):
    with pytest.raises(ValueError, match=r"mask of shape .* for 200 nodes"):
        NeighborLoader(data, [2], data.train_mask[:100])


def get_batch_ids(loader, name="input_id"):
    return [batch[name].tolist() for batch in loader]


def test_signature_matches_pyg_order_and_defaults(data):
    expected, actual = (
        [
            (name, parameter.default)
            for name, parameter in inspect.signature(loader).parameters.items()
        ]
        for loader in (PygNeighborLoader, NeighborLoader)
    )
    assert actual[: len(expected) - 1] == expected[:-1]
    assert len(list(NeighborLoader(data, [2], **dict(expected[2:-1]), batch_size=100))) == 2


@pytest.mark.parametrize(
    "option", [{"disjoint": True}, {"time_attr": "t"}, {"subgraph_type": "induced"}]
)
def test_unsupported_option_is_named_in_error(data, option):
    with pytest.raises(NotImplementedError, match=next(iter(option))):
        NeighborLoader(data, [2], **option)


@pytest.mark.parametrize(
    "options",
    [
        {"shuffle": True, "batch_size": 64, "drop_last": True},
        {"sampler": [5, 3, 9], "batch_size": 2},
        {"batch_sampler": [[1], [7, 4]]},
    ],
)
def test_dataloader_options_select_the_same_seeds_as_in_torch(data, options):
    actual = NeighborLoader(data, [2], generator=torch.Generator().manual_seed(1), **options)
    expected = DataLoader(range(200), generator=torch.Generator().manual_seed(1), **options)
    for _ in range(2):
        assert get_batch_ids(actual) == [indices.tolist() for indices in expected]
    assert len(actual) == len(expected)


def test_generator_determines_samples_for_any_worker_count(data):
    def sample_two_passes(seed, **options):
        generator = torch.Generator().manual_seed(seed)
        loader = NeighborLoader(data, [2], batch_size=50, generator=generator, **options)
        return get_batch_ids(loader, "e_id"), get_batch_ids(loader, "e_id")

    expected = sample_two_passes(1)
    assert expected[0] != expected[1] and sample_two_passes(2) != expected
    assert sample_two_passes(1, filter_per_worker=False, **FORKED_WORKERS) == expected
    first, second = sample_two_passes(1, persistent_workers=True, **FORKED_WORKERS)
    assert first == expected[0] != second


def test_forkserver_workers_match_main_process_batches(data):
    data.w = torch.rand(3000)
    options = {"batch_size": 50, "shuffle": True, "seed": 1, "weight_attr": "w"}
    reference = NeighborLoader(data, [2, 2], **options)
    workers = {"num_workers": 1, "multiprocessing_context": "forkserver", "timeout": 120}
    loader = NeighborLoader(data, [2, 2], persistent_workers=True, **options, **workers)
    for _ in range(2):
        assert get_batch_ids(loader, "edge_attr") == get_batch_ids(reference, "edge_attr")


def test_parts_cover_each_seed_once_with_equal_batch_counts(data):
    parts = [
        NeighborLoader(data, [2], batch_size=33, shuffle=True, seed=1, part=(k, 3))
        for k in range(3)
    ]
    for _ in range(2):
        batches = [get_batch_ids(part) for part in parts]
        assert list(map(len, batches)) == [len(part) for part in parts] == [3] * 3
        assert sorted(seed for part in batches for batch in part for seed in batch) == [*range(200)]


def test_input_nodes_accepts_list_of_type_and_mask(hetero_data):
    (batch,) = NeighborLoader(hetero_data, [2], ["paper", torch.arange(80) >= 77], batch_size=3)
    assert batch["paper"].input_id.tolist() == batch["paper"].n_id[:3].tolist() == [77, 78, 79]


def test_transform_sampler_output_and_input_id_are_applied(data):
    def drop_last_edge(output):
        output.row = output.row[:-1]
        output.col = output.col[:-1]
        output.edge = output.edge[:-1]
        return output

    options = {"transform_sampler_output": drop_last_edge, "input_id": torch.tensor([70, 80])}
    batch = NeighborLoader(data, [3], [7, 8], **options)([1])
    assert (batch.input_id.tolist(), batch.n_id[0], len(batch.edge_attr)) == ([80], 8, 2)


def test_equal_node_and_edge_counts_gather_attributes_at_correct_level():
    ids = torch.arange(6)
    data = Data(ids[:, None], torch.stack([ids, (ids + 1) % 6]), w=ids * 10, title="ring")
    with pytest.raises(ValueError, match=r"'w'.*edge_attrs"):
        NeighborLoader(data, [1])
    data.node_name = list("abcdef")
    data.node_index = np.arange(12).reshape(6, 2)
    for options in ({"edge_attrs": ["w"]}, {"weight_attr": "w"}):
        (batch,) = NeighborLoader(data, [1], [3], **options)
        assert (batch.w.tolist(), batch.node_name, batch.title) == ([20], ["d", "c"], "ring")
        assert batch.node_index.tolist() == [[6, 7], [4, 5]]


def test_in_place_weight_update_changes_samples(data):
    data.w = (torch.arange(3000) % 2).float()
    loader = NeighborLoader(data, [4], batch_size=200, weight_attr="w")
    for parity in (1, 0, 1):
        assert {edge % 2 for edge in get_batch_ids(loader, "e_id")[0]} == {parity}
        data.w.neg_().add_(1)


def test_train_gnn_example_reaches_accuracy_without_dgl():
    example = Path(__file__).parents[2] / "examples/train_gnn.py"
    code = "import runpy, sys; sys.modules['dgl'] = None;"
    code += f"runpy.run_path({str(example)!r}, run_name='__main__')"
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert float(output.split()[-1]) > 0.9
