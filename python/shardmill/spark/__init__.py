"""Shardmill on PySpark 4: a data source, and a matrix with fused sweeps.

Each Spark partition reads one part. Paths must be on a file system that is mounted at the same
path on the driver and all executors.
"""

from ._datasource import register
from ._matrix import BlockMatrix

__all__ = ["BlockMatrix", "register"]
