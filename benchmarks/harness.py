"""Times Shardmill and its peers alternately, checks their results, and prints the ratios.

A suite is a module of this package with a generator `generate_cases(is_selected)`. It generates
its inputs from a seed, and only for the cases whose name `is_selected` accepts.
"""

from __future__ import annotations

import ctypes
import gc
import math
import os
import shutil
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

DATA_DIRECTORY = Path(os.environ.get("SHARDMILL_BENCH_DATA", Path(__file__).parent / "data"))
ROUND_COUNT = 3
#: A peer's call that exceeds this timeout runs to completion, but is not repeated.
REPEAT_TIMEOUT_SECONDS = 8.0

CaseFilter = Callable[[str], bool]


@dataclass
class Case:
    """One workload, run by Shardmill and by each peer."""

    name: str
    run_shardmill: Callable[[], Any]
    peers: dict[str, Callable[[], Any]]
    #: Takes Shardmill's result and a peer's, and asserts that they match.
    check: Callable[[Any, Any], None]
    #: The amount of work and its unit, used to compute throughput: ``(250.0, "MB")``.
    work: tuple[float, str] | None = None
    #: Calls per timing, for workloads too short to time in one call.
    call_count: int = 1
    #: Runs before each timing, untimed, for example to remove an output file.
    prepare: Callable[[], Any] | None = None
    #: Cases of one group get a geometric mean of their ratios to the best peer.
    group: str | None = None
    #: Lower bounds on the time, such as a memory copy. Timed, but neither checked nor averaged.
    lower_bounds: dict[str, Callable[[], Any]] | None = None


@dataclass
class TimedResult:
    """A result whose `seconds` replaces the measured time, for example to exclude start-up."""

    result: Any
    seconds: float


@dataclass
class Measurement:
    seconds: float = math.inf
    peak_bytes: int = 0


def get_or_create_input(name: str, write: Callable[[Path], Any]) -> Path:
    """Returns the path of the input `name`, calling `write` to create it if it does not exist."""
    path = DATA_DIRECTORY / name
    if not path.exists():
        DATA_DIRECTORY.mkdir(parents=True, exist_ok=True)
        temporary_path = DATA_DIRECTORY / f"temporary-{name}"
        write(temporary_path)
        temporary_path.rename(path)
    return path


def make_directory_cleaner(directory: Path) -> Callable[[], None]:
    """Returns a `prepare` hook that empties `directory`, so no timing includes deleting a file."""

    def clear_directory() -> None:
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir(parents=True)

    return clear_directory


def _read_memory_bytes(field: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(field))


def _time_call(call: Callable[[], Any], case: Case, best: Measurement) -> Any:
    if case.prepare:
        case.prepare()
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    if case.call_count == 1:
        # In a virtual machine, the first access to idle memory can be 30 times slower.
        np.ones(max(1 << 30, 2 * best.peak_bytes), np.uint8)
    Path("/proc/self/clear_refs").write_text("5")  # Resets VmHWM, the peak resident set size.
    initial_rss_bytes = _read_memory_bytes("VmRSS")
    start = time.perf_counter()
    for _ in range(case.call_count):
        result = call()
    seconds = (time.perf_counter() - start) / case.call_count
    best.peak_bytes = max(best.peak_bytes, _read_memory_bytes("VmHWM") - initial_rss_bytes)
    if isinstance(result, TimedResult):
        result, seconds = result.result, result.seconds
    best.seconds = min(best.seconds, seconds)
    return result


def measure_case(case: Case) -> tuple[Measurement, dict[str, Measurement]]:
    """Returns the minimum time and peak memory of Shardmill, and of each peer and lower bound."""
    baseline_calls = case.peers | (case.lower_bounds or {})
    shardmill = Measurement()
    baselines = {name: Measurement() for name in baseline_calls}
    for round_index in range(ROUND_COUNT):
        result = _time_call(case.run_shardmill, case, shardmill)
        for name, call in baseline_calls.items():
            if round_index == 0 and name in case.peers:
                case.check(result, _time_call(call, case, baselines[name]))
            elif round_index == 0 or baselines[name].seconds < REPEAT_TIMEOUT_SECONDS:
                _time_call(call, case, baselines[name])
        del result
    return shardmill, baselines


def _format_duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{_format_number(seconds * scale)} {unit}"


def _format_number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def run_cases(cases: Iterable[Case]) -> None:
    """Measures each case and prints a Markdown table with one row per peer."""
    print("| Case | Shardmill | Rate | Peer | Peer time | Ratio | Peak MB, Shardmill / peer |")
    print("|---|--:|--:|---|--:|--:|--:|")
    log_ratios_by_group: dict[str, list[float]] = {}
    for case in cases:
        shardmill, baselines = measure_case(case)
        rate = ""
        if case.work:
            amount, unit = case.work
            rate = f"{_format_number(amount / shardmill.seconds)} {unit}/s"
        leading_columns = f"{case.name} | {_format_duration(shardmill.seconds)} | {rate}"
        for name, baseline in baselines.items():
            ratio = f"{_format_number(baseline.seconds / shardmill.seconds)}x"
            duration = _format_duration(baseline.seconds)
            peaks = f"{shardmill.peak_bytes / 1e6:,.0f} / {baseline.peak_bytes / 1e6:,.0f}"
            print(
                f"| {leading_columns} | {name} | {duration} | {ratio} | {peaks} |",
                flush=True,
            )
            leading_columns = " | | "
        if case.group:
            best_seconds = min(baselines[name].seconds for name in case.peers)
            log_ratios_by_group.setdefault(case.group, []).append(
                math.log(best_seconds / shardmill.seconds)
            )
    for group, log_ratios in log_ratios_by_group.items():
        case_count = len(log_ratios)
        mean = _format_number(math.exp(sum(log_ratios) / case_count))
        print(f"| {group}: geometric mean of {case_count} | | | best peer | | {mean}x | |")
