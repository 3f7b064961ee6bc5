"""Assertions and factories for rows, shared by the tests of every area that reads them."""

import numpy as np
import pytest
from scipy import sparse

import shardmill as sm

ROW_FIELDS = ("X", "label", "weight", "qid", "group", "base_margin", "field")


def to_bits(value):
    """Converts an array or a sparse matrix to a value that compares bit for bit."""
    if sparse.issparse(value):
        return value.shape, value.indptr.tolist(), value.indices.tolist(), to_bits(value.data)
    return None if value is None else (value.dtype, value.shape, value.tobytes())


def _concatenate_chunks(chunks):
    if chunks[0] is None:
        assert all(chunk is None for chunk in chunks)
        return None
    if not sparse.issparse(chunks[0]):
        return np.concatenate(chunks)
    assert len({chunk.shape[1] for chunk in chunks}) == 1
    row_lengths = np.concatenate([[0], *(np.diff(chunk.indptr) for chunk in chunks)])
    data = np.concatenate([chunk.data for chunk in chunks])
    indices = np.concatenate([chunk.indices for chunk in chunks])
    shape = (len(row_lengths) - 1, chunks[0].shape[1])
    return sparse.csr_array((data, indices, row_lengths.cumsum()), shape)


def assert_concatenation_equals(chunks, expected):
    """Asserts that the `Rows` in `chunks` concatenate to `expected`, bit for bit."""
    chunks = list(chunks)
    for name in ROW_FIELDS:
        actual = _concatenate_chunks([getattr(chunk, name) for chunk in chunks])
        assert to_bits(actual) == to_bits(getattr(expected, name)), name
    assert all(
        (chunk.names, chunk.categories) == (expected.names, expected.categories) for chunk in chunks
    )


def assert_split_invariant(source, part_counts=(2, 3, 7), batch_bytes=(1, 500), **options):
    """Asserts that reading in parts and batches equals one full read, and returns that read."""
    all_rows = sm.read_rows(source, **options)
    opened = sm.open_rows(source, **options)
    for part_count in part_counts:
        parts = (sm.read_rows(opened, part=(index, part_count)) for index in range(part_count))
        assert_concatenation_equals(parts, all_rows)
    for size in batch_bytes:
        scans = (sm.scan_rows(opened, part=(index, 3), batch_bytes=size) for index in range(3))
        assert_concatenation_equals((batch for scan in scans for batch in scan), all_rows)
    return all_rows


def capture_read_error(source, **options):
    """Returns the `DataError` that `read_rows` must raise."""
    with pytest.raises(sm.DataError) as caught:
        sm.read_rows(source, **options)
    return caught.value


def make_random_sparse(row_count, column_count, density=0.3, dtype=np.float32, seed=0):
    rng = np.random.default_rng(seed)
    shape = (row_count, column_count)
    values = rng.standard_normal(shape) * 10.0 ** rng.integers(-8, 8, shape)
    return sparse.csr_array((values * (rng.random(shape) < density)).astype(dtype))
