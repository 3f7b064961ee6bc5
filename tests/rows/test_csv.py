import numpy as np
import pandas as pd
import pytest

import shardmill as sm
from row_checks import assert_split_invariant, capture_read_error

CANONICAL_TEXT = "y,age,income|1,34,1234.5|0,27,-0.25|1,45,3|"
EXPECTED_VALUES = [[1, 34, 1234.5], [0, 27, -0.25], [1, 45, 3]]

DIALECT_VARIANTS = {
    "canonical": CANONICAL_TEXT,
    "CRLF": CANONICAL_TEXT.replace("|", "\r\n"),
    "CR": CANONICAL_TEXT.replace("|", "\r"),
    "BOM": "\ufeff" + CANONICAL_TEXT,
    "no final newline": CANONICAL_TEXT[:-1],
    "whitespace-only lines": "|" + CANONICAL_TEXT.replace("|", "| ||"),
    "tabs": CANONICAL_TEXT.replace(",", "\t"),
    "spaces": CANONICAL_TEXT.replace(",", "  "),
    "padding": CANONICAL_TEXT.replace(",", " , "),
    "semicolons": CANONICAL_TEXT.replace(",", ";"),
    "decimal commas": CANONICAL_TEXT.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": CANONICAL_TEXT.replace(",", "\t").replace(".", ","),
    "quoted decimal commas": 'y,age,income|1,34,"1234,5"|0,27,"-0,25"|1,45,3',
    "quotes": '"' + CANONICAL_TEXT.replace(",", '","').replace("|", '"|"')[:-1],
    "trailing delimiters": CANONICAL_TEXT.replace("|", ",,|"),
    "trailing delimiter in the rows": CANONICAL_TEXT.replace("|", ",|").replace(
        "income,", "income"
    ),
    "title": "Survey of 2024||" + CANONICAL_TEXT,
    "title with a comma": "Survey, 2024|" + CANONICAL_TEXT,
    "padded title": "Survey,,|,,|" + CANONICAL_TEXT,
    "export metadata": 'Exported,2024-01-05,|Rows,3,|# "draft|' + CANONICAL_TEXT,
    "comments": "# made by a, b, c|# more|" + CANONICAL_TEXT,
    "column group names": "Target,Inputs,|" + CANONICAL_TEXT,
    "title as wide as the table": "Survey,2024,draft||" + CANONICAL_TEXT,
    "double-spaced": CANONICAL_TEXT.replace("|", "\r\r\n"),
    "Excel's hint": "sep=;|" + CANONICAL_TEXT.replace(",", ";"),
    "NumPy's header": "# " + CANONICAL_TEXT,
    "NumPy's default": "# " + CANONICAL_TEXT.replace(",", " "),
}


@pytest.mark.parametrize("name", ["data.csv", "data.txt"])
@pytest.mark.parametrize("variant", DIALECT_VARIANTS)
def test_dialect_variants_parse_to_the_same_rows(write_file, variant, name):
    rows = assert_split_invariant(write_file(DIALECT_VARIANTS[variant], name), (2, 5, 40))
    assert (rows.names, rows.X.tolist()) == (["y", "age", "income"], EXPECTED_VALUES)


@pytest.mark.parametrize("preamble", ["", "Survey|", "Survey,,|,,|", "# a comment|"])
@pytest.mark.parametrize("line_end", ["|", ",|"])
def test_headerless_file_has_no_names(write_file, preamble, line_end):
    rows = assert_split_invariant(
        write_file(preamble + CANONICAL_TEXT.partition("|")[2].replace("|", line_end), "data.csv")
    )
    assert (rows.names, rows.X.tolist()) == (None, EXPECTED_VALUES)


def test_header_is_excluded_from_rows(write_file):
    rows = sm.read_rows(write_file("y,a|1,2"))
    assert (rows.names, rows.X.tolist(), rows.label) == (["y", "a"], [[1, 2]], None)
    assert sm.read_rows(write_file("y,a|")).X.shape == (0, 2)


@pytest.mark.parametrize(
    ("text", "names", "values"),
    [
        ("body mass|1|2", ["body mass"], [[1], [2]]),
        ('"a" "b"|"1" 1.5 2|"2" 3 4', ["", "a", "b"], [[1, 1.5, 2], [2, 3, 4]]),
        ('"id","7","3"|1,2,3', ["id", "7", "3"], [[1, 2, 3]]),
        ('"1","2"|"3","4"', None, [[1, 2], [3, 4]]),
        ("1990,2001|1985,1999", None, [[1990, 2001], [1985, 1999]]),
        ("0,1,2,3|4,5,6,7", None, [[0, 1, 2, 3], [4, 5, 6, 7]]),
    ],
)
def test_header_is_inferred_from_first_line(write_file, text, names, values):
    rows = assert_split_invariant(write_file(text))
    assert (rows.names, rows.X.tolist()) == (names, values)


@pytest.mark.parametrize(
    ("preamble", "line", "substring"),
    [
        ("country,2019,2020|", 1, "header=True"),
        ("bob,,||", 1, "skip_lines"),
        ("#1,,|", 1, "skip_lines"),
        ("bob,-,-|", 1, '"-"'),
        (",a,b|bob,..,..|", 2, '".."'),
        ("name,a,b||bob,#DIV/0!,#DIV/0!|", 3, "#DIV/0!"),
    ],
)
def test_ambiguous_line_with_string_column_is_rejected(write_file, preamble, line, substring):
    error = capture_read_error(
        write_file(preamble + "al,1,2|cy,3,4|di,5,6", "data.csv"), categorical_columns=0
    )
    assert error.line == line and substring in str(error), error


def test_header_false_skips_no_row_as_title(write_file):
    path = write_file("a,,|b,x,y|c,1,2|d,1,2")
    assert len(sm.read_rows(path, header=False, categorical_columns=[0, 1, 2])) == 4
    assert sm.read_rows(write_file("# a,b|1,2"), header=False).X.tolist() == [[1, 2]]


def test_missing_fields_are_nan_and_keep_column_alignment(write_file):
    X = sm.read_rows(write_file("a\tb\tc\td|\t2\tNA\t |n/a\t?\tinf\t4|null\t\t3\t#N/A")).X
    nan = np.nan
    np.testing.assert_array_equal(
        X, [[nan, 2, nan, nan], [nan, nan, np.inf, 4], [nan, nan, 3, nan]]
    )


def test_last_column_with_late_first_value_is_kept(write_file):
    path = write_file("1,2,|" * 40_000 + "3,4,5", "data.csv")
    assert assert_split_invariant(path, batch_bytes=[99_999]).X[-1].tolist() == [3, 4, 5]
    assert sm.read_rows(write_file("1,2,|3,4,"), num_features=3).X.shape == (2, 3)


def test_columns_are_selected_by_name_or_index(write_file):
    path = write_file("id,Q,w,a,b,y1,y2|x1,7,0.5,1,2,3,4|x2,7,1,5,6,7,8|x3,2,2,9,10,11,12")
    options = {"label_column": ["y1", -1], "weight_column": 2, "qid_column": "q"}
    rows = assert_split_invariant(path, drop_columns="id", **options)
    assert (rows.names, rows.X.tolist()) == (["a", "b"], [[1, 2], [5, 6], [9, 10]])
    assert (rows.label.tolist(), rows.weight.tolist()) == ([[3, 4], [7, 8], [11, 12]], [0.5, 1, 2])
    assert (rows.qid.tolist(), rows.group.tolist()) == ([7, 7, 2], [2, 1])
    assert sm.read_rows(path, use_columns=["b", np.int64(3)]).X[0].tolist() == [2, 1]


def test_labels_keep_double_precision(write_file):
    assert sm.read_rows(write_file("16777217,0.1|0.1,2"), label_column=0).label.tolist() == [
        16777217,
        0.1,
    ]


def test_categories_are_resolved_on_open(write_file):
    text = 'city,x,kind|Paris,1,b| Oslo ,2,a|"a, ""b""",3,b|,4,a|NA,5,a|Ko\u0308ln,6,a|Köln,7,b'
    rows = assert_split_invariant(
        write_file(text), categorical_columns=["city", "kind"], label_column="kind"
    )
    assert rows.categories == {0: ["Köln", "NA", "Oslo", "Paris", 'a, "b"']}
    np.testing.assert_array_equal(rows.X[:, 0], [3, 2, 4, np.nan, 1, 0, 0])
    assert (rows.label_categories, rows.label.tolist()) == ({0: ["a", "b"]}, [1, 0, 1, 0, 0, 0, 1])


def test_like_applies_training_schema(write_file):
    options = {"label_column": "y", "categorical_columns": ["c"], "dtype": "float64"}
    train = sm.open_rows(write_file("y,c,x|1,red,2|0,blue,3", "train.csv"), **options)
    rows = sm.read_rows(write_file("x;extra;c;y|5;?;red;1|6;z;green;0", "valid.csv"), like=train)
    np.testing.assert_array_equal(rows.X, [[1, 5], [np.nan, 6]])
    assert (rows.X.dtype, rows.names, rows.label.tolist()) == ("float64", ["c", "x"], [1, 0])
    assert sm.read_rows(write_file("c,x|blue,1", "test.csv"), like=train).label is None
    assert '"x"' in str(capture_read_error(write_file("y,c|1,red", "short.csv"), like=train))


def test_like_recognizes_numeric_header_names(write_file):
    train = sm.open_rows(write_file("y,2019|1,2", "train.csv"), label_column="y")
    assert sm.read_rows(write_file("y,2019|3,4", "valid.csv"), like=train).X.tolist() == [[4]]
    assert sm.read_rows(write_file("2019,y|3,4", "reordered.csv"), like=train).X.tolist() == [[3]]


@pytest.mark.parametrize("text", ["5,6,", "5,6"])
def test_like_accepts_source_with_trailing_delimiters(write_file, text):
    train = sm.open_rows(write_file("1,2,|3,4,", "train.csv"), label_column=0)
    assert sm.read_rows(write_file(text, "valid.csv"), like=train).X.tolist() == [[6]]


def test_like_rejects_duplicate_column_match_and_missing_label(write_file):
    train = sm.open_rows(write_file("y,z,a,A|1,2,3,4", "train.csv"), label_column=["y", "z"])
    assert "distinct names" in str(
        capture_read_error(write_file("y,z,a|1,2,3", "one.csv"), like=train)
    )
    assert '"z"' in str(capture_read_error(write_file("y,a,A|1,3,4", "other.csv"), like=train))


def test_header_is_skipped_in_each_file(write_file):
    first_path = write_file("a,b|1,2", "1.csv")
    other_paths = [
        write_file("Title||a,b|3,4|", "2.csv"),
        write_file("", "3.csv"),
        write_file("5,6", "4.csv"),
    ]
    assert assert_split_invariant([first_path, *other_paths]).X.tolist() == [[1, 2], [3, 4], [5, 6]]
    assert sm.read_rows([write_file("1,2", "5.csv"), write_file("3,4", "6.csv")]).X.tolist() == [
        [1, 2],
        [3, 4],
    ]
    assert "header differs" in str(capture_read_error([first_path, write_file("b,a|1,2", "7.csv")]))
    assert capture_read_error([other_paths[2], first_path]).path == str(first_path)


def test_pandas_output_round_trips(tmp_path):
    rng = np.random.default_rng(0)
    values = np.where(rng.random((3000, 7)) < 0.2, np.nan, rng.standard_normal((3000, 7)))
    values[:, 3] = rng.integers(-(10**12), 10**12, 3000)
    frame = pd.DataFrame(values, columns=[*"abcdef", 'g, "h"'])
    path = tmp_path / "frame.csv"
    for write_options in [
        {},
        {"sep": ";", "decimal": ","},
        {"sep": "\t", "quoting": 1},
        {"na_rep": "NA"},
    ]:
        frame.to_csv(path, index=False, **write_options)
        rows = assert_split_invariant(path, batch_bytes=[9999], dtype="float64")
        np.testing.assert_array_equal(rows.X, values)
        assert rows.names == list(frame.columns)


@pytest.mark.parametrize(
    ("text", "line", "expected_substrings", "resolving_options", "values"),
    [
        (
            "a,city|1,Oslo|2,Rome",
            2,
            ['"city"', '"Oslo"', "categorical_columns", "drop_columns"],
            {"drop_columns": "city"},
            [[1], [2]],
        ),
        ("id,2019,2020|1,2,3|4,5,6", 1, ["header=True"], {"header": True}, [[1, 2, 3], [4, 5, 6]]),
        ("0,1,2,3|7,0,0,1", 1, ["header=True"], {"header": True}, [[7, 0, 0, 1]]),
        ("2019,2020|1.5,2", 1, ["years", "header=True"], {"header": True}, [[1.5, 2]]),
        ("a,b||m,kg||1,2||3,4", 3, ["skip_lines"], {"skip_lines": 3}, [[1, 2], [3, 4]]),
        ("0,1|0.5,1.5", 1, ["header=True"], {"header": True}, [[0.5, 1.5]]),
        (
            "a\tb|1,234\t2|5,678\t3",
            2,
            ['"1,234"', "decimal"],
            {"decimal": ",", "dtype": "f8"},
            [[1.234, 2], [5.678, 3]],
        ),
        ("a;b|1.500;2", 2, ['"1.500"', "decimal"], {"decimal": "."}, [[1.5, 2]]),
        ("x|1,5|2,25", 1, ["decimal commas", "delimiter"], {"delimiter": ";"}, [[1.5], [2.25]]),
        (
            "a,b|m,kg|1,2|3,4",
            2,
            ["skip_lines"],
            {"skip_lines": 2, "header": False},
            [[1, 2], [3, 4]],
        ),
        ("1 2 3|4 5 6", 1, ["format"], {"format": "csv"}, [[1, 2, 3], [4, 5, 6]]),
    ],
)
def test_ambiguous_file_error_names_resolving_option(
    write_file, text, line, expected_substrings, resolving_options, values
):
    error = capture_read_error(write_file(text))
    assert error.line == line and all(
        substring in str(error) for substring in expected_substrings
    ), error
    assert sm.read_rows(write_file(text), **resolving_options).X.tolist() == values


@pytest.mark.parametrize(
    ("text", "line", "expected_substrings"),
    [
        ("1,2,3|4,5", 2, ["3 fields", "found 2"]),
        ("a,b|1,2|3,4,5|6,7", 3, ['"3,4,5"']),
        ("a,b,c|1,2|3,4,5|6,7,8", 2, ['"1,2"']),
        ("1,2|3,4,5|6,7,8", 2, ['"3,4,5"']),
        ('a,b|1,"x|y"|2,3', 2, ["line end"]),
        ("a,b|" + "1,2|" * 50 + '3,"4|5"', 52, ["line end"]),
        ('a,b|1,2|3,"4"5', 3, ["closing quote"]),
        ("a,b|1,2|3,2abc|4,5", 3, ['"2abc"', '"b"']),
        ('a,b|1,2.5|3,"1,234.5"', 3, ['"1,234.5"', "thousands"]),
        ("a;b|1;2,5|3;1.234,5", 3, ['"1.234,5"', "thousands"]),
        ("a,b|1,2|a,b|3,4|5,6", 3, ['"a"']),
        ("a,b|1,2".encode("utf-16"), 1, ["UTF-16"]),
        ("größe,b\n1,2".encode("cp1252"), 1, ["UTF-8"]),
        (b"PAR1\x15\x00\x15", 1, ["Parquet"]),
    ],
    ids=lambda value: repr(value)[:24] if isinstance(value, str | bytes) else "",
)
def test_parse_error_reports_line_and_cause(write_file, text, line, expected_substrings):
    error = capture_read_error(write_file(text, "data.csv"))
    assert error.line == line and all(
        substring in str(error) for substring in expected_substrings
    ), error


@pytest.mark.parametrize(
    ("options", "error_type", "pattern"),
    [
        ({"label_column": "z"}, ValueError, "there is no column"),
        ({"label_column": 2}, ValueError, "there is no column 2"),
        ({"label_column": 0, "weight_column": "a"}, ValueError, "only one of"),
        ({"header": 0}, TypeError, "True or False"),
        ({"delimiter": "::"}, ValueError, "one ASCII"),
        ({"dtype": "int32"}, ValueError, "float32 or float64"),
        ({"labels": 0}, TypeError, "not an option.*did you mean label_column"),
        ({"part": (2, 2)}, ValueError, "no part 2 of 2"),
    ],
)
def test_invalid_options_are_rejected(write_file, options, error_type, pattern):
    with pytest.raises(error_type, match=pattern):
        sm.read_rows(write_file("a,b|1,2"), **options)
