"""A YOLO folder: a text file for each tile, and `data.yaml`."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass

import yaml

from skytile.dataset.sample import Record, Tile
from skytile.dataset.shapes import outlines_of
from skytile.export.ignored import IgnoredPieces
from skytile.export.layout import Copied, Layout
from skytile.export.shapes import joined
from skytile.recipe import UNLABELLED

# With no `path`, Ultralytics looks beside the file, but YOLOv5 looks in its own checkout.
_MOVABLE, _FOR_YOLOV5 = "data.yaml", "yolov5.yaml"
# A blanked JPEG is compressed a second time, which should add as little as it can.
_LEAST_QUALITY = 95


@dataclass
class Yolo(Layout):
    slivers: int = 0

    def __post_init__(self) -> None:
        self._regions = IgnoredPieces(self.data, slivers=False)

    def index_paths(self) -> list[str]:
        return [_MOVABLE] if "://" in self.url else [_MOVABLE, _FOR_YOLOV5]

    def index(self, path: str) -> bytes:
        # Both trainers insist on the keys `train` and `val`.
        folders = {"train": "null", "val": "null"}
        folders |= {split: f"images/{split}" for split in self.splits}
        if "val" not in self.splits and "test" in self.splits:
            folders["val"] = folders.pop("test")
        lines = [
            f"# Snapshot {self.data.snapshot.number}, as {self.shapes}, exported by skytile.",
            *(f"# {remark}" for remark in self._missing_splits()),
            *([f"path: {_quoted(self.url)}"] if path == _FOR_YOLOV5 else []),
            *(f"{split}: {folder}" for split, folder in folders.items()),
            f"nc: {len(self.classes)}",
            "names:" if self.classes else "names: {}",
            *(f"  {i}: {_quoted(name)}" for i, name in enumerate(self.classes)),
        ]
        return "".join(f"{line}\n" for line in lines).encode()

    def add(self, split: str, tile: Copied) -> None:
        self.slivers += len(tile.record.ignored.bbox) - len(self._regions.of(tile.record))

    def label_paths(self, split: str, key: str) -> list[str]:
        return [f"labels/{split}/{key}.txt"]

    def label_files(self, split: str, record: Record) -> list[bytes]:
        if split == UNLABELLED and not record.objects.bbox:
            return []  # An empty file would say that the tile is empty.
        if self.shapes == "boxes":
            rows = [[x + w / 2, y + h / 2, w, h] for x, y, w, h in record.objects.bbox]
        else:
            rows = [joined(each).ravel().tolist() for each in outlines_of(record, self.shapes)]
        sides = (record.width, record.height)
        lines = (
            f"{category}{''.join(f' {value / sides[i % 2]:.6f}' for i, value in enumerate(row))}\n"
            for category, row in zip(record.objects.category, rows, strict=True)
        )
        return ["".join(lines).encode()]

    def blanked_image(self, tile: Tile) -> bytes | None:
        """With no label, what lies in a crowd or an ignore region would train as background."""
        if not (regions := self._regions.of(tile.record)):
            return None
        from skytile.export.masks import mask_of
        from skytile.images import blanked

        if not (mask := mask_of(regions, tile.record, self.shapes)).any():
            return None
        quality = max(self.data.recipe.quality, _LEAST_QUALITY)
        return blanked(tile.data, tile.extension, mask, quality, tile.record.transform)

    def remarks(self) -> Iterator[str]:
        yield from self._missing_splits()
        if self.slivers:
            yield f"Pieces below --min-visible, which are shown with no label: {self.slivers:,}."

    def _missing_splits(self) -> Iterator[str]:
        if UNLABELLED in self.splits:
            labels = (
                f", and its labels are guesses of {_quoted(self.prelabels.model)}"
                if self.prelabels
                else ""
            )
            yield f"This folder is for annotation and not for training{labels}."
            return
        if "train" not in self.splits:
            yield "The dataset has no train tiles, so this folder serves for validation only."
        if "val" not in self.splits and "test" in self.splits:
            yield "The dataset has no val tiles, so test serves as val and nothing is left as test."
        elif "val" not in self.splits:
            yield (
                "The dataset has only train tiles, and YOLO does not train without val. Add "
                "flights, or set `val: images/train` in a copy of data.yaml and disregard the "
                "scores, which would measure memory."
            )


def _quoted(text: str) -> str:
    """Always quoted and in ASCII, as parsers differ on `no` and `1e3`, and locales on the rest."""
    return yaml.safe_dump(text, default_style='"', width=sys.maxsize).strip()
