"""One source, with the windows that were planned and those that became tiles."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image

from skytile.core.arrays import Bools, Bytes, Ints
from skytile.core.errors import SkytileError
from skytile.dataset.manifests import read_manifest
from skytile.dataset.reader import Reader, source_blob
from skytile.dataset.snapshot import Shard
from skytile.geometry.clipping import clip, resized
from skytile.geometry.objects import Objects, as_xywh
from skytile.geometry.windows import grid
from skytile.images import read_rgb
from skytile.recipe import Recipe
from skytile.report.drawing import boxes_path, by_colour, data_uri, sample, tile_pixels
from skytile.sources.header import scaled_size
from skytile.sources.source import Source
from skytile.storage import Store

_SIDE_PX = 1600
# Of a larger source only a part is shown: more would be slow to read, and too fine to see.
_MOST_PX = 12_000
_MOST_STRIDES = 24
_MOST_OBJECTS = 2000
_MOST_WINDOWS = 2000
_BLANK = (228, 231, 235)


class _Kept(NamedTuple):
    shard: Shard
    position: int
    window: list[int]
    scale: float
    objects: int


@dataclass(frozen=True, slots=True)
class SourceGrid:
    source: Source
    scale: float
    view: list[int]  # x, y, width, height at that scale, as is all that is drawn
    is_whole: bool
    picture: str
    unreadable: str | None  # why the picture is made of tiles
    kept: list[tuple[str, list[int]]]  # split and window
    busiest: str  # a path
    unused: str
    unused_count: int
    boxes: dict[int, str]  # a path for each colour
    shown: int  # objects
    total: int


def source_grid(
    data: Reader, source: Source, objects: Objects, open_source: Callable[[], Store]
) -> SourceGrid:
    assert source.header, "a source with tiles has a header"
    tiles = _tiles_of(data, source)
    busiest = max(tiles, key=lambda tile: (tile.scale, tile.objects))
    scale, size = busiest.scale, scaled_size(source.header.size, busiest.scale)
    view = _view_around(busiest.window, size, data.recipe)

    tiles = [tile for tile in tiles if tile.scale == scale]
    tiles = [tiles[i] for i in np.flatnonzero(_meet([tile.window for tile in tiles], view))]
    tiles = tiles[:_MOST_WINDOWS]
    origins = {tuple(tile.window[:2]) for tile in tiles}
    planned = grid(size, data.recipe)
    unused = [
        row for row in planned[_meet(planned, view)].tolist() if tuple(row[:2]) not in origins
    ]

    unreadable = None
    try:
        window = [*(view[:2] // scale), *np.ceil(view[2:] / scale)]
        pixels = read_rgb(source_blob(open_source(), source), source.header, window, _SIDE_PX)
    except SkytileError as error:
        unreadable, pixels = str(error), _pieced_together(data, tiles, view)

    boxes = Objects.of(objects.xyxy, objects.category)[~objects.ignored]
    boxes = resized(boxes, source.header.size, size)
    inside = boxes[clip(boxes, view[None]).row]
    shown = inside[sample(len(inside), _MOST_OBJECTS)]
    colours = by_colour(shown.category)
    return SourceGrid(
        source=source,
        scale=scale,
        view=view.tolist(),
        is_whole=bool((view[2:] == size).all()),
        picture=data_uri(pixels),
        unreadable=unreadable,
        kept=[(tile.shard.split, tile.window) for tile in tiles],
        busiest=boxes_path(busiest.window),
        unused=boxes_path(unused[:_MOST_WINDOWS]),
        unused_count=len(unused),
        boxes={colour: boxes_path(as_xywh(shown.xyxy[i])) for colour, i in colours.items()},
        shown=len(shown),
        total=len(inside),
    )


def _view_around(window: list[int], size: tuple[int, int], recipe: Recipe) -> Ints:
    most = np.minimum(np.multiply(recipe.stride_px, _MOST_STRIDES), _MOST_PX)
    sides = np.minimum(size, np.maximum(most, recipe.tile))
    centre = np.add(window[:2], np.floor_divide(window[2:], 2))
    return np.concatenate([(centre - sides // 2).clip(0, size - sides), sides])


def _tiles_of(data: Reader, source: Source) -> list[_Kept]:
    names = set(source.parts.values())
    tiles = []
    for shard in (shard for shard in data.snapshot.shards if shard.name in names):
        table = read_manifest(data.store, data.snapshot, shard.manifest)
        positions = np.flatnonzero(table["source"].to_numpy() == source.path)
        for i, row in zip(positions.tolist(), table.take(positions).to_pylist(), strict=True):
            window = [row[name] for name in ("x", "y", "width", "height")]
            tiles.append(_Kept(shard, i, window, row["scale"], row["objects"]))
    return tiles


def _meet(windows: Ints | list[list[int]], view: Ints) -> Bools:
    origins, sides = np.hsplit(np.asarray(windows), 2)
    return np.asarray(((origins < view[:2] + view[2:]) & (origins + sides > view[:2])).all(axis=1))


def _pieced_together(data: Reader, tiles: Sequence[_Kept], view: Ints) -> Bytes:
    shrink = min(1, _SIDE_PX / view[2:].max())
    canvas = Image.new("RGB", scaled_size((int(view[2]), int(view[3])), shrink), _BLANK)
    for shard in dict.fromkeys(tile.shard for tile in tiles):
        for tile in data.read(shard, [tile.position for tile in tiles if tile.shard == shard]):
            record = tile.record
            left, top = np.rint((np.array([record.x, record.y]) - view[:2]) * shrink).tolist()
            size = (int(record.width * shrink) + 1, int(record.height * shrink) + 1)
            piece = Image.fromarray(tile_pixels(tile, max(size))).resize(size)
            canvas.paste(piece, (int(left), int(top)))
    return np.asarray(canvas)
