"""The public names for particles."""

from .domains import Domains, decompose
from .groups import Groups, find_groups
from .search import friends_of_friends, knn_graph, radius_graph
from .snapshot import Snapshot, open_snapshot

__all__ = [
    "Domains",
    "Groups",
    "Snapshot",
    "decompose",
    "find_groups",
    "friends_of_friends",
    "knn_graph",
    "open_snapshot",
    "radius_graph",
]
