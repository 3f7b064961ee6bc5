"""Matrix files, compared with samples from SystemDS and with NumPy's and SciPy's I/O."""

import gzip
import json
import pickle
import shutil

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import shardmill as sm
from matrix.matrix_checks import to_dense

SUFFIXES = ["npy", "npz", "mtx", "mtx.gz", "csv", "libsvm", "bin", "ijv", "ijv.zst"]
SPECIAL = [[1, np.nan, -2.5], [0, 0, 0], [1e-7, 1e21, np.inf]]


@pytest.fixture
def matrix_data(test_data):
    return test_data / "matrix"


def generate_matrix(row_count, column_count, density=1.0, dtype=np.float64):
    rng = np.random.default_rng([row_count, column_count])
    stored = rng.random((row_count, column_count)) < density
    return np.where(stored, rng.standard_normal(stored.shape), 0).astype(dtype)


def assert_reads_as(path, expected):
    opened = pickle.loads(pickle.dumps(sm.open_matrix(path)))
    assert_array_equal(to_dense(sm.read_matrix(path)), expected)
    parts = [sm.read_matrix(opened, part=(k, 3)) for k in range(3)]
    batches = [batch for k in range(2) for batch in sm.scan_matrix(opened, part=(k, 2))]
    for chunks in (parts, batches):
        assert all(sp.issparse(X) == opened.sparse and X.dtype == opened.dtype for X in chunks)
        assert_array_equal(np.vstack([to_dense(X) for X in chunks]), expected)


@pytest.mark.parametrize("suffix", ["bin", "csv", "ijv", "mtx", "libsvm"])
def test_systemds_samples_read_correctly(matrix_data, suffix):
    assert_reads_as(matrix_data / f"special.{suffix}", SPECIAL)
    for name in ["dense", "sparse"]:
        path = matrix_data / f"{name}.{suffix}".replace("sparse.csv", "sparse.csv.gz")
        assert_reads_as(
            path, scipy.io.mmread(matrix_data / f"{name}.mtx", spmatrix=False).toarray()
        )


def test_systemds_edge_case_samples_read_correctly(matrix_data):
    assert_reads_as(matrix_data / "dense_sync.bin", np.arange(1, 13014).reshape(1001, 13))
    assert_reads_as(matrix_data / "zero.ijv", np.zeros((3, 4)))
    assert_reads_as(matrix_data / "zero.mtx", np.zeros((3, 4)))
    column = sm.read_matrix(matrix_data / "column.bin")
    nonzeros = json.loads((matrix_data / "column.bin.mtd").read_text())["nnz"]
    assert (column.shape, column.nnz) == ((1200, 1), nonzeros)
    swept = sm.sweep(sm.read_matrix(matrix_data / "dense.bin"), "/", "uark+")
    assert_allclose(sm.read_matrix(matrix_data / "dense_div_rowsums_spark.bin"), swept, rtol=1e-15)


@pytest.mark.parametrize("name", ["dense.bin", "column.bin", "special.bin"])
def test_written_binary_blocks_match_systemds_bytes(matrix_data, tmp_path, name):
    sm.write_matrix(tmp_path / name, sm.read_matrix(matrix_data / name))
    actual = (tmp_path / name).read_bytes()
    expected = (matrix_data / name).read_bytes()
    assert (actual[:110], actual[126:]) == (expected[:110], expected[126:])


def test_systemml_class_names_are_accepted(matrix_data, tmp_path):
    systemml_bytes = (matrix_data / "special.bin").read_bytes().replace(b"sysds", b"sysml")
    (tmp_path / "old").write_bytes(systemml_bytes)
    shutil.copy(matrix_data / "special.bin.mtd", tmp_path / "old.mtd")
    assert_reads_as(tmp_path / "old", SPECIAL)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_write_and_read_round_trip(tmp_path, suffix):
    mixed = generate_matrix(2100, 1030, 0.0004)
    mixed[1000:2000, 1000:] = 7
    mixed[:1000, :50] = 0
    mixed[:, -1] = 0
    for X in [
        np.array(SPECIAL),
        generate_matrix(2500, 7),
        mixed,
        np.zeros((3, 4)),
        generate_matrix(1001, 1, 0.1),
    ]:
        files = []
        for storage in (np.array, sp.csr_array):
            sm.write_matrix(path := tmp_path / f"X.{suffix}", storage(X))
            files.append(
                gzip.decompress(path.read_bytes()) if "gz" in suffix else path.read_bytes()
            )
        assert_reads_as(path, X)
        assert files[0] == files[1] or "zst" in suffix


@pytest.mark.parametrize("suffix", ["npy", "npz", "mtx", "bin", "ijv", "libsvm"])
def test_zero_row_matrix_round_trips(tmp_path, suffix):
    sm.write_matrix(tmp_path / f"X.{suffix}", np.zeros((0, 5)))
    assert sm.read_matrix(tmp_path / f"X.{suffix}").shape == (0, 5)


def test_output_is_readable_by_numpy_and_scipy(tmp_path):
    X = generate_matrix(300, 20, 0.3, np.float32)
    for suffix, load in [
        ("npy", np.load),
        ("npz", sp.load_npz),
        ("mtx", lambda path: scipy.io.mmread(path, spmatrix=False)),
        ("csv", lambda path: np.loadtxt(path, delimiter=",")),
        ("tsv", np.loadtxt),
    ]:
        sm.write_matrix(tmp_path / f"X.{suffix}", sp.coo_array(X))
        assert_array_equal(to_dense(load(tmp_path / f"X.{suffix}")).astype(np.float32), X)
    assert sp.load_npz(tmp_path / "X.npz").dtype == np.float32
    assert not list(tmp_path.glob("*.mtd"))


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8", "?", "u1", ">i2", "i8"])
@pytest.mark.parametrize("order", "CF")
def test_numpy_files_read_for_any_dtype_and_order(tmp_path, dtype, order):
    X = np.array(abs(generate_matrix(301, 17) * 9), dtype, order=order)
    np.save(tmp_path / "X.npy", X)
    assert_reads_as(tmp_path / "X.npy", X)
    assert sm.read_matrix(tmp_path / "X.npy").dtype == sm.sweep(X, "*", "sum").dtype
    assert sm.read_matrix(tmp_path / "X.npy", dtype="float32").dtype == np.float32


@pytest.mark.parametrize("storage", [sp.csr_array, sp.csc_matrix, sp.coo_array])
@pytest.mark.parametrize("compressed", [False, True])
def test_scipy_npz_files_read_for_any_sparse_format(tmp_path, storage, compressed):
    X = np.round(generate_matrix(301, 17, 0.2) * 9).astype(np.int16)
    sp.save_npz(tmp_path / "X.npz", storage(X), compressed)
    assert_reads_as(tmp_path / "X.npz", X)


@pytest.mark.parametrize("storage", [np.array, sp.coo_array])
def test_scipy_matrix_market_files_read_for_any_symmetry(tmp_path, storage):
    X = np.round(generate_matrix(9, 9, 0.5) * 9)
    matrices = {"general": X[:, :4], "symmetric": X + X.T, "skew-symmetric": X - X.T}
    for symmetry, Y in matrices.items():
        scipy.io.mmwrite(tmp_path / "X.mtx", storage(Y), "a comment", "integer", symmetry=symmetry)
        assert_reads_as(tmp_path / "X.mtx", Y)
    scipy.io.mmwrite(tmp_path / "X.mtx", sp.coo_array(X), field="pattern")
    assert_reads_as(tmp_path / "X.mtx", X != 0)


def test_unsorted_entries_beyond_memory_budget_are_sorted_externally(tmp_path):
    rng = np.random.default_rng(0)
    rows = np.where(rng.random(1_800_000) < 0.4, 7, rng.integers(0, 5000, 1_800_000))
    X = sp.coo_array((np.ones(len(rows)), (rows, rng.integers(0, 90_000, len(rows)))))
    sp.save_npz(tmp_path / "X.npz", X, compressed=False)
    batches = list(sm.scan_matrix(tmp_path / "X.npz"))
    assert len(batches) > 2
    assert (sp.vstack(batches) != X.tocsr()).nnz == 0


BANNER = "%%MatrixMarket matrix coordinate real general\n"


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        (BANNER + "%\n2 2 2\n1 1 1\n3 1 1\n", 5, "a row from 1 to 2"),
        (BANNER + "2 2 1\n1 1 1,5\n", 3, "a number"),
        (BANNER + "2 2 1\n1 1 1 0\n", 3, "nothing more"),
        (BANNER + "2 2\n", 2, "rows, columns and entries"),
        (BANNER + "2 2 2\n1 1 1\n", None, "2 entries are declared, but 1 follow"),
        (BANNER + f"{2**60} 2 0\n", None, "limit"),
        (BANNER.replace("real", "complex") + "1 1 0\n", 1, "banner"),
    ],
)
def test_malformed_matrix_market_error_has_path_and_line(tmp_path, text, line, message):
    (tmp_path / "X.mtx").write_text(text)
    with pytest.raises(sm.DataError, match=message) as caught:
        sm.read_matrix(tmp_path / "X.mtx")
    assert (caught.value.path, caught.value.line) == (str(tmp_path / "X.mtx"), line)


@pytest.mark.parametrize("suffix", ["npy", "npz", "bin"])
def test_corrupt_file_raises_or_keeps_its_shape(tmp_path, suffix):
    X = generate_matrix(1002, 3, 0.02)[:, : 1 if suffix == "npy" else 3]
    path = tmp_path / f"X.{suffix}"
    X[-1] = 1
    sm.write_matrix(path, X)
    content = path.read_bytes()
    rng = np.random.default_rng(0)
    for length in range(0, len(content), 23):
        path.write_bytes(content[:length])
        with pytest.raises(sm.DataError):
            sm.read_matrix(path)
    for offset in [*range(200), *rng.integers(0, len(content), 300)]:
        path.write_bytes(
            content[:offset] + bytes([content[offset] ^ 1 << offset % 8]) + content[offset + 1 :]
        )
        try:
            actual = to_dense(sm.read_matrix(path))
        except sm.DataError:
            continue
        assert actual.shape == X.shape
        assert suffix != "npz" or (actual == X).all()


def test_missing_parts_sidecars_and_lines_are_detected(matrix_data, tmp_path):
    shutil.copytree(matrix_data / "sparse.bin", tmp_path / "X")
    shutil.copy(matrix_data / "sparse.bin.mtd", tmp_path / "X.mtd")
    (tmp_path / "X/0-m-00001").unlink()
    with pytest.raises(sm.DataError, match="blocks are missing"):
        sm.open_matrix(tmp_path / "X")
    for name in ["dense.bin", "dense.ijv"]:
        with pytest.raises(sm.DataError, match=r"\.mtd.*missing"):
            sm.open_matrix(shutil.copy(matrix_data / name, tmp_path))
    for name in ["dense.ijv", "dense.csv", "dense.libsvm"]:
        (tmp_path / "truncated").write_text(
            "".join((matrix_data / name).read_text().splitlines(True)[:-1])
        )
        shutil.copy(matrix_data / f"{name}.mtd", tmp_path / "truncated.mtd")
        with pytest.raises(sm.DataError, match="declare"):
            sm.read_matrix(tmp_path / "truncated")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_file_modified_after_open_is_rejected(tmp_path, suffix):
    sm.write_matrix(path := tmp_path / f"X.{suffix}", generate_matrix(5, 3))
    opened = sm.open_matrix(path)
    sm.write_matrix(path, generate_matrix(6, 3))
    with pytest.raises(sm.DataError, match="has changed"):
        sm.read_matrix(opened)


def test_overwrite_updates_or_removes_sidecar(tmp_path):
    sm.write_matrix(path := tmp_path / "X.csv", np.eye(2), "systemds-csv")
    for format in ["npy", None]:
        sm.write_matrix(path, np.eye(3), "systemds-csv")
        assert repr(sm.open_matrix(path)).endswith("systemds-csv, 3 x 3 float64, dense)")
        sm.write_matrix(path, np.eye(4), format)
        assert list(tmp_path.iterdir()) == [path]


def test_invalid_arguments_are_rejected(tmp_path):
    sm.write_matrix(tmp_path / "X.npy", np.eye(2))
    np.savez(tmp_path / "arrays.npz", X=np.eye(2))
    for call, error, message in [
        (lambda: sm.write_matrix(tmp_path / "X.dat", np.eye(2)), ValueError, "names no format"),
        (lambda: sm.write_matrix(tmp_path / "X.npy.gz", np.eye(2)), ValueError, "only text"),
        (
            lambda: sm.sweep_file(tmp_path / "X.npy", tmp_path / "X.parquet", "softmax"),
            ValueError,
            "not as .parquet",
        ),
        (lambda: sm.read_matrix(tmp_path / "X.npy", label_column=0), ValueError, "do not apply"),
        (lambda: sm.read_matrix(tmp_path / "arrays.npz"), sm.DataError, "save_npz"),
        (lambda: sm.read_matrix(tmp_path / "absent.ijv"), FileNotFoundError, "absent"),
    ]:
        with pytest.raises(error, match=message):
            call()
