"""Pascal VOC, in which the first pixel is (1, 1) and both ends of a box count."""

import math
import re
from functools import partial
from typing import TYPE_CHECKING

from skytile.geometry.objects import Outline
from skytile.labels import paths
from skytile.labels.label_file import LabelFile, quoted
from skytile.labels.records import (
    EXPORT,
    UNUSABLE_OUTLINES,
    Format,
    ParsedFile,
    RawLabels,
    index_names,
)
from skytile.labels.shapes import ObjectList, bounds_of, turned_box, usable_rings
from skytile.labels.tables.cells import is_true

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_OBJECT_TAG = re.compile(rb"<(?:\w+:)?object[\s>/]", re.IGNORECASE)
_ABOUT_THE_IMAGE = ("folder", "filename", "path", "source", "owner", "size", "segmented")
_COMMENT = re.compile(rb"<!--.*?(?:-->|\Z)", re.DOTALL)


def read(file: LabelFile) -> ParsedFile | None:
    root = file.xml
    if root.tag != "annotation":
        return None
    elements = list(root.iter("object"))
    if not elements and next(root.iter("bndbox"), None) is not None:
        raise file.error(None, "has a <bndbox> outside any <object>; export it as Pascal VOC")
    if not elements and (other := _other_content(root)):
        message = f"has <{other:.40}> and no <object>, so it is not Pascal VOC; {EXPORT}"
        return ParsedFile(file.path, problem=f"{file.path}: {message}")
    lines = _lines(file, len(elements))
    shapes = ObjectList()
    given = []
    unusable = 0
    # Label Studio counts from zero, and signs its files.
    first = 0 if _text(root, "owner/name", "?") == "Label Studio" else 1
    for line, element in zip(lines, elements, strict=True):
        try:
            given.append(_text(element, "name"))
            unusable += _add(shapes, element, first)
        except ValueError as error:
            raise file.error(line, f"is not Pascal VOC: {error}; correct it, or {EXPORT}") from None
    try:
        size = _number(root, "size/width", "0"), _number(root, "size/height", "0")
    except ValueError as error:
        raise file.error(None, f"{error}; correct it") from None
    names, category = index_names(given)
    notes = {UNUSABLE_OUTLINES: unusable}
    raw = RawLabels(file.path, shapes.objects(category), names, lines, size=size, notes=notes)
    image = _text(root, "filename", paths.stem_of(file.path))
    return ParsedFile(file.path, "voc", entries={image: raw})


def _other_content(root: "Element") -> str | None:
    """Other tools use the same root, so having no <object> does not prove an image empty."""
    others = [each for each in root if each.tag not in _ABOUT_THE_IMAGE]
    nested = (each for each in others if len(each) and re.search(r"\d", "".join(each.itertext())))
    return next((each.tag for each in (nested if len(others) < len(root) else others)), None)


def _add(shapes: ObjectList, element: "Element", first: int) -> bool:
    """Add one object, whose pixels count from `first`. Return whether its outline was no use."""
    add = partial(shapes.add, difficult=is_true(_text(element, "difficult", "0")))
    if element.find("robndbox") is not None:  # roLabelImg's oriented box
        x, y, width, height, radians = (
            _number(element, f"robndbox/{tag}") for tag in ("cx", "cy", "w", "h", "angle")
        )
        unturned = x - width / 2, y - height / 2, x + width / 2, y + height / 2
        add(corners=turned_box(unturned, radians))
        return False
    outline = _outline(element)
    if outline and element.find("bndbox") is None:
        add(outline=outline)
        return False
    x0, y0, x1, y1 = (_number(element, f"bndbox/{tag}") for tag in ("xmin", "ymin", "xmax", "ymax"))
    xyxy = _zero_based(x0, first), _zero_based(y0, first), x1, y1
    # Some tools count a polygon from 1, like its box, and others from 0.
    if outline and bounds_of(outline)[:2] == (x0, y0) and min(x0, y0) >= 1:
        outline = [[value - first for value in part] for part in outline]
    # CVAT gives a turned rectangle as the unturned box and an angle.
    if degrees := _number(element, "attributes/attribute[name='rotation']/value", "0"):
        add(corners=turned_box(xyxy, math.radians(degrees)), outline=outline)
    else:
        add(xyxy, outline=outline)
    return not outline and element.find("polygon/*") is not None


def _outline(element: "Element") -> Outline:
    """Each <polygon> is a part, with its points as <x1>, <y1>, <x2> and so on."""
    parts = []
    for polygon in element.iterfind("polygon"):
        texts = {child.tag: child.text or "" for child in polygon}
        numbers = [tag[1:] for tag in texts if tag.startswith("x")]
        try:
            parts.append(
                [float(texts[axis + n]) for n in sorted(numbers, key=int) for axis in "xy"]
            )
        except (KeyError, ValueError):
            return []
    return usable_rings(parts)


def _zero_based(start: float, first: int) -> float:
    # A tool that wrote 0 counts from zero, and meant the image's edge.
    return 0 if 0 <= start < first else start - first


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
