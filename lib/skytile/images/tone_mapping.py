"""Tone mapping from any depth and bands to 8-bit RGB."""

from functools import cache

import numpy as np

from skytile.core.arrays import Bytes
from skytile.images.pictures import Pixels

# A fixed curve treats every tile, flight and prediction alike, which a stretch to each picture's
# own range would not. It is logarithmic because sensors fill anything from 10 to 16 bits, and
# floats hold either reflectance from 0 to 1 or counts. Below the knee it is nearly linear.
WHITE = 65535
INTEGER_KNEE = 128
FLOAT_KNEE = 1 / 128


def as_rgb8(pixels: Pixels) -> Bytes:
    """(height, width, 3) from any depth and any number of bands."""
    shown = as_8bit(np.atleast_3d(pixels))
    return np.ascontiguousarray(shown) if shown.shape[2] == 3 else shown.repeat(3, axis=2)


def as_8bit(pixels: Pixels) -> Bytes:
    """The first three bands, or the first alone where there are fewer."""
    shown = pixels[..., : 3 if pixels.shape[2] >= 3 else 1]
    if shown.dtype == np.uint8:
        return shown
    if shown.dtype.kind == "f":
        return _curve(shown, FLOAT_KNEE)
    if shown.dtype != np.uint16:
        shown = shown.astype(np.float64).clip(0, WHITE).astype(np.uint16)
    return _integer_curve().take(shown)


def cmyk_as_rgb(inverted: Pixels) -> Pixels:
    """Take inverted CMYK, as Adobe's JPEGs store it."""
    full = np.iinfo(inverted.dtype).max
    rgb = np.empty((*inverted.shape[:2], 3), inverted.dtype)
    for row, inks in zip(rgb, inverted, strict=True):  # by rows, to hold no wide copy
        row[:] = (inks[:, :3].astype(np.uint32) * inks[:, 3:4] + full // 2) // full
    return rgb


def _curve(values: Pixels, knee: float) -> Bytes:
    light = np.fmin(np.fmax(values, 0, dtype=np.float64), WHITE)  # NaN becomes 0
    levels = np.log1p(light / knee) * (255 / np.log1p(WHITE / knee))
    return np.asarray(levels + 0.5).astype(np.uint8)


@cache
def _integer_curve() -> Bytes:
    return _curve(np.arange(WHITE + 1), INTEGER_KNEE)
