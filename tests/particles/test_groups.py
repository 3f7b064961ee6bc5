import json
import subprocess
import sys

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import cKDTree

import shardmill as sm
from particles.factories import (
    collect_memberships,
    compute_reference_labels,
    make_particles,
    make_positions,
    write_hydro_snapshot,
    write_snapshot,
)


def test_groups_equal_swift_catalog(test_data):
    snap = sm.open_snapshot(test_data / "particles/swift")
    ids, reference = snap.read(1, ["id", "FOFGroupIDs"]).values()
    groups = sm.find_groups(snap, linking_length=0.2380954)
    with h5py.File(test_data / "particles/swift/fof_0000.hdf5") as file:
        group_ids = file["Groups/GroupIDs"][:]
        centers = file["Groups/Centres"][:]
    assert len(groups) == 39
    assert collect_memberships(groups) == {
        frozenset(ids[reference == label].tolist()) for label in group_ids
    }
    assert cKDTree(centers).query(groups.centres)[0].max() < 1e-6
    assert collect_memberships(sm.find_groups(snap)) == collect_memberships(groups)


def test_saved_catalog_equals_gadget4_catalog(test_data, tmp_path):
    directory = test_data / "particles/gadget4"
    groups = sm.find_groups(directory, linking_length=0.166679, min_size=32)
    groups.save(tmp_path / "groups.hdf5")
    actual_file = h5py.File(tmp_path / "groups.hdf5")
    reference_files = [h5py.File(directory / f"fof_tab_000.{index}.hdf5") for index in range(2)]
    reference = {
        name: np.concatenate([file["Group"][name] for file in reference_files])
        for name in reference_files[0]["Group"]
    }
    ids = sm.open_snapshot(directory).read(1, "id")["id"]
    expected = np.split(ids, reference["GroupLen"].cumsum())[:-1]
    assert len(groups) == 23
    assert collect_memberships(groups) == {frozenset(members.tolist()) for members in expected}

    order = sorted(range(23), key=lambda i: (-len(expected[i]), expected[i].min()))
    for name in ["Len", "LenType", "Mass", "MassType", "Pos", "Vel"]:
        assert_allclose(
            actual_file[f"Group/Group{name}"], reference[f"Group{name}"][order], 1e-5, 1e-4
        )
    for name in ["BoxSize", "Ngroups_Total", "Nids_Total", "Nsubhalos_Total", "Time", "Redshift"]:
        assert actual_file["Header"].attrs[name] == reference_files[0]["Header"].attrs[name]
    assert "GroupOffsetType" not in actual_file["Group"]
    assert actual_file["Parameters"].attrs["LinkingLength"] == 0.166679
    for i, members in enumerate(
        np.split(actual_file["IDs/ID"][:], actual_file["Group/GroupMemberOffset"][1:])
    ):
        assert_array_equal(members, np.sort(expected[order[i]]))


def test_baryons_join_group_of_nearest_dark_matter(tmp_path):
    path, types = write_hydro_snapshot(tmp_path / "s", file_count=3)
    groups = sm.find_groups(path, min_size=3)
    assert groups.linking_length == pytest.approx(0.2 * 10 / 6000 ** (1 / 3), rel=1e-14)
    all_fields = {
        name: np.concatenate([types[ptype][name] for ptype in (1, 0, 4)]) for name in types[1]
    }
    labels = compute_reference_labels(types[1]["Coordinates"], groups.linking_length, 10.0)
    tree = cKDTree(types[1]["Coordinates"], boxsize=10.0)
    nearest = tree.query(
        all_fields["Coordinates"], distance_upper_bound=6.4 * groups.linking_length
    )[1]
    labels = np.r_[labels, -1][nearest]
    ptypes = np.repeat([1, 0, 4], [6000, 4500, 1500])
    expected = [labels == label for label in np.flatnonzero(np.bincount(labels[labels >= 0]) >= 3)]
    expected.sort(
        key=lambda is_member: (-is_member.sum(), all_fields["ParticleIDs"][is_member].min())
    )
    assert len(groups) == len(expected) > 12
    for i, is_member in enumerate(expected):
        positions, velocities, masses, ids = (values[is_member] for values in all_fields.values())
        assert_array_equal(groups.member_ids(i), np.sort(ids))
        assert_array_equal(groups.sizes_by_type[i], np.bincount(ptypes[is_member], minlength=6))
        assert_allclose(groups.masses_by_type[i], np.bincount(ptypes[is_member], masses, 6))
        offsets = (positions - groups.centres[i] + 5) % 10 - 5
        assert_allclose(np.average(offsets, 0, masses), 0, atol=1e-12)
        assert_allclose(groups.velocities[i], np.average(velocities, 0, masses.astype("f8")))
    assert sm.find_groups(path, attach=None).sizes_by_type[:, [0, 4]].sum() == 0


@pytest.mark.parametrize("box", [10.0, 0.0])
@pytest.mark.parametrize("length", [0.02, 0.15, 0.9])
def test_catalog_bytes_are_independent_of_domain_and_thread_count(
    tmp_path, set_threads, box, length
):
    path, _ = write_hydro_snapshot(tmp_path / "s", box=box)
    catalogs = []
    for thread_count, limit in [(1, None), (3, None), (2, 700_000), (2, 100_000)]:
        set_threads(thread_count)
        groups = sm.find_groups(path, linking_length=length, min_size=2, memory_limit=limit)
        groups.save(tmp_path / "groups.hdf5")
        catalogs.append((tmp_path / "groups.hdf5").read_bytes() + groups.member_ids(-1).tobytes())
    assert catalogs == [catalogs[0]] * 4


def test_chains_link_across_periodic_boundary(tmp_path):
    ring = np.arange(1280)[:, None] * [1 / 128, 0, 0] + [0, 2, 2]
    arc = (ring[:897] + np.array([8, 4, 4])) % 10
    path = write_snapshot(tmp_path / "s", {1: make_particles(np.vstack([ring, arc]), mass=1)})
    for limit in (None, 100_000):
        groups = sm.find_groups(path, linking_length=1 / 128, memory_limit=limit)
        assert groups.sizes.tolist() == [1280, 897]
        assert_allclose(groups.centres[1], [1.5, 6, 6])


@pytest.mark.parametrize("heavy_type", [1, 2, 3, 4, 5, 6])
@pytest.mark.parametrize("has_gas", [False, True])
def test_zoom_linking_length_uses_finest_resolution(tmp_path, heavy_type, has_gas):
    # One of 512 coarse particles is refined into 512, whose mean separation is 10 / 64.
    light = make_particles(make_positions(512, 1.0), mass=0.75 if has_gas else 1)
    heavy = make_particles(make_positions(511, seed=1), 1000, mass=512)
    types = {1: light, heavy_type: heavy}
    if heavy_type == 1:
        types = {1: {name: np.concatenate([light[name], heavy[name]]) for name in light}}
    if has_gas:
        types[0] = make_particles(make_positions(512, 1.0), 2000, mass=0.25)
    path = write_snapshot(tmp_path / "s", types, header={"Omega0": 0.4, "OmegaBaryon": 0.1})
    assert sm.find_groups(path).linking_length == pytest.approx(0.2 * 10 / 64)


@pytest.mark.parametrize(
    ("settings", "period"),
    [
        ({"Parameters": {"PeriodicBoundariesOn": 1}}, [10, 10, 10]),
        ({"Parameters": {"PeriodicBoundariesOn": 0}}, [0, 0, 0]),
        ({"RuntimePars": {"PeriodicBoundariesOn": [0]}}, [0, 0, 0]),
        ({"Parameters": {"InitialConditions:periodic": np.bytes_("0")}}, [0, 0, 0]),
        ({"Config": {"SELFGRAVITY": ""}}, [0, 0, 0]),
        ({"Config": {"PERIODIC": "", "LONG_Y_BITS": 1.0}}, [10, 5, 10]),
        ({"Config": {"VORONOI": "", "LONG_X": 3.0, "REFLECTIVE_Z": 2.0}}, [30, 10, 0]),
    ],
)
def test_period_follows_simulation_settings(tmp_path, settings, period):
    pair = make_particles(np.array([[0.1, 1, 1], [9.9, 1, 1]]))
    path = write_snapshot(tmp_path / "s", {1: pair}, header={"Git_commit": "0"}, groups=settings)
    snap = sm.open_snapshot(path)
    assert (snap.box.tolist(), snap.period.tolist()) == ([10, 10, 10], period)
    assert len(sm.find_groups(snap, linking_length=0.5, min_size=2)) == (period[0] == 10)


def test_clustered_box_with_expected_mass_is_not_a_cut_out(tmp_path):
    types = {1: make_particles(make_positions(1000, 2.0), mass=0.3 * 27.75)}
    header = {"Omega0": 0.3, "UnitLength_in_cm": 3.0857e24, "UnitMass_in_g": 1.989e43}
    complete_path = write_snapshot(tmp_path / "complete", types, header=header)
    assert sm.find_groups(complete_path).linking_length == pytest.approx(0.2)
    with pytest.raises(ValueError, match="cut-out"):
        sm.find_groups(write_snapshot(tmp_path / "no_units", types))


def test_peak_memory_stays_below_limit(tmp_path):
    path = write_snapshot(
        tmp_path / "s", {1: make_particles(make_positions(1_500_000, cluster_count=200))}
    )
    script = """if True:
        import re, sys, shardmill as sm
        def get_peak_bytes():
            return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
        sm.set_num_threads(2)
        snap = sm.open_snapshot(sys.argv[1])
        before = get_peak_bytes()
        sm.find_groups(snap, memory_limit=40e6).save(sys.argv[2])
        print(get_peak_bytes() - before)
    """
    arguments = [sys.executable, "-c", script, path, tmp_path / "groups.hdf5"]
    assert int(subprocess.check_output(arguments)) < 40e6


def test_snapshot_with_only_positions_gives_groups(tmp_path):
    path = write_snapshot(
        tmp_path / "s", {1: {"Coordinates": np.array([[9.9, 1, 1], [5, 5, 5], [0.3, 1, 1]])}}
    )
    groups = sm.find_groups(path, linking_length=0.5, min_size=2)
    assert groups.member_ids(0).tolist() == [0, 2]
    assert_allclose(groups.centres, [[0.1, 1, 1]])
    assert np.isnan(groups.masses).all() and np.isnan(groups.velocities).all()
    empty_groups = sm.find_groups(path)
    empty_groups.save(tmp_path / "none.hdf5")
    assert (
        empty_groups.centres.shape
        == h5py.File(tmp_path / "none.hdf5")["Group/GroupPos"].shape
        == (0, 3)
    )


def test_invalid_group_arguments_are_rejected(tmp_path):
    path, _ = write_hydro_snapshot(tmp_path / "s", dark_count=400, box=0.0, file_count=2)
    groups = sm.find_groups(path, linking_length=1, members=False)
    for call, message in [
        (lambda: sm.find_groups(path), "pass linking_length"),
        (lambda: sm.find_groups(path, linking_length=np.nan), "finite"),
        (lambda: sm.find_groups(path, linking_length=1, memory_limit=8), "in bytes"),
        (lambda: groups.member_ids(0), "not kept"),
        (lambda: groups.save(tmp_path / "s.1.hdf5"), "also an input"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(IndexError):
        groups.member_ids(len(groups))


def test_groups_command_matches_python(run_command, test_data, tmp_path):
    path = test_data / "particles/swift"
    output = tmp_path / "g.hdf5"
    plot_path = tmp_path / "g.png"
    options = ["-o", output, "--plot", plot_path, "--json"]
    report = json.loads(run_command("groups", path, *options, "--memory-limit", "1M").stdout)
    assert (report["groups"], report["largest"]) == (39, 576)
    assert plot_path.read_bytes().startswith(b"\x89PNG")
    sm.find_groups(path).save(tmp_path / "python.hdf5")
    assert output.read_bytes() == (tmp_path / "python.hdf5").read_bytes()
    run_command("groups", path, *options, "--no-members", "--min-size", 1000)
    assert "IDs" not in h5py.File(output)
    run_command("groups", path, "-o", tmp_path / "missing/g.hdf5", status=1)
