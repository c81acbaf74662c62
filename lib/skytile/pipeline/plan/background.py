"""Choosing a flight's background tiles."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice

import numpy as np

from skytile.core import hashing
from skytile.core.arrays import Ints

_TAKEN = 1 << 60  # more than any overlap
_BLOCK = 256  # windows that share one entry of a heap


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
    turns = ((overlap, int(order[i])) for overlap, i in _greedily(windows[order]))
    apart, first_overlapping = [], []
    for turn in turns:
        if turn[0]:
            first_overlapping = [turn]
            break
        apart.append(turn)
    yield from sorted(apart, key=lambda turn: hashing.rank(rank, str(turn[1])))
    yield from chain(first_overlapping, turns)


def _greedily(windows: Ints) -> Iterator[tuple[int, int]]:
    """Always the first of the windows that overlap least with those before."""
    start, stop = windows[:, :2].T.copy(), (windows[:, :2] + windows[:, 2:]).T.copy()
    neighbours = _neighbours(windows)
    overlap = np.zeros(len(windows), np.int64)
    # Overlaps only grow, so the heap holds a lower bound for each block, put right when on top.
    heap = [(0, first) for first in range(0, len(windows), _BLOCK)]
    while heap[0][0] < _TAKEN:
        bound, first = heap[0]
        i = first + int(overlap[first : first + _BLOCK].argmin())
        least = int(overlap[i])
        if least > bound:
            heapq.heapreplace(heap, (least, first))
            continue
        yield least, i
        near = neighbours(i)
        sides = np.minimum(stop[:, near], stop[:, i, None])
        sides -= np.maximum(start[:, near], start[:, i, None])
        width, height = np.maximum(sides, 0)
        overlap[near] += width * height
        overlap[i] = _TAKEN


def _neighbours(windows: Ints) -> Callable[[int], Ints | slice]:
    """Finds all that may overlap a window: those in the 3x3 cells of a grid around its own."""
    if len(windows) <= _BLOCK:  # as for a frame, where the grid would cost more than it saves
        return lambda i: slice(None)
    column, row = (windows[:, :2] // windows[:, 2:].max(axis=0)).T
    across = int(column.max()) + 3
    cell = row * across + column
    by_cell = np.argsort(cell)
    # Where the three cells of each of the three rows start and stop
    steps = np.add.outer([-across, 0, across], [-1, 2]).ravel()
    cells = cell[by_cell]

    def near(i: int) -> Ints:
        a, b, c, d, e, f = cells.searchsorted(cell[i] + steps).tolist()
        return np.concatenate([by_cell[a:b], by_cell[c:d], by_cell[e:f]])

    return near
