"""Reading and writing rows, compared with XGBoost, polars, scikit-learn and decompressors."""

from __future__ import annotations

import bz2
import lzma
import shutil
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import polars
import pyarrow
import pyarrow.csv
import xgboost
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from zlib_ng import gzip_ng

import shardmill as sm

from .harness import DATA_DIRECTORY, Case, CaseFilter, get_or_create_input

LineGenerator = Callable[[np.random.Generator, int], str]

#: Bytes of distinct text that a file repeats: more than a CPU cache or branch predictor holds.
DISTINCT_BYTES = 16 << 20


def format_entries(indices: Any, values: Any, value_format: str) -> str:
    return " ".join(
        map(f"%d:{value_format}".__mod__, zip(indices.tolist(), values.tolist(), strict=True))
    )


def generate_higgs_line(rng: np.random.Generator, _: int, value_format: str = "%.6g") -> str:
    label = rng.integers(2)
    return f"{label} {format_entries(np.arange(1, 29), rng.standard_normal(28), value_format)}"


def generate_rcv1_line(rng: np.random.Generator, _: int) -> str:
    indices = np.unique(rng.integers(1, 47_237, 1 + int(rng.lognormal(4.0, 0.75))))
    weights = rng.exponential(size=indices.size)
    weights /= np.linalg.norm(weights)
    return f"{rng.choice(('1', '-1'))} {format_entries(indices, weights, '%.7e')}"


def generate_criteo_line(rng: np.random.Generator, _: int) -> str:
    indices = np.unique(rng.integers(1, 1_000_000, rng.integers(33, 40)))
    return f"{int(rng.random() < 0.25)} {format_entries(indices, np.ones(indices.size), '%d')}"


def generate_mslr_line(rng: np.random.Generator, row: int) -> str:
    """Counts, ratios and scores with six decimals, one third of them zero, as in MSLR."""
    counts = np.floor(rng.lognormal(1.5, 2.0, 136))
    scores = np.round(rng.standard_normal(136) * 10.0 ** (np.arange(136) % 3 - 1), 6)
    values = np.where(np.arange(136) // 5 % 3 == 0, counts, scores) * (rng.random(136) > 1 / 3)
    prefix = f"{rng.integers(5)} qid:{{{row // 120}}}"
    return f"{prefix} {format_entries(np.arange(1, 137), values + 0, '%.10g')}"


def make_csv_line_generator(value_format: str, column_count: int = 29) -> LineGenerator:
    return lambda rng, _: ",".join(
        map(value_format.__mod__, rng.standard_normal(column_count).tolist())
    )


def get_text_file(name: str, generate_line: LineGenerator, min_bytes: int = 128 << 20) -> Path:
    """Returns a seeded file of at least `min_bytes` bytes.

    ``{n}`` in a line is a qid placeholder, which gets a new value in each repetition.
    """

    def write(path: Path) -> None:
        rng = np.random.default_rng(7)
        lines = []
        length = 0
        while length < min(min_bytes, DISTINCT_BYTES):
            lines.append(generate_line(rng, len(lines)) + "\n")
            length += len(lines[-1])
        text = "".join(lines)
        with path.open("w") as file:
            while file.tell() < min_bytes:
                file.write(
                    text.format(*range(file.tell() // 10_000, file.tell() // 10_000 + len(lines)))
                )

    return get_or_create_input(name, write)


def get_size_in_megabytes(*paths: Path) -> tuple[float, str]:
    return sum(path.stat().st_size for path in paths) / 1e6, "MB"


def load_dmatrix(path: Path, format: str = "libsvm") -> xgboost.DMatrix:
    with warnings.catch_warnings(action="ignore"):
        return xgboost.DMatrix(f"{path}?format={format}", nthread=sm.num_threads())


def assert_rows_close(actual: sm.Rows, expected: Any) -> None:
    if isinstance(expected, xgboost.DMatrix):
        expected = expected.get_data()
    X = expected[0] if isinstance(expected, tuple) else expected
    if not isinstance(actual.X, np.ndarray):
        np.testing.assert_array_equal(actual.X.indptr, X.indptr)
        np.testing.assert_array_equal(actual.X.indices, X.indices)
    values = [
        np.ravel(getattr(matrix, "data", None) if hasattr(matrix, "nnz") else matrix)
        for matrix in (actual.X, X)
    ]
    # XGBoost's parser is not correctly rounded.
    np.testing.assert_allclose(*values, rtol=1e-6, atol=1e-12)


def read_with_polars(path: Path, column_count: int) -> Any:
    schema = {f"c{column}": polars.Float32 for column in range(column_count)}
    return polars.read_csv(path, has_header=False, schema=schema)


def create_read_case(
    name: str, path: Path, peers: dict[str, Callable[[], Any]], **case: Any
) -> Case:
    return Case(
        name,
        lambda: sm.read_rows(path),
        peers,
        assert_rows_close,
        get_size_in_megabytes(path),
        **case,
    )


def generate_libsvm_cases(is_selected: CaseFilter) -> Iterator[Case]:
    shapes: dict[str, LineGenerator] = {
        "HIGGS": generate_higgs_line,
        "rcv1": generate_rcv1_line,
        "Criteo": generate_criteo_line,
        "MSLR": generate_mslr_line,
    }
    shapes["17 digits"] = lambda rng, row: generate_higgs_line(rng, row, "%.17g")
    for shape, generate_line in shapes.items():
        if is_selected(name := f"LibSVM, {shape}"):
            path = get_text_file(f"{shape.replace(' ', '-')}.libsvm", generate_line)
            group = "LibSVM" if shape != "17 digits" else None
            yield create_read_case(
                name, path, {"XGBoost": lambda path=path: load_dmatrix(path)}, group=group
            )


def generate_csv_cases(is_selected: CaseFilter) -> Iterator[Case]:
    for shape, value_format in {"6 digits": "%.6g", "%.18e": "%.18e"}.items():
        if is_selected(name := f"CSV, {shape}"):
            path = get_text_file(f"{value_format[2:]}.csv", make_csv_line_generator(value_format))
            # The polars time covers building its DataFrame, not copying that into one array.
            yield create_read_case(
                name, path, {"polars": lambda path=path: read_with_polars(path, 29)}
            )


def generate_small_file_cases(is_selected: CaseFilter) -> Iterator[Case]:
    if is_selected(name := "10 KB of LibSVM"):
        path = get_text_file("small.libsvm", generate_higgs_line, 10_000)
        read_with_sklearn = lambda: load_svmlight_file(path, zero_based=True)  # noqa: E731
        yield create_read_case(
            name,
            path,
            {"XGBoost": lambda: load_dmatrix(path), "scikit-learn": read_with_sklearn},
            call_count=200,
        )
    if is_selected(name := "10 KB of CSV"):
        path = get_text_file("small.csv", make_csv_line_generator("%.6g"), 10_000)
        read_options = pyarrow.csv.ReadOptions(autogenerate_column_names=True)
        peers = {
            "polars": lambda: read_with_polars(path, 29),
            "pyarrow": lambda: pyarrow.csv.read_csv(path, read_options),
            "NumPy": lambda: np.loadtxt(path, np.float32, delimiter=","),
            "XGBoost": lambda: load_dmatrix(path, "csv"),
        }
        yield create_read_case(name, path, peers, call_count=200)


def create_scan_case(name: str, path: Path) -> Case:
    """The peak memory of this case shows that a scan uses bounded memory."""

    def scan() -> int:
        return sum(map(len, sm.scan_rows(path, num_features=29, batch_bytes=16 << 20)))

    def assert_row_counts_equal(actual: int, expected: xgboost.DMatrix) -> None:
        assert actual == expected.num_row()

    return Case(
        name,
        scan,
        {"XGBoost": lambda: load_dmatrix(path)},
        assert_row_counts_equal,
        get_size_in_megabytes(path),
    )


def create_write_case(name: str) -> Case:
    rows = sm.read_rows(get_text_file("HIGGS.libsvm", generate_higgs_line), part=(0, 4))
    target = DATA_DIRECTORY / "written.libsvm"
    peer_target = DATA_DIRECTORY / "dumped.libsvm"

    def write() -> sm.Rows:
        sm.write_rows(target, rows.X, rows.label)
        return rows

    def dump() -> Path:
        dump_svmlight_file(rows.X, rows.label, str(peer_target))
        return peer_target

    def assert_same_content(*_: Any) -> None:
        write()
        for path in (target, peer_target):
            np.testing.assert_array_equal(sm.read_rows(path).X.data, rows.X.data)

    def remove_outputs() -> None:
        for path in (target, peer_target):
            path.unlink(missing_ok=True)

    work = (rows.X.nnz / 1e6, "M values")
    return Case(
        name, write, {"scikit-learn": dump}, assert_same_content, work, prepare=remove_outputs
    )


def open_compressed(path: Path, mode: str) -> Any:
    """Opens `path` with the fastest Python library for its compression format."""
    if path.suffix == ".zst":
        return (pyarrow.input_stream if mode == "rb" else pyarrow.output_stream)(path, "zstd")
    if path.suffix == ".gz":
        return gzip_ng.open(path, mode, 6)
    if path.suffix == ".xz":
        return lzma.open(path, mode, preset=None if mode == "rb" else 2)
    return bz2.open(path, mode)


def create_compressed_case(name: str, suffix: str, file_count: int) -> Case:
    """The peer only decompresses, with one thread per file, and discards the text."""
    text_mebibytes = 128 if suffix in ("gz", "zst") else 16
    uncompressed_path = get_text_file(
        f"HIGGS-{text_mebibytes}.libsvm", generate_higgs_line, text_mebibytes << 20
    )

    def compress(path: Path) -> None:
        with uncompressed_path.open("rb") as text, open_compressed(path, "wb") as compressed:
            shutil.copyfileobj(text, compressed)

    paths = [get_or_create_input(f"{uncompressed_path.name}.{suffix}", compress)] * file_count

    def count_text_bytes(path: Path) -> int:
        with open_compressed(path, "rb") as text:
            return sum(map(len, iter(lambda: text.read(1 << 20), b"")))

    def decompress() -> int:
        with ThreadPoolExecutor(sm.num_threads()) as pool:
            return sum(pool.map(count_text_bytes, paths))

    def assert_same_text(actual: sm.Rows, size: int) -> None:
        assert size == file_count * uncompressed_path.stat().st_size
        np.testing.assert_array_equal(
            actual.X.data, np.tile(sm.read_rows(uncompressed_path).X.data, file_count)
        )

    peers = {"decompression only": decompress}
    return Case(
        name,
        lambda: sm.read_rows(paths),
        peers,
        assert_same_text,
        get_size_in_megabytes(*[uncompressed_path] * file_count),
    )


def generate_cases(is_selected: CaseFilter) -> Iterator[Case]:
    yield from generate_libsvm_cases(is_selected)
    yield from generate_csv_cases(is_selected)
    yield from generate_small_file_cases(is_selected)
    if is_selected(name := "scan_rows, HIGGS in 17 MB batches"):
        yield create_scan_case(name, get_text_file("HIGGS.libsvm", generate_higgs_line))
    if is_selected(name := "write_rows, HIGGS"):
        yield create_write_case(name)
    for suffix, file_count in [("gz", 1), ("gz", 4), ("zst", 1), ("zst", 4), ("bz2", 1), ("xz", 1)]:
        if is_selected(name := f"compressed LibSVM, {file_count} .{suffix}"):
            yield create_compressed_case(name, suffix, file_count)
