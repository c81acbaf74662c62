"""Geometry that several formats need."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from skytile.core.arrays import Floats
from skytile.geometry.objects import Objects, Outline
from skytile.labels.limits import FARTHEST_PX
from skytile.labels.records import RawLabels, are_ids, error_at, is_ignore_class

NO_CORNERS = (math.nan,) * 8
NO_POINT = (math.nan,) * 2
_ELLIPSE_POINTS = 32


class ObjectList:
    """Gathers the objects of a format that gives them one at a time.

    A format that numbers its own classes calls `add`, then `objects`. One that names them calls
    an `adder` within `at`, then `labels`.
    """

    def __init__(self, path: str = "", unit: str = "line") -> None:
        self.notes: Counter[str] = Counter()
        self.lost: Counter[str] = Counter()
        self._path, self._unit = path, unit
        self._rows: list[tuple[Any, ...]] = []
        self._position = 0

    def add(
        self,
        xyxy: Sequence[float] = (),
        *,
        outline: Outline | None = None,
        corners: Sequence[float] = NO_CORNERS,
        point: Sequence[float] = NO_POINT,
        ignored: bool = False,
        difficult: bool = False,
        name: str = "",
    ) -> None:
        """Without `xyxy`, the box is the one that encloses the shape."""
        box = xyxy or bounds_of(outline or [corners if point is NO_POINT else point])
        row = box, outline or [], corners, point, ignored, difficult, name, self._position
        self._rows.append(row)

    def adder(self, name: str, **flags: Any) -> Callable[..., None]:
        """`add`, for objects of this class."""
        if not name.strip():
            raise ValueError("has no class; give it one")
        return partial(self.add, name=name.strip(), **flags)

    @contextmanager
    def at(self, position: int) -> Iterator[None]:
        """Around the reading of one object. A ValueError becomes a message that says where."""
        self._position = position
        try:
            yield
        except (ValueError, OverflowError, RecursionError) as error:
            message = f"{error!s:.300}" + ("" if ";" in str(error) else "; correct it")
            raise error_at(self._path, self._unit, position, message) from None

    def objects(self, category: Sequence[int]) -> Objects:
        if not self._rows:
            return Objects.of()
        xyxy, outlines, corners, points, ignored, difficult, _, _ = zip(*self._rows, strict=True)
        return Objects.of(
            xyxy,
            category,
            ignored=ignored,
            difficult=difficult,
            outlines=list(outlines),
            corners=corners if any(each is not NO_CORNERS for each in corners) else None,
            points=points if any(each is not NO_POINT for each in points) else None,
        )

    def labels(
        self, classes: Sequence[str] = (), size: tuple[float, float] | None = None
    ) -> RawLabels:
        """`classes` is the file's own list, if it has one, and `size` the image's by the file."""
        # An ignored region under a name such as "ignore" stands for every class.
        given = ["" if row[4] and is_ignore_class(row[6]) else row[6] for row in self._rows]
        listed = [name for name in classes if not is_ignore_class(name) or name in given]
        names = tuple(dict.fromkeys([*listed, *sorted(set(given) - {""})]))
        index = {name: position for position, name in enumerate(names)} | {"": -1}
        return RawLabels(
            self._path,
            self.objects([index[name] for name in given]),
            names,
            [row[7] for row in self._rows],
            self._unit,
            numbered=not classes and are_ids(names),
            listed=bool(classes),
            size=size,
            notes=self.notes,
            lost=self.lost,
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


def turned(points: Sequence[float], pivot: Sequence[float], radians: float) -> list[float]:
    """A flat list of points, turned clockwise."""
    centre = complex(*pivot)
    turn = complex(math.cos(radians), math.sin(radians)) if math.isfinite(radians) else math.nan
    moved = [centre + (each - centre) * turn for each in map(complex, points[::2], points[1::2])]
    return [value for each in moved for value in (each.real, each.imag)]


def turned_box(xyxy: Sequence[float], radians: float) -> list[float]:
    """The corners of a box turned clockwise about its centre."""
    x0, y0, x1, y1 = xyxy
    return turned([x0, y0, x1, y0, x1, y1, x0, y1], ((x0 + x1) / 2, (y0 + y1) / 2), radians)


def ellipse(centre: Sequence[float], radii: Sequence[float], radians: float = 0) -> list[float]:
    (x, y), (across, down) = centre, radii
    angles = (math.tau * step / _ELLIPSE_POINTS for step in range(_ELLIPSE_POINTS))
    ring = [v for a in angles for v in (x + across * math.cos(a), y + down * math.sin(a))]
    return turned(ring, centre, radians) if radians else ring


def outline_of(geometry: Any) -> Outline:
    """A ring for each polygon of a shapely geometry."""
    import shapely

    from skytile.geometry.outlines import ring_of

    parts = shapely.get_parts(shapely.get_parts(geometry))
    polygons = [part for part in parts if part.geom_type == "Polygon" and not part.is_empty]
    return [ring_of(each).ravel().tolist() for each in polygons]


def clip_outline(outline: Outline, extent: Floats) -> Outline:
    import shapely

    from skytile.geometry.outlines import valid_polygon

    image = shapely.box(0, 0, *extent[:2])
    parts = (valid_polygon(np.reshape(part, (-1, 2))) for part in outline)
    return [ring for part in parts for ring in outline_of(part.intersection(image))]
