"""One picture stands for its near copies, or a hover would cost the square of its frames."""

from collections import defaultdict

import numpy as np

from skytile.core.arrays import Floats, Ints
from skytile.overlap.graph import CORNERS, Graph, mapped

MOST_SHIFT = 0.04  # of any corner, as a share of the side


def shift_of(matrix: Floats) -> Floats:
    x, y = mapped(matrix, CORNERS)
    return np.asarray(np.maximum(abs(x - CORNERS[0]), abs(y - CORNERS[1])).max(1))


def keyframes_of(graph: Graph, count: int) -> Graph:
    """A row for each picture, which leads to its keyframe. Earlier rows are preferred as such."""
    near = graph[shift_of(graph.matrix) < MOST_SHIFT].both_ways()
    inward: dict[int, list[int]] = defaultdict(list)
    for edge, row in enumerate(near.second.tolist()):
        inward[row].append(edge)
    ways = Graph.loops(np.arange(count))
    keyframe, taken = np.arange(count), np.zeros(count, bool)
    for start in sorted(inward):
        queue = [] if taken[start] else [start]
        taken[start] = True
        for row in queue:
            edges = np.array(inward[row])
            if (edges := edges[~taken[near.first[edges]]]).size:
                onward = near[edges].then(ways[near.second[edges]])
                onward = onward[shift_of(onward.matrix) < MOST_SHIFT]
                keyframe[onward.first], taken[onward.first] = start, True
                ways.matrix[onward.first], ways.error[onward.first] = onward.matrix, onward.error
                queue += onward.first.tolist()
    return Graph(ways.first, keyframe, ways.matrix, ways.error)


def regrouped(keyframes: Graph, groups: Ints) -> Graph:
    """The same, leading to each group's own row. A group lies within one keyframe's pictures."""
    ways = keyframes.then(keyframes[groups].reversed())
    ways.error[ways.first == ways.second] = 0
    return ways


def contracted(graph: Graph, keyframes: Graph) -> Graph:
    """The pairs among keyframes that the pairs of all pictures give."""
    return keyframes[graph.first].reversed().then(graph).then(keyframes[graph.second]).best()
