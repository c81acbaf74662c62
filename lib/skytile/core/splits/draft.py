"""An assignment in the making, which can be copied to try a step."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Self

import numpy as np

from skytile.core.arrays import Bools, Floats, Ints
from skytile.core.grid import Grid
from skytile.core.recipe import Recipe
from skytile.core.splits.atlas import Atlas
from skytile.core.splits.ground import Ground, zone_of
from skytile.core.splits.shares import EVERY_SPLIT, NO_SPLIT, deal_groups, shares_of
from skytile.core.windows import grid


@dataclass(frozen=True, slots=True, eq=False)
class Entries:
    """Loose sources, or blocks of them, beside those that have a split already."""

    footprints: Floats
    sizes: Ints  # (n, 2) pixels
    loads: Floats  # zero for those that have a split
    splits: Ints  # NO_SPLIT for the loose
    ties: Ints  # groups that stay together wherever they lie
    ranks: Floats  # from 0 to 1, by the seed
    zones: dict[int, Grid]

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """A part's ties and zones count from its own first row."""
        starts = list(zip(accumulate((len(p.ties) for p in parts), initial=0), parts, strict=False))
        columns = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in ("footprints", "sizes", "loads", "splits", "ranks")
        }
        ties = np.concatenate([start + part.ties for start, part in starts])
        zones = {start + row: each for start, part in starts for row, each in part.zones.items()}
        return cls(**columns, ties=ties, zones=zones)


@dataclass(slots=True, eq=False)
class Draft:
    """The main split, usually train, claims its ground last, and takes what the others leave."""

    entries: Entries
    held: Floats  # the sources that each split had before
    recipe: Recipe
    sites: Ints
    sizes: Ints  # at the largest scale that is tiled
    ground: Ground
    splits: Ints
    withheld: Bools  # whole
    on_border: Bools  # near another split's ground
    tried: Bools  # on a site where a cut was sought

    @classmethod
    def of(cls, entries: Entries, held: Floats, recipe: Recipe) -> Self:
        atlas, count = Atlas.of(entries.footprints), len(entries.splits)
        return cls(
            entries,
            held,
            recipe,
            sites=atlas.sites(entries.ties),
            sizes=np.rint(entries.sizes * max(recipe.scales)).clip(1).astype(np.int64),
            ground=Ground(atlas, entries.splits.copy(), dict(entries.zones)),
            splits=entries.splits.copy(),
            withheld=np.zeros(count, bool),
            on_border=np.zeros(count, bool),
            tried=np.zeros(count, bool),
        )

    @property
    def atlas(self) -> Atlas:
        return self.ground.atlas

    @property
    def shares(self) -> Floats:
        return shares_of(self.recipe)

    @property
    def main(self) -> int:
        return int(self.shares.argmax())

    @property
    def minor(self) -> list[int]:
        return [split for split in EVERY_SPLIT if split != self.main]

    @property
    def weights(self) -> Floats:
        """How much of a source each loose entry is."""
        return self.entries.loads[:, 0]

    @property
    def loose(self) -> Bools:
        return np.asarray(self.entries.splits == NO_SPLIT)

    @property
    def waiting(self) -> Bools:
        """Those bound for the main split that have yet to claim their ground."""
        unclaimed = (self.ground.owner == NO_SPLIT) & ~self.withheld
        return np.asarray(unclaimed & (self.splits == self.main))

    def copy(self) -> Self:
        twin = replace(self)
        twin.adopt(self)
        return twin

    def adopt(self, other: Self) -> None:
        self.ground, self.splits = other.ground.copy(), other.splits.copy()
        self.withheld, self.on_border = other.withheld.copy(), other.on_border.copy()
        self.tried = other.tried.copy()

    def totals(self) -> Floats:
        """The sources in use, by split."""
        used = self.loose & ~self.withheld & (self.splits != NO_SPLIT)
        return self.held + np.bincount(self.splits[used], self.weights[used], len(self.held))

    def deal(self, chosen: Bools, held: Floats) -> None:
        """Deal whole sites, on which no ground is known."""
        rows, entries = np.flatnonzero(chosen), self.entries
        self.splits[rows] = deal_groups(
            self.sites[rows], entries.loads[rows], entries.ranks[rows], held, self.shares
        )
        claiming = rows[self.splits[rows] != self.main]
        self.ground.owner[claiming] = self.splits[claiming]

    def admit(self, rows: Ints, split: int) -> None:
        """Give them to a split, less whatever shows another's ground."""
        self.claim(rows, split, *self.ground.clear_cells(rows, split))
        self.withheld[rows] = self.ground.owner[rows] == NO_SPLIT
        self.splits[rows] = split

    def claim(self, rows: Ints, split: int, partial: Ints, cells: Bools) -> None:
        """Of the `partial` ones only some cells may be used, and too few for a tile claim none."""
        self.on_border[partial] = True
        useless = partial[~cells.any((1, 2))].tolist()
        some = cells.any((1, 2)) & ~cells.all((1, 2))
        for row, clear in zip(partial[some].tolist(), cells[some], strict=True):
            zones = Grid.of(clear * zone_of(split))
            if self.usable(row, zones, split).any():
                self.ground.zones[row] = zones
            else:
                useless.append(row)
        rows = rows[~np.isin(rows, useless)]
        self.ground.owner[rows] = self.splits[rows] = split

    def finish(self) -> None:
        """Let the main split claim its ground."""
        # Ground is in dispute only on sites where some other split has any.
        waiting, owner = self.waiting, self.ground.owner
        shared = np.isin(self.sites, self.sites[(owner != NO_SPLIT) & (owner != self.main)])
        self.admit(np.flatnonzero(waiting & shared), self.main)
        owner[waiting & ~shared] = self.main

    def share_withheld(self, rows: Ints) -> float:
        """Of their tiles."""
        lost = self.withheld.astype(np.float64)
        for row in np.intersect1d(rows, list(self.ground.zones)).astype(np.int64).tolist():
            lost[row] = 1 - self.usable(row, self.ground.zones[row], self.splits[row]).mean()
        return round(float(np.average(lost[rows], weights=self.sizes[rows].prod(1))), 9)

    def usable(self, row: int, zones: Grid, split: int) -> Bools:
        """Which of a source's windows lie wholly in this split's zone."""
        width, height = self.sizes[row].tolist()
        return zones.within(zone_of(split), grid((width, height), self.recipe), (width, height))
