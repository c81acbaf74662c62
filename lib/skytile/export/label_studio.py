"""A folder for Label Studio: images, tasks, and the labelling interface that they refer to."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from posixpath import basename, dirname
from typing import Any
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import msgspec

from skytile.export.layout import Copied
from skytile.export.tools import Shape, ToolLayout
from skytile.recipe import UNLABELLED

_TASKS, _CONFIG = "tasks.json", "config.xml"
_BOXES = "RectangleLabels"
_TAGS = {"box": _BOXES, "oriented": _BOXES, "polygon": "PolygonLabels", "point": "KeyPointLabels"}
_NAMES = {_BOXES: "label", "PolygonLabels": "polygon", "KeyPointLabels": "point"}


@dataclass
class LabelStudio(ToolLayout):
    tasks: list[bytes] = field(default_factory=list)
    tags: set[str] = field(default_factory=set)

    def index_paths(self) -> list[str]:
        return [_TASKS, _CONFIG]

    def index(self, path: str) -> bytes:
        if path == _TASKS:
            return b"[\n%b\n]\n" % b",\n".join(self.tasks)
        view = Element("View")
        SubElement(view, "Image", name="image", value="$image", zoom="true")
        for tag in sorted(self.tags or {_TAGS["polygon" if self.shapes == "polygons" else "box"]}):
            control = SubElement(view, tag, name=_NAMES[tag], toName="image")
            for label in self.labels:
                SubElement(control, "Label", value=label)
        indent(view)
        return tostring(view) + b"\n"

    def add(self, split: str, tile: Copied) -> None:
        size = tile.record.width, tile.record.height
        shapes = list(self.shapes_of(tile))
        self.tags.update(_TAGS[shape.kind] for shape in shapes)
        results = [_result(number, shape, size) for number, shape in enumerate(shapes)]
        task: dict[str, Any] = {"data": {"image": self._link(split, tile.name)}}
        if split != UNLABELLED:
            task["annotations"] = [{"result": results}]
        elif self.prelabels:
            task["predictions"] = [{"model_version": self.prelabels.model, "result": results}]
        self.tasks.append(msgspec.json.encode(task))

    def _link(self, split: str, name: str) -> str:
        path = self.image_path(split, name)
        if "://" in self.url:
            return f"{self.url.rstrip('/')}/{path}"
        return "/data/local-files/?d=" + quote(f"{basename(self.url)}/{path}")

    def remarks(self) -> Iterator[str]:
        storage = f"{self.url.rstrip('/')}/images as its source storage, without syncing it"
        yield f"In Label Studio, make a project with {_CONFIG}, add {storage}, and import {_TASKS}."
        if "://" not in self.url:
            yield (
                "Start it with LABEL_STUDIO_LOCAL_FILES_SERVING_ENABLED=true and "
                f"LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT={dirname(self.url)}."
            )


def _result(number: int, shape: Shape, size: tuple[int, int]) -> dict[str, Any]:
    tag, points = _TAGS[shape.kind], (100 * shape.points / size).tolist()
    value: dict[str, Any] = dict(zip("xy", points[0], strict=True))
    if shape.kind == "polygon":
        value = {"points": points}
    elif shape.kind == "point":
        value["width"] = 100 / size[0]
    else:  # Label Studio turns a box about its first corner.
        width, height, radians = shape.rectangle
        value |= {"width": 100 * width / size[0], "height": 100 * height / size[1]}
        value["rotation"] = math.degrees(radians) % 360
    result = {
        "id": f"r{number}",
        "type": tag.lower(),
        "from_name": _NAMES[tag],
        "to_name": "image",
        "original_width": size[0],
        "original_height": size[1],
        "image_rotation": 0,
        "value": value | {tag.lower(): [shape.label]},
    }
    return result if shape.score is None else result | {"score": shape.score}
