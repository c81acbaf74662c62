"""Descriptor matching, and a homography by RANSAC."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from skytile.core.arrays import Bools, Floats
from skytile.overlap.features import Features, Points

# (3, n) a point in each picture, and the turn and scaling from the first to the second
Matches = NDArray[np.complex64]

_RATIO = 0.85  # of the distances to the best match and the next
_TRIALS = 48
LEAST_MATCHES = 10
_MATCHES_FOR_PERSPECTIVE = 14
_TOLERANCE_PX = 4
_STIFFNESS = 0.01 * np.eye(8)


@dataclass(frozen=True, slots=True, eq=False)
class Alignment:
    matrix: Floats  # (3, 3) from the first picture's pixels to the second's
    matches: int  # inliers
    misses: Floats  # of every match, in pixels

    @property
    def inliers(self) -> Bools:
        return self.misses < _TOLERANCE_PX

    def forward(self, points: Points) -> Points:
        return _project(self.matrix, points)

    def backward(self, points: Points) -> Points:
        return _project(np.linalg.inv(self.matrix), points)


def single_threaded_blas() -> AbstractContextManager[object]:
    """For callers that match on several threads, with which BLAS's own would only fight."""
    from threadpoolctl import threadpool_limits

    limits: AbstractContextManager[object] = threadpool_limits(1, "blas")
    return limits


def align(first: Features, second: Features) -> Alignment | None:
    """None unless the two show some of the same ground."""
    return ransac(match_descriptors(first, second))


def match_descriptors(first: Features, second: Features) -> Matches:
    """Mutual nearest neighbours that pass the ratio test, the clearest first."""
    if min(len(first.points), len(second.points)) < 2:
        return np.empty((3, 0), np.complex64)
    a, b = first.descriptors.astype(np.float32), second.descriptors.astype(np.float32)
    # With the squared lengths as further columns, one product gives the squared distances.
    a = np.column_stack([a, np.einsum("ij,ij->i", a, a), np.ones_like(a[:, 0])])
    b = np.column_stack([-2 * b, np.ones_like(b[:, 0]), np.einsum("ij,ij->i", b, b)])
    distances = a @ b.T
    nearest = distances.argmin(1)
    best = distances[np.arange(len(a)), nearest]
    ours = np.flatnonzero(best == distances.min(0)[nearest])
    others = distances[ours]
    others[np.arange(len(ours)), nearest[ours]] = np.inf
    ratios = (best[ours] + 1) / (others.min(1) + 1)
    ours = ours[np.argsort(ratios, kind="stable")[: np.count_nonzero(ratios < _RATIO**2)]]
    theirs = nearest[ours]
    turns = second.frames[theirs] / first.frames[ours]
    return np.stack([first.points[ours], second.points[theirs], turns])


def ransac(matches: Matches, least: int = LEAST_MATCHES) -> Alignment | None:
    """One match gives a rough turn, scale and shift. The one that most bear out is refined."""
    source, target, turns = matches
    if len(source) < least:
        return None
    trial = turns[:_TRIALS, None]
    reach = (source - source[:_TRIALS, None]) * trial
    error = abs(target[:_TRIALS, None] + reach - target)
    agree = (error < _TOLERANCE_PX + 0.3 * abs(reach)) & (abs(turns / trial - 1) < 0.6)
    inliers = agree[agree.sum(1).argmax()]
    if _distinct(source, target, inliers) < least:
        return None
    bend, before = None, 0
    for slack in (8, 4, 3, 3, 3, 3, 3, 2, 1):
        count = int(np.count_nonzero(inliers))
        # An oblique view's inliers spread outward over some steps, and other views' do not.
        if slack == 3 and bend and count <= before:
            continue
        if slack > 3 or count < _MATCHES_FOR_PERSPECTIVE:
            matrix = _similarity(source[inliers], target[inliers])
        else:
            bend = bend or _perspective_fit(source, target, matrix, complex(source[inliers].mean()))
            matrix = bend(inliers)
        misses = abs(_project(matrix, source) - target)
        inliers, before = misses < _TOLERANCE_PX * slack, count
        if np.count_nonzero(inliers) < least:
            return None
    count = _distinct(source, target, inliers)
    sound = count >= least and np.linalg.det(matrix) > 0
    return Alignment(matrix, count, misses) if sound else None


def _distinct(source: Points, target: Points, chosen: Bools) -> int:
    """A keypoint that is found at several levels is one piece of evidence."""
    return min(len(set(np.round(points[chosen] / 8).tolist())) for points in (source, target))


def _similarity(source: Points, target: Points) -> Floats:
    ours, theirs = complex(source.sum()) / len(source), complex(target.sum()) / len(source)
    a = source - ours
    turn = complex(np.vdot(a, target - theirs)) / (complex(np.vdot(a, a)) + 1e-9) or 1
    shift = theirs - turn * ours
    rows = [[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag], [0, 0, 1]]
    return np.array(rows, np.float64)


def _perspective_fit(
    source: Points, target: Points, similarity: Floats, centre: complex
) -> Callable[[Bools], Floats]:
    """It bends the similarity only as far as the inliers demand: they may lie in one corner."""
    unit = 256
    to_units = np.array([[1, 0, -centre.real], [0, 1, -centre.imag], [0, 0, unit]]) / unit
    back = similarity @ np.array([[unit, 0, centre.real], [0, unit, centre.imag], [0, 0, 1]])
    a, b = (source - centre) / unit, _project(np.linalg.inv(back), target)
    # An equation for each match, with x as its real part and y as its imaginary part
    x, y, one = a.real, a.imag, np.ones(len(a))
    terms = np.array([x, y, one, 1j * x, 1j * y, 1j * one, -x * b, -y * b, b - a]).T

    def fit(inliers: Bools) -> Floats:
        chosen = terms[inliers]
        normal = (chosen.conj().T @ chosen).real
        bend = np.linalg.solve(normal[:8, :8] + _STIFFNESS, normal[:8, 8])
        return np.asarray(back @ (np.eye(3) + np.append(bend, 0).reshape(3, 3)) @ to_units)

    return fit


def _project(matrix: NDArray[np.floating], points: Points) -> Points:
    x, y, depth = matrix[:, :2] @ [points.real, points.imag] + matrix[:, 2:]
    # What falls beyond the horizon lands far outside any picture.
    return np.asarray((x + 1j * y) / np.maximum(depth, 1e-6), np.complex64)
