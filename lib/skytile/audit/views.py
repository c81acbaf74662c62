"""The step that puts each pane's tiles back together, small, and describes the result."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image

from skytile.audit.panes import Pane
from skytile.core.arrays import Bools, Bytes, Floats
from skytile.core.blob import MemoryBlob
from skytile.core.threads import map_ahead
from skytile.dataset.reader import PLACE, Reader
from skytile.dataset.sample import Tile
from skytile.dataset.shards import read_tiles
from skytile.dataset.snapshot import Shard
from skytile.engines import Cores, Engine, Stage
from skytile.images import probe, read_rgb
from skytile.overlap.description import Description, describe
from skytile.overlap.filters import resized
from skytile.overlap.homography import LEAST_MATCHES
from skytile.sources.header import scaled_size
from skytile.storage import Store

_PANE_PIXELS = 400 * 300
_PROBE_STEP_PX = 6  # between the points at which a leak is counted
_PANES_A_TASK = 16
_PLACE = ["shard", *PLACE]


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


def views_of(data: Reader, panes: Sequence[Pane], engine: Engine) -> list[View]:
    if not panes:
        return []
    places = data.tiles.select(_PLACE).take(np.concatenate([pane.tiles for pane in panes]))
    offsets = np.cumsum([0, *(len(pane.tiles) for pane in panes)], dtype=np.int32)
    table = pa.table(
        {
            "window": [pane.window for pane in panes],
            "tiles": pa.ListArray.from_arrays(offsets, places.to_struct_array().combine_chunks()),
        }
    )
    paths = set(places["shard"].unique().to_pylist())
    shards = {shard.path: shard for shard in data.snapshot.shards if shard.path in paths}
    stage = Stage("audit", "Reading tiles", partial(_view_batch, data.store, shards))
    found = engine.map_rows(stage, table, min(_PANES_A_TASK, engine.batch_size(len(table))))
    return [
        View(
            Description.from_bytes(row["description"]),
            np.frombuffer(row["shown"], bool).reshape(-1, row["columns"]),
        )
        for row in found.to_pylist()
    ]


def _view_batch(
    store: Store, shards: Mapping[str, Shard], batch: pa.Table, cores: Cores
) -> pa.Table:
    def view(pane: dict[str, Any]) -> dict[str, Any]:
        runs = groupby(pane["tiles"], itemgetter("shard"))
        tiles = [tile for path, run in runs for tile in read_tiles(store, shards[path], run)]
        with cores.computing():
            found = _view_of(pane["window"], tiles)
        return {
            "description": found.description.to_bytes(),
            "shown": found.shown.tobytes(),
            "columns": found.shown.shape[1],
        }

    views = map_ahead(view, batch.to_pylist(), store.requests_at_once // 4)
    return pa.Table.from_pylist(cores.counted(views))


def _view_of(window: Sequence[int], tiles: Iterable[Tile]) -> View:
    left, top, *sides = window
    wanted = min(1, math.sqrt(_PANE_PIXELS / math.prod(sides)))
    # A JPEG is decoded at a half, a quarter or an eighth of its size, and then needs no resizing.
    scale = 2.0 ** math.ceil(math.log2(0.8 * wanted))
    width, height = (math.ceil(side * scale) for side in sides)
    canvas, shown = np.zeros((height, width), np.float32), np.zeros((height, width), bool)
    for tile in tiles:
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
