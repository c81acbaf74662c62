"""What the folders for annotation tools share: one folder of images, and shapes to edit."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from skytile.core.arrays import Floats
from skytile.dataset.shapes import outlines_of, rectangle
from skytile.export.layout import Copied, Layout
from skytile.export.shapes import joined
from skytile.geometry.objects import as_xywh
from skytile.labels.records import UNNAMED_CLASS

_IGNORE = "ignore"  # which is read back as a region, and not as a class
Kind = Literal["box", "oriented", "polygon", "point"]


class Shape(NamedTuple):
    kind: Kind
    label: str
    points: Floats  # (n, 2) in tile pixels; a box has its corners, clockwise
    score: float | None = None  # of a pre-label

    @property
    def rectangle(self) -> tuple[float, float, float]:
        """Width, height, and the clockwise turn of the first side in radians."""
        across, down = self.points[1] - self.points[0], self.points[3] - self.points[0]
        return math.hypot(*across), math.hypot(*down), math.atan2(across[1], across[0])


@dataclass
class ToolLayout(Layout):
    has_regions: bool = False

    @property
    def labels(self) -> list[str]:
        return list(
            dict.fromkeys([*(self.classes or [UNNAMED_CLASS]), *[_IGNORE] * self.has_regions])
        )

    def image_path(self, split: str, name: str) -> str:
        return f"images/{name}"

    def shapes_of(self, tile: Copied) -> Iterator[Shape]:
        objects = tile.record.objects
        outlines = outlines_of(tile.record, self.shapes)
        for row, (box, outline) in enumerate(zip(objects.bbox, outlines, strict=True)):
            kind: Kind
            if objects.point and objects.point[row]:
                kind, points = "point", np.array([objects.point[row]])
            elif self.shapes == "polygons":
                kind, points = "polygon", joined(outline)
            elif self.shapes == "oriented":
                kind, points = "oriented", _clockwise(np.reshape(outline[0], (4, 2)))
            else:
                kind, points = "box", np.reshape(rectangle(box), (4, 2))
            score = tile.scores[row] if tile.scores else None
            yield Shape(kind, self.classes[objects.category[row]], points, score)
        # Slivers are shown too, or `untile` would find them missing here.
        pieces = self.ignored_pieces.of(tile.record)
        pieces = pieces[~pieces.is_point]
        self.has_regions |= bool(pieces.ignored.any())
        for box, category, is_region in zip(
            as_xywh(pieces.xyxy).tolist(), pieces.category, pieces.ignored, strict=True
        ):
            label = _IGNORE if is_region else self.classes[category]
            yield Shape("box", label, np.reshape(rectangle(box), (4, 2)))


def _clockwise(corners: Floats) -> Floats:
    (ax, ay), (bx, by) = corners[1] - corners[0], corners[3] - corners[0]
    return corners if ax * by >= ay * bx else corners[[0, 3, 2, 1]]
