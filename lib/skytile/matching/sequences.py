"""Whether two sequences of frames, such as videos, show some of the same ground."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from skytile.core.arrays import Bytes
from skytile.matching.alignment import align
from skytile.matching.features import Features
from skytile.matching.near_copies import are_near

_STILL_PX = 1


def distinct_views(bits: Bytes, most: int) -> list[int]:
    """Of evenly spaced fingerprints, the rows that show something new: one, for a hover."""
    rows: list[int] = []
    for row in np.linspace(0, len(bits) - 1, most).round().astype(np.int64).tolist():
        if not are_near(bits[rows], bits[row]).any():
            rows.append(row)
    return rows


def share_ground(first: Sequence[Features], second: Sequence[Features]) -> bool:
    return any(_overlap(ours, theirs) for ours, theirs in product(first, second))


def _overlap(ours: Features, theirs: Features) -> bool:
    if not (alignment := align(ours, theirs)):
        return False
    # No two flights have the very same view. What has not moved is a logo or a caption.
    return bool(np.median(abs(alignment.forward(ours.points) - ours.points)) > _STILL_PX)
