"""Laying one picture on another, by the features that they share."""

from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from skytile.core.arrays import Bools, Bytes, Floats, Ints
from skytile.overlap.features import Features, Points

_RATIO = 0.85  # of the distances to the best match and the next
_TRIALS = 48
LEAST_MATCHES = 10
_MATCHES_FOR_PERSPECTIVE = 25
_TOLERANCE_PX = 4


@dataclass(frozen=True, slots=True, eq=False)
class Alignment:
    matrix: Floats  # (3, 3) from the first picture's pixels to the second's
    matches: int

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
    if min(len(first.points), len(second.points)) < LEAST_MATCHES:
        return None
    ours, theirs = _matches(first.descriptors, second.descriptors)
    if len(ours) < LEAST_MATCHES:
        return None
    turns = second.frames[theirs] / first.frames[ours]
    return _fit(first.points[ours], second.points[theirs], turns)


def _matches(first: Bytes, second: Bytes) -> tuple[Ints, Ints]:
    """Rows that are each other's nearest, and clearly nearer than the next; the clearest first."""
    a, b = first.astype(np.float32), second.astype(np.float32)
    # With the squared lengths as further columns, one product gives the squared distances.
    a = np.column_stack([a, (a * a).sum(1), np.ones_like(a[:, 0])])
    b = np.column_stack([-2 * b, np.ones_like(b[:, 0]), (b * b).sum(1)])
    distances = a @ b.T
    rows, nearest = np.arange(len(a)), distances.argmin(1)
    best = distances[rows, nearest]
    mutual = best == distances.min(0)[nearest]
    distances[rows, nearest] = np.inf
    ratios = (best + 1) / (distances.min(1) + 1)
    kept = np.flatnonzero(mutual & (ratios < _RATIO**2))
    kept = kept[np.argsort(ratios[kept], kind="stable")]
    return kept, nearest[kept]


def _fit(source: Points, target: Points, turns: Points) -> Alignment | None:
    # One match gives a rough turn, scale and shift. The one that most others bear out is refined.
    trial = turns[:_TRIALS, None]
    reach = (source - source[:_TRIALS, None]) * trial
    error = abs(target[:_TRIALS, None] + reach - target)
    agree = (error < _TOLERANCE_PX + 0.3 * abs(reach)) & (abs(turns / trial - 1) < 0.6)
    alike = agree[agree.sum(1).argmax()]
    for slack in (8, 4, 3, 2, 1.5, 1):
        if _distinct(source, target, alike) < LEAST_MATCHES:
            return None
        flexible = slack < 4 and alike.sum() >= _MATCHES_FOR_PERSPECTIVE
        matrix = (_perspective if flexible else _similarity)(source[alike], target[alike])
        alike = abs(_project(matrix, source) - target) < _TOLERANCE_PX * slack
    matches = _distinct(source, target, alike)
    sound = matches >= LEAST_MATCHES and np.linalg.det(matrix) > 0
    return Alignment(matrix, matches) if sound else None


def _distinct(source: Points, target: Points, chosen: Bools) -> int:
    """A spot that is found at several levels is one piece of evidence."""
    return min(len(np.unique(np.round(points[chosen] / 8))) for points in (source, target))


def _similarity(source: Points, target: Points) -> Floats:
    a, b = source - source.mean(), target - target.mean()
    turn = np.vdot(a, b) / np.vdot(a, a)
    shift = target.mean() - turn * source.mean()
    rows = [[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag], [0, 0, 1]]
    return np.array(rows, np.float64)


def _perspective(source: Points, target: Points) -> Floats:
    """The similarity, bent only as far as the matches demand: they may all lie in one corner."""
    centre, unit = complex(source.mean()), 256
    to_units = np.array([[1, 0, -centre.real], [0, 1, -centre.imag], [0, 0, unit]]) / unit
    back = _similarity(source, target) @ np.linalg.inv(to_units)
    a, b = _project(to_units, source), _project(np.linalg.inv(back), target)
    x, y, one, zero = a.real, a.imag, np.ones(len(a)), np.zeros(len(a))
    across = np.column_stack([x, y, one, zero, zero, zero, -x * b.real, -y * b.real])
    down = np.column_stack([zero, zero, zero, x, y, one, -x * b.imag, -y * b.imag])
    terms, misses = np.vstack([across, down]), np.concatenate([(b - a).real, (b - a).imag])
    bend = np.linalg.solve(terms.T @ terms + 0.01 * np.eye(8), terms.T @ misses)
    return np.asarray(back @ (np.eye(3) + np.append(bend, 0).reshape(3, 3)) @ to_units)


def _project(matrix: NDArray[np.floating], points: Points) -> Points:
    x, y, depth = (a * points.real + b * points.imag + c for a, b, c in matrix)
    # What falls beyond the horizon lands far outside any picture.
    return np.asarray((x + 1j * y) / np.maximum(depth, 1e-6), np.complex64)
