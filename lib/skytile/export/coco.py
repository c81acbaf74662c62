"""A COCO folder: one file of annotations for each split."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec

from skytile.core.objects import DECIMALS, Outline
from skytile.dataset.sample import Record
from skytile.export.layout import Copied, Layout
from skytile.export.shapes import area_of, outlines_of, rectangle


@dataclass
class Coco(Layout):
    # Held as JSON, which takes a fraction of the memory of dictionaries.
    rows: dict[tuple[str, str], list[msgspec.Raw]] = field(
        default_factory=lambda: defaultdict(list)
    )
    # Ids start at 1, as pycocotools takes a match with annotation 0 for no match.
    last_ids: dict[str, int] = field(default_factory=lambda: defaultdict(int))

    def index_paths(self) -> list[str]:
        return list(map(_path, self.splits))

    def index(self, path: str) -> bytes:
        return msgspec.json.encode(
            {
                "info": {"description": f"skytile snapshot {self.data.snapshot.number}"},
                "licenses": [],
                "categories": [
                    {"id": position, "name": name, "supercategory": ""}
                    for position, name in enumerate(self.data.classes, 1)
                ],
                "images": self.rows.pop((path, "images")),
                "annotations": self.rows.pop((path, "annotations"), []),
            }
        )

    def add(self, split: str, tiles: Sequence[Copied]) -> None:
        # A crowd hides only detections of its own category, and `ignored` has none.
        present = self.data.snapshot.counts.splits[split].classes or self.data.classes[:1]
        categories = [i for i, name in enumerate(self.data.classes) if name in present]
        for name, record in tiles:
            image = {"file_name": name, "width": record.width, "height": record.height}
            place = {"source": record.source, "x": record.x, "y": record.y, "scale": record.scale}
            image_id = self._append(split, "images", image | place)
            for annotation in self._annotations(record, categories):
                self._append(split, "annotations", {"image_id": image_id} | annotation)

    def _append(self, split: str, table: str, row: dict[str, Any]) -> int:
        self.last_ids[table] += 1
        text = msgspec.json.encode({"id": self.last_ids[table]} | row)
        self.rows[_path(split), table].append(msgspec.Raw(text))
        return self.last_ids[table]

    def _annotations(self, record: Record, crowds: Sequence[int]) -> Iterator[dict[str, Any]]:
        objects, plain = record.objects, self.shapes == "boxes"
        outlines = [[] for _ in objects.bbox] if plain else outlines_of(record, self.shapes)
        for box, category, outline in zip(objects.bbox, objects.category, outlines, strict=True):
            yield _annotation(box, category, outline, crowd=False)
        for box in record.ignored.bbox:
            for category in crowds:
                yield _annotation(box, category, [] if plain else [rectangle(box)], crowd=True)


def _path(split: str) -> str:
    return f"annotations/instances_{split}.json"


def _annotation(box: list[float], category: int, outline: Outline, crowd: bool) -> dict[str, Any]:
    return {
        "category_id": category + 1,
        "bbox": box,
        "area": round(area_of(outline) or box[2] * box[3], DECIMALS),
        "iscrowd": int(crowd),
        "segmentation": outline,
    }
