"""Running the training loop on several workers, through Ray Train."""

import os
import tempfile
from collections.abc import Callable

from skytile.core.errors import SkytileError, UsageError
from skytile.detection.settings import wants_gpus
from skytile.engines.ray import connected


def on_ray_workers(work: Callable[[], None], workers: int, device: str) -> None:
    ray = connected()
    from ray.train import RunConfig, ScalingConfig, TrainingFailedError
    from ray.train.torch import TorchTrainer

    resources = ray.cluster_resources()
    use_gpu = wants_gpus(device, resources)
    kind = "GPU" if use_gpu else "CPU"
    present = int(resources.get(kind, 0))
    if present < workers and "RAY_ADDRESS" not in os.environ:  # a cluster may yet add nodes
        raise UsageError(f"--workers is {workers}, but the {kind}s here number {present}")

    # Ray Train insists on a folder of its own, though everything that matters goes to RUN.
    with tempfile.TemporaryDirectory() as scratch:
        trainer = TorchTrainer(
            lambda: _with_short_errors(work),
            scaling_config=ScalingConfig(num_workers=workers, use_gpu=use_gpu),
            run_config=RunConfig(storage_path=scratch),
        )
        try:
            trainer.fit()
        except TrainingFailedError as error:
            for failure in getattr(error, "worker_failures", {}).values():
                if isinstance(failure, SkytileError):
                    raise failure from None
            raise SkytileError(
                f"a Ray worker failed; the same command goes on from the last checkpoint. {error}"
            ) from error


def _with_short_errors(work: Callable[[], None]) -> None:
    """Ray logs a failure with all its causes. It must be raised, to stop the other ranks."""
    try:
        work()
    except SkytileError as error:
        raise error.with_traceback(None) from None
