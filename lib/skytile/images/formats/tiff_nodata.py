"""Finding a TIFF's no-data without reading all of it."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from skytile.core.arrays import Bools
from skytile.geometry.grid import Grid
from skytile.images.formats.tiff_blocks import Blocks
from skytile.images.formats.tiff_levels import Level
from skytile.images.nodata import is_small, nodata_grid
from skytile.sources.header import Header

OVERVIEW_PX = 2048
MAX_REQUESTS, MAX_FETCHED_BYTES = 512, 32 << 20
MAX_DECODED_BLOCKS, MAX_BLOCK_BYTES = 12, 16 << 20
MIN_NODATA_RATIO = 20  # a block of one value shrinks at least this much under any compression


def find_nodata(levels: list[Level], header: Header, file_bytes: int) -> Grid | None:
    full = levels[0]
    if not full.has_nodata or header.orientation != 1:
        return None
    overviews = (level for level in levels[1:] if max(level.extent) <= OVERVIEW_PX)
    if coarse := full if is_small(header, file_bytes) else next(overviews, None):
        width, height = coarse.extent
        valid = coarse.read(np.array([[0, 0, width, height]]))[0].valid
        step_px = (header.width / width, header.height / height)
        if valid is None:
            return None
        return nodata_grid(valid if coarse is full else _dilated(valid), header.size, step_px)
    blocks = full.mask or full.pages[0]
    if len(full.pages) > 1 or blocks.decoded_bytes > MAX_BLOCK_BYTES:
        return None
    return nodata_grid(~_nodata_blocks(full, blocks), header.size, blocks.size)


def _dilated(valid: Bools) -> Bools:
    """An overview may have dropped the last few pixels of data at an edge."""
    return np.asarray(sliding_window_view(np.pad(valid, 1), (3, 3)).any(axis=(2, 3)))


def _nodata_blocks(level: Level, blocks: Blocks) -> Bools:
    """Blank blocks are tiny and stored alike, so decoding one settles all with the same bytes."""
    planes, down, across = blocks.lengths.shape
    tiny = np.flatnonzero((blocks.lengths < blocks.decoded_bytes / MIN_NODATA_RATIO).all(axis=0))
    indices = np.add.outer(np.arange(planes) * down * across, tiny)
    sizes = [run[-1, 1] - run[0, 0] for run in blocks.requests(indices.ravel())]
    blank = np.zeros((down, across), bool)
    if len(sizes) > MAX_REQUESTS or sum(sizes) > MAX_FETCHED_BYTES:
        return blank
    stored = dict(blocks.fetch(indices.ravel()))
    alike: dict[tuple[object, ...], list[int]] = {}
    for place, *others in indices.T.tolist():
        at_edges = (place // across == down - 1, place % across == across - 1)  # cut short there
        alike.setdefault((*at_edges, *map(stored.get, (place, *others))), []).append(place)
    for places in sorted(alike.values(), key=len, reverse=True)[:MAX_DECODED_BLOCKS]:
        corner = np.array(divmod(places[0], across)[::-1]) * blocks.size
        xyxy = np.array([[*corner, *np.minimum(corner + blocks.size, level.extent)]])
        valid = blocks.read(xyxy, 0)[0] if blocks is level.mask else level.read(xyxy)[0].valid
        blank.flat[places] = valid is not None and not valid.any()
    return blank
