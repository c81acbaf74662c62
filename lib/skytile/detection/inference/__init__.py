"""Running a model over images: slice, answer in batches, and merge at seams, on either engine."""

from collections.abc import Iterator, Sequence
from functools import partial

from skytile.core.threads import map_ahead, usable_cores
from skytile.detection.inference.answers import Answered, Detected, Failed, answered, by_image
from skytile.detection.inference.slicing import Input, Slicer
from skytile.detection.models import Model, Placement
from skytile.detection.settings import Options
from skytile.engines import uses_ray

__all__ = ["Detected", "Failed", "Input", "Slicer", "detect"]


def detect(
    model: Model, slicer: Slicer, inputs: Sequence[Input], options: Options
) -> Iterator[Detected | Failed]:
    """A result for each input, as they finish."""
    if not inputs:
        return iter(())
    if uses_ray(options.engine):
        from skytile.detection.inference.on_ray import on_ray

        return by_image(on_ray(model, slicer, inputs, options))
    return by_image(_in_this_process(model, slicer, inputs, options))


def _in_this_process(
    model: Model, slicer: Slicer, inputs: Sequence[Input], options: Options
) -> Iterator[Answered]:
    cores = options.workers or usable_cores()
    detector, on_gpu, callers = model.load(Placement(options.device, cores, options.kept_score))
    batches = slicer.batches(inputs, options.batch or slicer.batch_size(on_gpu))
    answer = partial(answered, detector, options.kept_score)
    if callers == 1:
        return map(answer, batches)  # on the thread that built it, as some frameworks demand
    # Results are taken in order, so a spare batch keeps a core busy that finishes out of turn.
    return map_ahead(answer, batches, callers + 1)
