"""Bundle adjustment. Matches fix frames to each other, and GPS fixes the whole.

What headers state is only a prior: a compass can be off by half a turn, and a height is measured
from the take-off. A pose is east, north, log height, yaw, and two small turns from the stated tilt.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from skytile.core.arrays import Bools, Floats, Ints
from skytile.core.groups import members
from skytile.detection.counting.least_squares import Term, minimised
from skytile.detection.counting.ties import Ties
from skytile.overlap import camera
from skytile.overlap.footprints import Places
from skytile.overlap.graph import Graph, distance_outside, mapped, probes
from skytile.sources.header import Geotag, Header

_POSE = 6
# Standard deviations of what a header states, of a tilt that it does not state, and of the errors
# that a whole flight shares: in log focal length, log height and yaw.
_GPS_M, _LOG_HEIGHT, _YAW_DEG, _TILT_DEG, _UNSTATED_TILT_DEG = 2.5, 0.07, 5, 2, 8
_SHARED, _UNSTATED_FOCAL = (0.03, 0.15, 10), 0.3
_TIE_ERROR = 0.003  # of a side
_RELIEF = 0.03  # of the height
_LEAST_BASELINE_M = 6  # the spread of fixes from which they alone give scale and heading
_USUAL_SPREAD, _USUAL_HEIGHT_M = 1.3, 50
_FARTHEST_HEIGHTS = 6
_PROBES = probes(6)


class Cameras(NamedTuple):
    matrix: Floats  # (n, 3, 3) from unit coordinates to the plane
    place: Places
    height: Floats  # above the plane

    def slope(self, rows: Ints, places: Places) -> Places:
        """Of rays to these places on the plane: how far each goes as it drops by one."""
        return np.asarray((places - self.place[rows]) / self.height[rows])

    def unit_coordinates(self, rows: Ints, places: Places, heights: Floats) -> Places:
        """x + iy of (n, k) points above the plane, as each of n cameras sees them."""
        eye, height = self.place[rows, None], self.height[rows, None]
        behind = eye + (places - eye) * height / (height - heights).clip(height / 10)
        points = np.stack([behind.real, behind.imag, np.ones(behind.shape)], 1)
        return on_plane(np.linalg.inv(self.matrix[rows]).astype(np.float64), points)


def on_plane(matrix: Floats, points: Floats) -> Places:
    """(n, k) of (n, 3, k) points. What lies beyond the horizon lands far away."""
    x, y, depth = np.moveaxis(matrix @ points, 1, 0)
    return np.asarray((x + 1j * y) / np.maximum(depth, 1e-9 * (abs(x) + abs(y)) + 1e-30))


@dataclass(frozen=True, slots=True, eq=False)
class _Stated:
    """A row for each frame, with NaN for what it does not state."""

    place: Places
    height: Floats
    yaw: Floats
    tilt: Floats  # (n, 3, 3) its rotation, less the yaw
    has_tilt: Bools
    has_lens: Bools
    shape: Floats  # (n, 2) width and height, as shares of the longer
    sides: Floats  # (n, 2) in focal lengths

    @classmethod
    def of(cls, headers: Sequence[Header], fixes: Places, stretch: Floats) -> Self:
        tags = [header.geotag or Geotag(0, 0) for header in headers]
        # Some gimbals write a pitch of 0 when they know nothing.
        said = [
            (t.height_m, t.heading_deg, t.pitch_deg or None, t.roll_deg, t.spread) for t in tags
        ]
        height, yaw, pitch, roll, spread = np.array(said, np.float64).T
        sizes = np.array([header.size for header in headers])
        shape = sizes / sizes.max(1, keepdims=True)
        return cls(
            fixes,
            np.where(np.isnan(spread), np.nan, height * stretch),
            yaw,
            camera.rotation(np.zeros(len(tags)), np.nan_to_num(pitch, nan=-90), roll),
            ~np.isnan(pitch),
            ~np.isnan(spread),
            shape,
            shape * np.nan_to_num(spread, nan=_USUAL_SPREAD)[:, None],
        )

    def cameras(self, rows: Ints, poses: Floats, log_focal: Floats) -> Cameras:
        east, north, log_height, yaw, nod, sway = poses.T
        level = np.zeros(len(rows))
        turn = (
            camera.rotation(yaw, level, level) @ self.tilt[rows] @ camera.rotation(sway, nod, level)
        )
        matrix = camera.to_ground(turn, self.sides[rows] / np.exp(log_focal)[:, None])
        matrix[:, :2] *= np.exp(log_height)[:, None, None]
        matrix[:, :2] += np.column_stack([east, north])[..., None] * matrix[:, 2:]
        return Cameras(matrix, east + 1j * north, np.exp(log_height))


def refined_cameras(
    headers: Sequence[Header], fixes: Places, stretch: Floats, ties: Ties, groups: Ints
) -> tuple[Cameras, Bools]:
    """Cameras over the plane of `fixes`, and which of them are truly on it.

    A group that the headers cannot place lies on a plane of its own. `stretch` is the plane's
    length of a metre at each frame.
    """
    stated, rows = _Stated.of(headers, fixes, stretch), np.arange(len(headers))
    poses, placed = _first_guess(stated, ties.graph, groups)
    shared = np.zeros(3)
    if len(ties.graph):
        terms = [_reprojection(stated, ties), *_priors(stated, poses, placed, groups)]
        unknowns = minimised(terms, np.append(poses, shared))
        poses, shared = unknowns[:-3].reshape(-1, _POSE), unknowns[-3:]
    return stated.cameras(rows, poses, np.full(len(rows), shared[0])), placed


def _columns(rows: Ints) -> Ints:
    return np.asarray(rows[:, None] * _POSE + np.arange(_POSE))


def _reprojection(stated: _Stated, ties: Ties) -> Term:
    """Misses are measured in the picture. On the ground, shrinking the flight would lessen them."""
    graph = ties.graph
    # Relief moves neighbouring points alike, so more than a few add little.
    weight = ties.used / (_TIE_ERROR * np.sqrt(ties.used.sum(1, keepdims=True).clip(6) / 6))
    across, down = stated.shape[graph.second].T[..., None] * weight
    pairs, theirs = np.arange(len(graph)), ties.theirs[:, 0] + 1j * ties.theirs[:, 1]

    def residuals(values: Floats) -> Floats:
        first = stated.cameras(graph.first, values[:, :_POSE], values[:, -1])
        second = stated.cameras(graph.second, values[:, _POSE:-1], values[:, -1])
        level = on_plane(first.matrix, ties.ours)
        raised = level + (first.place[:, None] - level) * _RELIEF
        seen = second.unit_coordinates(pairs, level, np.zeros(1))
        seen_raised = second.unit_coordinates(pairs, raised, first.height[:, None] * _RELIEF)
        miss, parallax = (
            each.real.clip(-9, 9) * across + 1j * each.imag.clip(-9, 9) * down
            for each in (seen - theirs, seen_raised - seen)
        )
        # A point's own height explains a miss along the epipolar line, so that part counts less.
        length = np.hypot(1, abs(parallax))
        miss -= parallax * (miss * parallax.conj()).real / (length * (length + 1))
        return np.hstack([miss.real, miss.imag])

    focal = np.full((len(graph), 1), len(stated.yaw) * _POSE)
    return Term(np.hstack([_columns(graph.first), _columns(graph.second), focal]), residuals, 5)


def _priors(stated: _Stated, guess: Floats, placed: Bools, groups: Ints) -> list[Term]:
    count = len(groups)
    columns, shared = _columns(np.arange(count)), count * _POSE + np.arange(3)

    def near(rows: Bools, part: slice, target: Floats, sigma: Floats | float) -> Term:
        sigmas = np.broadcast_to(sigma, count)[rows, None]
        return Term(columns[rows, part], lambda values: (values - target[rows]) / sigmas)

    def biased(part: int, target: Floats, sigma: float) -> Term:
        rows = placed & ~np.isnan(target)
        used = np.column_stack([columns[rows, part], np.full(rows.sum(), shared[part - 1])])
        return Term(used, lambda values: (values.sum(1) - target[rows])[:, None] / sigma)

    places = np.column_stack([stated.place.real, stated.place.imag])
    yaw = guess[:, 3] + (stated.yaw - guess[:, 3] + 180) % 360 - 180
    tilt = np.where(stated.has_tilt, _TILT_DEG, _UNSTATED_TILT_DEG)
    sigmas = np.array([_SHARED[0] if stated.has_lens.all() else _UNSTATED_FOCAL, *_SHARED[1:]])
    return [
        near(placed & ~np.isnan(stated.place), np.s_[:2], places, _GPS_M),
        biased(2, np.log(stated.height), _LOG_HEIGHT),
        biased(3, yaw, _YAW_DEG),
        near(np.ones(count, bool), np.s_[4:], np.zeros((count, 2)), tilt),
        # A group that is not on the map is held by its first frame.
        near(~placed & (groups == np.arange(count)), np.s_[:4], guess[:, :4], 0.1),
        Term(shared[None], lambda values: values / sigmas, np.inf),
    ]


def _first_guess(stated: _Stated, graph: Graph, groups: Ints) -> tuple[Floats, Bools]:
    """A frame's view is `place + factor * z`, where z is in heights from the point below it."""
    factor, place = _chained(stated, graph, groups)
    said = stated.height * np.exp(-1j * np.radians(stated.yaw))
    placed = np.zeros(len(groups), bool)
    for rows in members(groups, np.arange(len(groups))):
        fixed = rows[~np.isnan(stated.place[rows])]
        turn = _turn_onto(place[fixed], stated.place[fixed], said[fixed] / factor[fixed])
        placed[rows] = turn is not None
        factor[rows] *= turn or _USUAL_HEIGHT_M
        place[rows] *= turn or _USUAL_HEIGHT_M
        if turn is not None:
            place[rows] += _median(stated.place[fixed] - place[fixed])
    columns = place.real, place.imag, np.log(abs(factor)), -np.degrees(np.angle(factor))
    return np.column_stack([*columns, np.zeros((len(groups), 2))]), placed


def _turn_onto(ours: Places, fixes: Places, stated: Places) -> complex | None:
    """The rotation and scale from a group's own plane to the map: by GPS, or else as stated."""
    half = len(fixes) // 2
    flown, moved = fixes - np.roll(fixes, half), ours - np.roll(ours, half)
    telling = (abs(flown) > 2 * _LEAST_BASELINE_M) & (abs(moved) > 0.05)
    if telling.any() and 2 * telling.sum() >= len(fixes):
        return _median(flown[telling] / moved[telling]) or None
    stated = stated[~np.isnan(stated)]
    return (_median(stated) or None) if len(stated) else None


def _median(points: Places) -> complex:
    return complex(np.median(points.real), np.median(points.imag))


def _chained(stated: _Stated, graph: Graph, groups: Ints) -> tuple[Places, Places]:
    """By similarities, along the surest way from each group's first frame."""
    count = len(groups)
    factor, place = np.ones(count, np.complex128), np.zeros(count, np.complex128)
    if not len(graph):
        return factor, place
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import dijkstra

    graph = graph.best().both_ways()
    level = camera.to_ground(stated.tilt, stated.sides)
    ours, theirs = (
        x + 1j * y
        for x, y in (
            mapped(m, _PROBES) for m in (level[graph.first], level[graph.second] @ graph.matrix)
        )
    )
    usable = distance_outside(graph.matrix, _PROBES) < 0.05
    usable &= np.maximum(abs(ours), abs(theirs)) < _FARTHEST_HEIGHTS
    weight = usable + 1e-6 * (np.maximum(abs(ours), abs(theirs)) < 100) + 1e-30
    weight /= weight.sum(1, keepdims=True)
    middles = [(points * weight).sum(1) for points in (ours, theirs)]
    ours, theirs = ours - middles[0][:, None], theirs - middles[1][:, None]
    turn = (weight * ours.conj() * theirs).sum(1) / (weight * abs(ours) ** 2).sum(1)
    misfit = np.sqrt((weight * abs(theirs - turn[:, None] * ours) ** 2).sum(1))
    cost = misfit + graph.error.sum(1) + 0.002 + (usable.sum(1) < 3)

    ends = graph.first.astype(np.int32), graph.second.astype(np.int32)
    ways = csr_array((cost, ends), (count, count))
    far, before, _ = dijkstra(ways, True, np.unique(groups), True, min_only=True)
    steps = np.flatnonzero(before[graph.second] == graph.first)
    for step in steps[np.argsort(far[graph.second[steps]])]:
        first, second = graph.first[step], graph.second[step]
        factor[second] = factor[first] / turn[step]
        shared = place[first] + factor[first] * middles[0][step]
        place[second] = shared - factor[second] * middles[1][step]
    return factor, place
