"""Big ML and simulation data files as training-ready arrays, split over any number of workers.

Open a source once, then read any ``part=(k, n)`` of it. The split never changes the answer, and
invalid data raises a `DataError` with its position.
"""

from importlib import import_module

from ._errors import DataError as DataError
from ._native import __version__ as __version__
from ._native import num_threads as num_threads
from ._native import set_num_threads as set_num_threads
from ._native import simd_level as simd_level

# Not imported from `typing`, which alone would double the command's start-up time.
TYPE_CHECKING = False

if TYPE_CHECKING:
    from ._graph import *  # noqa: F403
    from ._matrix import *  # noqa: F403
    from ._particles import *  # noqa: F403
    from ._rows import *  # noqa: F403
else:
    # The subpackages load on first use, so that the command starts without importing NumPy.
    _SUBPACKAGES = ("._rows", "._graph", "._particles", "._matrix")
    _EAGER_NAMES = ("DataError", "num_threads", "set_num_threads", "simd_level")

    def __getattr__(name: str) -> object:
        if name == "__all__":
            return __dir__()
        if not name.startswith("_"):
            for subpackage in (import_module(subpackage, __name__) for subpackage in _SUBPACKAGES):
                if name in subpackage.__all__:
                    return globals().setdefault(name, getattr(subpackage, name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        subpackages = (import_module(subpackage, __name__) for subpackage in _SUBPACKAGES)
        return [*_EAGER_NAMES, *(name for subpackage in subpackages for name in subpackage.__all__)]
