"""A tile size and an overlap that suit the objects."""

from dataclasses import dataclass

import numpy as np

from skytile.core.arrays import Floats
from skytile.geometry.windows import ALIGN_PX
from skytile.recipe import Recipe

_NETWORK_STRIDE_PX = 32


@dataclass(frozen=True, slots=True)
class Advice:
    tile: int
    overlap: int
    median_px: float  # of the objects' longer sides
    large_px: float  # the 99th percentile of them

    def __str__(self) -> str:
        return (
            f"Half of the objects are under {self.median_px:.0f} px and 99% under "
            f"{self.large_px:.0f} px: --tile {self.tile} --overlap {self.overlap} shows each of "
            "those whole in some window."
        )


def advise(sizes: Floats) -> Advice | None:
    """Take (n, 2) widths and heights in source pixels."""
    if not len(sizes):
        return None
    median, large = np.percentile(sizes.max(axis=1), [50, 99], method="higher").tolist()
    # An object no longer than the overlap is whole in a window wherever it lies.
    overlap = _rounded_up(large, ALIGN_PX)
    # Past a third of the side, more pixels are stored twice than once.
    tile = max(Recipe().tile[0], _rounded_up(3 * overlap, _NETWORK_STRIDE_PX))
    return Advice(tile, overlap, median, large)


def _rounded_up(value: float, step: int) -> int:
    return int(-(-value // step) * step)
