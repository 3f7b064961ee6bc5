"""DeepWalk on Cora and metapath2vec on ACM: Shardmill walks, gensim, then logistic regression.

    python examples/embed_graphs.py DIRECTORY [--seed S]

DIRECTORY has cora/{edges,labels}.tsv.gz and acm/paper_{author,subject,label}.tsv.gz, each with two
integer columns. Cora is by McCallum et al. and Sen et al., in the split of Yang et al. (2016),
where DeepWalk's published accuracy is 0.672. ACM was labeled by Wang et al. (2019); this is
OpenHINE's subset.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from gensim.models import Word2Vec
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

import shardmill as sm


def read_columns(path: Path) -> np.ndarray:
    return np.loadtxt(path, dtype=np.int64).T


def train_embeddings(walks: sm.WalkStream, tokens: list[str]) -> np.ndarray:
    model = Word2Vec(
        walks, vector_size=64, window=5, sg=1, min_count=0, epochs=2, workers=1, seed=walks.seed
    )
    return model.wv[tokens]


def compute_accuracy(x: np.ndarray, y: np.ndarray, train: np.ndarray, test: np.ndarray) -> float:
    return LogisticRegression(max_iter=1000).fit(x[train], y[train]).score(x[test], y[test])


def evaluate_cora(directory: Path, seed: int) -> float:
    g = sm.Graph(read_columns(directory / "edges.tsv.gz")).add_reverse()
    papers, classes = read_columns(directory / "labels.tsv.gz")
    walks = sm.WalkStream(g, length=40, walks_per_node=10, shuffle=True, seed=seed)
    vectors = train_embeddings(walks, [str(paper) for paper in papers])
    return compute_accuracy(vectors, classes, papers < 140, papers >= 1708)


def evaluate_acm(directory: Path, seed: int) -> float:
    ntypes = ("author", "subject")
    g = sm.Graph(
        {
            ("paper", f"has_{ntype}", ntype): read_columns(directory / f"paper_{ntype}.tsv.gz")
            for ntype in ntypes
        }
    )
    papers, classes = read_columns(directory / "paper_label.tsv.gz")
    metapath = ["paper", "author", "paper", "subject", "paper"]
    walks = sm.WalkStream(
        g.add_reverse(), metapath=metapath, length=20, walks_per_node=10, shuffle=True, seed=seed
    )
    vectors = train_embeddings(walks, [f"paper:{paper}" for paper in papers])
    rows = np.arange(len(papers))
    splits = (train_test_split(rows, test_size=0.2, random_state=state) for state in range(10))
    return float(np.mean([compute_accuracy(vectors, classes, *split) for split in splits]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    scores = {
        "cora": evaluate_cora(options.directory / "cora", options.seed),
        "acm": evaluate_acm(options.directory / "acm", options.seed),
    }
    print(json.dumps(scores))
