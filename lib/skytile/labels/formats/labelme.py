"""LabelMe's JSON, which AnyLabeling also writes: a list of shapes in pixels."""

import math
from dataclasses import replace

import msgspec

from skytile.labels import paths
from skytile.labels.label_file import LabelFile, quoted
from skytile.labels.records import KEYPOINTS, LINES, Format, ParsedFile
from skytile.labels.shapes import ObjectList, bounds_of, ellipse

_POINTS, _LINES = ("point", "points"), ("line", "linestrip")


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
    objects = ObjectList(file.path, "shape")
    owners = {shape.group_id for shape in listed if shape.kind not in _POINTS} - {None}
    # Polygons that share a label and a group are the parts of one object.
    groups: dict[object, tuple[int, list[_Shape]]] = {}
    for position, shape in enumerate(listed, 1):
        if shape.kind in _LINES:
            objects.lost[LINES] += 1
        elif shape.kind in _POINTS and shape.group_id in owners:
            objects.notes[KEYPOINTS] += 1
        else:
            grouped = shape.kind == "polygon" and shape.group_id is not None
            key = (shape.label, shape.group_id) if grouped else position
            groups.setdefault(key, (position, []))[1].append(shape)
    for position, parts in groups.values():
        with objects.at(position):
            _add(objects, parts)
    width, height = (file.member(key, float | None) or 0 for key in ("imageWidth", "imageHeight"))
    image = file.member("imagePath", str | None) or paths.stem_of(file.path)
    labels = replace(objects.labels(size=(width, height)), numbered=False)
    return ParsedFile(file.path, "labelme", entries={image: labels})


def _add(objects: ObjectList, parts: list[_Shape]) -> None:
    shape = parts[0]
    label = str(shape.label).strip()
    add = objects.adder(label, difficult=bool(shape.difficult), ignored=label == "__ignore__")
    match shape.kind, len(shape.points):
        case "rectangle" | "mask", 2 | 4:  # Its corners are in the order that they were drawn.
            add(bounds_of([shape.flat]))
        case "rotation" | "oriented_rectangle", 4:
            add(corners=shape.flat)
        case "circle", 2:
            add(outline=[ellipse(shape.points[0], [math.dist(*shape.points)] * 2)])
        case "polygon", _ if all(len(part.points) >= 3 for part in parts):
            add(outline=[part.flat for part in parts])
        case "point" | "points", count if count:
            for point in shape.points:
                add(point=point)
        case kind, count:
            raise ValueError(f"a {quoted(kind)} of {count} points is not understood; draw it again")


FORMAT = Format((".json",), read)
