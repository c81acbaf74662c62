"""`--split-by auto`: draw from headers, look closer where that leaves doubt, and draw again."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from skytile.core.arrays import Bools, Ints
from skytile.core.grid import Grid
from skytile.core.recipe import SPLITS, Recipe
from skytile.core.source import MIXED, Source
from skytile.core.splits import mosaics
from skytile.core.splits.assignment import Assignment, assign
from skytile.core.splits.draft import Entries
from skytile.core.splits.footprints import (
    GUESS,
    KIND,
    RASTER,
    as_stored,
    footprints_of,
    stated_width_m,
)
from skytile.core.splits.groups import by_key, connect, members
from skytile.core.splits.shares import NO_SPLIT, empty_splits, shares_of
from skytile.pipeline.engine import Engine
from skytile.pipeline.splitting import known, looking, ties
from skytile.pipeline.splitting.remarks import on_whole_flights, on_withheld
from skytile.storage import Store

_NEAR_COPY = "it has a near copy in another split"
_ROUNDS = 4
# A smaller mosaic is not cut up, unless a split would stay empty.
_MOSAIC_WINDOWS, _LEAST_MOSAIC_WINDOWS = 50, 16


def split_by_ground(
    sources: Sequence[Source], settled: pa.Table, recipe: Recipe, store: Store, engine: Engine
) -> tuple[list[Source], list[str]]:
    sources = list(sources)
    rows = [
        row for row, each in enumerate(sources) if known.is_loose(each) or known.is_claiming(each)
    ]
    entering = [sources[row] for row in rows]
    returning = np.flatnonzero(list(map(known.is_returning, entering)))
    draw = _Draw(*looking.with_fingerprints(entering, settled, store, engine), returning, recipe)
    result = draw.assign()
    for _ in range(_ROUNDS):
        if not (draw.measure(result, sources, store, engine) | draw.cut_mosaics(result)):
            break
        result = draw.assign()
    drawn = draw.sources_after(result)
    for row, source in zip(rows, drawn, strict=True):
        sources[row] = source
    remarks = on_whole_flights(sorted(draw.unmeasurable))
    return sources, remarks + on_withheld([drawn[row] for row in draw.newcomers])


def _camera(source: Source) -> Hashable:
    if not (source.header and (tag := source.header.geotag)):
        return None
    return source.flight, max(source.header.size), tag.spread, stated_width_m(tag) is None


class _Draw:
    """Its entries are the sources, then settled near copies and neighbours, then blocks."""

    def __init__(
        self, sources: Sequence[Source], settled: pa.Table, returning: Ints, recipe: Recipe
    ) -> None:
        self.sources, self.settled, self.recipe = sources, settled, recipe
        self.headers = known.headers_of(sources)
        self.splits = known.split_numbers(source.split for source in sources)
        self.loose = np.flatnonzero(self.splits == NO_SPLIT)
        self.returning, self.newcomers = returning, np.union1d(self.loose, returning)
        loads, columns = known.loads_of([sources[row] for row in self.loose.tolist()], recipe)
        self.columns = dict(zip(self.loose.tolist(), columns, strict=True))
        self.loads = np.zeros((len(sources), loads.shape[1]))
        self.loads[self.loose] = loads
        self.held = known.sources_by_split(sources, settled, recipe)
        self.ranks = known.ranks_of((source.path for source in sources), recipe)
        self.sizes = np.array([header.size for header in self.headers])
        self.flights = by_key(source.flight for source in sources)
        self.given = np.array([source.given_split is not None for source in sources])
        self.settled_copies, self.copies = ties.copies(sources, self.newcomers, settled)

        self.footprints = footprints_of(self.headers, recipe.footprint)
        self.final = np.isnan(self.footprints[:, KIND])  # not to be looked at again
        for row in np.flatnonzero(self.splits != NO_SPLIT).tolist():
            if footprint := sources[row].footprint:
                self.footprints[row], self.final[row] = footprint, True
        self.unmeasurable: set[str] = set()
        self.blocks: dict[int, Ints] = {}

    def assign(self) -> Assignment:
        count = len(self.sources)
        splits, footprints, loads = self.splits.copy(), self.footprints.copy(), self.loads.copy()
        # A mosaic that is cut up stays only as a place-holder, which lies nowhere.
        cut_up = list(self.blocks)
        splits[cut_up], footprints[cut_up], loads[cut_up] = 0, np.nan, 0
        guessed = np.flatnonzero((footprints[:, KIND] == GUESS) & ~self.given)
        groups = connect(self.copies, guessed, guessed[by_key(self.flights[guessed].tolist())])
        zones = {row: each.zones for row, each in enumerate(self.sources) if each.zones}
        parts = [Entries(footprints, self.sizes, loads, splits, groups[:count], self.ranks, zones)]

        neighbours, theirs = ties.settled_footprints(self.settled, self.footprints[self.newcomers])
        others = np.concatenate([self.settled_copies, neighbours])
        rows = self.settled.select(["drawn_split", "zones"]).take(others)
        placeless = np.full((len(self.settled_copies), theirs.shape[1]), np.nan)
        parts.append(
            Entries(
                footprints=np.vstack([placeless, theirs]),
                sizes=np.ones((len(rows), 2), np.int64),
                loads=np.zeros((len(rows), loads.shape[1])),
                splits=known.split_numbers(rows["drawn_split"].to_pylist()),
                ties=np.append(groups[count:] - count, np.arange(len(placeless), len(rows))),
                ranks=np.zeros(len(rows)),
                zones={
                    at: Grid(**each) for at, each in enumerate(rows["zones"].to_pylist()) if each
                },
            )
        )
        parts += map(self._block_entries, self.blocks)
        return assign(Entries.joined(parts), self.returning, self.held, self.recipe)

    def _block_entries(self, row: int) -> Entries:
        blocks, labels, count = self.blocks[row], self.sources[row].labels, len(self.blocks[row])
        assert labels is not None
        loads = np.zeros((count, self.loads.shape[1]))
        np.add.at(loads, (mosaics.block_of(labels.objects.xyxy, blocks), self.columns[row]), 1)
        loads[:, 0] = 1 / count
        footprints = mosaics.block_footprints(self.footprints[row], self.headers[row], blocks)
        splits, ranks = np.full(count, NO_SPLIT), np.full(count, self.ranks[row])
        return Entries(footprints, blocks[:, 2:], loads, splits, np.arange(count), ranks, {})

    def measure(
        self, result: Assignment, everyone: Sequence[Source], store: Store, engine: Engine
    ) -> bool:
        """Check the flights whose footprints matter against their pixels. True if any changed.

        Any frame of `everyone` may be matched, be it withheld or placed already.
        """
        kind, count = self.footprints[:, KIND], len(self.sources)
        frames = ~self.final & (kind != RASTER)
        doubtful = frames & np.where(
            kind == GUESS, result.disputed[:count], result.on_border[:count]
        )
        rows = np.flatnonzero(frames & np.isin(self.flights, self.flights[doubtful]))
        cameras = np.zeros(count, np.int64)
        cameras[rows] = by_key(_camera(self.sources[row]) for row in rows.tolist())
        runs = [run for run in members(cameras, rows) if doubtful[run].any()]
        taken: dict[Hashable, list[Source]] = {_camera(self.sources[run[0]]): [] for run in runs}
        names = {self.sources[run[0]].flight for run in runs}
        for source in everyone:
            if source.flight in names and (camera := _camera(source)) in taken:
                taken[camera].append(source)
        found = looking.corrections(list(taken.values()), self.recipe.footprint, store, engine)
        before = self.footprints.copy()
        for run, correction in zip(runs, found, strict=True):
            self.final[run] = True
            if correction:
                headers = [self.headers[row] for row in run]
                self.footprints[run] = footprints_of(headers, self.recipe.footprint, correction)
            elif kind[run[0]] == GUESS and np.count_nonzero(self.splits[run] == NO_SPLIT) > 1:
                self.unmeasurable.add(self.sources[run[0]].flight)
        return not np.array_equal(before, self.footprints, equal_nan=True)

    def cut_mosaics(self, result: Assignment) -> bool:
        """Turn the large mosaics on disputed ground into blocks. True if there were any."""
        rasters: Bools = (self.footprints[:, KIND] == RASTER) & (self.splits == NO_SPLIT)
        is_short = empty_splits(result.totals, shares_of(self.recipe))
        least = _LEAST_MOSAIC_WINDOWS if is_short else _MOSAIC_WINDOWS
        before = len(self.blocks)
        for row in np.flatnonzero(rasters & result.disputed[: len(rasters)]).tolist():
            if mosaics.window_count(self.headers[row], self.recipe) >= least:
                blocks = mosaics.blocks_of(self.headers[row], self.recipe)
                self.blocks |= {row: blocks} if len(blocks) else {}
        return len(self.blocks) > before

    def sources_after(self, result: Assignment) -> list[Source]:
        splits = [(*SPLITS, MIXED)[split] for split in result.splits[: len(self.sources)].tolist()]
        zones, withheld = dict(result.zones), result.withheld.copy()
        stop = len(withheld)
        for row, blocks in reversed(self.blocks.items()):
            part, stop = slice(stop - len(blocks), stop), stop - len(blocks)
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
                reason = "it shows another split's ground" if footprint else _NEAR_COPY
                source = replace(source, status="buffer", reason=reason)
            sources.append(
                replace(source, split=splits[row], zones=zones.get(row), footprint=footprint)
            )
        return sources
