"""Start-up is most of a small run. These spare what most jobs have no use for."""

import atexit
import gc
import os
import sys


def before_imports() -> None:
    # The work is spread over threads already, and OpenBLAS's own spin while they wait.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports and manifest rows make many objects and few cycles, and the end frees them all.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


def keep_arrow_from_pandas() -> None:
    """Arrow imports pandas for its first array, which takes as long as cutting 25 frames."""
    import pyarrow

    path, sys.path = sys.path, []  # Arrow looks for it only once
    try:
        pyarrow.array([])
    finally:
        sys.path = path
