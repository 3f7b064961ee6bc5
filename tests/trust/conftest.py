import multiprocessing
import resource
import warnings

import pytest

TIMEOUT_SECONDS = 120


@pytest.fixture
def start_subprocess():
    """Starts `target` in a forked process, under resource limits such as ``RLIMIT_AS=2**32``."""
    processes = []

    def start(target, **limits):
        def run_with_limits():
            for name, limit in limits.items():
                resource.setrlimit(getattr(resource, name), (limit, limit))
            target()

        process = multiprocessing.get_context("fork").Process(target=run_with_limits)
        processes.append(process)
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            process.start()
        return process

    yield start
    for process in processes:
        process.kill()


@pytest.fixture
def assert_subprocess_succeeds(start_subprocess):
    """Asserts that `target` returns in a forked process, with no exception, signal or timeout."""

    def run(target, **limits):
        process = start_subprocess(target, **limits)
        process.join(TIMEOUT_SECONDS)
        assert process.exitcode == 0

    return run
