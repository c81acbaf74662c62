"""The height of the ground above the cameras' plane, triangulated from matched keypoints."""

import numpy as np

from skytile.core.arrays import Floats, Ints
from skytile.detection.counting.cameras import Cameras, on_plane
from skytile.detection.counting.ties import Ties
from skytile.overlap.footprints import Places

_NEAREST = 24
_REACH_HEIGHTS = 0.2  # at which a keypoint counts half
_LEVEL_WEIGHT = 0.05  # of the guess that the ground is on the plane
_GROUPS_APART = 1e9  # Each group has a plane of its own.


class Terrain:
    def __init__(self, cameras: Cameras, ties: Ties, groups: Ints) -> None:
        self._cameras, self._groups = cameras, groups
        self._tree = None
        if not ties.used.any():
            return
        from scipy.spatial import KDTree

        pair = np.nonzero(ties.used)[0]
        first, second = ties.graph.first[pair], ties.graph.second[pair]
        ours = on_plane(cameras.matrix[ties.graph.first], ties.ours)[ties.used]
        theirs = on_plane(cameras.matrix[ties.graph.second], ties.theirs)[ties.used]
        slope = cameras.slope(first, ours)
        parallax = slope - cameras.slope(second, theirs)
        self._weights = abs(parallax) ** 2 * (abs(slope) < 6)
        self._heights = ((ours - theirs) * parallax.conj()).real / (abs(parallax) ** 2 + 1e-6)
        self._tree = KDTree(self._keys(first, ours - self._heights * slope))

    def followed(self, rows: Ints, places: Places) -> tuple[Places, Floats]:
        """Where rays that meet the plane at these places meet the ground, and its height there."""
        heights, slope = np.zeros(len(rows)), self._cameras.slope(rows, places)
        known = np.flatnonzero(
            ~np.isnan(places) & (np.bincount(self._groups)[self._groups[rows]] > 1)
        )
        for _ in range(3 if self._tree is not None and len(known) else 0):
            heights[known] = self._height_at(rows[known], (places - heights * slope)[known])
        return places - heights * slope, heights

    def _height_at(self, rows: Ints, places: Places) -> Floats:
        assert self._tree is not None
        ranks = list(range(1, min(_NEAREST, len(self._heights)) + 1))
        distance, near = self._tree.query(self._keys(rows, places), ranks)
        camera = self._cameras.height[rows]
        weights = self._weights[near] / (1 + (distance / (_REACH_HEIGHTS * camera[:, None])) ** 4)
        heights = (weights * self._heights[near]).sum(1) / (weights.sum(1) + _LEVEL_WEIGHT)
        return np.asarray(heights.clip(-camera, camera / 2))

    def _keys(self, rows: Ints, places: Places) -> Floats:
        return np.column_stack([places.real, places.imag, self._groups[rows] * _GROUPS_APART])
