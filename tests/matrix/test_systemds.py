"""SystemDS reads Shardmill's output. SHARDMILL_SYSTEMDS is the directory of its Python package."""

import os
import subprocess

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

import shardmill as sm

pytestmark = pytest.mark.extra

FORMATS = ["binary", "text", "mm", "csv", "systemds-csv", "libsvm"]


def create_matrices():
    rng = np.random.default_rng(0)
    mixed = sp.random(2100, 1030, 0.0004, random_state=rng).toarray()
    mixed[1000:2000, 1000:] = 7
    mixed[2000:, :1000] = rng.random((100, 1000)) < 0.1
    return {
        "special": np.array([[1, np.nan, -2.5], [0, 0, 0], [1e-7, -np.inf, np.inf], [1e21, 0, 0]]),
        "tall": rng.standard_normal((3001, 17)),
        "mixed": sp.csr_array(mixed),
        "column": np.eye(1200, 1),
        "zero": np.zeros((3, 4)),
    }


@pytest.fixture(scope="module")
def systemds_output(tmp_path_factory):
    """A directory in which SystemDS has read each matrix in each format and written it again."""
    directory = tmp_path_factory.mktemp("systemds")
    script = []
    for name, X in create_matrices().items():
        for format in FORMATS:
            sm.write_matrix(directory / f"{name}-{format}", X, format)
            variable = f"X{len(script)}"
            format_argument = ', format="csv"' if format == "csv" else ""
            script.append(f'{variable} = read("{name}-{format}"{format_argument})')
            script.append(f'write({variable}, "{name}-{format}-copy", format="binary")')
    (directory / "copy.dml").write_text("\n".join(script))
    package = os.environ["SHARDMILL_SYSTEMDS"]
    class_path = f"{package}/SystemDS.jar:{package}/lib/*"
    argv = ["java", "--add-modules=jdk.incubator.vector", "-cp", class_path]
    argv += ["org.apache.sysds.api.DMLScript", "-exec", "singlenode", "-f", "copy.dml"]
    result = subprocess.run(argv, cwd=directory, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0 and "Error" not in result.stdout, result.stdout + result.stderr
    return directory


@pytest.mark.parametrize("format", FORMATS)
def test_output_is_readable_by_systemds(systemds_output, format):
    for name, X in create_matrices().items():
        actual = sm.read_matrix(systemds_output / f"{name}-{format}-copy")
        assert_array_equal(*(sp.csr_array(Y).toarray() for Y in (actual, X)), name)
