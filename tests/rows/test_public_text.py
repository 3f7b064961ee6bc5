import json

import numpy as np
import pytest
import xgboost

from row_checks import assert_split_invariant, capture_read_error
from shardmill.xgboost import FileIter


def test_samples_match_their_reference_readers(samples):
    records = json.loads((samples / "text/expected.json").read_text())
    assert capture_read_error(samples / "text/sklearn/svmlight_invalid.txt").line == 1
    for name, expected in records.items():
        if "error" in expected:
            continue
        options = {"index_base": expected["index_base"] or 0, "multilabel": "labels" in expected}
        options |= {"label_column": 0} if expected["format"] == "tsv" else {}
        rows = assert_split_invariant(
            samples / "text" / name, batch_bytes=[9000], dtype="f8", **options
        )
        values = rows.X.ravel() if isinstance(rows.X, np.ndarray) else rows.X.data
        labels = rows.label.indices if options["multilabel"] else rows.label
        actual = {
            "rows": len(rows),
            "columns": rows.X.shape[1],
            "nnz": values.size,
            "value_sum": values[np.isfinite(values)].sum(),
            "label_sum": None if labels is None else labels.sum(),
            "query_groups": None if rows.group is None else len(rows.group),
            "weight_sum": None if rows.weight is None else rows.weight.sum(),
            "init_score_sum": None if rows.base_margin is None else rows.base_margin.sum(),
            "fields": None if rows.field is None else rows.field.max() + 1,
        }
        if name.startswith("tfranking/"):
            # These rows repeat indices, which the reference reader counts as separate entries.
            lines = (samples / "text" / name).read_text().splitlines()
            indices = [{entry.split(":")[0] for entry in line.split()[2:]} for line in lines]
            expected["nnz"] = sum(map(len, indices))
        expected_statistics = {
            key: expected[key] for key in actual if expected.get(key) is not None
        }
        assert {key: value for key, value in actual.items() if value is not None} == pytest.approx(
            expected_statistics
        ), name


def test_xgboost_trains_on_agaricus_from_external_memory(samples, tmp_path):
    directory = samples / "text/xgboost"
    batches = FileIter(
        f"{directory}/agaricus.txt.train?format=libsvm#{tmp_path}/cache", batch_bytes=200_000
    )
    train = xgboost.ExtMemQuantileDMatrix(batches)
    test = xgboost.QuantileDMatrix(
        FileIter(directory / "agaricus.txt.test", like=batches), ref=train
    )
    model = xgboost.train({"objective": "binary:logistic"}, train, 10)
    assert (train.num_row(), train.num_col()) == (6513, 127)
    np.testing.assert_array_equal(model.predict(test) > 0.5, test.get_label())


@pytest.mark.parametrize("name", ["lightgbm/rank.test", "tfranking/train.txt"])
def test_xgboost_trains_ranker_on_sample_queries(samples, tmp_path, name):
    batches = FileIter(samples / "text" / name, cache_prefix=tmp_path / "cache", batch_bytes=9000)
    train = xgboost.ExtMemQuantileDMatrix(batches)
    history = {}
    assert len(train.get_group()) == {"lightgbm/rank.test": 50, "tfranking/train.txt": 27}[name]
    xgboost.train(
        {"objective": "rank:ndcg"},
        train,
        10,
        evals=[(train, "t")],
        evals_result=history,
        verbose_eval=False,
    )
    scores = history["t"]["ndcg@32"]
    assert scores[-1] > max(scores[0], 0.9)
