"""The ``shardmill`` command."""

import signal
import sys

from ._native import command


def _connect() -> object:
    from .mpi import world

    return world()


def main() -> int:
    # The command handles Ctrl-C itself; Python's handler would add a traceback.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        return command.run(sys.argv, _connect)
    except BaseException:
        # Errors are agreed between ranks, so this is a bug, and the others would wait for ever.
        if mpi := sys.modules.get("mpi4py.MPI"):
            sys.excepthook(*sys.exc_info())
            mpi.COMM_WORLD.Abort(101)
        raise


if __name__ == "__main__":
    sys.exit(main())
