"""The type stubs and the reprs of the public classes."""

import subprocess
import sys

import shardmill as sm


def test_stubs_match_native_module(tmp_path):
    (tmp_path / "allowed").write_text(r".*\.__all__")  # PyO3 adds it to every module.
    argv = [sys.executable, "-m", "mypy.stubtest", "--allowlist=allowed", "shardmill._native"]
    result = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


def test_public_names_are_documented_and_classes_have_a_repr():
    for name in sm.__all__:
        item = getattr(sm, name)
        assert item.__doc__, name
        if isinstance(item, type) and not issubclass(item, dict):
            assert item.__repr__ is not object.__repr__, name
