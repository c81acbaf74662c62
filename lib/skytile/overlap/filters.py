"""Small operations on grey pictures."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from skytile.overlap import kernels

Grey = NDArray[np.float32]


def grey_of(image: Image.Image) -> Grey:
    return np.asarray(image.convert("L"), np.float32)


def resized(grey: Grey, size: tuple[int, int]) -> Grey:
    return np.asarray(Image.fromarray(grey).resize(size, Image.Resampling.BILINEAR))


def blurred(grey: Grey, passes: int) -> Grey:
    """Each pass adds a variance of half a pixel squared, and leaves a steady slope as it is."""
    levels = (grey * kernels.ONE).astype(np.int16, order="C")
    kernels.blur(levels, np.empty_like(levels), passes)
    return np.asarray(levels / np.float32(kernels.ONE))


def sample(grey: Grey, points: NDArray[np.complexfloating]) -> Grey:
    """Bilinear."""
    height, width = grey.shape
    x, y = points.real.clip(0, width - 1.01), points.imag.clip(0, height - 1.01)
    left, top = np.floor(x), np.floor(y)
    at, flat = (top * width + left).astype(np.int64), grey.ravel()
    x, y = x - left, y - top
    upper = flat.take(at) * (1 - x) + flat[1:].take(at) * x
    lower = flat[width:].take(at) * (1 - x) + flat[width + 1 :].take(at) * x
    return np.asarray(upper + (lower - upper) * y)
