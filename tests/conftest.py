"""Fixtures shared by all test suites.

`scripts/test` selects suites by marker. A selected test never skips: a missing dependency is a
failure.
"""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import shardmill as sm

COMMAND_TIMEOUT_SECONDS = 120

# A shell starts background jobs with SIGINT ignored, and subprocesses would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def samples():
    """The directory of public sample files. Tests that use it get the `samples` marker."""
    directory = os.environ.get("SHARDMILL_SAMPLES")
    assert directory and Path(directory).is_dir(), "set SHARDMILL_SAMPLES to the samples directory"
    return Path(directory)


@pytest.fixture(scope="session")
def test_data():
    """The directory of small data files in the repository."""
    return Path(__file__).parent / "data"


@pytest.fixture(scope="session")
def run_command():
    """Runs `shardmill`, asserts its exit status and returns the `CompletedProcess`."""

    def run(*arguments, status=0, **options):
        argv = [sys.executable, "-m", "shardmill", *map(str, arguments)]
        options = {"text": True, **options}
        result = subprocess.run(
            argv, capture_output=True, timeout=COMMAND_TIMEOUT_SECONDS, **options
        )
        assert result.returncode == status, result.stderr
        return result

    return run


@pytest.fixture
def set_threads():
    """`set_num_threads`, reset to the default after the test."""
    yield sm.set_num_threads
    sm.set_num_threads(None)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "samples" in item.fixturenames:
            item.add_marker(pytest.mark.samples)
