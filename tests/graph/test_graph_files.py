import hashlib
import json
import os
import pickle
from pathlib import Path

import numpy as np
import pytest

import shardmill as sm
from graph.graph_checks import (
    WRITES,
    assert_same_arrays,
    assert_same_graph,
    create_academic_graph,
    create_homogeneous_graph,
)

SAMPLES = sorted((Path(__file__).parents[1] / "data" / "graph").glob("*.bin"))


def compute_sha256(array):
    return hashlib.sha256(array.tobytes()).hexdigest()


def assert_arrays_match(arrays, descriptions):
    assert sorted(arrays) == sorted(descriptions)
    for name, expected in descriptions.items():
        array = arrays[name]
        dtype = expected["dtype"]
        dtype = "bool" if name.endswith("mask") and dtype == "uint8" else dtype
        assert (array.dtype.name, list(array.shape)) == (dtype, expected["shape"])
        assert array.flags.aligned and array.flags.writeable
        if "sha256" in expected:
            assert compute_sha256(array) == expected["sha256"]
            continue
        values = [float(value) if isinstance(value, str) else value for value in expected["values"]]
        flat = array.ravel().view(array.real.dtype)
        assert flat.tobytes() == np.array(values, flat.dtype).tobytes() or np.array_equal(
            flat.astype(float), values, equal_nan=True
        )


def assert_file_matches(path, description):
    expected = json.loads(description.read_text())
    if expected["version"] == 0:
        return assert_arrays_match(sm.load_tensors(path), expected["labels"])
    graphs, labels = sm.load_graphs(path)
    assert_arrays_match(labels, expected["labels"])
    for g, lazy, expected_graph in zip(
        graphs, sm.open_graphs(path), expected["graphs"], strict=True
    ):
        assert_same_graph(lazy, g)
        assert (g.idtype.name, g.ntypes) == (
            expected_graph["idtype"],
            list(expected_graph["nodes"]),
        )
        assert g.canonical_etypes == [tuple(edges["type"]) for edges in expected_graph["edges"]]
        for ntype, nodes in expected_graph["nodes"].items():
            assert g.num_nodes(ntype) == nodes["count"]
            assert_arrays_match(g.node_data(ntype), nodes["data"])
        for etype, edges in zip(g.canonical_etypes, expected_graph["edges"], strict=True):
            for endpoint, ids in zip(("src", "dst"), g.edges(etype), strict=True):
                actual = ids.tolist() if endpoint in edges else compute_sha256(ids.astype(np.int64))
                assert actual == edges.get(endpoint, edges.get(f"{endpoint}_sha256"))
            assert_arrays_match(g.edge_data(etype), edges["data"])


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.stem)
def test_sample_file_matches_dgl_before_and_after_round_trip(path, tmp_path):
    assert_file_matches(path, path.with_suffix(".json"))
    if path.stem.startswith("tensors"):
        sm.save_tensors(tmp_path / "copy", sm.load_tensors(path))
    else:
        sm.save_graphs(
            tmp_path / "copy", *sm.load_graphs(path), version=sm.open_graphs(path).version
        )
    assert_file_matches(tmp_path / "copy", path.with_suffix(".json"))


def test_published_files_match_dgl(samples):
    paths = list((samples / "dgl" / "public").glob("*.bin"))
    assert len(paths) == 5
    for path in paths:
        assert_file_matches(path, path.with_suffix(".summary.json"))


@pytest.mark.parametrize("name", ["hetero", "csc_only", "v1_basic"])
def test_corrupt_file_gives_valid_graph_or_error_with_offset(name, test_data, tmp_path):
    content = (test_data / "graph" / f"{name}.bin").read_bytes()
    path = tmp_path / "corrupt"
    for offset in [*range(32), *range(4096, len(content), 3)]:
        path.write_bytes(content[:offset])
        with pytest.raises(sm.DataError) as truncation:
            sm.load_graphs(path)
        assert truncation.value.offset is not None and truncation.value.path == str(path)
        path.write_bytes(content[:offset] + bytes([content[offset] ^ 0x41]) + content[offset + 1 :])
        try:
            graphs = sm.load_graphs(path)[0]
        except sm.DataError as error:
            assert error.offset is not None
            continue
        for g in graphs:
            for etype in g.canonical_etypes:
                for ids, ntype in zip(g.edges(etype), etype[::2], strict=True):
                    assert np.all((ids >= 0) & (ids < g.num_nodes(ntype)))


def test_block_with_out_of_range_destinations_loads_but_rejects_indexing(test_data):
    file = sm.open_graphs(test_data / "graph" / "block_to_graph.bin")
    for operation in (lambda: file.batch([0, 0]), lambda: sm.random_walk(file[0], [0], length=1)):
        with pytest.raises(sm.DataError, match="destination 3"):
            operation()


def test_load_graphs_other_format_names_format_in_error(test_data, tmp_path):
    class SideEffectOnLoad:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "g.pkl").write_bytes(pickle.dumps(SideEffectOnLoad()))
    with pytest.raises(sm.DataError, match=r"pickle.*dgl\.save_graphs"):
        sm.load_graphs(tmp_path / "g.pkl")
    assert not (tmp_path / "ran").exists()
    with pytest.raises(sm.DataError, match="load_tensors"):
        sm.load_graphs(test_data / "graph" / "tensors.bin")
    with pytest.raises(FileNotFoundError):
        sm.open_graphs(tmp_path / "missing")


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("row_count", [2, 100_000])
def test_bool_and_uint8_keep_their_dtype_under_any_name(tmp_path, version, row_count):
    bits = (np.arange(row_count) % 2).astype(np.uint8)
    arrays = {"flag": bits > 0, "val_mask": bits > 0, "byte_mask": bits, "bytes": bits}
    g = sm.Graph((bits, bits), num_nodes=row_count, node_data=arrays, edge_data=arrays)
    sm.save_tensors(tmp_path / "t", arrays)
    sm.save_graphs(tmp_path / "g", g, arrays, version=version)
    lazy = pickle.loads(pickle.dumps(sm.open_graphs(tmp_path / "g")[0]))
    rows = {name: lazy.node_data().rows(name, [1, 0]) for name in arrays}
    assert_same_arrays(rows, {name: array[[1, 0]] for name, array in arrays.items()})
    sm.save_graphs(tmp_path / "copy", lazy, sm.load_labels(tmp_path / "g"))
    (loaded,), labels = sm.load_graphs(tmp_path / "copy")
    for actual in (sm.load_tensors(tmp_path / "t"), labels, loaded.node_data(), loaded.edge_data()):
        assert_same_arrays(actual, arrays)


def test_untagged_masks_are_boolean_only_if_binary(tmp_path):
    bits = np.array([0, 1], np.uint8)
    non_binary = np.array([0, 2], np.uint8)
    path = tmp_path / "t"
    arrays = {"val_mask": bits > 0, "a_mask": non_binary, "flags": bits}
    sm.save_tensors(path, arrays | {"flags": bits > 0})
    path.write_bytes(
        path.read_bytes().replace(b"sm:bool\0", bytes(8)).replace(b"sm:uint8", bytes(8))
    )
    assert_same_arrays(sm.load_tensors(path), arrays)


def test_graph_file_from_release_0_1_0_loads_completely(test_data):
    path = test_data / "released" / "0.1.0" / "named.dgl"
    (g,), labels = sm.load_graphs(path)
    names = [row.tobytes().rstrip(b"\0") for row in g.node_data()["original_id"]]
    assert names == [b"ash", b"birch", b"cedar"] and labels == {}
    assert [ids.tolist() for ids in g.edges()] == [[0, 1], [1, 2]]
    assert_same_arrays(g.edge_data(), {"w": np.array([1.5, 2.0])})
    assert list(sm.WalkStream(g, [0], length=2)) == [["ash", "birch", "cedar"]]
    assert_same_graph(sm.open_graphs(path)[0], g)


@pytest.mark.parametrize("version", [1, 2])
def test_batches_are_saved_as_individual_graphs_with_labels(tmp_path, version):
    graphs = [create_homogeneous_graph(3 + n, n, seed=n) for n in range(5)]
    labels = {"y": np.arange(10.0).reshape(5, 2), "is_odd": np.arange(5) % 2 == 1}
    sm.save_graphs(tmp_path / "g", graphs, labels)
    sm.save_graphs(tmp_path / "expected", graphs, labels, version=version)
    file = sm.open_graphs(tmp_path / "g")
    batches = [file.batch([0, 1, 2]), file.batch([3]), file.batch([4])]
    for source in (file.batch(range(5)), batches, iter(batches), sm.batch_graphs(batches), file):
        sm.save_graphs(tmp_path / "actual", source, version=version)
        assert (tmp_path / "actual").read_bytes() == (tmp_path / "expected").read_bytes()
    sm.save_graphs(tmp_path / "actual", iter(batches), {"y": [7]})
    assert_same_arrays(sm.load_labels(tmp_path / "actual"), labels | {"y": np.array([7])})
    for mixed in ([batches[0], graphs[0]], [graphs[0], batches[0]]):
        with pytest.raises(ValueError, match=r"has the labels .* but the first graph has"):
            sm.save_graphs(tmp_path / "actual", iter(mixed))


def test_heterogeneous_batch_is_saved_as_individual_graphs(tmp_path):
    sm.save_graphs(tmp_path / "g", sm.batch_graphs([create_academic_graph(np.int32)] * 2))
    first, second = sm.load_graphs(tmp_path / "g")[0]
    assert_same_graph(first, create_academic_graph(np.int32))
    assert_same_graph(second, first)


def test_batch_accepts_empty_graphs_without_features(tmp_path):
    edgeless = sm.Graph(([], []), num_nodes=1, node_data={"x": np.ones((1, 4), np.float32)})
    graphs = [sm.Graph(([], []))] + [edgeless] * 400 + [create_homogeneous_graph(), edgeless]
    sm.save_graphs(tmp_path / "g", graphs)
    for batch in (sm.batch_graphs(graphs), sm.open_graphs(tmp_path / "g").batch(slice(None))):
        assert_same_arrays(batch.edge_data(), create_homogeneous_graph().edge_data())
        assert batch.node_data()["x"].shape == (431, 4) and batch.batch_size == 403


def test_save_graphs_is_deterministic_and_atomic(tmp_path):
    first_path = tmp_path / "a"
    second_path = tmp_path / "b"
    labels = {"y": [1, 2], "z": [0.5]}
    sm.save_graphs(first_path, [create_academic_graph(), create_homogeneous_graph()], labels)
    sm.save_graphs(
        second_path,
        iter([create_academic_graph(), create_homogeneous_graph()]),
        dict(reversed(labels.items())),
    )
    with pytest.raises(ZeroDivisionError):
        sm.save_graphs(second_path, (create_homogeneous_graph(seed=1 // n) for n in (1, 0)))
    with pytest.raises(ValueError, match="version 1 cannot hold"):
        sm.save_graphs(second_path, create_academic_graph(), version=1)
    assert first_path.read_bytes() == second_path.read_bytes()
    assert len(list(tmp_path.iterdir())) == 2


def get_bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


def test_open_graphs_large_graph_is_read_lazily(tmp_path):
    g = create_homogeneous_graph(100_000, 50_000)
    path = tmp_path / "g"
    sm.save_graphs(path, g)
    before = get_bytes_read()
    lazy = sm.open_graphs(path)[0]
    rows = [7, 8, 99_999, 0, 7]
    assert (lazy.num_nodes(), lazy.num_edges()) == (100_000, 50_000)
    assert np.array_equal(lazy.node_data().rows("x", rows), g.node_data()["x"][rows])
    assert "float32[100000, 4]" in repr(lazy) and get_bytes_read() - before < 50_000
    with pytest.raises(ValueError, match="row 100000"):
        lazy.node_data().rows("x", [100_000])
    assert len(pickle.dumps(lazy)) < g.node_data()["x"].nbytes
    assert_same_graph(pickle.loads(pickle.dumps(lazy)), g)
    sm.save_graphs(path, [create_homogeneous_graph(), lazy])
    assert_same_graph(lazy, g)
    assert_same_graph(sm.load_graphs(path, [1])[0][0], g)


def test_lazy_read_detects_modified_file_and_load_graphs_closes_file(tmp_path):
    path = tmp_path / "g"
    sm.save_graphs(path, create_homogeneous_graph(100_000, 10))
    before = len(os.listdir("/proc/self/fd"))
    loaded = sm.load_graphs(path)[0][0]
    assert len(os.listdir("/proc/self/fd")) == before
    lazy = sm.open_graphs(path)[0]
    os.truncate(path, 9000)
    with pytest.raises(sm.DataError, match="has changed"):
        lazy.node_data()["x"]
    assert_same_graph(loaded, create_homogeneous_graph(100_000, 10))


def test_graph_file_parts_slices_and_batches_match_saved_graphs(tmp_path):
    graphs = [create_homogeneous_graph(3 + n % 7, n % 11, seed=n) for n in range(500)]
    sm.save_graphs(tmp_path / "g", graphs, {"y": np.arange(500), "classes": [1, 2]})
    full_file = sm.open_graphs(tmp_path / "g")
    parts = [pickle.loads(pickle.dumps(full_file.split((k, 7)))) for k in range(7)]
    for actual, expected in zip((g for part in parts for g in part), graphs, strict=True):
        assert_same_graph(actual, expected)
    assert np.concatenate([part.labels["y"] for part in parts]).tolist() == list(range(500))
    assert parts[3].labels["classes"].tolist() == [1, 2]
    assert full_file.sizes()[1].tolist() == [g.num_edges() for g in graphs]
    assert_same_graph(full_file[-1], full_file[490::9][1])
    with pytest.raises(IndexError):
        full_file[500]

    full_batch = full_file.batch(slice(None))
    joined = sm.batch_graphs(graphs)
    assert_same_graph(full_batch, joined)
    assert np.array_equal(full_batch.node_offsets(), joined.node_offsets())
    assert np.array_equal(full_batch.edge_offsets(), joined.edge_offsets())
    batch = pickle.loads(pickle.dumps(parts[1].batch([5, 0, 5, 6])))
    selected = [graphs[y] for y in batch.labels["y"]]
    assert batch.labels["y"].tolist() == [76, 71, 76, 77]
    assert batch.batch_num_edges().tolist() == [g.num_edges() for g in selected]
    edges = [
        np.add(g.edges(), offset) for g, offset in zip(selected, batch.node_offsets(), strict=False)
    ]
    assert np.array_equal(batch.edges(), np.hstack(edges))
    assert np.array_equal(batch.node_data()["x"], np.vstack([g.node_data()["x"] for g in selected]))
    assert_same_graph(batch, sm.batch_graphs(selected))
    del selected[1].node_data()["x"]
    with pytest.raises(sm.DataError, match="graph 1 of the batch"):
        sm.batch_graphs(selected)


def test_graph_constructor_copies_edges_and_validates_input():
    src = np.array([0, 1], np.int32)
    g = sm.Graph((src, src[::-1]))
    src[0] = g.edges()[0][1] = 9
    assert g.edges()[0].tolist() == [0, 1] and g.idtype == np.int32
    with pytest.raises(sm.DataError, match=r"edge 1 .* destination 5"):
        sm.Graph(([0, 1], [1, 5]), num_nodes=3)
    with pytest.raises(sm.DataError, match="source -1"):
        sm.Graph(([-1], [0]))
    with pytest.raises(sm.DataError, match="must have 2 rows"):
        g.node_data()["x"] = [1, 2, 3]
    g.node_data()["x"] = np.frombuffer(bytes(16))
    assert not g.node_data()["x"].flags.writeable


def test_reverse_relations_are_transposes_in_scipy():
    g = create_academic_graph()
    assert_same_graph(g.add_reverse(), g)
    matrix = g.to_scipy("writes", weight="w")
    assert matrix.sum() == g.edge_data("writes")["w"].sum()
    assert (g.to_scipy("rev_writes", weight="w") != matrix.T).nnz == 0
    assert (sm.Graph.from_scipy(matrix, WRITES).to_scipy(weight="weight") != matrix).nnz == 0
    symmetric = sm.add_reverse(create_homogeneous_graph()).to_scipy(weight="w")
    assert (symmetric != symmetric.T).nnz == 0


def test_load_graphs_empty_idx_list_returns_no_graphs(tmp_path):
    sm.save_graphs(tmp_path / "g", create_homogeneous_graph())
    assert sm.load_graphs(tmp_path / "g", []) == ([], {})


def test_to_scipy_parallel_boolean_weights_are_summed():
    g = sm.Graph(([0, 0], [1, 1]), edge_data={"w": [True, True]})
    assert g.to_scipy(weight="w")[0, 1] == 2
