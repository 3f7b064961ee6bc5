"""Clustered periodic boxes: 60% of the particles are in NFW halos, and the rest are uniform."""

from pathlib import Path

import h5py
import numpy as np

from .harness import get_or_create_input

CONCENTRATION = 7.0


def _generate_positions(side: int) -> np.ndarray:
    """`side`**3 points in a box of that side, so that their mean separation is 1."""
    rng = np.random.default_rng(side)
    count = side**3
    halo_particle_count = int(0.6 * count)
    min_halo_size = 20
    max_halo_size = count / 100
    # A mass function dN/dM ~ M^-1.9.
    low = min_halo_size**-0.9
    high = max_halo_size**-0.9
    sizes = ((low + rng.random(count // 20) * (high - low)) ** (-1 / 0.9)).astype(np.int64)
    halo_indices = np.repeat(
        np.arange(len(sizes)), np.diff(np.minimum(sizes.cumsum(), halo_particle_count), prepend=0)
    )
    virial_radii = (3 * sizes / (4 * np.pi * 200)) ** (1 / 3)
    scaled_radii = np.linspace(0, CONCENTRATION, 4096)
    enclosed_mass = np.log1p(scaled_radii) - scaled_radii / (1 + scaled_radii)
    radii = np.interp(
        rng.random(halo_particle_count),
        enclosed_mass / enclosed_mass[-1],
        scaled_radii / CONCENTRATION,
    )
    directions = rng.normal(size=(halo_particle_count, 3))
    directions *= (radii * virial_radii[halo_indices] / np.linalg.norm(directions, axis=1))[:, None]
    centers = rng.random((len(sizes), 3)) * side
    points = np.vstack(
        [centers[halo_indices] + directions, rng.random((count - halo_particle_count, 3)) * side]
    )
    return (points[rng.permutation(count)] % side).astype(np.float32) % np.float32(side)


def load_positions(side: int) -> np.ndarray:
    """Returns float32 positions in random order. They are generated on first use."""
    return np.load(
        get_or_create_input(
            f"box-{side}.npy", lambda path: np.save(path, _generate_positions(side))
        )
    )


def get_snapshot_path(side: int, compressed: bool) -> Path:
    """Generates a one-file snapshot: contiguous, or chunked with shuffle and gzip as in SWIFT."""

    def write_snapshot(path: Path) -> None:
        rng = np.random.default_rng(0)
        count = side**3
        fields = {
            "Coordinates": load_positions(side),
            "Velocities": 300 * rng.standard_normal((count, 3), np.float32),
            "ParticleIDs": rng.permutation(count).astype(np.uint64),
        }
        with h5py.File(path, "w") as file:
            header = {"BoxSize": float(side), "NumFilesPerSnapshot": 1, "MassTable": [0, 1.0]}
            file.create_group("Header").attrs.update(header)
            for name, values in fields.items():
                filters = {"chunks": (8192, *values.shape[1:]), "compression": 4, "shuffle": True}
                file.create_dataset(
                    f"PartType1/{name}", data=values, **filters if compressed else {}
                )

    return get_or_create_input(
        f"snapshot-{side}-{'gzip' if compressed else 'plain'}.hdf5", write_snapshot
    )
