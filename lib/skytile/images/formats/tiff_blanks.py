"""Finding a TIFF's no-data without reading all of it."""

import numpy as np

from skytile.core.arrays import Bools
from skytile.core.grid import Grid
from skytile.core.header import Header
from skytile.images.blanks import blank_grid, is_small
from skytile.images.formats.tiff_levels import Level

OVERVIEW_PX = 2048
SAMPLED_BLOCKS = 8
LEAST_BLANK_RATIO = 20  # a block of one value shrinks at least this much under any compression


def find_blank(levels: list[Level], header: Header, file_bytes: int) -> Grid | None:
    full = levels[0]
    if not full.has_nodata or header.orientation != 1:
        return None
    overviews = (level for level in levels[1:] if max(level.extent) <= OVERVIEW_PX)
    if coarse := full if is_small(header, file_bytes) else next(overviews, None):
        width, height = coarse.extent
        valid = coarse.read(np.array([[0, 0, width, height]]))[0].valid
        step_px = (header.width / width, header.height / height)
        return None if valid is None else blank_grid(valid, header.size, step_px)
    return blank_grid(~_blank_blocks(full), header.size, full.pages[0].size)


def _blank_blocks(level: Level) -> Bools:
    """Blocks left out of the file, and those of the length that blank ones prove to have."""
    blocks = level.pages[0]
    lengths = blocks.lengths.sum(axis=0)
    absent: Bools = lengths == 0
    tiny = lengths[~absent & (lengths < blocks.decoded_bytes / LEAST_BLANK_RATIO)]
    if not tiny.size or blocks.decoded_bytes > OVERVIEW_PX**2:
        return absent
    values, counts = np.unique(tiny, return_counts=True)
    alike: Bools = lengths == values[counts.argmax()]
    places = np.argwhere(alike)[:, ::-1]
    chosen = places[np.unique(np.linspace(0, len(places) - 1, SAMPLED_BLOCKS).astype(int))]
    xyxy = np.hstack([chosen * blocks.size, np.minimum((chosen + 1) * blocks.size, level.extent)])
    if any(patch.valid is None or patch.valid.any() for patch in level.read(xyxy)):
        return absent
    return absent | alike
