"""Object widths against heights."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from skytile.core.arrays import Floats
from skytile.report.census import Census
from skytile.report.drawing import by_colour, dots_path, sample

SIDE = 400  # of the plot, in the SVG's units
_MOST_DOTS = 6000


@dataclass(frozen=True, slots=True)
class Scatter:
    dots: dict[int, str]  # a path for each colour
    shown: int
    total: int
    ticks: list[tuple[int, float]]  # pixels, and where that is along either axis
    median_px: list[float]  # width and height
    median: list[float]  # and where they are
    overlap: list[float]
    tile: list[float]


def scatter(census: Census, tile: tuple[int, int], overlap: tuple[int, int]) -> Scatter | None:
    if not len(sizes := census.sizes):
        return None
    # Logarithmic, or the small objects that matter most would share one corner.
    low = int(np.log2(max(sizes.min(), 1)))
    high = max(int(np.log2(max(sizes.max(), 1))) + 1, low + 2)

    def place(pixels: ArrayLike) -> Floats:
        octaves: Floats = np.log2(np.maximum(pixels, 2.0**low)) - low
        return (octaves * SIDE / (high - low)).round(1)

    # The extremes are what a sample would miss, and what a mislabelled object looks like.
    rows = np.union1d(sample(len(sizes), _MOST_DOTS), [sizes.argmin(0), sizes.argmax(0)])
    points = place(sizes[rows]) * [1, -1] + [0, SIDE]
    median = np.median(sizes, axis=0)
    colours = by_colour(census.categories[rows])
    return Scatter(
        dots={colour: dots_path(points[i]) for colour, i in colours.items()},
        shown=len(rows),
        total=len(sizes),
        ticks=[(2**power, float(place(2**power))) for power in range(low, high + 1)],
        median_px=median.tolist(),
        median=place(median).tolist(),
        overlap=place(overlap).tolist(),
        tile=place(tile).tolist(),
    )
