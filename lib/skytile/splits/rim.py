"""Where to take a split's ground from a site: regions that grow inward from the graph's rim.

These are estimates, for every size of a region at once. The caller checks the best exactly.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from skytile.core.arrays import Bools, Floats, Ints
from skytile.core.groups import members
from skytile.overlap.graph import CENTRE, mapped
from skytile.splits.ground import Ground, boxes_of, in_picture

_PROBES = 12  # along each side
# Small sites gain most from trying many starts, and cost least.
_FEWEST_STARTS, _MOST_STARTS, _NODES_IN_ALL = 6, 24, 2400


@dataclass(frozen=True, slots=True, eq=False)
class Site:
    rows: Ints
    first: Ints  # of each link, as a position in `rows`
    second: Ints
    shown: Bools  # (links, probes) where the first shows the second
    lengths: Floats  # between their centres, in sides
    window: Ints  # each node's window, in probes
    is_blind: Bools  # most of its links do not say where, so it is never known to lie inside

    @classmethod
    def of(cls, ground: Ground, rows: Ints) -> Self:
        links = ground.links[ground.links.leaving(rows)[1]]
        links = links[np.isin(links.second, rows)]
        shown = np.zeros((len(links), _PROBES**2), bool)
        for at, boxes in boxes_of(links, ground.sizes, _PROBES, 1):
            shown[at] = in_picture(boxes)
        meet = np.flatnonzero(shown.any(1))
        links, shown = links[meet], shown[meet]
        x, y = (each[:, 0] - 0.5 for each in mapped(links.matrix, CENTRE))
        shape = ground.sizes[links.second] / ground.sizes[links.second].max(1, keepdims=True)
        lengths = np.hypot(x * shape[:, 0], y * shape[:, 1]).clip(1e-3, 2)
        lengths[anywhere := links.error.min(1) >= 1] = 0.7
        share = np.minimum(ground.recipe.tile / ground.sizes[rows], 1).mean(1)
        window = np.where(ground.is_whole[rows], _PROBES, np.rint(share * _PROBES).clip(1))
        first, second = (np.searchsorted(rows, each) for each in (links.first, links.second))
        is_blind = np.bincount(first, anywhere - 0.5, len(rows)) > 0
        return cls(rows, first, second, shown, lengths, window.astype(np.int64), is_blind)

    def orders(self, free: Bools, ranks: Floats) -> Iterator[Ints]:
        """Ways to grow through the `free` nodes: in rings around a start, and in bands across."""
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import dijkstra

        count = len(self.rows)
        graph = csr_array((self.lengths, (self.first, self.second)), (count, count))

        def distances(start: np.intp) -> Floats:
            return np.asarray(np.minimum(dijkstra(graph, indices=start), count).round(6))

        nearest, taken = distances(ranks.argmin()), np.full(count, np.inf)
        starts = np.clip(_NODES_IN_ALL // count, _FEWEST_STARTS, _MOST_STARTS)
        for _ in range(min(starts, np.count_nonzero(free))):
            here = distances(np.where(free, nearest, -1).argmax())
            nearest = taken = np.minimum(taken, here)
            for key in (here, here - distances(here.argmax())):
                order = np.argsort(key, kind="stable")
                yield order[free[order]]

    def outcomes(self, order: Ints, loads: Floats) -> tuple[Floats, Floats]:
        """For each length of the order, the loads that the region holds, and that the rest lose."""
        count, never = len(self.rows), len(order)
        place = np.full(count, never, np.int32)
        place[order] = np.arange(never)
        # When the region first shows each probe
        reached = np.repeat(place[:, None], _PROBES**2, 1)
        by_time = np.argsort(place[self.second], kind="stable")
        by_time = by_time[place[self.second[by_time]] < place[self.first[by_time]]]
        by_time = by_time[np.argsort(self.first[by_time], kind="stable")]
        rows, starts = np.unique(self.first[by_time], return_index=True)
        if len(rows):
            times = np.where(self.shown[by_time], place[self.second[by_time], None], never)
            reached[rows] = np.minimum(reached[rows], np.minimum.reduceat(times, starts))

        held, lost = np.zeros((2, never + 1, loads.shape[1]))
        for at in members(self.window, np.arange(count)):
            touched = inside = np.asarray(reached[at].reshape(-1, _PROBES, _PROBES), np.int32)
            for axis in (1, 2):
                touched = sliding_window_view(touched, self.window[at[0]], axis).min(-1)
                inside = sliding_window_view(inside, self.window[at[0]], axis).max(-1)
            touched, inside = touched.reshape(len(at), -1), inside.reshape(len(at), -1)
            inside = np.where(self.is_blind[at, None], place[at, None], inside)
            # A node changes sides once it has more windows inside the region than clear of it.
            both = np.sort(np.hstack([touched, inside]), 1)
            turns = both[:, touched.shape[1], None]
            for total, times in (
                (held, np.maximum(inside, turns)),
                (lost, np.minimum(touched, turns)),
            ):
                for column, values in enumerate(loads[at].T / times.shape[1]):
                    total[:, column] += np.bincount(
                        times.ravel(), values.repeat(times.shape[1]), never + 1
                    )
        return held.cumsum(0)[:-1], lost.cumsum(0)[:-1]
