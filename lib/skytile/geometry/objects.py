"""Labelled objects, as columns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from skytile.core.arrays import Bools, Floats, Ints

# COCO polygons: one flat list x0, y0, x1, y1, ... for each part of the object.
Outline = list[list[float]]
# Of coordinates in shards: enough to lose nothing, and to hide the noise of arithmetic.
DECIMALS = 6


@dataclass(frozen=True, slots=True, eq=False)
class Objects:
    """Coordinates are pixels of the upright image, from the top-left corner of its first pixel."""

    xyxy: Floats  # (n, 4)
    category: Ints  # (n,)
    id: Ints  # (n,) position among the source's labels
    ignored: Bools  # (n,) crowds and ignore regions
    difficult: Bools  # (n,)
    outlines: NDArray[np.object_] | None = None  # (n,) an Outline each, empty for a plain box
    corners: Floats | None = None  # (n, 8) oriented boxes, NaN for a plain box
    points: Floats | None = None  # (n, 2) where a point was marked, NaN for any other object

    @classmethod
    def of(
        cls,
        xyxy: ArrayLike = (),
        category: ArrayLike = 0,
        *,
        ignored: ArrayLike = False,
        difficult: ArrayLike = False,
        outlines: list[Outline] | None = None,
        corners: ArrayLike | None = None,
        points: ArrayLike | None = None,
    ) -> Self:
        boxes = np.asarray(xyxy, np.float64).reshape(-1, 4)
        count = len(boxes)
        return cls(
            xyxy=boxes,
            category=np.full(count, category, np.int64),
            id=np.arange(count),
            ignored=np.full(count, ignored, bool),
            difficult=np.full(count, difficult, bool),
            outlines=np.fromiter(outlines, object, count) if outlines and any(outlines) else None,
            corners=None if corners is None else np.asarray(corners, np.float64).reshape(-1, 8),
            points=None if points is None else np.asarray(points, np.float64).reshape(-1, 2),
        )

    def __len__(self) -> int:
        return len(self.xyxy)

    def __getitem__(self, rows: Bools | Ints | slice) -> "Objects":
        return Objects(
            self.xyxy[rows],
            self.category[rows],
            self.id[rows],
            self.ignored[rows],
            self.difficult[rows],
            None if self.outlines is None else self.outlines[rows],
            None if self.corners is None else self.corners[rows],
            None if self.points is None else self.points[rows],
        )

    def followed_by(self, other: "Objects") -> "Objects":
        """Both must be taken from one set of objects."""
        pairs = ((getattr(self, name), getattr(other, name)) for name in self.__slots__)
        columns: list[Any] = [None if a is None else np.concatenate([a, b]) for a, b in pairs]
        return Objects(*columns)

    @property
    def is_point(self) -> Bools:
        if self.points is None:
            return np.zeros(len(self), bool)
        return np.asarray(~np.isnan(self.points[:, 0]))


@dataclass(frozen=True, slots=True, eq=False)
class Labels:
    """What a source's label files say, cleaned: every box has an area and lies in the image."""

    objects: Objects
    # The class list, unused names included. `objects.category` indexes it, except that an ignore
    # region may have -1, which stands for every class.
    names: tuple[str, ...] = ()
    # What was mended or assumed, counted by a phrase that the summary prints.
    notes: Mapping[str, int] = field(default_factory=dict)
    # Labels that were read but gave no object, counted likewise.
    lost: Mapping[str, int] = field(default_factory=dict)
    reviewed: Floats | None = None  # (n, 4) xyxy; the labels say nothing of any other ground

    @property
    def count(self) -> int:
        """How many labels of objects were read."""
        return len(self.objects) - int(self.objects.ignored.sum()) + sum(self.lost.values())


def area(xyxy: Floats) -> Floats:
    return (xyxy[..., 2] - xyxy[..., 0]) * (xyxy[..., 3] - xyxy[..., 1])


def as_xywh(xyxy: Floats) -> Floats:
    return np.concatenate([xyxy[:, :2], xyxy[:, 2:] - xyxy[:, :2]], axis=1)


def as_xyxy(xywh: Floats | Ints) -> Floats:
    return np.concatenate([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]], axis=1, dtype=np.float64)
