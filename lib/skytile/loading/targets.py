"""A tile's labels as arrays, and what is left of them once they have been moved."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from skytile.core.arrays import Bools, Floats, Ints
from skytile.dataset.sample import Tile
from skytile.geometry.objects import Objects, Outline, area, as_xyxy

Boxes = NDArray[np.float32]  # (n, 4) x0, y0, x1, y1 in tile pixels
Size = tuple[int, int]  # width, height

_PER_OBJECT = ("boxes", "labels", "rows", "outlines", "corners", "points", "masks")


class Target(NamedTuple):
    boxes: Boxes
    labels: Ints  # (n,)
    ignored: Boxes
    # Each of these is None unless it was asked for.
    rows: Ints | None = None  # (n,) position in the tile's record
    outlines: NDArray[np.object_] | None = None  # (n,) an Outline each
    corners: Floats | None = None  # (n, 4, 2), NaN for an object that has none
    points: Floats | None = None  # (n, 2), likewise
    masks: NDArray[Any] | None = None  # (n, height, width)

    @classmethod
    def of(cls, tile: Tile, first_label: int) -> Self:
        boxes, ignored = (as_xyxy(xywh).astype(np.float32) for xywh in (tile.boxes, tile.ignored))
        return cls(boxes, tile.categories + first_label, ignored)

    @property
    def all_boxes(self) -> Boxes:
        """Objects first, then ignored regions."""
        return np.concatenate([self.boxes, self.ignored])

    @property
    def vertices(self) -> Floats:
        """(n, k, 2): each object's corners and then its point, as far as there are any."""
        parts = [np.empty((len(self.boxes), 0, 2)), self.corners]
        parts.append(None if self.points is None else self.points[:, None])
        return np.concatenate([part for part in parts if part is not None], axis=1)

    def take(self, rows: Bools | Ints) -> "Target":
        columns = {name: getattr(self, name) for name in _PER_OBJECT}
        return self._replace(**{name: v[rows] for name, v in columns.items() if v is not None})

    def moved(self, all_boxes: Boxes, vertices: Floats) -> "Target":
        """With new values for `all_boxes` and `vertices`."""
        count = len(self.boxes)
        return self._replace(
            boxes=all_boxes[:count],
            ignored=all_boxes[count:],
            corners=None if self.corners is None else vertices[:, :4],
            points=None if self.points is None else vertices[:, -1],
        )

    def clipped(self, size: Size, listed: Bools | bool = True) -> "Target":
        """To an image of this size. An object stays if it is `listed`, shows and still has its
        point. What shows of any other is ignored."""
        limits = np.array(size * 2, np.float32)
        boxes = self.boxes.clip(0, limits)
        kept = (area(boxes) > 0) & listed
        if self.points is not None:
            kept &= ~((self.points < 0) | (self.points > size)).any(axis=1)
        ignored = np.concatenate([self.ignored.clip(0, limits), boxes[~kept]])
        target = self._replace(boxes=boxes, ignored=ignored[area(ignored) > 0])
        return _with_clipped_shapes(target if kept.all() else target.take(kept), size)


def as_column(outlines: list[Outline]) -> NDArray[np.object_]:
    return np.fromiter(outlines, object, len(outlines))


def _with_clipped_shapes(target: Target, size: Size) -> Target:
    """By the rule that cut them from their source."""
    corners, count = target.corners, len(target.boxes)
    sticks_out = corners is not None and ((corners < 0) | (corners > size)).any()
    if target.outlines is None and not sticks_out:
        return target
    from skytile.geometry.outlines import clip_shapes

    frames = np.tile([0.0, 0, *size], (count, 1))
    # Apart, so that the corners do not depend on whether outlines were asked for.
    if target.outlines is not None:
        shapes = Objects.of(target.boxes, outlines=list(target.outlines))
        outlines = clip_shapes(shapes, np.ones(count), frames)[0].outlines
        target = target if outlines is None else target._replace(outlines=outlines)
    if corners is not None:
        shapes = Objects.of(target.boxes, corners=corners)
        flat = clip_shapes(shapes, np.ones(count), frames)[0].corners
        target = target._replace(corners=np.asarray(flat).reshape(-1, 4, 2))
    return target
