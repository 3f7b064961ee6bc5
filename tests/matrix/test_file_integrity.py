"""Manually written metadata, and corruption that the reader of any one part must detect."""

import json
import pickle
import shutil

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import io, sparse

import shardmill as sm


def write_with_metadata(path, text, metadata):
    path.write_text(text)
    path.with_name(path.name + ".mtd").write_text(metadata)
    return path


def test_banner_with_one_percent_sign_reads_as_in_scipy(tmp_path):
    path = tmp_path / "a.mtx"
    path.write_text("%MatrixMarket matrix coordinate pattern symmetric\n3 3 2\n2 1\n3 2\n")
    assert_array_equal(sm.read_matrix(path).toarray(), io.mmread(path, spmatrix=False).toarray())


@pytest.mark.parametrize(
    ("fields", "text", "expected"),
    [
        (
            {"naStrings": ["-999"], "fill": True, "default": 7},
            "1,-999\n3,\n",
            [[1, np.nan], [3, 7]],
        ),
        ({"naStrings": "gone\xb7-1"}, "-1,gone\n,gone\n", [[np.nan, np.nan], [0, np.nan]]),
        ({"fill": False}, "1,\n,\n", [[1, np.nan], [np.nan, np.nan]]),
    ],
)
def test_csv_applies_missing_value_metadata(tmp_path, fields, text, expected):
    path = write_with_metadata(tmp_path / "x.csv", text, json.dumps({"format": "csv", **fields}))
    assert_array_equal(sm.read_matrix(path), expected)


def test_metadata_may_have_a_trailing_comma(tmp_path):
    metadata = '{"data_type":"matrix","format":"text","rows":2,"cols":2,}'
    path = write_with_metadata(tmp_path / "a.ijv", "1 1 5\n2 2 7\n", metadata)
    assert sm.read_matrix(path).toarray().tolist() == [[5, 0], [0, 7]]


def test_handwritten_libsvm_metadata_excludes_the_label(tmp_path):
    metadata = '{"format": "libsvm", "rows": 2, "cols": 2}'
    path = write_with_metadata(tmp_path / "a.libsvm", "1 1:0.25 2:3\n-1 1:0.5\n", metadata)
    assert sm.read_matrix(path).toarray().tolist() == [[0.25, 3, 1], [0.5, 0, -1]]
    path.write_text("1 3:1\n1 1:1\n")
    with pytest.raises(sm.DataError, match=r"\.mtd"):
        sm.read_matrix(path)


def assert_every_reader_fails(path, pattern):
    for part in [(0, 1), (0, 3), (1, 3), (2, 3)]:
        with pytest.raises(sm.DataError, match=pattern):
            sm.read_matrix(path, part=part)
        with pytest.raises(sm.DataError, match=pattern):
            list(sm.scan_matrix(path, part=part))
    with pytest.raises(sm.DataError, match=pattern):
        pickle.dumps(sm.open_matrix(path))


def test_csv_directory_with_missing_part_fails_for_every_part(tmp_path):
    (directory := tmp_path / "X").mkdir()
    for index in range(3):
        (directory / f"part-0000{index}").write_text("1,2\n3,4\n")
    (tmp_path / "X.mtd").write_text('{"format": "csv", "rows": 6, "cols": 2}')
    assert sum(len(sm.read_matrix(directory, part=(index, 2))) for index in range(2)) == 6
    (directory / "part-00001").rename(directory / "part-00001._COPYING_")
    assert_every_reader_fails(directory, "6 rows")


def test_dense_block_with_zeros_does_not_hide_a_missing_part(tmp_path):
    block_row = np.tile([[1.0, 1.0], [1.0, 0.0]], (500, 1))
    sm.write_matrix(tmp_path / "band.bin", block_row)
    (directory := tmp_path / "X").mkdir()
    shutil.copy(tmp_path / "band.bin", directory / "part-00000")
    metadata = {"format": "binary", "rows": 1100, "cols": 2, "nnz": 1500}
    (tmp_path / "X.mtd").write_text(json.dumps(metadata))
    assert sm.read_matrix(directory).sum() == 1500
    (tmp_path / "X.mtd").write_text(json.dumps(metadata | {"nnz": 1650}))
    assert_every_reader_fails(directory, "blocks are missing")


def test_corrupt_uncompressed_npz_fails_checksum_for_every_part(tmp_path):
    path = tmp_path / "X.npz"
    sparse.save_npz(path, sparse.csr_array(np.arange(1.0, 61).reshape(30, 2)), compressed=False)
    path.write_bytes(path.read_bytes().replace(np.float64(31).tobytes(), np.float64(7).tobytes()))
    assert_every_reader_fails(path, "checksum")


@pytest.mark.parametrize(
    "sweep_arguments", [("/", "mean"), ("-", "sum"), ("*", "min"), ("softmax",)]
)
def test_sweep_requires_index_base_when_ambiguous_base_changes_result(sweep_arguments, tmp_path):
    source = tmp_path / "a.libsvm"
    target = tmp_path / "b.libsvm"
    source.write_text("1 1:1 2:3\n" * 5000)
    with pytest.raises(sm.DataError, match="index_base=1"):
        sm.sweep_file(source, target, *sweep_arguments)
    sm.sweep_file(source, target, "/", "sum")
    for index_base, mean in [(1, 2), (0, 4 / 3)]:
        sm.sweep_file(source, target, "/", "mean", index_base=index_base)
        assert sm.read_rows(target, dtype="float64").X[0, 2] == 3 / mean
    source.write_text(source.read_text() + "1 0:1\n")
    sm.sweep_file(source, target, *sweep_arguments)
