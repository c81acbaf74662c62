"""Choosing a flight's background tiles."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from skytile.core import hashing
from skytile.core.arrays import Ints


def choose_background(
    candidates: Sequence[Ints], ranks: Sequence[int], budget: int
) -> Iterator[tuple[int, int]]:
    """Take each source's empty windows and its hash; yield (source, window) positions.

    Sources take turns in the order of their hashes, and no window overlaps a chosen one while some
    source can still avoid that. The order does not depend on the budget, and shards are filled in
    the same order, so a small change to the budget touches few of them.
    """
    takers = sorted((rank, i) for i, rank in enumerate(ranks) if len(candidates[i]))[:budget]
    turns = (_turns(candidates[source], rank, source) for rank, source in takers)
    return ((source, window) for *_, source, window in islice(heapq.merge(*turns), budget))


def _turns(windows: Ints, rank: int, source: int) -> Iterator[tuple[int, int, int, int, int]]:
    for turn, (overlap, window) in enumerate(_least_overlapping(windows, rank)):
        yield overlap, turn, rank, source, window


def _least_overlapping(windows: Ints, rank: int) -> Iterator[tuple[int, int]]:
    """Each window, and how many of its pixels those before it have shown."""
    # Sweeping from a corner packs far more windows side by side than picking at random does.
    x_step, y_step = (1 if rank >> bit & 1 else -1 for bit in (0, 1))
    order = np.lexsort((windows[:, 0] * x_step, windows[:, 1] * y_step))
    start, stop = windows[order, :2].T, (windows[order, :2] + windows[order, 2:]).T
    overlap = np.zeros(len(order), np.int64)

    def take(i: int) -> int:
        width, height = np.minimum(stop, stop[:, i, None]) - np.maximum(start, start[:, i, None])
        overlap[:] += np.maximum(width, 0) * np.maximum(height, 0)
        overlap[i] = 1 << 60
        return int(order[i])

    apart = []
    while overlap[i := int(overlap.argmin())] == 0:
        apart.append(take(i))
    yield from ((0, window) for window in sorted(apart, key=lambda i: hashing.rank(rank, str(i))))
    for _ in range(len(order) - len(apart)):
        i = int(overlap.argmin())
        yield int(overlap[i]), take(i)
