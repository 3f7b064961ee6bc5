"""Row and matrix files from release 0.1.0 must stay readable. Other suites test other files."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import shardmill as sm

X = np.arange(12).reshape(4, 3) / 4
LABELS = [1, 0, 0, 1]


@pytest.fixture
def release_directory(test_data):
    return test_data / "released/0.1.0"


def to_dense(matrix):
    return sparse.csr_array(matrix).toarray()


@pytest.mark.parametrize("suffix", ["bin", "ijv", "libsvm", "mtx", "npy", "npz"])
def test_matrix_reads_in_full_and_in_parts(release_directory, suffix):
    path = release_directory / f"matrix.{suffix}"
    assert_array_equal(to_dense(sm.read_matrix(path)), X)
    parts = [to_dense(sm.read_matrix(path, part=(index, 3))) for index in range(3)]
    assert_array_equal(np.vstack(parts), X)


def test_compressed_csv_reads(release_directory):
    rows = sm.read_rows(release_directory / "rows.csv.gz", label_column=0)
    assert_array_equal(rows.X, X)
    assert (rows.label.tolist(), rows.names) == (LABELS, None)


def test_libsvm_rows_with_weights_and_qids(release_directory):
    rows = sm.read_rows(release_directory / "rows.libsvm.zst")
    assert_array_equal(to_dense(rows.X), X)
    assert rows.label.tolist() == LABELS
    assert (rows.weight.tolist(), rows.qid.tolist()) == ([2, 2, 0.5, 0.5], [7, 7, 8, 8])


def test_pickled_csv_source_encodes_new_rows(release_directory, tmp_path):
    source = pickle.loads((release_directory / "row_source.pickle").read_bytes())
    (tmp_path / "new.csv").write_text("n,site\n3,west\n")
    for like in (source, pickle.loads(pickle.dumps(source))):
        assert (like.names, like.fields, like.dtype) == (["n", "site"], ["label"], "float32")
        assert like.categories == {1: ["east", "north", "west"]}
        assert sm.read_rows(tmp_path / "new.csv", like=like).X.tolist() == [[3, 2]]


def test_pickled_libsvm_sources_encode_new_rows(release_directory, tmp_path):
    ranking, classes = pickle.loads((release_directory / "libsvm_sources.pickle").read_bytes())
    (path := tmp_path / "new.libsvm").write_text("1 1:5\n")
    assert ranking.fields == ["label", "weight", "qid", "group"]
    rows = sm.read_rows(path, like=ranking)
    assert (rows.X.dtype, rows.X.toarray().tolist()) == ("float64", [[5, 0, 0, 0]])
    rows = sm.read_rows(path, like=classes)
    assert (rows.X.toarray().tolist(), rows.label.toarray().tolist()) == ([[0, 5, 0]], [[0, 1, 0]])


def test_source_from_a_later_release_is_rejected(release_directory):
    native = pickle.loads((release_directory / "row_source.pickle").read_bytes())._native
    (state,) = native.__getnewargs__()
    with pytest.raises(sm.DataError, match="format version 99"):
        type(native)(b"\0\x63" + state[2:])
