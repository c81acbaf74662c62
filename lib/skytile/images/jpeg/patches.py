"""Plans a patch: a rectangle of the upright source, with a grid of blocks of its own.

Turning only moves and negates coefficients. Moving the grid is linear too: a block of the new grid
is a weighted sum of the old blocks that it overlaps, so no pixel is ever computed.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skytile.core.arrays import Ints
from skytile.images.jpeg.coefficients import READ_AT_ONCE, Blocks
from skytile.images.jpeg.geometry import Geometry, Turn, geometry_of

Singles = NDArray[np.float32]
Rectangle = tuple[int, int, int, int]  # x, y, width and height on the upright, padded grid

_DCT = np.cos(np.outer(np.arange(8), np.arange(8) + 0.5) * np.pi / 8) / 2
_DCT[0] /= np.sqrt(2)


class Plane(NamedTuple):
    """Where the blocks of one component come from. A line is a row of its blocks."""

    across: int  # blocks in an MCU
    down: int
    columns: Ints  # Source block `rows[j] + columns[i]` is the i-th of line j.
    rows: Ints
    places: Ints  # of the blocks of its first line, in a row of MCUs
    shifts_x: bool
    shifts_y: bool
    weights: Singles  # of the left, right, upper and lower block


class Patch(NamedTuple):
    geometry: Geometry
    planes: tuple[Plane, ...]
    signs: Blocks


@lru_cache(256)
def plan_patch(stored: Geometry, turn: Turn, rectangle: Rectangle) -> Patch:
    samplings = tuple(map(tuple, turn.upright(stored.samplings).tolist()))
    made = geometry_of(rectangle[2:], samplings)
    planes = []
    for component, (across, down) in enumerate(samplings):
        first, fraction = np.divmod(rectangle[:2] * made.samplings[component] / made.mcu_size, 1)
        width, height = made.mcus * (across, down) + (fraction > 0)  # A shift takes one more.
        columns = np.arange(width + -width % READ_AT_ONCE)
        mcu, block = np.divmod(columns, across)
        x, y = fraction.tolist()
        plane = Plane(
            across,
            down,
            turn.block_offsets(stored, component, 0, int(first[0]) + columns),
            turn.block_offsets(stored, component, 1, int(first[1]) + np.arange(height)),
            mcu * len(made.owners) + made.first_block(component) + block,
            x > 0,
            y > 0,
            np.concatenate([_weights(x).transpose(0, 2, 1), _weights(y)]).ravel(),
        )
        planes.append(plane)
    return Patch(made, tuple(planes), turn.signs().astype(np.int16))


@lru_cache
def _weights(fraction: float) -> Singles:
    """What two neighbouring blocks give to one that starts this far into the first."""
    # Subsampled chroma can fall between two samples, which are then mixed as a decoder would.
    distance = np.arange(16) - np.arange(8)[:, None] - 8 * fraction
    taps = np.maximum(0, 1 - abs(distance))
    weights = _DCT @ np.stack(np.hsplit(taps, 2)) @ _DCT.T
    # Rounding hides the last bits, in which one machine's cosine differs from another's.
    return np.asarray(np.rint(weights * 2**20) / 2**20, np.float32)
