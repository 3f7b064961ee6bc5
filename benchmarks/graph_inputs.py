"""Seeded graphs for the graph suites. This module is not a suite."""

from pathlib import Path

import numpy as np

import shardmill as sm

from .harness import get_or_create_input

METAPATH = ["writes", "in", "rev_in", "rev_writes"]


def sample_power_law_ids(rng: np.random.Generator, node_count: int, edge_count: int) -> np.ndarray:
    """Returns endpoints whose degrees follow a power law, with the hubs at random ids."""
    return rng.permutation(node_count)[(node_count * rng.random(edge_count) ** 2).astype(np.int64)]


def generate_academic_graph() -> Path:
    """5M authors, papers and venues, and 26M directed edges with weights."""

    def write_file(path: Path) -> None:
        rng = np.random.default_rng(0)
        author_count = 2_000_000
        paper_count = 3_000_000
        venue_count = 4_000
        # Every author and paper has an edge, so that no walk ends early.
        author_ids = rng.permutation(
            np.r_[np.arange(author_count), sample_power_law_ids(rng, author_count, 8_000_000)]
        )
        paper_ids = np.r_[np.arange(paper_count), rng.integers(paper_count, size=7_000_000)]
        g = sm.Graph(
            {
                ("author", "writes", "paper"): (author_ids, paper_ids),
                ("paper", "in", "venue"): (
                    np.arange(paper_count),
                    sample_power_law_ids(rng, venue_count, paper_count),
                ),
            }
        )
        for etype in g.etypes:
            g.edge_data(etype)["w"] = rng.random(g.num_edges(etype), np.float32) + 0.01
        sm.save_graphs(path, g.add_reverse())

    return get_or_create_input("academic.dgl", write_file)


def generate_social_graph(node_count: int, edge_count: int, feature_count: int = 0) -> Path:
    """One node type, with `edge_count` edges in each direction and no dead end."""

    def write_file(path: Path) -> None:
        rng = np.random.default_rng(1)
        src = np.r_[
            np.arange(node_count), sample_power_law_ids(rng, node_count, edge_count - node_count)
        ]
        g = sm.Graph(
            (src, sample_power_law_ids(rng, node_count, edge_count)), num_nodes=node_count
        ).add_reverse()
        if feature_count:
            g.node_data()["x"] = rng.random((node_count, feature_count), np.float32)
        sm.save_graphs(path, g)

    return get_or_create_input(f"social-{node_count}-{edge_count}-{feature_count}.dgl", write_file)


def generate_molecule_graphs(graph_count: int = 30_000) -> Path:
    """Graphs of about 26 atoms and 55 bonds, with the features of OGB's molecules."""

    def create_molecule(rng: np.random.Generator) -> sm.Graph:
        atom_count = int(rng.integers(12, 41))
        bond_count = 2 * atom_count + 3
        return sm.Graph(
            rng.integers(atom_count, size=(2, bond_count)),
            num_nodes=atom_count,
            node_data={"x": rng.random((atom_count, 9), np.float32)},
            edge_data={"e": rng.random((bond_count, 3), np.float32)},
        )

    def write_file(path: Path) -> None:
        rng = np.random.default_rng(2)
        sm.save_graphs(
            path, (create_molecule(rng) for _ in range(graph_count)), {"y": rng.random(graph_count)}
        )

    return get_or_create_input(f"molecules-{graph_count}.dgl", write_file)
