import pytest

pytestmark = pytest.mark.dgl


def test_dgl_loads_neighbor_graph(run_command, test_data, tmp_path):
    import dgl

    run_command("neighbors", test_data / "particles/swift", "-o", tmp_path / "graph.bin", "-k", 4)
    (graph,), _ = dgl.load_graphs(str(tmp_path / "graph.bin"))
    assert (graph.in_degrees() == 4).all()
    assert graph.ndata["id"].sum() == 13824 * 13825 // 2
    assert graph.edata["distance"].shape == (4 * 13824,)
