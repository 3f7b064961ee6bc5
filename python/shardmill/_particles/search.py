"""Exact searches in arrays of points."""

from __future__ import annotations

from numpy.typing import ArrayLike

from .._arguments import validate_int64_count
from .._arrays import Array
from .._graph import Graph
from .._native import particles as native
from .arguments import broadcast_to_axes, to_position_array


def _to_box_sides(box: ArrayLike | None) -> list[float]:
    return broadcast_to_axes(0.0 if box is None else box, "box")


def friends_of_friends(
    positions: ArrayLike, linking_length: float, *, box: ArrayLike | None = None
) -> Array:
    """Returns each point's group, numbered from 0 in the order of the groups' first points.

    Args:
        positions: An array of shape (n, 3).
        linking_length: Two points link if their squared distance in float64 is at most its square.
        box: The side, or the three sides, of a periodic box. An axis of side 0 does not wrap.
    """
    return native.friends_of_friends(
        to_position_array(positions), linking_length, _to_box_sides(box)
    )


def radius_graph(positions: ArrayLike, radius: float, *, box: ArrayLike | None = None) -> Graph:
    """Returns a graph with an edge to each point from every other point within `radius`.

    Edges are ordered by destination, and ``edge_data()["distance"]`` has their
    lengths. `positions` and `box` are as for `friends_of_friends`.
    """
    return native.radius_graph(to_position_array(positions), radius, _to_box_sides(box))


def knn_graph(positions: ArrayLike, k: int, *, box: ArrayLike | None = None) -> Graph:
    """Returns a graph with an edge to each point from its `k` nearest neighbors.

    If there are fewer than `k` other points, all of them are neighbors.

    Edges are ordered by destination, then by length, then by source index. The lower index also
    wins a tie for the last neighbor. ``edge_data()["distance"]`` has the lengths. `positions` and
    `box` are as for `friends_of_friends`.
    """
    return native.knn_graph(
        to_position_array(positions), validate_int64_count(k, "k"), _to_box_sides(box)
    )
