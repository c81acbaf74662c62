"""CVAT's own XML, both "for images" and "for video"."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from skytile.labels import paths
from skytile.labels.label_file import LabelFile, quoted
from skytile.labels.records import (
    KEYPOINTS,
    LINES,
    Format,
    ParsedFile,
    RawLabels,
    Tracks,
    is_ignore_class,
)
from skytile.labels.rle import row_mask_outline
from skytile.labels.shapes import ObjectList, ellipse, is_ring, turned_box
from skytile.labels.tables.cells import is_true
from skytile.sources.header import Header
from skytile.sources.suffixes import is_video

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_UNIT = "shape"
_WITH_AREA = ("box", "polygon", "ellipse", "mask")
_SHAPES = (*_WITH_AREA, "points", "polyline", "cuboid", "skeleton")
_FRAME_NAME = re.compile(r"frame_(\d{1,9})(?:\.\w+)?")


class _Shape(NamedTuple):
    position: int
    tag: str
    fields: Mapping[str, str]  # of the element, and of its track
    flags: frozenset[str]  # the user's own attributes that are ticked


@dataclass(frozen=True, slots=True)
class _Picture:
    path: str
    classes: tuple[str, ...]
    size: tuple[float, float] | None
    shapes: Sequence[_Shape]

    def parse(self, header: Header) -> RawLabels:
        objects = ObjectList(self.path, _UNIT)
        groups = {each.fields.get("group_id") for each in self.shapes if each.tag in _WITH_AREA}
        for shape in self.shapes:
            if shape.tag == "points" and shape.fields.get("group_id", "0") in groups - {"0"}:
                objects.notes[KEYPOINTS] += 1
            elif shape.tag not in (*_WITH_AREA, "points"):
                objects.lost[LINES] += 1
            else:
                with objects.at(shape.position):
                    _add(objects, shape, header)
        return objects.labels(self.classes, self.size)


def _add(objects: ObjectList, shape: _Shape, header: Header) -> None:
    def numbers(*names: str) -> list[float]:
        return [_number(shape.fields, name) for name in names]

    name = shape.fields.get("label", "")
    ignored = is_ignore_class(name) or bool(shape.flags & {"iscrowd", "is_crowd", "ignore"})
    add = objects.adder(name, ignored=ignored, difficult="difficult" in shape.flags)
    radians = math.radians(*numbers("rotation")) if "rotation" in shape.fields else 0
    match shape.tag:
        case "box" if radians:
            add(corners=turned_box(numbers("xtl", "ytl", "xbr", "ybr"), radians))
        case "box":
            add(numbers("xtl", "ytl", "xbr", "ybr"))
        case "ellipse":
            add(outline=[ellipse(numbers("cx", "cy"), numbers("rx", "ry"), radians)])
        case "mask":
            x, y, width, height = numbers("left", "top", "width", "height")
            runs = [int(run) for run in shape.fields.get("rle", "").split(",")]
            fits = 0 < width <= header.width and 0 < height <= header.height
            outline = row_mask_outline(runs, (int(width), int(height)), (x, y)) if fits else []
            add((x, y, x + width, y + height), outline=outline)
        case "polygon" if is_ring(ring := _coordinates(shape)):
            add(outline=[ring])
        case "polygon":
            raise ValueError("a polygon has under three points")
        case _:  # One shape holds all the points that were clicked in one go.
            flat = _coordinates(shape)
            for point in zip(flat[::2], flat[1::2], strict=True):
                add(point=point)


def _number(fields: Mapping[str, str], name: str) -> float:
    try:
        return float(fields[name])
    except (KeyError, ValueError):
        raise ValueError(f"{name} is {quoted(fields.get(name, ''))}, and no number") from None


def _coordinates(shape: _Shape) -> list[float]:
    text = shape.fields.get("points", "")
    try:
        pairs = (pair.split(",") for pair in text.split(";"))
        return [float(value) for x, y in pairs for value in (x, y)]
    except ValueError:
        raise ValueError(f"points is {quoted(text)}, and should be x,y;x,y") from None


def read(file: LabelFile) -> ParsedFile | None:
    root = file.xml
    tags = {child.tag for child in root}
    if root.tag != "annotations" or not (tags & {"version", "meta"} or _has_named_image(root)):
        return None
    positions = {e: n for n, e in enumerate((e for e in root.iter() if e.tag in _SHAPES), 1)}
    if not positions and root.find("image/tag") is not None:
        raise file.error(None, "has only tags for whole images, which say nothing of objects")
    try:
        return _Export(file.path, root, positions).parsed()
    except ValueError as error:
        raise file.error(None, f"{error}; correct it, or export it again") from None


def _has_named_image(root: "Element") -> bool:
    return root.find("image[@name]") is not None


class _Export:
    def __init__(self, path: str, root: "Element", positions: Mapping["Element", int]) -> None:
        self._path, self._root, self._positions = path, root, positions
        labels = root.iterfind("meta/*/labels/label")
        names = (each.findtext("name", "") for each in labels if each.find("parent") is None)
        self._classes = tuple(dict.fromkeys(filter(None, map(str.strip, names))))

    def parsed(self) -> ParsedFile:
        meta = self._root.find("meta")
        modes = {each.text for each in meta.iter("mode")} if meta is not None else set()
        videos = [each.text or "" for each in meta.iter("source")] if meta is not None else []
        video = next((each.strip() for each in videos if is_video(each.strip())), None)
        has_tracks = self._root.find("track") is not None
        if has_tracks and modes == {"annotation"}:
            raise ValueError('has tracks over images that it does not name; use "CVAT for images"')
        if (has_tracks or video) and len(self._root.findall("meta/project/tasks/task")) > 1:
            raise ValueError("numbers the frames of several tasks as one; export a task at a time")
        if has_tracks:
            return ParsedFile(self._path, "cvat", tracks=Tracks(self._frames(), 0, video))
        return self._images(video if "interpolation" in modes else None, "interpolation" in modes)

    def _images(self, video: str | None, of_video: bool) -> ParsedFile:
        entries: dict[str, _Picture] = {}
        frames, splits = {}, {}
        for image in self._root.iterfind("image"):
            name = image.get("name", "")
            size = [_number({side: "0"} | image.attrib, side) for side in ("width", "height")]
            shapes = [self._shape(each, {}) for each in image if each.tag in _SHAPES]
            picture = _Picture(self._path, self._classes, (size[0], size[1]), shapes)
            if of_video and (match := _FRAME_NAME.fullmatch(name)):
                frames[int(match[1])] = picture
                continue
            # A project's images are exported into a folder for each subset.
            if split := paths.split_named(image.get("subset", "")):
                name = f"{split}/{name}" if "/" not in name else name
                splits[name] = split
            if name in entries and entries[name].shapes and shapes:
                raise ValueError(f"lists {quoted(name)} twice, with shapes")
            if shapes or name not in entries:
                entries[name] = picture
        tracks = Tracks(frames, 0, video) if frames else None
        return ParsedFile(self._path, "cvat", entries, tracks=tracks, given_splits=splits)

    def _frames(self) -> dict[int, _Picture]:
        """CVAT writes a track's shape on every frame, the interpolated ones too."""
        shapes = defaultdict(list)
        for track in self._root.iterfind("track"):
            for each in track:
                if each.tag in _SHAPES and not is_true(each.get("outside", "").strip()):
                    frame = _number(each.attrib, "frame")
                    if not (frame.is_integer() and 0 <= frame < 10**9):
                        raise ValueError(f"frame is {frame:g}, and should count from 0")
                    shapes[int(frame)].append(self._shape(each, track.attrib))
        stated = self._root.find("meta//original_size")
        size = None
        if stated is not None:
            sides = {each.tag: each.text or "" for each in stated}
            size = _number(sides, "width"), _number(sides, "height")
        return {n: _Picture(self._path, self._classes, size, held) for n, held in shapes.items()}

    def _shape(self, element: "Element", track: Mapping[str, str]) -> _Shape:
        ticked = (each for each in element.iterfind("attribute") if is_true(each.text or ""))
        flags = frozenset(each.get("name", "").lower() for each in ticked)
        return _Shape(self._positions[element], element.tag, {**track, **element.attrib}, flags)


FORMAT = Format((".xml",), read)
