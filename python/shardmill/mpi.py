"""MPI through mpi4py, so that Shardmill works with whichever MPI a cluster has.

Pass an mpi4py communicator as ``comm=``; nothing here needs to be called.
"""

from __future__ import annotations

from array import array
from collections.abc import Callable
from importlib import import_module
from itertools import accumulate
from typing import Any

__all__ = ["MpiCommunicator", "world"]


class MpiCommunicator:
    """The two collective calls that Shardmill needs, on an mpi4py intracommunicator."""

    def __init__(self, comm: Any) -> None:
        self._comm = comm
        self.rank: int = comm.Get_rank()
        self.size: int = comm.Get_size()

    def all_gather(self, message: bytes) -> list[bytes]:
        """Sends `message` to every rank, and returns every rank's message, in rank order."""
        lengths = array("q", [0] * self.size)
        self._comm.Allgather(array("q", [len(message)]), lengths)
        return _receive_messages(
            lengths.tolist(), lambda buffer: self._comm.Allgatherv(message, buffer)
        )

    def all_to_all(self, messages: list[bytes]) -> list[bytes]:
        """Sends ``messages[r]`` to rank r, and returns the message from each rank."""
        send_lengths = array("q", map(len, messages))
        lengths = array("q", [0] * self.size)
        self._comm.Alltoall(send_lengths, lengths)
        concatenated = [b"".join(messages), send_lengths.tolist()]
        return _receive_messages(
            lengths.tolist(), lambda buffer: self._comm.Alltoallv(concatenated, buffer)
        )


def _receive_messages(
    lengths: list[int], run_collective: Callable[[list[Any]], None]
) -> list[bytes]:
    concatenated = memoryview(bytearray(sum(lengths)))
    run_collective([concatenated, lengths])
    ends = accumulate(lengths)
    return [
        bytes(concatenated[end - length : end]) for end, length in zip(ends, lengths, strict=True)
    ]


def world() -> MpiCommunicator:
    """Initializes MPI, and returns the communicator of all ranks."""
    try:
        return MpiCommunicator(import_module("mpi4py.MPI").COMM_WORLD)
    except (ImportError, RuntimeError) as error:
        raise ImportError(
            "mpi4py cannot be loaded: run `pip install 'shardmill[mpi]'`, and load the cluster's "
            f"MPI or `pip install mpich` ({str(error).splitlines()[0]})"
        ) from error
