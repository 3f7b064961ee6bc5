"""The XGBoost adapter, compared with matrices that XGBoost builds in memory."""

import gzip
import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy import sparse

import shardmill as sm
from shardmill.xgboost import FileIter, read_dmatrix

CONSUMERS = ["DMatrix", "QuantileDMatrix", "ExtMemQuantileDMatrix", "read_dmatrix"]


def generate_features(row_count=1500, column_count=8, seed=0):
    """Returns `X` and a score. Few distinct values give every quantile sketch the same cuts."""
    random = np.random.default_rng(seed)
    X = random.integers(1, 9, (row_count, column_count)) * (
        random.random((row_count, column_count)) < 0.7
    )
    return sparse.csr_array(X.astype("f4")), X[:, 0] - X[:, 1] + random.standard_normal(row_count)


def create_dmatrix(consumer, source, cache_directory, ref=None, **options):
    if consumer == "read_dmatrix":
        return read_dmatrix(source, **options)
    cache = None if consumer == "QuantileDMatrix" else cache_directory / "cache"
    settings = {"enable_categorical": True} if "categorical_columns" in options else {}
    if ref is not None and consumer != "DMatrix":
        settings["ref"] = ref
    return getattr(xgboost, consumer)(
        FileIter(source, cache_prefix=cache, batch_bytes=9000, **options), **settings
    )


def assert_same_model(parameters, streamed, in_memory):
    predictions = [
        xgboost.train(parameters | {"nthread": 1}, data, 5).predict(in_memory)
        for data in (streamed, in_memory)
    ]
    np.testing.assert_allclose(*predictions, rtol=1e-5, atol=1e-5)
    assert predictions[0].std() > 0.05


@pytest.mark.parametrize("consumer", CONSUMERS)
def test_classification_with_weights_and_margins_matches_in_memory_model(consumer, tmp_path):
    X, score = generate_features()
    path = tmp_path / "train.libsvm.gz"
    label = score > 0
    weight = 1 + np.arange(1500) % 3
    margin = np.arange(1500) % 5 / 4
    sm.write_rows(path, X, label, weight=weight)
    np.savetxt(f"{path}.base_margin", margin)
    in_memory = xgboost.DMatrix(X, label, weight=weight, base_margin=margin)
    assert_same_model(
        {"objective": "binary:logistic"}, create_dmatrix(consumer, path, tmp_path), in_memory
    )


@pytest.mark.parametrize("consumer", CONSUMERS)
def test_ranking_with_weights_and_descending_64_bit_qids_matches_in_memory_model(
    consumer, tmp_path
):
    X, score = generate_features()
    path = tmp_path / "train.libsvm"
    query = np.arange(1500) // 30
    label = np.clip(score // 2, 0, 3)
    sm.write_rows(path, X, label, qid=(50 - query) << 32, weight=1 + query % 2)
    streamed = create_dmatrix(consumer, path, tmp_path)
    assert streamed.get_group().tolist() == [30] * 50
    in_memory = xgboost.DMatrix(X, label, qid=query, weight=1 + np.arange(50) % 2)
    assert_same_model({"objective": "rank:ndcg"}, streamed, in_memory)


@pytest.mark.parametrize("consumer", CONSUMERS)
def test_multiple_outputs_match_in_memory_model(consumer, tmp_path):
    X, score = generate_features()
    label = np.column_stack([score > 0, score > 2, score < -1])
    sm.write_rows(tmp_path / "train.libsvm", X, label)
    streamed = create_dmatrix(consumer, tmp_path / "train.libsvm", tmp_path, multilabel=True)
    assert_same_model({"objective": "binary:logistic"}, streamed, xgboost.DMatrix(X, label))
    label = np.column_stack([score, -2 * score])
    sm.write_rows(tmp_path / "train.csv", X, label)
    streamed = create_dmatrix(consumer, tmp_path / "train.csv", tmp_path, label_column=[0, 1])
    assert_same_model({}, streamed, xgboost.DMatrix(X.toarray(), label))


@pytest.mark.parametrize("consumer", CONSUMERS)
def test_categorical_columns_become_categorical_features(consumer, write_file, tmp_path):
    codes = np.sort(np.random.default_rng(0).integers(0, 9, 1500))
    label = codes % 2 * 3.0
    X = np.column_stack([codes, np.arange(1500) % 4])
    path = write_file(
        "y,color,x|" + "".join(f"{y},c{code},{x}|" for y, (code, x) in zip(label, X, strict=True))
    )
    streamed = create_dmatrix(
        consumer, path, tmp_path, label_column="y", categorical_columns="color"
    )
    assert (streamed.feature_names, streamed.feature_types) == (["color", "x"], ["c", "float"])
    column_options = {
        "feature_names": ["color", "x"],
        "feature_types": ["c", "float"],
        "enable_categorical": True,
    }
    assert_same_model({"max_depth": 1}, streamed, xgboost.DMatrix(X, label, **column_options))


@pytest.mark.parametrize("consumer", CONSUMERS)
@pytest.mark.parametrize("names", [["blue", "green", "red", "é"], [2, 10, 33, 100]])
@pytest.mark.parametrize("header", [True, False])
def test_prediction_data_is_recoded_by_category_name(consumer, names, header, tmp_path):
    codes = np.arange(400) % 4
    frame = pd.DataFrame({"y": codes**2, "kind": np.array(names)[codes], "x": 0.5})
    frame.to_csv(tmp_path / "train.csv", index=False, header=header)
    subset = frame[codes >= 2]
    subset.to_csv(tmp_path / "valid.csv", index=False, header=header)
    options = {"label_column": 0, "categorical_columns": 1}
    train = create_dmatrix(consumer, tmp_path / "train.csv", tmp_path, **options)
    assert train.feature_names == (["kind", "x"] if header else None)
    (tmp_path / "valid").mkdir()
    valid = create_dmatrix(
        consumer, tmp_path / "valid.csv", tmp_path / "valid", ref=train, **options
    )
    scores = {}
    model = xgboost.train(
        {"eta": 1}, train, 10, evals=[(valid, "v")], evals_result=scores, verbose_eval=False
    )
    assert scores["v"]["rmse"][-1] < 0.01
    scored = subset[["kind", "x"]].astype({"kind": "category"})
    np.testing.assert_allclose(model.inplace_predict(scored), subset["y"], atol=0.01)


@pytest.mark.parametrize("consumer", CONSUMERS)
@pytest.mark.parametrize("text", ["1 0:1 0:2 1:5|0 1:1", "1 0:0:1 1:0:2 1:1:5|0 0:1:1"])
def test_repeated_indices_are_summed(consumer, text, write_file, tmp_path):
    X, score = generate_features()
    path = write_file(text)
    model = xgboost.train({}, xgboost.DMatrix(X[:, :2], score), 5)
    expected = np.array([[3, 5], [np.nan, 1]])
    reference = xgboost.QuantileDMatrix(X[:, :2], score)
    actual = model.predict(create_dmatrix(consumer, path, tmp_path, ref=reference))
    np.testing.assert_allclose(actual, model.inplace_predict(expected))


def test_read_dmatrix_accepts_empty_label_column(write_file):
    data = read_dmatrix(write_file("x,y|1,|2,", "later.csv"), label_column="y")
    assert (data.num_row(), data.get_label().size) == (2, 0)


def test_read_dmatrix_supports_cross_validation_and_writes_nothing(tmp_path, monkeypatch):
    X, score = generate_features()
    monkeypatch.chdir(tmp_path)
    sm.write_rows("train.txt", X, score)
    data = read_dmatrix("train.txt?format=libsvm")
    assert os.listdir() == ["train.txt"]
    actual, expected = (xgboost.cv({}, dmatrix, 3) for dmatrix in (data, xgboost.DMatrix(X, score)))
    np.testing.assert_allclose(actual, expected)


@pytest.mark.parametrize("consumer", CONSUMERS[:3])
@pytest.mark.parametrize("delay_seconds", [0.01, 0.03, 0.07, 0.15])
def test_interrupt_during_iteration_is_raised(consumer, delay_seconds, tmp_path):
    X, score = generate_features(20_000)
    sm.write_rows(tmp_path / "train.libsvm", X, score)
    batches = FileIter(
        tmp_path / "train.libsvm",
        cache_prefix=None if consumer == "QuantileDMatrix" else tmp_path / "cache",
        batch_bytes=20_000,
    )
    timer = threading.Timer(delay_seconds, os.kill, (os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        # A swallowed interrupt would end this loop without an exception.
        while True:
            was_sent = not timer.is_alive()
            data = getattr(xgboost, consumer)(batches)
            assert data.num_row() == 20_000
            if was_sent:
                break


def test_dense_rows_with_unsorted_indices_match_in_memory_model(write_file, tmp_path):
    X = np.random.default_rng(0).integers(1, 9, (500, 3))
    path = write_file("".join(f"{a - c} 2:{c} 0:{a} 1:{b}|" for a, b, c in X))
    assert_same_model(
        {}, create_dmatrix("QuantileDMatrix", path, tmp_path), xgboost.DMatrix(X, X[:, 0] - X[:, 2])
    )


def test_early_stopping_with_fewer_validation_features_matches_in_memory_model(tmp_path):
    X, score = generate_features()
    narrow, narrow_score = generate_features(300, 5, seed=1)
    sm.write_rows(tmp_path / "train.txt", X, score)
    sm.write_rows(tmp_path / "valid.txt", narrow, narrow_score)
    batches = FileIter(f"{tmp_path}/train.txt?format=libsvm#{tmp_path}/pages", batch_bytes=9000)
    train = xgboost.ExtMemQuantileDMatrix(batches)
    assert list(tmp_path.glob("pages*"))
    valid = FileIter(
        tmp_path / "valid.txt", like=batches.source, cache_prefix=tmp_path / "valid-pages"
    )
    narrow.resize(300, 8)
    pairs = [
        (train, xgboost.ExtMemQuantileDMatrix(valid, ref=train)),
        (xgboost.DMatrix(X, score), xgboost.DMatrix(narrow, narrow_score)),
    ]
    stopping_options = {"early_stopping_rounds": 3, "verbose_eval": False}
    actual, expected = (
        xgboost.train({"nthread": 1}, train_set, 200, evals=[(valid_set, "v")], **stopping_options)
        for train_set, valid_set in pairs
    )
    assert actual.best_iteration == expected.best_iteration < 100
    assert actual.best_score == pytest.approx(expected.best_score, rel=1e-5)


def test_qids_with_equal_low_32_bits_are_distinct_queries(write_file):
    data = xgboost.QuantileDMatrix(FileIter(write_file("1 qid:1 1:1|0 qid:4294967297 1:2")))
    assert data.get_group().tolist() == [1, 1]


def test_compressed_input_is_decoded_once(write_file, tmp_path):
    path = write_file(gzip.compress(b"a,y\n" + b"1.5,1\n" * 1000), "train.csv.gz")
    batches = FileIter(path, label_column="y", batch_bytes=999)
    path.unlink()
    assert xgboost.QuantileDMatrix(batches).num_row() == 1000


def test_unsupported_or_malformed_input_is_rejected(write_file):
    with pytest.raises(ValueError, match="XGBoost supports up to"):
        FileIter(write_file(f"1 {2**32}:1"))
    with pytest.raises(sm.DataError, match="qid 4 differ in weight"):
        xgboost.QuantileDMatrix(FileIter(write_file("1:1 qid:4 1:1|1:2 qid:4 1:1")))
    with pytest.raises(sm.DataError, match=":2:"):
        xgboost.QuantileDMatrix(FileIter(write_file("1 1:1|1 1:x")))


@pytest.mark.extra
def test_two_distributed_workers_match_single_process_model(tmp_path):
    X, score = generate_features()
    # The first worker's local rows have fewer features than the second's.
    X = sparse.csr_array(X.toarray() * ((np.arange(1500)[:, None] >= 600) | (np.arange(8) < 4)))
    label = np.clip(score // 2, 0, 3)
    query = np.arange(1500) // 30
    for name in ["all.txt", "all.txt.gz"]:
        sm.write_rows(tmp_path / name, X, label, qid=query)
    sm.write_rows(tmp_path / "local0.txt", X[:600, :4], label[:600], qid=query[:600])
    sm.write_rows(tmp_path / "local1.txt", X[600:], label[600:], qid=query[600:])
    sm.write_rows(tmp_path / "unbalanced1.txt", X, label, qid=query)
    (tmp_path / "unbalanced0.txt").touch()
    (tmp_path / "bad.csv").write_text("1,2\n" * 1000 + "1,x\n")
    # The workers listen on every interface, so they get a network that has only loopback.
    argv = [
        "unshare",
        "--map-root-user",
        "--net",
        sys.executable,
        Path(__file__).parent / "xgboost_workers.py",
    ]
    subprocess.run(argv, cwd=tmp_path, check=True, timeout=120)

    first, second = (json.loads((tmp_path / f"rank{rank}.json").read_text()) for rank in range(2))
    assert "different files" in first.pop("mismatch_error") and "different files" in second.pop(
        "mismatch_error"
    )
    assert first.pop("error_lines") == second.pop("error_lines") == [1001, 1001]
    assert first.pop("in_memory_rows") + second.pop("in_memory_rows") == 1500
    full_matrix = xgboost.DMatrix(X, label, qid=query)
    expected = xgboost.train({"objective": "reg:squarederror"}, full_matrix, 5).predict(full_matrix)
    for case in first:
        row_counts, feature_counts, query_counts = zip(first[case], second[case], strict=True)
        assert (sum(row_counts), feature_counts, sum(query_counts)) == (1500, (8, 8), 50)
        assert (min(row_counts) == 0) == (case in ("compressed", "unbalanced"))
        predicted = xgboost.Booster(model_file=tmp_path / f"{case}.ubj").predict(full_matrix)
        np.testing.assert_allclose(predicted, expected, rtol=1e-4, atol=1e-4)
