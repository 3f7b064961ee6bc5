"""Shardmill's graphs and sampling for PyTorch Geometric. Importing this imports torch and PyG."""

from ._convert import from_pyg, to_pyg
from ._loader import NeighborLoader

__all__ = ["NeighborLoader", "from_pyg", "to_pyg"]
