"""Matrices in edge-case layouts and formats, compared with NumPy, SciPy and scikit-learn."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse as sp
from sklearn import preprocessing

import shardmill as sm

from .harness import DATA_DIRECTORY, Case, CaseFilter, get_or_create_input, make_directory_cleaner
from .sweeps import generate_sparse_matrix


def generate_dense(row_count: int = 400_000, column_count: int = 64) -> np.ndarray:
    return np.random.default_rng(0).random((row_count, column_count))


def generate_sparse(row_count: int = 200_000) -> Any:
    return generate_sparse_matrix("float64", row_count, 20_000)


def assert_matrices_close(actual: Any, expected: Any) -> None:
    tolerance = 1e-2 if expected.dtype == np.float16 else 1e-8
    assert (
        actual.shape == expected.shape
        and abs(actual - expected).max() <= tolerance * abs(actual).max()
    )


LAYOUTS: dict[str, Callable[[], np.ndarray]] = {
    "Fortran order": lambda: np.asfortranarray(generate_dense()),
    "every other row": lambda: generate_dense(800_000)[::2],
    "every other column": lambda: generate_dense(column_count=128)[:, ::2],
    "all columns but one": lambda: generate_dense(column_count=65)[:, 1:],
    "int32": lambda: (generate_dense() * 99 + 1).astype(np.int32),
    "uint8": lambda: (generate_dense() * 99 + 1).astype(np.uint8),
    "float16": lambda: generate_dense().astype(np.float16),
    "2 columns": lambda: generate_dense(10_000_000, 2),
    "1 row": lambda: generate_dense(1, 20_000_000),
}
#: Maps each case name to (input factory, Shardmill call, peer name, peer call).
JOBS: dict[str, tuple[Callable[[], Any], Callable[[Any], Any], str, Callable[[Any], Any]]] = {
    **{
        f"/ row sums, {layout}": (
            generate,
            lambda X: sm.sweep(X, "/", "sum"),
            "NumPy",
            lambda X: X / X.sum(1, keepdims=True),
        )
        for layout, generate in LAYOUTS.items()
    },
    "standardize": (generate_dense, sm.standardize, "NumPy", lambda X: (X - X.mean(0)) / X.std(0)),
    "- the mean of all": (
        generate_dense,
        lambda X: sm.sweep(X, "-", "mean", axis=None),
        "NumPy",
        lambda X: X - X.mean(),
    ),
    "** row maxima": (
        generate_dense,
        lambda X: sm.sweep(X, "**", "max"),
        "NumPy",
        lambda X: X ** X.max(1, keepdims=True),
    ),
    "% row means": (
        generate_dense,
        lambda X: sm.sweep(X, "%", "mean"),
        "NumPy",
        lambda X: X % X.mean(1, keepdims=True),
    ),
    **{
        f"{aggregate} of {axis_name}": (
            generate_dense,
            partial(sm.aggregate, aggregate=aggregate, axis=axis),
            "NumPy",
            partial(getattr(np, aggregate), axis=axis),
        )
        for aggregate in ("sum", "max", "argmax", "var")
        for axis_name, axis in [("rows", 1), ("columns", 0), ("all", None)]
    },
    **{
        f"L2, {format.upper()}": (
            lambda format=format: generate_sparse().asformat(format),
            sm.normalize,
            "scikit-learn",
            preprocessing.normalize,
        )
        for format in ("csc", "coo")
    },
}


def read_matrix_market(path: Path) -> Any:
    matrix = scipy.io.mmread(path)
    return matrix.tocsr() if sp.issparse(matrix) else matrix


def read_npz(path: Path) -> Any:
    return sp.load_npz(path).tocsr()


def read_npy(path: Path) -> Any:
    return np.ascontiguousarray(np.load(path), np.float64)


save_npz = partial(sp.save_npz, compressed=False)
#: Maps each file name to (matrix factory, peer writer, peer reader).
FILES: dict[str, tuple[Callable[[], Any], Callable[[Path, Any], Any], Callable[[Path], Any]]] = {
    "column-major.mtx": (
        lambda: generate_sparse(100_000).tocsc(),
        scipy.io.mmwrite,
        read_matrix_market,
    ),
    "dense.mtx": (partial(generate_dense, 100_000), scipy.io.mmwrite, read_matrix_market),
    "small.mtx": (partial(generate_sparse, 4), scipy.io.mmwrite, read_matrix_market),
    "CSC.npz": (lambda: generate_sparse().tocsc(), save_npz, read_npz),
    "COO.npz": (lambda: generate_sparse().tocoo(), save_npz, read_npz),
    "uncompressed.npz": (generate_sparse, save_npz, read_npz),
    "small.npz": (partial(generate_sparse, 4), save_npz, read_npz),
    "Fortran.npy": (LAYOUTS["Fortran order"], np.save, read_npy),
    "int32.npy": (LAYOUTS["int32"], np.save, read_npy),
    "small.npy": (partial(generate_dense, 4), np.save, read_npy),
}


def create_write_case(name: str, X: Any, suffix: str, save: Callable[[Path, Any], Any]) -> Case:
    target = DATA_DIRECTORY / "written" / f"shardmill.{suffix}"
    peer_target = target.with_stem("peer")

    def assert_same_content(*_: Any) -> None:
        sm.write_matrix(target, X)
        assert_matrices_close(sm.read_matrix(target), sm.read_matrix(peer_target))

    peers = {get_peer_name(suffix): partial(save, peer_target, X)}
    write = partial(sm.write_matrix, target, X)
    return Case(
        name, write, peers, assert_same_content, prepare=make_directory_cleaner(target.parent)
    )


def get_peer_name(name: str) -> str:
    return "NumPy" if name.endswith("npy") else "SciPy"


def generate_cases(is_selected: CaseFilter) -> Iterator[Case]:
    for name, (generate, run_shardmill, peer, run_peer) in JOBS.items():
        if is_selected(name):
            X = generate()
            yield Case(
                name, partial(run_shardmill, X), {peer: partial(run_peer, X)}, assert_matrices_close
            )
    for file_name, (generate, save, load) in FILES.items():
        if is_selected(name := f"read {file_name}"):
            path = get_or_create_input(
                f"edge-case {file_name}",
                lambda path: save(path, generate()),  # noqa: B023
            )
            peers = {get_peer_name(file_name): partial(load, path)}
            call_count = 100 if "small" in file_name else 1
            yield Case(
                name,
                partial(sm.read_matrix, path),
                peers,
                assert_matrices_close,
                call_count=call_count,
            )
    for suffix, generate, save in [
        ("npy", generate_dense, np.save),
        ("npz", generate_sparse, save_npz),
        ("mtx", partial(generate_sparse, 100_000), scipy.io.mmwrite),
    ]:
        if is_selected(name := f"write .{suffix}"):
            yield create_write_case(name, generate(), suffix, save)
