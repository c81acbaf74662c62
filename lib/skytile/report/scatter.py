"""Object widths against heights, and the table of classes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from skytile.core.arrays import Floats
from skytile.core.recipe import SPLITS
from skytile.dataset.snapshot import Snapshot
from skytile.report.census import Census
from skytile.report.drawing import by_colour, dots_path, sample

SIDE = 400  # of the plot, in the SVG's units
_MOST_DOTS = 6000
_MOST_CLASSES = 200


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


@dataclass(frozen=True, slots=True)
class ClassRow:
    id: int
    name: str
    objects: dict[str, int]  # in tiles, by split
    median_px: list[float] | None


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
    return Scatter(
        {colour: dots_path(points[i]) for colour, i in by_colour(census.categories[rows]).items()},
        len(rows),
        len(sizes),
        [(2**power, float(place(2**power))) for power in range(low, high + 1)],
        median.tolist(),
        *(place(each).tolist() for each in (median, overlap, tile)),
    )


def class_rows(snapshot: Snapshot, census: Census) -> list[ClassRow]:
    """The commonest first."""
    splits = {name: each for name, each in snapshot.counts.splits.items() if name in SPLITS}
    totals = np.bincount(census.categories, minlength=len(snapshot.classes))
    rows = []
    for position in np.argsort(-totals, kind="stable")[:_MOST_CLASSES].tolist():
        name, sizes = snapshot.classes[position], census.sizes[census.categories == position]
        objects = {split: each.classes.get(name, 0) for split, each in splits.items()}
        median = np.median(sizes, axis=0).tolist() if len(sizes) else None
        rows.append(ClassRow(position, name, objects, median))
    return rows
