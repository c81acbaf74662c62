"""Rasterizing outlines. Pillow would grow each by a pixel, and draw the bridge to each hole."""

from collections.abc import Collection

import numpy as np

from skytile.core.arrays import Bytes, Floats
from skytile.geometry.objects import Outline


def rasterize(outlines: Collection[Outline], size: tuple[int, int]) -> Bytes:
    """(n, height, width): 1 where a pixel's centre is inside, by the even-odd rule."""
    masks = np.zeros((len(outlines), size[1], size[0]), np.uint8)
    for mask, outline in zip(masks, outlines, strict=True):
        rings = [np.reshape(ring, (-1, 2)) for ring in outline]
        # An object thinner than a pixel may hold no centre, and must not vanish.
        if rings and not sum(_fill(mask, ring) for ring in rings):
            x, y = np.concatenate(rings).clip(0, np.subtract(size, 1)).astype(np.int64).T
            mask[y, x] = 1
    return masks


def _fill(mask: Bytes, ring: Floats) -> bool:
    """False if it covers no pixel."""
    # For each vertex, the first column and row whose centre lies at or after it
    cells = np.ceil(ring - 0.5).clip(0, mask.shape[::-1]).astype(np.int64)
    (left, top), (right, bottom) = cells.min(axis=0), cells.max(axis=0)
    start, end = ring, np.roll(ring, -1, axis=0)
    first, last = np.sort([cells[:, 1], np.roll(cells[:, 1], -1)], axis=0)
    spans = last - first
    edge = np.repeat(np.arange(len(ring)), spans)
    y = np.arange(len(edge)) - np.repeat(spans.cumsum() - spans - first, spans)
    # From the upper end, so that both sides of a bridge cross a row at the very same place.
    is_down = (start[:, 1] < end[:, 1])[:, None]
    x0, y0 = np.where(is_down, start, end)[edge].T
    x1, y1 = np.where(is_down, end, start)[edge].T
    x = np.ceil(x0 + (y + 0.5 - y0) * (x1 - x0) / (y1 - y0) - 0.5).clip(left, right)
    crossings = np.zeros((bottom - top, right - left + 1), np.uint8)
    np.bitwise_xor.at(crossings, (y - top, x.astype(np.int64) - left), 1)
    inside = np.bitwise_xor.accumulate(crossings, axis=1)[:, :-1]
    mask[top:bottom, left:right] |= inside
    return bool(inside.any())
