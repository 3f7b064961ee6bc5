"""Compression filters, and files whose data was never written."""

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import shardmill as sm
from particles.factories import assert_fields_equal, make_particles, make_positions, write_snapshot


@pytest.mark.parametrize("name", ["blosc", "szip"])
def test_compressed_positions_are_decoded(test_data, name):
    snap = sm.open_snapshot(test_data / f"particles/edge_cases/{name}.hdf5")
    assert_array_equal(snap.read(1)["position"], np.indices((8, 8, 8)).reshape(3, -1).T + 0.5)


def test_all_blosc_codecs_are_decoded(test_data):
    snap = sm.open_snapshot(test_data / "particles/edge_cases/blosc_codecs.hdf5")
    expected = snap.read(1)["position"]
    for values in snap.read(1, ["blosclz", "lz4", "lz4hc", "zlib", "zstd", "rank_three"]).values():
        assert_array_equal(values.reshape(-1, 3), expected)
    with pytest.raises(sm.DataError, match="HDF5 filter 307, which is not supported"):
        snap.read(1, "unsupported")


@pytest.mark.parametrize("coding", ["nn", "ec"])
@pytest.mark.parametrize("block_size", [2, 8, 10, 32])
@pytest.mark.parametrize(
    "storage",
    [{"chunks": (7001, 3)}, {"chunks": (4096, 1), "shuffle": True, "fletcher32": True}],
    ids=str,
)
def test_szip_matches_libaec(tmp_path, coding, block_size, storage):
    rng = np.random.default_rng(0)
    row_count = 20_000
    # Together these use every option of the code: zero runs, pairs, Rice codes and raw blocks.
    patterns = [
        np.zeros(row_count),
        rng.random(row_count) < 0.002,
        rng.random(row_count) < 0.2,
        rng.integers(30, size=row_count),
        np.arange(row_count) // 7,
        rng.integers(-(2**15), 2**15, row_count) * (np.arange(row_count) % 900 < 300),
    ]
    fields = {"Coordinates": make_positions(row_count)}
    for index, pattern in enumerate(patterns):
        for dtype in ["u1", "<i2", ">u2", "<u4", ">f4", "<i8"]:
            fields[f"{index}{dtype}"] = pattern.astype(dtype)
    path = write_snapshot(
        tmp_path / "s",
        {1: fields},
        compression="szip",
        compression_opts=(coding, block_size),
        **storage,
    )
    expected = {name: rows.astype(rows.dtype.newbyteorder("=")) for name, rows in fields.items()}
    assert_fields_equal(sm.open_snapshot(path).read(1, fields), expected)


@pytest.mark.parametrize("removed", [["PartType0", "PartType1"], ["PartType1"]])
@pytest.mark.parametrize("file_index", [0, 2])
def test_file_without_its_declared_particles_is_rejected(tmp_path, removed, file_index):
    path = write_snapshot(
        tmp_path / "s", dict.fromkeys([0, 1], make_particles(make_positions(60))), file_count=3
    )
    incomplete_path = tmp_path / f"s.{file_index}.hdf5"
    with h5py.File(incomplete_path, "r+") as file:
        for name in removed:
            del file[name]
    with pytest.raises(sm.DataError, match="declares 20 particles") as caught:
        sm.open_snapshot(path)
    assert caught.value.path == str(incomplete_path)


@pytest.mark.parametrize(
    "storage", [{}, {"dtype": "f2"}, {"chunks": (16,)}, {"chunks": (16,), "compression": "lzf"}]
)
@pytest.mark.parametrize("name", ["Masses", "Density"])
def test_unwritten_field_is_rejected(tmp_path, storage, name):
    path = write_snapshot(tmp_path / "s", {1: {"Coordinates": make_positions(60)}})
    with h5py.File(path, "r+") as file:
        dataset = file.create_dataset(f"PartType1/{name}", (60,), **{"dtype": "f4"} | storage)
        if dataset.chunks:
            dataset[:16] = 1
        file.create_dataset("PartType1/Filled", (60,), fillvalue=7, **{"dtype": "f4"} | storage)
    snap = sm.open_snapshot(path)
    with pytest.raises(sm.DataError, match="never written"):
        snap.read(1, name)
    assert_array_equal(snap.read(1, "Filled")["Filled"], np.full(60, 7))


@pytest.mark.parametrize("linking_length", [None, 0.5])
def test_zero_masses_are_rejected(tmp_path, linking_length):
    path = write_snapshot(tmp_path / "s", {1: make_particles(make_positions(600), mass=0)})
    with pytest.raises(sm.DataError, match="masses"):
        sm.find_groups(path, linking_length=linking_length)
