"""Trains a GNN on a DGL file, with torch and PyG but without DGL.

    python examples/train_gnn.py [FILE]

The file's first graph needs the node features `feat`, `label`, `train_mask` and `test_mask`, as
DGL's citation data sets have them. Without a file, a graph of four communities is generated.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from torch_geometric.nn import GraphSAGE

import shardmill as sm
import torch
from shardmill.pyg import NeighborLoader


def write_community_graph(path: Path, node_count: int = 2000) -> Path:
    """Node features are noisy, so predicting the community requires aggregating neighbors."""
    rng = np.random.default_rng(0)
    label = np.arange(node_count) % 4
    src, dst = rng.integers(node_count, size=(2, 40 * node_count))
    is_kept = (label[src] == label[dst]) | (rng.random(len(src)) < 0.03)
    is_train = rng.random(node_count) < 0.5
    feat = np.eye(4)[label] + rng.standard_normal((node_count, 4))
    features = {
        "feat": feat.astype("f4"),
        "label": label,
        "train_mask": is_train,
        "test_mask": ~is_train,
    }
    sm.save_graphs(
        path, sm.Graph((src[is_kept], dst[is_kept]), num_nodes=node_count, node_data=features)
    )
    return path


def train_model(path: Path) -> float:
    torch.manual_seed(0)
    g = sm.open_graphs(path)[0]  # The features of a large graph are read on demand.
    data = g.node_data()
    model = GraphSAGE(data.rows("feat", [0]).shape[1], 32, 2, int(data["label"].max()) + 1)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    loader = NeighborLoader(g, [15, 10], data["train_mask"], batch_size=128, shuffle=True)
    for epoch in range(3):
        for batch in loader:
            optimizer.zero_grad()
            scores = model(batch.feat, batch.edge_index)[: batch.batch_size]
            loss = torch.nn.functional.cross_entropy(scores, batch.label[: batch.batch_size])
            loss.backward()
            optimizer.step()
        print(f"epoch {epoch}: loss {loss:.3f}")
    with torch.no_grad():
        is_correct = [
            (model(batch.feat, batch.edge_index).argmax(1) == batch.label)[: batch.batch_size]
            for batch in NeighborLoader(g, [-1, -1], data["test_mask"], batch_size=512)
        ]
    return torch.cat(is_correct).float().mean().item()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        file = (
            Path(sys.argv[1])
            if sys.argv[1:]
            else write_community_graph(Path(directory) / "graph.bin")
        )
        print(f"test accuracy {train_model(file):.3f}")
