"""Exactness, extreme magnitudes and missing values, against fractions and scikit-learn."""

import math
import pickle
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import preprocessing

import shardmill as sm
from matrix.matrix_checks import to_dense
from shardmill._arrays import pack_matrix
from shardmill._matrix.sweeps import parse_plan

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

STORAGES = [np.array, np.asfortranarray, sp.csr_array, sp.csc_array]
AGGREGATES = "sum mean var std l1 l2 sumsq prod min max maxabs argmin argmax".split()  # noqa: SIM905
SWEEPS = [("/", name) for name in AGGREGATES]
SWEEPS += [("standardize", None), ("softmax", None), ("normalize", "l2"), ("normalize", "max")]


def create_matrix(shape, exponent_limit, dtype=np.float64):
    """Values of both signs within 2**±exponent_limit, of which a third are zero."""
    rng = np.random.default_rng([*shape, exponent_limit])
    exponents = rng.integers(-exponent_limit, exponent_limit + 1, shape)
    X = np.ldexp(rng.standard_normal(shape), exponents)
    return np.where(rng.random(shape) < 1 / 3, 0, X).astype(dtype)


def compute_variance(values):
    values = [Fraction(value) for value in values.tolist()]
    return (sum(x * x for x in values) - sum(values) ** 2 / len(values)) / len(values)


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize(
    ("dtype", "exponent_limit"),
    [("f4", 0), ("f4", 12), ("f4", 100), ("f8", 0), ("f8", 15), ("f8", 60), ("f8", 1000)],
)
def test_column_and_full_sums_are_correctly_rounded(storage, dtype, exponent_limit):
    for shape in [(5, 3), (40_000, 3), (700, 70), (20, 9000)]:
        X = create_matrix(shape, exponent_limit, dtype)
        # The total is then far smaller than the terms, so any lost bit changes it.
        X = np.concatenate([X, -X[np.argsort(abs(X[:, 0]))[2:]]])
        expected = np.array([math.fsum(column) for column in X.T.tolist()], dtype)
        assert_array_equal(sm.aggregate(storage(X), "sum", axis=0), expected)
        total = sm.aggregate(storage(X), "sum", axis=None)
        assert total == X.dtype.type(math.fsum(X.ravel().tolist()))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("row_count", [8, 512])
def test_sums_are_exact_on_both_sides_of_every_window_limit(dtype, row_count):
    """Full mantissas of one sign make the partial sums as long as they can be."""
    rng = np.random.default_rng(0)
    precision = np.finfo(dtype).nmant + 1
    mantissas = (2**precision - 1 - 2 * rng.integers(0, 99, (row_count, 200))).astype(dtype)
    for gap in range(0, 100 if dtype == "f4" else 230):
        for outlier_rows in [slice(-1, None), slice(4, None)]:
            exponents = np.full((row_count, 1), -precision)
            exponents[outlier_rows] += gap if outlier_rows.start == 4 else -gap
            X = np.ldexp(mantissas, exponents).astype(dtype)
            # A second batch cancels all but the smallest values, which exposes their last bits.
            is_large = exponents[:, 0] > exponents.min()
            partial = parse_plan("+", "sum", 0).partial(200)
            partial.add(X)
            partial.add(pack_matrix(sp.csr_array(-X[is_large].astype(float))))
            expected = [math.fsum(column) for column in X[~is_large].T.tolist()]
            assert_array_equal(partial.finish().apply(np.zeros((1, 200)))[0], expected)


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize(
    ("exponent_limit", "offset"), [(0, 0), (0, 1e15), (14, 0), (40, 1), (400, 0)]
)
def test_column_variance_has_two_roundings(storage, exponent_limit, offset):
    X = create_matrix((1024, 5), exponent_limit) + offset
    # Division by the square of 1024 is exact, which leaves one rounding.
    expected = [float(compute_variance(column)) for column in X.T]
    assert_array_equal(sm.aggregate(storage(X), "var", axis=0), expected)


@pytest.mark.parametrize("storage", STORAGES)
def test_products_are_accurate_despite_intermediate_overflow(storage):
    X = np.random.default_rng(0).lognormal(size=(700, 4)) * [1, -1, 1, 1]
    expected = [float(math.prod(map(Fraction, column))) for column in X.T.tolist()]
    assert_allclose(sm.aggregate(storage(X), "prod", axis=0), expected, rtol=3e-16)
    integers = np.random.default_rng(0).integers(-30, 31, (10, 2000))
    assert_array_equal(sm.aggregate(storage(integers), "prod", axis=0), integers.prod(0))
    X = np.array(
        [[1e200, 1e200, 1e-200, 1e-100], [1e-160, 1e-160, 1e150, 1e150], [1e300] * 3 + [0]]
    )
    assert_allclose(sm.aggregate(storage(X), "prod"), [1e100, 1e-20, 0], rtol=1e-15)
    assert_allclose(sm.aggregate(storage(X.T), "prod", axis=0), [1e100, 1e-20, 0], rtol=1e-15)


@pytest.mark.parametrize(("op", "aggregate"), SWEEPS)
@pytest.mark.parametrize(
    ("dtype", "exponent_limit"), [("f4", 10), ("f8", 2), ("f8", 7), ("f8", 900)]
)
def test_results_are_identical_for_any_partitioning_merge_tree_and_storage(
    op, aggregate, dtype, exponent_limit
):
    rng = np.random.default_rng(0)
    X = create_matrix((3000, 7), exponent_limit, dtype)
    X[:, 0], X[:, 1], X[:, 2] = rng.lognormal(0, 0.1, 3000), 0.1, np.sign(X[:, 2])
    for axis in [0, None]:
        plan = parse_plan(op, aggregate, axis)
        expected = sm.sweep(X, op, aggregate, axis=axis)
        for storage in STORAGES:
            actual = to_dense(sm.sweep(storage(X), op, aggregate, axis=axis))
            assert_array_equal(actual[X != 0], expected[X != 0])
        partials = []
        for index, rows in enumerate(np.split(X, np.sort([5, 5, *rng.integers(0, 3000, 9)]))):
            partial = plan.partial(7)
            for batch_index, batch in enumerate(np.array_split(rows, 3)):
                partial.add(pack_matrix(sp.csr_array(batch) if index >> batch_index & 1 else batch))
            partials.append(pickle.loads(pickle.dumps(partial)))
        while len(partials) > 1:
            index = rng.integers(len(partials) - 1)
            partials[index].merge(partials.pop(index + 1))
        assert_array_equal(partials[0].finish().apply(X), expected)


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("axis", [1, 0, None])
@pytest.mark.parametrize(
    ("dtype", "exponent"),
    [("f8", exponent) for exponent in (-1074, -1040, -665, -520, 510, 665, 1020)]
    + [("f4", exponent) for exponent in (-149, -135, -80, 80, 124)],
)
def test_quotients_do_not_depend_on_the_magnitude(storage, axis, dtype, exponent):
    for shape in [(6, 5), (300, 290)]:
        X = np.random.default_rng(0).choice([-15, 0, 3, 4, 13, 14, 15], shape).astype(dtype)
        scaled = storage(np.ldexp(X, exponent))
        tolerance = 8 * np.finfo(dtype).eps
        sweeps = [("normalize", norm) for norm in ("l1", "l2", "max")] + [("standardize", None)]
        for op, aggregate in sweeps + [("/", name) for name in ("sum", "mean", "std", "l2")]:
            expected = to_dense(sm.sweep(storage(X), op, aggregate, axis=axis))
            actual = to_dense(sm.sweep(scaled, op, aggregate, axis=axis))
            assert_allclose(actual, expected, tolerance, tolerance, err_msg=f"{op} {aggregate}")
        for name in ["mean", "std", "l2"]:
            expected = np.ldexp(sm.aggregate(X, name, axis=axis), exponent)
            actual = sm.aggregate(scaled, name, axis=axis)
            assert_allclose(actual, expected, tolerance, np.finfo(dtype).smallest_subnormal)


def test_mixed_magnitudes_in_one_matrix_are_scaled_independently():
    X = np.array([[3e200, 4e200], [3, 4], [3e-200, 4e-200], [0, 0], [1.2e308, 1.6e308]])
    expected = np.where(X == 0, 0, [0.6, 0.8])
    assert_allclose(sm.normalize(X), expected, rtol=1e-15)
    assert_allclose(sm.normalize(X.T.copy(), axis=0), expected.T, rtol=1e-15)
    assert sm.aggregate([[1e308, 1e308, -1e308]], "sum") == [1e308]
    assert_allclose(sm.aggregate([[1.2e154, -1.2e154] * 4], "var"), [1.44e308], rtol=1e-15)


@pytest.mark.parametrize("storage", STORAGES)
def test_constants_center_to_zero(storage):
    X = np.full((1001, 6), [0.1, 1e9 / 3, 0, 1e300 / 7, np.finfo(float).max, 1e-320])
    assert not sm.standardize(storage(X)).any()
    assert not sm.standardize(storage(X.T), axis=1).any()
    assert not sm.aggregate(storage(X), "var", axis=0).any()


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("row_count", [9, 2000])
def test_standardize_and_normalize_skip_missing_values(storage, dtype, row_count):
    X = create_matrix((row_count, 6), 1, dtype)
    X[::4, 0] = np.nan
    X[1, 1] = np.nan
    X[:, 2] = np.nan
    X[1:, 3] = np.nan
    tolerance = 100 * np.finfo(dtype).eps
    cases = [("standardize", None, lambda X: preprocessing.StandardScaler().fit_transform(X))]
    for norm in ["l1", "l2", "max"]:

        def normalize_present(X, norm=norm):
            return preprocessing.normalize(np.nan_to_num(X), norm, axis=0) + 0 * X

        cases.append(("normalize", norm, normalize_present))
    for op, norm, reference in cases:
        expected = reference(X.astype(float))
        for actual in [
            to_dense(sm.sweep(storage(X), op, norm, axis=0)),
            to_dense(sm.sweep(storage(X.T), op, norm, axis=1)).T,
        ]:
            assert_allclose(actual, expected, tolerance, tolerance)
        expected = reference(X.astype(float).reshape(-1, 1)).reshape(X.shape)
        actual = to_dense(sm.sweep(storage(X), op, norm, axis=None))
        assert_allclose(actual, expected, tolerance, tolerance)
    for name in ["sum", "mean", "std", "l2", "maxabs"]:
        assert np.isnan(sm.aggregate(storage(X), name, axis=0)).tolist() == [True] * 4 + [False] * 2


@pytest.mark.parametrize("storage", STORAGES)
def test_column_softmax_is_accurate_at_any_offset(storage):
    X = 20 * create_matrix((400, 6), 0) + [0, 31, -33, 1e6 + 32, -1e18, 1e308]
    assert_allclose(sm.softmax(storage(X), axis=0), scipy.special.softmax(X, 0), rtol=1e-14)
    X = np.array([[31.9], [32.1], [-1e308]])
    expected = float(1 / (1 + (Decimal(X[0, 0]) - Decimal(X[1, 0])).exp()))
    assert_allclose(sm.softmax(storage(X), axis=0)[1], expected, rtol=1e-15)
    assert sm.softmax(storage([[0.3, 77.7]]), axis=0).tolist() == [[1, 1]]


@pytest.mark.parametrize("storage", STORAGES[:2])
def test_extremes_order_signed_zeros(storage):
    X = storage([[0.0, -0.0, -0.0], [-0.0, 0.0, -0.0]])
    assert np.signbit(sm.aggregate(X, "min", axis=0)).tolist() == [True, True, True]
    assert np.signbit(sm.aggregate(X, "max", axis=0)).tolist() == [False, False, True]


def test_sparse_row_result_is_independent_of_densification_by_other_rows():
    values = np.random.default_rng(0).random((200, 37))
    values[:, ::3] = 0
    # The empty row has variance 0, and 0 ** 0 makes the result dense.
    with_empty_row = np.vstack([values, np.zeros(37)])
    expected = sm.sweep(sp.csr_array(values), "**", "var").toarray()
    actual = sm.sweep(sp.csr_array(with_empty_row), "**", "var")
    assert actual[:-1].tobytes() == expected.tobytes()
