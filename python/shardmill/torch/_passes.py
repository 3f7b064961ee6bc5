"""Assigns an epoch to each pass over a dataset.

A DataLoader with workers never calls the dataset in the training process, and its workers get
copies that are discarded after the pass. So the count of passes lives in shared memory.
"""

from __future__ import annotations

import fcntl
import multiprocessing
import os
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from torch.utils.data import get_worker_info

from .._graph.shared_memory import InheritedFile, is_starting_process

#: A pass stays pending forever if one of its workers is terminated while starting.
_MAX_PENDING_PASSES = 256


@dataclass
class _PendingPass:
    """A pass that some of its DataLoader workers have not started yet."""

    key: tuple[int, int]
    epoch: int
    started_workers: set[int] = field(default_factory=set)


@dataclass
class _EpochState:
    """The epochs of one training process."""

    next_epoch: int = 0
    fixed_epoch: int | None = None
    pending_passes: list[_PendingPass] = field(default_factory=list)

    def advance_epoch(self) -> int:
        self.next_epoch += 1
        return self.next_epoch - 1

    def join_pass(self, key: tuple[int, int], worker_id: int, worker_count: int) -> int:
        """Returns the epoch of the pass `key`. The first of its workers to arrive advances it."""
        for pending in self.pending_passes:
            if pending.key == key and worker_id not in pending.started_workers:
                break
        else:
            pending = _PendingPass(key, self.advance_epoch())
            self.pending_passes = [*self.pending_passes[-_MAX_PENDING_PASSES:], pending]
        pending.started_workers.add(worker_id)
        if len(pending.started_workers) == worker_count:
            self.pending_passes.remove(pending)
        return pending.epoch


class PassCounter:
    """Numbers the passes from 0, until `fix_epoch` chooses the epoch. A copy counts separately."""

    def __init__(self) -> None:
        self._file = InheritedFile.create_in_memory()
        # The initial state of a new process or a copy.
        self._next_epoch = 0
        self._fixed_epoch: int | None = None
        self._worker_pass_count = 0

    def fix_epoch(self, epoch: int) -> None:
        with self._lock_state(os.getpid()) as state:
            state.fixed_epoch = self._fixed_epoch = epoch

    def start_pass(self) -> int:
        """Returns the epoch of a new pass, which is the same in all of its workers."""
        worker = get_worker_info()
        parent = multiprocessing.parent_process()
        if worker is None or parent is None or parent.pid is None:
            if self._fixed_epoch is not None:
                return self._fixed_epoch
            with self._lock_state(os.getpid()) as state:
                self._next_epoch = state.next_epoch + 1
                return state.advance_epoch()
        self._worker_pass_count += 1
        # A new worker uses the epoch that was set when its pass began, however late it starts.
        if self._worker_pass_count == 1 and self._fixed_epoch is not None:
            return self._fixed_epoch
        with self._lock_state(parent.pid) as state:
            if state.fixed_epoch is not None:
                return state.fixed_epoch
            # DataLoader draws one base seed for each set of workers that it starts.
            key = worker.seed - worker.id, self._worker_pass_count
            return state.join_pass(key, worker.id, worker.num_workers)

    @contextmanager
    def _lock_state(self, training_pid: int) -> Iterator[_EpochState]:
        """Locks a training process's state. Forked ranks share the file, so it is keyed by pid."""
        descriptor = self._file.descriptor
        fcntl.lockf(descriptor, fcntl.LOCK_EX)
        try:
            content = os.pread(descriptor, os.fstat(descriptor).st_size, 0)
            states = pickle.loads(content) if content else {}
            yield states.setdefault(training_pid, _EpochState(self._next_epoch, self._fixed_epoch))
            self._file.write_at(0, pickle.dumps(states))
        finally:
            fcntl.lockf(descriptor, fcntl.LOCK_UN)

    def __getstate__(self) -> dict[str, Any]:
        with self._lock_state(os.getpid()) as state:
            file = self._file if is_starting_process() else None
            return {**vars(self), "_next_epoch": state.next_epoch, "_file": file}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _file=state["_file"] or InheritedFile.create_in_memory())
