import json
import os
import pickle

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial import cKDTree

import shardmill as sm
from particles.factories import (
    assert_fields_equal,
    make_particles,
    make_positions,
    write_hydro_snapshot,
    write_snapshot,
)


@pytest.mark.parametrize(
    ("domain_count", "shape"), [(1, (1, 1, 1)), (6, (3, 2, 1)), (16, (4, 2, 2))]
)
def test_grid_counts_equal_histogram(tmp_path, domain_count, shape):
    box = np.array([10.0, 4.0, 7.0])
    positions = make_positions(20_000, box)
    domains = sm.decompose(
        write_snapshot(tmp_path / "s", {1: make_particles(positions)}, box),
        domain_count,
        method="grid",
    )
    expected, _ = np.histogramdd(positions, shape, [(0, side) for side in box])
    assert domains.grid == shape
    assert_array_equal(domains.counts, expected.ravel("F"))
    assert_array_equal(domains.counts, np.bincount(domains.owner(positions)))


@pytest.mark.parametrize("method", ["grid", "curve"])
def test_positions_on_or_outside_box_faces_wrap(tmp_path, method):
    inside = make_positions(1000)
    inside[:3] = [0, 0, 0], [9.75, 0.25, 0], [0, 5, 0]
    outside = np.vstack([[10, 10, 10], [-0.25, 10.25, -1e-300], [20, -5, 0], inside[3:]])
    inside_domains, outside_domains = (
        sm.decompose(
            write_snapshot(tmp_path / name, {1: make_particles(positions)}), 12, method=method
        )
        for name, positions in [("a", inside), ("b", outside)]
    )
    assert_array_equal(inside_domains.counts, outside_domains.counts)
    assert_array_equal(inside_domains.owner(inside), outside_domains.owner(outside))


@pytest.mark.parametrize("domain_count", [2, 7, 200])
@pytest.mark.parametrize("kind", ["clustered", "zoom", "open", "flat"])
def test_curve_imbalance_is_at_most_two_percent(tmp_path, kind, domain_count):
    positions = make_positions(200_000)
    box = 10.0
    if kind == "zoom":
        positions[2000:] = 3 + positions[2000:] * 1e-4
    elif kind != "clustered":
        positions = (positions - 5) ** 3 * [1, 1, kind != "flat"]
        box = 0.0
    domains = sm.decompose(
        write_snapshot(tmp_path / "s", {1: {"Coordinates": positions}}, box), domain_count
    )
    assert_array_equal(domains.counts, np.bincount(domains.owner(positions)))
    assert domains.imbalance == pytest.approx(domains.counts.max() / domains.counts.mean())
    assert domains.imbalance <= 1.02


@pytest.mark.parametrize("zoom", [1, 0.01])
def test_curve_balances_thousands_of_domains(tmp_path, zoom):
    positions = make_positions(2_000_000, cluster_count=200)
    types = {1: 3 + positions[20_000:] * zoom, 2: positions[:20_000]}
    path = write_snapshot(
        tmp_path / "s", {ptype: {"Coordinates": values} for ptype, values in types.items()}
    )
    assert sm.decompose(path, 1999).imbalance <= 1.02


@pytest.mark.parametrize("box", [8.0, 49.0, 98.0, 103.0])
def test_grid_splits_lattice_on_cell_faces_evenly(tmp_path, box):
    lattice = np.indices((8, 8, 8)).reshape(3, -1).T * box / 8
    path = write_snapshot(tmp_path / "s", {1: make_particles(lattice)}, box)
    assert sm.decompose(path, 64, method="grid").counts.tolist() == [8] * 64


@pytest.mark.parametrize("method", ["grid", "curve"])
def test_more_domains_than_particles_gives_empty_domains(tmp_path, method):
    positions = np.vstack([make_positions(3000), np.ones((500, 3))])
    domains = sm.decompose(
        write_snapshot(tmp_path / "s", {1: make_particles(positions)}), 100_000, method=method
    )
    assert_array_equal(domains.counts, np.bincount(domains.owner(positions), minlength=100_000))
    assert domains.load(int(np.argmin(domains.counts)), 1)["position"].shape == (0, 3)


def test_decomposition_is_independent_of_file_and_thread_count(tmp_path, set_threads):
    expected = sm.decompose(write_hydro_snapshot(tmp_path / "a")[0], 9)
    set_threads(3)
    actual = sm.decompose(
        write_hydro_snapshot(tmp_path / "b", file_count=5, compression="gzip")[0], 9
    )
    assert_fields_equal(actual.counts_by_type, expected.counts_by_type)
    assert_fields_equal(
        pickle.loads(pickle.dumps(actual)).load(4, 0, ghost=1), expected.load(4, 0, ghost=1)
    )


def test_baryons_option_counts_them_without_balancing(tmp_path):
    path, types = write_hydro_snapshot(tmp_path / "s")
    domains = sm.decompose(path, 5, baryons=True)
    assert_array_equal(domains.counts, sm.decompose(path, 5, types="dark").counts)
    for ptype, fields in types.items():
        expected = np.bincount(domains.owner(fields["Coordinates"]))
        assert_array_equal(domains.counts_by_type[ptype], expected)


@pytest.mark.parametrize("box", [10.0, 0.0])
@pytest.mark.parametrize("method", ["grid", "curve"])
def test_load_returns_owned_particles_and_ghosts(tmp_path, method, box):
    fields = make_particles(make_positions(20_000))
    positions = fields["Coordinates"]
    domains = sm.decompose(
        write_snapshot(tmp_path / "s", {1: fields}, box, file_count=3), 6, method=method
    )
    owners = domains.owner(positions)
    row_of_id = np.argsort(fields["ParticleIDs"])
    for domain_index in range(6):
        owned = {name: values[owners == domain_index] for name, values in fields.items()}
        assert_fields_equal(domains.load(domain_index, 1, fields), owned)
        loaded = domains.load(domain_index, "dm", "id", ghost=0.3)
        rows = row_of_id[loaded["id"] - 1]
        assert (np.diff(rows) > 0).all()
        assert_array_equal(loaded["ghost"], owners[rows] != domain_index)
        tree = cKDTree(owned["Coordinates"], boxsize=box or None)
        is_ghost_candidate = tree.query(positions, distance_upper_bound=0.3)[0] <= 0.3
        assert np.isin(np.flatnonzero(is_ghost_candidate), rows).all()
        assert len(rows) < 0.8 * len(positions)
    assert len(domains.load(0, 1, "id", ghost=50)["id"]) == len(positions)


def test_load_skips_chunks_outside_domain(tmp_path):
    positions = np.random.default_rng(0).random((100_000, 3)) * 10
    positions = positions[np.argsort(positions[:, 0])]
    path = write_snapshot(
        tmp_path / "s", {1: make_particles(positions)}, chunks=(1000, 3), fletcher32=True
    )
    domains = sm.decompose(path, 2)
    status = os.stat(path)
    with h5py.File(path) as file, open(path, "r+b") as raw_file:
        for name in ("Coordinates", "Velocities"):
            raw_file.seek(file["PartType1"][name].id.get_chunk_info(99).byte_offset)
            raw_file.write(b"corrupt")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert len(domains.load(0, 1)["id"]) == domains.counts[0]
    with pytest.raises(sm.DataError, match="checksum"):
        domains.load(1, 1)


def test_invalid_domain_arguments_are_rejected(test_data):
    path = test_data / "particles/swift"
    domains = sm.decompose(path, 2)
    for call in [
        lambda: sm.decompose(path, 0),
        lambda: sm.decompose(path, -1),
        lambda: sm.decompose(path, 10**12),
        lambda: sm.decompose(path, 2, method="tree"),
        lambda: sm.decompose(path, 2, types="gas"),
        lambda: domains.load(2, 1),
        lambda: domains.load(0, 1, ghost=-1),
        lambda: domains.owner([[0, np.nan, 0]]),
        lambda: domains.owner([1, 2]),
    ]:
        with pytest.raises(ValueError):
            call()


def test_domains_command_reports_counts_and_plots(run_command, test_data, tmp_path):
    path = test_data / "particles/gadget4"
    plot_path = tmp_path / "domains.png"
    report = json.loads(run_command("domains", path, "-n", 5, "--json", "--plot", plot_path).stdout)
    assert [row["type_1"] for row in report["domains"]] == sm.decompose(path, 5).counts.tolist()
    assert plot_path.read_bytes().startswith(b"\x89PNG")
    assert "imbalance" in run_command("domains", path, "-n", 4, "--method", "grid").stdout
    run_command("domains", path, "-n", 0, status=2)
    run_command("domains", path, "--plot", tmp_path / "a.pdf", status=2)
    run_command("domains", tmp_path / "missing", status=1)
