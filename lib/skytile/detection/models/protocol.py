"""What every kind of MODEL provides."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from skytile.core.arrays import Bytes
from skytile.core.errors import UsageError
from skytile.detection.detections import Detections
from skytile.recipe import Recipe
from skytile.storage import Store


class Detector(Protocol):
    def __call__(self, images: Sequence[Bytes], /) -> list[Detections]:
        """Takes (height, width, 3) RGB in any sizes, and answers in each one's own pixels."""


class Placement(NamedTuple):
    """How one process runs a model."""

    device: str  # auto, cpu or cuda
    cores: int
    min_score: float  # lower ones are dropped anyway, so a detector may spare itself the work


class Loaded(NamedTuple):
    detector: Detector
    on_gpu: bool
    callers: int = 1  # threads that should call it at once


class Run(NamedTuple):
    """Where `train` left a model, and what it learnt from."""

    store: Store
    dataset: str
    shards: str  # a digest of their checksums


@dataclass(frozen=True, slots=True)
class Model:
    """It travels to workers with its weights, so they need not see the file that it came from."""

    load: Callable[[Placement], Loaded]
    version: str | None  # changes whenever its answers may; None if nothing can tell
    classes: tuple[str, ...] = ()  # empty if only its answers name them
    recipe: Recipe = field(default_factory=Recipe)  # of the tiles that it expects
    run: Run | None = None


def class_names(stated: Sequence[str], given: Sequence[str] | None) -> tuple[str, ...]:
    if given and len(given) != len(stated):
        raise UsageError(f"--classes has {len(given)} names, but the model has {len(stated)}")
    return tuple(given or stated)


def by_size(detector: Detector) -> Detector:
    """Padding to a larger image would make one's detections depend on the rest of its batch."""

    def detect(images: Sequence[Bytes]) -> list[Detections]:
        rows_by_shape, found = defaultdict(list), dict[int, Detections]()
        for row, image in enumerate(images):
            rows_by_shape[image.shape].append(row)
        for rows in rows_by_shape.values():
            found.update(zip(rows, detector([images[row] for row in rows]), strict=True))
        return [found[row] for row in range(len(images))]

    return detect
