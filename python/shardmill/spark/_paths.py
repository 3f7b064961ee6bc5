"""Paths, globs and directory listings, as Hadoop and Spark's file sources define them."""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from pyspark.sql import SparkSession

from .._arrays import PathLike
from .._native import rows as native

_URI = re.compile(r"(?:(?P<scheme>[^:/]*):)?(?://(?P<host>[^/]*))?(?P<path>.*)", re.DOTALL)
_GLOB_SYNTAX = re.compile(r"[{}\[\]*?\\]")
_GLOB_TOKEN = re.compile(r"\\.|\[(?:\\.|[^\]\\/])+\]|.", re.DOTALL)


def get_default_file_system(spark: SparkSession) -> str:
    """Returns the URI against which Spark resolves a path that has no scheme."""
    configuration = spark._jsparkSession.sessionState().newHadoopConf()
    return str(configuration.get("fs.defaultFS", "file:///"))


def _parse_uri(uri: PathLike, default_file_system: str) -> str:
    """Returns the path of a Hadoop URI. As in Hadoop, ``%``, ``?`` and ``#`` are literal."""
    text = os.fsdecode(uri)
    match = _URI.fullmatch(text)
    assert match is not None
    scheme, host, path = match.groups()
    if scheme is None and not default_file_system.lower().startswith(("file:", "local")):
        raise ValueError(
            f"{text!r} has no scheme, so it is on fs.defaultFS={default_file_system!r}, which is "
            "unsupported; for a local or mounted file system, start the path with 'file:'"
        )
    if scheme is not None and scheme.lower() != "file":
        raise ValueError(
            f"unsupported scheme {scheme!r} in {text!r}; mount that file system on the driver and "
            "all executors, and pass the path of the mount"
        )
    if host and (scheme is None or host.lower() != "localhost"):
        raise ValueError(f"unsupported host {host!r} in {text!r}; expected 'file:///PATH'")
    if not path or (scheme is not None and not path.startswith("/")):
        raise ValueError(f"expected a non-empty path, absolute if it follows 'file:', not {text!r}")
    return "/" + path.lstrip("/") if path.startswith("/") else path


def resolve_path(uri: PathLike, default_file_system: str) -> str:
    """Returns an absolute, normalized local path."""
    return os.path.abspath(_parse_uri(uri, default_file_system))


def expand_glob(uri: PathLike, default_file_system: str) -> list[Path]:
    """Returns the files and directories that a Hadoop glob matches, sorted."""
    pattern = os.path.normpath(_parse_uri(uri, default_file_system))
    matches: set[Path] = set()
    if _GLOB_SYNTAX.search(pattern):
        for tokens in _expand_braces(_GLOB_TOKEN.findall(pattern)):
            paths = [Path("/") if pattern.startswith("/") else Path.cwd()]
            for component in filter(None, "".join(tokens).split("/")):
                paths = [match for path in paths for match in _match_component(path, component)]
            matches.update(Path(os.path.abspath(path)) for path in paths)
    if not matches and not os.path.exists(pattern):
        raise FileNotFoundError(errno.ENOENT, "no file matches the path", os.fsdecode(uri))
    return sorted(matches) or [Path(os.path.abspath(pattern))]


def matches_glob(name: str, pattern: str) -> bool:
    """Whether one file name matches a Hadoop glob."""
    alternatives = _expand_braces(_GLOB_TOKEN.findall(pattern))
    return any(_compile_glob(tokens).fullmatch(name) for tokens in alternatives)


def _expand_braces(tokens: list[str]) -> Iterator[list[str]]:
    if "{" not in tokens:
        yield tokens
        return
    start = tokens.index("{")
    depth = 0
    separators = [start]
    for index, token in enumerate(tokens[start:], start):
        depth += (token == "{") - (token == "}")
        if (token, depth) in [(",", 1), ("}", 0)]:
            separators.append(index)
        if depth == 0:
            for left, right in pairwise(separators):
                alternative = tokens[left + 1 : right]
                yield from _expand_braces([*tokens[:start], *alternative, *tokens[index + 1 :]])
            return
    raise ValueError(f"unclosed '{{' in the glob {''.join(tokens)!r}")


def _compile_glob(tokens: list[str]) -> re.Pattern[str]:
    def translate_token(token: str) -> str:
        if token.startswith("[") and len(token) > 1:
            is_negated = token[1] in "!^" and len(token) > 3
            members = re.findall(r"\\.|.", token[1 + is_negated : -1], re.DOTALL)
            ranges = "".join("-" if member == "-" else re.escape(member[-1]) for member in members)
            return f"[{'^' * is_negated}{ranges}]"
        return {"*": ".*", "?": "."}.get(token) or re.escape(token[-1])

    return re.compile("".join(map(translate_token, tokens)), re.DOTALL)


def _match_component(directory: Path, component: str) -> list[Path]:
    if not _GLOB_SYNTAX.search(component):
        return [directory / component] if (directory / component).exists() else []
    if not directory.is_dir():
        return []
    regex = _compile_glob(_GLOB_TOKEN.findall(component))
    return [entry for entry in _list_entries(directory) if regex.fullmatch(entry.name)]


def _list_entries(directory: Path) -> list[Path]:
    """Lists `directory`, without hidden entries, incomplete copies and sidecars."""

    def is_hidden(name: str) -> bool:
        is_metadata = name.startswith("_") and "=" not in name
        return is_metadata or name.startswith(".") or name.endswith("._COPYING_")

    entries = sorted(entry for entry in directory.iterdir() if not is_hidden(entry.name))
    return [entry for entry in entries if not native.is_sidecar(entry)]


def list_files(root: Path, ancestors: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yields `root` if it is a file, and otherwise the data files at any depth under it."""
    if not root.is_dir():
        yield root
        return
    if root.resolve() in ancestors:
        raise OSError(errno.ELOOP, "a symbolic link points to its own ancestor", str(root))
    ancestors = (*ancestors, root.resolve())
    for entry in _list_entries(root):
        yield from list_files(entry, ancestors)
