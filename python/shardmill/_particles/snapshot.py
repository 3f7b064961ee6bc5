"""Opens and reads HDF5 particle snapshots."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import validate_byte_count
from .._arrays import Array, Part, PathLike
from .._comm import to_communicator
from .._native import particles as native
from .arguments import (
    FieldNames,
    ParticleType,
    ParticleTypes,
    broadcast_to_axes,
    format_types,
    resolve_fields,
)

Region: TypeAlias = tuple[ArrayLike, ArrayLike]


class Field(NamedTuple):
    """The metadata of a dataset.

    A value in physical CGS units is ``value * to_cgs * a**a_exponent * h**h_exponent``. A factor
    that the file does not state is None.
    """

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    a_exponent: float | None
    h_exponent: float | None
    to_cgs: float | None


class Snapshot:
    """An opened snapshot, from `open_snapshot`. It holds no file open, and can be pickled.

    Values that the file does not state are None.

    Attributes:
        files: The snapshot's files, in order.
        convention: The convention for names and units, such as ``"gadget-4"`` or ``"swift"``.
        counts: The particle count of each non-empty type.
        box: The three sides, as ``BoxSize`` states them.
        period: The length at which each axis wraps, or 0 if it does not. That is `box`, unless the
            run's settings or ``period=`` say otherwise. Pass it to searches as ``box``.
        scale_factor: *a*, which is 1 in a run that is not cosmological.
        redshift: *z*.
        time: The header's ``Time``.
        h: The Hubble constant in 100 km/s/Mpc.
        cosmology: ``omega_matter``, ``omega_baryon``, ``omega_lambda`` and ``h``.
        units: ``length``, ``mass`` and ``velocity`` in CGS, before factors of *a* and *h*.
        units_include_h: Whether lengths and masses must also be divided by *h*, as in Mpc/h.
        mass_table: The particle mass of each type, or 0 if the type has per-particle masses.
    """

    __module__ = "shardmill"

    def __init__(self, opened: native.Snapshot) -> None:
        self._opened = opened
        attributes = opened.get_attributes()
        self.files: list[str] = attributes["files"]
        self.convention: str = attributes["convention"]
        self.counts: dict[int, int] = attributes["counts"]
        self.box: Array = np.array(attributes["box"])
        self.period: Array = np.array(attributes["period"])
        self.scale_factor: float | None = attributes["scale_factor"]
        self.redshift: float | None = attributes["redshift"]
        self.time: float | None = attributes["time"]
        self.cosmology: dict[str, float | None] = attributes["cosmology"]
        self.h: float | None = self.cosmology["h"]
        self.units: dict[str, float | None] = attributes["units"]
        self.units_include_h: bool = attributes["units_include_h"]
        self.mass_table: list[float] = attributes["mass_table"]

    def __repr__(self) -> str:
        return (
            f"Snapshot({self.files[0]!r}, files={len(self.files)}, "
            f"convention={self.convention!r}, box={self.box.tolist()}, counts={self.counts})"
        )

    def types(self, types: ParticleTypes = "all") -> list[int]:
        """Returns the numbers of the non-empty types that `types` selects.

        It accepts type numbers and the names ``"all"`` (except tracers), ``"dark"`` (including a
        zoom run's heavy dark matter), ``"baryons"``, ``"gas"``, ``"dm"``, ``"stars"``,
        ``"black_holes"``, ``"tracers"`` and ``"neutrinos"``.
        """
        return self._opened.select_types(format_types(types))

    def fields(self, ptype: ParticleType) -> dict[str, Field]:
        """Returns the datasets of one type, by dataset name."""
        return {
            field["name"]: Field(
                dtype=np.dtype(field["dtype"]),
                shape=tuple(field["shape"]),
                a_exponent=field["a_exponent"],
                h_exponent=field["h_exponent"],
                to_cgs=field["to_cgs"],
            )
            for field in self._opened.list_fields(str(ptype))
        }

    def has_field(self, ptype: ParticleType, name: str) -> bool:
        """Whether `ptype` has the field `name`, which is a common name or a dataset name."""
        return self._opened.has_field(str(ptype), name)

    def read(
        self,
        ptype: ParticleType,
        fields: FieldNames | None = None,
        *,
        part: Part = (0, 1),
        region: Region | None = None,
    ) -> dict[str, Array]:
        """Returns particles of one type in file order, in the file's units.

        Args:
            ptype: A type's number, or a name such as ``"gas"`` or ``"dm"``. ``"stars"`` omits
                AREPO's wind particles, and ``4`` includes them.
            fields: Common names such as ``"density"``, or dataset names. By default, those of
                ``"position"``, ``"velocity"``, ``"mass"`` and ``"id"`` that the type has.
            part: Part k of n of the rows, however they are spread over files.
            region: The corners ``(low, high)`` of a half-open box to keep. It wraps
                if it extends beyond the periodic box.
        """
        names = resolve_fields(self._opened, ptype, fields)
        return self._opened.read(str(ptype), names, part, _convert_region(region))

    def scan(
        self,
        ptype: ParticleType,
        fields: FieldNames | None = None,
        *,
        part: Part = (0, 1),
        region: Region | None = None,
        batch_bytes: int = 24 << 20,
    ) -> Iterator[dict[str, Array]]:
        """Yields what `read` returns, in batches of at most `batch_bytes`."""
        max_bytes = validate_byte_count(batch_bytes, "batch_bytes")
        names = resolve_fields(self._opened, ptype, fields)
        return self._opened.scan(str(ptype), names, part, _convert_region(region), max_bytes)


def _convert_region(region: Region | None) -> dict[str, list[float]] | None:
    if region is None:
        return None
    if len(region) != 2:
        raise ValueError(f"region must be two corners (low, high), not {len(region)} values")
    return {
        "low": broadcast_to_axes(region[0], "region[0]"),
        "high": broadcast_to_axes(region[1], "region[1]"),
    }


def open_snapshot(
    path: PathLike,
    *,
    convention: str | None = None,
    period: ArrayLike | None = None,
    single_file: bool = False,
    comm: Any = None,
) -> Snapshot:
    """Opens an HDF5 snapshot of the Gadget family or SWIFT.

    Args:
        path: Any file of the snapshot, its virtual file, its base name or its directory.
        convention: Overrides the convention that is detected from the file.
        period: Overrides the length at which space wraps: one number or three, and 0 for an axis
            that does not wrap.
        single_file: Opens only the file `path`, even if its header declares it one of many.
        comm: An mpi4py communicator. Each file's header is then read by only one rank.
    """
    options = {
        "convention": convention,
        "period": None if period is None else broadcast_to_axes(period, "period"),
        "single_file": single_file,
    }
    return Snapshot(native.Snapshot.open(path, options, to_communicator(comm)))


def ensure_snapshot(source: Snapshot | PathLike, comm: Any) -> Snapshot:
    return source if isinstance(source, Snapshot) else open_snapshot(source, comm=comm)
