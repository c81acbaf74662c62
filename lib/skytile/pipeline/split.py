"""The step that gives each labelled source its split. It changes the survey in place."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from skytile.core.arrays import Bools
from skytile.core.recipe import Recipe
from skytile.core.source import Source
from skytile.dataset.snapshot import Overlap
from skytile.overlap.footprints import as_stored, footprints_of
from skytile.pipeline import split_table
from skytile.pipeline.describe import Shelf
from skytile.pipeline.engine import Engine
from skytile.pipeline.history import History
from skytile.pipeline.manifesting import Manifests
from skytile.pipeline.measuring import Measured
from skytile.pipeline.scan import Listing
from skytile.pipeline.survey import Survey, load_flights
from skytile.splits import remarks
from skytile.splits.by_ground import split_by_ground
from skytile.splits.by_name import split_by_name
from skytile.splits.table import Table, with_given_splits

_UNCHECKED_NAMED = 50


@dataclass(frozen=True, slots=True)
class Splitting:
    overlap: Overlap | None  # None where nothing was measured
    remarks: Sequence[str]  # on the dataset
    idle_flags: Sequence[str]


@dataclass(frozen=True, slots=True)
class Splitter:
    recipe: Recipe
    listing: Listing
    history: History
    engine: Engine
    shelf: Shelf
    manifests: Manifests
    resplit: bool

    def split(self, survey: Survey, classes: Sequence[str]) -> Splitting:
        recipe = self.recipe
        _place(survey.sources, recipe)
        rows, ids = split_table.rows_of(survey)
        before, given = split_table.table_of(rows), split_table.numbers_of(rows, "given_split")
        table = with_given_splits(before, given, recipe)
        table = split_table.with_objects(table, survey.sources, classes, recipe)
        idle_flags = remarks.on_idle_flags(table, given, recipe, resplit=self.resplit)
        if recipe.split_by == "auto" and len(table) and (recipe.holds_out or table.holds_out):
            after, overlap, said = self._by_ground(table, ids, survey)
        else:
            units = replace(recipe, split_by="image") if recipe.split_by == "auto" else recipe
            after, strays = split_by_name(table, units)
            overlap, said = None, remarks.on_named_units(table, after, strays, units)

        changed = after.splits != before.splits
        changed[
            [
                row
                for row in {*before.zones, *after.zones}
                if before.zones.get(row) != after.zones.get(row)
            ]
        ] = True
        for row, source in self._sources(survey, after, changed).items():
            split, zones = split_table.SPLIT_NAMES[after.splits[row]], after.zones.get(row)
            survey.sources[source.path] = replace(source, split=split, zones=zones)
        return Splitting(overlap, said, idle_flags)

    def _by_ground(
        self, table: Table, ids: pa.Array, survey: Survey
    ) -> tuple[Table, Overlap, list[str]]:
        history, store = self.history, self.listing.store
        measured = Measured.of(history.graph_rows(), ids)
        new = self._sources(survey, table, measured.unseen & table.in_use)
        new = {row: source for row, source in new.items() if source.in_use}
        table = replace(table, unseen=measured.unseen)
        measured = measured.extended(
            new, table.paths, table.footprints, store, self.shelf, self.engine, afresh=self.resplit
        )
        table = replace(table, plain=measured.plain)
        result = split_by_ground(table, measured.graph, self.recipe)
        self.manifests.note(self.shelf.checksums)
        unchecked = np.flatnonzero(result.unchecked).tolist()
        overlap = Overlap(
            features=tuple(sorted({each.description.path for each in measured.described.values()})),
            graph=tuple(map(self.manifests.write_graph, measured.manifests())),
            leaked=result.leaked,
            unchecked=len(unchecked),
            unchecked_sources=tuple(table.paths[row] for row in unchecked[:_UNCHECKED_NAMED]),
        )
        return result.table, overlap, remarks.on_ground(table, result, measured.graph, self.recipe)

    def _sources(self, survey: Survey, table: Table, chosen: Bools) -> dict[int, Source]:
        """By row. Their flights are loaded, if the survey has left them alone so far."""
        paths = {row: table.paths[row] for row in np.flatnonzero(chosen).tolist()}
        load_flights(survey, paths.values(), self.history, self.listing)
        return {row: survey.sources[path] for row, path in paths.items()}


def _place(sources: dict[str, Source], recipe: Recipe) -> None:
    """Also those that need no split go on the report's map."""
    unplaced = [each for each in sources.values() if each.footprint is None or not each.split]
    footprints = footprints_of([source.header for source in unplaced], recipe.footprint)
    for source, footprint in zip(unplaced, as_stored(footprints), strict=True):
        if footprint:
            sources[source.path] = replace(source, footprint=footprint)
