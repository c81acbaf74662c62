"""A few tiles of each split, with their objects drawn."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice
from typing import NamedTuple

from skytile.core.hashing import rank
from skytile.core.recipe import SPLITS, UNLABELLED
from skytile.core.threads import map_ahead, usable_cores
from skytile.dataset.manifests import read_manifest
from skytile.dataset.reader import Reader
from skytile.dataset.sample import Record
from skytile.dataset.snapshot import Shard
from skytile.report.drawing import boxes_path, by_colour, data_uri, rings_path, sample, tile_pixels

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
    ignored: str
    shown: int  # objects


class _Candidate(NamedTuple):
    shard: Shard
    position: int
    key: str
    source: str
    objects: int


def gallery(data: Reader) -> list[Drawn]:
    splits = [split for split in (*SPLITS, UNLABELLED) if data.shard_entries(split)]
    # The first split has two turns in each round.
    turns = list(islice(cycle(splits[:1] + splits), _TILES))
    chosen = [each for split in splits for each in _choose(data, split, turns.count(split))]
    at_once = max(data.store.requests_at_once, usable_cores())
    return list(map_ahead(partial(_draw, data), chosen, at_once))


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
    return Drawn(
        key=tile.key,
        split=chosen.shard.split,
        record=tile.record,
        picture=data_uri(tile_pixels(tile, _SIDE_PX)),
        boxes={colour: boxes_path(tile.boxes[i]) for colour, i in colours.items()},
        shapes={colour: rings_path(each) for colour, each in rings.items()},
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
