import bz2
import gzip
import lzma
import os
import threading

import numpy as np
import pytest

import shardmill as sm
from row_checks import (
    assert_concatenation_equals,
    assert_split_invariant,
    capture_read_error,
    make_random_sparse,
    to_bits,
)


def read_labels(source, **options):
    return sm.read_rows(source, **options).label.tolist()


def test_directory_listing_is_recursive_sorted_and_skips_hidden_files(write_file, tmp_path):
    for label, name in enumerate(["a.txt", "b/1.txt", "b/2.txt", "c.txt"]):
        write_file(f"{label} 1:1", name)
        write_file("2", f"{name}.weight")
    for name in ["_SUCCESS", ".a.txt.crc", "_temporary/0.txt", "b/.hidden/0.txt"]:
        write_file("junk", name)
    assert (
        read_labels(tmp_path)
        == read_labels(tmp_path / "*")
        == read_labels(tmp_path / "**/*")
        == [0, 1, 2, 3]
    )
    assert read_labels(str(tmp_path / "[ac].tx?")) == [0, 3]
    assert read_labels([tmp_path / "c.txt", str(tmp_path / "b")]) == [3, 1, 2]


def test_existing_path_is_not_parsed_as_pattern_or_uri(write_file):
    for name in ["a[1].txt", "a;b.txt", "what?format=csv", "no#1.txt", os.fsdecode(b"\xff.txt")]:
        assert read_labels(write_file("1 1:1", name)) == [1]


def test_missing_input_error_names_the_path(write_file, tmp_path):
    present = write_file("1 1:1")
    (tmp_path / "empty").mkdir()
    for source in ["missing", "missing*", "empty"]:
        for listed in [tmp_path / source, f"{present};{tmp_path / source}?format=libsvm"]:
            with pytest.raises(FileNotFoundError, match=source.rstrip("*")):
                sm.read_rows(listed)


def test_xgboost_uris_are_parsed(write_file):
    first_path = write_file("1;0.5;2", "a")
    second_path = write_file("0;2;3", "b")
    rows = sm.read_rows(
        f"{first_path};{second_path}?format=csv&label_column=0&weight_column=1&delimiter=;#cache"
    )
    assert (rows.X.tolist(), rows.label.tolist(), rows.weight.tolist()) == (
        [[2], [3]],
        [1, 0],
        [0.5, 2],
    )
    path = write_file("1 1:1 3:1")
    column_counts = [
        sm.read_rows(f"{path}?format=libsvm&indexing_mode={mode}").X.shape[1] for mode in (0, 1, -1)
    ]
    assert column_counts == [4, 3, 3]
    with pytest.raises(ValueError, match="unknown key"):
        sm.read_rows(f"{path}?formt=csv")
    with pytest.raises(ValueError, match="contradicts"):
        sm.read_rows(f"{path}?format=csv", format="libsvm")


@pytest.mark.parametrize("suffix", ["gz", "bz2", "zst", "xz"])
def test_compressed_files_round_trip_and_corruption_is_detected(tmp_path, suffix):
    X = make_random_sparse(8000, 30)
    path = tmp_path / f"data.libsvm.{suffix}"
    sm.write_rows(path, X, np.arange(8000))
    assert to_bits(assert_split_invariant(path, [2], [200_000]).X) == to_bits(X)
    decompress = {"gz": gzip.decompress, "bz2": bz2.decompress, "xz": lzma.decompress}.get(suffix)
    compressed = path.read_bytes()
    assert decompress is None or decompress(compressed).count(b"\n") == 8000
    flipped = compressed[:5000] + bytes([compressed[5000] ^ 1]) + compressed[5001:]
    for corrupt in [compressed[:-1], compressed[: len(compressed) // 3], compressed[:20], flipped]:
        path.write_bytes(corrupt)
        assert capture_read_error(path).path == str(path)


def test_parallel_decompression_preserves_file_order(write_file, set_threads):
    sizes = [300_000, 5, 0, 200_000, 9, 250_000]
    texts = [
        f"{file_index} {file_index}:1.5\n".encode() * size for file_index, size in enumerate(sizes)
    ]
    paths = [
        write_file(text if file_index == 4 else gzip.compress(text, 1), str(file_index))
        for file_index, text in enumerate(texts)
    ]
    for thread_count in (1, 3):
        set_threads(thread_count)
        all_rows = sm.read_rows(paths)
        np.testing.assert_array_equal(all_rows.label, np.repeat(range(6), sizes))
        assert_concatenation_equals(sm.scan_rows(paths, batch_bytes=1_000_000), all_rows)


def test_equal_size_compressed_files_are_assigned_one_per_part(write_file):
    paths = [
        write_file(gzip.compress(f"{index} 1:{10**index}".encode()), f"{index}.gz")
        for index in range(5)
    ]
    assert [read_labels(paths, part=(index, 5)) for index in range(5)] == [
        [index] for index in range(5)
    ]


@pytest.fixture
def create_pipe(tmp_path):
    def create(content):
        path = tmp_path / f"pipe{len(list(tmp_path.iterdir()))}"
        os.mkfifo(path)
        threading.Thread(target=path.write_bytes, args=[content], daemon=True).start()
        return path

    return create


def test_pipe_is_accepted_only_for_single_pass_reads(create_pipe):
    text = b"1 1:1\n0 7:2\n" * 150_000
    for content in (text, gzip.compress(text)):
        assert sm.read_rows(create_pipe(content), index_base="auto").X.shape == (300_000, 7)
    assert (
        sum(map(len, sm.scan_rows(create_pipe(text), num_features=8, batch_bytes=99_999)))
        == 300_000
    )
    assert sm.read_rows(create_pipe(b"c,x\nb,1\na,2"), categorical_columns="c").X.tolist() == [
        [1, 1],
        [0, 2],
    ]
    assert capture_read_error(create_pipe(text + b"oops")).line == 300_001
    with pytest.raises(ValueError, match="num_features"):
        sm.scan_rows(create_pipe(b"1 1:1"))
    with pytest.raises(ValueError, match="pipe"):
        sm.read_rows(create_pipe(b"1 1:1"), num_features=2, part=(0, 2))


def test_trailing_double_star_pattern_matches_recursively(write_file, tmp_path):
    write_file("1 0:1", "set/a.libsvm")
    write_file("2 0:1", "set/more/b.libsvm")
    assert sm.read_rows(f"{tmp_path}/set/**").label.tolist() == [1, 2]


@pytest.mark.parametrize("suffix", ["npy", "npz", "mtx"])
def test_matrix_file_reads_as_rows_without_labels(tmp_path, suffix):
    X = np.arange(12.0).reshape(4, 3)
    sm.write_rows(path := tmp_path / f"X.{suffix}", X)
    for options in [{}, {"like": sm.open_rows(path)}]:
        rows = sm.read_rows(path, **options)
        assert rows.label is None and (rows.X == X).all()
    sm.write_rows(narrow_path := tmp_path / f"narrow.{suffix}", X[:, :2])
    with pytest.raises(sm.DataError, match="expected 3 columns"):
        sm.read_rows(narrow_path, like=sm.open_rows(path))
    with pytest.raises(ValueError, match="label_column do not apply"):
        sm.read_rows(path, label_column=0)
    with pytest.raises(ValueError, match="cannot store label"):
        sm.write_rows(path, X, np.ones(4))


def test_matrix_market_is_never_inferred_to_be_a_table(tmp_path):
    sm.write_matrix(path := tmp_path / "X.txt", np.eye(4), "mm")
    with pytest.raises(sm.DataError, match='format="mm"'):
        sm.read_rows(path)
    assert (np.eye(4) == sm.read_rows(path, format="mm").X).all()
