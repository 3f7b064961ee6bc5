"""No integer is rounded unless the caller chooses a dtype."""

import gzip

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import shardmill as sm
from row_checks import assert_split_invariant, capture_read_error

LONG_IDS = "id,y\n1234567890123456789,1\n-1234567890123456790,0\n"


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.csv", "t,id|1700000001,123456789|1700000002,123456790", 123456790),
        ("a.csv", "t;id|0,5;1|0,1;123456789,0", 123456789),
        ("a.csv", "t,id|0.1,1.234567890000000000e+08", 123456789),
        ("a.csv", "t,mass|0.1,1e40", 1e40),
        ("a.libsvm", "1 0:0.1|0 1:16777217", 16777217),
    ],
)
def test_default_dtype_is_float64_where_float32_would_round(write_file, name, text, expected):
    X = assert_split_invariant(write_file(text, name)).X
    assert (X.dtype, X[X.shape[0] - 1, 1]) == ("float64", expected)
    assert sm.read_rows(write_file(text, name), dtype="float32").X.dtype == "float32"


def test_default_dtype_stays_float32_for_measurements(write_file):
    path = write_file("a,b,c,d|16777216,123456789.25,1.989e30,inf", "a.csv")
    assert assert_split_invariant(path).X.dtype == "float32"


def test_late_integer_widens_a_full_read_and_fails_its_part(write_file):
    padding = "0.1,1|" * 30_000
    path = write_file(f"x,id|{padding}0.1,16777217|{padding}", "a.csv")
    for source in (path, sm.open_rows(path)):
        X = sm.read_rows(source).X
        assert (X.dtype, X[0, 0], X[30_000, 1]) == ("float64", 0.1, 16777217)
    error = capture_read_error(path, part=(1, 3))
    assert error.line == 30_002 and 'dtype="float64"' in str(error)
    with pytest.raises(sm.DataError, match="dtype"):
        list(sm.scan_rows(path))


def test_opening_detects_an_ascending_id_and_scanned_libsvm(write_file):
    padding = "1,1|" * 30_000
    assert sm.open_rows(write_file(f"{padding}1,16777217", "a.csv")).dtype == "float64"
    padding = "1 0:1|" * 30_000
    assert (
        sm.open_rows(write_file(f"{padding}1 0:16777217|{padding}", "a.libsvm")).dtype == "float64"
    )


def test_like_takes_the_inferred_dtype(write_file):
    train = sm.open_rows(write_file("id|123456789", "train.csv"))
    assert sm.read_rows(write_file("id|1", "test.csv"), like=train).X.dtype == "float64"


@pytest.mark.parametrize(
    ("name", "text", "options", "line"),
    [
        ("a.csv", LONG_IDS, {}, 2),
        ("a.csv", LONG_IDS, {"label_column": "id"}, 2),
        ("a.libsvm", "1 0:1|9007199254740993 0:1", {}, 2),
        ("a.libsvm", "1 0:1|1 0:9007199254740993", {}, 2),
    ],
)
def test_integer_beyond_float64_is_an_error(write_file, name, text, options, line):
    error = capture_read_error(write_file(text, name), **options)
    assert error.line == line and "dtype" in str(error)
    assert len(sm.read_rows(write_file(text, name), dtype="float64", **options)) == 2


def test_convert_keeps_long_integers(write_file, run_command):
    text = LONG_IDS + "7,1\n" * 100_000 + "89014103211118510720,0\n"
    path = write_file(text, "ids.csv")
    run_command("convert", path, path)
    assert path.read_text() == text
    compressed = write_file(gzip.compress(LONG_IDS.encode()), "ids.csv.gz")
    as_label = run_command("convert", compressed, "-", "--to", "libsvm", "--label-column", "id")
    assert as_label.stdout == "1234567890123456789 0:1\n-1234567890123456790 0:0\n"
    as_feature = run_command("convert", compressed, "-", "--to", "libsvm", "--label-column", "y")
    assert as_feature.stdout == "1 0:1234567890123456789\n0 0:-1234567890123456790\n"
    assert "--dtype" in run_command("convert", path, path.with_suffix(".npy"), status=1).stderr


def test_large_float32_is_written_with_all_its_digits(tmp_path):
    X = np.array([[123456792, 3.4e9 + 256, 1e15, 1e30]], np.float32)
    sm.write_rows(tmp_path / "a.csv", X)
    actual = sm.read_rows(tmp_path / "a.csv").X
    assert (actual.dtype, actual.tolist()) == ("float32", X.tolist())


@pytest.mark.parametrize("suffix", ["npy", "npz", "mtx"])
def test_matrix_files_do_not_round_integers(suffix, tmp_path, run_command):
    path = tmp_path / f"ids.{suffix}"
    ids = np.array([[2**60, 2**60 + 1]])
    if suffix == "npy":
        np.save(path, ids)
    elif suffix == "npz":
        sparse.save_npz(path, sparse.csr_array(ids))
    else:
        path.write_text(
            f"%%MatrixMarket matrix coordinate integer general\n1 2 1\n1 2 {2**60 + 1}\n"
        )
    original = path.read_bytes()
    assert str(2**60 + 1) in run_command("convert", path, path, status=1).stderr
    assert path.read_bytes() == original
    with pytest.raises(sm.DataError, match="dtype"):
        sm.read_matrix(path)
    assert sm.read_matrix(path, dtype="float64")[0, 1] == 2**60


@pytest.mark.parametrize(
    "convert",
    [
        np.asarray,
        sparse.csr_array,
        lambda ids: pd.DataFrame({"id": ids[0], "x": 0.5}),
    ],
)
def test_writers_do_not_round_integers(convert, tmp_path):
    exact, inexact = (convert(np.array([[2**60 + offset]])) for offset in (0, 1))
    for write in (sm.write_rows, sm.write_matrix):
        write(tmp_path / "a.csv", exact)
        with pytest.raises(ValueError, match=str(2**60 + 1)):
            write(tmp_path / "a.csv", inexact)
    with pytest.raises(ValueError, match="label holds"):
        sm.write_rows(tmp_path / "a.csv", [[1.0]], [2**60 + 1])


def test_timestamps_are_unix_seconds(write_file, run_command):
    path = write_file("day,y|2021-03-04,1|2021-03-05T01:00:00+01:00,0|,1", "train.csv")
    rows = assert_split_invariant(path, label_column="y")
    np.testing.assert_array_equal(rows.X, [[1614816000], [1614902400], [np.nan]])
    train = sm.open_rows(path, label_column="y")
    X = sm.read_rows(write_file("day|2021-03-06", "test.csv"), like=train).X
    assert (X.dtype, X.tolist()) == ("float64", [[1614988800]])
    assert (
        capture_read_error(write_file("day|2021-03-06|20210307", "bad.csv"), like=train).line == 3
    )
    assert run_command("convert", path, "-").stdout.splitlines() == path.read_text().splitlines()


def test_timestamp_column_may_start_empty(write_file):
    late = write_file("day,y|" + ",0|" * 20_000 + "2021-03-06,1", "late.csv")
    files = [
        write_file("day,y|", "0.csv"),
        write_file("day,y|NA,0", "1.csv"),
        write_file("2021-03-06,1", "2.csv"),
    ]
    for source in (late, files):
        X = assert_split_invariant(source, batch_bytes=[99_999]).X
        assert (X.dtype, X[-1, 0]) == ("float64", 1614988800)


def test_invalid_date_is_reported_at_its_line(write_file):
    error = capture_read_error(write_file("day,y|2024-01-01,1|NaT,1|2024-02-30,0", "a.csv"))
    assert error.line == 4 and '"2024-02-30"' in str(error)
