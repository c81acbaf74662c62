"""Giving loose nodes their splits, so that no piece of ground shows in two.

Whole sites are dealt if that meets the shares. If not, regions are cut from the largest sites,
where that is worth what it withholds.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skytile.core.arrays import Bools, Floats, Ints
from skytile.core.groups import members
from skytile.splits.ground import Ground
from skytile.splits.links import known_splits
from skytile.splits.rim import Site
from skytile.splits.shares import (
    EVERY_SPLIT,
    NO_SPLIT,
    TOLERANCE,
    deal_groups,
    empty_splits,
    is_close,
    scale_of,
    share_misplaced,
    shares_of,
    starved_splits,
    with_objects,
)

# Of all windows. Only a dataset that would have nothing held out pays the higher price.
_MOST_WITHHELD, _MOST_FOR_FIRST = 1 / 3, 0.5
# Missing a share by one source is as bad as withholding this many.
_MISS_COST, _OBJECTS_MISS_COST = 8, 3
_NEARLY_FULL = 0.9
_USABLE = 0.8  # of its share, below which a split is short at almost any price
_REFUSED = 1e3
_SITES_TRIED = 8
# Estimates are better for large sites, where an exact check also costs more.
_FEWEST_CHECKS, _MOST_CHECKS, _NODES_CHECKED = 2, 12, 600


@dataclass(frozen=True, slots=True, eq=False)
class Draw:
    """The main split, usually train, takes all that it can, and then gives regions up."""

    ground: Ground
    splits: Ints
    loose: Bools
    strays: Bools  # are never held out
    loads: Floats  # zero for all but the loose
    ranks: Floats
    sites: Ints
    held: Floats  # the sources that each split had before

    def copy(self) -> Self:
        return replace(self, ground=self.ground.copy(), splits=self.splits.copy())

    @property
    def shares(self) -> Floats:
        return shares_of(self.ground.recipe)

    @property
    def main(self) -> int:
        return int(self.shares.argmax())

    @property
    def minor(self) -> list[int]:
        return [split for split in EVERY_SPLIT if split != self.main]

    @property
    def waiting(self) -> Ints:
        return np.flatnonzero(self.loose & (self.splits == self.main))

    def totals(self) -> Floats:
        rows = np.flatnonzero(self.loose & (self.splits != NO_SPLIT))
        used = self.loads[rows, 0] * self.ground.kept[rows]
        return self.held + np.bincount(self.splits[rows], used, len(self.held))

    def share_withheld(self) -> float:
        return float(1 - self.totals().sum() / (self.held.sum() + self.loads[:, 0].sum()))

    def give(self, rows: Ints, split: int) -> None:
        self.ground.release(rows)
        self.splits[rows] = split
        self.ground.admit(rows, split)

    def deal(self, chosen: Bools, held: Floats) -> None:
        """Deal whole sites, on which no ground is known."""
        rows = np.flatnonzero(chosen)
        dealt = deal_groups(self.sites[rows], self.loads[rows], self.ranks[rows], held, self.shares)
        self.splits[rows] = self.ground.owner[rows] = dealt
        self.ground.kept[rows] = 1

    def with_region(self, core: Ints, split: int) -> Self:
        """The split takes all that these show, and those around them give that up."""
        draw, links = self.copy(), self.ground.links
        around = np.setdiff1d(links.second[links.leaving(core)[1]], core)
        around = np.intersect1d(around, self.waiting)
        draw.ground.release(around)
        draw.give(core, split)
        draw.give(around, self.main)
        draw.win_over(around, split)
        return draw

    def win_over(self, rows: Ints, split: int) -> None:
        """Those of the main split change sides, if they would keep more windows that way."""
        ground = self.ground
        rows = rows[(ground.kept[rows] < 1) & ~self.strays[rows]]
        near, clear = ground.clear(rows, split)
        kept = np.ones(len(rows))
        kept[np.searchsorted(rows, near)] = ground.windows_in(near, clear)
        self.give(rows[kept > ground.kept[rows]], split)


def assign(start: Draw) -> Draw:
    known = known_splits(start.sites, start.ground.owner)
    # A site of nothing but strays may lie anywhere.
    is_placed = np.bincount(start.sites, ~start.strays)[start.sites] > 0
    free = start.loose & (known == NO_SPLIT) & is_placed
    _follow_known_ground(start, start.loose & ~free, known)
    whole = start.copy()
    whole.deal(free, start.totals())
    if is_close(whole.totals(), whole.shares):
        return whole

    # The main split gets the sites too large for any other, and their shares are cut from those.
    cut, site_loads = start.copy(), np.bincount(start.sites, start.loads[:, 0] * free)[start.sites]
    bulky = free & (site_loads > np.sort(cut.shares)[-2] * whole.totals().sum())
    cut.give(np.flatnonzero(bulky), cut.main)
    # Small sites get their own fair shares: they may hold what the large ones lack.
    cut.deal(free & ~bulky, np.zeros_like(cut.held))
    for split in cut.minor:
        cut = _filled(cut, split)
        if cut.shares[split] and not cut.totals()[split]:
            break  # val comes before test
    return cut if _is_worth_it(cut, whole) else whole


def _follow_known_ground(draw: Draw, chosen: Bools, known: Ints) -> None:
    room = (draw.shares + TOLERANCE) * (draw.held.sum() + draw.loads[:, 0].sum()) - draw.held
    for rows in members(draw.sites, np.flatnonzero(chosen & np.isin(known, draw.minor))):
        split, load = known[rows[0]], draw.loads[rows, 0].sum()
        # A site follows whole, unless a large survey would grow val far past its share.
        if load <= room[split]:
            room[split] -= load
            draw.give(rows, split)
    draw.give(np.flatnonzero(chosen & (draw.splits == NO_SPLIT)), draw.main)
    for split in draw.minor:
        draw.win_over(draw.waiting, split)


def _is_worth_it(cut: Draw, whole: Draw) -> bool:
    """Cutting must feed a starved split, or put right twice the share that it withholds."""
    before, after, shares = whole.totals(), cut.totals(), whole.shares
    for count in (starved_splits, empty_splits):
        if fewer := count(before, shares) - count(after, shares):
            return fewer > 0
    gain = share_misplaced(before, shares) - share_misplaced(after, shares)
    return gain > 2 * (cut.share_withheld() - whole.share_withheld()) + 1e-9


def _filled(draw: Draw, split: int) -> Draw:
    """With regions of the largest sites given to the split, until it has its share."""
    sites = [rows for rows in members(draw.sites, draw.waiting) if len(rows) > 1]
    sites.sort(key=lambda rows: -round(draw.loads[rows, 0].sum(), 6))
    for rows in sites[:_SITES_TRIED]:
        totals = draw.totals()
        if totals[split] >= _NEARLY_FULL * draw.shares[split] * totals.sum():
            break
        draw = min(
            [
                (_price(draw, split, *np.zeros((2, 1, draw.loads.shape[1])))[0], draw),
                *_cuts(draw, rows, split),
            ],
            key=lambda each: each[0],
        )[1]
    return draw


def _cuts(draw: Draw, rows: Ints, split: int) -> Iterator[tuple[float, Draw]]:
    """The most promising cuts from one site, with their exact prices."""
    others = draw.ground.copy()
    others.release(rows)
    free = ~np.isin(rows, others.clear(rows, split)[0]) & ~draw.strays[rows]
    if not free.any():
        return
    site, before = Site.of(draw.ground, rows), draw.loads[rows] * draw.ground.kept[rows, None]
    regions = []
    for order in site.orders(free, draw.ranks[rows]):
        gained, lost = site.outcomes(order, before)
        prices = _price(draw, split, gained, lost)
        regions.append((prices.min().round(6), prices.argmin(), order, gained, lost))
    regions.sort(key=lambda region: region[0])

    checked: set[frozenset[int]] = set()
    most = np.clip(_NODES_CHECKED // len(rows), _FEWEST_CHECKS, _MOST_CHECKS)
    for _, last, order, gained, lost in regions:
        # What the first check shows of the estimates' bias sizes the second.
        for _ in range(2):
            core = rows[order[: last + 1]]
            if len(checked) >= most or frozenset(core.tolist()) in checked:
                break
            checked.add(frozenset(core.tolist()))
            trial = draw.with_region(core, split)
            after = draw.loads[rows] * trial.ground.kept[rows, None]
            won = after[trial.splits[rows] == split].sum(0)
            gone = before.sum(0) - after.sum(0) + won
            yield _price(draw, split, won[None], gone[None])[0].round(6), trial
            bias = (won[0] / max(gained[last, 0], 1e-9), gone[0] / max(lost[last, 0], 1e-9))
            last = _price(draw, split, gained * bias[0], lost * bias[1]).argmin()


def _price(draw: Draw, split: int, gained: Floats, lost: Floats) -> Floats:
    """Of outcomes in which the split gains some loads, and the main split loses some."""
    totals, share, mix = (
        draw.totals(),
        draw.shares[split],
        draw.loads.sum(0) / draw.loads[:, 0].sum(),
    )
    everything = draw.held.sum() + draw.loads[:, 0].sum()
    in_use = np.maximum(totals.sum() - lost[:, 0] + gained[:, 0], 1e-9)
    got, withheld = (totals[split] + gained[:, 0]) / in_use, 1 - in_use / everything
    price = _MISS_COST * (abs(got - share) + 4 * (_USABLE * share - got).clip(0)) + withheld

    scale = scale_of(mix * everything)
    uneven = with_objects(gained - gained[:, :1] * mix) * scale
    price += _OBJECTS_MISS_COST * np.linalg.norm(
        np.minimum(uneven, 3 * uneven), axis=1
    )  # too few is worse
    price += with_objects(lost - gained)[:, -1] * scale[-1]

    is_first = (totals <= draw.shares * totals.sum() / 4)[draw.minor].all()
    price += _MISS_COST * (withheld - _NEARLY_FULL * _MOST_WITHHELD).clip(0)
    too_dear = withheld > (_MOST_FOR_FIRST if is_first else _MOST_WITHHELD) + 1e-9
    too_little = (gained[:, 0] <= 0) | ((got < share / 4) & (not is_first))
    refused = too_dear | too_little | (lost[:, 0] > totals[draw.main] - 1e-9)
    return np.asarray(price + _REFUSED * (refused & (lost[:, 0] > 0)))
