"""What the two libraries' adapters have in common."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from skytile.core.arrays import Floats, Ints
from skytile.loading.targets import Size, Target


class Untransformed(NamedTuple):
    image: Tensor  # in its stored type
    target: Target
    key: str
    seed: int
    convert: Callable[[Tensor], Tensor]  # to the loader's `dtype`


Pipeline = Callable[[Untransformed], Any]


def after_step(
    target: Target,
    rows: Ints,
    boxes: Floats,
    vertices: Floats,
    masks: NDArray[Any] | None,
    size: Size,
) -> Target:
    """`boxes` are those `rows` of `all_boxes` that the step kept, in rising order. `vertices` and
    `masks` are still those of every object."""
    kept = rows[rows < len(target.boxes)]
    target = target._replace(masks=masks)
    if not np.array_equal(kept, np.arange(len(target.boxes))):
        target, vertices = target.take(kept), vertices[kept]
    return target.moved(boxes.astype(np.float32), vertices).clipped(size)


def without_empty_masks(target: Target, size: Size) -> Target:
    """A crop can keep a corner of an object's box, and none of the object."""
    if target.masks is None:
        return target
    return target.clipped(size, np.asarray(target.masks.any(axis=(1, 2))))
