"""A large orthomosaic takes part in the draw as blocks, and gets their splits back as zones."""

import numpy as np

from skytile.core.arrays import Floats, Ints
from skytile.core.grid import Grid
from skytile.core.header import Header
from skytile.core.objects import as_xyxy
from skytile.core.recipe import Recipe
from skytile.core.source import WITHHELD
from skytile.core.splits.footprints import CORNERS, DISC, KIND, corners_of, project
from skytile.core.splits.ground import zone_of
from skytile.core.splits.shares import EVERY_SPLIT
from skytile.core.windows import grid

_BLOCKS = 64  # along a side, at most
_CELLS_PER_BLOCK = 8


def window_count(header: Header, recipe: Recipe) -> int:
    steps = np.ceil(np.subtract(header.size, recipe.tile).clip(0) / recipe.stride_px)
    return int((steps + 1).prod())


def blocks_of(header: Header, recipe: Recipe) -> Ints:
    """Its windows, or larger squares if there are very many, less those that hold no data."""
    side = -(-max(header.size) // _BLOCKS)
    if side > min(recipe.stride_px):
        side = max(side, *recipe.tile)
        recipe = Recipe(tile=(side, side), overlap=0)
    blocks = np.array(grid(header.size, recipe))
    blocks[:, 2:] = np.minimum(blocks[:, 2:], header.size - blocks[:, :2])
    return blocks[~header.blank.within(1, blocks, header.size)] if header.blank else blocks


def block_footprints(footprint: Floats, header: Header, blocks: Ints) -> Floats:
    xyxy = as_xyxy(blocks) / (header.size * 2)
    corners = project(corners_of(footprint[None]), xyxy[:, [0, 2, 2, 0]], xyxy[:, [1, 1, 3, 3]])
    footprints = np.tile(footprint, (len(blocks), 1))
    footprints[:, CORNERS] = np.ascontiguousarray(corners).view(np.float64)
    footprints[:, KIND] = DISC  # taken or left whole, and the spare room is the gap
    return footprints


def block_of(xyxy: Floats, blocks: Ints) -> Ints:
    """For each box, the block whose centre is nearest, or the last one before it."""
    centres = (xyxy[:, :2] + xyxy[:, 2:]) / 2
    block_column, box_column = _lanes(blocks[:, 0], blocks[0, 2], centres[:, 0])
    block_line, box_line = _lanes(blocks[:, 1], blocks[0, 3], centres[:, 1])
    # Blocks are in reading order, with gaps where there is no data.
    block_order = block_line * len(blocks) + block_column
    box_order = box_line * len(blocks) + box_column
    return np.asarray(np.searchsorted(block_order, box_order, "right") - 1).clip(0)


def _lanes(starts: Ints, side: int, centres: Floats) -> tuple[Ints, Ints]:
    """Along one axis, the lane that each block is in, and the one nearest to each centre."""
    lane_starts, lanes = np.unique(starts, return_inverse=True)
    between = (lane_starts[1:] + lane_starts[:-1] + side) / 2
    return lanes, np.searchsorted(between, centres)


def zones_of(header: Header, blocks: Ints, splits: Ints) -> Grid:
    """A cell has the zone of the blocks in use that touch it, if they agree."""
    shape = -(-np.array(header.size) * _CELLS_PER_BLOCK // blocks[:, 2:].max(0))
    low = blocks[:, :2] * shape // header.size
    high = -(-(blocks[:, :2] + blocks[:, 2:]) * shape // header.size)
    touched = np.zeros((len(EVERY_SPLIT), shape[1], shape[0]), bool)
    for split, (left, top), (right, bottom) in zip(splits, low, high, strict=True):
        touched[split, top:bottom, left:right] = True
    zones = np.take(list(map(zone_of, EVERY_SPLIT)), touched.argmax(0))
    return Grid.of(np.where(touched.sum(0) == 1, zones, WITHHELD))
