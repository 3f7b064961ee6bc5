"""Runs one suite: ``python -m benchmarks SUITE [FILTER ...]``."""

import argparse
import os
from importlib import import_module

THREAD_VARIABLES = (
    "SHARDMILL_NUM_THREADS",
    "OMP_NUM_THREADS",
    "POLARS_MAX_THREADS",
    "NUMEXPR_NUM_THREADS",
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("suite", help="a module of the benchmarks package")
    parser.add_argument("filters", nargs="*", help="run only cases whose name contains a filter")
    parser.add_argument("--threads", type=int, default=2, help="for Shardmill and every peer")
    options = parser.parse_args()
    # Libraries read these when they are imported.
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(options.threads)))
    os.environ.update(OMP_WAIT_POLICY="passive", DGLBACKEND="pytorch")

    import shardmill

    from . import harness

    def is_selected(name: str) -> bool:
        return not options.filters or any(substring in name for substring in options.filters)

    print(f"\n## {options.suite} ({options.threads} threads, {shardmill.simd_level()})\n")
    suite = import_module(f"benchmarks.{options.suite}")
    harness.run_cases(suite.generate_cases(is_selected))


main()
