"""A model's detections in unlabelled tiles, offered as labels to correct."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import msgspec

from skytile.core.blob import MemoryBlob
from skytile.core.errors import SkytileError
from skytile.core.progress import Progress
from skytile.dataset.reader import PLACE, Reader
from skytile.dataset.sample import Record, TileObjects
from skytile.dataset.shards import read_tiles
from skytile.dataset.snapshot import Shard
from skytile.detection.detections import Detections
from skytile.detection.inference import Failed, Input, Slicer, detect
from skytile.detection.models import Model
from skytile.detection.settings import Options
from skytile.geometry.objects import as_xywh
from skytile.recipe import Recipe
from skytile.storage import Store

_PLACE = ["shard", *PLACE]


@dataclass(frozen=True, slots=True)
class Prelabels:
    model: str  # its name, with no folder
    found: Mapping[str, Detections]  # by tile, in the tile's pixels
    least_score: float  # of those that are offered

    def offered(self, key: str) -> Detections:
        return self.found[key][self.found[key].score >= self.least_score]

    def put_in(
        self, key: str, record: Record, classes: Sequence[str]
    ) -> tuple[Record, list[float]]:
        """The record with these as its objects, and their scores."""
        found = self.offered(key).among(classes)
        objects = TileObjects(
            bbox=as_xywh(found.xyxy).round(2).tolist(),
            category=found.category.tolist(),
            id=list(range(len(found))),
            visible=[1.0] * len(found),
            corners=None if found.corners is None else found.corners.round(2).tolist(),
        )
        return msgspec.structs.replace(record, objects=objects), found.score.round(5).tolist()


def prelabels_of(
    data: Reader, model: Model, name: str, options: Options, progress: Progress
) -> Prelabels:
    """The model gets the tiles as they are stored, so it needs no SOURCE."""
    shards = {shard.path: shard for shard in data.snapshot.shards}
    inputs = [
        Input(row["key"], partial(_tile_file, data.store, shards[row["shard"]], row))
        for row in data.tiles.select(_PLACE).to_pylist()
    ]
    slicer = Slicer.of(Recipe(tile=data.recipe.tile), replace(options, gsd=None))
    found = {}
    with progress("Pre-labelling", len(inputs), "tiles") as advance:
        for result in detect(model, slicer, inputs, options):
            if isinstance(result, Failed):
                raise SkytileError(f"in the tile {result.path}, {result.cause}")
            found[result.path] = result.found
            advance(1)
    return Prelabels(name, found, options.confident_score)


def _tile_file(store: Store, shard: Shard, row: Mapping[str, Any]) -> MemoryBlob:
    [tile] = read_tiles(store, shard, [row])
    return MemoryBlob(bytes(tile.data))
