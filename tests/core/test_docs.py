"""Runs the Python code in the README and the manual, each page's blocks in order."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def extract_python_code(page):
    return "\n".join(
        re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    )


@pytest.mark.parametrize(
    "page", list(filter(extract_python_code, PAGES)), ids=lambda page: page.name
)
def test_python_blocks_run(page, tmp_path, test_data):
    (tmp_path / "tests").symlink_to(test_data.parent)
    result = subprocess.run(
        [sys.executable, "-c", extract_python_code(page)],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_demo_runs_all_five_jobs():
    result = subprocess.run(
        [sys.executable, ROOT / "examples/demo.py"], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert "== 5." in result.stdout and result.stdout.endswith("0.25,0,0.75\n0.25,0.25,0.5\n")


def test_chart_matches_performance_tables():
    assert (
        runpy.run_path(ROOT / "benchmarks/chart.py")["render_chart"]()
        == (ROOT / "docs/speed.svg").read_text()
    )
