"""Seeded point sets and snapshots, and the reference results to compare with."""

import h5py
import numpy as np
from numpy.testing import assert_array_equal
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree


def make_positions(count, box=10.0, seed=0, dtype=np.float64, cluster_count=12):
    """Returns points of which 70% are in steep clusters. Cluster 0 is on a corner of the box."""
    rng = np.random.default_rng(seed)
    centers = rng.random((cluster_count, 3)) * (np.arange(cluster_count) > 0)[:, None]
    offsets = rng.normal(size=(count, 3)) * 0.03 * rng.random((count, 1)) ** 2
    normalized = centers[rng.integers(cluster_count, size=count)] + offsets
    normalized = np.where(rng.random((count, 1)) < 0.3, rng.random((count, 3)), normalized)
    return (normalized % 1 * box).astype(dtype)


def make_particles(positions, first_id=1, mass=None, seed=0):
    """Returns the datasets of one particle type, by name."""
    rng = np.random.default_rng(seed)
    count = len(positions)
    velocities = rng.normal(size=(count, 3))
    masses = rng.random(count) + 0.5 if mass is None else np.full(count, mass)
    return {
        "Coordinates": positions,
        "Velocities": velocities.astype(np.float32),
        "Masses": masses.astype(np.float32),
        "ParticleIDs": (first_id + rng.permutation(count)).astype(np.uint64),
    }


def write_snapshot(base_path, types, box=10.0, file_count=1, header=None, groups=None, **storage):
    """Writes `types`, which maps type numbers to datasets, and returns the first file's path.

    `groups` maps the names of extra HDF5 groups to their attributes. `storage` is passed to
    `create_dataset`.
    """
    counts = np.zeros(max(6, max(types) + 1), np.int64)
    for ptype, fields in types.items():
        counts[ptype] = len(next(iter(fields.values())))
    suffixes = [f".{index}" for index in range(file_count)] if file_count > 1 else [""]
    paths = [f"{base_path}{suffix}.hdf5" for suffix in suffixes]
    for index, path in enumerate(paths):
        starts = counts * index // file_count
        ends = counts * (index + 1) // file_count
        with h5py.File(path, "w") as file:
            attributes = {
                "BoxSize": box,
                "NumFilesPerSnapshot": file_count,
                "NumPart_ThisFile": ends - starts,
                "NumPart_Total": counts.astype(np.uint32),
                "MassTable": np.zeros(len(counts)),
                "Time": 0.5,
                "Redshift": 1.0,
            }
            file.create_group("Header").attrs.update(attributes | (header or {}))
            for name, attributes in (groups or {}).items():
                file.create_group(name).attrs.update(attributes)
            for ptype, fields in types.items():
                for name, values in fields.items() if ends[ptype] > starts[ptype] else ():
                    rows = values[starts[ptype] : ends[ptype]]
                    options = dict(storage)
                    if isinstance(options.get("chunks"), tuple):
                        options["chunks"] = tuple(map(min, options["chunks"], rows.shape))
                    file.create_dataset(f"PartType{ptype}/{name}", data=rows, **options)
    return paths[0]


def write_hydro_snapshot(base_path, dark_count=6000, **options):
    """Writes gas, dark matter and stars in shared clusters. Returns the path and the datasets."""
    positions = make_positions(2 * dark_count)
    star_start = -dark_count // 4
    types = {
        0: make_particles(positions[dark_count:star_start], 10**6, seed=1),
        1: make_particles(positions[:dark_count], mass=2.0),
        4: make_particles(positions[star_start:].astype(np.float32), 2 * 10**6, seed=2),
    }
    return write_snapshot(base_path, types, **options), types


def write_sparse_hydro_snapshot(base_path, box=10.0, has_cells=False):
    """Writes baryons that are far from any dark matter, with sizes from 0 to half the box.

    Returns the path and the datasets.
    """
    rng = np.random.default_rng(0)
    gas = make_particles(rng.random((2000, 3)) * 10, 10**6)
    sizes = 5 * rng.random(2000) ** 4
    if has_cells:
        gas["Density"] = 1 / sizes**3
    else:
        gas["SmoothingLength"] = np.where(np.arange(2000) % 9 == 0, 0, sizes)
    dark_positions = make_positions(2500)
    types = {
        0: gas,
        1: make_particles(dark_positions[dark_positions[:, 0] < 6], mass=2.0),
        4: make_particles(make_positions(2000, seed=1, dtype=np.float32), 2 * 10**6),
    }
    return write_snapshot(base_path, types, box, file_count=2), types


def assert_fields_equal(actual, expected):
    """Asserts that two dicts of arrays have equal keys, key order, dtypes and values."""
    assert list(actual) == list(expected)
    for name in expected:
        assert actual[name].dtype == expected[name].dtype, name
        assert_array_equal(actual[name], expected[name], err_msg=name)


def compute_reference_labels(positions, linking_length, box=None):
    """Returns SciPy's friends-of-friends labels, numbered in order of each group's first point."""
    positions = positions.astype(np.float64)
    tree = cKDTree(positions if box is None else positions % box, boxsize=box)
    src, dst = tree.query_pairs(linking_length, output_type="ndarray").T
    links = coo_array((np.ones(len(src), bool), (src, dst)), shape=(len(positions),) * 2)
    return connected_components(links, directed=False)[1]


def collect_memberships(groups):
    return {frozenset(groups.member_ids(index).tolist()) for index in range(len(groups))}
