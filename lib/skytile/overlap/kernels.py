"""The inner loops of `features`. In NumPy they took twice as long, and held the GIL.

Pictures are int16, in 64ths of a grey level. Positions are in 64ths of a pixel.
"""

import math

import numpy as np
from numpy.typing import NDArray

from skytile.images.kernels import inline, kernel
from skytile.images.kernels.operations import get, put

Shorts = NDArray[np.int16]
Words = NDArray[np.int32]

ONE = 64
TURNS = 1024  # steps in a circle
BORDER_PX = 7
_LEAST_RESPONSE = 40  # below this, a peak is rounding noise
_TURN_BINS, _DISC_PX = 24, 5
_PATCH, _SPACING_PX = 14, 1.4  # samples along a side
_BINS, _CELLS = 8, 6  # a descriptor's four by four cells have a rim around them
WORK = _PATCH * _PATCH
HISTOGRAM = (_CELLS, _CELLS, _BINS)

_AROUND = np.arange(-_DISC_PX, _DISC_PX + 1) ** 2
_ANGLES = 2 * np.pi * np.arange(TURNS) / TURNS
# How much each pixel around a keypoint votes on its direction, and a patch's step along it
TABLES = (
    np.rint(256 * np.exp(-(_AROUND + _AROUND[:, None]) / 20)).astype(np.int32),
    np.rint(ONE**2 * _SPACING_PX * np.array([np.cos(_ANGLES), np.sin(_ANGLES)])).astype(np.int32),
    np.rint(16 * np.exp(-((np.arange(_PATCH - 2) - 5.5) ** 2) / 72)).astype(np.int32),
)


@kernel
def blur(grey: Shorts, spare: Shorts, passes: int) -> int:
    """In place. Each pass adds a variance of half a pixel squared."""
    height, width = grey.shape
    for _ in range(passes):
        # As one long row, which spoils only each row's ends.
        _blur_along(grey, spare, 1)
        for row in range(height):
            for at in (row * width, row * width + width - 1):
                put(spare, at, get(grey, at))
        _blur_along(spare, grey, width)
    return 0


@inline
def _blur_along(grey: Shorts, out: Shorts, step: int) -> None:
    for at in range(step, grey.size - step):
        put(out, at, (get(grey, at - step) + 2 * get(grey, at) + get(grey, at + step) + 2) >> 2)
    for at in range(step):
        put(out, at, get(grey, at))
        put(out, grey.size - 1 - at, get(grey, grey.size - 1 - at))


@kernel
def shrink(grey: Shorts, out: Shorts) -> int:
    """Of a picture that is blurred enough already."""
    (height, width), (rows, columns) = grey.shape, out.shape
    across, down = (width << 22) // columns, (height << 22) // rows
    for row in range(rows):
        y = ((2 * row + 1) * down >> 17) - ONE // 2
        for column in range(columns):
            x = ((2 * column + 1) * across >> 17) - ONE // 2
            put(out, row * columns + column, _bilinear(grey, x, y))
    return 0


@kernel
def find_peaks(grey: Shorts, response: Words, peaks: Words) -> int:
    """Rows of x, y and strength: where the Hessian's determinant is largest, as on blobs."""
    height, width = grey.shape
    for at in range(width + 1, grey.size - width - 1):
        middle = 2 * get(grey, at)
        xx = get(grey, at - 1) + get(grey, at + 1) - middle
        yy = get(grey, at - width) + get(grey, at + width) - middle
        xy = get(grey, at - width - 1) + get(grey, at + width + 1)
        xy = (xy - get(grey, at - width + 1) - get(grey, at + width - 1)) >> 2
        put(response, at, abs(xx * yy - xy * xy))
    count = 0
    for y in range(BORDER_PX, height - BORDER_PX):
        for x in range(BORDER_PX, width - BORDER_PX):
            at = y * width + x
            here, left, right = get(response, at), get(response, at - 1), get(response, at + 1)
            above, below = get(response, at - width), get(response, at + width)
            if here > max(left, right - 1, above, below - 1, _LEAST_RESPONSE):
                upper = max(get(response, at - width - 1), get(response, at - width + 1))
                lower = max(get(response, at + width - 1), get(response, at + width + 1))
                if here > max(upper, lower - 1) and count < len(peaks):
                    put(peaks, 3 * count, x * ONE + int(ONE * _vertex(left, here, right)))
                    put(peaks, 3 * count + 1, y * ONE + int(ONE * _vertex(above, here, below)))
                    put(peaks, 3 * count + 2, here)
                    count += 1
    return count


@inline
def _vertex(before: int, peak: int, after: int) -> float:
    """How far from the middle one of three values the parabola through them is highest."""
    return (after - before) / max(4 * peak - 2 * before - 2 * after, 1)


@inline
def _turn(dx: int, dy: int) -> float:
    """atan2 as a share of a circle, from 0 to 1, within a quarter of a degree."""
    slope = min(abs(dx), abs(dy)) / max(abs(dx), abs(dy), 1)
    turn = slope * (0.125 + 0.0435 * (1 - slope))
    turn = 0.25 - turn if abs(dy) > abs(dx) else turn
    turn = 0.5 - turn if dx < 0 else turn
    return 1 - turn if dy < 0 else turn


@kernel
def describe_peaks(
    grey: Shorts, peaks: Words, tables: tuple[Words, ...], work: Words, histograms: Words
) -> int:
    """Replaces each peak's strength by its direction, and adds up its histograms, as in SIFT."""
    weights, steps, falloff = tables
    for row in range(len(peaks)):
        x, y = get(peaks, 3 * row), get(peaks, 3 * row + 1)
        turn = _direction(grey, x, y, weights, work)
        put(peaks, 3 * row + 2, turn)
        _sample_patch(grey, x, y, get(steps, turn), get(steps, TURNS + turn), work)
        _add_gradients(work, falloff, histograms, row * _CELLS * _CELLS * _BINS)
    return 0


@inline
def _direction(grey: Shorts, x: int, y: int, weights: Words, votes: Words) -> int:
    """The commonest direction of the gradient around a point."""
    width = grey.shape[1]
    centre = (y + ONE // 2) // ONE * width + (x + ONE // 2) // ONE
    for at in range(_TURN_BINS):
        put(votes, at, 0)
    for down in range(-_DISC_PX, _DISC_PX + 1):
        reach = int(math.sqrt(29 - down * down))
        for across in range(-reach, reach + 1):
            at = centre + down * width + across
            dx, dy = (
                get(grey, at + 1) - get(grey, at - 1),
                get(grey, at + width) - get(grey, at - width),
            )
            weight = get(weights, (down + _DISC_PX) * len(weights) + across + _DISC_PX)
            vote = int(_turn(dx, dy) * _TURN_BINS + 0.5) % _TURN_BINS
            put(votes, vote, get(votes, vote) + (int(math.sqrt(dx * dx + dy * dy)) * weight >> 6))
    for start in range(0, 3 * _TURN_BINS, _TURN_BINS):
        for at in range(_TURN_BINS):
            before, here, after = _neighbours(votes, start, at)
            put(votes, start + _TURN_BINS + at, before + 2 * here + after)
    start, best = 3 * _TURN_BINS, 0
    for at in range(_TURN_BINS):
        best = at if get(votes, start + at) > get(votes, start + best) else best
    before, here, after = _neighbours(votes, start, best)
    return int((best + _vertex(before, here, after)) * TURNS / _TURN_BINS + TURNS + 0.5) % TURNS


@inline
def _neighbours(votes: Words, start: int, at: int) -> tuple[int, int, int]:
    before, after = (at or _TURN_BINS) - 1, at + 1 if at + 1 < _TURN_BINS else 0
    return get(votes, start + before), get(votes, start + at), get(votes, start + after)


@inline
def _sample_patch(grey: Shorts, x: int, y: int, cosine: int, sine: int, patch: Words) -> None:
    height, width = grey.shape
    for row in range(_PATCH):
        for column in range(_PATCH):
            across, down = 2 * column + 1 - _PATCH, 2 * row + 1 - _PATCH
            u = min(max(x + (across * cosine - down * sine >> 7), 0), (width - 1) * ONE - 1)
            v = min(max(y + (across * sine + down * cosine >> 7), 0), (height - 1) * ONE - 1)
            put(patch, row * _PATCH + column, _bilinear(grey, u, v))


@inline
def _bilinear(grey: Shorts, x: int, y: int) -> int:
    width = grey.shape[1]
    at, right, lower = (y >> 6) * width + (x >> 6), x & 63, y & 63
    top = get(grey, at) * (ONE - right) + get(grey, at + 1) * right
    bottom = get(grey, at + width) * (ONE - right) + get(grey, at + width + 1) * right
    return top * (ONE - lower) + bottom * lower >> 12


@inline
def _add_gradients(patch: Words, falloff: Words, histograms: Words, start: int) -> None:
    """Each is shared between two directions, and between four cells."""
    for row in range(_PATCH - 2):
        for column in range(_PATCH - 2):
            at = (row + 1) * _PATCH + column + 1
            dx = get(patch, at + 1) - get(patch, at - 1)
            dy = get(patch, at + _PATCH) - get(patch, at - _PATCH)
            strength = int(math.sqrt(dx * dx + dy * dy) * get(falloff, row) * get(falloff, column))
            turn = int(_turn(dx, dy) * _BINS * ONE)
            upper = strength * (turn & 63) >> 6
            cell = start + (((row + 2) // 3) * _CELLS + (column + 2) // 3) * _BINS
            lower, right = (row + 2) % 3, (column + 2) % 3
            for side in range(2):
                at = cell + ((turn >> 6) + side & _BINS - 1)
                part = upper if side else strength - upper
                _add(histograms, at, part * (3 - lower) * (3 - right))
                _add(histograms, at + _BINS, part * (3 - lower) * right)
                _add(histograms, at + _CELLS * _BINS, part * lower * (3 - right))
                _add(histograms, at + _CELLS * _BINS + _BINS, part * lower * right)


@inline
def _add(totals: Words, at: int, value: int) -> None:
    put(totals, at, get(totals, at) + (value >> 4))
