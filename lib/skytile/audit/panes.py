"""Putting tiles back together. A pane is what one split has of a source, or of part of a mosaic."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from PIL import Image

from skytile.core.arrays import Bools, Floats, Ints
from skytile.core.blob import MemoryBlob
from skytile.core.groups import members
from skytile.core.recipe import SPLITS
from skytile.dataset.manifests import read_manifests
from skytile.dataset.reader import Reader
from skytile.dataset.sample import Tile
from skytile.dataset.shards import read_tiles
from skytile.images import as_rgb8
from skytile.images.formats import open_picture
from skytile.overlap.features import Features, Points, find_features
from skytile.overlap.filters import Grey, grey_of
from skytile.overlap.footprints import FOOTPRINT_LENGTH

_LARGEST_FRAME_PX = 10_000  # a larger source is looked at in parts
_PART_PX = 4096
_PANE_PX = 1024  # the long side at which panes are matched
_MOST_FEATURES, _LEAST_FEATURES, _PIXELS_A_FEATURE = 1500, 400, 200
_PROBE_STEP_PX = 4  # between the points at which a leak is counted


@dataclass(frozen=True, slots=True, eq=False)
class Pane:
    source: str
    split: str
    tiles: Ints  # rows of the tiles manifest
    span_px: int  # the long side of its source or part, in the tiles' pixels
    footprint: Floats  # of its source; NaN without a position


@dataclass(frozen=True, slots=True, eq=False)
class Sight:
    """A pane as it is matched."""

    features: Features
    shown: Bools  # where its tiles lie, every few pixels
    pixels: float  # that they cover in the source

    @property
    def probes(self) -> Points:
        """Points spread evenly over its tiles."""
        down, across = np.nonzero(self.shown)
        return np.asarray((across + 0.5 + 1j * (down + 0.5)) * _PROBE_STEP_PX, np.complex64)

    def shows(self, points: Points) -> Bools:
        shown = np.pad(self.shown, 1)
        down = (points.imag / _PROBE_STEP_PX + 1).clip(0, len(shown) - 1).astype(np.int64)
        across = (points.real / _PROBE_STEP_PX + 1).clip(0, shown.shape[1] - 1).astype(np.int64)
        return np.asarray(shown[down, across])


def panes_of(data: Reader) -> Iterator[Pane]:
    """A source that is tiled at several scales is seen at each."""
    columns = ["source", "width", "height", "footprint"]
    tables = read_manifests(data.store, data.snapshot, data.snapshot.sources, columns)
    sources = {row["source"]: row for table in tables for row in table.to_pylist()}
    tiles = data.tiles.select(["source", "split", "scale", "x", "y"])
    tiles = tiles.append_column("row", pa.array(np.arange(len(tiles))))
    tiles = tiles.filter(pc.is_in(tiles["split"], pa.array(SPLITS)))
    keys = ["source", "split", "scale"]
    lists = tiles.group_by(keys, use_threads=False).aggregate([("row", "list")])
    across, down = (data.tiles[axis].to_numpy().astype(np.int64) // _PART_PX for axis in "xy")
    part_of = down << 32 | across
    for group in lists.sort_by([(key, "ascending") for key in keys]).to_pylist():
        source, rows = sources[group["source"]], np.array(group["row_list"])
        footprint = np.array(source["footprint"] or [np.nan] * FOOTPRINT_LENGTH)
        span = round(max(source["width"], source["height"]) * group["scale"])
        is_large = span > _LARGEST_FRAME_PX
        for part in members(part_of, rows) if is_large else [rows]:
            span = _PART_PX if is_large else span
            yield Pane(group["source"], group["split"], part, span, footprint)


def _reduced_tiles(data: Reader, pane: Pane, scale: float) -> Iterator[tuple[Grey, Ints]]:
    """Each with its place, counted from the pane's top left."""
    # `take` would join the chunks of the whole table first.
    rows = [row for at in pane.tiles for row in data.tiles.slice(at, 1).to_pylist()]
    corner = np.min([[row["x"], row["y"]] for row in rows], axis=0)
    shards = {shard.path: shard for shard in data.snapshot.shards}
    for path, run in groupby(rows, itemgetter("shard")):
        for tile in read_tiles(data.store, shards[path], run):
            record = tile.record
            origin = (record.x, record.y) - corner
            size = np.subtract((record.width, record.height), record.padding or 0)
            low, high = np.rint([origin * scale, (origin + size) * scale]).astype(np.int64)
            yield _reduced(tile, size, (high - low).clip(1), scale), low


def _reduced(tile: Tile, unpadded: Ints, wanted: Ints, scale: float) -> Grey:
    """A JPEG is decoded at a half, a quarter or an eighth of its size where that is enough."""
    picture = open_picture(MemoryBlob(tile.data), scale)
    [patch] = picture.read(np.array([[0, 0, *np.ceil(picture.extent)]], np.int64))
    image = Image.fromarray(as_rgb8(patch.pixels)).convert("L")
    width, height = unpadded * picture.extent / (tile.record.width, tile.record.height)
    return grey_of(image.resize(tuple(wanted), Image.Resampling.HAMMING, (0, 0, width, height)))


def look_at(data: Reader, pane: Pane) -> Sight:
    scale = min(1, _PANE_PX / pane.span_px)
    pieces = list(_reduced_tiles(data, pane, scale))
    width, height = np.max([low + grey.shape[::-1] for grey, low in pieces], axis=0)
    canvas, shown = np.empty((height, width), np.float32), np.zeros((height, width), bool)
    for grey, (x, y) in pieces:
        place = np.s_[y : y + grey.shape[0], x : x + grey.shape[1]]
        canvas[place], shown[place] = grey, True
    canvas[~shown] = canvas[shown].mean()
    count = min(_MOST_FEATURES, _LEAST_FEATURES + int(shown.sum()) // _PIXELS_A_FEATURE)
    features = find_features(canvas, count, None if shown.all() else shown)
    at_probes = slice(_PROBE_STEP_PX // 2, None, _PROBE_STEP_PX)
    return Sight(features, shown[at_probes, at_probes], shown.sum() / scale**2)
