"""Which detections in different images are one object."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from skytile.core.arrays import Bools, Floats, Ints
from skytile.detection.boxes import centres
from skytile.detection.detections import Detections
from skytile.detection.inference import Detected
from skytile.detection.linking import linked
from skytile.overlap.graph import Graph, mapped

# Sightings may lie this far apart: in errors of the homography, plus in lengths of the object.
_ERRORS, _LENGTHS = 3, 1.5
_LEAST_ERROR_PX = 1
_CANDIDATES = 16
_ROUNDS = 2
_LEAST_VOTES, _VOTING_CANDIDATES = 5, 32
_SAME_SHIFT = 0.3  # of the distance to the nearest neighbour
_NEIGHBOURS = 9  # whose median miss is the parallax of their ground
# A model may change its mind about a class, but only a box in the same place is evidence of that.
_OTHER_CLASS_LENGTHS, _OTHER_CLASS_COST = 0.5, 0.5


class _Seen(NamedTuple):
    """Detections, in the pixels of one image."""

    rows: Ints  # among all of the flight's
    points: Floats  # (n, 2)
    category: Ints


class _Links(NamedTuple):
    first: Ints
    second: Ints
    cost: Floats
    miss_px: Floats


def objects_among(
    images: Sequence[Detected], matched: Graph, posed: Graph, project: Callable[[Ints, int], Floats]
) -> tuple[Ints, Floats]:
    """The object of each detection, and each object's largest miss between two sightings.

    For `posed` pairs, `project` gives where some of the flight's detections lie in an image.
    """
    found = Detections.joined([image.found for image in images])
    counts = [len(image.found) for image in images]
    rows = np.split(np.arange(len(found)), np.cumsum(counts)[:-1])
    lengths, points = (found.xyxy[:, 2:] - found.xyxy[:, :2]).max(1), centres(found.xyxy)
    none = np.arange(0)
    parts = [_Links(none, none, np.zeros(0), np.zeros(0))]
    pairs = Graph.joined([matched, posed])
    for pair, (first, second) in enumerate(zip(pairs.first, pairs.second, strict=True)):
        matrix, error = pairs.matrix[pair], pairs.error[pair]
        if not (counts[first] and counts[second]):
            continue
        ours, theirs = rows[first], rows[second]
        sizes = np.array([images[first].header.size, images[second].header.size])
        if pair < len(matched):
            there = _mapped(points[ours], matrix, sizes)
            back = _mapped(points[theirs], np.linalg.inv(matrix), sizes[::-1])
        else:
            there, back = project(ours, second), project(theirs, first)
        zoom = _zoom(points[ours], matrix, sizes)
        error_px = max(float(error @ (sizes.max(1) * [zoom, 1])), _LEAST_ERROR_PX)
        # What the other image does not show has no partner there, however near a neighbour is.
        ours_shown = _within(there, sizes[1], error_px + lengths[ours] * zoom / 2)
        theirs_shown = _within(back, sizes[0], (error_px + lengths[theirs] / 2) / zoom)
        ours, there, theirs = ours[ours_shown], there[ours_shown], theirs[theirs_shown]
        if len(ours) and len(theirs):
            seen = (
                _Seen(ours, there, found.category[ours]),
                _Seen(theirs, points[theirs], found.category[theirs]),
            )
            parts.append(_assigned(*seen, lengths[theirs], error_px))
    links = _Links(*map(np.concatenate, zip(*parts, strict=True)))
    objects = linked(np.arange(len(images)).repeat(counts), *links[:3])
    spread = np.zeros(objects.max() + 1)
    within = objects[links.first] == objects[links.second]
    np.maximum.at(spread, objects[links.first[within]], links.miss_px[within])
    return objects, spread


def _mapped(points: Floats, matrix: Floats, sizes: Ints) -> Floats:
    [x], [y] = mapped(matrix[None], np.vstack([(points / sizes[0]).T, np.ones(len(points))]))
    return np.asarray(np.column_stack([x, y]) * sizes[1])


def _zoom(points: Floats, matrix: Floats, sizes: Ints) -> float:
    """Pixels of the second image to one of the first, where the second shows most of these."""
    there = _mapped(points, matrix, sizes)
    nearest = points[abs(there / sizes[1] - 0.5).max(1).argmin()]
    origin, *steps = _mapped(nearest + np.array([[0, 0], [1, 0], [0, 1]]), matrix, sizes)
    return float(np.clip(np.sqrt(abs(np.linalg.det(steps - origin))), 0.01, 100))


def _within(points: Floats, size: Ints, margin: Floats) -> Bools:
    return np.asarray((abs(points - size / 2) < size / 2 + margin[:, None]).all(1))


def _assigned(ours: _Seen, theirs: _Seen, lengths: Floats, error_px: float) -> _Links:
    """One to one, by least squares.

    A homography is exact for one plane only, so each round takes off the local shift that it found.
    """
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching
    from scipy.spatial import KDTree

    count, others = len(ours.rows), len(theirs.rows)
    tree = KDTree(theirs.points)
    points = ours.points + _voted_shifts(ours.points, tree, 2 * _ERRORS * error_px)
    for _ in range(_ROUNDS):
        distance, near = tree.query(points, list(range(1, min(_CANDIDATES, others) + 1)))
        cost = (distance / (_ERRORS * error_px + _LENGTHS * lengths[near])) ** 2
        unlike = ours.category[:, None] != theirs.category[near]
        cost += unlike * np.where(
            distance < _OTHER_CLASS_LENGTHS * lengths[near], _OTHER_CLASS_COST, 1
        )
        row, rank = np.nonzero(cost < 1)
        # A column of its own lets each stay unpaired, at a cost of 1. Zero would mean no edge.
        ends = np.append(row, range(count)), np.append(near[row, rank], others + np.arange(count))
        costs = np.append(cost[row, rank], np.ones(count)) + 1
        matrix = csr_array((costs, tuple(end.astype(np.int32) for end in ends)))
        first, second = min_weight_full_bipartite_matching(matrix)
        first, second = first[second < others], second[second < others]
        misses = theirs.points[second] - ours.points[first]
        left = np.hypot(*(theirs.points[second] - points[first]).T)
        if len(first) < 3:
            break
        ranks = list(range(1, min(_NEIGHBOURS, len(first)) + 1))
        points = ours.points + np.median(
            misses[KDTree(ours.points[first]).query(ours.points, ranks)[1]], 1
        )
    miss_px = np.hypot(*misses.T)
    doubt = (left + miss_px / 2 + error_px / 2) / lengths[second]
    doubt += ours.category[first] != theirs.category[second]
    return _Links(ours.rows[first], theirs.rows[second], doubt, miss_px)


def _voted_shifts(points: Floats, theirs: Any, reach_px: float) -> Floats:
    """For each point, the shift that lays most of its neighbours on some of theirs.

    The far end of an oblique view may be off by more than a herd's spacing.
    """
    from scipy.spatial import KDTree

    if min(len(points), theirs.n) < _NEIGHBOURS:
        return np.zeros_like(points)
    apart, neighbours = KDTree(points).query(points, _NEIGHBOURS)
    distance, near = theirs.query(points, min(_VOTING_CANDIDATES, theirs.n))
    shifts = (theirs.data[near] - points[:, None]).astype(np.float32).view(np.complex64)[..., 0]
    tolerance = _SAME_SHIFT * apart[:, 1, None] + 1e-6
    votes = np.zeros(distance.shape)
    for each in neighbours.T:
        miss = abs(shifts[..., None] - shifts[each, None]).min(2)
        votes += (1 - (miss / tolerance) ** 2).clip(0)
    # Of equals the shortest, as plants in rows fit at every step.
    merit = np.where(distance < reach_px, votes - distance / reach_px, 0)
    best = shifts[np.arange(len(points)), merit.argmax(1)] * (merit.max(1) >= _LEAST_VOTES)
    return np.asarray(np.median(np.column_stack([best.real, best.imag])[neighbours], 1))
