"""Snapshots with external links, virtual datasets or external storage."""

import os

import h5py
import numpy as np
import pytest
from numpy.testing import assert_equal

import shardmill as sm
from particles.factories import make_positions, write_snapshot

POSITIONS = make_positions(5000)
DATASET_NAME = "PartType1/Coordinates"


def create_external_link(file, linked_path):
    with h5py.File(linked_path, "w") as source:
        source["x"] = POSITIONS
    file[DATASET_NAME] = h5py.ExternalLink(linked_path.name, "x")


def create_virtual_dataset(file, linked_path):
    with h5py.File(linked_path, "w") as source:
        layout = h5py.VirtualLayout(POSITIONS.shape, "f8")
        layout[:] = h5py.VirtualSource(source.create_dataset("x", data=POSITIONS))
    file.create_virtual_dataset(DATASET_NAME, layout)


def create_external_storage(file, linked_path):
    linked_path.write_bytes(POSITIONS.tobytes())
    file.create_dataset(
        DATASET_NAME, POSITIONS.shape, "f8", external=[(linked_path, 0, POSITIONS.nbytes)]
    )


@pytest.fixture(params=[create_external_link, create_virtual_dataset, create_external_storage])
def files(request, tmp_path):
    path = write_snapshot(tmp_path / "snap", {1: {"ParticleIDs": np.arange(len(POSITIONS))}})
    with h5py.File(path, "r+") as file:
        request.param(file, linked_path := tmp_path / "other.hdf5")
    return path, linked_path


def test_linked_dataset_is_read(files):
    assert_equal(sm.open_snapshot(files[0]).read(1, "position")["position"], POSITIONS)


@pytest.mark.parametrize("batches_before", [0, 1])
def test_modified_linked_file_is_detected(files, batches_before):
    batches = sm.open_snapshot(files[0]).scan(1, "position", batch_bytes=10_000)
    for _ in range(batches_before):
        next(batches)
    os.utime(files[1], (1e9, 1e9))
    with pytest.raises(sm.DataError, match=r"other\.hdf5: the file has changed"):
        list(batches)


def test_truncated_linked_file_is_rejected(files):
    os.truncate(files[1], 50_000)
    with pytest.raises(sm.DataError):
        sm.open_snapshot(files[0]).read(1, "position")


def test_catalog_cannot_overwrite_linked_file(files):
    with pytest.raises(ValueError, match="also an input"):
        sm.find_groups(files[0]).save(files[1])
