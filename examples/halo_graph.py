"""Trains a PyG model on the graph of a snapshot's friends-of-friends halos.

The model predicts a halo's mass from its velocity, its neighbors' velocities and their distances.
Pass a snapshot's path as the argument. The default test snapshot is too small to learn much from.
"""

import sys
from pathlib import Path

import numpy as np
from torch_geometric.nn import GAT

import shardmill as sm
import torch
from shardmill.pyg import to_pyg

DEFAULT_SNAPSHOT = Path(__file__).parents[1] / "tests/data/particles/swift"

snap = sm.open_snapshot(sys.argv[1] if len(sys.argv) > 1 else DEFAULT_SNAPSHOT)
halos = sm.find_groups(snap, min_size=8, members=False)
graph = sm.knn_graph(halos.centres, 8, box=snap.period)

speeds = np.linalg.norm(halos.velocities, axis=1)
features = sm.standardize(np.column_stack([halos.velocities, speeds]), axis=0)
graph.node_data()["x"] = features.astype(np.float32)
graph.node_data()["y"] = sm.standardize(np.log(halos.masses)[:, None], axis=0).astype(np.float32)
distances = sm.standardize(graph.edge_data()["distance"][:, None], axis=0)
graph.edge_data()["edge_attr"] = distances.astype(np.float32)

data = to_pyg(graph)
print(f"{len(halos)} halos and {data.num_edges} edges")

torch.manual_seed(0)
model = GAT(data.num_features, 32, num_layers=2, out_channels=1, edge_dim=1)
optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
for step in range(61):
    optimizer.zero_grad()
    predicted = model(data.x, data.edge_index, edge_attr=data.edge_attr)
    loss = torch.nn.functional.mse_loss(predicted, data.y)
    loss.backward()
    optimizer.step()
    if step % 20 == 0:
        print(f"step {step}: training loss {loss.item():.3f}")
