"""CreateML's JSON, as Roboflow, RectLabel and labelImg write it: a box is its centre and size."""

import msgspec

from skytile.labels.label_file import LabelFile, quoted
from skytile.labels.records import Format, ImageEntry, ParsedFile, deferring
from skytile.labels.shapes import ObjectList


class _Box(msgspec.Struct, gc=False):
    x: float
    y: float
    width: float
    height: float


class _Annotation(msgspec.Struct, gc=False):
    label: str | int
    coordinates: _Box


class _Image(msgspec.Struct, gc=False):
    # Apple's documents have used both spellings of each.
    image: str | None = None
    imagefilename: str | None = None
    annotations: list[_Annotation] | None = None
    annotation: list[_Annotation] | None = None


def read(file: LabelFile) -> ParsedFile | None:
    keys = file.first_json_item.keys()
    if not (keys & {"image", "imagefilename"} and keys & {"annotations", "annotation"}):
        return None
    if file.json and b'"coordinates"' not in file.data:
        return None
    entries: dict[str, ImageEntry] = {}
    for position, image in enumerate(file.items(_Image), 1):
        name = image.image or image.imagefilename
        annotations = image.annotation if image.annotations is None else image.annotations
        if not name or annotations is None:
            raise file.error(None, f"item {position} lacks 'image' or 'annotations'; correct it")
        if name in entries:
            raise file.error(None, f"lists {quoted(name)} twice; remove one")
        entries[name] = deferring(_objects, f"item {position}, annotation", file.path, annotations)
    return ParsedFile(file.path, "createml", entries)


def _objects(unit: str, path: str, annotations: list[_Annotation]) -> ImageEntry:
    objects = ObjectList(path, unit)
    for position, each in enumerate(annotations, 1):
        box = each.coordinates
        x, y = box.x - box.width / 2, box.y - box.height / 2
        with objects.at(position):
            objects.adder(str(each.label))((x, y, x + box.width, y + box.height))
    return objects.labels()


FORMAT = Format((".json",), read)
