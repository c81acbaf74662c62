"""A coarse no-data mask, which lets the planner choose background without reading pixels."""

import math
from itertools import pairwise

import numpy as np

from skytile.core.arrays import Bools
from skytile.geometry.grid import Grid
from skytile.sources.header import Header

MAX_CELLS = 256  # a side
MIN_CELL_PX = 16
SMALL_FILE_BYTES = 2 << 20
SMALL_PIXELS = 4096 * 4096


def is_small(header: Header, file_bytes: int) -> bool:
    """Whether decoding the whole source is cheap enough for a probe."""
    return file_bytes <= SMALL_FILE_BYTES and header.width * header.height <= SMALL_PIXELS


def nodata_grid(valid: Bools, size: tuple[int, int], step_px: tuple[float, float]) -> Grid | None:
    """Take a mask whose entries each stand for `step_px` of a source of this size."""
    for side, step in zip(size[::-1], step_px[::-1], strict=True):
        count = min(MAX_CELLS, math.ceil(side / MIN_CELL_PX))
        edges = (np.arange(count + 1) * side / count / step).tolist()
        spans = pairwise(edges)
        valid = np.array([valid[int(low) : math.ceil(high)].any(axis=0) for low, high in spans]).T
    return None if valid.all() else Grid.of(~valid)
