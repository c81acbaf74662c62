"""LabelMe's JSON, which AnyLabeling also writes: a list of shapes in pixels."""

import math
from functools import partial

import msgspec

from skytile.labels import paths
from skytile.labels.label_file import LabelFile, quoted
from skytile.labels.records import (
    POINTS_AND_LINES,
    Format,
    ParsedFile,
    RawLabels,
    error_at,
    index_names,
)
from skytile.labels.shapes import ObjectList, bounds_of

_UNIT = "shape"
_WITHOUT_AREA = ("point", "points", "line", "linestrip")
_CIRCLE_POINTS = 32


class _Shape(msgspec.Struct):
    label: str | int
    points: list[tuple[float, float]]
    shape_type: str | None = None
    group_id: int | None = None
    difficult: bool | None = None

    @property
    def kind(self) -> str:
        return (self.shape_type or "polygon").strip().lower()

    @property
    def flat(self) -> list[float]:
        return [value for point in self.points for value in point]


def read(file: LabelFile) -> ParsedFile | None:
    if "shapes" not in file.json:
        return None
    listed: list[_Shape] = file.member("shapes", list[_Shape])
    # Polygons that share a label and a group are the parts of one object.
    groups: dict[object, tuple[int, list[_Shape]]] = {}
    for position, shape in enumerate(listed, 1):
        if shape.kind not in _WITHOUT_AREA:
            grouped = shape.kind == "polygon" and shape.group_id is not None
            key = (shape.label, shape.group_id) if grouped else position
            groups.setdefault(key, (position, []))[1].append(shape)
    if listed and not groups:
        raise file.error(
            None, "has only points and lines, which are not read; labels must have an area"
        )
    shapes = ObjectList()
    for position, parts in groups.values():
        try:
            _add(shapes, parts)
        except ValueError as error:
            raise error_at(file.path, _UNIT, position, str(error)) from None
    names, category = index_names([str(parts[0].label).strip() for _, parts in groups.values()])
    width, height = (file.member(key, float | None) or 0 for key in ("imageWidth", "imageHeight"))
    raw = RawLabels(
        file.path,
        shapes.objects(category),
        names,
        [position for position, _ in groups.values()],
        _UNIT,
        size=(width, height),
        lost={POINTS_AND_LINES: sum(s.kind in _WITHOUT_AREA for s in listed)},
    )
    image = file.member("imagePath", str | None) or paths.stem_of(file.path)
    return ParsedFile(file.path, "labelme", entries={image: raw})


def _add(shapes: ObjectList, parts: list[_Shape]) -> None:
    shape = parts[0]
    label = str(shape.label).strip()
    if not label:
        raise ValueError("has no label; give it one")
    add = partial(shapes.add, difficult=bool(shape.difficult), ignored=label == "__ignore__")
    match shape.kind, len(shape.points):
        case "rectangle" | "mask", 2 | 4:  # Its corners are in the order that they were drawn.
            add(bounds_of([shape.flat]))
        case "rotation" | "oriented_rectangle", 4:
            add(corners=shape.flat)
        case "circle", 2:
            add(outline=[_circle(*shape.points)])
        case "polygon", _ if all(len(part.points) >= 3 for part in parts):
            add(outline=[part.flat for part in parts])
        case kind, count:
            raise ValueError(f"a {quoted(kind)} of {count} points is not understood; draw it again")


def _circle(centre: tuple[float, float], rim: tuple[float, float]) -> list[float]:
    radius = math.dist(centre, rim)
    angles = (math.tau * step / _CIRCLE_POINTS for step in range(_CIRCLE_POINTS))
    x, y = centre
    return [v for a in angles for v in (x + radius * math.cos(a), y + radius * math.sin(a))]


FORMAT = Format((".json",), read)
