"""The ranks of `torch.distributed` as a Shardmill communicator."""

from __future__ import annotations

from typing import Any

import torch.distributed as distributed

from .._arrays import Part


class TorchCommunicator:
    def __init__(self) -> None:
        self.rank = distributed.get_rank()
        self.size = distributed.get_world_size()

    def all_gather(self, message: Any) -> list[Any]:
        messages = [None] * self.size
        distributed.all_gather_object(messages, message)
        return messages

    def all_to_all(self, messages: list[bytes]) -> list[bytes]:
        return [received[self.rank] for received in self.all_gather(messages)]


def get_distributed_part() -> Part | None:
    """Returns ``(rank, world_size)`` if `torch.distributed` is initialized."""
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return None
