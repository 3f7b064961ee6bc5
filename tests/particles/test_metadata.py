"""Units, periods, common field names, and the options of `open_snapshot`."""

import json
import shutil

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import shardmill as sm
from particles.factories import assert_fields_equal, make_particles, make_positions, write_snapshot

POINTS = make_positions(50)


@pytest.fixture
def edge_cases(test_data):
    return test_data / "particles/edge_cases"


def test_position_outside_assumed_period_is_rejected(edge_cases, run_command, tmp_path):
    path = edge_cases / "isolated.hdf5"
    options = {"linking_length": 0.1, "min_size": 1}
    snap = sm.open_snapshot(path)
    assert snap.read(1)["position"][1, 0] == 40.25
    for call in [
        lambda: sm.find_groups(snap, **options),
        lambda: sm.decompose(snap, 2),
        lambda: snap.read(1, region=(0, 1)),
    ]:
        with pytest.raises(ValueError, match=r"40\.25 lies outside BoxSize=1.*period=0"):
            call()
    for period, sizes in [(0, [1, 1, 1]), (1, [3]), ((1, 1, 0), [2, 1])]:
        groups = sm.find_groups(sm.open_snapshot(path, period=period), **options)
        assert groups.sizes.tolist() == sizes

    arguments = ["neighbors", path, "-o", tmp_path / "g.dgl", "--radius", 0.1, "--json"]
    assert "--period 0" in run_command(*arguments, status=2).stderr
    assert json.loads(run_command(*arguments, "--period", "1,1,0").stdout)["edges"] == 2
    assert (
        json.loads(run_command("info", path, "--period", 0, "--json").stdout)["period"] == [0] * 3
    )
    run_command(*arguments, "--period", "1,1", status=2)
    with pytest.raises(ValueError, match=">= 0"):
        sm.open_snapshot(path, period=-1)


def test_isolated_galaxy_around_the_origin_requires_period(tmp_path):
    header = {"Time": 2.5, "Redshift": 0.0}
    path = write_snapshot(tmp_path / "s", {1: make_particles(POINTS - 5)}, header=header)
    with pytest.raises(ValueError, match="period=0"):
        sm.find_groups(path, linking_length=0.1)
    periodic_settings = {"Parameters": {"PeriodicBoundariesOn": 1}}
    path = write_snapshot(
        tmp_path / "periodic",
        {1: make_particles(POINTS - 50)},
        header=header,
        groups=periodic_settings,
    )
    assert sm.find_groups(path, linking_length=0.1, min_size=1).sizes.sum() == 50


def test_period_replaces_a_missing_box_size(tmp_path):
    path = write_snapshot(tmp_path / "s", {1: make_particles(POINTS)})
    with h5py.File(path, "r+") as file:
        del file["Header"].attrs["BoxSize"]
    with pytest.raises(sm.DataError, match="pass period"):
        sm.open_snapshot(path)
    assert sm.open_snapshot(path, period=10).box.tolist() == [10] * 3


def test_single_file_opens_one_file_of_many(edge_cases, test_data, run_command):
    path = edge_cases / "chunk_050.21.hdf5"
    with pytest.raises(FileNotFoundError, match="single_file=True"):
        sm.open_snapshot(path)
    snap = sm.open_snapshot(path, single_file=True)
    assert (snap.counts, snap.files) == ({1: 2}, [str(path)])
    with pytest.raises(ValueError, match="linking_length"):
        sm.find_groups(snap)
    for name in ["info", "domains"]:
        assert (
            json.loads(run_command(name, path, "--single-file", "--json").stdout)["particles"] == 2
        )
    first = sm.open_snapshot(test_data / "particles/swift/swift_0000.0.hdf5", single_file=True)
    assert first.counts == {1: 5017}
    assert sm.find_groups(first).linking_length == pytest.approx(0.2380954, rel=1e-4)
    with pytest.raises(ValueError, match="directory"):
        sm.open_snapshot(edge_cases, single_file=True)


def test_default_fields_omit_missing_datasets(edge_cases):
    snap = sm.open_snapshot(edge_cases / "no_velocities.hdf5")
    for loaded in [snap.read(1), next(snap.scan(1)), sm.decompose(snap, 1).load(0, 1)]:
        assert list(loaded) == ["position", "mass"]
    with pytest.raises(ValueError, match="no field"):
        snap.read(1, "velocity")


def test_integer_coordinates_scale_to_box(edge_cases):
    snap = sm.open_snapshot(edge_cases / "int_coordinates.hdf5")
    assert snap.types("dark") == [1]
    assert snap.read(1)["position"].tolist() == [[5, 2.5, 0]]


@pytest.mark.parametrize(("dtype", "bit_count"), [(np.uint32, 32), (np.uint64, 64)])
def test_integer_coordinates_match_floats(tmp_path, dtype, bit_count):
    integers = (make_positions(40_000, 1.0) * 2.0**bit_count).astype(dtype)
    fields = make_particles(integers * (10 / 2.0**bit_count))
    expected = sm.open_snapshot(write_snapshot(tmp_path / "floats", {1: fields}))
    del fields["Coordinates"]
    fields["IntCoordinates"] = integers
    snap = sm.open_snapshot(write_snapshot(tmp_path / "integers", {1: fields}, file_count=2))
    assert_array_equal(snap.read(1, "IntCoordinates")["IntCoordinates"], integers)
    for region in [None, (-1, 4)]:
        assert_fields_equal(snap.read(1, region=region), expected.read(1, region=region))
    centres = sm.find_groups(snap, memory_limit=1e6).centres
    assert_array_equal(centres, sm.find_groups(expected).centres)


def test_gizmo_units_exclude_h(edge_cases, tmp_path):
    snap = sm.open_snapshot(edge_cases / "gizmo_units.hdf5")
    assert snap.units == pytest.approx({"length": 3.085678e21, "mass": 1.989e43, "velocity": 1e5})
    assert snap.units_include_h
    sm.find_groups(snap, linking_length=0.2).save(tmp_path / "groups.hdf5")
    with h5py.File(tmp_path / "groups.hdf5") as file:
        assert file["Parameters"].attrs["UnitLength_in_cm"] == snap.units["length"]
        assert file["Parameters"].attrs["UnitMass_in_g"] == snap.units["mass"]


@pytest.mark.parametrize(("hubble", "unit_length"), [(70.0, 3.085678e24), (0.07, 3.085678e21)])
def test_gadget4_with_explicit_hubble_has_units_without_h(test_data, tmp_path, hubble, unit_length):
    directory = shutil.copytree(test_data / "particles/gadget4", tmp_path / "gadget4")
    assert sm.open_snapshot(directory).fields(1)["Coordinates"].h_exponent == -1
    with h5py.File(directory / "snapshot_000.0.hdf5", "r+") as file:
        file["Parameters"].attrs.update(
            HubbleParam=1.0, Hubble=hubble, UnitLength_in_cm=unit_length
        )
    snap = sm.open_snapshot(directory)
    assert (snap.h, snap.units_include_h) == (pytest.approx(0.7), False)
    assert snap.fields(1)["Coordinates"].h_exponent == 0
    sm.find_groups(snap).save(tmp_path / "groups.hdf5")
    with h5py.File(tmp_path / "groups.hdf5") as file:
        parameters = file["Parameters"].attrs
        assert (parameters["HubbleParam"], parameters["UnitsIncludeHubbleParam"]) == (snap.h, 0)


def test_field_scaling_follows_dataset_attributes(tmp_path):
    attributes = {
        "Comoving": {"a-scale exponent": [-3.0], "Value stored as physical": np.int8([0])},
        "Physical": {"a-scale exponent": [-3.0], "Value stored as physical": np.int8([1])},
        "Boolean": {"a-scale exponent": [-3.0], "Value stored as physical": True},
        "Dimensionless": {"a_scaling": 0.0, "h_scaling": 0.0, "to_cgs": 0.0},
    }
    gas = {"Coordinates": POINTS} | dict.fromkeys(attributes, np.ones(50))
    path = write_snapshot(tmp_path / "s", {0: gas})
    with h5py.File(path, "r+") as file:
        for name, values in attributes.items():
            file["PartType0"][name].attrs.update(values)
    fields = sm.open_snapshot(path).fields(0)
    assert [fields[name].a_exponent for name in attributes] == [-3, 0, 0, 0]
    assert fields["Dimensionless"].to_cgs == 1


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_swift_metallicity_and_star_formation_rate_are_converted(tmp_path, dtype):
    rng = np.random.default_rng(0)
    metals = rng.random((50, 10)).astype(dtype)
    rates = rng.normal(size=50).astype(dtype)
    gas = {"Coordinates": POINTS, "MetalMassFractions": metals, "StarFormationRates": rates}
    snap = sm.open_snapshot(
        write_snapshot(tmp_path / "s", {0: gas}, header={"Code": "SWIFT"}, file_count=2)
    )
    expected = gas | {"metallicity": metals[:, -1], "star_formation_rate": rates.clip(0)}
    assert_fields_equal(snap.read(0, expected), expected)
    is_inside = (POINTS < 6).all(1)
    expected = {name: rows[is_inside] for name, rows in expected.items()}
    assert_fields_equal(snap.read(0, expected, region=(0, 6)), expected)


def test_group_graphs_of_different_codes_batch_and_compare(run_command, test_data, tmp_path):
    graphs = []
    largest = []
    for name in ["swift", "gadget4"]:
        path = tmp_path / f"{name}.dgl"
        run_command("neighbors", test_data / "particles" / name, "-o", path, "--groups", "-k", 3)
        (graph,), labels = sm.load_graphs(path)
        assert labels["scale_factor"].tolist() == [0.8]
        assert labels["box"].shape == labels["period"].shape == (1, 3)
        features = graph.node_data()
        h_factor = labels["h"] ** labels["h_exponent"]
        assert features["member_count"][0] == 576
        speed = np.linalg.norm(features["velocity"][0]) * labels["unit_velocity_cm_per_s"]
        largest.append(
            [
                labels["box"][:, 0] * labels["unit_length_cm"] * h_factor,
                features["mass"][0] * labels["unit_mass_g"] * h_factor,
                speed * labels["scale_factor"] ** labels["velocity_a_exponent"],
            ]
        )
        graphs.append(graph)
    assert_allclose(*largest, rtol=2e-3)
    assert sm.batch_graphs(graphs).node_data()["mass_by_type"].shape == (78, 8)
