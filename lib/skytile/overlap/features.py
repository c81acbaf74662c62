"""SIFT-like keypoints and descriptors."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from skytile.core.arrays import Bools, Floats
from skytile.overlap import kernels
from skytile.overlap.filters import Grey
from skytile.overlap.kernels import ONE, Words

Points = NDArray[np.complex64]  # x + iy, so that a turn and a scaling are one product

_LEVEL_STEP = 2**0.5
_SMALLEST_LEVEL_PX = 48
_CLEARANCE_PX = 4  # between a keypoint and what is not shown, whose edge would pass for one
_BUCKET_PX = 24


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
    smooth = (grey * ONE).astype(np.int16, order="C")
    while min(smooth.shape) >= _SMALLEST_LEVEL_PX:
        # A later level has most of its blur from the one before.
        kernels.blur(smooth, np.empty_like(smooth), 3 if scale == 1 else 1)
        peaks, stretch = _peaks(smooth), size / smooth.shape[::-1]
        if gaps:
            x, y = ((peaks[:, :2] / ONE + 0.5) * stretch).T
            peaks = peaks[gaps.clear_of(x, y, scale)]
        peaks = _spread_evenly(peaks, round(count * 0.4 / scale**1.5))
        histograms = np.zeros((len(peaks), *kernels.HISTOGRAM), np.int32)
        kernels.describe_peaks(
            smooth, peaks, kernels.TABLES, np.empty(kernels.WORK, np.int32), histograms
        )
        points = ((peaks[:, :2] / ONE + 0.5) * stretch).astype(np.float32).view(np.complex64)[:, 0]
        frames = (scale * np.exp(2j * np.pi / kernels.TURNS * peaks[:, 2])).astype(np.complex64)
        levels.append((points, frames, _root_sift(histograms)))
        scale *= _LEVEL_STEP
        larger, smooth = smooth, np.empty(np.rint(size[::-1] / scale).astype(np.int64), np.int16)
        kernels.shrink(larger, smooth)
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


def _peaks(smooth: NDArray[np.int16]) -> Words:
    soft, peaks = smooth.copy(), np.empty((smooth.size // 4, 3), np.int32)
    kernels.blur(soft, np.empty_like(soft), 2)
    return peaks[: kernels.find_peaks(soft, np.empty(soft.shape, np.int32), peaks)]


def _spread_evenly(peaks: Words, count: int) -> Words:
    """Later peaks of a crowded bucket count for less, so that plain ground gets some too."""
    column, line = (peaks[:, :2] // (ONE * _BUCKET_PX)).astype(np.int64).T
    strength = np.log(peaks[:, 2]) / 2
    # Keys that end in their own positions sort ten times as fast as `argsort` does.
    weakness, index = (4096 * (16 - strength)).astype(np.int64), np.arange(len(peaks))
    keys = np.sort((line << 10 | column) << 42 | weakness << 24 | index)
    place = index - np.searchsorted(keys, keys >> 42 << 42)
    best = np.sort((keys & (1 << 42) - 1) + (4096 * place << 24))[:count]
    return np.asarray(peaks[best & (1 << 24) - 1])


def _root_sift(histograms: Words) -> NDArray[np.uint8]:
    cells = histograms[:, 1:-1, 1:-1].astype(np.float32).reshape(-1, 128)
    cells *= 512**2 / np.maximum(cells.sum(1, keepdims=True), 1)
    return np.asarray(np.minimum(np.sqrt(cells) + 0.5, 255), np.uint8)
