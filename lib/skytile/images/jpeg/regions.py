"""Plans a region: a rectangle of the upright source, with a grid of blocks of its own.

Rotating or mirroring only moves and negates coefficients. Moving the grid is linear too: a block of
the new grid is a weighted sum of the old blocks that it overlaps, so no pixel is ever computed.
"""

import math
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skytile.core.arrays import Floats, Ints
from skytile.images.jpeg.entropy_decoder import READ_AT_ONCE, DctBlocks
from skytile.images.jpeg.geometry import Geometry, Orientation, geometry_of

Float32s = NDArray[np.float32]
Rectangle = tuple[int, int, int, int]  # x, y, width and height on the upright, padded grid

_SETUP_COST_BLOCKS = 8000  # Setting up a region takes as long as transcoding this many.


class Plane(NamedTuple):
    """Where the blocks of one component come from. A line is a row of its blocks."""

    across: int  # blocks in an MCU
    down: int
    columns: Ints  # Source block `rows[j] + columns[i]` is the i-th of line j.
    rows: Ints
    places: Ints  # of the blocks of its first line, in a row of MCUs
    shifts_x: bool
    shifts_y: bool
    copies: bool  # neither shifts nor rotates
    weights: Float32s  # of the left, right, upper and lower block


class RegionPlan(NamedTuple):
    geometry: Geometry
    planes: tuple[Plane, ...]
    signs: DctBlocks


def group_windows(
    windows: Ints, members: list[int], mcu_size: Ints, mcu_blocks: int, most_blocks: int
) -> list[tuple[Rectangle, list[int]]]:
    """Rectangles to transcode and the members within each; none if a window is too large.

    Neighbours share one where that is less work, and all do where that is less still.
    """
    mcu_width, mcu_height = mcu_size.tolist()

    def cost(rectangle: Rectangle) -> float:
        blocks = (
            math.ceil(rectangle[2] / mcu_width) * math.ceil(rectangle[3] / mcu_height) * mcu_blocks
        )
        return _SETUP_COST_BLOCKS + blocks if blocks <= most_blocks else math.inf

    groups: list[tuple[Rectangle, list[int]]] = []
    rectangles = dict(zip(members, map(tuple, windows[members].tolist()), strict=True))
    for index, window in sorted(rectangles.items(), key=lambda item: item[1][1::-1]):
        if cost(window) == math.inf:
            return []
        if groups and cost(both := _around(groups[-1][0], window)) <= cost(groups[-1][0]) + cost(
            window
        ):
            groups[-1] = both, groups[-1][1] + [index]
        else:
            groups.append((window, [index]))
    apart = [rectangle for rectangle, _ in groups]
    whole = reduce(_around, apart)
    return [(whole, members)] if cost(whole) <= sum(map(cost, apart)) else groups


def _around(a: Rectangle, b: Rectangle) -> Rectangle:
    x, y = min(a[0], b[0]), min(a[1], b[1])
    return x, y, max(a[0] + a[2], b[0] + b[2]) - x, max(a[1] + a[3], b[1] + b[3]) - y


@lru_cache(256)
def plan_region(stored: Geometry, orientation: Orientation, rectangle: Rectangle) -> RegionPlan:
    samplings = tuple(map(tuple, orientation.upright(stored.samplings).tolist()))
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
            orientation.block_offsets(stored, component, 0, int(first[0]) + columns),
            orientation.block_offsets(stored, component, 1, int(first[1]) + np.arange(height)),
            mcu * len(made.mcu_components) + made.first_block(component) + block,
            x > 0,
            y > 0,
            not (x or y or orientation.changes),
            np.concatenate([_weights(x).transpose(0, 2, 1), _weights(y)]).ravel(),
        )
        planes.append(plane)
    return RegionPlan(made, tuple(planes), orientation.signs().astype(np.int16))


@lru_cache
def _weights(fraction: float) -> Float32s:
    """What two neighbouring blocks give to one that starts this far into the first."""
    # Subsampled chroma can fall between two samples. The cosines through all 16 give it a value
    # there, which keeps colour edges up to 1 dB closer than the mean of its neighbours.
    taps = _cosines(16, np.arange(8, dtype=np.float64) + 8 * fraction).T @ _cosines(
        16, np.arange(16)
    )
    dct = _cosines(8, np.arange(8))
    weights = dct @ np.stack(np.hsplit(taps, 2)) @ dct.T
    # Rounding hides the last bits, in which one machine's cosine differs from another's.
    return np.asarray(np.rint(weights * 2**20) / 2**20, np.float32)


def _cosines(count: int, samples: Floats | Ints) -> Floats:
    """The basis of a DCT of `count` samples, a row for each frequency, at these samples."""
    frequencies = np.arange(count)[:, None]
    scale = np.sqrt(np.where(frequencies, 2, 1) / count)
    return np.asarray(scale * np.cos(frequencies * (samples + 0.5) * np.pi / count))
