"""Symlinks, directory listings and file replacement preserve data and permissions."""

import os
import shutil
import struct

import numpy as np
import pytest

import shardmill as sm


@pytest.fixture
def inputs(tmp_path):
    (tmp_path / "a.csv").write_text("y,site,x\n1,east,0.1\n0,west,2\n1,east,3\n")
    (tmp_path / "n.csv").write_text("y,x\n1,0.1\n0,2\n")
    (tmp_path / "a.libsvm").write_text("1 0:1\n0 1:2\n")
    (tmp_path / "a.libsvm.group").write_text("2\n")
    (tmp_path / "notes.libsvm").write_text("1 0:1 # docid=5\n")
    (tmp_path / "title.csv").write_text("Survey\n\ny,x\n1,2\n")
    (tmp_path / "edges.csv").write_text("0,1\n1,2\n")
    (tmp_path / "parts").mkdir()
    for name in ("0.csv", "1.csv"):
        shutil.copy(tmp_path / "n.csv", tmp_path / "parts" / name)
    np.save(tmp_path / "X.npy", np.arange(6).reshape(3, 2) / 3)
    sm.save_graphs(tmp_path / "g.dgl", [sm.Graph(([0, 1], [1, 0]))] * 2)
    (tmp_path / "link.csv").symlink_to("g.dgl")
    os.link(tmp_path / "g.dgl", tmp_path / "hard.txt")
    return tmp_path


def read_tree(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command_line",
    [
        "walk g.dgl -o g.dgl --length 2 --graph-index 0",
        "walk g.dgl -o hard.txt --length 2 --graph-index 0",
        "convert g.dgl g.dgl --part 0/2",
        "convert g.dgl link.csv --graph-index 0",
        "convert edges.csv edges.csv --to dgl",
        "convert n.csv ./n.csv --part 1/3",
        "convert n.csv n.csv --dtype float32",
        "convert n.csv n.csv --skip-lines 2",
        "convert n.csv n.csv --to libsvm",
        "convert n.csv n.csv --to npy",
        "convert a.csv a.csv --drop-columns site",
        "convert a.libsvm a.libsvm.group",
        "convert notes.libsvm notes.libsvm",
        "convert title.csv title.csv",
        "convert parts parts/0.csv",
        "convert X.npy X.npy --part 1/3",
        "convert X.npy X.npy --dtype float32",
        "sweep X.npy X.npy --op softmax --part 0/2",
        "sweep a.libsvm a.libsvm --op softmax --to npy",
        "sweep a.csv a.csv --op softmax --drop-columns site",
    ],
)
def test_lossy_conversion_cannot_overwrite_its_input(command_line, inputs, run_command):
    original = read_tree(inputs)
    assert "is also an input" in run_command(*command_line.split(), status=2, cwd=inputs).stderr
    assert read_tree(inputs) == original


def test_sweep_file_reports_omitted_fields(inputs):
    with pytest.warns(UserWarning, match="label, group"):
        sm.sweep_file(inputs / "a.libsvm", inputs / "out.npy", "/", "sum")
    with pytest.raises(ValueError, match="is also an input"):
        sm.sweep_file(inputs / "X.npy", inputs / "X.npy", "/", "sum", part=(0, 2))


@pytest.mark.parametrize("pattern", ["", "*", "**", "**/*.csv*", "*.csv*"])
def test_listing_skips_hadoop_copying_files(pattern, inputs):
    shutil.copy(inputs / "n.csv", inputs / "parts/2.csv._COPYING_")
    assert len(sm.read_rows(inputs / "parts" / pattern)) == 4


@pytest.mark.parametrize("pattern", ["", "*", "**", "**/*.csv"])
def test_listing_deduplicates_symlinked_files(pattern, tmp_path):
    (tmp_path / "day=1").mkdir()
    (tmp_path / "day=1/a.csv").write_text("1,2\n3,4\n")
    for name, target in [("day=1/up", ".."), ("day=1/here", "."), ("latest", "day=1")]:
        (tmp_path / name).symlink_to(target)
    (tmp_path / "newest.csv").symlink_to("day=1/a.csv")
    assert sm.read_rows(tmp_path / pattern).X.tolist() == [[1, 2], [3, 4]]


def test_listing_keeps_all_symlinks_to_an_external_file(inputs):
    (inputs / "snapshot").mkdir()
    for name in ("0.csv", "1.csv"):
        (inputs / "snapshot" / name).symlink_to("../n.csv")
    assert len(sm.read_rows(inputs / "snapshot")) == 4


def test_row_sidecars_resolve_at_symlink_target(inputs, run_command):
    (link := inputs / "parts/latest.libsvm").symlink_to("../a.libsvm")
    assert sm.read_rows(link).group.tolist() == [2]
    with pytest.raises(ValueError, match=r"a\.libsvm\.group"):
        sm.write_rows(link, [[1.0], [2.0]])
    (inputs / "b.libsvm").write_text("1 0:1\n")
    (inputs / "b.libsvm.group").write_text("1\n")
    run_command("convert", inputs / "b.libsvm", link)
    assert sm.read_rows(inputs / "a.libsvm").group.tolist() == [1]


def test_row_sidecars_fall_back_to_symlink_path(inputs):
    (link := inputs / "annexed.csv").symlink_to("n.csv")
    (inputs / "annexed.csv.weight").write_text("2\n3\n")
    assert sm.read_rows(link).weight.tolist() == [2, 3]


def test_matrix_metadata_resolves_at_symlink_target(tmp_path):
    real = tmp_path / "real.bin"
    link = tmp_path / "link.bin"
    sm.write_matrix(real, np.ones((2, 2)))
    link.symlink_to(real)
    assert sm.read_matrix(link).shape == (2, 2)
    sm.write_matrix(link, np.ones((3, 1)))
    assert sm.read_matrix(real).shape == (3, 1)
    sm.write_rows(link, [[4.0]], format="libsvm")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["link.bin", "real.bin"]


def test_replaced_file_keeps_its_group_and_attributes(tmp_path):
    (path := tmp_path / "a.csv").write_text("1\n")
    is_root = os.geteuid() == 0
    owner = 1234 if is_root else os.geteuid()
    group = 5678 if is_root else os.getgroups()[-1]
    os.chown(path, owner, group)
    path.chmod(0o640)
    os.setxattr(path, "user.origin", b"export")
    sm.write_rows(path, [[2.0]])
    status = path.stat()
    assert (status.st_uid, status.st_gid, status.st_mode & 0o777) == (owner, group, 0o640)
    assert os.getxattr(path, "user.origin") == b"export"


def test_replaced_file_does_not_inherit_a_default_acl(tmp_path):
    (path := tmp_path / "a.csv").write_text("1\n")
    # (tag, permissions, id) for the owner, one named user, the group, the mask and others.
    entries = [(1, 6, -1), (2, 6, 1234), (4, 4, -1), (16, 6, -1), (32, 0, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    os.setxattr(tmp_path, "system.posix_acl_default", acl)
    sm.write_rows(path, [[2.0]])
    assert "system.posix_acl_access" not in os.listxattr(path)
    os.setxattr(path, "system.posix_acl_access", acl)
    sm.write_rows(path, [[3.0]])
    assert os.getxattr(path, "system.posix_acl_access") == acl
