"""The public names for rows."""

from ._options import RowOptions
from ._read import Rows, RowSource, open_rows, read_rows, scan_rows
from ._write import RowWriter, write_rows

__all__ = [
    "RowOptions",
    "RowSource",
    "RowWriter",
    "Rows",
    "open_rows",
    "read_rows",
    "scan_rows",
    "write_rows",
]
