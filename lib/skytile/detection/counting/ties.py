"""The keypoints behind each pair of the graph. A homography is only a guess away from them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from skytile.core.arrays import Bools, Floats
from skytile.overlap.description import Description
from skytile.overlap.graph import Graph, mapped
from skytile.overlap.homography import match_descriptors

_EACH = 32
_MOST_MISS = 0.015  # of a side


class Ties(NamedTuple):
    graph: Graph
    ours: Floats  # (pairs, 3, k) homogeneous unit coordinates in the first picture
    theirs: Floats
    used: Bools  # (pairs, k)

    def joined(self, more: "Ties") -> "Ties":
        columns = [np.concatenate([getattr(t, k) for t in (self, more)]) for k in self._fields[1:]]
        return Ties(Graph.joined([self.graph, more.graph]), *columns)


def ties_of(graph: Graph, descriptions: Mapping[int, Description]) -> Ties:
    ours, theirs = np.ones((2, len(graph), 3, _EACH)) * [[0.5], [0.5], [1]]
    used = np.zeros((len(graph), _EACH), bool)
    for row, ends in enumerate(zip(graph.first.tolist(), graph.second.tolist(), strict=True)):
        pictures = [descriptions[end] for end in ends]
        matches = match_descriptors(*(picture.features() for picture in pictures))
        first, second = (
            np.stack([points.real / picture.size[0], points.imag / picture.size[1]])
            for points, picture in zip(matches, pictures, strict=False)
        )
        [x], [y] = mapped(graph.matrix[[row]], np.vstack([first, np.ones(first.shape[1])]))
        inliers = np.flatnonzero(np.hypot(x - second[0], y - second[1]) < _MOST_MISS)
        # One from each cell of a grid comes first, so that they spread over the shared ground.
        cells = [1, 8] @ (first[:, inliers] * 8).astype(int)
        spread = np.isin(np.arange(len(cells)), np.unique(cells, return_index=True)[1])
        chosen = inliers[np.argsort(~spread, kind="stable")[:_EACH]]
        count = len(chosen)
        ours[row, :2, :count], theirs[row, :2, :count] = first[:, chosen], second[:, chosen]
        used[row, :count] = True
    return Ties(graph, ours, theirs, used)
