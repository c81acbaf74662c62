"""The overlap graph: pairs of pictures, with the homography between them.

Pictures are rows of the caller's table. A homography works on unit coordinates, which run from 0
to 1 across and down the upright picture. Its third coordinate is positive on visible ground.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from skytile.core.arrays import Bools, Floats, Ints
from skytile.core.groups import connect, least_of_each

CORNERS = np.array([[0, 1, 1, 0], [0, 0, 1, 1], [1, 1, 1, 1]], np.float64)
CENTRE = CORNERS.mean(1, keepdims=True)
# Chains pass through pictures up to this many sides away, and so get around a gap in the matches.
REACH = 0.3
# Where matches are few they go further, as out along one line of a survey and back along the next.
_VISITS, _FARTHEST = 100, 12
_MOST_ERROR, _USELESS_ERROR = 0.25, 1  # between these, a chain is a guess
_AT_ONCE = 2048  # rows, which bounds the memory that chains take


@dataclass(frozen=True, slots=True, eq=False)
class Graph:
    first: Ints  # (n,)
    second: Ints
    matrix: Floats  # (n, 3, 3) from the first picture to the second
    # (n, 2) how far off it may be, in two parts: shares of the first's and the second's long side
    error: Floats

    @classmethod
    def loops(cls, rows: Ints) -> Self:
        """Each picture paired with itself."""
        return cls(rows, rows, np.tile(np.eye(3), (len(rows), 1, 1)), np.zeros((len(rows), 2)))

    @classmethod
    def anywhere(cls, first: Ints, second: Ints) -> Self:
        """Pairs in which any part of one picture may show any part of the other."""
        return cls(first, second, cls.loops(first).matrix, np.ones((len(first), 2)))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        parts = [cls.loops(np.arange(0)), *parts]
        return cls(*(np.concatenate([getattr(p, name) for p in parts]) for name in cls.__slots__))

    def __len__(self) -> int:
        return len(self.first)

    def __getitem__(self, chosen: Ints | Bools) -> "Graph":
        return Graph(*(getattr(self, name)[chosen] for name in self.__slots__))

    @property
    def keys(self) -> Ints:
        return pair_keys(self.first, self.second)

    @property
    def is_measured(self) -> Bools:
        return np.asarray(self.error.sum(1) < _MOST_ERROR)

    def leaving(self, rows: Ints) -> tuple[Ints, Ints]:
        """Positions in `rows`, and the pairs that start there. The graph must be `ordered`."""
        start, stop = (np.searchsorted(self.first, rows + end) for end in (0, 1))
        at = np.repeat(np.arange(len(rows)), stop - start)
        return at, np.arange(len(at)) + (stop - np.cumsum(stop - start))[at]

    def ordered(self) -> "Graph":
        return self[np.argsort(self.first, kind="stable")]

    def renumbered(self, rows: Ints) -> "Graph":
        """Picture i becomes `rows[i]`. Its pairs are dropped where that is negative."""
        moved = Graph(rows[self.first], rows[self.second], self.matrix, self.error)
        return moved[(moved.first >= 0) & (moved.second >= 0)]

    def reversed(self) -> "Graph":
        inverse = np.asarray(np.linalg.inv(self.matrix), np.float64)
        return Graph(self.second, self.first, inverse, self.error[:, ::-1])

    def both_ways(self) -> "Graph":
        return Graph.joined([self, self.reversed()])

    def then(self, onward: "Graph") -> "Graph":
        """Row by row, the pairs that lead through this graph's second picture."""
        error = np.hypot(self.error, onward.error)
        return Graph(self.first, onward.second, onward.matrix @ self.matrix, error)

    def best(self) -> "Graph":
        """The most exact homography of each pair, with the lower row first."""
        graph = self[self.first != self.second]
        graph = graph[least_of_each(graph.keys, graph.error.sum(1))]
        upward = graph.first < graph.second
        return Graph.joined([graph[upward], graph[~upward].reversed()])

    def components(self, count: int) -> Ints:
        return connect(np.arange(count), self.first, self.second)

    def gaps(self) -> Floats:
        """About how many sides lie between the two pictures."""
        gaps = distance_outside(self.matrix, lattice(np.linspace(0, 1, 4))).min(1)
        # One picture may lie between the other's probes. The adjugate serves as the inverse.
        rows = self.matrix.transpose(1, 0, 2)
        inverse = np.cross(rows[[1, 2, 0]], rows[[2, 0, 1]]).transpose(1, 2, 0)
        return np.asarray(np.minimum(gaps, distance_outside(inverse, CENTRE)[:, 0]))

    def share_shown(self) -> Floats:
        """About how much of the smaller view the other shows."""
        inside = (distance_outside(each.matrix, probes(5)) == 0 for each in (self, self.reversed()))
        return np.asarray(np.maximum(*(each.mean(1) for each in inside)))


def pair_keys(first: Ints, second: Ints) -> Ints:
    """One number for a pair, whichever way round."""
    return np.asarray(np.minimum(first, second) << 32 | np.maximum(first, second))


def probes(count: int) -> Floats:
    """(3, count * count) the centres of a grid of cells, row by row."""
    return lattice((np.arange(count) + 0.5) / count)


def lattice(steps: Floats) -> Floats:
    across, down = np.meshgrid(steps, steps)
    return np.stack([across.ravel(), down.ravel(), np.ones(across.size)])


def mapped(matrix: Floats, points: Floats) -> tuple[Floats, Floats]:
    """x and y, each (n, k), of (3, k) points. What lies beyond the horizon lands far away."""
    x, y, depth = (np.matmul(matrix[:, row], points, dtype=points.dtype) for row in range(3))
    np.maximum(depth, 1e-9 * (abs(x) + abs(y)) + 1e-30, out=depth)
    return x / depth, y / depth


def distance_outside(matrix: Floats, points: Floats) -> Floats:
    x, y = mapped(matrix, points)
    return np.asarray((np.maximum(abs(x - 0.5), abs(y - 0.5)) - 0.5).clip(0))


def chained(graph: Graph, rows: Ints, *, everything: bool = False) -> Graph:
    """From each of these pictures to all that lie near it, by way of matched pairs.

    Most pairs that overlap are never tried, or too weak to match, and are known only in this way.
    `everything` adds whatever else the chains passed through, however far off or inexact.
    """
    steps = graph.both_ways().ordered()
    batches = np.split(np.sort(rows), range(_AT_ONCE, len(rows), _AT_ONCE))
    return Graph.joined([_breadth_first(steps, batch, everything) for batch in batches])


def _breadth_first(steps: Graph, rows: Ints, everything: bool) -> Graph:
    front, found, step_errors = Graph.loops(rows), [], steps.error.sum(1)
    seen, seen_errors, visits = rows << 32 | rows, np.zeros(len(rows)), np.zeros(len(rows))
    gaps = np.zeros(len(rows))
    while len(front):
        way, step = steps.leaving(front.second)
        keys = front.first[way] << 32 | steps.second[step]
        # A step that is turned a little is further off for each side that it lies away.
        errors = np.hypot(front.error.sum(1)[way], step_errors[step] * (1 + gaps[way]))
        at = np.searchsorted(seen, keys).clip(max=len(seen) - 1)
        # A longer way to a picture counts only if it is much more exact.
        best = np.flatnonzero((seen[at] != keys) | (errors < 0.6 * seen_errors[at]))
        best = best[least_of_each(keys[best], errors[best])]
        at = np.searchsorted(seen, keys[best])
        seen, seen_errors = (
            np.insert(seen, at, keys[best]),
            np.insert(seen_errors, at, errors[best]),
        )

        onward = steps[step[best]]
        onward.error[:] *= 1 + gaps[way[best], None]
        front = front[way[best]].then(onward)
        front = front[front.error.sum(1) < _USELESS_ERROR]
        gaps, start = front.gaps(), np.searchsorted(rows, front.first)
        visits += np.bincount(start, minlength=len(rows))
        is_near = gaps < REACH + front.error.sum(1)
        found.append(front if everything else front[is_near & front.is_measured])
        goes_on = is_near | ((visits[start] < _VISITS) & (gaps < _FARTHEST))
        front, gaps = front[goes_on], gaps[goes_on]
    return _without_repeats(Graph.joined(found))


def _without_repeats(graph: Graph) -> Graph:
    """The most exact way between two pictures, and any that contradicts it: either may be wrong."""
    keys, errors = graph.first << 32 | graph.second, graph.error.sum(1)
    best = least_of_each(keys, errors)
    best = best[np.searchsorted(keys[best], keys)]
    x, y = (each[:, 0] for each in mapped(graph.matrix, CENTRE))
    return graph[(best == np.arange(len(best))) | (np.hypot(x - x[best], y - y[best]) > 3 * errors)]
