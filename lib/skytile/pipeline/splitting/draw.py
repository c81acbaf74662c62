"""What is known so far about the sources of one run, and the splits that follow from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pyarrow as pa

from skytile.core.arrays import Bools, Floats, Ints
from skytile.core.grid import Grid
from skytile.core.groups import by_key, connect
from skytile.core.header import Header
from skytile.core.recipe import SPLITS, Recipe
from skytile.core.source import MIXED, Source
from skytile.core.splits import mosaics
from skytile.core.splits.assignment import Assignment, assign
from skytile.core.splits.draft import Entries
from skytile.core.splits.footprints import GUESS, KIND, RASTER, as_stored, footprints_of
from skytile.core.splits.shares import NO_SPLIT, empty_splits, shares_of
from skytile.pipeline.splitting import known, ties

# A smaller mosaic is not cut up, unless a split would stay empty.
_MOSAIC_WINDOWS, _LEAST_MOSAIC_WINDOWS = 50, 16


@dataclass(frozen=True, slots=True, eq=False)
class Draw:
    """Arrays have a row for each source. A look at pixels gives a new draw."""

    sources: Sequence[Source]
    settled: pa.Table
    recipe: Recipe
    headers: Sequence[Header]
    flights: Ints  # as groups
    splits: Ints  # NO_SPLIT for the loose
    returning: Ints  # rows
    loads: Floats
    load_columns: Mapping[int, Ints]  # of each loose row's objects
    ranks: Floats
    held: Floats  # the sources that each split had before

    # What pixels may change
    ties: Ints  # groups, over the sources and then the settled
    footprints: Floats
    is_final: Bools  # its footprint is not to be measured again
    unmeasurable: frozenset[str] = frozenset()  # flights
    blocks: Mapping[int, Ints] = field(default_factory=dict)  # of the mosaics that are cut up

    @classmethod
    def of(
        cls, sources: Sequence[Source], settled: pa.Table, returning: Ints, recipe: Recipe
    ) -> Self:
        headers = known.headers_of(sources)
        splits = known.split_numbers(source.split for source in sources)
        loose = np.flatnonzero(splits == NO_SPLIT)
        loose_loads, columns = known.loads_of([sources[row] for row in loose.tolist()], recipe)
        loads = np.zeros((len(sources), loose_loads.shape[1]))
        loads[loose] = loose_loads
        footprints = footprints_of(headers, recipe.footprint)
        is_final = np.isnan(footprints[:, KIND])
        for row in np.flatnonzero(splits != NO_SPLIT).tolist():
            if footprint := sources[row].footprint:
                footprints[row], is_final[row] = footprint, True
        return cls(
            sources,
            settled,
            recipe,
            headers,
            flights=by_key(source.flight for source in sources),
            splits=splits,
            returning=returning,
            loads=loads,
            load_columns=dict(zip(loose.tolist(), columns, strict=True)),
            ranks=known.ranks_of((source.path for source in sources), recipe),
            held=known.sources_by_split(sources, settled, recipe),
            ties=ties.copies(sources, np.union1d(loose, returning), settled),
            footprints=footprints,
            is_final=is_final,
        )

    @property
    def newcomers(self) -> Ints:
        """The rows that no earlier draw has seen."""
        return np.union1d(np.flatnonzero(self.splits == NO_SPLIT), self.returning)

    def assign(self) -> Assignment:
        """Its rows are the sources, then the settled ones that matter, then the blocks."""
        own = self._own_entries()
        parts = [own, self._settled_entries(own.ties), *map(self._block_entries, self.blocks)]
        return assign(Entries.joined(parts), self.returning, self.held, self.recipe)

    def _own_entries(self) -> Entries:
        splits, footprints, loads = self.splits.copy(), self.footprints.copy(), self.loads.copy()
        # A mosaic that is cut up stays only as a place-holder, which lies nowhere.
        cut_up = list(self.blocks)
        splits[cut_up], footprints[cut_up], loads[cut_up] = 0, np.nan, 0
        # A flight stays whole while the size of its footprints is a guess.
        is_given = np.array([source.given_split is not None for source in self.sources])
        guessed = np.flatnonzero((footprints[:, KIND] == GUESS) & ~is_given)
        same_flight = guessed[by_key(self.flights[guessed].tolist())]
        groups = connect(self.ties[: len(splits)], guessed, same_flight)
        sizes = np.array([header.size for header in self.headers])
        zones = {row: each.zones for row, each in enumerate(self.sources) if each.zones}
        return Entries(footprints, sizes, loads, splits, groups, self.ranks, zones)

    def _settled_entries(self, own_ties: Ints) -> Entries:
        """Those that are tied to a source, then those that lie near a newcomer."""
        count = len(self.sources)
        # A group's number is its lowest row, so one that holds a source has a source's number.
        tied = np.flatnonzero(self.ties[count:] < count)
        near, footprints = ties.settled_footprints(self.settled, self.footprints[self.newcomers])
        rows = self.settled.select(["drawn_split", "zones"]).take(np.append(tied, near))
        zones = enumerate(rows["zones"].to_pylist())
        return Entries(
            footprints=np.vstack([np.full((len(tied), footprints.shape[1]), np.nan), footprints]),
            sizes=np.ones((len(rows), 2), np.int64),
            loads=np.zeros((len(rows), self.loads.shape[1])),
            splits=known.split_numbers(rows["drawn_split"].to_pylist()),
            # Ties count from this part's first row, so those to a source are negative.
            ties=np.append(
                own_ties[self.ties[count + tied]] - count, np.arange(len(tied), len(rows))
            ),
            ranks=np.zeros(len(rows)),
            zones={row: Grid(**each) for row, each in zones if each},
        )

    def _block_entries(self, row: int) -> Entries:
        blocks, labels, count = self.blocks[row], self.sources[row].labels, len(self.blocks[row])
        assert labels is not None
        loads = np.zeros((count, self.loads.shape[1]))
        np.add.at(loads, (mosaics.block_of(labels.objects.xyxy, blocks), self.load_columns[row]), 1)
        loads[:, 0] = 1 / count
        footprints = mosaics.block_footprints(self.footprints[row], self.headers[row], blocks)
        splits, ranks = np.full(count, NO_SPLIT), np.full(count, self.ranks[row])
        return Entries(footprints, blocks[:, 2:], loads, splits, np.arange(count), ranks, {})

    def with_mosaics_cut(self, result: Assignment) -> Self:
        """The large mosaics on disputed ground become blocks."""
        rasters = (self.footprints[:, KIND] == RASTER) & (self.splits == NO_SPLIT)
        is_short = empty_splits(result.totals, shares_of(self.recipe))
        least = _LEAST_MOSAIC_WINDOWS if is_short else _MOSAIC_WINDOWS
        found = {
            row: mosaics.blocks_of(self.headers[row], self.recipe)
            for row in np.flatnonzero(rasters & result.disputed[: len(rasters)]).tolist()
            if mosaics.window_count(self.headers[row], self.recipe) >= least
        }
        cut_up = {row: blocks for row, blocks in found.items() if len(blocks)}
        return replace(self, blocks={**self.blocks, **cut_up})

    def sources_after(self, result: Assignment) -> list[Source]:
        splits = [(*SPLITS, MIXED)[split] for split in result.splits[: len(self.sources)].tolist()]
        zones, withheld = dict(result.zones), result.withheld.copy()
        start = len(withheld) - sum(map(len, self.blocks.values()))
        for row, blocks in self.blocks.items():
            part, start = slice(start, start + len(blocks)), start + len(blocks)
            used = ~withheld[part]
            theirs = result.splits[part][used]
            withheld[row] = not used.any()
            splits[row] = MIXED if len(set(theirs)) > 1 else SPLITS[theirs.max(initial=0)]
            if used.any() and (splits[row] == MIXED or not used.all()):
                zones[row] = mosaics.zones_of(self.headers[row], blocks[used], theirs)

        sources = []
        for row, footprint in enumerate(as_stored(self.footprints)):
            source = self.sources[row]
            if withheld[row]:
                source = replace(source, status="buffer", reason="it shows another split's ground")
            sources.append(
                replace(source, split=splits[row], zones=zones.get(row), footprint=footprint)
            )
        return sources
