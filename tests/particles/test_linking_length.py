"""The default linking length, and which particle types link."""

import shutil

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import shardmill as sm
from particles.factories import make_particles, make_positions, write_snapshot

UNITS = {"UnitLength_in_cm": 3.085678e24, "UnitMass_in_g": 1.989e43}
CRITICAL_DENSITY = 27.7475
TRIMS = {
    "a third": lambda normalized: normalized[:, 0] < 0.3,
    "one face": lambda normalized: normalized[:, 2] > 0.1,
    "three faces": lambda normalized: (normalized < 0.77).all(1),
    "a sphere": lambda normalized: np.linalg.norm(normalized - 0.5, axis=1) < 0.5,
}


def write_cut_out(source, directory, trim):
    """Returns the path of a copy of `source` with only the particles that `trim` selects."""
    snap = sm.open_snapshot(shutil.copytree(source, directory))
    for path in snap.files:
        with h5py.File(path, "r+") as file:
            for ptype in snap.counts:
                group = file[f"PartType{ptype}"]
                is_kept = trim(group["Coordinates"][:] / snap.box)
                for name in list(group):
                    group[name] = group.pop(name)[:][is_kept]
    return snap.files[0]


@pytest.mark.parametrize("trim", TRIMS)
@pytest.mark.parametrize(
    ("name", "expected"), [("swift", 0.2380954), ("gadget4", 0.166679), ("hydro", 0.0571429)]
)
def test_cut_out_uses_the_cosmology(test_data, tmp_path, name, expected, trim):
    path = write_cut_out(test_data / "particles" / name, tmp_path / name, TRIMS[trim])
    assert sm.find_groups(path).linking_length == pytest.approx(expected, rel=2e-4)


def test_cut_out_of_gas_requires_linking_length(tmp_path):
    path = write_snapshot(tmp_path / "s", {0: {"Coordinates": make_positions(999, 5.0)}})
    with pytest.raises(ValueError, match=r"cut-out.*linking_length"):
        sm.find_groups(path, types="gas")


@pytest.mark.parametrize("trim", TRIMS)
def test_cut_out_without_units_requires_linking_length(tmp_path, trim):
    normalized = np.random.default_rng(0).random((30_000, 3))
    path = write_snapshot(
        tmp_path / "s", {1: make_particles(10 * normalized[TRIMS[trim](normalized)], mass=1)}
    )
    with pytest.raises(ValueError, match=r"cut-out.*linking_length"):
        sm.find_groups(path)


def test_lattice_is_not_a_cut_out(tmp_path):
    lattice = np.indices((8, 8, 8), float).reshape(3, -1).T * 1.25
    path = write_snapshot(tmp_path / "s", {1: make_particles(lattice, mass=1)})
    assert sm.find_groups(path).linking_length == 0.25


@pytest.mark.parametrize("omega_baryon", [0.048, None])
def test_dark_matter_extracted_from_a_hydro_run(tmp_path, omega_baryon):
    types = {1: make_particles(make_positions(1000), mass=0.252 * CRITICAL_DENSITY)}
    header = UNITS | {"Omega0": 0.3} | ({"OmegaBaryon": omega_baryon} if omega_baryon else {})
    path = write_snapshot(tmp_path / "s", types, header=header)
    if omega_baryon:
        assert sm.find_groups(path).linking_length == pytest.approx(0.2)
    else:
        with pytest.raises(ValueError, match=r"OmegaBaryon.*linking_length"):
            sm.find_groups(path)


def test_one_file_without_gas_uses_the_dark_matter_density(tmp_path):
    header = UNITS | {"Omega0": 0.3, "OmegaBaryon": 0.05}
    types = {
        0: make_particles(make_positions(1)),
        1: make_particles(make_positions(1000), mass=0.25 * CRITICAL_DENSITY),
    }
    snap = sm.open_snapshot(
        write_snapshot(tmp_path / "s", types, file_count=2, header=header), single_file=True
    )
    assert snap.counts == {1: 500}
    assert sm.find_groups(snap).linking_length == pytest.approx(0.2, rel=1e-4)


def test_zoom_region_alone_uses_the_cosmology(tmp_path):
    types = {
        1: make_particles(make_positions(512, 1.0), mass=0.3 * CRITICAL_DENSITY * (10 / 64) ** 3)
    }
    path = write_snapshot(tmp_path / "s", types, header=UNITS | {"Omega0": 0.3})
    assert sm.find_groups(path).linking_length == pytest.approx(0.2 * 10 / 64, rel=1e-4)


def test_gas_of_a_zoom_requires_linking_length(tmp_path):
    types = {ptype: make_particles(make_positions(512, 1.0), mass=0.5) for ptype in (0, 1)}
    path = write_snapshot(
        tmp_path / "s", types | {2: make_particles(make_positions(511, seed=1), mass=512)}
    )
    with pytest.raises(ValueError, match=r"zoom.*linking_length"):
        sm.find_groups(path, types="gas")


@pytest.mark.parametrize(("count", "extra_fields"), [(5, []), (500, ["BH_Mass"])])
def test_massive_black_holes_are_not_dark_matter(tmp_path, count, extra_fields):
    types = {ptype: make_particles(make_positions(1000), mass=1) for ptype in (0, 1)}
    types[5] = make_particles(make_positions(count), mass=20) | dict.fromkeys(
        extra_fields, np.ones(count)
    )
    snap = sm.open_snapshot(write_snapshot(tmp_path / "s", types))
    assert (snap.types("dark"), snap.types("black_holes")) == ([1], [5])
    assert sm.find_groups(snap).linking_length == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("name", "length", "min_size", "selection", "types", "sizes"),
    [
        ("neutrinos", 0.15, 3, "neutrinos", [2], [3]),
        ("gadget2_isolated_disk", 0.35, 2, "baryons", [2], [4, 4]),
        ("swift_sidm", 0.15, 2, "dark", [1, 7], [3, 2]),
    ],
)
def test_only_dark_matter_links(test_data, name, length, min_size, selection, types, sizes):
    snap = sm.open_snapshot(test_data / f"particles/edge_cases/{name}.hdf5")
    assert snap.types(selection) == types
    assert sm.find_groups(snap, linking_length=length, min_size=min_size).sizes.tolist() == sizes


def test_primary_link_types_are_dark_matter(tmp_path):
    types = {
        1: make_particles(make_positions(50), mass=10),
        2: make_particles(make_positions(50), mass=1),
    }
    config = {"Config": {"FOF_PRIMARY_LINK_TYPES": 6.0}}
    assert sm.open_snapshot(write_snapshot(tmp_path / "s", types, groups=config)).types("dark") == [
        1,
        2,
    ]


@pytest.mark.parametrize("memory_limit", [None, 100_000])
def test_subsampled_masses_are_rescaled(tmp_path, memory_limit):
    positions = make_positions(4000)
    types = {
        0: make_particles(positions[:2000], 10**6),
        1: make_particles(positions[2000:], mass=2),
    }
    header = {"Code": "SWIFT", "OutputType": np.bytes_("SubSampled")}
    fractions = {"SubSampleFractions": np.float32([0.5, 0.125, 1, 1, 1, 1, 1])}
    full = sm.find_groups(write_snapshot(tmp_path / "full", types, header={"Code": "SWIFT"}))
    sampled = write_snapshot(tmp_path / "sampled", types, header=header | fractions)
    groups = sm.find_groups(sampled, memory_limit=memory_limit)
    assert len(groups) > 0
    assert_array_equal(groups.sizes, full.sizes)
    assert_allclose(groups.masses_by_type, full.masses_by_type * [2, 8, 1, 1, 1, 1])
    with pytest.raises(sm.DataError, match="SubSampleFractions"):
        sm.find_groups(
            write_snapshot(tmp_path / "no_fractions", types, header=header), linking_length=0.1
        )
