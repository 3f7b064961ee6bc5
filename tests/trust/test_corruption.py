"""Truncated files and flipped bits. The Rust tests in fuzz/ cover more mutations."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_equal

import shardmill as sm
from particles.factories import make_particles, make_positions, write_snapshot

DATA_DIRECTORY = Path(__file__).parents[1] / "data"
MATRIX_NAMES = "dense.bin dense_sync.bin special.bin dense.csv sparse.ijv sparse.libsvm sparse.mtx"
OFFSET_COUNT = 60


def read_graphs(path):
    graphs, _ = sm.load_graphs(path)
    return [graph.edges(etype) for graph in graphs for etype in graph.canonical_etypes]


def generate_corruptions(original, start=0):
    """Yields `(is_truncated, content)`: one truncation and one bit flip at each sampled offset."""
    offsets = np.linspace(start, len(original) - 1, OFFSET_COUNT, dtype=int)
    for offset in np.unique(offsets).tolist():
        flipped_byte = bytes([original[offset] ^ 1 << offset % 7])
        yield True, original[:offset]
        yield False, original[:offset] + flipped_byte + original[offset + 1 :]


def capture_data_error(read, path):
    """Returns the `DataError` of `read(path)`, which must name `path`, or None on success."""
    try:
        read(path)
    except sm.DataError as error:
        assert str(path) in error.path, error
        return error
    return None


def assert_corruption_is_handled(read, source, directory, *, detects_truncation=False, start=0):
    """Asserts that each corrupt copy of `source` is read, or raises an error with a position."""
    for sidecar in source.parent.glob(f"{source.name}.*"):
        shutil.copy(sidecar, directory)
    path = directory / source.name
    for is_truncated, content in generate_corruptions(source.read_bytes(), start):
        path.write_bytes(content)
        error = capture_data_error(read, path)
        if error is None:
            assert not (is_truncated and detects_truncation), len(content)
        else:
            # A mismatch between a file and its sidecar has no single position.
            assert error.line or error.offset is not None or ".mtd" in str(error), error


def test_corrupt_graph_file_error_has_position(tmp_path):
    for path in sorted((DATA_DIRECTORY / "graph").glob("*.bin")):
        if not path.name.startswith("tensors"):
            assert_corruption_is_handled(
                read_graphs, path, tmp_path, detects_truncation=True, start=4090
            )
    path = DATA_DIRECTORY / "graph/tensors.bin"
    assert_corruption_is_handled(sm.load_tensors, path, tmp_path, detects_truncation=True)


def test_corrupt_public_graph_file_error_has_position(samples, tmp_path):
    for path in sorted((samples / "dgl/public").glob("*.bin")):
        assert_corruption_is_handled(read_graphs, path, tmp_path, detects_truncation=True)


@pytest.mark.parametrize("name", MATRIX_NAMES.split())
def test_corrupt_matrix_file_error_has_position(name, tmp_path):
    path = DATA_DIRECTORY / "matrix" / name
    is_binary = name.endswith("bin")
    assert_corruption_is_handled(sm.read_matrix, path, tmp_path, detects_truncation=is_binary)


@pytest.mark.parametrize("name", ["X.npy", "X.npz"])
def test_corrupt_numpy_file_error_has_position(name, tmp_path):
    X = sm.read_matrix(DATA_DIRECTORY / "matrix/sparse.mtx")
    path = tmp_path / name
    if name == "X.npz":
        sp.save_npz(path, X)
    else:
        np.save(path, X[:2].toarray())
    (directory := tmp_path / "copies").mkdir()
    assert_corruption_is_handled(sm.read_matrix, path, directory, detects_truncation=True, start=8)


@pytest.mark.parametrize(
    "name",
    [
        "libsvm/heart_scale",
        "lightgbm/binary.test",
        "lightgbm/rank.test",
        "tfranking/train.txt",
        "xgboost/agaricus.txt.test",
        "xgboost/veterans_lung_cancer.csv",
        "xlearn/small_train.txt",
    ],
)
def test_corrupt_public_text_file_error_has_position(samples, name, tmp_path):
    assert_corruption_is_handled(sm.read_rows, samples / "text" / name, tmp_path)


@pytest.mark.parametrize("suffix", ["gz", "bz2", "zst", "xz"])
def test_corrupt_compressed_text_reads_correctly_or_raises(suffix, tmp_path):
    X = np.random.default_rng(0).random((300, 9), np.float32)
    path = tmp_path / f"a.csv.{suffix}"
    sm.write_rows(path, X)
    for is_truncated, content in generate_corruptions(path.read_bytes(), start=6):
        path.write_bytes(content)
        if capture_data_error(sm.read_rows, path) is None:
            assert not is_truncated
            assert_equal(sm.read_rows(path).X, X)


@pytest.mark.parametrize(
    "filters", [{"fletcher32": True}, {"compression": "gzip", "shuffle": True}], ids=str
)
def test_bit_flip_in_hdf5_chunk_is_detected(filters, tmp_path):
    fields = make_particles(make_positions(2000))
    path = Path(write_snapshot(tmp_path / "snap", {1: fields}, chunks=(500, 3), **filters))
    with h5py.File(path) as file:
        chunk = file["PartType1/Coordinates"].id.get_chunk_info(2)
    original = path.read_bytes()
    start = chunk.byte_offset
    end = start + chunk.size
    for is_truncated, content in generate_corruptions(original[start:end]):
        if not is_truncated:
            path.write_bytes(original[:start] + content + original[end:])
            try:
                positions = sm.open_snapshot(path).read(1, "position")["position"]
            except sm.DataError as error:
                assert (error.path, error.offset) == (str(path), start)
            else:  # The flipped bit was in the padding that aligns a deflate block to a byte.
                assert_equal(positions, fields["Coordinates"])


@pytest.mark.parametrize("name", ["gadget4/snapshot_000.1.hdf5", "swift/swift_0000.1.hdf5"])
def test_truncated_snapshot_is_rejected(name, tmp_path):
    path = shutil.copytree(DATA_DIRECTORY / "particles", tmp_path / "copy") / name
    for is_truncated, content in generate_corruptions(path.read_bytes()):
        if is_truncated:
            path.write_bytes(content)
            assert capture_data_error(lambda file: sm.find_groups(file.parent), path)
