"""A COCO folder: one file of annotations for each split."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec

from skytile.dataset.sample import Record
from skytile.dataset.shapes import outlines_of, rectangle
from skytile.export.layout import Copied, Layout
from skytile.export.shapes import area_of
from skytile.geometry.objects import DECIMALS, Outline, as_xywh

# A crowd hides only detections of its own category, so a region of no class is repeated for each.
# This many cover VisDrone, DOTA and their like in full, and thousands of classes cost no more.
MOST_COPIES = 32
# LabelMe's name for such a region, which datasets hold as if it were a class.
_NO_CLASS = "__ignore__"


@dataclass
class Coco(Layout):
    # Held as JSON, which takes a fraction of the memory of dictionaries.
    rows: dict[tuple[str, str], list[msgspec.Raw]] = field(
        default_factory=lambda: defaultdict(list)
    )
    # Ids start at 1, as pycocotools takes a match with annotation 0 for no match.
    last_ids: dict[str, int] = field(default_factory=lambda: defaultdict(int))
    regions_cut_short: int = 0

    def __post_init__(self) -> None:
        ids = {name: position for position, name in enumerate(self.data.classes)}
        self._commonest: dict[str, list[int]] = {}
        for split in self.splits:
            counts = Counter(self.data.snapshot.counts.splits[split].classes)
            names = [name for name, _ in counts.most_common()] or self.data.classes[:1]
            self._commonest[split] = [ids[name] for name in names]

    def index_paths(self) -> list[str]:
        return list(map(_path, self.splits))

    def index(self, path: str) -> bytes:
        return msgspec.json.encode(
            {
                "info": {"description": f"skytile snapshot {self.data.snapshot.number}"},
                "licenses": [],
                "categories": [
                    {"id": position, "name": name, "supercategory": ""}
                    for position, name in enumerate(self.classes, 1)
                ],
                "images": self.rows.pop((path, "images")),
                "annotations": self.rows.pop((path, "annotations"), []),
            }
        )

    def add(self, split: str, tile: Copied) -> None:
        name, record, _, scores = tile
        image = {"file_name": name, "width": record.width, "height": record.height}
        place = {"source": record.source, "x": record.x, "y": record.y, "scale": record.scale}
        image_id = self._append(split, "images", image | place)
        for row, fields in enumerate(self._annotations(split, record)):
            if scores and self.prelabels:
                fields |= {"score": scores[row], "model": self.prelabels.model}
            self._append(split, "annotations", {"image_id": image_id} | fields)

    def _append(self, split: str, table: str, row: dict[str, Any]) -> int:
        self.last_ids[table] += 1
        text = msgspec.json.encode({"id": self.last_ids[table]} | row)
        self.rows[_path(split), table].append(msgspec.Raw(text))
        return self.last_ids[table]

    def _annotations(self, split: str, record: Record) -> Iterator[dict[str, Any]]:
        objects, plain = record.objects, self.shapes == "boxes"
        outlines = [[] for _ in objects.bbox] if plain else outlines_of(record, self.shapes)
        points = objects.point or [[] for _ in objects.bbox]
        for box, category, outline, point in zip(
            objects.bbox, objects.category, outlines, points, strict=True
        ):
            yield annotation(box, category, outline, crowd=False, point=point)
        if not record.ignored.bbox:
            return
        pieces = self.ignored_pieces.of(record)
        boxes = as_xywh(pieces.xyxy.round(DECIMALS)).round(DECIMALS).tolist()
        for box, own in zip(boxes, pieces.category.tolist(), strict=True):
            has_class = own >= 0 and self.data.classes[own] != _NO_CLASS
            for category in [own] if has_class else self._likeliest_classes(split, record):
                yield annotation(box, category, [] if plain else [rectangle(box)], crowd=True)

    def _likeliest_classes(self, split: str, record: Record) -> list[int]:
        """Of what a detector may find in this tile: the tile's own, then the split's commonest."""
        commonest = self._commonest[split]
        self.regions_cut_short += len(commonest) > MOST_COPIES
        classes = dict.fromkeys([*record.objects.category, *commonest[:MOST_COPIES]])
        return sorted(list(classes)[:MOST_COPIES])

    def remarks(self) -> Iterator[str]:
        if self.regions_cut_short:
            yield (
                f"Ignore regions of no class that are marked for only {MOST_COPIES} classes, their "
                f"tile's own and then the commonest: {self.regions_cut_short:,}."
            )


def _path(split: str) -> str:
    return f"annotations/instances_{split}.json"


def annotation(
    box: list[float], category: int, outline: Outline, crowd: bool, point: list[float] | None = None
) -> dict[str, Any]:
    return {
        "category_id": category + 1,
        "bbox": box,
        "area": round(area_of(outline) or box[2] * box[3], DECIMALS),
        "iscrowd": int(crowd),
        "segmentation": outline,
    } | ({"point": point} if point else {})
