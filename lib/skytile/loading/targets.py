"""A tile's labels, as detectors take them."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from skytile.core.arrays import Ints
from skytile.core.objects import as_xyxy
from skytile.dataset.sample import Tile

Boxes = NDArray[np.float32]  # (n, 4) x0, y0, x1, y1 in tile pixels


class Target(NamedTuple):
    boxes: Boxes
    labels: Ints  # (n,)
    ignored: Boxes

    @classmethod
    def of(cls, tile: Tile, first_label: int) -> Self:
        boxes, ignored = (as_xyxy(xywh).astype(np.float32) for xywh in (tile.boxes, tile.ignored))
        return cls(boxes, tile.categories + first_label, ignored)
