"""Dealing whole units to the splits, so that the totals come close to the shares asked for.

A split is its position in `SPLITS`. A load is a row of counts: sources, then objects by class.
"""

import numpy as np

from skytile.core.arrays import Floats, Ints
from skytile.recipe import SPLITS, Recipe

EVERY_SPLIT = range(len(SPLITS))
NO_SPLIT, SEVERAL = -1, 3  # the latter for a mosaic whose blocks differ
TOLERANCE = 0.05  # of all sources, by which a split may miss its share
# The shares are of sources, so objects and classes only settle near ties.
_OBJECTS_WEIGHT = 0.05
# Exchanges are sought among this many units, which keeps their cost the same for any dataset.
_POOL = 192
# An empty split outweighs any imbalance. Train is filled first, and test last.
_EMPTY_COSTS = np.array([3e3, 2e3, 1e3])


def shares_of(recipe: Recipe) -> Floats:
    return np.array([recipe.split.get(split, 0.0) for split in SPLITS])


def is_close(totals: Floats, shares: Floats) -> bool:
    got = totals / max(totals.sum(), 1e-9)
    return bool((abs(got - shares) <= TOLERANCE + 1e-9).all()) and not starved_splits(
        totals, shares
    )


def starved_splits(totals: Floats, shares: Floats) -> int:
    """How many have less than half of their share."""
    return int(np.count_nonzero(totals / max(totals.sum(), 1e-9) < shares / 2))


def share_misplaced(totals: Floats, shares: Floats) -> float:
    """Of the sources: how many would have to move to meet the shares."""
    return float(abs(totals / max(totals.sum(), 1e-9) - shares).sum() / 2)


def empty_splits(totals: Floats, shares: Floats) -> int:
    return int(np.count_nonzero((totals == 0) & (shares > 0)))


def deal_groups(groups: Ints, loads: Floats, ranks: Floats, held: Floats, shares: Floats) -> Ints:
    """The split of each row, a group at a time. `held` counts each split's sources so far."""
    if not len(groups):
        return groups
    _, first, unit_of = np.unique(groups, return_index=True, return_inverse=True)
    # Each row's unit, numbered in the order of the seeded shuffle
    place = np.argsort(np.argsort(ranks[first], kind="stable"))[unit_of]
    # Earlier sources are taken to hold the same mix of objects as these.
    held_loads = np.outer(held, loads.sum(0) / loads[:, 0].sum())
    return _deal(_sums(loads, place, len(first)), held_loads, shares)[place]


def _deal(loads: Floats, held: Floats, shares: Floats) -> Ints:
    """Cut the row of units where the shares fall, then improve on that."""
    need = np.maximum(shares * (held[:, 0].sum() + loads[:, 0].sum()) - held[:, 0], 0)
    middles = (np.cumsum(loads[:, 0]) - loads[:, 0] / 2) / loads[:, 0].sum()
    splits: Ints = np.searchsorted(np.cumsum(need) / need.sum(), middles)
    totals = held + _sums(loads, splits, len(SPLITS))
    scale = scale_of(totals.sum(0))
    units, totals = with_objects(loads) * scale, with_objects(totals) * scale
    heaviest = np.argsort(-(units * units).sum(1), kind="stable")[: _POOL // 2]
    some = (np.flatnonzero(splits == split)[: _POOL // 6] for split in EVERY_SPLIT)
    pool = np.unique(np.concatenate([heaviest, *some]))
    splits[pool] = _improve(units[pool], splits[pool], totals, shares)
    return splits


def _sums(loads: Floats, places: Ints, count: int) -> Floats:
    return np.column_stack([np.bincount(places, column, count) for column in loads.T])


def with_objects(loads: Floats) -> Floats:
    """Loads with a last column for the objects of all classes."""
    return np.concatenate([loads, loads[..., 1:].sum(-1, keepdims=True)], axis=-1)


def scale_of(total: Floats) -> Floats:
    """What turns the counts of `with_objects` into weighted shares of the whole."""
    classes = np.full(len(total) - 1, _OBJECTS_WEIGHT / (int(np.count_nonzero(total[1:])) or 1))
    weights: Floats = np.concatenate([[1], classes, [_OBJECTS_WEIGHT]])
    return np.asarray(np.sqrt(weights) / np.maximum(with_objects(total), 1e-9))


def _improve(units: Floats, splits: Ints, totals: Floats, shares: Floats) -> Ints:
    """Make the best exchange or move, until none brings the totals closer.

    The cost is each split's squared excess over its share, weighted. In the square arrays,
    [i, j] is about the split of unit i giving that unit away and taking unit j.
    """
    # A move is an exchange with a unit that holds nothing, of which each split has one.
    count = len(units)
    units = np.vstack([units, np.zeros((len(SPLITS), units.shape[1]))])
    splits = np.concatenate([splits, EVERY_SPLIT])
    products = np.einsum("ik,jk->ij", units, units)
    squared_distance = products.diagonal() + products.diagonal()[:, None] - 2 * products
    gained = units[:, 0] - units[:, :1]
    weights = np.where(shares > 0, 1 / np.maximum(shares, 0.01), 1e9)
    empty_costs = _EMPTY_COSTS * (shares > 0)
    excess = totals - shares[:, None] * totals.sum(0)
    sources, empty_below = totals[:, 0].copy(), float(units[:count, 0].min()) / 2
    # First the sources are put right. Then moves would only trade them for objects.
    for sources_only in (True, False):
        for _ in range(_POOL):
            if sources_only:
                change = gained * (2 * excess[splits, :1] + gained)
            else:
                pull = np.einsum("sk,jk->sj", excess, units)[splits]
                change = 2 * (pull - pull.diagonal()[:, None]) + squared_distance
            change *= weights[splits, None]
            had = sources[splits, None]
            emptied = (had + gained < empty_below).astype(np.float64) - (had < empty_below)
            change += empty_costs[splits, None] * emptied
            change += change.T  # for both splits
            change[splits[:, None] == splits] = 0
            if not sources_only:
                change[count:] = change[:, count:] = 0
            i, j = np.unravel_index(change.argmin(), change.shape)
            if change[i, j] > -1e-12:
                break
            for unit, other in ((i, j), (j, i)):
                excess[splits[unit]] += units[other] - units[unit]
                sources[splits[unit]] += gained[unit, other]
            splits[[i, j]] = splits[[j, i]]
            splits[count:] = EVERY_SPLIT
    return splits[:count]
