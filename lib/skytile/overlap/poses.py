"""Checking stated footprints against the graph, and the pairs that footprints give."""

import numpy as np

from skytile.core.arrays import Bools, Floats, Ints
from skytile.core.groups import members
from skytile.overlap.footprints import DISC, GUESS, PLACED, RASTER, SQUARE, Outlines
from skytile.overlap.graph import CENTRE, Graph, mapped, pair_keys

_CONFIRMED = 0.15  # of a side, by which the pixels may put a neighbour elsewhere
_LEAST_BASELINE = 0.15  # of a side; a smaller shift says more of the receiver than of the camera
_SITE_M = 3000
_MOST_SCATTER = 0.2  # of a side


def checked(stated: Outlines, graph: Graph, sizes: Ints, flights: Ints) -> tuple[Outlines, Bools]:
    """The best outline of each source, and whether that is the stated one and can be trusted.

    Where a pose is missing or wrong, the shifts of its neighbours give scale and heading.
    """
    count, shape = len(sizes), sizes / sizes.max(1, keepdims=True)
    graph = graph[stated.placed[graph.first] & stated.placed[graph.second]].both_ways()
    x, y = (each[:, 0] for each in mapped(graph.matrix, CENTRE))
    moved = (x - 0.5) * shape[graph.second, 0] + 1j * (0.5 - y) * shape[graph.second, 1]
    telling = (abs(moved) > _LEAST_BASELINE) & (abs(moved) < 2)
    row, other, moved = graph.second[telling], graph.first[telling], moved[telling]

    def total(values: Floats | Bools) -> Floats:
        return np.bincount(row, values, count).astype(np.float64)

    said_x, said_y = (each[:, 0] for each in mapped(stated.between(other, row), CENTRE))
    agrees = np.hypot(said_x - x[telling], said_y - y[telling]) < _CONFIRMED
    neighbours = np.bincount(row, minlength=count)
    exact = (stated.kind == PLACED) & (2 * total(agrees) >= neighbours) | (stated.kind == RASTER)

    # The least-squares factor from the picture to the map: its length is the ground's width.
    flown = stated.centre[other] - stated.centre[row]
    product = moved.conj() * flown
    factor = (total(product.real) + 1j * total(product.imag)) / total(abs(moved) ** 2).clip(1e-9)
    scatter = np.sqrt(total(abs(flown - factor[row] * moved) ** 2) / neighbours.clip(1))
    fits = (neighbours > 1) & (scatter < _MOST_SCATTER * abs(factor))

    radius, half_diagonal = stated.radius, np.hypot(*shape.T) / 2
    for rows in members(flights, np.flatnonzero(stated.kind > RASTER)):
        matched, unmatched = rows[neighbours[rows] > 0], rows[neighbours[rows] == 0]
        if len(matched):
            exact[unmatched] &= 2 * exact[matched].sum() >= len(matched)
        if fits[rows].any():
            measured = np.median(abs(factor[rows[fits[rows]]])) * half_diagonal[rows]
            radius[rows] = np.maximum(measured, radius[rows] * (stated.kind[rows] != GUESS))

    picture = SQUARE.real * shape[:, :1] + 1j * SQUARE.imag * shape[:, 1:]
    around = np.where(fits[:, None], factor[:, None] * picture, radius[:, None] * SQUARE * 2**0.5)
    corners = np.where(exact[:, None], stated.corners, stated.centre[:, None] + around)
    kind = np.select([exact | ~stated.placed, fits], [stated.kind, PLACED], DISC)
    return Outlines(kind, corners, stated.margin + scatter * (fits & ~exact)), exact


def meeting(outlines: Outlines, rows: Ints, others: Ints) -> tuple[Ints, Ints]:
    """Pairs of one of `rows` and one of `others` whose outlines come within their margins."""
    rows, others = rows[outlines.placed[rows]], others[outlines.placed[others]]
    if not (len(rows) and len(others)):
        return rows[:0], others[:0]
    import shapely

    centre, corners, is_disc = outlines.centre, outlines.corners, outlines.kind > PLACED
    reach = outlines.margin + outlines.radius
    points = shapely.points(centre.real, centre.imag)

    def boxes(chosen: Ints) -> object:
        low, high = (centre[chosen] + side * reach[chosen] * (1 + 1j) for side in (-1, 1))
        return shapely.box(low.real, low.imag, high.real, high.imag)

    ours, theirs = shapely.STRtree(boxes(others)).query(boxes(rows))
    keys = np.unique(pair_keys(rows[ours], others[theirs]))
    first, second = keys >> 32, keys & 0xFFFFFFFF
    close = (abs(centre[first] - centre[second]) < reach[first] + reach[second]) & (first != second)
    first, second = first[close], second[close]
    polygons = ~is_disc & outlines.placed
    points[polygons] = shapely.polygons(corners[polygons].view(np.float64).reshape(-1, 4, 2))
    reach = np.where(is_disc, reach, outlines.margin)
    close = shapely.dwithin(points[first], points[second], reach[first] + reach[second])
    return first[close], second[close]


def pairs_between(outlines: Outlines, first: Ints, second: Ints) -> Graph:
    known = (outlines.kind[first] <= PLACED) & (outlines.kind[second] <= PLACED)
    sides = abs(outlines.corners - np.roll(outlines.corners, 1, 1))
    # The far edge of an oblique view is longer than any that the margin should be a share of.
    shares = outlines.margin / np.minimum(sides[:, :2], sides[:, 2:]).max(1)
    a, b = first[known], second[known]
    placed = Graph(a, b, outlines.between(a, b), np.column_stack([shares[a], shares[b]]))
    return Graph.joined([placed, Graph.anywhere(first[~known], second[~known])])


def within_reach(outlines: Outlines, chosen: Bools) -> Bools:
    """Those that could overlap a chosen one, even if a fix is stale or a view is oblique."""
    placed, centre = outlines.placed, outlines.centre
    if (chosen & ~placed).any():
        return np.ones(len(chosen), bool)
    side = _SITE_M + 2 * outlines.radius[placed].max()
    squares = np.floor(centre.real / side) + 1j * np.floor(centre.imag / side)
    around = np.unique(squares[chosen])[:, None] + np.add.outer([-1, 0, 1], [-1j, 0, 1j]).ravel()
    return np.asarray(~placed | np.isin(squares, around))
