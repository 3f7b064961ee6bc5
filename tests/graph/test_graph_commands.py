import gzip
import json

import numpy as np
import pytest

import shardmill as sm
from graph.graph_checks import WRITES, assert_same_graph, create_academic_graph


def test_info_graph_file_reports_types_features_and_labels(run_command, tmp_path, test_data):
    sm.save_graphs(tmp_path / "g", [create_academic_graph()] * 2, {"y": [1, 2]})
    info = json.loads(run_command("info", tmp_path / "g", "--json").stdout)
    assert (info["kind"], info["graphs"], info["nodes"], info["edges"]) == ("graphs", 2, 140, 1600)
    assert info["labels"] == [{"name": "y", "dtype": "int64", "shape": [2]}]
    assert [info["features"][0][key] for key in ("type", "name", "row_shape")] == [
        "paper",
        "x",
        [3],
    ]
    assert "bfloat16" in run_command("info", test_data / "graph" / "tensors.bin").stdout


def test_walk_command_output_matches_walk_stream(run_command, tmp_path):
    g = create_academic_graph(np.int32)
    sm.save_graphs(tmp_path / "g", g)
    options = ["--metapath", "author,paper,author", "--length", 9, "--walks-per-node", 700]
    walk_arguments = ["walk", tmp_path / "g", *options, "--seed", 4, "-o"]
    stream = sm.WalkStream(
        g, metapath=["writes", "rev_writes"], length=9, walks_per_node=700, seed=4
    )
    for part_index in range(2):
        run_command(*walk_arguments, tmp_path / f"{part_index}.npy", "--part", f"{part_index}/2")
    written = np.vstack([np.load(tmp_path / f"{part_index}.npy") for part_index in range(2)])
    assert np.array_equal(written, np.vstack(list(stream.batches())))
    run_command(*walk_arguments, tmp_path / "w.txt.gz")
    with gzip.open(tmp_path / "w.txt.gz", "rt") as lines:
        assert [line.split() for line in lines] == list(stream)
    assert (
        "metapath is required"
        in run_command(*walk_arguments[:2], "--length", 2, "-o", "-", status=2).stderr
    )


def test_convert_string_ids_round_trip(run_command, tmp_path):
    text = 'source,target,weight\n"Ann Lee",007,0.1\n007,"é,""x""",2.5\nNA,7,1e-30\n7,NA,3.5\n'
    (tmp_path / "e.csv").write_text(text)
    run_command("convert", tmp_path / "e.csv", tmp_path / "g.bin", "--to", "dgl")
    assert run_command("convert", tmp_path / "g.bin", "-").stdout == text
    walks = run_command("walk", tmp_path / "g.bin", "--length", 2, "-o", "-").stdout
    assert walks.splitlines()[0] == 'Ann%20Lee 007 é,"x"'
    stream = sm.WalkStream(sm.open_graphs(tmp_path / "g.bin")[0], length=2)
    assert next(iter(stream)) == ["Ann Lee", "007", 'é,"x"']


@pytest.mark.parametrize("text", ["0,1\n1,2\n", "0.5,1.5,2\n1.5,2.5,3\n"])
def test_convert_narrow_table_to_bin_requires_format_for_any_values(text, run_command, tmp_path):
    source = tmp_path / "e.csv"
    target = tmp_path / "out.bin"
    source.write_text(text)
    stderr = run_command("convert", source, target, status=2).stderr
    assert "--to dgl" in stderr and "--to binary" in stderr and not target.exists()
    run_command("convert", source, target, "--to", "binary")
    assert np.array_equal(sm.read_matrix(target), np.loadtxt(source, delimiter=","))
    run_command("convert", source, tmp_path / "graph.bin", "--reverse")
    assert sm.open_graphs(tmp_path / "graph.bin")[0].num_edges() == 4


def test_convert_sparse_integer_ids_renumbers_and_keeps_original_ids(run_command, tmp_path):
    (tmp_path / "e.txt").write_text("# Directed graph\n5000000000\t3\n")
    run_command("convert", tmp_path / "e.txt", tmp_path / "g.dgl", "--reverse")
    assert sm.open_graphs(tmp_path / "g.dgl")[0].num_nodes() == 2
    run_command("walk", tmp_path / "g.dgl", "--length", 1, "-o", tmp_path / "w.npy")
    assert np.load(tmp_path / "w.npy").tolist() == [[5000000000, 3], [3, 5000000000]]


def test_convert_relations_round_trip_through_directory(run_command, tmp_path):
    g = create_academic_graph()
    sm.save_graphs(tmp_path / "g.dgl", g)
    process = run_command("convert", tmp_path / "g.dgl", tmp_path / "lists", "--to", "tsv")
    assert 'omit the features ["x"]' in process.stderr
    run_command("convert", tmp_path / "lists", tmp_path / "all.dgl")
    files = sorted((tmp_path / "lists").iterdir())
    extra_flags = [
        "--relation",
        ":".join(WRITES),
        "--edges",
        f"paper:cites:paper={files[1]}",
        "--reverse",
    ]
    run_command("convert", files[0], tmp_path / "two.dgl", *extra_flags)
    actual = sm.open_graphs(tmp_path / "all.dgl")[0]
    assert_same_graph(sm.open_graphs(tmp_path / "two.dgl")[0], actual)
    for etype in g.canonical_etypes:
        assert np.array_equal(actual.edges(etype), g.edges(etype))
        assert np.array_equal(actual.edge_data(etype)["w"], g.edge_data(etype)["w"])


@pytest.mark.parametrize(
    "text",
    [
        "a,b\nb,c\n",
        "src\tdst\r\na\tb\r\nb\tc",
        "\ufeff,target,source\n0,b,a\n1,c,b\n",
        "a b\n\nb c\n",
        "a,b,\nb,c,\n",
        "source,,target\na,,b\nb,,c\n",
    ],
)
def test_convert_common_edge_list_dialects_give_same_graph(text, run_command, tmp_path):
    (tmp_path / "e.txt").write_text(text, newline="")
    run_command("convert", tmp_path / "e.txt", tmp_path / "g.dgl")
    assert run_command("convert", tmp_path / "g.dgl", "-").stdout == "source,target\na,b\nb,c\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,1\n1,2\n2\n3,4\n", "e.csv:3: expected 2 fields"),
        ("0,1\n1,2\n,2\n", "e.csv:3: expected a source id"),
        ("0,1,1\n1,2,1\n2,3,1\n2,3,x\n4,5,1\n", "e.csv:4: expected a float64"),
        ("a,b\nc,d\n", "--no-header"),
        ("a,b\n", "--no-header"),
        ("source,target\n0,1\nsource,target\n1,2\n", "e.csv:3: this line repeats the header"),
        ("0,1\n1,2\n2,NA\n", 'e.csv:3: "NA" in a numeric column'),
        ("0,1\n1,2\n2,3\n#3,4\n3,4\n4,5\n", 'e.csv:4: "#3" in a numeric column'),
        pytest.param("0,1,\n" * 10**6 + "1,2,3\n", "e.csv:1000001: column 2", id="late value"),
    ],
)
def test_convert_malformed_edge_list_reports_line_number(text, message, run_command, tmp_path):
    (tmp_path / "e.csv").write_text(text)
    assert (
        message in run_command("convert", tmp_path / "e.csv", tmp_path / "g.dgl", status=1).stderr
    )
    assert not (tmp_path / "g.dgl").exists()


@pytest.mark.parametrize(
    ("rows", "flags", "node_count", "expected_rows"),
    [
        ("0,1.0\n1,5.0\n", [], 6, "0,1\n1,5\n"),
        ("0.000e+00,1.200e+01\n", [], 13, "0,12\n"),
        ("1.0,1.10\n1.1,1\n", [], 4, None),
        ("1e3,1000\n", [], 2, None),
        ("0,1\n1,NA\n", ["--renumber"], 3, None),
        ("source,target\n", ["--header"], 2, None),
    ],
)
def test_convert_ids_are_node_indices_only_if_all_are_integers(
    rows, flags, node_count, expected_rows, run_command, tmp_path
):
    (tmp_path / "e.csv").write_text("source,target\n" + rows)
    run_command("convert", tmp_path / "e.csv", tmp_path / "g.dgl", *flags)
    assert sm.open_graphs(tmp_path / "g.dgl")[0].num_nodes() == node_count
    assert run_command("convert", tmp_path / "g.dgl", "-").stdout == "source,target\n" + (
        expected_rows or rows
    )


@pytest.mark.parametrize("node_count", [3, 5, 2**60])
def test_convert_to_edge_list_reports_omitted_data(node_count, run_command, tmp_path):
    sm.save_graphs(tmp_path / "g.dgl", sm.Graph(([0, 1], [1, 2]), num_nodes=node_count), {"y": [1]})
    stderr = run_command("convert", tmp_path / "g.dgl", "-").stderr
    assert 'the labels ["y"]' in stderr
    assert (f"without edges: {node_count - 3} of {node_count}" in stderr) == (node_count > 3)
