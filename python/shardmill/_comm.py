"""The protocol of the ``comm`` parameter, and error propagation between ranks."""

import pickle
from collections.abc import Callable
from typing import Any, Protocol, TypeVar, runtime_checkable

from .mpi import MpiCommunicator

_Result = TypeVar("_Result")


@runtime_checkable
class Communicator(Protocol):
    """A group of workers. Every rank makes the same calls in the same order."""

    rank: int
    size: int

    def all_gather(self, message: bytes) -> list[bytes]:
        """Sends `message` to every rank, and returns the messages of all ranks, in rank order."""

    def all_to_all(self, messages: list[bytes]) -> list[bytes]:
        """Sends ``messages[r]`` to rank r, and returns the messages received, in rank order."""


def to_communicator(comm: Any) -> Communicator | None:
    """Wraps an mpi4py communicator. Returns None or a `Communicator` unchanged."""
    if comm is None or isinstance(comm, Communicator):
        return comm
    if hasattr(comm, "Alltoallv"):
        return MpiCommunicator(comm)
    raise TypeError(f"comm must be an mpi4py communicator or None, not {type(comm).__name__}")


def call_on_all_ranks(comm: Communicator | None, function: Callable[[], _Result]) -> _Result:
    """Returns this rank's result of `function`.

    If it raises on any rank, every rank raises the error of the lowest such rank. Otherwise the
    other ranks would block forever in their next collective call.
    """
    if comm is None:
        return function()
    local_error = None
    try:
        result = function()
    except Exception as raised:
        local_error = raised
    for rank, message in enumerate(comm.all_gather(pickle.dumps(local_error))):
        # The local exception object keeps its traceback, which pickling drops.
        error = local_error if rank == comm.rank else pickle.loads(message)
        if error is not None:
            raise error
    return result


def gather_results(comm: Communicator | None, function: Callable[[], _Result]) -> list[_Result]:
    """Like `call_on_all_ranks`, but returns the results of all ranks, in rank order."""
    result = call_on_all_ranks(comm, function)
    if comm is None:
        return [result]
    return [pickle.loads(message) for message in comm.all_gather(pickle.dumps(result))]
