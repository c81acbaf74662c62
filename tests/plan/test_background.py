"""The choice of background names shards, so a quicker way must choose the very same windows."""

from unittest.mock import patch

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from skytile.core import hashing
from skytile.pipeline.plan import background
from skytile.pipeline.plan.background import choose_background


def by_comparing_all(windows, rank):
    """The definition, which takes time by the square of the windows."""
    x_step, y_step = (1 if rank >> bit & 1 else -1 for bit in (0, 1))
    order = np.lexsort((windows[:, 0] * x_step, windows[:, 1] * y_step))
    start, stop = windows[order, :2].T, (windows[order, :2] + windows[order, 2:]).T
    overlap = np.zeros(len(order), np.int64)

    def take(i):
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


def grid(columns, rows, stride, tile):
    origins = np.mgrid[:columns, :rows].reshape(2, -1).T * stride
    return np.hstack([origins, np.broadcast_to(tile, origins.shape)])


def pairs(most):
    return st.tuples(st.integers(1, most), st.integers(1, most))


@st.composite
def candidates(draw):
    """A grid with holes, whose windows may be shifted and cut short as those at an edge are."""
    windows = grid(*draw(pairs(24)), draw(pairs(40)), draw(pairs(64)))
    random = np.random.default_rng(draw(st.integers(0, 1 << 32)))
    if draw(st.booleans()):
        windows[:, :2] += random.integers(0, 16, (len(windows), 2))
        windows[:, 2:] = random.integers(1, windows[:, 2:] + 1)
    return windows[random.random(len(windows)) < draw(st.sampled_from([0.3, 0.9, 1]))]


@settings(deadline=None, max_examples=200)
@given(
    st.lists(st.tuples(candidates(), st.integers(0, (1 << 64) - 1)), min_size=1, max_size=3),
    st.integers(0, 50) | st.just(10_000),
    st.sampled_from([1, 7, background._BLOCK]),
)
def test_the_windows_are_those_of_the_definition(sources, budget, block):
    windows, ranks = zip(*sources, strict=True)
    with patch.object(background, "_least_overlapping", by_comparing_all):
        expected = list(choose_background(windows, ranks, budget))
    with patch.object(background, "_BLOCK", block):
        assert list(choose_background(windows, ranks, budget)) == expected
    assert len(expected) == min(budget, sum(map(len, windows)))


def test_a_window_of_a_mosaic_is_compared_only_with_those_around_it():
    near = background._neighbours(grid(400, 400, (208, 208), (256, 256)))
    assert max(len(near(i)) for i in range(0, 160_000, 97)) == 16
