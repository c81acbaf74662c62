"""A detector's answers for windows, and each image's detections once all of those are in."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from skytile.core.arrays import Bytes
from skytile.core.errors import SkytileError
from skytile.detection.detections import Detections
from skytile.detection.inference.slicing import Batch, Sliced, Window
from skytile.detection.models import Detector
from skytile.detection.models.function import described
from skytile.detection.seams import merge_windows
from skytile.detection.suppression import suppressed
from skytile.geometry.objects import as_xyxy
from skytile.sources.header import Header, scaled_size

Answer = Detections | str  # or why the model failed
_FAILURES_TO_STOP = 8  # images, while the model has yet to succeed on one


class Answered(NamedTuple):
    windows: list[Window]
    answers: list[Answer]
    ended: list[Sliced]


class Detected(NamedTuple):
    path: str
    header: Header
    found: Detections  # in the upright image's pixels
    description: bytes


class Failed(NamedTuple):
    path: str
    cause: str


def answered(detector: Detector, min_score: float, batch: Batch) -> Answered:
    answers = _answers(detector, batch.pixels) if batch.pixels else []
    for row, (window, found) in enumerate(zip(batch.windows, answers, strict=True)):
        if isinstance(found, Detections):
            answers[row] = found[found.score >= min_score].within((window.width, window.height))
    return Answered(batch.windows, answers, batch.ended)


def _answers(detector: Detector, images: Sequence[Bytes]) -> list[Answer]:
    try:
        return [*detector(images)]
    except SkytileError:
        raise
    except Exception as error:  # a model may raise anything, and for one image only
        if len(images) == 1:
            return [f"the model failed: {described(error)}"]
    return [answer for image in images for answer in _answers(detector, [image])]


def by_image(batches: Iterable[Answered]) -> Iterator[Detected | Failed]:
    """Batches may come in any order."""
    waiting: dict[str, dict[Window, Answer]] = defaultdict(dict)
    ended: dict[str, Sliced] = {}
    failures, has_worked = 0, False
    for batch in batches:
        for window, answer in zip(batch.windows, batch.answers, strict=True):
            waiting[window.path][window] = answer
        ended.update((image.path, image) for image in batch.ended)
        for image in [each for each in ended.values() if len(waiting[each.path]) == each.windows]:
            del ended[image.path]
            result = _merged(image, waiting.pop(image.path))
            has_worked |= isinstance(result, Detected)
            if isinstance(result, Failed) and not (image.error or has_worked):
                failures += 1
                if failures == _FAILURES_TO_STOP:
                    raise SkytileError(f"on each of the first {failures} images, {result.cause}")
            yield result


def _merged(image: Sliced, answers: dict[Window, Answer]) -> Detected | Failed:
    if image.header is None:
        return Failed(image.path, str(image.error))
    by_scale: dict[float, dict[Window, Detections]] = defaultdict(dict)
    for window in sorted(answers):
        if isinstance(answer := answers[window], str):
            return Failed(image.path, answer)
        by_scale[window.scale][window] = answer
    parts = []
    for scale, found in by_scale.items():
        size = scaled_size(image.header.size, scale)
        windows = as_xyxy(np.array([(w.x, w.y, w.width, w.height) for w in found]))
        merged = merge_windows(list(found.values()), windows, size)
        parts.append(merged.moved(np.divide(image.header.size, size)))
    whole = Detections.joined(parts)
    if len(parts) > 1:
        whole = suppressed(whole, origin=np.arange(len(parts)).repeat(list(map(len, parts))))
    return Detected(image.path, image.header, whole, image.description)
