"""Small operations on grey pictures."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Grey = NDArray[np.float32]


def grey_of(image: Image.Image) -> Grey:
    return np.asarray(image.convert("L"), np.float32)


def resized(grey: Grey, size: tuple[int, int]) -> Grey:
    return np.asarray(Image.fromarray(grey).resize(size, Image.Resampling.BILINEAR))


def blurred(grey: Grey, passes: int) -> Grey:
    """Each pass adds a variance of half a pixel squared, and leaves a steady slope as it is."""
    grey, across = grey.copy(), np.empty(grey.shape, np.float32)
    for _ in range(passes):
        # As one long row, which NumPy takes far faster. That spoils only each row's ends.
        _blur_first_axis(grey.ravel(), across.ravel())
        across[:, [0, -1]] = grey[:, [0, -1]]
        _blur_first_axis(across, grey)
    return grey


def _blur_first_axis(grey: Grey, out: Grey) -> None:
    """By weights of 1, 2 and 1. In place, as fresh memory costs more than the arithmetic."""
    inner = np.add(grey[:-2], grey[2:], out=out[1:-1])
    inner *= 0.5
    inner += grey[1:-1]
    inner *= 0.5
    out[0], out[-1] = grey[0], grey[-1]
