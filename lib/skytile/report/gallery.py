"""Tiles with their objects drawn: a few of each split, or as many as are asked for."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np

from skytile.core.hashing import rank
from skytile.core.progress import Progress, silent
from skytile.core.threads import map_ahead, usable_cores
from skytile.dataset.manifests import read_manifest
from skytile.dataset.reader import Reader
from skytile.dataset.sample import Record
from skytile.dataset.snapshot import Shard
from skytile.recipe import SPLITS, UNLABELLED
from skytile.report.drawing import (
    boxes_path,
    by_colour,
    data_uri,
    dots_path,
    rings_path,
    sample,
    tile_pixels,
)

_TILES = 12
_SIDE_PX = 640
_MOST_OBJECTS = 300  # drawn in one tile


@dataclass(frozen=True, slots=True)
class Drawn:
    key: str
    split: str
    record: Record
    picture: str
    boxes: dict[int, str]  # a path for each colour
    shapes: dict[int, str]
    points: dict[int, str]
    ignored: str
    classes: list[tuple[int, int]]  # each id with its number of objects, the commonest first
    shown: int  # objects


class _Candidate(NamedTuple):
    shard: Shard
    position: int
    key: str
    source: str
    objects: int


def gallery(data: Reader, count: int | None = None, progress: Progress = silent) -> list[Drawn]:
    chosen = _overview(data) if count is None else _spread(data, count)
    at_once = max(data.store.requests_at_once, usable_cores())
    drawn = []
    with progress("Drawing", len(chosen), "tiles") as advance:
        for tile in map_ahead(partial(_draw, data), chosen, at_once):
            drawn.append(tile)
            advance(1)
    if count is not None:  # so that a reviewer meets neighbours together
        drawn.sort(key=lambda tile: (tile.record.source, tile.record.y, tile.record.x))
    return drawn


def _spread(data: Reader, count: int) -> list[_Candidate]:
    """A seeded sample, or every tile if there are no more than `count`."""
    rows, start, chosen = sample(len(data), count), 0, []
    for shard in data.snapshot.shards:
        first, last = rows.searchsorted([start, start + shard.tiles])
        if first < last:
            candidates = _candidates_in(data, shard)
            chosen += [candidates[row - start] for row in rows[first:last]]
        start += shard.tiles
    return chosen


def _overview(data: Reader) -> list[_Candidate]:
    splits = [split for split in (*SPLITS, UNLABELLED) if data.shard_entries(split)]
    # The first split has two turns in each round.
    turns = list(islice(cycle(splits[:1] + splits), _TILES))
    return [each for split in splits for each in _choose(data, split, turns.count(split))]


def _choose(data: Reader, split: str, count: int) -> Iterator[_Candidate]:
    """Tiles with objects, from as many shards and sources as can be; in train, one without."""
    shards = sorted(data.shard_entries(split), key=lambda shard: rank(0, shard.path))[:count]
    candidates = [each for shard in shards for each in _candidates_in(data, shard)]
    candidates.sort(key=lambda each: rank(0, each.key))
    seen: list[str] = []
    for turn in range(min(count, len(candidates))):
        wants_objects = split != "train" or turn < count - 1
        chosen = min(
            candidates,
            key=lambda each: (
                bool(each.objects) != wants_objects,
                seen.count(each.source),
                seen.count(each.shard.path),
                -min(each.objects, 4),
            ),
        )
        candidates.remove(chosen)
        seen += [chosen.source, chosen.shard.path]
        yield chosen


def _candidates_in(data: Reader, shard: Shard) -> list[_Candidate]:
    table = read_manifest(data.store, data.snapshot, shard.manifest, ["key", "source", "objects"])
    return [_Candidate(shard, position, **row) for position, row in enumerate(table.to_pylist())]


def _draw(data: Reader, chosen: _Candidate) -> Drawn:
    [tile] = data.read(chosen.shard, [chosen.position])
    rows = sample(len(tile.boxes), _MOST_OBJECTS)
    colours = {colour: rows[i] for colour, i in by_colour(tile.categories[rows]).items()}
    rings = {colour: _rings(tile.record, i.tolist()) for colour, i in colours.items()}
    points = {colour: tile.points[i] for colour, i in colours.items()}
    return Drawn(
        key=tile.key,
        split=chosen.shard.split,
        record=tile.record,
        picture=data_uri(tile_pixels(tile, _SIDE_PX)),
        boxes={colour: boxes_path(tile.boxes[i]) for colour, i in colours.items()},
        shapes={colour: rings_path(each) for colour, each in rings.items()},
        points={colour: dots_path(xy[~np.isnan(xy[:, 0])]) for colour, xy in points.items()},
        classes=Counter(tile.record.objects.category).most_common(),
        ignored=boxes_path(tile.ignored[:_MOST_OBJECTS]),
        shown=len(rows),
    )


def _rings(record: Record, rows: Sequence[int]) -> Iterator[list[float]]:
    objects = record.objects
    for row in rows:
        # An outline in hundreds of parts would outweigh the picture.
        yield from objects.segmentation[row][:4] if objects.segmentation else ()
        if objects.corners and objects.corners[row]:
            yield objects.corners[row]
