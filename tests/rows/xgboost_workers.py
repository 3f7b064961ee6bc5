"""Two XGBoost workers and their tracker, in a new network namespace and the test's directory."""

import fcntl
import json
import multiprocessing
import socket
import struct
from pathlib import Path

import xgboost
from xgboost.tracker import RabitTracker

from shardmill import DataError
from shardmill.xgboost import FileIter, read_dmatrix

SIOCSIFFLAGS = 0x8914
IFF_UP = 1


def run_worker(tracker_arguments):
    with xgboost.collective.CommunicatorContext(**tracker_arguments):
        rank = xgboost.collective.get_rank()
        results = {}
        try:
            FileIter(f"local{rank}.txt")
        except ValueError as error:
            results["mismatch_error"] = str(error)
        for read in (FileIter, read_dmatrix):
            try:
                read("bad.csv", label_column=0)
            except DataError as error:
                results.setdefault("error_lines", []).append(error.line)
        results["in_memory_rows"] = read_dmatrix("all.txt").num_row()
        cases = {
            "uncompressed": ("all.txt", None),
            "compressed": ("all.txt.gz", None),
            "local": (f"local{rank}.txt", (0, 1)),
            "unbalanced": (f"unbalanced{rank}.txt", (0, 1)),
        }
        for case, (path, part) in cases.items():
            batches = FileIter(path, part=part, cache_prefix=case, batch_bytes=9000)
            data = xgboost.ExtMemQuantileDMatrix(batches, nthread=1)
            results[case] = [data.num_row(), data.num_col(), len(data.get_group())]
            model = xgboost.train({"objective": "reg:squarederror", "nthread": 1}, data, 5)
            if rank == 0:
                model.save_model(f"{case}.ubj")
        Path(f"rank{rank}.json").write_text(json.dumps(results))


def bring_up_loopback():
    with socket.socket() as control_socket:
        fcntl.ioctl(control_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


if __name__ == "__main__":
    bring_up_loopback()
    tracker = RabitTracker(n_workers=2, host_ip="127.0.0.1")
    tracker.start()
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        pool.map(run_worker, [tracker.worker_args()] * 2, chunksize=1)
