"""Whether two sequences of frames, such as videos, show some of the same ground."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from PIL import Image

from skytile.core.arrays import Bytes
from skytile.core.blob import Blob
from skytile.core.header import Header
from skytile.images import read_small
from skytile.overlap.features import Features, find_features
from skytile.overlap.filters import grey_of
from skytile.overlap.homography import align
from skytile.overlap.near_copies import are_near

# It takes many features to know a street again in another season's light, but few pixels.
_LEAST_PX, _MOST_PX, _FEATURES = 240, 320, 1200
_STILL_PX = 1


def distinct_views(bits: Bytes, most: int) -> list[int]:
    """Of evenly spaced fingerprints, the rows that show something new: one, for a hover."""
    rows: list[int] = []
    for row in np.linspace(0, len(bits) - 1, most).round().astype(np.int64).tolist():
        if not are_near(bits[rows], bits[row]).any():
            rows.append(row)
    return rows


def view_of(blob: Blob, header: Header) -> Features:
    image = Image.fromarray(read_small(blob, header, _LEAST_PX, _MOST_PX))
    image.thumbnail((_MOST_PX, _MOST_PX))
    return find_features(grey_of(image), _FEATURES)


def share_ground(first: Sequence[Features], second: Sequence[Features]) -> bool:
    return any(_overlap(ours, theirs) for ours, theirs in product(first, second))


def _overlap(ours: Features, theirs: Features) -> bool:
    if not (alignment := align(ours, theirs)):
        return False
    # No two flights have the very same view. What has not moved is a logo or a caption.
    return bool(np.median(abs(alignment.forward(ours.points) - ours.points)) > _STILL_PX)
