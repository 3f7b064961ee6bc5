"""Friends-of-friends groups of a snapshot."""

from __future__ import annotations

from typing import Any

from .._arguments import validate_byte_count, validate_int64_count
from .._arrays import Array, PathLike
from .._comm import Communicator, to_communicator
from .._native import particles as native
from .arguments import ParticleTypes, build_exchange_options, format_types
from .snapshot import Snapshot, ensure_snapshot

_DEFAULTS = native.Groups.get_default_options()


class Groups:
    """A catalog from `find_groups`, ordered by descending size and then by minimum member id.

    Values are in the snapshot's units, and NaN where it has no masses or velocities.

    Attributes:
        sizes: The number of members of each group.
        masses: The total mass of each group.
        centres: The center of mass, computed across the periodic boundary and wrapped into the box.
        velocities: The mass-weighted mean velocity.
        sizes_by_type: The sizes, with a column for each type number. Wind particles count as gas.
        masses_by_type: The masses, likewise.
        linking_length: The linking length that was used.
    """

    __module__ = "shardmill"

    def __init__(self, groups: native.Groups, comm: Communicator | None) -> None:
        self._native = groups
        self._comm = comm
        columns = groups.to_columns()
        self.sizes: Array = columns["sizes"]
        self.masses: Array = columns["masses"]
        self.centres: Array = columns["centers"]
        self.velocities: Array = columns["velocities"]
        self.sizes_by_type: Array = columns["sizes_by_type"]
        self.masses_by_type: Array = columns["masses_by_type"]
        self.linking_length: float = groups.linking_length

    def __len__(self) -> int:
        return len(self.sizes)

    def __repr__(self) -> str:
        return (
            f"Groups({len(self)}, members={self.sizes.sum()}, "
            f"linking_length={self.linking_length:.6g})"
        )

    def member_ids(self, i: int) -> Array:
        """Returns the member ids of group `i`: linking types first, and ascending within each type.

        Under a communicator the call is collective, and every rank gets the ids.
        """
        if not -len(self) <= i < len(self):
            raise IndexError(f"group index {i} is out of range for {len(self)} groups")
        return self._native.read_member_ids(i % len(self), self._comm)

    def save(self, path: PathLike) -> None:
        """Writes the catalog as HDF5 with Gadget-4's dataset names. It is collective."""
        self._native.save(path, self._comm)


def find_groups(
    snap: Snapshot | PathLike,
    *,
    b: float = _DEFAULTS["b"],
    linking_length: float | None = None,
    min_size: int = _DEFAULTS["min_size"],
    types: ParticleTypes = _DEFAULTS["types"],
    attach: ParticleTypes | None = _DEFAULTS["attach"],
    attach_length: float | None = None,
    members: bool = _DEFAULTS["members"],
    memory_limit: float | None = None,
    comm: Any = None,
    readers: int | None = None,
    buffer_bytes: int = _DEFAULTS["exchange"]["buffer_bytes"],
) -> Groups:
    """Finds the friends-of-friends groups of a snapshot, exactly.

    Args:
        snap: An opened snapshot, or its path.
        b: The linking length in mean separations; in a zoom run, those of its lightest particles.
        linking_length: The linking length in the file's units, which overrides `b`.
        min_size: The minimum member count of a group, over all types.
        types: The linking types, as for `Snapshot.types`.
        attach: The types that join the group of the nearest linking particle, or None.
        attach_length: The maximum distance to that particle, in the file's units. By default,
            the rule of the code that wrote the snapshot: the linking length for SWIFT, and at least
            4 linking lengths for Gadget, AREPO and GIZMO.
        members: Whether to keep the member ids.
        memory_limit: The memory budget in bytes, met by processing one domain at a time.
        comm: An mpi4py communicator. Each rank processes one domain, and all get the catalog.
        readers: How many of those ranks read; by default all.
        buffer_bytes: How many bytes a rank reads between two exchanges.
    """
    comm = to_communicator(comm)
    limit = None if memory_limit is None else validate_byte_count(memory_limit, "memory_limit")
    attached = "" if attach is None else format_types(attach)
    options = {
        "b": b,
        "linking_length": linking_length,
        "min_size": validate_int64_count(min_size, "min_size"),
        "types": format_types(types),
        "attach": attached or "none",
        "attach_length": attach_length,
        "members": members,
        "memory_limit": limit,
        "exchange": build_exchange_options(readers, buffer_bytes),
    }
    return Groups(native.Groups.find(ensure_snapshot(snap, comm)._opened, options, comm), comm)
