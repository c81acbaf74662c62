"""Scores detections against points, by distance, as a point's box is only nominal."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np

from skytile.core.arrays import Bools, Floats, Ints
from skytile.detection.boxes import centres
from skytile.detection.scoring import Image


@dataclass(frozen=True, slots=True)
class PointScore:
    count: int  # points
    found: int  # detections
    precision: float | None
    recall: float | None
    count_error: int  # found less count
    count_mae: float  # the mean over the images of that error's size


@dataclass(frozen=True, slots=True)
class PointScores(PointScore):
    by_class: dict[str, PointScore]


def score_points(
    images: Sequence[Image],
    classes: Sequence[str],
    radius_px: float | None = None,
    min_score: float = 0,
) -> PointScores | None:
    """Over the images that have points, and those that have no objects. None if none has a point.

    Each detection, the surest first, takes the nearest free point of its class within the radius
    of its centre. Without `radius_px`, that is half the side of the point's own box.
    """
    counted = [(image, image.truth[~image.truth.ignored]) for image in images]
    if not any(truth.is_point.any() for _, truth in counted):
        return None
    scored = (image for image, truth in counted if truth.is_point.any() or not len(truth))
    # (images, classes, 3): points, detections and matches
    tallies = np.array([_tally(image, len(classes), radius_px, min_score) for image in scored])
    by_class = {name: _score(tallies[:, k]) for k, name in enumerate(classes)}
    return PointScores(**asdict(_score(tallies.sum(axis=1))), by_class=by_class)


def _score(tallies: Ints) -> PointScore:
    count, found, matched = tallies.sum(axis=0).tolist()
    mae = float(np.abs(tallies[:, 1] - tallies[:, 0]).mean())
    precision, recall = (matched / whole if whole else None for whole in (found, count))
    return PointScore(count, found, precision, recall, found - count, mae)


def _tally(image: Image, classes: int, radius_px: float | None, min_score: float) -> Ints:
    truth, found = image.truth, image.found[np.argsort(-image.found.score, kind="stable")]
    found = found[found.score >= min_score]
    is_counted = truth.is_point & ~truth.ignored
    tally = np.zeros((classes, 3), np.int64)
    for category in np.union1d(truth.category[is_counted], found.category).tolist():
        own = truth.category == category
        marked, at = truth[own & is_counted], centres(found.xyxy[found.category == category])
        points = np.empty((0, 2)) if marked.points is None else marked.points
        # The image's edge may have cut the box on one side.
        halves = np.abs(marked.xyxy - np.tile(points, 2)).max(axis=1)
        matched = _matched(
            at, points, halves if radius_px is None else np.full(len(points), radius_px)
        )
        # What lies in an ignored region, or in a box of its class, is neither right nor wrong.
        excused = _within(at, truth.xyxy[(own | (truth.category < 0)) & ~is_counted])
        tally[category] = len(points), (matched | ~excused).sum(), matched.sum()
    return tally


def _matched(at: Floats, points: Floats, radii: Floats) -> Bools:
    from scipy.spatial import KDTree

    matched, free = np.zeros(len(at), bool), np.ones(len(points), bool)
    if not (len(at) and len(points)):
        return matched
    for row, near in enumerate(KDTree(points).query_ball_point(at, radii.max())):
        distances = np.hypot(*(points[near] - at[row]).T)
        distances[~free[near] | (distances > radii[near])] = np.inf
        if np.isfinite(distances).any():
            matched[row], free[near[distances.argmin()]] = True, False
    return matched


def _within(at: Floats, xyxy: Floats) -> Bools:
    inside = (at[:, None] >= xyxy[:, :2]) & (at[:, None] <= xyxy[:, 2:])
    return np.asarray(np.any(inside.all(axis=2), axis=1))
