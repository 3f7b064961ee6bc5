"""Ambiguous input parses correctly, or raises an error that names the option to pass."""

import gzip
import struct
import zlib

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import shardmill as sm
from row_checks import assert_split_invariant, capture_read_error

NAN = np.nan
BOOLEAN_SPELLINGS = [("True", "False"), ("true", "false"), ("TRUE", "FALSE")]
UNLABELED = "0:0.5 1:3|0:0.125 2:1"


def test_unlabeled_libsvm_requires_has_label_or_like(write_file, run_command):
    train = sm.open_rows(write_file("1 0:0.75 1:2|0 0:0.25 2:4", "train.libsvm"))
    path = write_file(UNLABELED, "predict.libsvm")
    for options in ({"like": train}, {"has_label": False}):
        rows = assert_split_invariant(path, **options)
        assert rows.X.toarray().tolist() == [[0.5, 3, 0], [0.125, 0, 1]]
        assert (rows.label, rows.weight) == (None, None)
    assert "has_label" in str(capture_read_error(path))
    assert sm.read_rows(path, has_label=True).weight.tolist() == [0.5, 0.125]
    assert "--no-label" in run_command("info", path, status=1).stderr
    assert (
        run_command("convert", path, "-", "--to", "csv", "--no-label").stdout
        == "0.5,3,0\n0.125,0,1\n"
    )


@pytest.mark.parametrize("text", ["1:2 0:1|0:3 1:1", "1:2 7:1|0:3 5:1", "-1:2 7:1|-1:3 8:1"])
def test_unambiguous_weights_need_no_option(write_file, text):
    assert sm.read_rows(write_file(text)).weight.tolist() == [2, 3]


def test_query_id_without_prefix_is_rejected(write_file):
    assert "qid:N" in str(
        capture_read_error(write_file("1 7 0:0.5 1:2|0 7 0:1 1:3|1 9 0:2 1:4", "a.libsvm"))
    )


@pytest.mark.parametrize("text", ["1\t2:30\t5|2\t2:45\t6", "1 09:30:00|2 10:45:10"])
def test_times_of_day_are_not_detected_as_libsvm(write_file, text):
    assert "format=" in str(capture_read_error(write_file(text)))
    assert sm.read_rows(write_file(text), drop_columns=1).X[:, 0].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("sample,400,410,420|s1,0.5,0.25,0.75|s2,1.5,1.25,1.75", {"drop_columns": 0}),
        ("400.5;410,5;420|1;2;3|2;3;4".replace(".", ","), {}),
        ("1,2,3,4|3,1,4,1|5,9,2,6|5,3,5,8|9,7,9,3", {}),
        ("1,2,4,8,16,32,64,99|50,1,70,3,9,80,2,7", {}),
        ("ash,unknown|birch,3|ash,4", {"drop_columns": 0}),
    ],
)
def test_ambiguous_first_line_requires_header_option(write_file, text, options):
    path = write_file(text, "a.csv")
    assert "header=True" in str(capture_read_error(path, **options))
    assert len(sm.read_rows(path, header=True, **options)) == text.count("|")


def test_first_row_of_later_file_is_not_skipped_as_title(write_file, tmp_path):
    write_file("chr,x,y|1,1,1", "parts/0.csv")
    write_file("X,,|2,1.5,2.5|3,2.5,3.5", "parts/1.csv")
    write_file("Y,7,8|4,1,2", "parts/2.csv")
    rows = assert_split_invariant(tmp_path / "parts", categorical_columns="chr")
    assert rows.categories == {0: ["1", "2", "3", "4", "X", "Y"]}
    assert_array_equal(rows.X[:3], [[0, 1, 1], [4, NAN, NAN], [1, 1.5, 2.5]])
    assert "skip_lines" in str(capture_read_error(tmp_path / "parts/1.csv", categorical_columns=0))


@pytest.mark.parametrize("last_text", ["A7,3.5|A8,4.5", "#7,3.5|#8,4.5"])
def test_rows_that_start_with_a_hash_are_kept(write_file, tmp_path, last_text):
    write_file("# only a comment" if last_text[0] == "A" else "", "parts/0.csv")
    write_file("#1001,1.5|#1002,2.5", "parts/1.csv")
    write_file(last_text, "parts/2.csv")
    rows = assert_split_invariant(tmp_path / "parts", header=False, drop_columns=0)
    assert rows.X.ravel().tolist() == [1.5, 2.5, 3.5, 4.5]


@pytest.mark.parametrize("delimiter", [",", "\t"])
@pytest.mark.parametrize("index", range(3))
@pytest.mark.parametrize("header", ["a,b|", ""])
def test_delimiter_only_line_requires_skip_empty_rows(write_file, delimiter, index, header):
    lines = ["1,1", "3,3"]
    expected = [[1, 1], [3, 3]]
    lines.insert(index, ",")
    path = write_file((header + "|".join(lines) + "|").replace(",", delimiter), "a.csv")
    error = capture_read_error(path)
    assert error.line == 1 + bool(header) + index and "skip_empty_rows" in str(error)
    assert assert_split_invariant(path, skip_empty_rows=True).X.tolist() == expected
    write_file("1|2|3", "a.csv.weight")
    rows = assert_split_invariant(path, range(1, 12), skip_empty_rows=False)
    assert_array_equal(rows.X, np.insert(np.array(expected, float), index, NAN, axis=0))


def test_quoted_header_is_detected_with_trailing_delimiters(write_file):
    rows = sm.read_rows(write_file('"A","B","C"|1,4,7,|2,5,8,', "a.csv"), label_column="A")
    assert (rows.label.tolist(), rows.names) == ([1, 2], ["B", "C"])


def test_decimal_separator_is_inferred_from_numeric_columns_only(write_file):
    assert sm.read_rows(write_file('tags,r|"1,2",4.5|"3,7",2'), drop_columns="tags").X.tolist() == [
        [4.5],
        [2],
    ]
    assert "thousands" in str(
        capture_read_error(write_file("tags\tn|1,2\t1,234"), drop_columns="tags")
    )


def test_currency_error_does_not_suggest_categorical_columns(write_file):
    assert "categorical" not in str(
        capture_read_error(write_file("price,n|$12.50,1|$3.00,2", "a.csv"))
    )


def test_integer_categories_match_with_or_without_fraction(write_file):
    options = {"label_column": "y", "categorical_columns": "store"}
    with_fraction = write_file("y,store|1,10.0|0,20.0|1,", "a.csv")
    without_fraction = write_file("y,store|1,10|0,20", "b.csv")
    for train, test in [(with_fraction, without_fraction), (without_fraction, with_fraction)]:
        assert sm.read_rows(test, like=sm.open_rows(train, **options)).X[:2, 0].tolist() == [0, 1]
    rows = assert_split_invariant([with_fraction, without_fraction], **options)
    assert rows.categories == {0: ["10", "20"]}
    distinct = sm.read_rows(write_file("y,store|1,007|1,7|1,1.1|1,1.10", "c.csv"), **options)
    assert distinct.categories == {0: ["007", "1.1", "1.10", "7"]}


def test_label_missing_from_like_source_is_rejected(write_file):
    train = sm.open_rows(
        write_file("y,x|cat,1|dog,2", "a.csv"), label_column="y", categorical_columns="y"
    )
    error = capture_read_error(write_file("y,x|dog,1|bird,2", "b.csv"), like=train)
    assert error.line == 3 and '"bird"' in str(error)


def encode_bgzf_block(text):
    deflated = zlib.compress(text, wbits=-15)
    header = b"\x1f\x8b\x08\x04" + bytes(6) + b"\x06\x00BC\x02\x00"
    trailer = struct.pack("<II", zlib.crc32(text), len(text))
    return header + struct.pack("<H", len(deflated) + 25) + deflated + trailer


def test_bgzf_without_end_of_file_block_is_rejected(write_file):
    blocks = [encode_bgzf_block(text) for text in (b"1,2\n3,4", b"5\n", b"")]
    assert sm.read_rows(write_file(b"".join(blocks), "a.csv.gz")).X.tolist() == [[1, 2], [3, 45]]
    assert "end-of-file block" in str(capture_read_error(write_file(blocks[0], "a.csv.gz")))


def test_zero_padding_after_gzip_is_ignored(write_file):
    padded = gzip.compress(b"1,2\n3,4\n") + bytes(512)
    assert sm.read_rows(write_file(padded, "a.csv.gz")).X.tolist() == [[1, 2], [3, 4]]
    assert "corrupt" in str(capture_read_error(write_file(padded + b"stray", "a.csv.gz")))


def test_conversion_distinguishes_zeros_from_missing_values(write_file, run_command, tmp_path):
    assert (
        run_command("convert", write_file("1 1:2", "a.libsvm"), "-", "--to", "csv").stdout
        == "1,0,2\n"
    )
    run_command(
        "convert", write_file("y,a,b|1,,0", "a.csv"), tmp_path / "b.libsvm", "--label-column", "y"
    )
    assert_array_equal(sm.read_rows(tmp_path / "b.libsvm").X.toarray(), [[NAN, 0]])


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_empty_line_in_single_column_requires_skip_empty_rows(write_file, line_end, compress):
    def write(text):
        return write_file(compress(text.replace("|", line_end).encode()), "a.csv")

    assert assert_split_invariant(write("y|1|3|||"), range(1, 15)).X.tolist() == [[1], [3]]
    path = write("y|1||3||")
    assert capture_read_error(path).line == 3
    rows = assert_split_invariant(path, range(1, 15), skip_empty_rows=False)
    assert_array_equal(rows.X, [[1], [NAN], [3]])


def test_boolean_categories_match_in_any_spelling(write_file):
    paths = [
        write_file(f"x,on|1,{true}|2,{false}", f"{true}.csv") for true, false in BOOLEAN_SPELLINGS
    ]
    train = sm.open_rows(paths[0], categorical_columns="on")
    assert sm.read_rows(paths, like=train).X[:, 1].tolist() == [1, 0] * 3
    rows = assert_split_invariant(paths, categorical_columns="on")
    assert rows.X[:, 1].tolist() == [1, 0] * 3


def test_line_starting_with_qid_has_no_label(write_file):
    rows = sm.read_rows(write_file("qid:4 0:1|qid:4 1:2", "a.libsvm"))
    assert (rows.label, rows.qid.tolist(), rows.X.data.tolist()) == (None, [4, 4], [1, 2])
