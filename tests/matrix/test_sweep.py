"""Sweeps in memory, against NumPy, SciPy and scikit-learn."""

import math
import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import preprocessing

import shardmill as sm
from matrix.matrix_checks import to_dense
from shardmill._matrix.sweeps import parse_plan

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

AXES = [1, 0, None]
OPS = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "**": np.power,
    "^": np.power,
    "//": np.floor_divide,
    "%": np.remainder,
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "&&": np.logical_and,
    "||": np.logical_or,
    "xor": np.logical_xor,
    "min": np.minimum,
    "max": np.maximum,
    "1-*": lambda x, a: 1 - x * a,
    "*2": lambda x, a: 2 * x,
    "^2": lambda x, a: x * x,
}
AGGREGATES = {
    name: getattr(np, name)
    for name in ["sum", "mean", "var", "std", "prod", "min", "max", "argmin", "argmax"]
} | {
    "sumsq": lambda x, axis: np.sum(x * x, axis),
    "l1": lambda x, axis: np.sum(abs(x), axis),
    "l2": lambda x, axis: np.sqrt(np.sum(x * x, axis)),
    "maxabs": lambda x, axis: np.max(abs(x), axis),
}


def generate_normal(*shape, dtype=np.float64):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def generate_special_values(dtype=np.float64):
    rng = np.random.default_rng(1)
    X = rng.choice([-7, -2, -0.5, 0, 0, 0, 0, 1, 2, 2.5], (41, 13)).astype(dtype)
    X[3] = 0
    X[:, 5] = 0
    X[7, 2] = np.nan
    X[9, 4] = np.inf
    X[9, 8] = -np.inf
    X[11, 12] = np.inf
    X[20, 2] = np.nan
    return X


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("op", OPS)
def test_operations_match_numpy(op, dtype):
    X = generate_special_values(dtype)
    for axis in AXES:
        for name in ["sum", "min", "argmax"]:
            operand = sm.aggregate(X, name, axis=axis, keepdims=True).astype(dtype)
            result = sm.sweep(X, op, name, axis=axis)
            assert result.dtype == dtype
            assert_allclose(result, OPS[op](X, operand), rtol=2 * np.finfo(dtype).eps)


@pytest.mark.parametrize("storage", [np.array, np.asfortranarray, sp.csr_array, sp.csc_matrix])
@pytest.mark.parametrize("name", AGGREGATES)
def test_aggregates_match_numpy(name, storage):
    special_values = generate_special_values()
    for X in [
        special_values,
        special_values[21:],
        -abs(special_values[21:]),
        generate_normal(5, 3),
        generate_normal(1, 1),
    ]:
        for axis in AXES:
            expected = AGGREGATES[name](X, axis)
            actual = sm.aggregate(storage(X), name, axis=axis)
            assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
            assert_allclose(actual, expected, rtol=1e-14, atol=1e-15)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sweep_matches_numpy_at_lane_and_tile_boundaries(dtype):
    shapes = [(37, column_count) for column_count in range(1, 35)]
    shapes += [(9, 511), (9, 513), (6, 1025), (300, 2049), (3, 70_001), (100_003, 3)]
    tolerance = max(20 * np.finfo(dtype).eps, 1e-12)
    for X in (generate_normal(*shape, dtype=dtype) for shape in shapes):
        X_float64 = X.astype(np.float64)
        for axis in AXES:
            for name in ["mean", "std", "max", "argmin"]:
                expected = X - getattr(X_float64, name)(axis, keepdims=True).astype(dtype)
                assert_allclose(sm.sweep(X, "-", name, axis=axis), expected, tolerance, tolerance)


@pytest.mark.parametrize("storage", [np.array, sp.csr_array])
def test_sums_are_compensated(storage):
    X = generate_normal(300, 1000) * 10.0 ** np.random.default_rng(0).integers(-8, 8, (300, 1000))
    assert_array_equal(sm.aggregate(storage(X), "sum"), [math.fsum(row) for row in X])
    assert_array_equal(sm.aggregate(storage(X), "sum", axis=0), [math.fsum(row) for row in X.T])
    assert sm.aggregate(storage(X), "sum", axis=None) == math.fsum(X.flat)
    assert sm.aggregate(storage([[1, 1e16, -1e16]]), "sum") == [1]
    column = np.full((1 << 20, 1), 0.1, np.float32)
    assert sm.aggregate(storage(column), "mean", axis=0) == np.float32(0.1)


def test_variance_is_accurate_with_large_offset():
    X = np.round(generate_normal(70_000, 9) * 1024) / 1024
    for axis in AXES:
        assert_allclose(sm.aggregate(X + 2.0**30, "var", axis=axis), X.var(axis), rtol=1e-7)


DIGEST_SCRIPT = """
import hashlib, numpy as np, scipy.sparse as sp, shardmill as sm
digest, rng = hashlib.sha256(), np.random.default_rng(0)
for shape in [(2601, 103), (30, 9000)]:
    X = rng.standard_normal(shape) * 10.0 ** rng.integers(-9, 2, shape)
    for X in [X, X.astype("f4"), sp.csr_array(X)]:
        for axis in [1, 0, None]:
            results = [sm.sweep(X, "/", name, axis=axis) for name in ["sum", "var", "l2"]]
            for Y in [*results, sm.softmax(X, axis=axis), sm.standardize(X, axis=axis)]:
                digest.update(Y.data)
print(digest.hexdigest())
"""


def test_results_are_identical_for_any_thread_count_and_simd_level():
    def compute_digest(thread_count, simd_level):
        environment = os.environ | {
            "SHARDMILL_NUM_THREADS": thread_count,
            "SHARDMILL_SIMD": simd_level,
        }
        return subprocess.check_output([sys.executable, "-c", DIGEST_SCRIPT], env=environment)

    assert (
        compute_digest("1", "portable")
        == compute_digest("2", "avx2")
        == compute_digest("5", "avx512")
    )


@pytest.mark.parametrize("op", OPS)
def test_sparse_input_matches_dense_result(op):
    X = generate_special_values()
    for axis in AXES:
        for name in ["sum", "max", "min", "argmin"]:
            expected = sm.sweep(X, op, name, axis=axis)
            if op in ("*", "/"):
                expected[X == 0] = 0
            result = sm.sweep(sp.csr_array(X), op, name, axis=axis)
            assert_array_equal(to_dense(result), expected)
            assert sp.issparse(result) == (not expected[X == 0].any())


def test_duplicate_and_unsorted_entries_are_summed_without_modifying_input():
    X = sp.csr_array(([1.0, 2, 3, 4], [2, 0, 2, 1], [0, 3, 3, 4]), shape=(3, 3))
    assert_array_equal(sm.normalize(X, "max").toarray(), [[0.5, 0, 1], [0, 0, 0], [0, 1, 0]])
    assert X.indices.tolist() == [2, 0, 2, 1]


def test_sparse_result_does_not_alias_input_indices():
    X = sp.csr_array(np.eye(3))
    Y = sm.sweep(X, "/", "sum")
    assert not any(
        np.shares_memory(getattr(X, name), getattr(Y, name)) for name in ["indices", "indptr"]
    )


def test_densifying_huge_sparse_matrix_raises_memory_error():
    X = sp.eye(2_000_000, format="csr")
    with pytest.raises(MemoryError, match="dense 2000000 x 2000000"):
        sm.sweep(X, "-", "mean")
    assert sm.sweep(X, "==", "max").nnz == 2_000_000


@pytest.mark.parametrize("storage", [np.array, np.asfortranarray, sp.csr_array])
@pytest.mark.parametrize("axis", [0, 1])
def test_scalings_match_scikit_learn_and_scipy(storage, axis):
    X = generate_normal(3000, 101) * (generate_normal(101, 3000).T > 0)
    X[5] = 0
    X[:, 7] = 0
    for norm in ["l1", "l2", "max"]:
        expected = preprocessing.normalize(X, norm, axis=axis)
        assert_allclose(to_dense(sm.normalize(storage(X), norm, axis=axis)), expected, rtol=1e-13)
    expected = preprocessing.scale(X, axis=axis)
    assert_allclose(sm.standardize(storage(X), axis=axis), expected, atol=1e-12)
    for softmax_axis in [axis, None]:
        expected = scipy.special.softmax(50 * X, softmax_axis)
        assert_allclose(sm.softmax(storage(50 * X), axis=softmax_axis), expected, rtol=1e-13)


def test_standardize_only_centers_constant_columns():
    assert abs(sm.standardize(np.full((1001, 3), [0.1, 1e9 / 3, 0]))).max() < 1e-6


def test_softmax_handles_huge_and_negative_infinite_elements():
    X = np.full((400_000, 2), -np.inf, np.float32)
    X[-2:] = [[1e30, 0], [1e30, -200]]
    assert_array_equal(sm.softmax(X, axis=0)[-3:], [[0, 0], [0.5, 1], [0.5, 0]])
    assert_array_equal(sm.softmax(X.T.copy())[:, -3:].T, [[0, 0], [0.5, 1], [0.5, 0]])


@pytest.mark.parametrize("axis", AXES)
def test_out_accepts_any_layout_and_overlap(axis):
    X = generate_normal(700, 33)
    expected = sm.standardize(X, axis=axis)
    strided = np.zeros((700, 66))[:, ::2]
    shifted = np.concatenate([X, X[:1]])
    strided[:] = X
    in_place_inputs = [X.copy(), np.asfortranarray(X), strided, X.astype(">f8")]
    source_out_pairs = [
        (X, np.empty_like(X)),
        (X, np.empty_like(X, order="F")),
        (shifted[:-1], shifted[1:]),
    ]
    for source, out in (
        [(Y, Y) for Y in in_place_inputs] + source_out_pairs + [(sp.csc_array(X), np.empty_like(X))]
    ):
        assert sm.standardize(source, axis=axis, out=out) is out
        assert_allclose(out, expected, atol=1e-14)
    for S in [sp.csr_array(X), sp.csc_array(X)]:
        assert sm.normalize(S, axis=axis, out=S) is S
        assert_allclose(S.toarray(), sm.normalize(X, axis=axis))


def test_invalid_out_raises_and_is_unmodified():
    X = np.eye(2)
    S = sp.csr_array(np.eye(2))
    integers = np.eye(2, dtype=int)
    for source, out, error, message in [
        (X, np.zeros((1, 4)), ValueError, "shape"),
        (X, np.zeros((2, 2), "f4"), TypeError, "float64"),
        (integers, integers, TypeError, "float64"),
        (X, np.broadcast_to(0.0, (2, 2)), ValueError, "read-only"),
        (S, S, ValueError, "changes implicit zeros"),
        (X, S, TypeError, "X itself"),
    ]:
        original = to_dense(out).copy()
        with pytest.raises(error, match=message):
            sm.sweep(source, "-", "mean", out=out)
        assert_array_equal(to_dense(out), original)


def test_native_apply_into_validates_out_itself():
    X = np.ones((2, 2))
    read_only = np.frombuffer(bytes(32)).reshape(2, 2)
    for out, message in [(read_only, "read-only"), (np.zeros((2, 4))[:, ::2], "C-contiguous")]:
        with pytest.raises(ValueError, match=message):
            parse_plan("/", "sum", 1).apply_into(X, out)
        assert not out.any()


def test_integer_lists_and_empty_matrices_are_accepted():
    assert_array_equal(sm.sweep([[1, 3]], "/", "sum"), [[0.25, 0.75]], strict=True)
    for shape in [(0, 3), (3, 0), (0, 0)]:
        for axis in AXES:
            for X in [np.zeros(shape), sp.csr_array(shape)]:
                assert sm.sweep(X, "-", "max", axis=axis).shape == shape
                assert_array_equal(sm.aggregate(X, "sum", axis=axis), np.zeros(shape).sum(axis))
    with pytest.raises(ValueError, match="no extremum"):
        sm.aggregate(np.zeros((3, 0)), "max")


@pytest.mark.parametrize(
    "instruction",
    [
        "SPARK°binuaggchain°-°uacmean°A·MATRIX·FP64°_mVar4·MATRIX·FP64",
        "------SPARK binuaggchain - UACMEAN A.MATRIX.FP64 _mVar7.MATRIX.FP64\n",
    ],
)
def test_systemds_instruction_matches_named_sweep(instruction):
    X = generate_normal(4, 3)
    assert_array_equal(sm.sweep(X, instruction), sm.sweep(X, "-", "mean", axis=0))


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (["log", "sum"], {}, "unknown operation"),
        (["/", "uacimax"], {}, "unknown aggregate"),
        (["/", "uack+"], {"axis": 1}, "axis selects each row"),
        (["/", "sum"], {"axis": 2}, "axis must be"),
        (["/"], {}, "needs an aggregate"),
    ],
)
def test_invalid_operation_aggregate_or_axis_is_rejected(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        sm.sweep(np.eye(2), *arguments, **options)
