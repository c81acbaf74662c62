"""Detecting as a Ray Data job: tasks slice images, and a pool of actors holds the model.

A row is one batch. Ray Data splits blocks between any two rows, which would leave partial batches
if a row were a window.
"""

import logging
import os
import pickle
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from skytile.core.errors import SkytileError, UsageError
from skytile.detection.detections import CELL, Detections
from skytile.detection.inference.answers import Answered, answered
from skytile.detection.inference.slicing import Batch, Input, Slicer, Window
from skytile.detection.models import Detector, Model, Placement
from skytile.detection.settings import GPUS_TO_COME, Options, wants_gpus
from skytile.engines.ray import connected

# An actor and a slicing task share a core, so that actors on every core leave room for slicing.
_ACTOR_CPUS, _SLICING_CPUS = 0.75, 0.25
_RETRIES = 10  # Ray Data would retry for ever an image that kills its worker
_BLOCK_BYTES = 16 << 20
_LEAST_IMAGES_A_TASK = 8
_MOST_ACTORS = 1024  # for a pool that grows with the cluster

_WINDOW = pa.struct(
    {"path": pa.string(), "number": pa.int64(), "scale": pa.float64()}
    | dict.fromkeys(("x", "y", "width", "height"), pa.int64())
)
# `ended` holds pickled `Sliced`s. `error` is a pickled SkytileError, which travels as a value
# because Ray prints a traceback for one that is raised.
_SHARED = {"windows": pa.list_(_WINDOW), "ended": pa.list_(pa.binary()), "error": pa.binary()}
_SLICED = pa.schema(_SHARED | {"pixels": pa.list_(pa.large_binary())})
_ANSWERED = pa.schema(_SHARED | {"found": pa.list_(CELL), "failure": pa.list_(pa.string())})


def on_ray(
    model: Model, slicer: Slicer, inputs: Sequence[Input], options: Options
) -> Iterator[Answered]:
    ray = connected()
    try:
        for block in _job(model, slicer, inputs, options).iter_batches(
            batch_size=None, batch_format="pyarrow", prefetch_batches=0
        ):
            yield from map(_from_row, block.to_pylist())
    except (ray.exceptions.RayError, ray.data.exceptions.ExecutionTimeoutError) as error:
        raise SkytileError(
            f"Ray could not finish; the same command goes on from here. {error}"
        ) from error


def _job(model: Model, slicer: Slicer, inputs: Sequence[Input], options: Options) -> Any:
    import ray.data

    logging.getLogger("ray.data").setLevel(logging.ERROR)
    resources = ray.cluster_resources()
    on_gpu = wants_gpus(options.device, resources)
    size = options.batch or slicer.batch_size(on_gpu)
    place = Placement("cuda" if on_gpu else "cpu", 1, options.kept_score)
    try:
        sent = ray.put(model)
    except (TypeError, pickle.PicklingError) as error:
        raise UsageError(
            "the model cannot be sent to workers, as it does not pickle; give a class that "
            "builds it, or use --engine local"
        ) from error

    # With a multiple of `size` frames of one camera, even a task's last batch is full.
    step = size * -(-_LEAST_IMAGES_A_TASK // size)
    tasks = [
        {"paths": [each.path for each in some], "inputs": pickle.dumps(some)}
        for some in (inputs[start : start + step] for start in range(0, len(inputs), step))
    ]
    images: Any = ray.data.from_items(tasks, override_num_blocks=len(tasks))
    images.context.enable_progress_bars = False
    images.context.print_on_execution_start = False
    images.context.op_resource_reservation_enabled = True
    images.context.target_max_block_size = _BLOCK_BYTES
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")
        batches = images.map_batches(
            slice_images,
            fn_args=(slicer, size),
            batch_size=None,
            batch_format="pyarrow",
            num_cpus=1 if on_gpu and resources.get("CPU", 0) > 1 else _SLICING_CPUS,
            max_retries=_RETRIES,
        )
        return batches.map_batches(
            Detect,
            fn_constructor_args=([sent], place),
            batch_size=None,
            batch_format="pyarrow",
            compute=_pool(options.workers, on_gpu, resources),
            num_cpus=0 if on_gpu else _ACTOR_CPUS,
            num_gpus=int(on_gpu),
            max_restarts=_RETRIES,
            max_task_retries=_RETRIES,
        )


def _pool(workers: int | None, on_gpu: bool, resources: dict[str, float]) -> Any:
    """It starts at what is there, and may grow to `workers`, for which Ray adds nodes."""
    import ray.data

    kind = "GPU" if on_gpu else "CPU"
    present = int(resources.get(kind, 0))
    if "RAY_ADDRESS" not in os.environ:  # no node will come
        if not present:
            raise UsageError("--device is cuda, but Ray finds no GPU; use --device cpu")
        workers = min(workers or present, present)
    may_grow = not present or (on_gpu and GPUS_TO_COME in resources)
    most = workers or (_MOST_ACTORS if may_grow else present)
    first = max(1, min(present, most))
    return ray.data.ActorPoolStrategy(min_size=1, initial_size=first, max_size=most)


def slice_images(tasks: pa.Table, slicer: Slicer, size: int) -> Iterator[pa.Table]:
    inputs = [each for some in tasks["inputs"].to_pylist() for each in pickle.loads(some)]
    try:
        for batch in slicer.batches(inputs, size):
            row = {
                "windows": [window._asdict() for window in batch.windows],
                "pixels": [pixels.data.cast("B") for pixels in batch.pixels],
                "ended": list(map(pickle.dumps, batch.ended)),
            }
            yield pa.Table.from_pylist([row], _SLICED)
    except SkytileError as error:
        yield pa.Table.from_pylist([{"error": pickle.dumps(error)}], _SLICED)


class Detect:
    def __init__(self, sent: list[Any], place: Placement) -> None:
        """The model is in a list, and so stays a reference in the job's plan."""
        self._min_score = place.min_score
        self._detector: Detector | SkytileError
        try:
            self._detector = connected().get(sent[0]).load(place).detector
        except SkytileError as error:
            self._detector = error

    def __call__(self, block: pa.Table) -> pa.Table:
        rows = block.drop_columns("pixels").to_pylist()
        for row, pixels in zip(rows, block["pixels"], strict=True):
            try:
                row |= {} if row["error"] else self._answers(row["windows"], pixels)
            except SkytileError as error:
                row["error"] = pickle.dumps(error)
        return pa.Table.from_pylist(rows, _ANSWERED)

    def _answers(self, cells: list[dict[str, Any]], pixels: Any) -> dict[str, Any]:
        if isinstance(self._detector, SkytileError):
            raise self._detector
        windows = [Window(**cell) for cell in cells]
        images = [
            np.frombuffer(data.as_buffer(), np.uint8).reshape(each.height, each.width, 3).copy()
            for each, data in zip(windows, pixels, strict=True)
        ]
        answers = answered(self._detector, self._min_score, Batch(windows, images)).answers
        return {
            "found": [None if isinstance(each, str) else each.to_cell() for each in answers],
            "failure": [each if isinstance(each, str) else None for each in answers],
        }


def _from_row(row: dict[str, Any]) -> Answered:
    if row["error"]:
        raise pickle.loads(row["error"])
    answers = zip(row["failure"], row["found"], strict=True)
    return Answered(
        [Window(**cell) for cell in row["windows"]],
        [failure or Detections.from_cell(cell) for failure, cell in answers],
        list(map(pickle.loads, row["ended"])),
    )
