"""Putting tiles back together. A pane is what one split has of a source, or of part of a mosaic."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from PIL import Image

from skytile.core.arrays import Bools, Bytes, Floats, Ints
from skytile.core.blob import MemoryBlob
from skytile.core.groups import members
from skytile.dataset.manifests import read_manifests
from skytile.dataset.reader import Reader
from skytile.dataset.sample import Tile
from skytile.dataset.shards import read_tiles
from skytile.images import probe, read_rgb
from skytile.overlap.description import Description, describe
from skytile.overlap.filters import resized
from skytile.overlap.footprints import FOOTPRINT_LENGTH
from skytile.overlap.homography import LEAST_MATCHES
from skytile.recipe import SPLITS
from skytile.sources.header import scaled_size

_LARGEST_FRAME_PX = 10_000  # a larger source is looked at in parts
_PART_PX = 4096
_PANE_PIXELS = 400 * 300
_PROBE_STEP_PX = 6  # between the points at which a leak is counted


@dataclass(frozen=True, slots=True, eq=False)
class Pane:
    source: str
    split: str
    tiles: Ints  # rows of the tiles manifest
    window: Ints  # x, y, width and height of its source or part, in the tiles' pixels
    is_given: bool  # SOURCE gives its split
    footprint: Floats  # of its source; NaN without a position


@dataclass(frozen=True, slots=True, eq=False)
class View:
    """A pane as it is matched. Points are in unit coordinates, as the graph has them."""

    description: Description
    shown: Bools  # a grid over the pane: where its tiles lie

    @property
    def is_plain(self) -> bool:
        return len(self.description.keypoints) < 2 * LEAST_MATCHES

    @property
    def probes(self) -> Floats:
        """(3, n) points spread evenly over its tiles."""
        cells = (np.argwhere(self.shown) + 0.5) / self.shown.shape
        return np.vstack([cells.T[::-1], np.ones(len(cells))])

    def shows(self, x: Floats, y: Floats) -> Bools:
        rows, columns = self.shown.shape
        inside = (x >= 0) & (x < 1) & (y >= 0) & (y < 1)
        cells = (y[inside] * rows).astype(np.int64), (x[inside] * columns).astype(np.int64)
        inside[inside] = self.shown[cells]
        return inside


def panes_of(data: Reader) -> Iterator[Pane]:
    """A source that is tiled at several scales is seen at each."""
    columns = ["source", "width", "height", "given_split", "footprint"]
    tables = read_manifests(data.store, data.snapshot, data.snapshot.sources, columns)
    sources = {row["source"]: row for table in tables for row in table.to_pylist()}
    tiles = data.tiles.select(["source", "split", "scale"])
    tiles = tiles.append_column("row", pa.array(np.arange(len(tiles))))
    tiles = tiles.filter(pc.is_in(tiles["split"], pa.array(SPLITS)))
    keys = ["source", "split", "scale"]
    lists = tiles.group_by(keys, use_threads=False).aggregate([("row", "list")])
    low, sides = (
        np.column_stack([data.tiles[name].to_numpy().astype(np.int64) for name in names])
        for names in (("x", "y"), ("width", "height"))
    )
    part_of = low // _PART_PX @ [1, 1 << 32]
    for group in lists.sort_by([(key, "ascending") for key in keys]).to_pylist():
        source, rows = sources[group["source"]], np.array(group["row_list"])
        footprint = np.array(source["footprint"] or [np.nan] * FOOTPRINT_LENGTH)
        size = scaled_size((source["width"], source["height"]), group["scale"])
        is_given = source["given_split"] is not None and not data.recipe.ignore_given_splits
        is_large = max(size) > _LARGEST_FRAME_PX
        for part in members(part_of, rows) if is_large else [rows]:
            corner = low[part[0]] // _PART_PX * _PART_PX * is_large
            end = np.minimum(corner + _PART_PX + sides[part].max(0), size) if is_large else size
            window = np.append(corner, end - corner)
            yield Pane(group["source"], group["split"], part, window, is_given, footprint)


def view_of(data: Reader, pane: Pane) -> View:
    wanted = min(1, math.sqrt(_PANE_PIXELS / pane.window[2:].prod()))
    # A JPEG is decoded at a half, a quarter or an eighth of its size, and then needs no resizing.
    scale = 2.0 ** math.ceil(math.log2(0.8 * wanted))
    left, top, *sides = pane.window.tolist()
    width, height = (math.ceil(side * scale) for side in sides)
    canvas, shown = np.zeros((height, width), np.float32), np.zeros((height, width), bool)
    for tile in _tiles_of(data, pane):
        record = tile.record
        x = min(round((record.x - left) * scale), width - 1)
        y = min(round((record.y - top) * scale), height - 1)
        grey = _reduced(tile, scale)[: height - y, : width - x]
        bottom, right = y + grey.shape[0], x + grey.shape[1]
        canvas[y:bottom, x:right], shown[y:bottom, x:right] = grey, True
    np.copyto(canvas, canvas.mean(where=shown), where=~shown)
    if scale > wanted:
        width, height = scaled_size((width, height), wanted / scale)
        canvas, shown = resized(canvas, (width, height)), _thinned(shown, width, height)
    description = describe(canvas, None if shown.all() else shown)
    columns, rows = -(-width // _PROBE_STEP_PX), -(-height // _PROBE_STEP_PX)
    return View(description, _thinned(shown, columns, rows))


def _thinned(shown: Bools, columns: int, rows: int) -> Bools:
    return np.asarray(Image.fromarray(shown).resize((columns, rows), Image.Resampling.NEAREST))


def _tiles_of(data: Reader, pane: Pane) -> Iterator[Tile]:
    # `take` would join the chunks of the whole table first.
    runs = np.split(pane.tiles, np.flatnonzero(np.diff(pane.tiles) != 1) + 1)
    rows = [row for run in runs for row in data.tiles.slice(run[0], len(run)).to_pylist()]
    for path, run in groupby(rows, itemgetter("shard")):
        [shard] = (shard for shard in data.snapshot.shards if shard.path == path)
        yield from read_tiles(data.store, shard, run)


def _reduced(tile: Tile, scale: float) -> Bytes:
    """Grey. Its padding lies outside the source, and so falls off the pane."""
    sides = tile.record.width, tile.record.height
    size, pixels = (math.ceil(sides[0] * scale), math.ceil(sides[1] * scale)), None
    # Tiles are stored upright, which spares the header that `read_small` would need.
    if tile.extension == "jpg" and scale <= 1 / 8:
        from skytile.images.jpeg import dc_luma

        pixels = dc_luma(tile.data)
    if pixels is None:
        pixels = read_rgb(blob := MemoryBlob(tile.data), probe(blob), longest_side=max(size))
    if pixels.shape == size[::-1]:
        return pixels
    return np.asarray(Image.fromarray(pixels).convert("L").resize(size, Image.Resampling.HAMMING))
