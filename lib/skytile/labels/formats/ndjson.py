"""Ultralytics' NDJSON: a line for the dataset, then a line of YOLO rows for each image."""

from dataclasses import dataclass
from typing import Any

import msgspec

from skytile.labels import paths
from skytile.labels.formats.class_list import in_order
from skytile.labels.formats.yolo import LARGEST_FRACTION
from skytile.labels.label_file import LabelFile, quoted
from skytile.labels.limits import MAX_TABLE_ROWS
from skytile.labels.records import KEYPOINTS, Format, ParsedFile, RawLabels
from skytile.labels.shapes import ObjectList, is_ring
from skytile.sources.header import Header


class _Dataset(msgspec.Struct):
    class_names: dict[int, str] | list[str] = []
    task: str = "detect"


class _Image(msgspec.Struct, gc=False):
    file: str
    split: str | None = None
    annotations: dict[str, list[list[float]]] | None = None


@dataclass(frozen=True, slots=True)
class _Line:
    path: str
    number: int
    classes: tuple[str, ...]
    image: _Image

    def parse(self, header: Header) -> RawLabels:
        objects = ObjectList(self.path, "line")
        kinds = {kind: rows for kind, rows in (self.image.annotations or {}).items() if rows}
        with objects.at(self.number):
            if len(kinds) > 1:
                raise ValueError(f"has {' and '.join(map(quoted, kinds))}; keep one kind")
            for kind, rows in kinds.items():
                for row in rows:
                    self._add(objects, kind, row, header)
        return objects.labels(self.classes)

    def _add(self, objects: ObjectList, kind: str, row: list[float], header: Header) -> None:
        if not row or row[0] not in range(len(self.classes)):
            raise ValueError(f"the class of {quoted(row)} is not in 'class_names'")
        add, fractions = objects.adder(self.classes[int(row[0])]), row[1:]
        if kind == "pose":
            objects.notes[KEYPOINTS] += 1
            fractions = fractions[:4]
        if max(fractions, default=0) > LARGEST_FRACTION:
            raise ValueError(f"{quoted(row)} is in pixels, and should be in fractions")
        pixels = [value * header.size[index % 2] for index, value in enumerate(fractions)]
        match kind, pixels:
            case (("boxes" | "bboxes" | "pose"), [x, y, width, height]):
                add((x - width / 2, y - height / 2, x + width / 2, y + height / 2))
            case "obb", _ if len(pixels) == 8:
                add(corners=pixels)
            case "segments", _ if is_ring(pixels):
                add(outline=[pixels])
            case _:
                raise ValueError(f"{quoted(row)} is not a row of {quoted(kind)}")


def read(file: LabelFile) -> ParsedFile | None:
    if '"class_names"' not in file.excerpt:
        return None
    file.check_lines(MAX_TABLE_ROWS)
    lines = [(n, line) for n, line in enumerate(file.text.split("\n"), 1) if line.strip()]
    dataset: _Dataset = _decoded(file, *lines[0], _Dataset)
    if dataset.task == "classify":
        raise file.error(None, "classifies whole images, which says nothing of objects")
    names = dataset.class_names
    classes = in_order(file, names if isinstance(names, dict) else dict(enumerate(names)))
    entries, splits = {}, {}
    for number, line in lines[1:]:
        image: _Image = _decoded(file, number, line, _Image)
        split = paths.split_named(image.split or "")
        name = f"{split}/{image.file}" if split and "/" not in image.file else image.file
        if name in entries:
            raise file.error(number, f"lists {quoted(name)} again; remove one")
        entries[name] = _Line(file.path, number, classes, image)
        if split:
            splits[name] = split
    return ParsedFile(file.path, "ndjson", entries, given_splits=splits)


def _decoded(file: LabelFile, number: int, line: str, kind: Any) -> Any:
    try:
        return msgspec.json.decode(line, type=kind, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        message = f"is not a line of Ultralytics' NDJSON ({error!s:.150}); correct it"
        raise file.error(number, message) from None


FORMAT = Format((".ndjson", ".jsonl"), read)
