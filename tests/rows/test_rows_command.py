import json

import shardmill as sm
from row_checks import assert_concatenation_equals


def test_info_detects_row_format_from_content(write_file, run_command):
    description = json.loads(
        run_command("info", write_file("1 qid:1 1:1 5:2|0 qid:2 2:1", "a"), "--json").stdout
    )
    expected = {
        "kind": "rows",
        "format": "libsvm",
        "rows": 2,
        "features": 6,
        "entries": 3,
        "queries": 2,
    }
    assert description.items() >= expected.items()
    description = json.loads(
        run_command("info", write_file("a;city|1,5;Oslo|2;Rome", "b"), "--json").stdout
    )
    assert (description["format"], description["decimal"], description["names"]) == (
        "csv",
        ",",
        ["a", "city"],
    )
    assert description["categorical"] == [{"column": "city", "words": 2}]


def test_convert_round_trip_is_lossless(write_file, run_command, tmp_path):
    text = "1:2 qid:3 1:0.1234567890123 2:NaN 3:0\n0:1 qid:4 1:0 2:16777217 3:1\n"
    run_command("convert", write_file(text), tmp_path / "a.csv.gz", "--index-base", "1")
    columns = ["--label-column", "0", "--weight-column", "1", "--qid-column", "2"]
    run_command(
        "convert",
        tmp_path / "a.csv.gz",
        tmp_path / "b.libsvm",
        *columns,
        "--target-index-base",
        "1",
    )
    assert (tmp_path / "b.libsvm").read_text() == text


def test_convert_preserves_names_categories_and_sidecars(write_file, run_command, tmp_path):
    path = write_file('Title||x;y;city|1,5;1;"New York"|;0;Oslo', "a.csv")
    write_file("2", "a.csv.query")
    write_file("0.5|1", "a.csv.init")
    run_command(
        "convert", path, tmp_path / "b.csv", "--label-column", "y", "--categorical-columns", "city"
    )
    assert (tmp_path / "b.csv").read_text() == 'y,x,city\n1,1.5,"New York"\n0,,Oslo\n'
    options = {"label_column": "y", "categorical_columns": "city"}
    assert_concatenation_equals(
        [sm.read_rows(tmp_path / "b.csv", **options)], sm.read_rows(path, **options)
    )


def test_convert_supports_parts_pipes_and_in_place_output(write_file, run_command):
    text = "".join(f"{row} {row}:1\n" for row in range(50))
    path = write_file(text)
    assert (
        "".join(
            run_command("convert", path, "-", "--part", f"{part_index}/3").stdout
            for part_index in range(3)
        )
        == text
    )
    assert run_command("convert", "-", "-", input=text).stdout == text
    assert (
        run_command("convert", "-", "-", "--to", "csv", "--num-features", "2", input="1 1:3").stdout
        == "1,0,3\n"
    )
    run_command("convert", path, path, "--target-index-base", "1")
    assert path.read_text().startswith("0 1:1\n1 2:1\n")


def test_exit_status_distinguishes_data_errors_from_usage_errors(write_file, run_command, tmp_path):
    target = tmp_path / "out.csv"
    assert "data.txt:2:" in run_command("convert", write_file("1 1:1|1 x"), target, status=1).stderr
    assert "missing" in run_command("info", tmp_path / "missing", status=1).stderr
    assert (
        "no column"
        in run_command(
            "convert", write_file("a,b|1,2"), target, "--label-column", "z", status=2
        ).stderr
    )
    run_command("convert", write_file("1 1:1"), target, "--part", "3/3", status=2)
    assert not target.exists()
