"""Conversions between Shardmill's graphs and PyG's."""

import numpy as np
import pytest
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.nn import MetaPath2Vec, Node2Vec

import shardmill as sm
import torch
from graph.graph_checks import (
    assert_same_arrays,
    assert_same_graph,
    create_academic_graph,
    create_homogeneous_graph,
)
from shardmill.pyg import from_pyg, to_pyg
from shardmill.torch import GraphDataset, to_tensor

pytestmark = pytest.mark.filterwarnings("error:from_pyg")
TRIANGLE = torch.tensor([[0, 1, 2], [1, 2, 0]])


def test_graph_round_trips_through_pyg():
    for g in (create_homogeneous_graph(), create_academic_graph()):
        assert to_pyg(g).validate()
        assert_same_graph(from_pyg(to_pyg(g)), g)
    graphs = [create_homogeneous_graph(5, 7), create_homogeneous_graph(3, 4)]
    actual = to_pyg(sm.batch_graphs(graphs))
    expected = Batch.from_data_list([to_pyg(g) for g in graphs])
    assert all(
        torch.equal(actual[key], expected[key]) for key in ("edge_index", "x", "w", "batch", "ptr")
    )
    graphs[0].edge_data()["x"] = np.arange(7)
    renamed = to_pyg(graphs[0])
    assert (renamed.x.shape, renamed.edge_x.shape) == ((5, 4), (7,))


def test_pyg_embedding_loss_decreases_on_walk_stream_windows():
    g = create_academic_graph()
    metapath = [("author", "writes", "paper"), ("paper", "rev_writes", "author")]
    data = to_pyg(g)
    torch.manual_seed(0)
    model = MetaPath2Vec(
        data.edge_index_dict, 8, metapath, 6, 2, num_nodes_dict=data.num_nodes_dict
    )
    stream = sm.WalkStream(g, metapath=metapath, length=6, walks_per_node=60, shuffle=True, seed=0)
    edges = set(
        zip(
            *np.add(g.edges("writes"), [[model.start["author"]], [model.start["paper"]]]),
            strict=True,
        )
    )
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    losses = []
    for positive, negative in stream.windows(2, batch_size=64):
        assert all(tuple(sorted(pair)) in edges for pair in positive)
        optimizer.zero_grad()
        loss = model.loss(to_tensor(positive), to_tensor(negative))
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert losses[-1] < 0.6 * losses[0]

    # Node2Vec's constructor requires a sampler library, which its loss does not use.
    node2vec = Node2Vec.__new__(Node2Vec)
    torch.nn.Module.__init__(node2vec)
    node2vec.embedding = torch.nn.Embedding(30, 8)
    node2vec.embedding_dim = 8
    node2vec.EPS = 1e-15
    windows = next(
        sm.WalkStream(create_homogeneous_graph(), length=6, p=0.5, q=2, seed=0).windows(3)
    )
    assert node2vec.loss(*map(to_tensor, windows)).isfinite()


def test_to_pyg_batch_sets_num_graphs(tmp_path):
    sm.save_graphs(tmp_path / "g", [create_homogeneous_graph(3, 2)] * 5)
    batches = GraphDataset(tmp_path / "g", 2, transform=to_pyg)
    assert [batch.num_graphs for batch in batches] == [2, 2, 1]


def test_from_pyg_keeps_numpy_graph_level_and_index_attributes():
    data = Data(torch.ones(4, 2), TRIANGLE, y=torch.tensor([7]), temperature=0.5)
    data.charge = np.arange(4.0)
    data.length = np.arange(3.0)
    data.atom_index = torch.ones(4, 5)
    data.rank = [3, 1, 2, 0]
    g = from_pyg(data)
    assert sorted(g.node_data()) == ["atom_index", "charge", "rank", "x"]
    assert list(g.edge_data()) == ["length"]
    assert_same_arrays(g.labels, {"y": np.array([7]), "temperature": np.array(0.5)})
    restored = to_pyg(g)
    assert set(restored.keys()) == {*data.keys(), "num_nodes"}
    assert all(np.array_equal(restored[key], value) for key, value in data)


def test_from_pyg_warns_about_unsupported_attributes():
    unsupported = {"adj": torch.eye(4).to_sparse(), "smiles": "CCO", "twin_index": TRIANGLE}
    data = Data(torch.ones(4, 2), TRIANGLE, **unsupported)
    with pytest.warns(UserWarning, match=r"\['adj', 'smiles', 'twin_index'\].*exclude"):
        from_pyg(data)
    assert list(from_pyg(data, exclude=unsupported).node_data()) == ["x"]
    with pytest.raises(ValueError, match="expected a dense edge_index"):
        from_pyg(Data(torch.ones(4, 2), adj=unsupported["adj"]))


def test_equal_node_and_edge_counts_preserve_attribute_levels():
    data = Data(torch.ones(3, 2), TRIANGLE, torch.ones(3), torch.ones(3), w=torch.arange(3))
    with pytest.raises(ValueError, match=r"'w' has length 3.*node_attrs or edge_attrs"):
        from_pyg(data)
    g = from_pyg(data, edge_attrs=["w"])
    assert (list(g.node_data()), list(g.edge_data())) == (["x", "y"], ["edge_attr", "w"])
    g.node_data()["w"] = g.node_data()["edge_count"] = g.edge_data()["x"] = np.arange(3.0)
    assert_same_graph(from_pyg(to_pyg(g).clone()), g)


def test_to_pyg_renames_features_shadowed_by_pyg_attributes():
    for g, ntype in ((create_homogeneous_graph(), None), (create_academic_graph(), "paper")):
        # A node store of `HeteroData` has no `size` method.
        name = "items" if ntype else "size"
        g.node_data(ntype)[name] = np.arange(30)
        g.labels["keys"] = np.array([1.0])
        with pytest.warns(UserWarning, match="is now '(node_size|node_items|graph_keys)'"):
            data = to_pyg(g)
        store = data[ntype] if ntype else data
        assert getattr(store, f"node_{name}").tolist() == list(range(30))
        assert data.graph_keys.tolist() == [1.0]
        assert_same_graph(from_pyg(data), g)
        assert_same_arrays(from_pyg(data).labels, g.labels)


def test_pyg_graphs_and_batches_are_saved_with_their_labels(tmp_path):
    members = [Data(torch.randn(4, 2), TRIANGLE[:, :n], y=torch.tensor([n])) for n in (3, 1, 0, 2)]
    sm.save_graphs(tmp_path / "members", map(from_pyg, members))
    sm.save_graphs(tmp_path / "batch", from_pyg(Batch.from_data_list(members)))
    graphs, labels = sm.load_graphs(tmp_path / "batch")
    assert [g.num_edges() for g in graphs] == labels["y"].tolist() == [3, 1, 0, 2]
    assert (tmp_path / "members").read_bytes() == (tmp_path / "batch").read_bytes()


def test_from_pyg_hetero_data_keeps_graph_attributes_and_warns_about_typed_scalars():
    data = HeteroData(y=torch.tensor([1]))
    data["a"].x = np.ones((3, 2))
    data["a"].class_count = 5
    data["a", "to", "a"].edge_index = TRIANGLE
    data["a", "to", "a"].w = np.arange(3)
    with pytest.warns(UserWarning, match=r"a\.class_count"):
        g = from_pyg(data)
    assert (list(g.node_data()), list(g.edge_data()), list(g.labels)) == (["x"], ["w"], ["y"])


def test_from_pyg_label_replaced_by_node_targets_becomes_feature():
    g = create_homogeneous_graph()
    g.labels["y"] = np.array([1])
    data = to_pyg(g)
    data.y = torch.arange(30)
    assert "y" in from_pyg(data).node_data()
