"""Names read from files are never interpreted as paths, terminal escapes or CSV delimiters."""

import csv

import h5py
import numpy as np
import pytest

import shardmill as sm
from particles.factories import make_particles, make_positions, write_snapshot

NAMES = ["../../up", "/root", "\x1b]0;title\x07\x1b[2J", "\x9b2J", 'a,"b"\tc', "="]


def is_printable(text):
    return text.replace("\n", "").replace("\t", "").isprintable()


@pytest.mark.parametrize("name", NAMES)
def test_special_characters_in_graph_names_are_escaped(name, run_command, tmp_path):
    etype = (name, name, name)
    output_directory = tmp_path / "a/b/lists"
    graph = sm.Graph({etype: ([0, 1], [1, 0])}, edge_data={etype: {name: [0.5, 2.0]}})
    graph.node_data()[name] = [1, 2]
    sm.save_graphs(tmp_path / "g.dgl", [graph], {name: np.ones(1)})
    for arguments in [
        ["info", "g.dgl"],
        ["convert", "g.dgl", output_directory, "--to", "csv"],
        ["convert", output_directory, "again.dgl"],
    ]:
        result = run_command(*arguments, cwd=tmp_path)
        assert is_printable(result.stdout + result.stderr)
    assert is_printable(repr(graph) + repr(graph.node_data()))
    written_directories = {path.parent for path in tmp_path.rglob("*") if path.is_file()}
    assert written_directories == {tmp_path, output_directory}
    reloaded = sm.load_graphs(tmp_path / "again.dgl")[0][0]
    assert reloaded.canonical_etypes == [etype] and reloaded.edge_data()[name].tolist() == [
        0.5,
        2.0,
    ]


def test_special_characters_in_column_names_are_escaped(run_command, tmp_path):
    sm.write_rows(path := tmp_path / "a.csv", np.eye(len(NAMES)), names=NAMES)
    with path.open(encoding="utf-8") as file:
        assert next(csv.reader(file)) == NAMES
    assert list(sm.read_rows(path).names) == NAMES
    assert is_printable(run_command("info", path).stdout + repr(sm.open_rows(path)))
    with path.open("a") as file:
        file.write("1,1,\x1b[2J,1,1,1\n")
    assert is_printable(run_command("convert", path, tmp_path / "a.txt", status=1).stderr)


def test_special_characters_in_dataset_and_file_names_are_escaped(run_command, tmp_path):
    path = write_snapshot(tmp_path / "\x1b[2J", {1: make_particles(make_positions(50))})
    with h5py.File(path, "r+") as file:
        file["PartType1"][NAMES[2]] = np.zeros(50)
    assert is_printable(run_command("info", path).stdout + repr(sm.open_snapshot(path)))
    assert is_printable(run_command("info", tmp_path / "\x1bc.csv", status=1).stderr)
