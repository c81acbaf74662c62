"""Tells YOLO's pose rows from its polygons, where no data.yaml says which they are.

A pose row is a class, a box as centre and size, and keypoints. Read as a polygon, the box's size
becomes a second vertex, which lies toward the image's top left corner wherever the object is.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from skytile.core.arrays import Bools, Floats

Verdict = Literal["pose", "polygon", "unclear"]

_REACH = 0.6  # from a box's centre, in its sides: keypoints may stray a little outside
_OVERHANG = 0.02  # of the image, by which a box may leave it
# In diagonals of the box. An oriented box that fits it has no side longer than 2 * _REACH.
_FAR = 1.5
_LEAST_SPREAD = 1 / 8


def have_visibility_of_2(rows: Sequence[Sequence[float]]) -> bool:
    """A keypoint's visibility is 0, 1 or 2, and only a 2 could not be a coordinate."""
    if any(len(row) % 3 != 2 for row in rows):
        return False
    flags = {flag for row in rows for flag in row[7::3]}
    return 2 in flags and flags <= {0, 1, 2}


def judge_by_shape(rows: Sequence[Sequence[float]]) -> Verdict:
    """Of a file's rows that are longer than a box."""
    if len(set(map(len, rows))) != 1:  # Every object has the same keypoints.
        return "polygon"
    numbers = np.array(rows)[:, 1:]
    if not np.isfinite(numbers).all():
        return "polygon"
    count = numbers.shape[1] - 4
    # A keypoint is two numbers or three, and the row may end in a confidence.
    verdicts = [_judge(numbers, step) for step in (2, 3) if count >= step and count % step <= 1]
    return "pose" if "pose" in verdicts else "unclear" if "unclear" in verdicts else "polygon"


def _judge(numbers: Floats, step: int) -> Verdict:
    centre, size, rest = numbers[:, :2], numbers[:, 2:4], numbers[:, 4:]
    keypoints = rest[:, : rest.shape[1] // step * step].reshape(len(rest), -1, step)
    xy, visibility = keypoints[..., :2], keypoints[..., 2:]
    # A hidden keypoint is at 0, 0 or has a 0 after it.
    shown: Bools = np.asarray(xy.any(axis=2) & visibility.all(axis=2))
    points = np.where(shown[..., None], xy, centre[:, None])
    in_box = (abs(points - centre[:, None]) <= _REACH * size[:, None]).all(axis=(1, 2))
    in_image = ((size > 0) & (abs(centre - 0.5) + size / 2 <= 0.5 + _OVERHANG)).all(axis=1)
    fits = in_box & in_image
    if fits.mean() <= 0.5:
        return "polygon"

    # A small polygon always fits, as its second vertex makes a huge box. So there must be more.
    diagonal, spike = np.hypot(*size.T), np.hypot(*(size - centre).T)
    flagged = visibility[0].size > 1 and shown.any() and np.isin(visibility, (0, 1, 2)).all()
    if flagged or (fits & (spike > _FAR * diagonal)).any():
        return "pose"
    # A large object could be either, if its points fill the box and make a strange polygon.
    spread = np.hypot(*np.ptp(np.hstack([points, centre[:, None]]), axis=1).T)
    fills = fits & (spread > _LEAST_SPREAD * diagonal)
    if not fills.any():
        return "polygon"
    strange = (spike > spread) & (abs(size - centre) > _REACH * size).any(axis=1)
    strange[fills] |= _cross_themselves(numbers[fills])
    return "unclear" if (fills & strange).mean() >= 0.5 else "polygon"


def _cross_themselves(numbers: Floats) -> Bools:
    """Loops that turn opposite ways cancel in a ring's area. Traced masks only touch themselves."""
    import shapely

    rings = shapely.polygons(numbers[:, : numbers.shape[1] // 2 * 2].reshape(len(numbers), -1, 2))
    covered = shapely.area(shapely.make_valid(rings))
    return np.asarray(abs(shapely.area(rings) - covered) > 0.01 * covered)
