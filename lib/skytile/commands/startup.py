"""Process-wide settings for the command line. Each figure is of `tile` on 49 small frames."""

import atexit
import gc
import os
import sys


def before_imports() -> None:
    # The work is on threads already, and OpenBLAS's own spin while idle: 14% more CPU time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Collecting every object just before the process ends adds 7% to the run.
    atexit.register(gc.freeze)


def keep_arrow_from_pandas() -> None:
    """Arrow imports pandas for its first array, which adds 20% to the run."""
    import pyarrow

    path, sys.path = sys.path, []  # Arrow looks for it only once
    try:
        pyarrow.array([])
    finally:
        sys.path = path
