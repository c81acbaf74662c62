"""Label Studio's own JSON and JSON-MIN. Coordinates are percentages of the image."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from skytile.core.errors import BadFileError
from skytile.labels.label_file import LabelFile, quoted
from skytile.labels.records import (
    KEYPOINTS,
    LINES,
    UNNAMED_CLASS,
    DeferredError,
    Format,
    ImageEntry,
    ParsedFile,
    RawLabels,
    is_ignore_class,
)
from skytile.labels.rle import brush_outline
from skytile.labels.shapes import ObjectList, ellipse, is_ring, turned
from skytile.sources.header import Header
from skytile.sources.suffixes import is_image, is_unsupported_image, is_video

_KINDS = ("rectangle", "polygon", "ellipse", "keypoint", "brush")
_OF_A_REGION = {"x", "points", "vertices", "rle", "imageDataURL"}
_Values = dict[str, Any]


class _Result(msgspec.Struct, gc=False):
    type: str = ""
    id: str | int | None = None
    parent: str | int | None = msgspec.field(name="parentID", default=None)
    original_width: float | None = None
    original_height: float | None = None
    value: _Values = {}

    @property
    def kind(self) -> str:
        return self.type.strip().lower().removesuffix("labels")


class _Annotation(msgspec.Struct, gc=False):
    result: list[_Result] | None = None
    was_cancelled: bool | None = None
    ground_truth: bool | None = None


class _Task(msgspec.Struct, gc=False):
    data: _Values
    annotations: list[_Annotation] | None = None
    completions: list[_Annotation] | None = None  # their name before version 1.0


@dataclass(frozen=True, slots=True)
class _Regions:
    path: str
    task: int
    results: Sequence[_Result]

    def parse(self, header: Header) -> RawLabels:
        objects = ObjectList(self.path, f"task {self.task}, result")
        # With a separate <Labels> tag, a second result of the same id holds the class.
        labels = {each.id: each.value for each in self.results if each.kind == "" and each.id}
        boxes = {each.id for each in self.results if each.kind == "rectangle"} - {None}
        # What a user says about a region repeats its id and its place.
        known = {each.id for each in self.results if each.kind in _KINDS} - {None}
        for position, result in enumerate(self.results, 1):
            if result.kind == "keypoint" and result.parent in boxes:
                objects.notes[KEYPOINTS] += 1
            elif result.kind in _KINDS:
                with objects.at(position):
                    _add(
                        objects, result.kind, labels.get(result.id or "", {}) | result.value, header
                    )
            elif result.id not in known and not _OF_A_REGION.isdisjoint(result.value):
                objects.lost[LINES] += 1
        return objects.labels(size=self._other_size(header))

    def _other_size(self, header: Header) -> tuple[float, float] | None:
        """Percentages hold for a resized copy, but not for another shape of picture."""
        for each in self.results:
            width, height = each.original_width, each.original_height
            if width and height and abs(width / height * header.height / header.width - 1) > 0.01:
                return width, height
        return None


def _add(objects: ObjectList, kind: str, value: _Values, header: Header) -> None:
    def pixels(across: str, down: str) -> tuple[float, float]:
        return _scaled([value.get(across), value.get(down)], header)

    names = msgspec.convert(value.get(f"{kind}labels", value.get("labels", [])), list[str | int])
    if len(names) > 1:
        raise ValueError(f"has several classes, {quoted(names)}; give it one")
    name = str(names[0]) if names else UNNAMED_CLASS
    add = objects.adder(name, ignored=is_ignore_class(name))
    radians = math.radians(msgspec.convert(value.get("rotation") or 0, float, strict=False))
    match kind:
        case "rectangle":
            (x, y), (width, height) = pixels("x", "y"), pixels("width", "height")
            right, bottom = x + width, y + height
            if radians:  # It turns about its top left corner.
                add(corners=turned([x, y, right, y, right, bottom, x, bottom], (x, y), radians))
            else:
                add((x, y, right, bottom))
        case "ellipse":
            add(outline=[ellipse(pixels("x", "y"), pixels("radiusX", "radiusY"), radians)])
        case "keypoint":
            add(point=pixels("x", "y"))
        case "polygon":
            points = msgspec.convert(value.get("points"), list[Any])
            if not is_ring(ring := [each for point in points for each in _scaled(point, header)]):
                raise ValueError("a polygon has under three points")
            add(outline=[ring])
        case _:
            packed = bytes(msgspec.convert(value.get("rle"), list[int]))
            box, outline = brush_outline(packed, header.size)
            add(box, outline=outline)


def _scaled(percentages: Any, header: Header) -> tuple[float, float]:
    try:
        x, y = msgspec.convert(percentages, tuple[float, float], strict=False)
    except msgspec.ValidationError:
        raise ValueError(f"{quoted(percentages)} should be two percentages") from None
    return x * header.width / 100, y * header.height / 100


def read(file: LabelFile) -> ParsedFile | None:
    first = file.first_json_item
    if "data" in first and first.keys() & {"annotations", "completions", "predictions"}:
        tasks: list[_Task] = file.items(_Task)
    elif {"annotation_id", "annotator"} <= first.keys():
        tasks = list(map(_from_short_form, file.items(_Values)))
    else:
        return None
    drawn: dict[str, list[tuple[int, _Annotation]]] = defaultdict(list)
    for number, task in enumerate(tasks, 1):
        done = [a for a in task.annotations or task.completions or () if not a.was_cancelled]
        for annotation in done:
            drawn[_image_of(file, number, task.data)].append((number, annotation))
    kinds = {r.kind for each in drawn.values() for _, one in each for r in one.result or ()}
    if kinds and kinds.isdisjoint(_KINDS):
        raise file.error(None, f"has no boxes, outlines or points, only {quoted(min(kinds))}")
    entries = {name: _entry(file.path, name, versions) for name, versions in drawn.items()}
    remarks = [] if entries else ["has no submitted annotation; predictions are not labels"]
    return ParsedFile(file.path, "label-studio", entries, remarks=remarks)


def _entry(path: str, name: str, versions: list[tuple[int, _Annotation]]) -> ImageEntry:
    (task, first), *others = [each for each in versions if each[1].ground_truth] or versions
    values = [[each.value for each in one.result or ()] for one in (first, *(a for _, a in others))]
    if any(each != values[0] for each in values):
        message = (
            f"{quoted(name)} has annotations that differ; keep one, or star it as ground truth"
        )
        return DeferredError(BadFileError(f"{path}, task {task}: {message}"))
    return _Regions(path, task, first.result or [])


def _image_of(file: LabelFile, number: int, data: _Values) -> str:
    """The project chooses the key, so go by the value. A link may end in a query."""
    texts = [value for value in data.values() if isinstance(value, str)]
    for text in (data.get("image"), *texts):
        if isinstance(text, str):
            name = text.strip() if "?d=" in text else text.strip().partition("?")[0]
            if is_video(name):
                raise file.error(
                    None, "labels a video, by a clock and not by its frames, which is not read"
                )
            if is_image(name) or is_unsupported_image(name):
                return name
    if isinstance(image := data.get("image"), str):
        return image
    raise file.error(None, f"task {number} names no image in its 'data'; correct it")


def _from_short_form(item: _Values) -> _Task:
    """JSON-MIN has a row for each annotation, with a list of values for each tag."""
    results = [
        _Result(kind, None, None, *_stated_size(value), value)
        for kind, value in _short_values(item)
    ]
    return _Task(item, [_Annotation(results)] if item.get("annotation_id") else [])


def _short_values(item: Mapping[str, Any]) -> Iterator[tuple[str, _Values]]:
    for values in item.values():
        for value in values if isinstance(values, list) else ():
            if isinstance(value, dict):
                yield _kind_of(value), value


def _kind_of(value: _Values) -> str:
    if named := [key for key in value if key.endswith("labels") and key != "labels"]:
        return named[0]
    marks = {"points": "polygon", "radiusX": "ellipse", "rle": "brush", "height": "rectangle"}
    return next((kind for key, kind in (marks | {"x": "keypoint"}).items() if key in value), "?")


def _stated_size(value: _Values) -> tuple[float | None, float | None]:
    width, height = (value.get(key) for key in ("original_width", "original_height"))
    is_stated = all(isinstance(side, int | float) and side < 1e9 for side in (width, height))
    return (width, height) if is_stated else (None, None)


FORMAT = Format((".json",), read)
