"""SIFT-like keypoints and descriptors."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from skytile.core.arrays import Bools, Bytes, Floats, Ints
from skytile.overlap.filters import Grey, blurred, resized

Points = NDArray[np.complex64]  # x + iy, so that a turn and a scaling are one product

_LEVEL_STEP = 2**0.5
_SMALLEST_LEVEL_PX = 48
_BORDER_PX = 7
_CLEARANCE_PX = 4  # between a spot and what is not shown, whose edge would pass for a feature
_BUCKET_PX = 24
_STRIP_ROWS = 32  # few enough for the steps of a formula to stay in the cache
_LEAST_RESPONSE = 0.01  # below this, a spot is rounding noise
_TURN_BINS = 24  # of a spot's own direction
_BINS = 8  # of directions in each cell of a descriptor
# Where the 14 x 14 samples of a patch lie around its spot
_AXIS = np.arange(-6.5, 7, dtype=np.float32) * 1.4
_PATCH = (_AXIS + 1j * _AXIS[:, None]).astype(np.complex64)
# How much each row or column of a patch's gradients counts toward each of four cells
_CELLS = (1 - abs(np.arange(12) - np.arange(1, 12, 3)[:, None]) / 3).clip(0)
_CELLS *= np.exp(-((np.arange(12) - 5.5) ** 2) / 72)
_POOLING = np.kron(_CELLS, _CELLS).astype(np.float32)
# The pixels around a spot that vote on its direction
_DISC = np.array([(x, y) for x in range(-5, 6) for y in range(-5, 6) if x * x + y * y < 30])


@dataclass(frozen=True, slots=True, eq=False)
class Features:
    """Coarse ones come first."""

    points: Points  # (n,)
    frames: Points  # (n,) each one's direction, with its scale as the length
    descriptors: NDArray[
        np.integer
    ]  # (n, k); whole numbers, so that their products are exact anywhere


def find_features(grey: Grey, count: int, shown: Bools | None = None) -> Features:
    """About `count` of them, spread evenly, all where the picture is `shown`."""
    size, scale = np.array(grey.shape[::-1]), 1.0
    levels = [(np.empty(0, np.complex64), np.empty(0, np.complex64), np.empty((0, 128), np.uint8))]
    gaps = None if shown is None else _Gaps(shown)
    while min(grey.shape) >= _SMALLEST_LEVEL_PX:
        # Reducing a level has blurred it a little already.
        smooth = blurred(grey, 3 if scale == 1 else 2)
        stretch = size / grey.shape[::-1]
        response = _response(blurred(smooth, 2))
        y, x = _peaks(response)
        if gaps:
            clear = gaps.clear_of((x + 0.5) * stretch[0], (y + 0.5) * stretch[1], scale)
            y, x = y[clear], x[clear]
        spots = _best_spots(response, y, x, round(count * 0.4 / scale**1.5))
        turns = _directions(smooth, spots)
        points = (spots.real + 0.5) * stretch[0] + 1j * (spots.imag + 0.5) * stretch[1]
        levels.append((points.astype(np.complex64), turns * scale, _describe(smooth, spots, turns)))
        scale *= _LEVEL_STEP
        grey = resized(grey, (round(size[0] / scale), round(size[1] / scale)))
    return Features(*(np.concatenate(column[::-1]) for column in zip(*levels, strict=True)))


class _Gaps:
    """What a picture does not show, as a table of sums that counts any square's gaps at once."""

    def __init__(self, shown: Bools) -> None:
        self._sums = np.pad(~shown, (1, 0)).cumsum(0, np.int32).cumsum(1, np.int32)

    def clear_of(self, x: Floats, y: Floats, scale: float) -> Bools:
        sums, reach = self._sums, np.array([[-1], [1]]) * _CLEARANCE_PX * scale
        top, bottom = np.rint(y + reach).astype(np.int64).clip(0, sums.shape[0] - 1)
        left, right = np.rint(x + reach).astype(np.int64).clip(0, sums.shape[1] - 1)
        gaps = sums[bottom, right] - sums[bottom, left] - sums[top, right] + sums[top, left]
        return np.asarray(gaps == 0)


def _response(grey: Grey) -> Grey:
    """The size of the Hessian's determinant: high on blobs and saddles, but not along edges."""
    response = np.zeros_like(grey)
    for top in range(0, len(grey) - 2, _STRIP_ROWS):
        strip = grey[top : top + _STRIP_ROWS + 2]
        middle = 2 * strip[1:-1, 1:-1]
        xx = strip[1:-1, 2:] + strip[1:-1, :-2] - middle
        yy = strip[2:, 1:-1] + strip[:-2, 1:-1] - middle
        xy = (strip[2:, 2:] + strip[:-2, :-2] - strip[2:, :-2] - strip[:-2, 2:]) / 4
        response[top + 1 : top + len(strip) - 1, 1:-1] = abs(xx * yy - xy * xy)
    return response


def _peaks(response: Grey) -> tuple[Ints, Ints]:
    """Rows and columns of the pixels, away from the border, that no neighbour exceeds."""
    margin = _BORDER_PX - 1
    inner = response[margin:-margin, margin:-margin]
    rows = np.maximum(inner[:-2], inner[2:])
    np.maximum(rows, inner[1:-1], out=rows)
    middle = inner[1:-1, 1:-1]
    peaks = middle > _LEAST_RESPONSE
    for highest in (rows[:, :-2], rows[:, 1:-1], rows[:, 2:]):
        peaks &= middle >= highest
    y, x = np.divmod(np.flatnonzero(peaks), peaks.shape[1])
    return y + _BORDER_PX, x + _BORDER_PX


def _best_spots(response: Grey, y: Ints, x: Ints, count: int) -> Points:
    """`count` of these peaks, placed to a fraction of a pixel."""
    # Later spots of a crowded bucket count for less, so that plain ground gets some too.
    bucket = y // _BUCKET_PX * response.shape[1] + x // _BUCKET_PX
    # By bucket, the strongest first. The bits of positive floats sort as they do, and one key
    # takes an eighth of the time of `lexsort`.
    order = np.argsort((bucket << 32) - response[y, x].view(np.int32), kind="stable")
    y, x, bucket = y[order], x[order], bucket[order]
    place = np.arange(len(bucket)) - np.searchsorted(bucket, bucket)
    best = np.argsort(place - np.log(response[y, x]) / 2, kind="stable")[:count]
    y, x = y[best], x[best]
    across = x + _vertex(response[y, x - 1], response[y, x], response[y, x + 1])
    down = y + _vertex(response[y - 1, x], response[y, x], response[y + 1, x])
    return np.asarray(across + 1j * down, np.complex64)


def _vertex(before: Grey, peak: Grey, after: Grey) -> Grey:
    """How far from the middle one of three values the parabola through them is highest."""
    return np.asarray((after - before) / np.maximum(4 * peak - 2 * before - 2 * after, 1e-9))


def _directions(grey: Grey, spots: Points) -> Points:
    """The commonest direction of the gradient around each spot."""
    width, flat = grey.shape[1], grey.ravel()
    centres = (np.rint(spots.imag) * width + np.rint(spots.real)).astype(np.int64)
    at = centres[:, None] + _DISC[:, 1] * width + _DISC[:, 0]
    dx, dy = flat[at + 1] - flat[at - 1], flat[at + width] - flat[at - width]
    weights = np.sqrt(dx * dx + dy * dy) * np.exp(-(_DISC**2).sum(1) / 20)
    bins = np.rint(np.arctan2(dy, dx) * (_TURN_BINS / 2 / np.pi)).astype(np.int64) % _TURN_BINS
    rows = np.arange(len(spots))
    slots = (rows[:, None] * _TURN_BINS + bins).ravel()
    votes = np.bincount(slots, weights.ravel(), len(spots) * _TURN_BINS).astype(np.float32)
    votes = votes.reshape(-1, _TURN_BINS)
    for _ in range(3):
        votes = np.roll(votes, 1, 1) + 2 * votes + np.roll(votes, -1, 1)
    best = votes.argmax(1)
    peak = best + _vertex(*(votes[rows, (best + step) % _TURN_BINS] for step in (-1, 0, 1)))
    return np.asarray(np.exp(2j * np.pi / _TURN_BINS * peak), np.complex64)


def _describe(grey: Grey, spots: Points, turns: Points) -> Bytes:
    """Histograms of the gradient's direction in four by four cells, as in SIFT."""
    patches = sample(grey, spots[:, None, None] + turns[:, None, None] * _PATCH)
    dx = (patches[:, 1:-1, 2:] - patches[:, 1:-1, :-2]).ravel()
    dy = (patches[:, 2:, 1:-1] - patches[:, :-2, 1:-1]).ravel()
    strength = np.sqrt(dx * dx + dy * dy)
    direction = np.arctan2(dy, dx) * (_BINS / 2 / np.pi) + _BINS
    low = np.floor(direction)
    upper = strength * (direction - low)
    first, bins = np.arange(len(dx)) * _BINS, low.astype(np.int64)
    binned = np.zeros(len(dx) * _BINS, np.float32)
    binned[first + (bins & (_BINS - 1))] = strength - upper
    binned[first + ((bins + 1) & (_BINS - 1))] = upper
    cells = (_POOLING @ binned.reshape(-1, _POOLING.shape[1], _BINS)).reshape(-1, 128)
    roots = np.sqrt(cells / np.maximum(cells.sum(1, keepdims=True), 1e-9))
    return np.asarray(np.rint(roots * 512).clip(0, 255), np.uint8)


def sample(grey: Grey, points: Points) -> Grey:
    """Bilinear."""
    height, width = grey.shape
    x, y = points.real.clip(0, width - 1.01), points.imag.clip(0, height - 1.01)
    left, top = np.floor(x), np.floor(y)
    at, flat = (top * width + left).astype(np.int64), grey.ravel()
    x, y = x - left, y - top
    upper = flat.take(at) * (1 - x) + flat[1:].take(at) * x
    lower = flat[width:].take(at) * (1 - x) + flat[width + 1 :].take(at) * x
    return np.asarray(upper + (lower - upper) * y)
