import dgl
import numpy as np
import pytest
from dgl.data.utils import load_tensors

import shardmill as sm
import torch
from graph.graph_checks import assert_same_graph, create_academic_graph, create_homogeneous_graph
from shardmill.torch import to_tensor

pytestmark = pytest.mark.dgl


def load_with_dgl(path):
    def describe_tensors(arrays):
        return {
            name: (tensor.dtype, tensor.shape, repr(tensor.tolist()))
            for name, tensor in arrays.items()
        }

    graphs, labels = dgl.load_graphs(str(path))
    return describe_tensors(labels), [
        (
            g.idtype,
            [
                (type_name, g.num_nodes(type_name), describe_tensors(g.nodes[type_name].data))
                for type_name in g.ntypes
            ],
            [
                (
                    type_name,
                    [ids.tolist() for ids in g.formats("coo").edges(etype=type_name)],
                    describe_tensors(g.edges[type_name].data),
                )
                for type_name in g.canonical_etypes
            ],
        )
        for g in graphs
    ]


def test_resaved_file_loads_in_dgl_like_original(test_data, tmp_path):
    for path in (test_data / "graph").glob("*.bin"):
        if not path.stem.startswith("tensors"):
            for version in {2, sm.open_graphs(path).version}:
                sm.save_graphs(tmp_path / "copy", *sm.load_graphs(path), version=version)
                assert load_with_dgl(tmp_path / "copy") == load_with_dgl(path), path


def test_bfloat16_tensor_round_trips_to_dgl_and_torch(tmp_path):
    values = torch.tensor([0.1, 300], dtype=torch.bfloat16)
    sm.save_tensors(tmp_path / "t", {"h": values})
    for actual in (
        load_tensors(str(tmp_path / "t"))["h"],
        to_tensor(sm.load_tensors(tmp_path / "t")["h"]),
    ):
        assert actual.dtype == torch.bfloat16 and torch.equal(actual, values)


def test_string_ids_load_in_dgl_and_batch_matches_dgl_batch(run_command, tmp_path):
    (tmp_path / "e.csv").write_text("source,target\nab,c\n")
    run_command("convert", tmp_path / "e.csv", tmp_path / "g.dgl")
    assert dgl.load_graphs(str(tmp_path / "g.dgl"))[0][0].ndata["original_id"].tolist() == [
        [97, 98],
        [99, 0],
    ]
    sm.save_graphs(tmp_path / "two", [create_academic_graph()] * 2)
    dgl.save_graphs(str(tmp_path / "joined"), dgl.batch(dgl.load_graphs(str(tmp_path / "two"))[0]))
    assert_same_graph(
        sm.open_graphs(tmp_path / "two").batch([0, 1]), sm.open_graphs(tmp_path / "joined")[0]
    )


@pytest.mark.parametrize("version", [1, 2])
def test_dgl_loads_tagged_booleans_as_uint8(tmp_path, version):
    arrays = {"flag": np.array([True, False]), "byte_mask": np.array([0, 1], np.uint8)}
    g = sm.Graph(([0, 1], [1, 0]), node_data=arrays)
    g.labels["y"] = np.array([True])
    sm.save_graphs(tmp_path / "g", iter([g, g]), arrays, version=version)
    sm.save_tensors(tmp_path / "t", arrays)
    graphs, labels = dgl.load_graphs(str(tmp_path / "g"))
    assert labels["y"].tolist() == [1, 1]
    for actual in (graphs[1].ndata, labels, load_tensors(str(tmp_path / "t"))):
        for name, expected in arrays.items():
            assert actual[name].dtype == torch.uint8 and actual[name].tolist() == expected.tolist()


def test_batch_with_edgeless_graph_equals_dgl_batch(tmp_path):
    edgeless = sm.Graph(([], []), num_nodes=2, node_data={"x": np.ones((2, 4), np.float32)})
    sm.save_graphs(tmp_path / "g", [edgeless, create_homogeneous_graph(), edgeless])
    dgl.save_graphs(str(tmp_path / "joined"), dgl.batch(dgl.load_graphs(str(tmp_path / "g"))[0]))
    expected = sm.open_graphs(tmp_path / "joined")[0]
    assert_same_graph(sm.open_graphs(tmp_path / "g").batch([0, 1, 2]), expected)
