"""What splitting needs to know of the sources, as columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from skytile.core.arrays import Bools, Floats, Ints
from skytile.core.hashing import rank
from skytile.geometry.grid import Grid
from skytile.recipe import Recipe
from skytile.sources.source import ALL_WITHHELD, ZONES
from skytile.splits.shares import EVERY_SPLIT, NO_SPLIT

_CLASSES_BALANCED = 32  # the commonest
# What stands for each split in a source's zones
ZONE_OF = np.array(list(ZONES.values()), np.uint8)


@dataclass(frozen=True, slots=True, eq=False)
class Table:
    """A row for each source that needs a split, has one, or has left and still holds its ground."""

    paths: Sequence[str]
    flights: Ints  # positions in `flight_names`
    flight_names: Sequence[str]
    sizes: Ints  # (n, 2) pixels
    footprints: Floats
    splits: Ints  # NO_SPLIT for those to be drawn, which are called loose
    given: Bools  # SOURCE gives its split
    in_use: Bools
    unseen: Bools  # no earlier run has compared its pixels with the others'
    plain: Bools  # it has too little detail to be matched
    # The objects of loose sources
    object_rows: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    object_classes: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    object_boxes: Floats = field(default_factory=lambda: np.empty((0, 4)))
    zones: Mapping[int, Grid] = field(default_factory=dict)
    blank: Mapping[int, Grid] = field(default_factory=dict)  # of loose mosaics

    def __len__(self) -> int:
        return len(self.splits)

    @property
    def loose(self) -> Bools:
        return np.asarray(self.splits == NO_SPLIT)

    @property
    def holds_out(self) -> bool:
        return bool((self.splits[self.in_use] > 0).any())

    def totals(self) -> Floats:
        """The sources in use, by split. One that is used in part counts by that part."""
        whole = self.in_use & ~self.loose
        whole[list(self.zones)] = False
        totals = np.bincount(self.splits[whole], minlength=len(EVERY_SPLIT)).astype(np.float64)
        for row, zones in self.zones.items():
            if self.in_use[row] and zones != ALL_WITHHELD:
                totals += np.bincount(zones.array.ravel(), minlength=4)[ZONE_OF] / len(zones.cells)
        return totals


def loads_of(weights: Floats, object_rows: Ints, object_classes: Ints) -> Floats:
    """For each row, its weight in sources, and then its objects in the commonest classes."""
    commonest = np.argsort(-np.bincount(object_classes), kind="stable")[:_CLASSES_BALANCED]
    counts = (np.bincount(object_rows[object_classes == c], None, len(weights)) for c in commonest)
    return np.column_stack([weights, *counts])


def ranks_of(names: Sequence[str], recipe: Recipe) -> Floats:
    """From 0 to 1, by the seed."""
    return np.array([rank(recipe.seed, name) / 2**64 for name in names])


def with_given_splits(table: Table, given: Ints, recipe: Recipe) -> Table:
    """A train folder with no val or test, as CVAT writes for an unsplit task, gives no split."""
    is_given = table.in_use & (given != NO_SPLIT)
    if recipe.ignore_given_splits or not (given[is_given] > 0).any():
        return table
    zones = {row: each for row, each in table.zones.items() if not is_given[row]}
    splits = np.where(is_given, given, table.splits)
    return replace(table, splits=splits, given=is_given, zones=zones)
