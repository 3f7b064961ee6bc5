import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_svmlight_file

import shardmill as sm
from row_checks import make_random_sparse, to_bits


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("index_base", [0, 1])
def test_libsvm_round_trips_bit_for_bit_with_shardmill_and_scikit_learn(
    tmp_path, dtype, index_base
):
    X = make_random_sparse(500, 30, dtype=dtype)
    path = str(tmp_path / "out.libsvm.gz")
    X.data[:7] = [np.nan, np.inf, -np.inf, -0.0, 0.0, 7.038531e-26, 1e-45]
    label = np.random.default_rng(0).standard_normal(500)
    qid = np.arange(500) // 7 + 2**40
    sm.write_rows(path, X, label, qid=qid, index_base=index_base)
    rows = sm.read_rows(path, index_base=index_base, num_features=30, dtype=dtype)
    sklearn_result = load_svmlight_file(
        path, zero_based=not index_base, n_features=30, dtype=dtype, query_id=True
    )
    for actual in [(rows.X, rows.label, rows.qid), sklearn_result]:
        assert list(map(to_bits, actual)) == list(map(to_bits, (X, label, qid)))


def test_output_text_matches_expected(tmp_path):
    X = sparse.csr_array(([2.5, 1, 0], [3, 0, 1], [0, 2, 2, 3]), shape=(3, 4))
    expected = {
        "out.txt": "1:0.5 qid:4 0:1 3:2.5\n0:1 qid:4\n-1:2 qid:9 1:0\n",
        "out.csv": "1,0.5,4,1,0,0,2.5\n0,1,4,0,0,0,0\n-1,2,9,0,0,0,0\n",
    }
    for name, text in expected.items():
        sm.write_rows(tmp_path / name, X, [1, 0, -1], weight=[0.5, 1, 2], qid=[4, 4, 9])
        assert (tmp_path / name).read_text() == text


@pytest.mark.parametrize("name", ["out.csv", "out.tsv.zst", "out.libsvm"])
def test_dense_rows_round_trip(tmp_path, name):
    X = np.random.default_rng(0).standard_normal((50, 12)).astype(">f4")[:, ::2]
    X[3], X[4, 0], X[:, -1] = np.nan, 0, np.nan
    sm.write_rows(tmp_path / name, X)
    actual = sm.read_rows(tmp_path / name).X
    np.testing.assert_array_equal(actual.toarray() if sparse.issparse(actual) else actual, X)


def test_empty_sparse_row_is_kept_in_csv(tmp_path):
    sm.write_rows(tmp_path / "out.csv", sparse.csr_array([[0, 0], [1, 0], [0, 0]]))
    X = sm.read_rows(tmp_path / "out.csv", num_features=2).X
    np.testing.assert_array_equal(X, [[0, 0], [1, 0], [0, 0]])


def test_names_fields_and_multiple_labels_round_trip(tmp_path):
    X = sparse.csr_array([[1, 0, 2], [0, 3, 0]])
    names = ["a,b", 'say "x"', " #1"]
    sm.write_rows(tmp_path / "out.csv", X, [[1, 2], [3, 4]], names=names)
    rows = sm.read_rows(tmp_path / "out.csv", label_column=["label0", "label1"])
    assert (rows.names, rows.label.tolist()) == (names, [[1, 2], [3, 4]])
    sm.write_rows(tmp_path / "out.ffm", X, [1, 0], field=[5, 6, 7])
    assert (tmp_path / "out.ffm").read_text() == "1 5:0:1 6:2:2\n0 7:1:3\n"
    sm.write_rows(tmp_path / "out.txt", X, [[1, 0, 1], [0, 0, 0]])
    assert load_svmlight_file(tmp_path / "out.txt", multilabel=True)[1] == [(0, 2), ()]


def test_batches_are_appended_to_one_file(tmp_path):
    with sm.RowWriter(tmp_path / "out.csv") as writer:
        for batch in range(3):
            writer.write([[batch, 1]], [batch], names=["a", "b"])
    assert (tmp_path / "out.csv").read_text() == "label,a,b\n0,0,1\n1,1,1\n2,2,1\n"


@pytest.mark.parametrize(
    ("name", "X", "arguments", "pattern"),
    [
        ("out.txt", [[1], [2]], {"label": [1]}, "label is for 1 rows"),
        ("out.txt", [[1]], {"label": [[0.5, 2]]}, "only as 0 or 1"),
        ("out.txt", [1, 2], {}, "2-D"),
        ("out.ffm", [[1]], {}, "field"),
        ("out.parquet", [[1]], {}, "not as .parquet"),
        ("out.csv", sparse.csr_array(([1, 2], [0, 0], [0, 2])), {}, "twice"),
        ("out.csv", [[1]], {"names": ["a\nb"]}, "line end"),
    ],
)
def test_failed_write_preserves_existing_file(write_file, name, X, arguments, pattern):
    path = write_file("earlier", name)
    with pytest.raises(ValueError, match=pattern):
        sm.write_rows(path, X, **arguments)
    assert (path.read_text(), list(path.parent.iterdir())) == ("earlier", [path])


@pytest.mark.parametrize("names", [["0", "1"], ["2019", "2020"], ["id", "7"]])
def test_numeric_names_round_trip_as_header(tmp_path, names):
    sm.write_rows(tmp_path / "rows.csv", np.eye(2), names=names)
    rows = sm.read_rows(tmp_path / "rows.csv")
    assert (rows.names, rows.X.tolist()) == (names, [[1, 0], [0, 1]])


def test_batch_with_different_names_is_rejected(tmp_path):
    writer = sm.RowWriter(tmp_path / "rows.csv")
    writer.write(np.eye(2), names=["a", "b"])
    with pytest.raises(ValueError, match="names differ"):
        writer.write(np.eye(2), names=["b", "a"])


def test_writer_can_be_closed_inside_with_block(tmp_path):
    with sm.RowWriter(tmp_path / "rows.csv") as writer:
        writer.write(np.eye(2))
        assert writer.close() == 2
    assert len(sm.read_rows(tmp_path / "rows.csv")) == 2
