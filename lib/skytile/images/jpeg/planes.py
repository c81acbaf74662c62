"""How each component of a source becomes that of an upright patch with its own block grid.

Turning only moves and negates coefficients. Moving the grid is linear too: a block of the new grid
is a weighted sum of the old blocks that it overlaps, so no pixel is ever computed.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skytile.core.arrays import Bytes, Ints
from skytile.images.jpeg.coefficients import Blocks, placing
from skytile.images.jpeg.huffman import ac_codes
from skytile.images.jpeg.markers import ZIGZAG, Component, Layout, standard_components
from skytile.images.jpeg.scan import table_pairs
from skytile.images.jpeg.scratch import scratch
from skytile.images.jpeg.turning import Turn

Singles = NDArray[np.float32]

_UNZIGZAG = np.argsort(ZIGZAG)
_DCT = np.cos(np.outer(np.arange(8), np.arange(8) + 0.5) * np.pi / 8) / 2
_DCT[0] /= np.sqrt(2)


class Shift(NamedTuple):
    along_x: bool
    along_y: bool
    steps: Singles  # of the source, with the signs of the turn
    weights: Singles  # of the left, right, upper and lower block
    per_step: Singles  # of the patch
    lines: Singles  # room for two


class Plane(NamedTuple):
    """One component, for the kernel. A line is a row of its blocks."""

    across: int
    down: int
    pair: int  # of the source's Huffman tables
    columns: Ints  # Source block `rows[j] + columns[i]` is the i-th of line j.
    rows: Ints
    places: Bytes  # in zigzag order to be written as they are, row by row to be shifted
    signs: Blocks
    shift: Shift
    ac_codes: NDArray[np.uint32]
    blocks: Blocks  # room for the lines of one row of MCUs


def plan_plane(
    layout: Layout, index: int, turn: Turn, origin: Ints, mcus: Ints, quality: int
) -> tuple[Component, Plane]:
    """Component `index` of a patch of `mcus` from `origin` on the upright, padded grid."""
    source = layout.components[index]
    standard = standard_components(quality)[index > 0 and not layout.is_rgb]
    sampling = turn.upright(np.array(source.sampling))
    across, down = sampling.tolist()
    first, fraction = np.divmod(origin * sampling / turn.upright(layout.mcu_size), 1)
    # Shifting takes one more block each way, and blocks are read in twos.
    width, height = (mcus * sampling + (fraction > 0)).tolist()
    width += width % 2
    places, signs = turn.places(), turn.signs()
    steps = np.array(source.steps)[np.argsort(places)]
    along_x, along_y = fraction.tolist()
    shift = Shift(
        along_x > 0,
        along_y > 0,
        (steps * signs).astype(np.float32),
        np.concatenate([_weights(along_x).transpose(0, 2, 1), _weights(along_y)]).ravel(),
        (1 / np.array(standard.steps)[_UNZIGZAG]).astype(np.float32),
        scratch(f"lines {index}", 64 * 2 * width, np.float32),
    )
    plane = Plane(
        across,
        down,
        int(table_pairs(layout)[1][index]),
        turn.block_offsets(layout, index, 0, int(first[0]) + np.arange(width)),
        turn.block_offsets(layout, index, 1, int(first[1]) + np.arange(height)),
        placing(places if fraction.any() else _UNZIGZAG[places]),
        signs[ZIGZAG].astype(np.int16),
        shift,
        ac_codes(standard.ac_table),
        scratch(f"blocks {index}", 64 * down * width, np.int16),
    )
    new_steps = standard.steps if fraction.any() else tuple(steps[ZIGZAG].tolist())
    return standard._replace(id=source.id, sampling=(across, down), steps=new_steps), plane


@cache
def _weights(fraction: float) -> Singles:
    """What two neighbouring blocks give to one that starts this far into the first."""
    # Subsampled chroma can fall between two samples, which are then mixed as a decoder would.
    distance = np.arange(16) - np.arange(8)[:, None] - 8 * fraction
    taps = np.maximum(0, 1 - abs(distance))
    weights = _DCT @ np.stack(np.hsplit(taps, 2)) @ _DCT.T
    # Rounding hides the last bits, in which one machine's cosine differs from another's.
    return np.asarray(np.rint(weights * 2**20) / 2**20, np.float32)
