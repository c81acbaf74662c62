"""A large orthomosaic takes part in a draw as blocks, and gets their splits back as zones."""

from itertools import product
from typing import NamedTuple

import numpy as np

from skytile.core.arrays import Floats, Ints
from skytile.geometry.grid import Grid
from skytile.geometry.windows import grid
from skytile.recipe import Recipe
from skytile.sources.source import WITHHELD
from skytile.splits.ground import CELLS
from skytile.splits.shares import EVERY_SPLIT, NO_SPLIT
from skytile.splits.table import ZONE_OF, Table

_LEAST_WINDOWS = 16
_BLOCKS = 64  # along a side, at most
_CELLS_PER_BLOCK = 8


class Block(NamedTuple):
    xywh: Ints
    split: int = NO_SPLIT
    zones: Grid | None = None


def cut_up(table: Table, row: int, recipe: Recipe) -> list[Block]:
    """None for a raster that is small, or that is in one split as a whole."""
    size = (int(table.sizes[row, 0]), int(table.sizes[row, 1]))
    if row in table.zones:
        return _by_zones(table.zones[row], size)
    windows = (np.ceil(np.subtract(size, recipe.tile).clip(0) / recipe.stride_px) + 1).prod()
    if table.splits[row] != NO_SPLIT or windows < _LEAST_WINDOWS:
        return []
    # Its windows, or larger squares if there are very many, less those that hold no data
    side = -(-max(size) // _BLOCKS)
    if side > min(recipe.stride_px):
        side = max(side, *recipe.tile)
        recipe = Recipe(tile=(side, side), overlap=0)
    blocks = np.array(grid(size, recipe))
    blocks[:, 2:] = np.minimum(blocks[:, 2:], size - blocks[:, :2])
    if row in table.blank:
        blocks = blocks[~table.blank[row].within(1, blocks, size)]
    return list(map(Block, blocks))


def _by_zones(zones: Grid, size: tuple[int, int]) -> list[Block]:
    """Parts that are as fine as a frame's zones, each once for every split that it has."""
    cells, blocks = zones.array, []
    for top, left in product(*(range(0, side, CELLS) for side in cells.shape)):
        part = cells[top : top + CELLS, left : left + CELLS]
        low, high = np.add([left, top], [(0, 0), part.shape[::-1]]) * size // cells.shape[::-1]
        blocks += [
            Block(np.append(low, high - low), split, Grid.of((part == zone) * zone))
            for split, zone in enumerate(ZONE_OF)
            if zone in part
        ]
    return blocks


def block_of(xyxy: Floats, blocks: Ints) -> Ints:
    """For each box, the block whose centre is nearest."""
    from scipy.spatial import KDTree

    tree = KDTree(blocks[:, :2] + blocks[:, 2:] / 2)
    return np.asarray(tree.query((xyxy[:, :2] + xyxy[:, 2:]) / 2)[1], np.int64)


def zones_of(size: Ints, blocks: Ints, splits: Ints) -> Grid:
    """A cell has the zone of the blocks in use that touch it, if they agree."""
    shape = -(-size * _CELLS_PER_BLOCK // blocks[:, 2:].max(0))
    low = blocks[:, :2] * shape // size
    high = -(-(blocks[:, :2] + blocks[:, 2:]) * shape // size)
    touched = np.zeros((len(EVERY_SPLIT), shape[1], shape[0]), bool)
    for split, (left, top), (right, bottom) in zip(splits, low, high, strict=True):
        if split != NO_SPLIT:
            touched[split, top:bottom, left:right] = True
    return Grid.of(np.where(touched.sum(0) == 1, ZONE_OF[touched.argmax(0)], WITHHELD))


def trimmed(zones: Grid, size: Ints, xywh: Ints, split: int, kept: Grid) -> Grid:
    """The zones of a mosaic, of which one block has given up all but `kept`."""
    cells = zones.array.copy()
    (left, top), (right, bottom) = -(-np.cumsum(xywh.reshape(2, 2), 0) * cells.shape[::-1] // size)
    part = cells[top:bottom, left:right]
    part[(part == ZONE_OF[split]) & ~kept.all_in_cells(ZONE_OF[split], part.shape)] = WITHHELD
    return Grid.of(cells)
