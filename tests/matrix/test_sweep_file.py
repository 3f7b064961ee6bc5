"""Sweeps from file to file, in Python and with the command."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

import shardmill as sm
from matrix.matrix_checks import to_dense


@pytest.mark.parametrize(
    ("source", "target", "density"),
    [
        ("npy", "bin", 1),
        ("bin", "npy", 1),
        ("csv", "npy", 1),
        ("npz", "npz", 0.7),
        ("bin", "npz", 0.1),
    ],
)
def test_file_sweep_is_identical_to_in_memory_sweep(tmp_path, source, target, density):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((9001, 137)) * (rng.random((9001, 137)) < density)
    source = tmp_path / f"X.{source}"
    target = tmp_path / f"Y.{target}"
    sm.write_matrix(source, X)
    X = sm.read_matrix(source)
    for axis in [1, 0, None]:
        for op, aggregate in [("/", "sum"), ("-", "var"), ("*", "argmax")]:
            sm.sweep_file(source, target, op, aggregate, axis=axis)
            expected = sm.sweep(X, op, aggregate, axis=axis)
            assert_array_equal(to_dense(sm.read_matrix(target)), to_dense(expected))
    for name in ["normalize", "standardize", "softmax"]:
        sm.sweep_file(source, target, name, axis=0)
        assert_array_equal(to_dense(sm.read_matrix(target)), to_dense(getattr(sm, name)(X, axis=0)))


def test_parts_use_aggregate_of_all_rows(tmp_path):
    sm.write_matrix(tmp_path / "X.npy", X := np.arange(30.0).reshape(10, 3))
    for k in range(3):
        sm.sweep_file(tmp_path / "X.npy", tmp_path / f"{k}.npy", "/", "uack+", part=(k, 3))
    assert_array_equal(np.vstack([np.load(tmp_path / f"{k}.npy") for k in range(3)]), X / X.sum(0))


def test_labels_weights_and_queries_pass_through(tmp_path):
    path = tmp_path / "train.txt"
    path.write_text("0.1:2.5 qid:7 1:1 3:3\n-1:1 qid:9007199254740993 2:5\n")
    sm.sweep_file(path, path, "/", "sum", index_base=1)
    assert path.read_text() == "0.1:2.5 qid:7 1:0.25 3:0.75\n-1:1 qid:9007199254740993 2:1\n"
    sm.sweep_file(path, path, "-", "max", index_base=1)
    assert path.read_text().splitlines()[0] == "0.1:2.5 qid:7 1:-0.5 2:-0.75"


def test_densified_rows_keep_labels_and_groups(tmp_path):
    X = sp.eye(30, 100_000, format="csr")
    label = np.arange(30.0)
    sm.write_rows(tmp_path / "a.libsvm", X, label)
    (tmp_path / "a.libsvm.group").write_text("2\n20\n8\n")
    sm.sweep_file(tmp_path / "a.libsvm", tmp_path / "b.libsvm", "<", "max", num_features=100_000)
    rows = sm.read_rows(tmp_path / "b.libsvm")
    assert (rows.label.tolist(), rows.group.tolist()) == (label.tolist(), [2, 20, 8])
    assert_array_equal(rows.X.toarray(), 1 - X.toarray())


def test_sweep_command_handles_csv_files_pipes_and_labels(run_command, tmp_path):
    source = tmp_path / "counts.csv"
    target = tmp_path / "fractions.csv"
    source.write_text("1,3\n2,2\n")
    run_command("sweep", source, target, "--op", "/", "--aggregate", "sum", "--axis", "1")
    assert target.read_text() == "0.25,0.75\n0.5,0.5\n"
    piped = run_command("sweep", "-", "-", "--op", "-", "--aggregate", "mean", input="1,3\n2,2\n")
    assert piped.stdout == "-1,1\n0,0\n"
    source.write_text("y,a,b\ncat,1,3\ndog,3,1\n")
    label_flags = ["--label-column", "y", "--categorical-columns", "y"]
    standardized = run_command("sweep", source, "-", "--op", "standardize", *label_flags)
    assert standardized.stdout == "y,a,b\ncat,-1,1\ndog,1,-1\n"


def test_failed_sweep_preserves_existing_target(run_command, tmp_path):
    source = tmp_path / "X.csv"
    target = tmp_path / "Y.csv"
    source.write_text("1,2\n" * 300_000 + "1,x\n")
    target.write_text("old")
    failed = run_command("sweep", source, target, "--op", "/", "--aggregate", "sum", status=1)
    assert "X.csv:300001" in failed.stderr
    run_command("sweep", source, target, "--op", "log", "--aggregate", "sum", status=2)
    assert (target.read_text(), len(list(tmp_path.iterdir()))) == ("old", 2)


@pytest.mark.parametrize(
    ("name", "format"),
    [
        ("sparse.bin", "binary"),
        ("sparse.csv.gz", "systemds-csv"),
        ("sparse.ijv", "text"),
        ("sparse.mtx", "mm"),
        ("sparse.libsvm", "systemds-libsvm"),
    ],
)
def test_info_and_convert_agree_on_shape_and_entry_count(
    run_command, test_data, tmp_path, name, format
):
    def get_info(path):
        description = json.loads(run_command("info", path, "--json").stdout)
        return [description[key] for key in ("kind", "format", "rows", "columns", "entries")]

    assert get_info(test_data / "matrix" / name) == ["matrix", format, 1005, 1010, 1337]
    run_command("convert", test_data / "matrix" / name, tmp_path / "X", "--to", "npz")
    assert get_info(tmp_path / "X") == ["matrix", "npz", 1005, 1010, 1337]
    assert sp.load_npz(tmp_path / "X").sum() == 31105.875


def test_convert_warns_about_omitted_fields(run_command, tmp_path):
    (tmp_path / "a.libsvm").write_text("1 0:2\n0 1:3\n")
    assert "label" in run_command("convert", tmp_path / "a.libsvm", tmp_path / "X.npy").stderr
    assert_array_equal(np.load(tmp_path / "X.npy"), [[2, 0], [0, 3]])


def test_densifying_sweep_has_bounded_memory(tmp_path):
    sm.write_matrix(tmp_path / "X.npz", sp.eye(6000, format="csr"))
    script = "import sys, shardmill as sm; sm.sweep_file(*sys.argv[1:], '-', 'mean', format='npy');"
    script += "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    peak_kib = subprocess.check_output(
        [sys.executable, "-c", script, tmp_path / "X.npz", os.devnull]
    )
    assert int(peak_kib) * 1024 < 6000 * 6000 * 8 / 2
