"""Where the windows of a source lie. A window is a row x, y, width, height."""

from functools import lru_cache
from itertools import count

import numpy as np

from skytile.core.arrays import Floats, Ints
from skytile.recipe import Edge, Recipe

# A JPEG can be cut without decoding at multiples of its MCU, which is 8 or 16 px.
ALIGN_PX = 16
# Labels arrive as fractions of the image, so edges that should meet miss by rounding.
SLACK_PX = 1e-6


def grid(size: tuple[int, int], recipe: Recipe) -> Ints:
    """Row by row. The array is shared between callers, and cannot be written to."""
    return _grid(size, recipe.tile, recipe.stride_px, recipe.edge)


@lru_cache(maxsize=64)
def _grid(
    size: tuple[int, int], tile: tuple[int, int], stride: tuple[int, int], edge: Edge
) -> Ints:
    xs, ys = (_origins(*axis, edge) for axis in zip(size, tile, stride, strict=True))
    origins = np.column_stack([np.tile(xs, len(ys)), np.repeat(ys, len(xs))])
    sides = np.broadcast_to(tile, origins.shape)
    windows = np.hstack([origins, sides if edge == "pad" else np.minimum(sides, size - origins)])
    windows.flags.writeable = False
    return windows


def _origins(length: int, side: int, stride: int, edge: Edge) -> Ints:
    last = length - side
    if last <= 0:
        return np.zeros(1, np.int64)
    if edge in ("drop", "pad"):
        return np.arange(0, last + (1 if edge == "drop" else stride), stride)
    align = ALIGN_PX if stride >= ALIGN_PX else 1
    # Rounding can stretch a step past the stride, and then it takes one more window.
    for steps in count(-(-last // stride)):
        origins = -(-np.arange(steps + 1) * last // (steps * align)) * align
        if edge == "spread":
            origins = np.minimum(origins, last)
        if np.diff(origins).max() <= stride:
            break
    return origins[np.diff(origins, prepend=-1) > 0]


def rescue_windows(xyxy: Floats, size: tuple[int, int], tile: tuple[int, int]) -> Ints:
    """Windows around the boxes that fit in a tile. One window may serve several boxes."""
    sides = np.minimum(tile, size)
    lowest = np.maximum(np.ceil(xyxy[:, 2:] - SLACK_PX) - sides, 0)
    highest = np.minimum(np.floor(xyxy[:, :2] + SLACK_PX), size - sides)
    centred = ((xyxy[:, :2] + xyxy[:, 2:] - sides) / 2).round().clip(lowest, highest)
    first, last = np.ceil(lowest / ALIGN_PX), np.floor(highest / ALIGN_PX)
    aligned = (centred / ALIGN_PX).round().clip(first, last) * ALIGN_PX
    origins = np.where(first <= last, aligned, centred)

    waiting = np.hstack([origins, lowest, highest])[(lowest <= highest).all(axis=1)]
    windows = []
    while len(waiting):
        origin = waiting[0, :2]
        windows.append([*origin, *sides])
        waiting = waiting[((origin < waiting[:, 2:4]) | (origin > waiting[:, 4:])).any(axis=1)]
    return np.array(windows, np.int64).reshape(-1, 4)
