"""Pascal VOC, in which the first pixel is (1, 1) and both ends of a box count."""

import math
import re
from typing import TYPE_CHECKING

from skytile.labels import paths
from skytile.labels.label_file import LabelFile, quoted
from skytile.labels.records import Draft, Format, Shared, index_names
from skytile.labels.shapes import ObjectList, turned_box

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_OBJECT_TAG = re.compile(rb"<(?:\w+:)?object[\s>/]", re.IGNORECASE)
_COMMENT = re.compile(rb"<!--.*?(?:-->|\Z)", re.DOTALL)


def read(file: LabelFile) -> Shared | None:
    root = file.xml
    if root.tag != "annotation":
        return None
    elements = list(root.iter("object"))
    if not elements and next(root.iter("bndbox"), None) is not None:
        raise file.error(None, "has a <bndbox> outside any <object>; export it as Pascal VOC")
    lines = _lines(file, len(elements))
    shapes = ObjectList()
    given = []
    for line, element in zip(lines, elements, strict=True):
        try:
            given.append(_text(element, "name"))
            _add(shapes, element)
        except ValueError as error:
            raise file.error(line, f"{error}; correct this <object>") from None
    try:
        size = _number(root, "size/width", "0"), _number(root, "size/height", "0")
    except ValueError as error:
        raise file.error(None, f"{error}; correct it") from None
    names, category = index_names(given)
    draft = Draft(file.path, shapes.objects(category), names, lines, size=size)
    if file.own:
        return Shared(file.path, "voc", entry=draft)
    image = _text(root, "filename", paths.stem_of(file.path))
    return Shared(file.path, "voc", entries={image: draft})


def _add(shapes: ObjectList, element: "Element") -> None:
    difficult = _text(element, "difficult", "0").lower() in ("1", "1.0", "true", "yes")
    if element.find("robndbox") is not None:  # roLabelImg's oriented box
        x, y, width, height, radians = (
            _number(element, f"robndbox/{tag}") for tag in ("cx", "cy", "w", "h", "angle")
        )
        unturned = x - width / 2, y - height / 2, x + width / 2, y + height / 2
        shapes.add(corners=turned_box(unturned, radians), difficult=difficult)
        return
    x0, y0, x1, y1 = (_number(element, f"bndbox/{tag}") for tag in ("xmin", "ymin", "xmax", "ymax"))
    xyxy = _zero_based(x0), _zero_based(y0), x1, y1
    # CVAT gives a turned rectangle as the unturned box and an angle.
    if degrees := _number(element, "attributes/attribute[name='rotation']/value", "0"):
        shapes.add(corners=turned_box(xyxy, math.radians(degrees)), difficult=difficult)
    else:
        shapes.add(xyxy, difficult=difficult)


def _zero_based(start: float) -> float:
    # A tool that wrote 0 counts from zero, and meant the image's edge.
    return 0 if 0 <= start < 1 else start - 1


def _text(element: "Element", path: str, default: str = "") -> str:
    if text := (element.findtext(path) or "").strip() or default:
        return text
    raise ValueError(f"<{path}> is missing or empty")


def _number(element: "Element", path: str, default: str = "") -> float:
    text = _text(element, path, default)
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"<{path}> is {quoted(text)}, which is not a number") from None


def _lines(file: LabelFile, count: int) -> list[int]:
    """The line of each <object>, which ElementTree does not keep."""
    data = _COMMENT.sub(lambda comment: b"\n" * comment[0].count(b"\n"), file.data)
    line, lines = 1, []
    for before in _OBJECT_TAG.split(data)[:-1]:
        line += before.count(b"\n")
        lines.append(line)
    return lines if len(lines) == count else [1] * count


FORMAT = Format((".xml",), read)
