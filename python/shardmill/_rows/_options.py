"""Converts the read options, which the native module declares, from Python's types."""

from __future__ import annotations

import operator
import os
import textwrap
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, Protocol, TypeAlias, TypedDict

import numpy as np
from numpy.typing import DTypeLike

from .._arguments import validate_int64_count
from .._arrays import PathLike
from .._native import rows as native

Column: TypeAlias = int | str
Columns: TypeAlias = Column | Iterable[Column]
Paths: TypeAlias = PathLike | Iterable[PathLike]


class OpenedRows(Protocol):
    """A `RowSource`."""

    _native: native.RowSource


class RowOptions(TypedDict, total=False):
    """The keyword arguments of `open_rows`, which every reader of rows takes."""

    # These annotations serve type checkers. A test compares them with `READ_OPTION_SPECS`.
    format: str | None
    index_base: Literal[0, 1, "auto"] | None
    num_features: int | None
    dtype: DTypeLike | None
    multilabel: bool
    has_label: bool | None
    label_column: Columns | None
    weight_column: Column | None
    qid_column: Column | None
    use_columns: Columns | None
    drop_columns: Columns
    categorical_columns: Columns
    delimiter: str | None
    decimal: str | None
    header: bool | None
    skip_lines: int | None
    skip_empty_rows: bool | None
    sidecars: bool
    like: OpenedRows | None
    comm: Any


def _convert_column(column: Any, option_name: str) -> Column:
    if isinstance(column, str):
        return column
    if isinstance(column, bool) or not hasattr(column, "__index__"):
        raise TypeError(f"{option_name} takes column names or indices, not {column!r}")
    return operator.index(column)


def _convert_columns(columns: Any, option_name: str) -> list[Column]:
    if isinstance(columns, str) or not isinstance(columns, Iterable):
        columns = [columns]
    return [_convert_column(column, option_name) for column in columns]


def _convert_flag(flag: Any, option_name: str) -> bool:
    # Integers are rejected because `header=0` in pandas means that there is a header.
    if not isinstance(flag, bool | np.bool_):
        raise TypeError(f"{option_name} must be True or False, not {flag!r}")
    return bool(flag)


def _convert_text(text: Any, option_name: str) -> str:
    # `index_base` is a keyword that may be written as an integer.
    if not isinstance(text, str) and option_name != "index_base":
        raise TypeError(f"{option_name} must be a string, not {text!r}")
    return str(text)


_CONVERTERS_BY_KIND: dict[str, Callable[[Any, str], Any]] = {
    "flag": _convert_flag,
    "count": validate_int64_count,
    "text": _convert_text,
    "dtype": lambda dtype, _: np.dtype(dtype).name,
    "column": _convert_column,
    "columns": _convert_columns,
}
_CONVERTERS = {spec["name"]: _CONVERTERS_BY_KIND[spec["kind"]] for spec in native.READ_OPTION_SPECS}
#: The options whose values are Python objects, which the native module takes as arguments.
_OBJECT_OPTION_NAMES = ("like", "comm")
#: Names from other libraries, for which the most similar option name is the wrong suggestion.
_ALIASES = {"sep": "delimiter", "label": "label_column", "labels": "label_column"}


def _describe_unknown_option(name: str) -> str:
    from difflib import get_close_matches

    known_names = [*_CONVERTERS, *_OBJECT_OPTION_NAMES]
    matches = (
        [_ALIASES[name]] if name in _ALIASES else get_close_matches(name, known_names, 1, 0.55)
    )
    advice = f"did you mean {matches[0]}?" if matches else "see open_rows"
    return f"{name!r} is not an option for reading rows; {advice}"


def convert_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the options that were passed, except `like` and `comm`, as native values."""
    converted = {}
    for name, value in options.items():
        if name in _OBJECT_OPTION_NAMES:
            continue
        if name not in _CONVERTERS:
            raise TypeError(_describe_unknown_option(name))
        if value is not None:
            converted[name] = _CONVERTERS[name](value, name)
    return converted


def convert_like(options: Mapping[str, Any]) -> native.RowSource | None:
    """Returns the native source of the option `like`, which may also be a dataset or iterator."""
    like = options.get("like")
    if like is None:
        return None
    source = getattr(getattr(like, "source", like), "_native", None)
    if not isinstance(source, native.RowSource):
        raise TypeError(f"like must be a result of open_rows, not a {type(like).__name__}")
    return source


def convert_paths(source: Paths) -> PathLike | list[PathLike]:
    """Returns one path or URI, or a list of paths."""
    if isinstance(source, str | bytes | os.PathLike):
        return os.fsdecode(source)
    if hasattr(source, "read") or not isinstance(source, Iterable):
        raise TypeError(f"source must be a path or a list of paths, not {type(source).__name__}")
    # The iteration order of a set differs between processes.
    return sorted(source, key=os.fspath) if isinstance(source, set | frozenset) else list(source)


def document_options(function: Callable[..., Any]) -> None:
    """Appends the help text of each option to the `Args` section that ends a docstring."""
    if function.__doc__ is None:
        return
    docstring = function.__doc__.rstrip()
    # Python 3.13 and later remove the common indentation of docstrings.
    indent = docstring.partition("Args:")[0].rpartition("\n")[2] + "    "
    for spec in native.READ_OPTION_SPECS:
        entry = f"{spec['name']}: {' '.join(spec['help'].split())}"
        lines = textwrap.wrap(entry, 96, initial_indent=indent, subsequent_indent=indent + "    ")
        docstring += "\n" + "\n".join(lines)
    function.__doc__ = docstring + "\n"
