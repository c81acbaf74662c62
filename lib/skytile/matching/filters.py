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
    for _ in range(passes):
        across = grey.copy()
        across[:, 1:-1] = (grey[:, :-2] + grey[:, 2:]) / 4 + grey[:, 1:-1] / 2
        grey = across.copy()
        grey[1:-1] = (across[:-2] + across[2:]) / 4 + across[1:-1] / 2
    return grey
