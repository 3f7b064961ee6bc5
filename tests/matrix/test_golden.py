"""2,116 recorded results of SystemDS 3.4.0, and every case in which Shardmill differs."""

import json
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal

import shardmill as sm
from matrix.matrix_checks import to_dense

GOLDEN = json.loads((Path(__file__).parents[1] / "data/matrix/golden.json").read_text())

#: Shardmill's value at each index where SystemDS's aggregate differs.
KNOWN_DIFFERENCES = {
    # Kahan's sum loses the 1 in [1, 1e16, -1e16], and SystemDS returns the later of two infinities.
    ("dense_edge", "uark+"): {4: 1, 5: nan},
    ("dense_edge", "uarmean"): {4: 1 / 6, 5: nan},
    # An infinity makes SystemDS ignore a NaN, and gives an infinite variance.
    ("dense_edge", "uak+"): {0: nan},
    ("dense_edge", "uasqk+"): {0: nan},
    ("dense_edge", "uarvar"): {5: nan},
    ("dense_edge", "uacvar"): {3: nan, 4: nan},
    # SystemDS's product stops at a zero, before a NaN or an infinity.
    ("dense_edge", "uac*"): {1: nan, 3: nan, 4: nan},
    ("dense_edge", "ua*"): {0: nan},
    ("sparse_edge", "uar*"): {3: nan},
    ("sparse_edge", "uac*"): {4: nan},
    ("sparse_edge", "ua*"): {0: nan},
    # In a row with a NaN, SystemDS's index is arbitrary. Shardmill returns the index of the NaN.
    ("dense_edge", "uarimin"): {2: 2},
    ("dense_edge", "uarimax"): {2: 2},
    ("sparse_edge", "uarimin"): {3: 5},
    ("sparse_edge", "uarimax"): {3: 5},
}
#: These truncate to integers, so the last bit of an aggregate can change the result entirely.
DISCONTINUOUS_OPS = {"%%", "%/%", "bitwAnd", "bitwOr", "bitwXor", "bitwShiftL", "bitwShiftR"}
IEEE_OPS = {"*": np.multiply, "/": np.divide, "^": np.power}


def decode_run_lengths(text, shape):
    runs = [token.partition("x") for token in text.split()]
    values = np.repeat([float(run[0]) for run in runs], [int(run[2] or 1) for run in runs])
    return values.reshape(shape)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("opcode", GOLDEN["aggregates"])
@pytest.mark.parametrize("name", GOLDEN["inputs"])
def test_results_equal_systemds(name, opcode):
    recorded = GOLDEN["inputs"][name]
    case = recorded["cases"][opcode]
    X = decode_run_lengths(recorded["values"], (recorded["rows"], recorded["cols"]))
    stored = sp.csr_array(X) if recorded["sparse"] else X
    aggregate = sm.aggregate(stored, opcode, keepdims=True).astype(float)
    systemds_aggregate = decode_run_lengths(case["aggregate"], aggregate.shape)
    is_known_difference = np.zeros(aggregate.shape, bool)
    for index, value in KNOWN_DIFFERENCES.get((name, opcode), {}).items():
        assert_array_equal(aggregate.flat[index], value)
        is_known_difference.flat[index] = True
    is_close = np.isclose(aggregate, systemds_aggregate, 1e-14, 0, equal_nan=True)
    assert_array_equal(~is_close, is_known_difference)

    for op, text in case["results"].items():
        expected = decode_run_lengths(text, X.shape)
        is_skipped = is_known_difference
        if op in case.get("not_cellwise", []):  # SystemDS skips the operation for zeros.
            expected = IEEE_OPS[op](X, systemds_aggregate)
        if op == "^":  # Java's 1 ^ NaN is NaN.
            expected[X == 1] = 1
        if op in DISCONTINUOUS_OPS:
            is_skipped = is_skipped | ((aggregate != systemds_aggregate) & ~np.isnan(aggregate))
        actual = to_dense(sm.sweep(stored, op, opcode))
        if op in ("/", "%/%"):  # SystemDS loses the sign of a zero that it does not store.
            actual, expected = (np.where(aggregate == 0, abs(Y), Y) for Y in (actual, expected))
        if op in ("*", "/") and recorded["sparse"]:  # Implicit zeros stay zero, as in SciPy.
            expected[X == 0] = 0
        is_compared = ~np.broadcast_to(is_skipped, X.shape)
        assert_allclose(actual[is_compared], expected[is_compared], 1e-11, 1e-13, err_msg=op)
