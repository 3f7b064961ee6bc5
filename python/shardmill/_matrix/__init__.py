"""The public names for matrices."""

from .files import MatrixFile, open_matrix, read_matrix, scan_matrix, sweep_file, write_matrix
from .sweeps import aggregate, normalize, softmax, standardize, sweep

__all__ = [
    "MatrixFile",
    "aggregate",
    "normalize",
    "open_matrix",
    "read_matrix",
    "scan_matrix",
    "softmax",
    "standardize",
    "sweep",
    "sweep_file",
    "write_matrix",
]
