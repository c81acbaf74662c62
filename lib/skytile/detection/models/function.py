"""The user's own function, or a class that is built once in each worker."""

import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from skytile.core.arrays import Bytes
from skytile.core.errors import SkytileError, UsageError
from skytile.core.hashing import digest
from skytile.core.user_code import UserCode
from skytile.detection.detections import Detections
from skytile.detection.models.protocol import Loaded, Model, Placement

_ANSWER = "return (xyxy, scores, class names) for each image"


def from_file(spec: str, classes: Sequence[str] | None) -> Model:
    code = UserCode.parse(spec)
    return _model(code, code.load(), classes, code.hash)


def from_object(target: object, classes: Sequence[str] | None) -> Model:
    """Nothing tells when an object's weights change, unless it states a `version`."""
    return _model(target, target, classes, "" if hasattr(target, "version") else None)


def _model(sent: object, target: object, given: Sequence[str] | None, code: str | None) -> Model:
    if not callable(target):
        raise UsageError(f"MODEL is a {type(target).__name__}; give a function or a class")
    stated = getattr(target, "classes", ())
    names = tuple(map(str, given or (stated if isinstance(stated, list | tuple) else ())))
    version = None if code is None else digest(code, getattr(target, "version", None))
    return Model(partial(_load, sent, names), version, names)


@contextmanager
def _reported(what: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        raise SkytileError(f"{what}: {described(error)}") from error


def described(error: BaseException) -> str:
    """With the line that raised it, which stands in for a traceback."""
    last = traceback.extract_tb(error.__traceback__)[-1]
    place = "" if last.filename == __file__ else f" ({last.filename}, line {last.lineno})"
    return f"{type(error).__name__}: {error}{place}"


def _load(sent: Any, names: tuple[str, ...], place: Placement) -> Loaded:
    function = sent.load() if isinstance(sent, UserCode) else sent
    if isinstance(function, type):
        with _reported(f"cannot build {function.__name__}"):
            function = function()

    def detect(images: Sequence[Bytes]) -> list[Detections]:
        answers = function(list(images))
        answers = list(answers) if isinstance(answers, Iterator) else answers
        with _reported(f"the model must {_ANSWER}"):
            if len(answers) != len(images):
                raise ValueError(f"it gave {len(answers)} answers for {len(images)} images")
            return [_detections(answer, names) for answer in answers]

    return Loaded(detect, on_gpu=place.device == "cuda")


def _detections(answer: Any, names: tuple[str, ...]) -> Detections:
    # Tensors have `tolist` too, on any device.
    boxes, scores, classes = (part.tolist() if hasattr(part, "tolist") else part for part in answer)
    xyxy, score = np.array(boxes, np.float64), np.array(scores, np.float64)
    count = len(classes)
    if isinstance(classes, str) or score.shape != (count,) or (count and xyxy.shape != (count, 4)):
        raise ValueError(f"it gave {xyxy.shape} boxes, {score.shape} scores and {classes!r:.60}")
    if not (np.isfinite(xyxy).all() and np.isfinite(score).all()):
        raise ValueError("it gave numbers that are not finite")
    if count and (xyxy[:, 2:] < xyxy[:, :2]).any():
        raise ValueError("it gave a box that ends before it starts; xyxy is two corners")
    texts = [each if isinstance(each, str) or not names else names[int(each)] for each in classes]
    return Detections.named(xyxy, score, list(map(str, texts)))
