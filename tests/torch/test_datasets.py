"""The datasets with DataLoader worker processes and distributed ranks."""

import copy
import json
import sys
from multiprocessing import get_context
from pathlib import Path
from pickle import dumps, loads

import numpy as np
import pytest
from accelerate import Accelerator, DataLoaderConfiguration
from scipy import sparse
from torch.utils.data import DataLoader, IterableDataset

import shardmill as sm
import torch
from process_group import join_process_group, run_two_ranks
from shardmill.torch import GraphDataset, NeighborDataset, RowDataset, WalkDataset

pytestmark = pytest.mark.filterwarnings("ignore:Sparse CSR")
ITEM_COUNT = 203


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """Data files in which each item's values encode its id."""
    directory = tmp_path_factory.mktemp("torch")
    ids = np.arange(ITEM_COUNT)
    X = sparse.csr_array((ids + 0.5, ids % 7, np.arange(ITEM_COUNT + 1)))
    sm.write_rows(directory / "rows.libsvm", X, ids)
    for index, rows in enumerate(np.array_split(ids, 3)):
        sm.write_rows(directory / f"{index}.libsvm.gz", X[rows], rows)
    graphs = (sm.Graph(([0], [n % 3]), node_data={"x": np.full(n % 3 + 1, n)}) for n in ids)
    sm.save_graphs(directory / "graphs.bin", graphs, {"y": ids})
    ring = np.tile(ids, 4), (np.tile(ids, 4) + np.repeat([1, 2, 3, 4], ITEM_COUNT)) % ITEM_COUNT
    sm.save_graphs(directory / "ring.bin", sm.Graph(ring))
    return directory


def create_dataset(kind, directory, batch_size=16, **options):
    if kind == "rows":
        return RowDataset(directory / "rows.libsvm", batch_size, shard_bytes=300, **options)
    if kind == "compressed_rows":
        return RowDataset(directory / "*.gz", batch_size, shard_bytes=3000, **options)
    if kind == "graphs":
        return GraphDataset(directory / "graphs.bin", batch_size, **options)
    ring = sm.open_graphs(directory / "ring.bin")[0]
    if kind == "walks":
        return WalkDataset(ring, batch_size, length=5, **options)
    return NeighborDataset(
        ring, range(ITEM_COUNT), sm.NeighborSampler([2, 2]), batch_size, **options
    )


def get_item_ids(kind, batch):
    """Returns the ids of a batch's items, and asserts that its other fields agree with them."""
    if kind.endswith("rows"):
        assert torch.equal(batch["X"].values(), batch["label"] + 0.5)
        return batch["label"].long().tolist()
    if kind == "graphs":
        assert torch.equal(batch["node_data"]["x"], batch["labels"]["y"][batch["graph_ids"]])
        return batch["labels"]["y"].tolist()
    if kind == "walks":
        assert set((batch.diff() % ITEM_COUNT).flatten().tolist()) <= {1, 2, 3, 4}
        return batch[:, 0].tolist()
    inputs, outputs, blocks = batch
    src, dst = blocks[0]["edges"]
    assert set(((inputs[dst] - inputs[src]) % ITEM_COUNT).tolist()) <= {1, 2, 3, 4}
    return outputs.tolist()


def run_epoch(kind, batches):
    return [get_item_ids(kind, batch) for batch in batches]


KINDS = ["rows", "compressed_rows", "graphs", "walks", "neighbors"]
FOR_EACH_KIND = pytest.mark.parametrize("kind", KINDS)


@FOR_EACH_KIND
@pytest.mark.parametrize("rank_count", [1, 2, 5])
@pytest.mark.parametrize("batch_size", [1, 20, 101])
def test_ranks_cover_each_item_once_with_equal_batch_counts(
    directory, kind, rank_count, batch_size
):
    parts = [
        create_dataset(kind, directory, batch_size, shuffle=True, part=(k, rank_count))
        for k in range(rank_count)
    ]
    epochs = [run_epoch(kind, part) for part in parts]
    assert set(map(len, epochs)) == set(map(len, parts)) == {len(parts[0])}
    batches = [batch for epoch in epochs for batch in epoch]
    assert sorted(item for batch in batches for item in batch) == list(range(ITEM_COUNT))
    assert all(0 < len(batch) <= max(batch_size, 2) for batch in batches)


@FOR_EACH_KIND
def test_order_is_determined_by_seed_and_epoch(directory, kind):
    unshuffled = run_epoch(kind, create_dataset(kind, directory))
    assert np.concatenate(unshuffled).tolist() == list(range(ITEM_COUNT))
    orders = []
    for seed, epoch in [(0, 0), (0, 0), (0, 1), (1, 0)]:
        dataset = create_dataset(kind, directory, shuffle=True, seed=seed)
        dataset.set_epoch(epoch)
        orders.append(str(run_epoch(kind, dataset)))
    assert orders[0] == orders[1] and len(set(orders)) == 3


def create_forking_loader(dataset, **options):
    options |= {"num_workers": 2, "multiprocessing_context": "fork", "timeout": 120}
    return DataLoader(dataset, batch_size=None, **options)


class TaggedChain(IterableDataset):
    """Several datasets in one set of workers, because starting those takes seconds."""

    def __init__(self, datasets):
        self.datasets = datasets

    def __iter__(self):
        iterators = {kind: iter(dataset) for kind, dataset in self.datasets.items()}
        return (
            (kind, get_item_ids(kind, batch)) for kind in iterators for batch in iterators[kind]
        )


@pytest.mark.parametrize("start_method", ["fork", "forkserver", "spawn"])
def test_two_workers_yield_same_batches_as_main_process(directory, start_method, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])  # Children import this module.
    dataset, reference = (
        TaggedChain({kind: create_dataset(kind, directory, shuffle=True) for kind in KINDS})
        for _ in range(2)
    )
    workers = {
        "num_workers": 2,
        "multiprocessing_context": start_method,
        "persistent_workers": True,
    }
    loader = DataLoader(dataset, batch_size=None, timeout=120, **workers)
    for epoch in (None, None, 7):
        if epoch is not None:
            for member in (*dataset.datasets.values(), *reference.datasets.values()):
                member.set_epoch(epoch)
        assert sorted(map(tuple, loader)) == sorted(reference)


@FOR_EACH_KIND
def test_each_pass_advances_epoch_until_set_epoch(directory, kind):
    dataset = create_dataset(kind, directory, shuffle=True)
    passes = [run_epoch(kind, dataset) for _ in range(3)]
    assert len(set(map(str, passes))) == 3
    dataset.set_epoch(1)
    assert run_epoch(kind, dataset) == run_epoch(kind, dataset) == passes[1]


@pytest.mark.parametrize("persistent", [False, True])
def test_workers_agree_on_the_epoch_of_each_pass(directory, persistent):
    dataset, reference = (create_dataset("graphs", directory, shuffle=True) for _ in range(2))
    loader = create_forking_loader(dataset, persistent_workers=persistent)
    for _ in range(3):
        torch.manual_seed(0)  # Every pass then has the same worker seeds.
        assert run_epoch("graphs", loader) == run_epoch("graphs", reference)
        actual, expected = (next(iter(batches)) for batches in (loader, reference))
        assert get_item_ids("graphs", actual) == get_item_ids("graphs", expected)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda d: loads(dumps(d))])
def test_copied_dataset_has_independent_epoch_with_persistent_workers(directory, duplicate):
    original, reference = (create_dataset("graphs", directory, shuffle=True) for _ in range(2))
    duplicated = duplicate(original)
    loader = create_forking_loader(duplicated, persistent_workers=True)
    for epoch in (3, 5):
        duplicated.set_epoch(epoch)
        reference.set_epoch(epoch)
        assert run_epoch("graphs", loader) == run_epoch("graphs", reference)
    reference.set_epoch(0)
    assert run_epoch("graphs", original) == run_epoch("graphs", reference)


def test_forked_ranks_count_their_passes_separately(directory):
    dataset = create_dataset("graphs", directory, shuffle=True)
    context = get_context("fork")
    results = context.SimpleQueue()
    for _ in range(2):
        rank = context.Process(target=lambda: results.put(run_epoch("graphs", dataset)))
        rank.start()
        rank.join(120)
        assert rank.exitcode == 0
    assert results.get() == results.get() == run_epoch("graphs", dataset)


def test_even_batches_with_fewer_items_than_ranks_raises(directory):
    with pytest.raises(ValueError, match="a batch each"):
        len(GraphDataset(directory / "graphs.bin", 4, indices=[7], part=(0, 2)))
    uneven = GraphDataset(directory / "graphs.bin", 4, indices=[7], part=(0, 2), even=False)
    assert len(uneven) == 0


def prepare_loader(dataset, dispatch_batches=None):
    configuration = DataLoaderConfiguration(dispatch_batches=dispatch_batches)
    accelerator = Accelerator(cpu=True, dataloader_config=configuration)
    return accelerator.prepare(DataLoader(dataset, batch_size=None))


@FOR_EACH_KIND
def test_single_process_accelerate_preserves_batches_or_raises(directory, kind):
    dataset, reference = (create_dataset(kind, directory, shuffle=True) for _ in range(2))
    loader = prepare_loader(dataset, dispatch_batches=False)
    for _ in range(2):
        assert run_epoch(kind, loader) == run_epoch(kind, reference)
    dataset.set_epoch(9)
    reference.set_epoch(9)
    assert run_epoch(kind, loader) == run_epoch(kind, reference)
    if kind == "walks":
        assert run_epoch(kind, prepare_loader(dataset)) == run_epoch(kind, reference)
    else:
        with pytest.raises(ValueError, match="dispatch_batches=False"):
            run_epoch(kind, prepare_loader(dataset))


def test_two_gloo_ranks_stay_synchronized_with_and_without_accelerate(directory, tmp_path):
    run_two_ranks(__file__, directory, tmp_path)
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2))
    assert first.pop("weight") == second.pop("weight") and len(first) == 4 * len(KINDS)
    assert len(set(map(str, (first[f"graphs {epoch}"] for epoch in range(2))))) == 2
    for name in first:
        assert sorted(first[name] + second[name]) == list(range(ITEM_COUNT)), name


def train_as_rank(directory, results):
    rank = Accelerator(cpu=True).process_index
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
    item_ids = {}
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for kind in KINDS:
        # 101 and 102 items: one batch and two batches, unless `even` equalizes the counts.
        datasets = [create_dataset(kind, directory, 101, shuffle=True) for _ in range(3)]
        with pytest.raises(ValueError, match="dispatch_batches=False"):
            next(iter(prepare_loader(datasets[0])))
        loaders = [create_forking_loader(datasets[1])] * 2
        loaders += [prepare_loader(datasets[2], dispatch_batches=False)] * 2
        for pass_index, loader in enumerate(loaders):
            assert len(loader) == 2
            for batch in loader:
                item_ids.setdefault(f"{kind} {pass_index}", []).extend(get_item_ids(kind, batch))
                model(torch.tensor([[float(len(item_ids) + rank)]])).sum().backward()
                optimizer.step()
    (results / f"{rank}.json").write_text(
        json.dumps(item_ids | {"weight": model.module.weight.item()})
    )
    torch.distributed.barrier()


if __name__ == "__main__":
    join_process_group()
    train_as_rank(Path(sys.argv[1]), Path(sys.argv[2]))
