"""Anonymous files that child processes inherit under fork, forkserver and spawn."""

from __future__ import annotations

import mmap
import os
import tempfile
import weakref
from collections.abc import Callable
from multiprocessing import context, reduction
from typing import Any

import numpy as np

from .._arrays import Array

#: Below this size, copying arrays into each child costs less than a shared file.
_MIN_SHARED_BYTES = 1 << 20
#: Each snapshot holds a file descriptor, and a forkserver passes at most 256 of them to a child.
_MAX_SNAPSHOT_COUNT = 32
_ALIGNMENT = 64
_COMPARISON_BYTES = 1 << 20

_live_snapshots: weakref.WeakSet[ArraySnapshot] = weakref.WeakSet()


def is_starting_process() -> bool:
    """Whether this thread is pickling the arguments of a new `multiprocessing` process."""
    return context.get_spawning_popen() is not None


class InheritedFile:
    """An open file descriptor. It can be pickled only while `is_starting_process()`."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        weakref.finalize(self, os.close, descriptor).atexit = False

    @staticmethod
    def create_in_memory() -> InheritedFile:
        # Unlike /dev/shm, which containers limit to 64 MB by default, a memfd has no size limit.
        if hasattr(os, "memfd_create"):
            return InheritedFile(os.memfd_create("shardmill"))
        with tempfile.TemporaryFile() as file:
            return InheritedFile(os.dup(file.fileno()))

    def read_range(self, start: int, end: int) -> bytes:
        content = b""
        while start + len(content) < end:
            chunk = os.pread(self.descriptor, end - start - len(content), start + len(content))
            if not chunk:
                raise EOFError(f"unexpected end of a temporary file before offset {end}")
            content += chunk
        return content

    def write_at(self, offset: int, data: Any) -> None:
        remaining = memoryview(data)
        while remaining:
            written = os.pwrite(self.descriptor, remaining, offset)
            remaining = remaining[written:]
            offset = offset + written

    def __reduce__(self) -> tuple[Any, ...]:
        context.assert_spawning(self)
        return _adopt_descriptor, (reduction.DupFd(self.descriptor),)


def _adopt_descriptor(duplicate: Any) -> InheritedFile:
    return InheritedFile(duplicate.detach())


class ArraySnapshot:
    """An immutable copy of some byte arrays in shared memory. It unpickles as a list of them."""

    def __init__(self, buffers: list[Array]) -> None:
        self._file = InheritedFile.create_in_memory()
        self._ranges: list[tuple[int, int]] = []
        offset = 0
        for buffer in buffers:
            self._file.write_at(offset, buffer)
            self._ranges.append((offset, offset + len(buffer)))
            offset += len(buffer) + -len(buffer) % _ALIGNMENT
        _live_snapshots.add(self)

    def matches(self, buffers: list[Array]) -> bool:
        if [end - start for start, end in self._ranges] != list(map(len, buffers)):
            return False
        step = _COMPARISON_BYTES
        return all(
            np.array_equal(stored[start : start + step], current[start : start + step])
            for stored, current in zip(_map_buffers(self._file, self._ranges), buffers, strict=True)
            for start in range(0, len(current), step)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return _map_buffers, (self._file, self._ranges)


def _map_buffers(file: InheritedFile, ranges: list[tuple[int, int]]) -> list[Array]:
    # Copy-on-write, so that a child's writes are private, as they are after a fork.
    memory = np.frombuffer(mmap.mmap(file.descriptor, 0, access=mmap.ACCESS_COPY), np.uint8)
    return [memory[start:end] for start, end in ranges]


class _ArrayReference:
    """Unpickles as the array at `index` of a snapshot."""

    def __init__(self, snapshot: ArraySnapshot, index: int, array: Array) -> None:
        self._arguments = snapshot, index, array.dtype, array.shape, array.flags.writeable

    def __reduce__(self) -> tuple[Any, ...]:
        return _view_buffer, self._arguments


def _view_buffer(
    buffers: list[Array], index: int, dtype: Any, shape: tuple[int, ...], writeable: bool
) -> Array:
    array: Array = buffers[index].view(dtype).reshape(shape)
    array.flags.writeable = writeable
    return array


def share_arrays(
    state: dict[str, Any], previous: ArraySnapshot | None
) -> tuple[dict[str, Any], ArraySnapshot | None]:
    """Replaces the numeric arrays in nested lists, tuples and dicts with references to a snapshot.

    `previous` is reused if the arrays still have its content, so all workers map the same pages.
    Returns the new state and the snapshot, or ``(state, None)`` if the arrays should be copied.
    """
    buffers: list[Array] = []
    _replace_arrays(state, lambda array: buffers.append(array.ravel().view(np.uint8)))
    if previous is not None and previous.matches(buffers):
        snapshot = previous
    elif sum(map(len, buffers)) < _MIN_SHARED_BYTES or len(_live_snapshots) >= _MAX_SNAPSHOT_COUNT:
        return state, None
    else:
        snapshot = ArraySnapshot(buffers)
    indices = iter(range(len(buffers)))
    shared = _replace_arrays(state, lambda array: _ArrayReference(snapshot, next(indices), array))
    return shared, snapshot


def _replace_arrays(value: Any, replace: Callable[[Array], Any]) -> Any:
    if type(value) is dict:
        return {key: _replace_arrays(item, replace) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_replace_arrays(item, replace) for item in value)
    return replace(value) if type(value) is np.ndarray and not value.dtype.hasobject else value
