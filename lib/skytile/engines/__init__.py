"""An engine maps a stage over batches of an Arrow table: on threads here, or on Ray Data."""

import os

from skytile.core.progress import Progress
from skytile.core.threads import usable_cores
from skytile.engines.cores import Cores
from skytile.engines.engine import Engine, Stage
from skytile.engines.local import LocalEngine

__all__ = ["Cores", "Engine", "LocalEngine", "Stage", "choose_engine", "uses_ray"]


def uses_ray(name: str) -> bool:
    """Ray sets RAY_ADDRESS for the jobs that it runs."""
    return name == "ray" or (name == "auto" and bool(os.environ.get("RAY_ADDRESS")))


def choose_engine(name: str, workers: int | None, progress: Progress) -> Engine:
    if uses_ray(name):
        from skytile.engines.ray import RayEngine

        return RayEngine(workers or 0, progress)
    return LocalEngine(workers or usable_cores(), progress)
