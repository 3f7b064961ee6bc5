"""Sweeps in memory, compared with NumPy, numexpr, scikit-learn, SciPy and a memory copy."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numexpr
import numpy as np
import scipy.sparse as sp
import scipy.special
from sklearn import preprocessing
from sklearn.utils import extmath, sparsefuncs

import shardmill as sm

from .harness import Case, CaseFilter

SHAPES = {"500k x 100": (500_000, 100), "5M x 8": (5_000_000, 8), "2k x 50k": (2_000, 50_000)}
Job = tuple[Callable[[Any], Any], dict[str, Callable[[Any], Any]]]


def _create_two_pass_peers(
    formula: str, aggregate: Callable[[Any], Any]
) -> dict[str, Callable[[Any], Any]]:
    operation = {"X / a": np.divide, "X - a": np.subtract}[formula]
    return {
        "NumPy": lambda X: operation(X, aggregate(X)),
        "numexpr": lambda X: numexpr.evaluate(formula, {"X": X, "a": aggregate(X)}),
    }


def _numexpr_softmax(X: Any) -> Any:
    Y = numexpr.evaluate("exp(X - a)", {"X": X, "a": X.max(1, keepdims=True)})
    return numexpr.evaluate("Y / a", {"Y": Y, "a": Y.sum(1, keepdims=True)}, out=Y)


def _scale_by_sums(X: Any, axis: int) -> Any:
    scale = sparsefuncs.inplace_row_scale if axis else sparsefuncs.inplace_column_scale
    Y = X.copy()
    scale(Y, 1 / X.sum(axis))
    return Y


DENSE_JOBS: dict[str, Job] = {
    "/ row sums": (
        lambda X: sm.sweep(X, "/", "sum"),
        _create_two_pass_peers("X / a", lambda X: X.sum(1, keepdims=True))
        | {"scikit-learn": lambda X: preprocessing.normalize(X, "l1")},
    ),
    "- row means": (
        lambda X: sm.sweep(X, "-", "mean"),
        _create_two_pass_peers("X - a", lambda X: X.mean(1, keepdims=True)),
    ),
    "/ column sums": (
        lambda X: sm.sweep(X, "/", "sum", axis=0),
        _create_two_pass_peers("X / a", lambda X: X.sum(0)),
    ),
    "L2": (
        sm.normalize,
        _create_two_pass_peers("X / a", lambda X: np.sqrt(np.einsum("ij,ij->i", X, X))[:, None])
        | {"scikit-learn": preprocessing.normalize},
    ),
    "softmax": (
        sm.softmax,
        {
            "SciPy": lambda X: scipy.special.softmax(X, 1),
            "numexpr": _numexpr_softmax,
            "scikit-learn": extmath.softmax,
        },
    ),
}

SPARSE_JOBS: dict[str, Job] = {
    "/ row sums": (
        DENSE_JOBS["/ row sums"][0],
        {
            "scikit-learn": lambda X: preprocessing.normalize(X, "l1"),
            "SciPy": partial(_scale_by_sums, axis=1),
        },
    ),
    "/ column sums": (DENSE_JOBS["/ column sums"][0], {"SciPy": partial(_scale_by_sums, axis=0)}),
    "L2": (sm.normalize, {"scikit-learn": preprocessing.normalize}),
}


def copy_in_parallel(X: Any) -> Any:
    """Copies into new memory on as many threads as Shardmill uses."""
    if sp.issparse(X):
        return [copy_in_parallel(array) for array in (X.data, X.indices, X.indptr)]
    Y = np.empty_like(X)
    thread_count = sm.num_threads()
    with ThreadPoolExecutor(thread_count) as pool:
        list(pool.map(np.copyto, np.array_split(Y, thread_count), np.array_split(X, thread_count)))
    return Y


def generate_sparse_matrix(
    dtype: str, row_count: int = 1_000_000, column_count: int = 100_000
) -> Any:
    """Returns a CSR matrix with 25 to 75 entries per row, 50 on average, in random columns."""
    rng = np.random.default_rng(0)
    row_lengths = rng.integers(25, 76, row_count)
    indptr = np.concatenate([[0], row_lengths.cumsum()]).astype(np.int32)
    step = np.repeat((column_count // row_lengths).astype(np.int32), row_lengths)
    index_in_row = np.arange(indptr[-1], dtype=np.int32) - np.repeat(indptr[:-1], row_lengths)
    indices = index_in_row * step + rng.integers(0, step, dtype=np.int32)
    return sp.csr_array(
        (rng.random(len(indices), dtype), indices, indptr), (row_count, column_count)
    )


def _assert_results_close(actual: Any, expected: Any) -> None:
    # The peers' uncompensated float32 sums over millions of rows need a loose tolerance.
    tolerance = 1e-2 if actual.dtype == np.float32 else 1e-9
    actual, expected = ((Y.data if sp.issparse(Y) else Y).ravel()[::97] for Y in (actual, expected))
    np.testing.assert_allclose(actual, expected, tolerance, tolerance * abs(actual).mean())


def _create_case(name: str, X: Any, job: Job, **options: Any) -> Case:
    peers = {peer: partial(call, X) for peer, call in job[1].items()}
    size = X.data.nbytes + X.indices.nbytes if sp.issparse(X) else X.nbytes
    return Case(
        name, partial(job[0], X), peers, _assert_results_close, (size / 1e9, "GB"), **options
    )


def generate_cases(is_selected: CaseFilter) -> Iterator[Case]:
    numexpr.set_num_threads(sm.num_threads())
    for shape in [*SHAPES, "sparse 50M"]:
        for dtype in ("float32", "float64"):
            jobs = DENSE_JOBS if shape in SHAPES else SPARSE_JOBS
            jobs_by_name = {f"{shape} {dtype} {name}": job for name, job in jobs.items()}
            if not any(map(is_selected, jobs_by_name)):
                continue
            rng = np.random.default_rng(0)
            X = (
                rng.random(SHAPES[shape], dtype)
                if shape in SHAPES
                else generate_sparse_matrix(dtype)
            )
            for name in filter(is_selected, jobs_by_name):
                yield _create_case(
                    name,
                    X,
                    jobs_by_name[name],
                    group="Sweeps",
                    lower_bounds={"copy": partial(copy_in_parallel, X)},
                )
    X = np.random.default_rng(0).random((100, 10))
    for name, (run_shardmill, peers) in DENSE_JOBS.items():
        if is_selected(f"100 x 10 {name}"):
            low_overhead_peers = {peer: peers[peer] for peer in ("NumPy", "SciPy") if peer in peers}
            yield _create_case(
                f"100 x 10 {name}", X, (run_shardmill, low_overhead_peers), call_count=2000
            )
