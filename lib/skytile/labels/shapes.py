"""Geometry that several formats need."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from skytile.core.arrays import Floats
from skytile.core.objects import Objects, Outline
from skytile.labels.limits import FARTHEST_PX

NO_CORNERS = (math.nan,) * 8


class ObjectList:
    """Gathers the objects of a format that gives them one at a time."""

    def __init__(self) -> None:
        self._rows: list[tuple[Sequence[float], Outline, Sequence[float], bool, bool]] = []

    def add(
        self,
        xyxy: Sequence[float] = (),
        *,
        outline: Outline | None = None,
        corners: Sequence[float] = NO_CORNERS,
        ignored: bool = False,
        difficult: bool = False,
    ) -> None:
        """Without `xyxy`, the box is the one that encloses the shape."""
        box = xyxy or bounds_of(outline or [corners])
        self._rows.append((box, outline or [], corners, ignored, difficult))

    def objects(self, category: Sequence[int]) -> Objects:
        if not self._rows:
            return Objects.of()
        xyxy, outlines, corners, ignored, difficult = zip(*self._rows, strict=True)
        return Objects.of(
            xyxy,
            category,
            ignored=ignored,
            difficult=difficult,
            outlines=list(outlines),
            corners=corners if any(each is not NO_CORNERS for each in corners) else None,
        )


def bounds_of(outline: Sequence[Sequence[float]]) -> tuple[float, float, float, float]:
    xs = [x for part in outline for x in part[0::2]]
    ys = [y for part in outline for y in part[1::2]]
    if math.isnan(sum(xs) + sum(ys)):  # min and max would pass over it
        return math.nan, math.nan, math.nan, math.nan
    return min(xs), min(ys), max(xs), max(ys)


def is_ring(part: Sequence[float]) -> bool:
    return len(part) >= 6 and len(part) % 2 == 0


def usable_rings(parts: Outline) -> Outline:
    return [part for part in parts if is_ring(part) and all(abs(v) < FARTHEST_PX for v in part)]


def turned_box(xyxy: Sequence[float], radians: float) -> list[float]:
    """The corners of a box turned clockwise about its centre."""
    x0, y0, x1, y1 = xyxy
    centre = complex(x0 + x1, y0 + y1) / 2
    turn = complex(math.cos(radians), math.sin(radians)) if math.isfinite(radians) else math.nan
    corners = [complex(x0, y0), complex(x1, y0), complex(x1, y1), complex(x0, y1)]
    turned = [centre + (corner - centre) * turn for corner in corners]
    return [value for corner in turned for value in (corner.real, corner.imag)]


def outline_of(geometry: Any) -> Outline:
    """The outer rings of a shapely geometry. An outline has no way to hold holes."""
    import shapely

    parts = shapely.get_parts(shapely.get_parts(geometry))
    polygons = [part for part in parts if part.geom_type == "Polygon" and not part.is_empty]
    return [shapely.get_coordinates(each.exterior)[:-1].ravel().tolist() for each in polygons]


def clip_outline(outline: Outline, extent: Floats) -> Outline:
    import shapely

    image = shapely.box(0, 0, *extent[:2])
    parts = shapely.make_valid([shapely.Polygon(np.reshape(part, (-1, 2))) for part in outline])
    return [ring for part in parts for ring in outline_of(part.intersection(image))]
