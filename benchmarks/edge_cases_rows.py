"""Rows in edge-case shapes, compared with the fastest peer that reads or writes each."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars
import pyarrow.csv
from numpy.testing import assert_allclose, assert_array_equal

import shardmill as sm

from .harness import DATA_DIRECTORY, Case, CaseFilter, get_or_create_input, make_directory_cleaner
from .rows import (
    LineGenerator,
    assert_rows_close,
    format_entries,
    generate_higgs_line,
    get_size_in_megabytes,
    get_text_file,
    load_dmatrix,
    make_csv_line_generator,
)

FILE_BYTES = 64 << 20
CATEGORIES = np.array(
    [f"{color}-{index}" for color in ("red", "green", "blue") for index in range(300)]
)


def generate_categorical_line(rng: np.random.Generator, _: int) -> str:
    return ",".join(
        [
            *CATEGORIES[rng.integers(len(CATEGORIES), size=4)],
            make_csv_line_generator("%.4g", 4)(rng, 0),
        ]
    )


def generate_half_empty_line(rng: np.random.Generator, _: int) -> str:
    return "1," + ",".join(f"{x:.3f}" if x > 0.5 else "" for x in rng.random(40).tolist())


def generate_long_libsvm_line(rng: np.random.Generator, _: int) -> str:
    return "1 " + format_entries(np.arange(0, 10**6, 5), rng.random(200_000), "%.5g")


LIBSVM_SHAPES: dict[str, LineGenerator] = {
    "1 entry per row": lambda rng, _: f"{rng.integers(2)} {rng.integers(99)}:1",
    "200k entries per row": generate_long_libsvm_line,
    "unsorted": lambda rng, _: "0 " + format_entries(rng.permutation(60), rng.random(60), "%.4g"),
    "CRLF and comments": lambda rng, row: generate_higgs_line(rng, row) + " # a remark\r",
}
#: Maps each shape name to (line generator, column count, dtype to read).
CSV_SHAPES: dict[str, tuple[LineGenerator, int, str]] = {
    "1 column": (make_csv_line_generator("%.6g", 1), 1, "float32"),
    "20k columns": (make_csv_line_generator("%.6g", 20_000), 20_000, "float32"),
    "float64": (make_csv_line_generator("%.17g"), 29, "float64"),
    "one-digit fields": (
        lambda rng, _: ",".join(map(str, rng.integers(9, size=99))),
        99,
        "float32",
    ),
    "half empty": (generate_half_empty_line, 41, "float32"),
    "all quoted": (make_csv_line_generator('"%.6g"'), 29, "float32"),
}


def read_with_polars(paths: Any, column_count: int, dtype: str, categorical_count: int = 0) -> Any:
    numeric_type = polars.Float32 if dtype == "float32" else polars.Float64
    schema = {
        f"c{index}": polars.Categorical if index < categorical_count else numeric_type
        for index in range(column_count)
    }
    return polars.scan_csv(paths, has_header=False, schema=schema).collect()


def assert_tables_close(actual: sm.Rows, expected: Any, first_column: int = 0) -> None:
    assert_allclose(actual.X[:, first_column:], np.asarray(expected[:, first_column:]), rtol=1e-6)


def assert_counts_equal(actual: sm.Rows, expected: Any) -> None:
    assert (len(actual), actual.X.nnz) == (expected.num_row(), expected.num_nonmissing())


def get_directory_of_copies(name: str, source: Path, file_count: int) -> Path:
    def write(directory: Path) -> None:
        directory.mkdir(exist_ok=True)
        for file_index in range(file_count):
            (directory / f"{file_index:04}{source.suffix}").write_bytes(source.read_bytes())

    return get_or_create_input(name, write)


def generate_read_cases(is_selected: CaseFilter) -> Iterator[Case]:
    for shape, generate_line in LIBSVM_SHAPES.items():
        if is_selected(name := f"LibSVM, {shape}"):
            path = get_text_file(f"edge-case {shape}.libsvm", generate_line, FILE_BYTES)
            peers = {"XGBoost": partial(load_dmatrix, path)}
            yield Case(
                name,
                partial(sm.read_rows, path),
                peers,
                assert_counts_equal,
                get_size_in_megabytes(path),
            )
    if is_selected(name := "LibSVM, float64 in 64 parts"):
        path = get_text_file("HIGGS.libsvm", generate_higgs_line)

        def read_in_parts() -> int:
            source = sm.open_rows(path, dtype="float64")
            return sum(len(sm.read_rows(source, part=(part_index, 64))) for part_index in range(64))

        peers = {"XGBoost": lambda: load_dmatrix(path).num_row()}
        yield Case(name, read_in_parts, peers, assert_array_equal, get_size_in_megabytes(path))
    for shape, (generate_line, column_count, dtype) in CSV_SHAPES.items():
        if is_selected(name := f"CSV, {shape}"):
            path = get_text_file(f"edge-case {shape}.csv", generate_line, FILE_BYTES)
            run_shardmill = partial(sm.read_rows, path, dtype=dtype, header=False)
            peers = {"polars": partial(read_with_polars, path, column_count, dtype)}
            yield Case(name, run_shardmill, peers, assert_tables_close, get_size_in_megabytes(path))
    if is_selected(name := "CSV, 4 of 8 columns categorical"):
        path = get_text_file("edge-case categorical.csv", generate_categorical_line, FILE_BYTES)
        run_shardmill = partial(sm.read_rows, path, categorical_columns=range(4))
        peers = {"polars": partial(read_with_polars, path, 8, "float32", categorical_count=4)}
        yield Case(
            name,
            run_shardmill,
            peers,
            partial(assert_tables_close, first_column=4),
            get_size_in_megabytes(path),
        )
    if is_selected(name := "CSV, 2 of 29 columns"):
        path = get_text_file("6g.csv", make_csv_line_generator("%.6g"))
        run_shardmill = partial(sm.read_rows, path, use_columns=[3, 20])
        schema = {f"c{index}": polars.Float32 for index in range(29)}
        plan = polars.scan_csv(path, has_header=False, schema=schema).select("c3", "c20")
        yield Case(
            name,
            run_shardmill,
            {"polars": plan.collect},
            assert_tables_close,
            get_size_in_megabytes(path),
        )
    if is_selected(name := "CSV, 2,000 files of 10 KB"):
        directory = get_directory_of_copies(
            "small-csv", get_text_file("small.csv", make_csv_line_generator("%.6g"), 10_000), 2000
        )
        peers = {"polars": partial(read_with_polars, directory / "*.csv", 29, "float32")}
        yield Case(
            name, partial(sm.read_rows, directory), peers, assert_tables_close, (2, "k files")
        )
    if is_selected(name := "LibSVM, 2,000 files of 10 KB"):
        directory = get_directory_of_copies(
            "small-libsvm", get_text_file("small.libsvm", generate_higgs_line, 10_000), 2000
        )
        peers = {"XGBoost": partial(load_dmatrix, directory)}
        yield Case(name, partial(sm.read_rows, directory), peers, assert_rows_close, (2, "k files"))


def generate_write_cases(is_selected: CaseFilter) -> Iterator[Case]:
    for name, shape, dtype, call_count in [
        ("write CSV, float32", (300_000, 30), "float32", 1),
        ("write CSV, float64", (300_000, 30), "float64", 1),
        ("write CSV, 20 x 10", (20, 10), "float32", 200),
    ]:
        if is_selected(name):
            yield create_write_case(
                name, np.random.default_rng(0).standard_normal(shape, dtype), call_count
            )


def create_write_case(name: str, X: np.ndarray, call_count: int) -> Case:
    directory = DATA_DIRECTORY / "written"
    frame = polars.from_numpy(X)
    table = frame.to_arrow()
    write_options = pyarrow.csv.WriteOptions(include_header=False)
    file_indices = iter(range(10**9))

    def bind_new_path(write: Callable[[Path], Any]) -> Callable[[], Any]:
        return lambda: write(directory / f"{next(file_indices)}.csv")

    def assert_round_trip(*_: Any) -> None:
        run_shardmill()
        for path in directory.iterdir():
            assert_array_equal(sm.read_rows(path, dtype=X.dtype).X, X)

    run_shardmill = bind_new_path(lambda path: sm.write_rows(path, X))
    peers = {
        "polars": bind_new_path(partial(frame.write_csv, include_header=False)),
        "pyarrow": bind_new_path(lambda path: pyarrow.csv.write_csv(table, path, write_options)),
    }
    work = (X.size / 1e6, "M values")
    return Case(
        name,
        run_shardmill,
        peers,
        assert_round_trip,
        work,
        call_count,
        prepare=make_directory_cleaner(directory),
    )


def generate_cases(is_selected: CaseFilter) -> Iterator[Case]:
    yield from generate_read_cases(is_selected)
    yield from generate_write_cases(is_selected)
