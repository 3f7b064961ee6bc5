"""Which group each baryon joins, by the rule of the code that wrote the snapshot."""

import json

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import cKDTree

import shardmill as sm
from particles.factories import (
    assert_fields_equal,
    collect_memberships,
    compute_reference_labels,
    make_particles,
    make_positions,
    write_snapshot,
    write_sparse_hydro_snapshot,
)


@pytest.mark.parametrize(("thread_count", "memory_limit"), [(1, None), (3, 2e6), (2, 100_000)])
def test_hydro_groups_equal_gadget4(test_data, set_threads, thread_count, memory_limit):
    set_threads(thread_count)
    directory = test_data / "particles/hydro"
    snap = sm.open_snapshot(directory)
    groups = sm.find_groups(snap, min_size=32, memory_limit=memory_limit)
    with h5py.File(directory / "fof_subhalo_tab_000.hdf5") as file:
        offsets, sizes, masses = (
            file[f"Group/Group{name}Type"][:] for name in ["Offset", "Len", "Mass"]
        )
    ids = {ptype: snap.read(ptype, "id")["id"].tolist() for ptype in snap.counts}
    expected = [
        frozenset(
            id_ for ptype in ids for id_ in ids[ptype][offset[ptype] : offset[ptype] + size[ptype]]
        )
        for offset, size in zip(offsets, sizes, strict=True)
    ]
    assert len(groups) == 61
    assert collect_memberships(groups) == set(expected)
    order = [expected.index(frozenset(groups.member_ids(i).tolist())) for i in range(61)]
    assert_array_equal(groups.sizes_by_type, sizes[order])
    assert_allclose(groups.masses_by_type, masses[order], rtol=1e-5)


def double_radii(initial_radii, linking_length):
    exponents = np.ceil(np.log2(4 * linking_length / initial_radii))
    return initial_radii * 2 ** np.maximum(exponents, 0)


@pytest.mark.parametrize("box", [10.0, 0.0])
@pytest.mark.parametrize(
    ("convention", "attach_length"),
    [
        *[(name, None) for name in ["gadget-4", "illustris", "gizmo", "swift"]],
        *[("gadget-4", length) for length in [0.0, 0.02, 0.3, 1e6]],
    ],
)
def test_attachment_matches_scipy_for_any_domain_count(tmp_path, box, convention, attach_length):
    length = 0.05
    path, types = write_sparse_hydro_snapshot(
        tmp_path / "s", box, has_cells=convention == "illustris"
    )
    gas = types[0]
    dark_matter = types[1]
    radii = {ptype: np.full(len(types[ptype]["Masses"]), 6.4 * length) for ptype in (0, 4)}
    if convention == "swift" or attach_length is not None:
        radii = dict.fromkeys(radii, length if attach_length is None else attach_length)
    elif convention == "illustris":
        radii[0] = double_radii(np.cbrt(0.75 / np.pi * gas["Masses"] / gas["Density"]), length)
    elif convention == "gadget-4":
        sizes = gas["SmoothingLength"]
        radii[0] = double_radii(np.where(sizes > 0, sizes, 0.1 * length), length)

    dark_labels = compute_reference_labels(dark_matter["Coordinates"], length, box or None)
    tree = cKDTree(dark_matter["Coordinates"], boxsize=box or None)
    labels = [dark_labels]
    ids = [dark_matter["ParticleIDs"]]
    for ptype, radius in radii.items():
        distances, nearest = tree.query(types[ptype]["Coordinates"])
        labels.append(dark_labels[nearest][distances <= radius])
        ids.append(types[ptype]["ParticleIDs"][distances <= radius])
    labels = np.concatenate(labels)
    ids = np.concatenate(ids)
    expected = {
        frozenset(ids[labels == label].tolist())
        for label in np.flatnonzero(np.bincount(labels) >= 3)
    }

    snap = sm.open_snapshot(path, convention=convention)
    catalogs = set()
    for limit in (None, 400_000, 100_000):
        groups = sm.find_groups(
            snap, linking_length=length, attach_length=attach_length, min_size=3, memory_limit=limit
        )
        assert collect_memberships(groups) == expected
        groups.save(tmp_path / "groups.hdf5")
        catalogs.add((tmp_path / "groups.hdf5").read_bytes())
    assert len(catalogs) == 1


def test_groups_command_applies_attach_length(run_command, test_data, tmp_path):
    path = test_data / "particles/hydro"
    output = tmp_path / "groups.hdf5"
    options = ["groups", path, "-o", output, "--min-size", 32, "--json"]
    assert json.loads(run_command(*options).stdout)["groups"] == 61
    assert json.loads(run_command(*options, "--attach-length", 0.0571429).stdout)["groups"] == 54
    with h5py.File(output) as file:
        assert file["Parameters"].attrs["AttachLength"] == 0.0571429
    assert "attach_length" in run_command(*options, "--attach-length=-1", status=2).stderr


@pytest.fixture(params=[True, False], ids=["with gas", "without gas"])
def wind_snapshot(request, tmp_path):
    """A snapshot whose type 4 has 600 wind particles and 400 stars, and that type's datasets."""
    positions = make_positions(3000)
    stars = make_particles(positions[:1000], 10**6)
    stars["GFM_StellarFormationTime"] = np.resize(np.float32([-0.3, 0.5, 0, 0.2, -1]), 1000)
    types = {1: make_particles(positions[1000:2000], mass=2), 4: stars}
    if request.param:
        types[0] = make_particles(positions[2000:], 2 * 10**6)
    return sm.open_snapshot(write_snapshot(tmp_path / "s", types, file_count=2)), stars


@pytest.mark.parametrize("memory_limit", [None, 100_000])
def test_wind_particles_count_as_gas(wind_snapshot, memory_limit):
    snap, stars = wind_snapshot
    is_star = stars["GFM_StellarFormationTime"] > 0
    options = {"linking_length": 0.1, "min_size": 1, "memory_limit": memory_limit}
    groups = sm.find_groups(snap, attach_length=100, **options)
    expected_sizes = [snap.counts.get(0, 0) + 600, 1000, 0, 0, 400, 0]
    assert groups.sizes_by_type.sum(0).tolist() == expected_sizes
    assert groups.masses_by_type[:, 4].sum() == pytest.approx(stars["Masses"][is_star].sum())
    galaxies = sm.find_groups(snap, types="stars", attach=None, **options)
    assert set().union(*collect_memberships(galaxies)) == set(stars["ParticleIDs"][is_star])


def test_reading_stars_omits_wind_particles(wind_snapshot, run_command, tmp_path):
    snap, stars = wind_snapshot
    expected = {name: rows[stars["GFM_StellarFormationTime"] > 0] for name, rows in stars.items()}
    assert_fields_equal(snap.read("stars", stars), expected)
    assert_fields_equal(snap.read(4, stars), stars)
    assert_fields_equal(sm.decompose(snap, 1).load(0, "stars", stars), expected)
    batches = snap.scan("stars", "id", batch_bytes=500, region=(0, 10))
    assert_array_equal(np.concatenate([batch["id"] for batch in batches]), expected["ParticleIDs"])
    options = ["-o", tmp_path / "g.dgl", "--type", "stars", "-k", 1, "--json"]
    assert json.loads(run_command("neighbors", snap.files[0], *options).stdout)["nodes"] == 400
