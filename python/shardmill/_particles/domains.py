"""Splits a snapshot's box into domains."""

from __future__ import annotations

from typing import Any

from numpy.typing import ArrayLike

from .._arguments import validate_int64_count
from .._arrays import Array, PathLike
from .._comm import Communicator, to_communicator
from .._native import particles as native
from .arguments import (
    FieldNames,
    ParticleType,
    ParticleTypes,
    build_exchange_options,
    format_types,
    resolve_fields,
    to_position_array,
)
from .snapshot import Snapshot, ensure_snapshot

_DEFAULTS = native.Domains.get_default_options()


class Domains:
    """A decomposition of a snapshot's box into domains, from `decompose`.

    It can be pickled. The copy has no communicator, so its `load` is not collective.

    Attributes:
        counts: The particle count of each domain, excluding separately counted baryons.
        counts_by_type: The particle counts for each counted type, including those baryons.
        imbalance: The maximum of `counts` divided by their mean.
        method: ``"curve"`` or ``"grid"``.
        grid: The block count per axis, or None for a curve. Domain indices vary fastest in x.
    """

    __module__ = "shardmill"

    def __init__(self, domains: native.Domains, comm: Communicator | None = None) -> None:
        self._native = domains
        self._comm = comm
        self.counts: Array = domains.counts
        self.counts_by_type: dict[int, Array] = domains.counts_by_type
        self.imbalance: float = domains.imbalance
        self.grid: tuple[int, int, int] | None = domains.grid
        self.method: str = domains.method

    def __len__(self) -> int:
        return len(self.counts)

    def __repr__(self) -> str:
        return (
            f"Domains({len(self)}, method={self.method!r}, particles={self.counts.sum()}, "
            f"imbalance={self.imbalance:.4f})"
        )

    def __reduce__(self) -> tuple[type[Domains], tuple[native.Domains]]:
        return Domains, (self._native,)

    def owner(self, positions: ArrayLike) -> Array:
        """Returns the domain of each row of `positions` (n, 3), after wrapping it into the box."""
        return self._native.find_owners(to_position_array(positions))

    def load(
        self, k: int, ptype: ParticleType, fields: FieldNames | None = None, *, ghost: float = 0.0
    ) -> dict[str, Array]:
        """Returns domain `k`'s particles of one type, in file order, as `Snapshot.read` does.

        With ``ghost > 0``, the result includes the particles within that distance of the domain
        along every axis, also across the periodic boundary. The extra entry ``"ghost"`` flags them.
        Their positions are not shifted.

        Under a communicator the call is collective: each rank may pass a different `k`.
        """
        names = resolve_fields(self._native.snapshot, ptype, fields)
        domain_index = validate_int64_count(k, "k")
        return self._native.load(domain_index, str(ptype), names, ghost, self._comm)


def decompose(
    snap: Snapshot | PathLike,
    n: int,
    *,
    types: ParticleTypes | None = None,
    method: str = _DEFAULTS["method"],
    baryons: bool = _DEFAULTS["baryons"],
    comm: Any = None,
    readers: int | None = None,
    buffer_bytes: int = _DEFAULTS["exchange"]["buffer_bytes"],
) -> Domains:
    """Splits a snapshot's box into `n` domains, and counts the particles in each.

    Args:
        snap: An opened snapshot, or its path.
        n: The number of domains.
        types: The types to count and balance, as for `Snapshot.types`; by default all.
        method: ``"curve"`` for equal loads along a Hilbert curve, ``"grid"`` for equal blocks.
        baryons: Counts baryons separately, in `Domains.counts_by_type`, without balancing them.
        comm: An mpi4py communicator. Its ranks each read part of the rows, and all get the result.
        readers: How many of those ranks read; by default all.
        buffer_bytes: How many bytes a rank reads between two exchanges in `Domains.load`.
    """
    comm = to_communicator(comm)
    options = {
        "types": _DEFAULTS["types"] if types is None else format_types(types),
        "baryons": baryons,
        "method": method,
        "exchange": build_exchange_options(readers, buffer_bytes),
    }
    snapshot = ensure_snapshot(snap, comm)._opened
    domain_count = validate_int64_count(n, "n")
    return Domains(native.Domains.decompose(snapshot, domain_count, options, comm), comm)
