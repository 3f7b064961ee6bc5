"""Datasets that shard themselves among DataLoader workers and distributed ranks.

Each yields complete batches, so pass it to ``DataLoader(dataset, batch_size=None)``.
"""

from ._epochs import EpochDataset
from ._graphs import GraphDataset, NeighborDataset, WalkDataset
from ._rows import RowDataset
from ._tensors import graph_tensors, to_tensor

__all__ = [
    "EpochDataset",
    "GraphDataset",
    "NeighborDataset",
    "RowDataset",
    "WalkDataset",
    "graph_tensors",
    "to_tensor",
]
