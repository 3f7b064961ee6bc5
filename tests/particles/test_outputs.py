"""Catalogs of earlier releases, and outputs that would replace an input."""

import shutil

import h5py
import pytest
from numpy.testing import assert_array_equal

import shardmill as sm


def read_catalog(path):
    """Every dataset and attribute of the file, by path."""
    contents = {}

    def add_item(name, item):
        contents.update({f"{name}@{key}": value for key, value in item.attrs.items()})
        if isinstance(item, h5py.Dataset):
            contents[name] = item[:]

    with h5py.File(path) as file:
        file.visititems(add_item)
    return contents


def test_catalog_of_0_1_0_reads_in_full_and_matches_current_output(test_data, tmp_path):
    released_path = test_data / "released/0.1.0/groups.hdf5"
    sm.find_groups(test_data / "particles/swift").save(tmp_path / "groups.hdf5")
    expected = read_catalog(released_path)
    actual = read_catalog(tmp_path / "groups.hdf5")
    assert (len(expected["Group/GroupLen"]), len(expected["IDs/ID"])) == (39, 3864)
    assert actual.pop("Header@ShardmillFormatVersion") == 2
    assert actual.keys() == expected.keys()
    for name, values in expected.items():
        assert_array_equal(actual[name], values, err_msg=name, strict=True)
    with pytest.raises(sm.DataError, match="group catalog"):
        sm.open_snapshot(released_path)


@pytest.fixture
def directory(test_data, tmp_path):
    """A copy of a snapshot, which must be unchanged after the test."""
    source = test_data / "particles/swift"
    yield shutil.copytree(source, tmp_path / "swift")
    for path in source.iterdir():
        assert (tmp_path / "swift" / path.name).read_bytes() == path.read_bytes()


@pytest.mark.parametrize("name", ["swift_0000.0.hdf5", "swift_0000.1.hdf5", "swift_0000.hdf5"])
@pytest.mark.parametrize("link", [None, "symlink_to", "hardlink_to"])
def test_output_that_is_a_snapshot_file_is_rejected(directory, run_command, tmp_path, name, link):
    output = directory / name
    if link:
        output = tmp_path / "link.png"
        getattr(output, link)(directory / name)
    with pytest.raises(ValueError, match="input"):
        sm.find_groups(directory).save(output)
    lines = [["groups", "-o", output], ["neighbors", "-k", 1, "-o", output]]
    if link:
        lines += [["domains", "--plot", output], ["groups", "-o", tmp_path / "g", "--plot", output]]
    for arguments in lines:
        assert "input" in run_command(*arguments, directory, status=2).stderr


@pytest.mark.parametrize("name", ["swift_0000.0.hdf5", "swift_0000.1.hdf5", "swift_0000.hdf5"])
def test_single_file_protects_the_other_files(directory, name):
    snap = sm.open_snapshot(directory / "swift_0000.1.hdf5", single_file=True)
    with pytest.raises(ValueError, match="input"):
        sm.find_groups(snap).save(directory / name)


def test_plot_and_catalog_need_different_paths(directory, run_command, tmp_path):
    path = tmp_path / "out.png"
    assert (
        "both name" in run_command("groups", directory, "-o", path, "--plot", path, status=2).stderr
    )
