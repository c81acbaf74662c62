"""A pane is what one split has of a source, or of part of a mosaic."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skytile.core.arrays import Floats, Ints
from skytile.core.groups import members
from skytile.dataset.manifests import read_manifests
from skytile.dataset.reader import Reader
from skytile.overlap.footprints import FOOTPRINT_LENGTH
from skytile.recipe import SPLITS
from skytile.sources.header import scaled_size

_LARGEST_FRAME_PX = 10_000  # a larger source is looked at in parts
_PART_PX = 4096


@dataclass(frozen=True, slots=True, eq=False)
class Pane:
    source: str
    split: str
    tiles: Ints  # rows of the tiles manifest
    window: Ints  # x, y, width and height of its source or part, in the tiles' pixels
    is_given: bool  # SOURCE gives its split
    footprint: Floats  # of its source; NaN without a position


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
