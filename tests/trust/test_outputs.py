"""Outputs are atomic: complete or absent, however the writer is stopped."""

import errno
import itertools
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_equal

import shardmill as sm

SNAPSHOT_PATH = Path(__file__).parents[1] / "data/particles/swift"
X = np.random.default_rng(0).random((3000, 20))
RING_GRAPH = sm.Graph((np.arange(9000), np.roll(np.arange(9000), 1)))

WRITERS = {
    **dict.fromkeys(
        ["a.libsvm", "a.csv", "a.csv.gz", "a.txt.zst"], lambda path: sm.write_rows(path, X)
    ),
    **dict.fromkeys(
        ["X.npy", "X.npz", "X.mtx", "X.bin", "X.ijv"], lambda path: sm.write_matrix(path, X)
    ),
    "swept.csv": lambda path: sm.sweep_file(
        SNAPSHOT_PATH.parents[1] / "matrix/dense.bin", path, "/", "sum"
    ),
    "g.dgl": lambda path: sm.save_graphs(path, [RING_GRAPH]),
    "tensors.dgl": lambda path: sm.save_tensors(path, {"X": X}),
    "walks.txt": lambda path: sm.WalkStream(RING_GRAPH, length=5, seed=1).save(path),
    "walks.npy": lambda path: sm.WalkStream(RING_GRAPH, length=5, seed=1).save(path),
    "groups.hdf5": lambda path: sm.find_groups(SNAPSHOT_PATH).save(path),
}


def read_tree(directory):
    return {path.name: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def make_file_size_limiter(size):
    """Returns a `preexec_fn` after which writes past `size` bytes fail, as on a full disk."""
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


@pytest.mark.parametrize("name", WRITERS)
def test_full_disk_preserves_existing_file(name, assert_subprocess_succeeds, tmp_path):
    def write():
        with pytest.raises(OSError) as error:
            WRITERS[name](tmp_path / name)
        assert error.value.errno == errno.EFBIG, error.value

    WRITERS[name](tmp_path / name)
    original = read_tree(tmp_path)
    for size_limit in (0, 100, len(original[name]) // 10, len(original[name]) - 1):
        assert_subprocess_succeeds(write, RLIMIT_FSIZE=size_limit)
        assert read_tree(tmp_path) == original


@pytest.mark.parametrize("name", WRITERS)
def test_killed_writer_leaves_complete_file(name, start_subprocess, tmp_path):
    def write_repeatedly():
        while True:
            WRITERS[name](tmp_path / name)

    WRITERS[name](tmp_path / name)
    original = read_tree(tmp_path)
    for delay in (0.02, 0.05, 0.11):
        process = start_subprocess(write_repeatedly)
        time.sleep(delay)
        process.kill()
        process.join()
        assert process.exitcode == -signal.SIGKILL
        assert original.items() <= read_tree(tmp_path).items()


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT])
def test_interrupted_writer_leaves_no_temporary_file(signal_number, start_subprocess, tmp_path):
    def generate_graphs():
        yield from itertools.repeat(RING_GRAPH, 200)
        os.kill(os.getpid(), signal_number)

    (tmp_path / "g.dgl").write_bytes(b"original")
    process = start_subprocess(lambda: sm.save_graphs(tmp_path / "g.dgl", generate_graphs()))
    process.join()
    assert process.exitcode != 0 and read_tree(tmp_path) == {"g.dgl": b"original"}


@pytest.mark.parametrize(
    "command_line",
    [
        "convert ../a.csv out.libsvm",
        "convert ../g.dgl out.tsv",
        "sweep ../a.csv out.bin --op / --aggregate sum",
        "walk ../g.dgl -o out.txt --length 3",
        f"groups {SNAPSHOT_PATH} -o out.hdf5",
        f"neighbors {SNAPSHOT_PATH} -o out.dgl -k 3",
        f"domains {SNAPSHOT_PATH} -n 4 --plot out.png",
    ],
    ids=lambda command_line: command_line.split()[0],
)
def test_command_reports_full_disk(command_line, run_command, tmp_path):
    for name in ("a.csv", "g.dgl"):
        WRITERS[name](tmp_path / name)
    target = (
        tmp_path
        / "results"
        / next(argument for argument in command_line.split() if argument.startswith("out."))
    )
    target.parent.mkdir()
    target.write_bytes(b"original")
    result = run_command(
        *command_line.split(), status=1, cwd=target.parent, preexec_fn=make_file_size_limiter(500)
    )
    assert f"{target.name}: File too large" in result.stderr
    assert read_tree(target.parent) == {target.name: b"original"}


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "libsvm", "npy", "npz", "mtx", "bin", "ijv"])
def test_sweep_file_can_replace_its_source(suffix, tmp_path):
    path = tmp_path / f"X.{suffix}"
    sm.write_matrix(path, X)
    expected = sm.sweep(sm.read_matrix(path), "/", "sum", axis=0)
    sm.sweep_file(path, path, "/", "sum", axis=0)
    assert_equal(*(sp.csr_array(matrix).toarray() for matrix in (sm.read_matrix(path), expected)))


@pytest.mark.parametrize("name", ["a.libsvm", "a.csv.gz", "g.dgl"])
def test_convert_can_replace_its_source(name, run_command, tmp_path):
    WRITERS[name](path := tmp_path / name)
    original = path.read_bytes()
    run_command("convert", path, path)
    assert read_tree(tmp_path) == {name: original}


def test_write_rows_rejects_target_with_stale_sidecar(tmp_path):
    (tmp_path / "a.libsvm.weight").write_text("2\n" * len(X))
    with pytest.raises(ValueError, match=r"a\.libsvm\.weight"):
        WRITERS["a.libsvm"](tmp_path / "a.libsvm")
    assert list(read_tree(tmp_path)) == ["a.libsvm.weight"]


def test_write_follows_dangling_symlink(tmp_path):
    (tmp_path / "large").mkdir()
    (tmp_path / "a.csv").symlink_to("large/b.csv")
    sm.write_rows(tmp_path / "a.csv", [[1.0]])
    assert (tmp_path / "large/b.csv").read_text() == "1\n"


@pytest.mark.parametrize("target", ["-", "/dev/stdout", "/dev/fd/1"])
def test_redirected_stdout_is_appended_without_truncation(target, tmp_path):
    (tmp_path / "a.csv").write_text("1,2\n")
    convert = f"{sys.executable} -m shardmill convert a.csv {target} --to csv"
    subprocess.run(f"(echo a; {convert}; echo z) > all", shell=True, check=True, cwd=tmp_path)
    assert (tmp_path / "all").read_text() == "a\n1,2\nz\n"
