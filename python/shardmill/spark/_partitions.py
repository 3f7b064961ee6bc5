"""Partition discovery: columns from directory names such as ``day=1``, by Spark's rules."""

from __future__ import annotations

import contextlib
import re
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from .._tasks.output import check_commit_complete
from .._tasks.source import FileListing
from ._paths import list_files, matches_glob

_NULL_VALUE = "__HIVE_DEFAULT_PARTITION__"
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_DATE = re.compile(r"\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d(\.\d)?)?", re.ASCII)


def discover_partitions(
    roots: list[Path],
    time_zone: str,
    *,
    base_path: Path | None = None,
    recursive_file_lookup: bool = False,
    path_glob_filter: str = "*",
) -> FileListing:
    """Lists the files that Spark's file sources read for `roots`, given these options."""
    files = [(root, file) for root in roots for file in list_files(root)]
    for directory in {file.parent for root, file in files if file != root}:
        check_commit_complete(directory)
    if path_glob_filter != "*":
        files = [(root, file) for root, file in files if matches_glob(file.name, path_glob_filter)]
    if base_path is not None and not all(root.is_relative_to(base_path) for root in roots):
        raise ValueError(f"basePath={str(base_path)!r} must contain every path to load")
    bases = {base_path} if base_path else {root if root.is_dir() else root.parent for root in roots}
    directories: dict[Path, list[str]] = {}
    for _, file in files:
        directories.setdefault(file.parent, []).append(str(file))
    parsed = {directory: _parse_directory(directory, bases) for directory in directories}
    partitions = {directory: values for directory, (values, _) in parsed.items() if values}
    if recursive_file_lookup or not partitions:
        paths = [
            str(file)
            for root, file in files
            if recursive_file_lookup or root in (file, file.parent)
        ]
        if not paths:
            advice = "; set recursiveFileLookup=true to read subdirectories" if files else ""
            raise FileNotFoundError(f"no data files in {str(roots[0])!r}{advice}")
        return FileListing([paths])

    table_roots = sorted({str(table_root) for _, table_root in parsed.values()})
    if len(table_roots) > 1:
        raise ValueError(
            f"conflicting directory structures under {table_roots[0]!r} and {table_roots[1]!r}; "
            "set basePath to the table's root, or recursiveFileLookup=true to ignore partition "
            "directories"
        )
    names = [name for name, _ in next(iter(partitions.values()))]
    for directory, values in partitions.items():
        if [name.lower() for name, _ in values] != [name.lower() for name in names]:
            raise ValueError(f"expected the partition columns {names} in {str(directory)!r}")
    columns = {
        name: _infer_column([values[index][1] for values in partitions.values()], time_zone)
        for index, name in enumerate(names)
    }
    return FileListing([directories[directory] for directory in partitions], columns)


def _parse_directory(directory: Path, bases: set[Path]) -> tuple[list[tuple[str, str]], Path]:
    """Returns the innermost consecutive ``name=value`` components, and their parent directory."""
    values: list[tuple[str, str]] = []
    for ancestor in [directory, *directory.parents]:
        name, separator, value = ancestor.name.partition("=")
        if ancestor in bases or (values and not separator):
            break
        if separator:
            if not name or not value:
                raise ValueError(f"empty partition column name or value in {str(ancestor)!r}")
            values.insert(0, (unquote(name), unquote(value)))
    return values, ancestor if values else directory


def _parse_value(text: str) -> tuple[Any, pa.DataType]:
    if re.fullmatch(r"[+-]?[0-9]+", text) and -(2**63) <= int(text) < 2**63:
        return int(text), pa.int32() if -(2**31) <= int(text) < 2**31 else pa.int64()
    if _NUMBER.fullmatch(text):
        number = Decimal(text)
        if int(number.as_tuple().exponent) >= 0 and number.adjusted() < 38:
            return int(number), pa.decimal128(number.adjusted() + 1)
        return float(text), pa.float64()
    if re.fullmatch(r"[+-]?(NaN|Infinity)", text):
        return float(text), pa.float64()
    if match := _DATE.fullmatch(text):
        with contextlib.suppress(ValueError):
            if match[1]:
                return datetime.fromisoformat(text), pa.timestamp("us")
            return date.fromisoformat(text), pa.date32()
    return text, pa.string()


def _infer_column(texts: list[str], time_zone: str) -> pa.Array:
    """Parses `texts` as the narrowest type that is lossless for all, or keeps them as strings."""
    nullable = [None if text == _NULL_VALUE else text for text in texts]
    parsed = [(None, None) if text is None else _parse_value(text) for text in nullable]
    values = [value for value, _ in parsed]
    types = {data_type for _, data_type in parsed if data_type is not None}
    if not types:
        return pa.nulls(len(texts))
    for compatible_types in [pa.int32()], [pa.int32(), pa.int64()], [pa.int32(), pa.float64()]:
        if types <= set(compatible_types):
            return pa.array(values, compatible_types[-1])
    if all(pa.types.is_integer(data_type) or pa.types.is_decimal(data_type) for data_type in types):
        integer_digits = {pa.int32(): 10, pa.int64(): 20}
        precision = max(integer_digits.get(data_type) or data_type.precision for data_type in types)
        return pa.array(
            [value if value is None else Decimal(value) for value in values],
            pa.decimal128(precision),
        )
    if types == {pa.date32()}:
        return pa.array(values, pa.date32())
    if types <= {pa.date32(), pa.timestamp("us")}:
        local_times = pa.array(nullable, pa.string()).cast(pa.timestamp("us"))
        instants = pc.assume_timezone(local_times, time_zone, ambiguous="earliest")
        return instants.cast(pa.timestamp("us", "UTC"))
    return pa.array(nullable, pa.string())
