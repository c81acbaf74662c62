"""Giving sources their splits, so that no piece of ground shows in two.

Whole sites are dealt if that meets the shares. If not, pieces are cut from the largest sites.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from skytile.core.arrays import Bools, Floats, Ints
from skytile.core.grid import Grid
from skytile.core.recipe import Recipe
from skytile.core.splits.cuts import Cut, Site, best_cuts
from skytile.core.splits.draft import Draft, Entries
from skytile.core.splits.following import follow_known_ground
from skytile.core.splits.footprints import DISC
from skytile.core.splits.ground import cells_of, either_way
from skytile.core.splits.groups import members
from skytile.core.splits.returning import readmit
from skytile.core.splits.shares import NO_SPLIT, empty_splits, is_close, scale_of, with_objects

_PREFERRED_WITHHELD, MOST_WITHHELD = 0.49, 0.5  # of a site's tiles
_NEARLY_FULL = 0.9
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
    """`held` counts the sources that each split has so far."""
    known = Draft.of(entries, held, recipe)
    if len(returning):
        readmit(known, returning)
    follow_known_ground(known)
    free = known.splits == NO_SPLIT
    best = known.copy()
    best.deal(free, best.totals())
    best.finish()
    totals = best.totals()
    if not is_close(totals, best.shares):
        cut = known.copy()
        site_loads = np.bincount(cut.sites, cut.weights * free)[cut.sites]
        bulky = free & (site_loads > np.sort(cut.shares)[1] * totals.sum())
        cut.splits[bulky] = cut.main
        # Small sites get their own fair shares: they may hold what the large ones lack.
        cut.deal(free & ~bulky, np.zeros(3))
        made = False
        for split in range(3):
            if split != cut.main:
                made |= _fill(cut, split)
                if cut.shares[split] and not cut.totals()[split]:
                    break  # val comes before test
        cut.finish()
        if made and empty_splits(cut.totals(), cut.shares) <= empty_splits(totals, cut.shares):
            best = cut
        best.tried = cut.tried
    disputed = np.isin(best.sites, best.sites[best.on_border | best.tried])
    marks = best.withheld, best.on_border, disputed
    return Assignment(best.splits, best.ground.zones, *marks, best.totals())


def _fill(draft: Draft, split: int) -> bool:
    """Cut pieces from the largest sites until the split has its share. False if none was cut."""
    waiting = np.flatnonzero(draft.waiting & draft.atlas.placed)
    sites = members(draft.sites, waiting)
    sites.sort(key=lambda rows: -round(draft.weights[rows].sum(), 6))
    made = False
    for rows in sites[:_SITES_TRIED]:
        totals = draft.totals()
        if totals[split] >= _NEARLY_FULL * draft.shares[split] * totals.sum():
            break
        draft.tried[rows] = True
        # Giving up exactly half is the last resort, for a dataset with nothing held out.
        limits = (_PREFERRED_WITHHELD, MOST_WITHHELD)[: 1 + (np.count_nonzero(totals) == 1)]
        made |= any(
            _try_cut(draft, rows, cut, split, limit)
            for limit in limits
            for cut in _cuts(draft, rows, split)
        )
    return made


def _cuts(draft: Draft, rows: Ints, split: int) -> Iterator[Cut]:
    entries, totals = draft.entries, draft.totals()
    free = np.bincount(entries.ties)[entries.ties[rows]] == 1
    for other in {0, 1, 2} - {split}:
        free &= ~draft.ground.touching(rows, other)
    mean = entries.loads.sum(0) / draft.weights.sum()
    scale = scale_of(mean * totals.sum())
    need = with_objects(mean * (draft.shares[split] * totals.sum() - totals[split])) * scale
    tile = np.minimum(np.divide(draft.recipe.tile, draft.sizes[rows]).max(1), 1)
    loads, turn = with_objects(entries.loads[rows]) * scale, entries.ranks[rows[0]]
    # What is withheld lessens the need, and a cut that is yet to come will withhold more.
    later = sum(draft.shares[other] for other in range(split + 1, 3) if other != draft.main)
    relief = draft.shares[split] + later / 2
    # Where tiles are large, a line through a frame can spoil more of them than one beside it.
    for parts in (tile, np.ones(len(rows)))[: 1 + (tile < 1).any()]:
        site = Site(rows, free, parts, loads)
        yield from best_cuts(draft.atlas, site, need, relief, turn)[
            : np.clip(_ROWS_TRIED // len(rows), 2, _CUTS_TRIED)
        ]


def _try_cut(draft: Draft, rows: Ints, cut: Cut, split: int, limit: float) -> bool:
    """Make the cut, unless it leaves a side with no tiles or withholds too many."""
    atlas, trial = draft.atlas, draft.copy()
    crossing = cut.rows[atlas.extent(cut.rows, cut.direction)[0] < cut.line]
    crossing = crossing[atlas.kind[crossing] < DISC]
    beyond = (cells_of(atlas, crossing)[0] / cut.direction).real >= cut.line
    trial.claim(cut.rows, split, crossing, either_way(atlas, crossing, beyond))
    trial.on_border[cut.rows[-1]] = True
    outcome = trial.copy()
    outcome.admit(rows[trial.waiting[rows]], draft.main)
    site = np.flatnonzero((draft.sites == draft.sites[rows[0]]) & draft.loose)
    sides = np.isin([split, draft.main], outcome.ground.owner[rows])
    if not sides.all() or outcome.share_withheld(site) > limit:
        return False
    trial.withheld, trial.on_border = outcome.withheld, outcome.on_border
    draft.adopt(trial)
    return True
