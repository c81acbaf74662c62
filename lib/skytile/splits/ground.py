"""Which split holds which cells of each node, and which cells keep clear of the other splits."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from skytile.core.arrays import Bools, Floats, Ints
from skytile.core.groups import members
from skytile.geometry.grid import cells_under
from skytile.geometry.windows import grid
from skytile.overlap.graph import Graph, probes
from skytile.recipe import Recipe
from skytile.splits.shares import NO_SPLIT

CELLS = 32  # along each side of a source that is withheld in part
_POINTS_AT_ONCE = 1 << 16  # few enough to stay in the cache

Boxes = tuple[NDArray[np.float32], ...]  # left, top, right and bottom


def boxes_of(links: Graph, sizes: Ints, side: int, room: float) -> Iterator[tuple[Ints, Boxes]]:
    """Some of the links, and (n, side * side) where the first's cells lie in the second.

    With a `room` of 1 the boxes hold whole cells and the links' errors, and with 0 only centres.
    """
    points, count = probes(side).astype(np.float32), _POINTS_AT_ONCE // side**2
    ours, theirs = (
        (room * error[:, None] * each.max(1, keepdims=True) / each).astype(np.float32)
        for error, each in zip(
            links.error.T, (sizes[links.first], sizes[links.second]), strict=True
        )
    )
    ours += room / 2 / side
    for start in range(0, len(links), count):
        at = np.arange(start, min(start + count, len(links)))
        matrix = links.matrix[at].astype(np.float32)
        depth, half = matrix[:, 2] @ points, ours[at].T[..., None]
        # A cell that reaches behind the second camera is far outside its picture.
        depth[depth <= abs(matrix[:, 2, :2]).sum(1, keepdims=True) / side] = np.nan
        ends = []
        for axis in (0, 1):
            centre = matrix[:, axis] @ points / depth
            slopes = (
                abs(matrix[:, axis, by, None] - centre * matrix[:, 2, by, None]) for by in (0, 1)
            )
            reach = (next(slopes) * half[0] + next(slopes) * half[1]) / depth + theirs[
                at, axis, None
            ]
            ends.append((centre - reach, centre + reach))
        yield at, (ends[0][0], ends[1][0], ends[0][1], ends[1][1])


def in_picture(boxes: Boxes) -> Bools:
    left, top, right, bottom = boxes
    return np.asarray((right > 0) & (bottom > 0) & (left < 1) & (top < 1))


def _sums(cells: Bools) -> NDArray[np.int16]:
    """Summed-area tables."""
    return np.pad(cells, ((0, 0), (1, 0), (1, 0))).cumsum(1, np.int16).cumsum(2, np.int16)


@dataclass(frozen=True, slots=True, eq=False)
class Ground:
    links: Graph  # both ways, and ordered
    sizes: Ints  # at the largest scale that is tiled
    is_whole: Bools  # it is one window, whatever its size
    recipe: Recipe
    owner: Ints  # NO_SPLIT for a node that holds no ground
    kept: Floats  # the share of its windows that it may use
    cells: dict[int, Bools] = field(default_factory=dict)  # of those that hold only a part

    def copy(self) -> Self:
        return replace(self, owner=self.owner.copy(), kept=self.kept.copy(), cells=dict(self.cells))

    def claim(self, rows: Ints, split: int, near: Ints, clear: Bools) -> None:
        """The `near` ones get only their `clear` cells, and nothing if those hold no window."""
        self.owner[rows], self.kept[rows] = split, 1
        self.kept[near] = self.windows_in(near, clear)
        self.owner[near[self.kept[near] == 0]] = NO_SPLIT
        self.cells.update(zip(near.tolist(), clear, strict=True))

    def admit(self, rows: Ints, split: int) -> None:
        self.claim(rows, split, *self.clear(rows, split))

    def release(self, rows: Ints) -> None:
        self.owner[rows], self.kept[rows] = NO_SPLIT, 0
        for row in rows.tolist():
            self.cells.pop(row, None)

    def clear(self, rows: Ints, split: int) -> tuple[Ints, Bools]:
        """Those that come near another split's ground, and (k, CELLS, CELLS) which cells do not."""
        near, shown = self.showing(self.rivals(rows, split), room=1)
        return near, ~shown

    def rivals(self, rows: Ints, split: int) -> Graph:
        """The links from these nodes to those that another split holds."""
        _, links = self.links.leaving(rows)
        theirs = self.owner[self.links.second[links]]
        return self.links[links[(theirs != NO_SPLIT) & (theirs != split)]]

    def showing(self, links: Graph, room: float) -> tuple[Ints, Bools]:
        """The first nodes that show ground which the second ones hold, and in which cells."""
        (rows, first), (others, second) = (
            np.unique(each, return_inverse=True) for each in (links.first, links.second)
        )
        sums, shown = _sums(self.cells_of(others)).ravel(), np.zeros((len(rows), CELLS**2), bool)
        for at, boxes in boxes_of(links, self.sizes, CELLS, room):
            link, cell = np.nonzero(inside := in_picture(boxes))
            left, top, right, bottom = (
                (each[inside] * CELLS + end).clip(0, CELLS).astype(np.int64)
                for each, end in zip(boxes, (0, 0, 1, 1), strict=True)
            )
            top, bottom = (
                (second[at][link] * (CELLS + 1) + y) * (CELLS + 1) for y in (top, bottom)
            )
            held = sums[bottom + right] - sums[top + right] > sums[bottom + left] - sums[top + left]
            shown[first[at][link[held]], cell[held]] = True
        return rows[shown.any(1)], shown[shown.any(1)].reshape(-1, CELLS, CELLS)

    def cells_of(self, rows: Ints) -> Bools:
        whole = np.ones((CELLS, CELLS), bool)
        cells = [self.cells.get(row, whole) for row in rows.tolist()]
        return np.array(cells, bool).reshape(-1, CELLS, CELLS)

    def windows_in(self, rows: Ints, cells: Bools) -> Floats:
        """The share of each one's windows that lie within its cells."""
        shares, sums = np.asarray(cells.all((1, 2)), np.float64), _sums(~cells)
        kinds = self.sizes[rows, 0] << 32 | self.sizes[rows, 1]
        for at in members(kinds, np.flatnonzero(~self.is_whole[rows])):
            width, height = self.sizes[rows[at[0]]].tolist()
            windows = grid((width, height), self.recipe)
            left, top, right, bottom = cells_under(windows, (width, height), (CELLS, CELLS))
            ours = sums[at]
            lost = ours[:, bottom, right] - ours[:, top, right] - ours[:, bottom, left]
            shares[at] = (lost + ours[:, top, left] == 0).mean(1)
        return shares
