"""Geometry of boxes. Upright ones are (n, 4) xyxy, and oriented ones (n, 8) corners."""

import numpy as np
import shapely

from skytile.core.arrays import Floats, Ints
from skytile.geometry.objects import area


def touching(a: Floats, b: Floats) -> Ints:
    """(2, n) positions in each of the pairs that meet."""
    return np.asarray(shapely.STRtree(shapely.box(*b.T)).query(shapely.box(*a.T)))


def intersection(a: Floats, b: Floats) -> Floats:
    low = np.maximum(a[:, :2], b[:, :2])
    return np.hstack([low, np.maximum(low, np.minimum(a[:, 2:], b[:, 2:]))])


def iou(a: Floats, b: Floats) -> Floats:
    shared = area(intersection(a, b))
    return shared / (area(a) + area(b) - shared + 1e-9)


def oriented_iou(a: Floats, b: Floats) -> Floats:
    """ProbIoU: one less the Hellinger distance between Gaussians with the boxes' own moments."""
    (mean_a, spread_a), (mean_b, spread_b) = _moments(a), _moments(b)
    spread, apart = (spread_a + spread_b) / 2, (mean_a - mean_b)[..., None]
    shift = (apart * np.linalg.solve(spread, apart)).sum((1, 2)) / 8
    sizes = np.linalg.det(spread) / np.sqrt(np.linalg.det(spread_a) * np.linalg.det(spread_b))
    return np.asarray(1 - np.sqrt((1 - np.exp(-shift) / np.sqrt(sizes)).clip(0)))


def _moments(corners: Floats) -> tuple[Floats, Floats]:
    points = corners.reshape(-1, 4, 2)
    offsets = points - points.mean(1, keepdims=True)
    return points.mean(1), offsets.transpose(0, 2, 1) @ offsets / 12 + 1e-6 * np.eye(2)


def centres(xyxy: Floats) -> Floats:
    return (xyxy[:, :2] + xyxy[:, 2:]) / 2


def around(corners: Floats) -> Floats:
    points = corners.reshape(-1, 4, 2)
    return np.hstack([points.min(1), points.max(1)])


def corners_of(xyxy: Floats) -> Floats:
    return xyxy[:, [0, 1, 2, 1, 2, 3, 0, 3]]


def least_rectangle(points: Floats) -> Floats:
    """(8,) corners around x, y pairs."""
    rectangle = shapely.oriented_envelope(shapely.multipoints(points.reshape(-1, 2)))
    return np.resize(shapely.get_coordinates(rectangle)[:4], 8)
