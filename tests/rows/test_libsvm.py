import os
import subprocess
import sys

import numpy as np
import pytest

import shardmill as sm
from row_checks import assert_split_invariant, capture_read_error


def test_trailing_nan_does_not_consume_next_label(write_file):
    rows = sm.read_rows(write_file("1 1:3 2:nan|7 1:4"))
    np.testing.assert_array_equal(rows.X.data, [3, np.nan, 4])
    assert rows.label.tolist() == [1, 7]


def test_comments_are_skipped(write_file):
    rows = sm.read_rows(write_file("# top|1 1:3|# 7 2:5|0 0:1 # 9:9|  # indented|1#x"))
    assert rows.label.tolist() == [1, 0, 1]
    assert rows.X.toarray().tolist() == [[0, 3], [1, 0], [0, 0]]


def test_results_have_documented_types(write_file):
    rows = sm.read_rows(write_file("+1:0.5 qid:7 1:3|-1.5:2 qid:7 0:1|2:1 qid:-3"))
    assert type(rows.X).__name__ == "csr_array"
    assert (rows.X.dtype, rows.X.indices.dtype, rows.label.dtype) == ("float32", "int32", "float64")
    assert rows.label.tolist() == [1, -1.5, 2]
    assert rows.weight.tolist() == [0.5, 2, 1]
    assert (rows.qid.tolist(), rows.group.tolist()) == ([7, 7, -3], [2, 1])
    assert (rows.base_margin, rows.field, rows.names) == (None, None, None)
    assert all(array.flags.writeable and array.flags.aligned for array in (rows.X.data, rows.label))
    assert repr(rows) == "Rows(3 x 2 float32, 2 entries, label, weight, qid, group)"


def test_qids_keep_all_64_bits(write_file):
    assert sm.read_rows(write_file("1 qid:1 1:1|0 qid:4294967297 1:2")).group.tolist() == [1, 1]
    rows = assert_split_invariant(write_file(f"1 qid:1 1:1|1 qid:2 1:1|0 qid:{2**64 - 1} 1:2"))
    assert rows.qid.tolist() == [1, 2, 2**64 - 1]


def test_entries_are_sorted_with_duplicates_summed_and_zeros_kept(write_file):
    X = sm.read_rows(write_file("1 5:1 2:7 5:-2 0:0 3\t4:inf")).X
    assert X.indices.tolist() == [0, 2, 3, 4, 5]
    assert X.data.tolist() == [0, 7, 1, np.inf, -1]


@pytest.mark.parametrize("index", [2**31 - 2, 2**31 - 1, 2**31, 2**32 + 1, 2**60])
def test_large_indices_do_not_overflow(write_file, index):
    X = assert_split_invariant(
        write_file("0 1:1|" * 40_000 + f"1 {index}:2 3:1"), batch_bytes=[99_999]
    ).X
    assert (X.shape[1], X.indices[-2:].tolist()) == (index + 1, [3, index])
    assert X.indices.dtype == X.indptr.dtype == ("int32" if index < 2**31 - 1 else "int64")


def test_libffm_fields_are_sorted_with_their_entries(write_file):
    rows = assert_split_invariant(write_file("1 0:9:0.5 2:3:1 1:9:2|0|1 7:0:3"))
    assert (rows.X.indices.tolist(), rows.field.tolist()) == ([3, 9, 9, 0], [2, 0, 1, 7])
    assert rows.X.data.tolist() == [1, 0.5, 2, 3]


def test_multilabel_returns_sparse_indicator_matrix(write_file):
    rows = assert_split_invariant(write_file("1,0 2:2| 1:3|3 0:1|2,2"), multilabel=True)
    assert rows.label.toarray().tolist() == [[1, 1, 0, 0], [0, 0, 0, 0], [0, 0, 0, 1], [0, 0, 1, 0]]
    assert rows.X.nnz == 3


def test_index_base_is_inferred_once_for_all_parts(write_file):
    assert sm.read_rows(write_file("1 1:3|0 4:1"), index_base=1).X.indices.tolist() == [0, 3]
    assert assert_split_invariant(
        write_file("1 1:3|0 4:1"), index_base="auto"
    ).X.indices.tolist() == [
        0,
        3,
    ]
    late_zero = write_file("1 1:3|" * 50_000 + "0 0:1")
    X = assert_split_invariant(late_zero, batch_bytes=[99_999], index_base="auto").X
    assert (X.shape[1], X.indices[0]) == (2, 1)


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_line_endings_and_byte_order_mark_are_accepted(write_file, line_end):
    rows = assert_split_invariant(
        write_file(f"\ufeff1 1:3 {line_end}{line_end} \t{line_end}0 2:4{line_end}1 0:1"),
        range(1, 30),
    )
    assert rows.X.toarray().tolist() == [[0, 3, 0], [0, 0, 4], [1, 0, 0]]


def test_empty_file_has_no_rows(write_file):
    assert sm.read_rows(write_file("")).X.shape == (0, 0)
    assert sm.read_rows(write_file("# nothing|"), num_features=4).X.shape == (0, 4)
    assert list(sm.scan_rows(write_file(""))) == []


@pytest.mark.parametrize(
    ("text", "options", "line", "expected_substrings"),
    [
        ("1 0:5", {"index_base": 1}, 1, ['"0:5"', "index_base"]),
        ("1 1:1|1 2:1 9:1", {"num_features": 5}, 2, ['"9:1"', "num_features"]),
        ("1 1:1||1 2:abc", {}, 3, ['"2:abc"']),
        ("1 1:1|1 2:", {}, 2, ['"2:"']),
        ("1 1:1|1 -2:1", {}, 2, ['"-2:1"']),
        ("1 1:1|1 2.5:1", {}, 2, ['"2.5:1"']),
        ("1 1:1|1 2:1_0", {}, 2, ['"2:1_0"']),
        ("1 1:1|1 3 4:5:6", {}, 2, ['"4:5:6"']),
        (f"1 {2**63}:1", {}, 1, ["2^63"]),
        ("1 1:1|yes 1:1", {}, 2, ['"yes"', "label"]),
        ("1,2 1:1", {}, 1, ["multilabel"]),
        ("1 1:1|2:1 3:1", {}, 2, ['"2:1"', "weight"]),
        ("1:2 1:1|1 3:1", {}, 2, ["label:weight"]),
        ("1 qid:1 1:1|1 3:1", {}, 2, ["qid"]),
        ("1 1:1|1 qid:1 3:1", {}, 2, ["qid"]),
        ("1 qid:1 1:1|1 qid:2 1:1|1 qid:1 1:1", {}, 3, ["qid 1 recurs"]),
        ("1 3:0.5", {"format": "libffm"}, 1, ["field:index:value"]),
        ("2 9 4|1,2 1:1", {"multilabel": True}, 1, ["skip_lines"]),
        ("1 1:1|" * 9000 + "\0\0\0|1 1:1", {}, 9001, ["\\0"]),
        ("1 1:x|y 1:1", {}, 1, ['"1:x"']),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_parse_error_reports_line_and_token(write_file, text, options, line, expected_substrings):
    path = write_file(text)
    error = capture_read_error(path, **options)
    assert (error.path, error.line) == (str(path), line)
    assert all(
        substring in str(error) for substring in [f"{path}:{line}:", *expected_substrings]
    ), error


@pytest.mark.parametrize("simd_level", ["avx512", "avx2", "portable"])
def test_floats_are_correctly_rounded_at_each_simd_level(write_file, simd_level):
    """An unsupported `simd_level` falls back to the highest level that the CPU supports."""
    rng = np.random.default_rng(1)
    float32_values = (rng.standard_normal(4000) * 10.0 ** rng.integers(-9, 9, 4000)).astype("f4")
    next_values = np.nextafter(float32_values, np.float32(np.inf))
    midpoints = (float32_values.astype("f8") + next_values) / 2
    # Just past a float32 midpoint, where double rounding through float64 gives the wrong value.
    near_midpoint_tokens = [f"{midpoint:.120f}"[:-1] + "1" for midpoint in midpoints.tolist()]
    formatted_tokens = [
        value_format % value
        for value_format in ("%.9g", "%.8e", "%.18e", "%r")
        for value in float32_values.tolist()
    ]
    path = write_file("".join(f"0 0:{token}|" for token in near_midpoint_tokens + formatted_tokens))
    code = (
        f"import shardmill, sys; sys.stdout.buffer.write(shardmill.read_rows({str(path)!r}).X.data)"
    )
    environment = os.environ | {"SHARDMILL_SIMD": simd_level}
    actual = np.frombuffer(
        subprocess.check_output([sys.executable, "-c", code], env=environment), "f4"
    )
    np.testing.assert_array_equal(
        actual, [*np.where(midpoints > 0, next_values, float32_values), *np.tile(float32_values, 4)]
    )
    float64_values = sm.read_rows(path, dtype="float64").X.data
    assert float64_values.tolist() == [
        float(token) for token in near_midpoint_tokens + formatted_tokens
    ]
