"""A source that was put back or replaced keeps its split, but not what another split has taken."""

import numpy as np

from skytile.core.arrays import Bools, Ints
from skytile.core.grid import Grid
from skytile.core.source import WITHHELD
from skytile.core.splits.draft import Draft
from skytile.core.splits.following import known_splits
from skytile.core.splits.ground import CELLS, SEVERAL, zone_of
from skytile.core.splits.shares import EVERY_SPLIT, NO_SPLIT


def readmit(draft: Draft, rows: Ints) -> None:
    """The main split comes last, as in a draw, so a flight that was only renamed loses nothing."""
    splits, owner = draft.splits, draft.ground.owner
    draft.on_border[rows] = known_splits(draft.sites, splits)[rows] == SEVERAL
    owner[rows] = NO_SPLIT
    for row in rows[splits[rows] == SEVERAL].tolist():
        _admit(draft, np.array([row]), list(EVERY_SPLIT))
    for split in (*draft.minor, draft.main):
        ours = rows[splits[rows] == split]
        tied_to = known_splits(draft.entries.ties, owner)[ours]
        draft.withheld[ours] = ~np.isin(tied_to, [NO_SPLIT, split])
        _admit(draft, ours, [split])


def _admit(draft: Draft, rows: Ints, splits: list[int]) -> None:
    zones = draft.ground.zones
    for split in splits:
        near, cells = draft.ground.clear_cells(rows, split)
        for row, clear in zip(near.tolist(), cells, strict=True):
            if not clear.all():
                whole = Grid.of(np.full((CELLS, CELLS), zone_of(split)))
                zones[row] = _trimmed(zones.get(row, whole), split, clear)
                draft.withheld[row] |= not any(
                    draft.usable(row, zones[row], each).any() for each in splits
                )
    kept = rows[~draft.withheld[rows]]
    draft.ground.owner[kept] = draft.splits[kept]


def _trimmed(zones: Grid, split: int, clear: Bools) -> Grid:
    """A mosaic's zones are on a finer grid than `clear`."""
    cells = zones.array
    down, across = np.nonzero(cells == zone_of(split))
    squares = np.column_stack([across, down, np.ones((len(down), 2), np.int64)])
    lost = ~Grid.of(clear).within(1, squares, (zones.columns, len(cells)))
    cells = cells.copy()
    cells[down[lost], across[lost]] = WITHHELD
    return Grid.of(cells)
