"""This process's place among MPI ranks, without starting MPI where nobody asked for it."""

import gc
import os
import sys
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits


def _world() -> Any:
    mpi = sys.modules.get("mpi4py.MPI")
    running = mpi is not None and mpi.Is_initialized() and not mpi.Is_finalized()
    return mpi.COMM_WORLD if mpi and running and mpi.COMM_WORLD.size > 1 else None


def rank() -> int:
    """Return the MPI rank; 0 in a serial run."""
    return int(world.rank) if (world := _world()) else 0


def ranks() -> int:
    """Return the number of MPI ranks; 1 in a serial run."""
    return int(world.size) if (world := _world()) else 1


def abort_other_ranks() -> None:
    """End the whole MPI job, whose other ranks would otherwise wait for this one for ever."""
    if world := _world():
        sys.stderr.flush()
        world.Abort(1)


def limit_threads() -> None:
    """Keep BLAS, and under MPI also CAMB, to one thread unless OMP_NUM_THREADS says otherwise.

    The matrices of one sample are too small to gain from threads.
    """
    if "OMP_NUM_THREADS" in os.environ:
        return
    if ranks() > 1:
        os.environ["OMP_NUM_THREADS"] = "1"
    threadpool_limits(1, user_api=None if ranks() > 1 else "blas")


def freeze_imports(program: str) -> None:
    """If this process is that `program`, spare it from searching all imports for garbage.

    That takes a tenth of a short run, most of it at the exit.
    """
    if Path(sys.argv[0]).name == program:
        gc.freeze()
