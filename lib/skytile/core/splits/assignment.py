"""Giving sources their splits, so that no piece of ground shows in two.

Whole sites are dealt if that meets the shares. If not, pieces are cut from the largest sites,
where that is worth what it withholds.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from skytile.core.arrays import Bools, Floats, Ints
from skytile.core.grid import Grid
from skytile.core.groups import members
from skytile.core.recipe import Recipe
from skytile.core.splits.cuts import Cut, Site, best_cuts
from skytile.core.splits.draft import Draft, Entries
from skytile.core.splits.following import follow_known_ground
from skytile.core.splits.footprints import DISC
from skytile.core.splits.ground import cells_of, either_way
from skytile.core.splits.returning import readmit
from skytile.core.splits.shares import (
    EVERY_SPLIT,
    NO_SPLIT,
    empty_splits,
    is_close,
    is_starved,
    scale_of,
    share_misplaced,
    with_objects,
)

_PREFERRED_WITHHELD, _MOST_WITHHELD = 0.49, 0.5  # of a site's tiles
_NEARLY_FULL = 0.9
_LEAST_RELIEF = 0.025  # of all sources, that a cut for a starved split must put right
_SITES_TRIED = 8
# Estimates are better for large sites, where an exact check also costs more.
_CUTS_TRIED, _ROWS_TRIED = 12, 1500


@dataclass(frozen=True, slots=True, eq=False)
class Assignment:
    splits: Ints
    zones: dict[int, Grid]
    withheld: Bools  # whole
    on_border: Bools  # what became of these hangs on how exact their footprints are
    disputed: Bools  # in a site that has a border, or that should have had one
    totals: Floats  # the sources in use, by split


def assign(entries: Entries, returning: Ints, held: Floats, recipe: Recipe) -> Assignment:
    """`returning` are the rows that were put back. `held` counts each split's sources so far."""
    known = Draft.of(entries, held, recipe)
    if len(returning):
        readmit(known, returning)
    follow_known_ground(known)
    best = known.copy()
    best.deal(known.splits == NO_SPLIT, known.totals())
    best.finish()
    totals, shares = best.totals(), best.shares
    if not is_close(totals, shares):
        trial = known.copy()
        if _deal_and_cut(trial, totals.sum()) and _is_worth_it(trial, best):
            best = trial
        best.tried = trial.tried
    return Assignment(
        splits=best.splits,
        zones=best.ground.zones,
        withheld=best.withheld,
        on_border=best.on_border,
        disputed=np.isin(best.sites, best.sites[best.on_border | best.tried]),
        totals=best.totals(),
    )


def _is_worth_it(cut: Draft, whole: Draft) -> bool:
    """Cutting must fill an empty split, or put right a larger share than it withholds."""
    before, after, shares = whole.totals(), cut.totals(), whole.shares
    if filled := empty_splits(before, shares) - empty_splits(after, shares):
        return filled > 0
    loose, drawn = np.flatnonzero(whole.loose), whole.weights.sum()
    cost = cut.share_withheld(loose) - whole.share_withheld(loose)
    cost *= drawn / (drawn + whole.held.sum())
    # A split of a few stray sources is hardly better than an empty one.
    if is_starved(before, shares):
        cost = min(cost, _LEAST_RELIEF)
    return bool(share_misplaced(before, shares) - share_misplaced(after, shares) > cost)


def _deal_and_cut(draft: Draft, all_sources: float) -> bool:
    """Give the main split the sites too large for any other, and cut the others' shares from them.

    False if nothing was cut.
    """
    free = draft.splits == NO_SPLIT
    site_loads = np.bincount(draft.sites, draft.weights * free)[draft.sites]
    second_share = np.sort(draft.shares)[-2]
    bulky = free & (site_loads > second_share * all_sources)
    draft.splits[bulky] = draft.main
    # Small sites get their own fair shares: they may hold what the large ones lack.
    draft.deal(free & ~bulky, np.zeros_like(draft.held))
    any_cut = False
    for split in draft.minor:
        any_cut |= _fill(draft, split)
        if draft.shares[split] and not draft.totals()[split]:
            break  # val comes before test
    draft.finish()
    return any_cut


def _fill(draft: Draft, split: int) -> bool:
    """Cut pieces from the largest sites until the split has its share. False if none was cut."""
    waiting = np.flatnonzero(draft.waiting & draft.atlas.placed)
    sites = members(draft.sites, waiting)
    sites.sort(key=lambda rows: -round(draft.weights[rows].sum(), 6))
    any_cut = False
    for rows in sites[:_SITES_TRIED]:
        totals = draft.totals()
        if totals[split] >= _NEARLY_FULL * draft.shares[split] * totals.sum():
            break
        draft.tried[rows] = True
        # Giving up exactly half is the last resort, for a dataset with nothing held out.
        limits = [_PREFERRED_WITHHELD]
        if np.count_nonzero(totals) == 1:
            limits.append(_MOST_WITHHELD)
        any_cut |= any(
            _try_cut(draft, rows, cut, split, limit)
            for limit in limits
            for cut in _cuts(draft, rows, split)
        )
    return any_cut


def _cuts(draft: Draft, rows: Ints, split: int) -> Iterator[Cut]:
    """The cuts across a site that are worth an exact check."""
    entries, totals = draft.entries, draft.totals()
    # A cut takes nothing that is tied to others, or that shows another split's ground.
    free = np.bincount(entries.ties)[entries.ties[rows]] == 1
    for other in set(EVERY_SPLIT) - {split}:
        free &= ~draft.ground.touching(rows, other)
    mean = entries.loads.sum(0) / draft.weights.sum()
    scale = scale_of(mean * totals.sum())
    need = with_objects(mean * (draft.shares[split] * totals.sum() - totals[split])) * scale
    tile = np.minimum(np.divide(draft.recipe.tile, draft.sizes[rows]).max(1), 1)
    loads, turn = with_objects(entries.loads[rows]) * scale, entries.ranks[rows[0]]
    # What is withheld lessens the need, and a cut that is yet to come will withhold more.
    later = sum(draft.shares[other] for other in draft.minor if other > split)
    relief = draft.shares[split] + later / 2
    # Where tiles are large, a line through a frame can spoil more of them than one beside it.
    whole = np.ones(len(rows))
    count = np.clip(_ROWS_TRIED // len(rows), 2, _CUTS_TRIED)
    for parts in (tile, whole) if (tile < 1).any() else (whole,):
        yield from best_cuts(draft.atlas, Site(rows, free, parts, loads), need, relief, turn)[
            :count
        ]


def _try_cut(draft: Draft, rows: Ints, cut: Cut, split: int, limit: float) -> bool:
    """Make the cut, unless it leaves a side with no tiles or withholds too many."""
    atlas, trial = draft.atlas, draft.copy()
    crossing = cut.rows[atlas.extent(cut.rows, cut.direction)[0] < cut.line]
    crossing = crossing[atlas.kind[crossing] < DISC]
    beyond = (cells_of(atlas, crossing)[0] / cut.direction).real >= cut.line
    trial.claim(cut.rows, split, crossing, either_way(atlas, crossing, beyond))
    trial.on_border[cut.rows[-1]] = True
    # The main split claims its ground last, so what it would lose is found on a copy.
    outcome = trial.copy()
    outcome.admit(rows[trial.waiting[rows]], draft.main)
    site = np.flatnonzero((draft.sites == draft.sites[rows[0]]) & draft.loose)
    sides = np.isin([split, draft.main], outcome.ground.owner[rows])
    if not sides.all() or outcome.share_withheld(site) > limit:
        return False
    trial.withheld, trial.on_border = outcome.withheld, outcome.on_border
    draft.adopt(trial)
    return True
