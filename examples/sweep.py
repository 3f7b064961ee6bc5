"""Turns word counts into frequencies: in memory, and from one file to another."""

import tempfile
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

import shardmill as sm

counts = csr_array(np.random.default_rng(0).poisson(0.05, (5000, 2000)))
frequencies = sm.sweep(counts, "/", "sum")
print(f"{counts.nnz:,} counts; each row now sums to {sm.aggregate(frequencies, 'sum').mean():.6f}")

with tempfile.TemporaryDirectory() as directory:
    source = Path(directory, "counts.mtx")
    target = Path(directory, "frequencies.bin")
    sm.write_matrix(source, counts)
    sm.sweep_file(source, target, "/", "sum")
    result = sm.open_matrix(target)
    print(f"From Matrix Market to SystemDS blocks: {result.shape}, {result.nnz:,} entries")
    assert (sm.read_matrix(result) != frequencies).nnz == 0
