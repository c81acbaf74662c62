"""DotDotGoose's project file: points in pixels, by image and class."""

import msgspec

from skytile.labels.label_file import LabelFile
from skytile.labels.records import Format, ImageEntry, ParsedFile, deferring
from skytile.labels.shapes import ObjectList


class _Point(msgspec.Struct, gc=False):
    x: float
    y: float


_ByClass = dict[str, list[_Point]]


def read(file: LabelFile) -> ParsedFile | None:
    if "points" not in file.json:
        raise file.error(None, "has no 'points', so it is not DotDotGoose's; save it again")
    classes = tuple(name.strip() for name in file.member("classes", list[str], []))
    images: dict[str, _ByClass] = file.member("points", dict[str, _ByClass])
    # An image is listed as soon as it is loaded, so one with no points may not have been counted.
    entries = {
        image: deferring(_objects, file.path, classes, points)
        for image, points in images.items()
        if any(points.values())
    }
    return ParsedFile(
        file.path, "dotdotgoose", entries, remarks=[] if entries else ["has no points"]
    )


def _objects(path: str, classes: tuple[str, ...], points: _ByClass) -> ImageEntry:
    objects = ObjectList(path, "point")
    marked = ((name, point) for name, each in points.items() for point in each)
    for position, (name, point) in enumerate(marked, 1):
        with objects.at(position):
            objects.adder(name)(point=(point.x, point.y))
    return objects.labels(classes)


FORMAT = Format((".pnt",), read)
