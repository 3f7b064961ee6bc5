"""Runs a test module as the ranks of a `torch.distributed` job on the loopback interface."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import torch

TIMEOUT_SECONDS = 300


def run_two_ranks(script, *arguments):
    search_path = filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")])
    with tempfile.TemporaryDirectory() as store_directory:
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(search_path),
            "TEST_STORE_URL": f"file://{store_directory}/store",
            "GLOO_SOCKET_IFNAME": "lo",
            # Lightning and Accelerate read the address, but use the group that already exists.
            "MASTER_ADDR": "127.0.0.1",
            "MASTER_PORT": "0",
            "WORLD_SIZE": "2",
            "LOCAL_WORLD_SIZE": "2",
            "OMP_NUM_THREADS": "1",
        }
        processes = [
            subprocess.Popen(
                [sys.executable, script, *arguments],
                env=environment | {"RANK": str(rank), "LOCAL_RANK": str(rank)},
            )
            for rank in range(2)
        ]
        try:
            assert [process.wait(TIMEOUT_SECONDS) for process in processes] == [0, 0]
        finally:
            for process in processes:
                process.kill()


def join_process_group():
    """Uses a file store, because the default TCP store listens on every interface."""
    store_url, rank = os.environ["TEST_STORE_URL"], int(os.environ["RANK"])
    torch.distributed.init_process_group("gloo", store_url, rank=rank, world_size=2)
