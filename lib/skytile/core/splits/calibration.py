"""Checking a flight's footprints against how far the picture moves between neighbouring frames."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skytile.core.arrays import Floats, Ints
from skytile.core.header import Geotag
from skytile.core.splits.footprints import (
    DISC,
    GUESS_M,
    HALF_TURN,
    METRES_PER_DEGREE,
    PLACED,
    Correction,
    Places,
    shrinkage,
    stated_width_m,
    wrapped,
)

_FRAMES_PER_CLUSTER = 150
_CLUSTERS = (3, 8)
_NEIGHBOURS = 3  # one fewer is enough to check a height that is stated
_LEAST_STEP_M = 3  # a shorter one is the receiver's noise
_LEAST_SHIFT = 0.1  # of the long side; a smaller one is the camera's sway
_MOST_HEADING_ERROR_DEG = 15
# Pixels overrule a stated height only where they show clearly more ground.
_TRUSTED_SCALE = 1.1


class Shift(NamedTuple):
    """Where one frame's centre shows in another: right + i * up of its centre, in long sides."""

    frame: Geotag
    other: Geotag
    offset: complex


def _steps(start: Geotag, positions: Places) -> Places:
    east = wrapped(positions.real - start.longitude) * shrinkage(start.latitude)
    return np.asarray((east + 1j * (positions.imag - start.latitude)) * METRES_PER_DEGREE)


def _positions(tags: Sequence[Geotag]) -> Places:
    return np.array([complex(tag.longitude, tag.latitude) for tag in tags])


def clusters_to_match(tags: Sequence[Geotag]) -> list[list[int]]:
    """A few frames, spread over the flight and its headings, each with neighbours further away."""
    positions = _positions(tags)
    order = np.argsort([round((tag.heading_deg or 0) / 45) % 8 for tag in tags], kind="stable")
    count = np.clip(len(tags) // _FRAMES_PER_CLUSTER, *_CLUSTERS)
    clusters = []
    for first in np.unique(order[(2 * np.arange(count) + 1) * len(tags) // (2 * count)]).tolist():
        distances = abs(_steps(tags[first], positions))
        cluster, least = [first], _LEAST_STEP_M
        for _ in range(_NEIGHBOURS - 1 if stated_width_m(tags[first]) else _NEIGHBOURS):
            further = np.flatnonzero((distances >= least) & (distances < GUESS_M))
            if len(further):
                cluster.append(int(further[distances[further].argmin()]))
                least = 1.5 * distances[cluster[-1]]
        if len(cluster) > 1:
            clusters.append(cluster)
    return clusters


def correction_from(
    clusters: Sequence[Sequence[Shift]], width_m: float | None
) -> Correction | None:
    """None if the shifts say nothing. `width_m`, the user's own figure, is never corrected."""
    shifts = [shift for cluster in clusters for shift in cluster]
    steps = np.array([_steps(each.frame, _positions([each.other]))[0] for each in shifts])
    offsets = np.array([shift.offset for shift in shifts])
    telling = (abs(offsets) >= _LEAST_SHIFT) & (abs(steps) >= _LEAST_STEP_M)
    if not telling.any():
        return None
    widths = [stated_width_m(shift.frame) for shift in shifts]
    moves = abs(offsets) * [width or GUESS_M for width in widths]
    cluster_of = np.repeat(np.arange(len(clusters)), list(map(len, clusters)))
    scale, scatter_m = _scale(abs(steps), moves, cluster_of)
    stated = np.array([shift.frame.heading_deg for shift in shifts], np.float64)
    errors = np.angle(offsets[telling] / steps[telling], deg=True) - stated[telling]
    # Over a short step, the receiver's scatter alone turns the bearing a long way.
    kind = _kind(errors, np.degrees(np.arctan(2 * scatter_m / abs(steps[telling]))))
    if width_m:
        return Correction(kind=kind)
    if all(widths) and scale < _TRUSTED_SCALE:
        scale = 1
    return Correction(round(scale, 3), kind, round(scatter_m, 1))


def _kind(errors_deg: Floats, doubt_deg: Floats) -> int:
    """Some gimbals are half a turn out on every other line of a survey."""
    errors = abs(wrapped(np.nan_to_num(errors_deg)))
    wrong = np.minimum(errors, 180 - errors) > np.maximum(doubt_deg, _MOST_HEADING_ERROR_DEG)
    if wrong.mean() > 0.25:
        return DISC
    return HALF_TURN if errors.max() > 135 else PLACED


def _scale(steps: Floats, moves: Floats, cluster_of: Ints) -> tuple[float, float]:
    """What turns the pictures' moves into the receiver's steps, and by how much that misses."""
    squares, products, weights = (
        np.bincount(cluster_of, values) + 1e-9 for values in (steps**2, steps * moves, moves**2)
    )
    pooled = squares.sum() / products.sum()
    scatter = np.sqrt(np.mean((steps - pooled * moves) ** 2))
    # Ground falls away under a level flight, so a cluster that surely sees more sets the scale.
    # Each frame is in several pairs, and each pair is there both ways round.
    surely = squares / products - scatter / np.sqrt(weights / 4)
    return float(max(pooled, surely.max())), float(scatter)
