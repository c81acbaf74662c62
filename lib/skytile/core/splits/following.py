"""New sources take the split of the ground that they show, or of the sources they are tied to."""

import numpy as np

from skytile.core.arrays import Bools, Ints
from skytile.core.groups import members
from skytile.core.splits.draft import Draft
from skytile.core.splits.ground import SEVERAL
from skytile.core.splits.shares import EVERY_SPLIT, NO_SPLIT, TOLERANCE


def follow_known_ground(draft: Draft) -> None:
    """Settle every loose source of a site on which some split is known."""
    entries = draft.entries
    known = known_splits(draft.sites, entries.splits)
    draft.splits[draft.loose & (known == draft.main)] = draft.main
    contested = draft.loose & (known == SEVERAL)
    minor = draft.loose & np.isin(known, draft.minor)
    room = (draft.shares + TOLERANCE) * (draft.held.sum() + draft.weights.sum()) - draft.held
    for rows in members(draft.sites, np.flatnonzero(minor)):
        split, load = known[rows[0]], draft.weights[rows].sum()
        # A site follows whole, unless a large survey would grow val far past its share.
        if load <= room[split]:
            room[split] -= load
            draft.ground.owner[rows] = draft.splits[rows] = split
        else:
            contested[rows] = True
    if contested.any():
        _follow_one_by_one(draft, contested)


def known_splits(groups: Ints, splits: Ints) -> Ints:
    """For each row, its group's one split, or NO_SPLIT, or SEVERAL."""
    known = np.full(len(groups), NO_SPLIT)
    np.maximum.at(known, groups, splits)
    known[groups[(splits != NO_SPLIT) & (splits != known[groups])]] = SEVERAL
    return known[groups]


def _follow_one_by_one(draft: Draft, contested: Bools) -> None:
    """Sources that are tied go where one of them is already, or else where most of them would."""
    rows, ties = np.flatnonzero(contested), draft.entries.ties
    votes = np.zeros((len(ties), len(EVERY_SPLIT)))
    np.add.at(votes, (ties[rows], _best_splits(draft, rows)), 1)
    tied_to = known_splits(ties, draft.entries.splits)[rows]
    splits = np.where(tied_to == NO_SPLIT, votes[ties[rows]].argmax(1), tied_to)
    draft.withheld[rows[splits == SEVERAL]] = True
    draft.splits[rows] = draft.main
    for split in draft.minor:
        draft.admit(rows[splits == split], split)


def _best_splits(draft: Draft, rows: Ints) -> Ints:
    """The split in which each one would keep the most of itself."""
    touches = np.stack([draft.ground.touching(rows, split) for split in EVERY_SPLIT])
    kept = touches.astype(np.float64)
    torn = touches.sum(0) > 1
    for split in EVERY_SPLIT:
        near, cells = draft.ground.clear_cells(rows[torn & touches[split]], split)
        kept[split, np.searchsorted(rows, near)] = cells.mean((1, 2))
    return np.where(kept.any(0), kept.argmax(0), draft.main)
