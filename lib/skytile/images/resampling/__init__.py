"""Area-averaging and bilinear resampling of windows, in bounded memory."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Self

import numpy as np

from skytile.core.arrays import Floats, Ints
from skytile.images.pictures import BandInfo, Patch, Picture, Pixels, contiguous

BATCH_BYTES = 96 << 20  # of source pixels held at once
PIECE_BYTES = 8 << 20  # of source pixels resampled at once, as floats take several times more


def patches(picture: Picture, xywh: Ints, size: tuple[int, int]) -> Iterator[Patch]:
    """Each window of the picture resized to `size`, less any part that lies outside it."""
    xyxy = np.hstack([xywh[:, :2], np.minimum(xywh[:, :2] + xywh[:, 2:], size)])
    if picture.extent == size:
        yield from _read_in_batches(picture, xyxy)
        return
    windows = [_pieces(picture, box, size) for box in xyxy.tolist()]
    needed = [
        (across.start, down.start, across.stop, down.stop)
        for pieces in windows
        for across, down in pieces
    ]
    sources = _read_in_batches(picture, np.array(needed).reshape(-1, 4))
    for pieces in windows:
        parts = [
            _resample(source, across, down, picture.band_info)
            for source, (across, down) in zip(islice(sources, len(pieces)), pieces, strict=True)
        ]
        masks = [part.valid for part in parts if part.valid is not None]
        pixels = np.vstack([part.pixels for part in parts]) if parts[1:] else parts[0].pixels
        yield Patch(pixels, np.vstack(masks) if masks else None)


def _read_in_batches(picture: Picture, xyxy: Ints) -> Iterator[Patch]:
    held = np.cumsum((xyxy[:, 2:] - xyxy[:, :2]).prod(axis=1) * picture.pixel_bytes)
    for batch in np.split(xyxy, np.flatnonzero(np.diff(held // BATCH_BYTES)) + 1):
        yield from picture.read(batch)


@dataclass(frozen=True, slots=True)
class _Taps:
    """Along one axis, the source pixels that each new pixel averages."""

    start: int
    stop: int
    indices: Ints  # (new pixels, taps), counted from start
    weights: Floats

    @classmethod
    def of(cls, first: int, stop: int, extent: float, side: int) -> Self:
        step = extent / side
        # Averaging over a whole source pixel makes an enlargement bilinear.
        reach = max(step, 1) / 2
        centres = (np.arange(first, stop) + 0.5) * step
        low, high = np.maximum(centres - reach, 0), np.minimum(centres + reach, extent)
        count = int((np.ceil(high) - np.floor(low)).max())
        indices = low.astype(np.int64) + np.arange(count)[:, None]
        shares = (np.minimum(indices + 1, high) - np.maximum(indices, low)).clip(0)
        start, end = int(low[0]), math.ceil(high[-1])
        indices, weights = np.minimum(indices, end - 1) - start, shares / (high - low)
        return cls(start, end, indices.T.copy(), weights.T.copy())


def _pieces(picture: Picture, xyxy: list[int], size: tuple[int, int]) -> list[tuple[_Taps, _Taps]]:
    left, top, right, bottom = xyxy
    across = _Taps.of(left, right, picture.extent[0], size[0])
    row_bytes = (across.stop - across.start) * picture.pixel_bytes * picture.extent[1] / size[1]
    rows = max(1, int(PIECE_BYTES / row_bytes))
    return [
        (across, _Taps.of(first, min(first + rows, bottom), picture.extent[1], size[1]))
        for first in range(top, bottom, rows)
    ]


def _resample(source: Patch, across: _Taps, down: _Taps, band_info: BandInfo) -> Patch:
    pixels, valid = source
    if valid is None or valid.all():
        means = _average(pixels, across, down, rounded=True)
        valid = None if valid is None else np.ones(means.shape[:2], bool)
    else:  # no-data such as -9999 must not bleed into its neighbours
        cover = _average(valid[..., None].view(np.uint8), across, down)
        means = _average(np.where(valid[..., None], pixels, 0), across, down)
        colours = means[..., :-1] if band_info.alpha else means
        np.divide(colours, cover, out=colours, where=cover > 0)
        valid = cover[..., 0] > 0
        colours[~valid] = band_info.nodata or 0
        if pixels.dtype.kind != "f":
            np.rint(means, out=means)
    return Patch(means.astype(pixels.dtype, copy=False), valid)


def _average(pixels: Pixels, across: _Taps, down: _Taps, *, rounded: bool = False) -> Pixels:
    """Floats, unless they are `rounded` to the pixels' own whole numbers."""
    from skytile.images.resampling.averaging import BANDS_AT_ONCE, average

    exact = np.result_type(pixels.dtype, np.float32)
    pixels = contiguous(pixels.astype(exact, copy=False) if pixels.dtype.kind == "f" else pixels)
    shape = len(down.indices), len(across.indices), pixels.shape[2]
    means = np.empty(shape, pixels.dtype if rounded else exact)
    columns = np.zeros(pixels[0].size + BANDS_AT_ONCE, exact)
    line = np.zeros((shape[1] + BANDS_AT_ONCE, shape[2]), exact)
    places = across.indices * shape[2], across.weights.astype(exact)
    average(pixels, places, (down.indices, down.weights.astype(exact)), columns, line, means)
    return means
