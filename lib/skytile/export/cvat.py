"""A folder for CVAT: images, "CVAT for images 1.1" XML, and the labels that the task needs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element, SubElement, tostring

import msgspec

from skytile.export.layout import Copied
from skytile.export.tools import Shape, ToolLayout

_ANNOTATIONS, _LABELS = "annotations.xml", "setup.json"


@dataclass
class Cvat(ToolLayout):
    images: dict[str, bytes] = field(default_factory=dict)  # each element, from its `name` on

    def index_paths(self) -> list[str]:
        return [_ANNOTATIONS, _LABELS]

    def index(self, path: str) -> bytes:
        if path == _LABELS:
            return msgspec.json.encode([{"name": name, "attributes": []} for name in self.labels])
        meta = Element("meta")
        task = SubElement(meta, "task")
        SubElement(task, "size").text = str(len(self.images))
        SubElement(task, "mode").text = "annotation"
        labels = SubElement(task, "labels")
        for name in self.labels:
            label = SubElement(labels, "label")
            SubElement(label, "name").text = name
            SubElement(label, "attributes")
        # CVAT numbers a task's frames in order of name, and falls back on that number.
        images = (
            b'<image id="%d"%b' % (n, self.images[k]) for n, k in enumerate(sorted(self.images))
        )
        head = b'<?xml version="1.0" encoding="utf-8"?>\n<annotations>\n<version>1.1</version>'
        return b"\n".join([head, tostring(meta), *images, b"</annotations>\n"])

    def add(self, split: str, tile: Copied) -> None:
        size = {"width": str(tile.record.width), "height": str(tile.record.height)}
        image = Element("image", {"name": tile.name} | size)
        for shape in self.shapes_of(tile):
            source = "manual" if shape.score is None else "auto"
            common = {"label": shape.label, "source": source, "occluded": "0", "z_order": "0"}
            SubElement(image, _TAGS[shape.kind], common | _geometry(shape))
        self.images[tile.name] = tostring(image).removeprefix(b"<image")

    def remarks(self) -> Iterator[str]:
        yield (
            f"In CVAT, make a task of images/, with {_LABELS} as its raw labels, and upload "
            f'{_ANNOTATIONS} as "CVAT 1.1".'
        )


_TAGS = {"box": "box", "oriented": "box", "polygon": "polygon", "point": "points"}


def _geometry(shape: Shape) -> dict[str, str]:
    if shape.kind in ("polygon", "point"):
        return {"points": ";".join(f"{x:.2f},{y:.2f}" for x, y in shape.points)}
    # CVAT turns a box about its centre.
    (x, y), (width, height, radians) = shape.points.mean(0), shape.rectangle
    sides = {
        "xtl": x - width / 2,
        "ytl": y - height / 2,
        "xbr": x + width / 2,
        "ybr": y + height / 2,
    }
    if radians:
        sides["rotation"] = math.degrees(radians) % 360
    return {name: f"{value:z.2f}" for name, value in sides.items()}
