"""The step that gives each labelled source its split."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from skytile.dataset.layout import graph_manifest_path
from skytile.dataset.snapshot import Overlap
from skytile.dataset.source_rows import zones_column
from skytile.pipeline.context import Run
from skytile.pipeline.describe import OverlapState
from skytile.pipeline.guards import refuse_leak
from skytile.pipeline.split.candidates import SPLIT_NAMES, Candidates
from skytile.pipeline.table import in_use, is_labelled, mask_of, with_columns
from skytile.recipe import Recipe
from skytile.splits import remarks
from skytile.splits.by_ground import split_by_ground
from skytile.splits.by_name import split_by_name
from skytile.splits.table import Table

_UNCHECKED_NAMED = 50


@dataclass(frozen=True, slots=True)
class Splitting:
    overlap: Overlap | None  # None where nothing was measured
    remarks: Sequence[str]  # on the dataset
    idle_flags: Sequence[str]


def forget_splits(run: Run, sources: pa.Table) -> pa.Table:
    """Those that the user asks to have drawn anew."""
    if run.job.resplit:
        return with_columns(sources, dict.fromkeys(["drawn_split", "zones", "footprint"]))
    if run.recipe.ignore_given_splits and "ignore_given_splits" in run.changed_settings:
        given = mask_of(sources["given_split"].is_valid())
        return with_columns(sources, dict.fromkeys(["drawn_split", "zones"]), given)
    return sources


def split(
    run: Run, sources: pa.Table, candidates: Candidates, overlaps: OverlapState | None
) -> tuple[pa.Table, Splitting]:
    recipe, table = run.recipe, candidates.table
    idle_flags = remarks.on_idle_flags(table, candidates.given, recipe, resplit=run.job.resplit)
    after, overlap, said = _by_ground(run, table, overlaps) if overlaps else _by_name(table, recipe)
    if run.job.strict:
        refuse_leak(overlap)
    sources = _with_splits(run, sources, candidates, after)
    if run.base and _stand_as_they_were(run, sources, overlap):
        said = run.base.split_remarks
    return sources, Splitting(overlap, said, idle_flags)


def _by_name(table: Table, recipe: Recipe) -> tuple[Table, None, Sequence[str]]:
    units = replace(recipe, split_by="image") if recipe.split_by == "auto" else recipe
    after, strays = split_by_name(table, units)
    return after, None, remarks.on_named_units(table, after, strays, units)


def _by_ground(
    run: Run, table: Table, overlaps: OverlapState
) -> tuple[Table, Overlap, Sequence[str]]:
    table = replace(table, unseen=overlaps.unseen, plain=overlaps.plain)
    result = split_by_ground(table, overlaps.graph, run.recipe)
    unchecked = np.flatnonzero(result.unchecked).tolist()
    overlap = Overlap(
        features=tuple(sorted(overlaps.described["features"].unique().to_pylist())),
        graph=tuple(
            run.files.write_manifest(each, graph_manifest_path) for each in overlaps.manifests()
        ),
        leaked=result.leaked,
        unchecked=len(unchecked),
        unchecked_sources=tuple(table.paths[row] for row in unchecked[:_UNCHECKED_NAMED]),
    )
    return result.table, overlap, remarks.on_ground(table, result, overlaps.graph, run.recipe)


def _with_splits(run: Run, sources: pa.Table, candidates: Candidates, after: Table) -> pa.Table:
    """A flight whose files have not changed is reworked too, if its windows are now withheld."""
    before = candidates.before
    changed = after.splits != before.splits
    rezoned = [
        row
        for row in {*before.zones, *after.zones}
        if before.zones.get(row) != after.zones.get(row)
    ]
    changed[rezoned] = True
    chosen = np.flatnonzero(changed & (candidates.rows >= 0))
    chosen = chosen[np.argsort(candidates.rows[chosen])]
    rows = candidates.rows[chosen]
    sources = run.history.rework(sources, sources["flight"].take(rows).unique().to_pylist())
    columns = {
        "drawn_split": pa.array(SPLIT_NAMES).take(after.splits[chosen]),
        "zones": zones_column(map(after.zones.get, chosen.tolist())),
    }
    return with_columns(sources, columns, rows)


def _stand_as_they_were(run: Run, sources: pa.Table, overlap: Overlap | None) -> bool:
    """If so, what an earlier run said of the splits still holds."""
    assert run.base
    leaks = [each and each.leaked for each in (run.base.overlap, overlap)]
    if run.job.resplit or "split" in run.changed_settings or leaks[0] != leaks[1]:
        return False
    before, now = (
        each.select(["source", "drawn_split", "zones"])
        .filter(in_use(each) & is_labelled(each))
        .sort_by("source")
        for each in (run.history.sources, sources)
    )
    return bool(before.equals(now))
