import json
import pickle
import shutil
import subprocess
import sys

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import shardmill as sm
from particles.factories import assert_fields_equal, make_particles, make_positions, write_snapshot

BASE_NAMES = ["swift/swift_0000", "swift_lossy/lossy_0000", "gadget4/snapshot_000"]
POINTS = make_positions(50)


@pytest.mark.parametrize("base_name", BASE_NAMES)
def test_every_dataset_equals_h5py(test_data, base_name):
    snap = sm.open_snapshot(test_data / "particles" / base_name)
    assert snap.counts == {1: 13824}
    for name, values in snap.read(1, snap.fields(1)).items():
        datasets = [h5py.File(path)["PartType1"][name] for path in snap.files]
        assert_array_equal(values, np.concatenate([dataset[:] for dataset in datasets]))


@pytest.mark.parametrize("name", ["", "swift_0000", "swift_0000.hdf5", "swift_0000.1.hdf5"])
def test_any_snapshot_path_opens_the_same_files(test_data, name):
    directory = test_data / "particles/swift"
    snap = sm.open_snapshot(directory / name)
    assert snap.files == [str(directory / f"swift_0000.{index}.hdf5") for index in range(2)]


def test_header_attributes_are_parsed(test_data):
    swift, gadget = (
        sm.open_snapshot(test_data / "particles" / name) for name in ["swift", "gadget4"]
    )
    assert (swift.convention, gadget.convention) == ("swift", "gadget-4")
    assert_array_equal(gadget.box, [20, 20, 20])
    for snap in (swift, gadget):
        assert (snap.scale_factor, snap.redshift, snap.h) == (0.8, 0.25, 0.7)
        assert snap.cosmology["omega_matter"] == pytest.approx(0.3)
        units = {"length": 3.0857e24, "mass": 1.989e43, "velocity": 1e5}
        assert snap.units == pytest.approx(units, rel=1e-3)
    assert gadget.fields("dm")["Velocities"].a_exponent == 0.5
    assert_array_equal(gadget.read(1, "mass")["mass"], np.full(13824, gadget.mass_table[1]))
    assert "gadget-4" in repr(gadget)


def test_public_snapshots_match_expected_values(samples):
    directory = samples / "snapshots"
    for expected in json.loads((directory / "expected.json").read_text()).values():
        snap = sm.open_snapshot(directory / expected["files"][0])
        assert snap.box.tolist() == expected["box"]
        assert snap.counts == {
            int(ptype): expected_type["count"] for ptype, expected_type in expected["types"].items()
        }
        assert (snap.convention == "illustris") == ("arepo" in expected["files"][0])
        for ptype, expected_type in expected["types"].items():
            sums = snap.read(ptype, "position")["position"].sum(0, dtype=np.float64)
            assert sums == pytest.approx(expected_type["coordinate_sum"])
        assert sm.decompose(snap, 7).imbalance <= 1.02


SWIFT_HEADER = {"Code": "SWIFT"}
GADGET_GAS = ["Density", "InternalEnergy"]
SWIFT_GAS = ["Densities", "InternalEnergies", "MetalMassFractions"]


@pytest.mark.parametrize(
    ("convention", "header", "names"),
    [
        ("illustris", {}, [*GADGET_GAS, "GFM_Metallicity"]),
        ("gadget-x", {}, GADGET_GAS),
        ("gadget-4", {"Git_commit": "abc"}, GADGET_GAS),
        ("eagle", {}, [*GADGET_GAS, "Metallicity", "Mass", "ElementAbundance/Iron"]),
        ("gizmo", {"GIZMO_version": 2022}, [*GADGET_GAS, "Metallicity_00"]),
        ("simba", {}, [*GADGET_GAS, "Metallicity", "NWindLaunches", "Dust_Masses"]),
        ("mufasa", {}, [*GADGET_GAS, "Metallicity", "NWindLaunches"]),
        ("swift-old", {"Code": np.bytes_("SWIFT")}, [*GADGET_GAS, "Metallicity", "SFR"]),
        ("swift-eagle", SWIFT_HEADER, SWIFT_GAS),
        ("swift-flamingo", SWIFT_HEADER, [*SWIFT_GAS, "ComptonYParameters"]),
    ],
)
def test_convention_is_detected(tmp_path, convention, header, names):
    gas = {name: np.arange(50.0) + index for index, name in enumerate(names)}
    path = write_snapshot(tmp_path / "s", {0: gas | {"Coordinates": POINTS}}, header=header)
    snap = sm.open_snapshot(path)
    assert snap.convention == convention
    common = ["density", "internal_energy", "metallicity"][: len(names)]
    assert [values[0] for values in snap.read("gas", common).values()] == [0, 1, 2][: len(names)]
    assert_fields_equal(snap.read(0, names), gas)
    assert sm.open_snapshot(path, convention="EAGLE").convention == "eagle"


def test_metallicity_is_first_column_of_metal_table(tmp_path):
    metals = np.random.default_rng(0).random((50, 11), np.float32)
    snap = sm.open_snapshot(
        write_snapshot(tmp_path / "s", {0: {"Coordinates": POINTS, "Metallicity": metals}})
    )
    actual = snap.read(0, ["metallicity", "Metallicity"])
    assert_fields_equal(actual, {"metallicity": metals[:, 0], "Metallicity": metals})


@pytest.mark.parametrize(
    "storage",
    [
        {},
        {"chunks": (700, 3)},
        {"chunks": (999, 1), "compression": "gzip", "shuffle": True, "fletcher32": True},
        {"chunks": (4096, 2), "compression": "gzip"},
        {"chunks": True, "shuffle": True},
        {"compression": "lzf", "shuffle": True},
    ],
    ids=str,
)
def test_parts_and_batches_concatenate_to_all_rows(tmp_path, storage):
    fields = make_particles(make_positions(30_000))
    fields |= {"Big": fields["Masses"].astype(">f8"), "Short": np.arange(30_000, dtype="i2")}
    snap = sm.open_snapshot(write_snapshot(tmp_path / "s", {1: fields}, file_count=3, **storage))
    fields["Big"] = fields["Big"].astype("=f8")
    parts = [snap.read(1, fields, part=(index, 7)) for index in range(7)]
    batches = list(pickle.loads(pickle.dumps(snap)).scan(1, fields, batch_bytes=250_000))
    assert max(sum(values.nbytes for values in batch.values()) for batch in batches) <= 250_000
    for chunks in (parts, batches):
        assert_fields_equal(
            {name: np.concatenate([chunk[name] for chunk in chunks]) for name in fields}, fields
        )


@pytest.mark.parametrize(
    ("low", "high"), [(2, 6), ((-1, 9, 0), (1, 12, 10)), (-20, 20), (3, 3), (-np.inf, np.inf)]
)
def test_region_wraps_around_periodic_box(tmp_path, low, high):
    fields = make_particles(make_positions(40_000))
    snap = sm.open_snapshot(write_snapshot(tmp_path / "s", {1: fields}, file_count=2))
    images = fields["Coordinates"] + np.array([-10, 0, 10])[:, None, None]
    is_inside = ((images >= low) & (images < high)).any(0).all(1)
    expected = {name: values[is_inside] for name, values in fields.items()}
    assert_fields_equal(snap.read(1, fields, region=(low, high)), expected)
    batches = snap.scan(1, "id", region=(low, high), batch_bytes=50_000)
    assert [id_ for batch in batches for id_ in batch["id"]] == list(expected["ParticleIDs"])


def test_type_names_select_expected_types(tmp_path):
    types = {ptype: make_particles(POINTS) for ptype in (0, 1, 2, 4, 5, 6)}
    types[3] = {"TracerID": np.arange(9), "ParentID": np.arange(9)}
    snap = sm.open_snapshot(write_snapshot(tmp_path / "s", types))
    names = ["all", "dark", "gas", "stars", "black holes", "baryons", "tracers", (4, "dm")]
    expected = [[0, 1, 2, 4, 5, 6], [1, 2], [0], [4], [5], [0, 4, 5], [3], [1, 4]]
    assert [snap.types(name) for name in names] == expected
    assert sm.decompose(snap, 2).counts.sum() == 300
    for call, message in [
        (lambda: snap.read("dark"), "choose one"),
        (lambda: snap.read("quarks"), "unknown particle type"),
        (lambda: snap.read(9), "no particles of type"),
        (lambda: snap.read(1, "density"), "no field"),
        (lambda: snap.read(1, region=(5, 1)), "low corner"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_dataset_shapes_override_header_counts(tmp_path):
    header = {"NumPart_ThisFile": [5, 5, 5, 5, 5, 5], "NumPart_Total": [15] * 6}
    types = {
        1: make_particles(POINTS),
        5: make_particles(POINTS[:1]),
    }  # Only the last file has type 5.
    snap = sm.open_snapshot(write_snapshot(tmp_path / "s", types, file_count=3, header=header))
    assert snap.counts == {1: 50, 5: 1}
    assert_array_equal(snap.read(5)["position"], POINTS[:1])


def test_row_index_above_32_bits_is_read(tmp_path):
    path = write_snapshot(tmp_path / "s", {0: make_particles(POINTS)})
    row_count = 2**32 + 50
    with h5py.File(path, "a") as file:
        file.create_dataset("PartType1/Coordinates", (row_count, 3), "f8", chunks=(64, 3))[-50:] = (
            POINTS
        )
    snap = sm.open_snapshot(path)
    assert snap.counts[1] == row_count
    assert_array_equal(
        snap.read(1, "position", part=(row_count - 1, row_count))["position"], POINTS[-1:]
    )
    with pytest.raises(sm.DataError, match="never written"):
        sm.decompose(snap, 2)


def test_file_count_can_exceed_descriptor_limit(tmp_path):
    path = write_snapshot(tmp_path / "s", {1: make_particles(make_positions(600))}, file_count=120)
    script = (
        "import resource, sys, shardmill as sm; sm.set_num_threads(2);"
        "resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32)); s = sm.open_snapshot(sys.argv[1]);"
        "print(len(s.read(1)['id']), len(sm.decompose(s, 1).load(0, 1)['id']))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, path]).split() == [b"600"] * 2


@pytest.mark.parametrize("missing_index", [0, 1])
@pytest.mark.parametrize("name", ["swift_0000.hdf5", "swift_0000", ""])
def test_missing_file_error_names_the_file(test_data, tmp_path, missing_index, name):
    directory = shutil.copytree(test_data / "particles/swift", tmp_path / "swift")
    (directory / f"swift_0000.{missing_index}.hdf5").unlink()
    with pytest.raises(FileNotFoundError, match=rf"swift_0000\.{missing_index}\.hdf5"):
        sm.open_snapshot(directory / name)


def test_virtual_dataset_with_missing_source_is_rejected(tmp_path):
    path = write_snapshot(tmp_path / "s", {1: make_particles(POINTS)})
    with h5py.File(tmp_path / "extra.h5", "w") as extra, h5py.File(path, "a") as file:
        layout = h5py.VirtualLayout((50,), "i8")
        layout[:] = h5py.VirtualSource(extra.create_dataset("x", data=np.arange(50)))
        file.create_virtual_dataset("PartType1/Extra", layout)
    snap = sm.open_snapshot(path)
    assert_array_equal(snap.read(1, "Extra")["Extra"], np.arange(50))
    (tmp_path / "extra.h5").unlink()
    with pytest.raises(FileNotFoundError, match=r"extra\.h5"):
        snap.read(1, "Extra")


def test_nan_coordinate_error_names_file_and_row(tmp_path):
    fields = make_particles(POINTS.copy())
    fields["Coordinates"][32, 1] = np.nan
    snap = sm.open_snapshot(write_snapshot(tmp_path / "s", {1: fields}, file_count=2))
    for call in (lambda: snap.read(1), lambda: sm.decompose(snap, 2)):
        with pytest.raises(sm.DataError, match="row 7 of PartType1/Coordinates") as caught:
            call()
        assert caught.value.path == snap.files[1]


@pytest.mark.parametrize("storage", [{"fletcher32": True}, {"compression": "gzip"}], ids=str)
def test_corrupt_chunk_error_has_offset(tmp_path, storage):
    path = write_snapshot(tmp_path / "s", {1: make_particles(POINTS)}, **storage)
    with h5py.File(path) as file:
        offset = file["PartType1/Velocities"].id.get_chunk_info(0).byte_offset
    with open(path, "r+b") as file:
        file.seek(offset + 99)
        flipped = file.read(1)[0] ^ 4
        file.seek(offset + 99)
        file.write(bytes([flipped]))
    with pytest.raises(sm.DataError) as caught:
        sm.open_snapshot(path).read(1)
    assert caught.value.offset == offset


def test_mismatched_or_invalid_files_are_rejected(test_data, tmp_path):
    snap = sm.open_snapshot(
        write_snapshot(tmp_path / "a", {1: make_particles(POINTS)}, file_count=2)
    )
    write_snapshot(tmp_path / "b", {1: make_particles(POINTS[:9])}, file_count=2, box=11.0)
    with pytest.raises(ValueError, match="contains 2 snapshots"):
        sm.open_snapshot(tmp_path)
    shutil.copy(tmp_path / "b.1.hdf5", tmp_path / "a.1.hdf5")
    (tmp_path / "text.hdf5").write_text("no")
    (tmp_path / "truncated.hdf5").write_bytes((tmp_path / "a.0.hdf5").read_bytes()[:3000])
    for call, message in [
        (lambda: snap.read(1), "has changed"),
        (lambda: sm.open_snapshot(tmp_path / "a"), "another snapshot"),
        (lambda: sm.open_snapshot(tmp_path / "text"), "not an HDF5 file"),
        (lambda: sm.open_snapshot(tmp_path / "truncated"), "truncated"),
        (lambda: sm.open_snapshot(test_data / "particles/swift/fof_0000"), "not a snapshot"),
    ]:
        with pytest.raises(sm.DataError, match=message):
            call()
    with pytest.raises(FileNotFoundError):
        sm.open_snapshot(tmp_path / "missing")


def test_locked_file_opens(tmp_path):
    path = write_snapshot(tmp_path / "s", {1: make_particles(POINTS)})
    with h5py.File(path, "r+", locking=True):
        assert len(sm.open_snapshot(path).read(1)["id"]) == 50


def test_info_command_describes_snapshot(run_command, test_data):
    directory = test_data / "particles/gadget4"
    report = json.loads(run_command("info", directory, "--json").stdout)
    assert (report["kind"], report["files"], report["particles"]) == ("snapshot", 2, 13824)
    assert "dark matter" in run_command("info", directory / "snapshot_000.1.hdf5").stdout
