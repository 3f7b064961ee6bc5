"""The shuffle, fields and dtypes of `RowDataset`."""

import gzip
import pickle
import tracemalloc

import numpy as np
import pytest
from torch.utils.data import DataLoader

import shardmill as sm
import torch
from shardmill.torch import RowDataset

pytestmark = pytest.mark.filterwarnings("ignore:Sparse CSR")
ROW_COUNT = 20_000
CLASS_COUNT = 4


def write_sorted_rows(directory, file_count, suffix):
    """Writes rows that are sorted by class, with the row number as their first feature."""
    for index, rows in enumerate(np.array_split(np.arange(ROW_COUNT), file_count)):
        X = np.column_stack([rows, rows % 7 + 0.5])
        label = rows * CLASS_COUNT // ROW_COUNT
        sm.write_rows(directory / f"{index:03}.{suffix}", X, label)
    return sm.open_rows(directory, **({"label_column": 0} if "csv" in suffix else {}))


def get_row_numbers(batches):
    return [batch["X"].to_dense()[:, 0].long().tolist() for batch in batches]


@pytest.mark.parametrize(
    ("file_count", "suffix", "cache"),
    [
        (1, "csv", None),
        (1, "libsvm", None),
        (1, "csv.gz", None),
        (4, "csv", None),
        (4, "libsvm.zst", None),
        (4, "csv.gz", False),
        (40, "csv.gz", False),
    ],
)
def test_shuffled_batches_mix_sorted_classes_for_any_split(tmp_path, file_count, suffix, cache):
    source = write_sorted_rows(tmp_path, file_count, suffix)

    def create_dataset(**options):
        return RowDataset(source, 500, shard_bytes=40_000, shuffle=True, cache=cache, **options)

    batches = list(create_dataset())
    assert min(batch["label"].bincount(minlength=CLASS_COUNT).min() for batch in batches) > 50
    expected = get_row_numbers(batches)
    assert np.array_equal(np.sort(np.concatenate(expected)), np.arange(ROW_COUNT))
    loader = DataLoader(create_dataset(), None, num_workers=2, multiprocessing_context="fork")
    assert sorted(get_row_numbers(loader)) == sorted(expected)
    last_part = pickle.loads(pickle.dumps(create_dataset(part=(4, 5))))
    assert get_row_numbers(last_part) == expected[-8:]


def test_shuffled_pass_has_bounded_memory(tmp_path):
    sm.write_rows(tmp_path / "rows.csv.gz", np.ones((100_000, 20)))
    dataset = RowDataset(tmp_path / "rows.csv.gz", 100, shard_bytes=400_000, shuffle=True)
    tracemalloc.start()  # Windows are NumPy's allocations, which this traces.
    try:
        assert sum(len(batch["X"]) for batch in dataset) == 100_000
        assert 400_000 < tracemalloc.get_traced_memory()[1] < 4 * 400_000
    finally:
        tracemalloc.stop()


def test_empty_source_yields_no_batches(tmp_path):
    (tmp_path / "rows.csv").write_text("a,b\n")
    assert list(RowDataset(tmp_path / "rows.csv", 4, shuffle=True, header=True)) == []


def test_shuffle_keeps_queries_intact_and_fields_aligned(tmp_path):
    lines = [f"{row}:2 qid:{row // 3} {row % 5}:{row % 4}:{row} 9:7:1\n" for row in range(60)]
    (tmp_path / "a.gz").write_bytes(gzip.compress("".join(lines[:31]).encode()))
    (tmp_path / "b.txt").write_text("".join(lines[31:]))
    batches = list(RowDataset(tmp_path, 8, shard_bytes=200, shuffle=True))
    assert [batch["group"].tolist() for batch in batches] == [[3] * 8, [3] * 8, [3] * 4]
    for batch in batches:
        rows = batch["label"].long()
        assert torch.equal(batch["qid"], rows // 3)
        assert torch.equal(rows % 3, torch.arange(len(rows)) % 3)
        assert torch.equal(batch["field"][::2].long(), rows % 5)
        assert torch.equal(batch["X"].values()[::2].long(), rows)


def test_unshuffled_dense_batches_are_views_of_one_array(tmp_path):
    sm.write_rows(tmp_path / "rows.csv", np.arange(40.0).reshape(20, 2) + 0.5)
    first, second = (batch["X"] for batch in RowDataset(tmp_path / "rows.csv", 10))
    assert second.data_ptr() == first.data_ptr() + 80 and second[0].tolist() == [20.5, 21.5]


@pytest.mark.parametrize("class_count", [2, 3])
def test_default_dtypes_work_with_classification_losses(tmp_path, class_count):
    rows = "".join(f"{row % class_count},{row / 10},1.5\n" for row in range(20))
    (tmp_path / "rows.csv").write_text("y,a,w\n" + rows)
    dataset = RowDataset(tmp_path / "rows.csv", 8, label_column="y", weight_column="w")
    model = torch.nn.Linear(1, 3)
    criterion = torch.nn.CrossEntropyLoss()
    if class_count == 2:
        model = torch.nn.Sequential(torch.nn.Linear(1, 1), torch.nn.Sigmoid(), torch.nn.Flatten(0))
        criterion = torch.nn.BCELoss()
    for batch in DataLoader(dataset, batch_size=None):
        criterion(model(batch["X"]), batch["label"]).backward()
        assert batch["weight"].dtype == torch.float32
    assert all(parameter.grad.any() for parameter in model.parameters())


@pytest.mark.parametrize(
    ("labels", "requested", "expected"),
    [
        ([0, 1], torch.int64, torch.int64),
        ([0, 2**24 + 1], None, torch.int64),
        ([-1, 2**24 + 1], None, torch.float64),
        ([0.5, 1e300], None, torch.float64),
        ([3, 0.5], None, torch.float32),
        ([3, np.nan], None, torch.float32),
        ([3, 0.1], torch.float64, torch.float64),
    ],
)
def test_label_dtype_is_the_same_in_every_batch(tmp_path, labels, requested, expected):
    (tmp_path / "rows.libsvm").write_text("".join(f"{label} 0:1\n" for label in labels))
    batches = list(RowDataset(tmp_path / "rows.libsvm", 1, shard_bytes=4, label_dtype=requested))
    assert {batch["label"].dtype for batch in batches} == {expected}
    np.testing.assert_equal([batch["label"].item() for batch in batches], labels)


def test_integer_label_dtype_rejects_fractional_labels(tmp_path):
    (tmp_path / "rows.libsvm").write_text("1.5 0:1\n")
    with pytest.raises(ValueError, match=r"label_dtype=torch\.int64 .* 1\.5"):
        list(RowDataset(tmp_path / "rows.libsvm", 1, label_dtype=torch.int64))


@pytest.mark.parametrize("shuffle", [False, True])
def test_repeated_libsvm_indices_yield_valid_csr_tensor(tmp_path, shuffle):
    (tmp_path / "rows.libsvm").write_text("1 2:1 0:4 2:2\n" * 2)
    (batch,) = RowDataset(tmp_path / "rows.libsvm", 2, shuffle=shuffle)
    X = batch["X"]
    components = X.crow_indices(), X.col_indices(), X.values()
    validated = torch.sparse_csr_tensor(*components, X.shape, check_invariants=True)
    assert validated.to_dense().tolist() == [[4, 0, 3]] * 2


@pytest.mark.parametrize("shuffle", [False, True])
def test_repeated_libffm_indices_are_summed_and_keep_their_entries(tmp_path, shuffle):
    (tmp_path / "rows.ffm").write_text("1 7:2:1 8:2:2\n" * 2)
    (batch,) = RowDataset(tmp_path / "rows.ffm", 2, shuffle=shuffle)
    assert (batch["X"].col_indices().tolist(), batch["X"].values().tolist()) == ([2, 2], [3, 3])
    assert batch["field"].tolist() == [7, 7]
    entries = {name: values.tolist() for name, values in batch["entries"].items()}
    assert entries == {
        "offsets": [0, 2, 4],
        "field": [7, 8] * 2,
        "index": [2] * 4,
        "value": [1, 2] * 2,
    }


@pytest.mark.parametrize("classes", ["012", "abc"])
def test_validation_set_inherits_training_label_dtype(tmp_path, classes):
    for name, labels in [("train.csv", classes), ("valid.csv", classes[:2])]:
        (tmp_path / name).write_text("y,x\n" + "".join(f"{label},1\n" for label in labels))
    options = {"label_column": "y", "categorical_columns": "y" if classes == "abc" else ()}
    train = RowDataset(tmp_path / "train.csv", 8, dtype=torch.float64, **options)
    like = train.source if classes == "abc" else train
    (batch,) = RowDataset(tmp_path / "valid.csv", 8, like=like)
    assert (batch["label"].dtype, batch["X"].dtype) == (torch.int64, torch.float64)
