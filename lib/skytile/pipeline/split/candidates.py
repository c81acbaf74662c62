"""The sources that splitting looks at, in the form that `splits` takes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skytile.core.arrays import Bools, Floats, Ints
from skytile.dataset.overlap import ids_of, positions_in
from skytile.dataset.source_rows import decode_header
from skytile.geometry.grid import Grid
from skytile.overlap.footprints import FOOTPRINT_LENGTH, as_stored, footprints_of
from skytile.pipeline.context import Run
from skytile.pipeline.history import retiring
from skytile.pipeline.probe.classes import BOXES_FROM, boxes_of
from skytile.pipeline.table import (
    in_use,
    is_among,
    is_labelled,
    mask_of,
    rows_of,
    texts,
    with_columns,
)
from skytile.recipe import SPLITS
from skytile.sources.classes import ClassMap
from skytile.sources.source import MIXED
from skytile.splits.table import Table, with_given_splits

SPLIT_NAMES = (*SPLITS, MIXED)
_COLUMNS = (
    "source",
    "flight",
    "version",
    "given_split",
    "footprint",
    "drawn_split",
    "zones",
    "width",
    "height",
)
_PLACED_AT_ONCE = 4096


@dataclass(frozen=True, slots=True, eq=False)
class Candidates:
    """Each source that needs a split or holds ground, once, by path."""

    rows: Ints  # in the table of sources; -1 for one that has left
    ids: pa.Array  # in the overlap graph
    given: Ints
    before: Table  # as they stand
    table: Table  # with given splits, and the objects of those that have no split yet
    by_ground: bool  # whether pixels decide


def candidates_of(
    run: Run, sources: pa.Table, departed: pa.Table, classes: Sequence[str]
) -> tuple[pa.Table, Candidates]:
    recipe, sources = run.recipe, _with_footprints(sources, run.recipe.footprint)
    rows = _rows(run, sources, departed)
    ids = ids_of(rows["source"].to_pylist(), rows["version"].to_pylist())
    first = positions_in(ids, ids) == np.arange(len(ids))
    rows, ids = rows_of(rows, first), ids.filter(first)

    places, given, before = rows["row"].to_numpy(), _numbers(rows, "given_split"), _table_of(rows)
    table = _with_objects(
        with_given_splits(before, given, recipe), sources, places, ClassMap(classes, recipe)
    )
    by_ground = (
        recipe.split_by == "auto" and len(table) > 0 and (recipe.holds_out or table.holds_out)
    )
    return sources, Candidates(places, ids, given, before, table, bool(by_ground))


def _with_footprints(sources: pa.Table, width_m: float | None) -> pa.Table:
    """Also those that need no split go on the report's map."""
    unplaced = mask_of(sources["footprint"].is_null()) | mask_of(sources["drawn_split"].is_null())
    has_place = mask_of(pc.match_substring_regex(sources["header"], '"(geotag|georeference)":{'))
    headers = sources["header"].filter(rows := unplaced & has_place)
    chunks = (
        headers[at : at + _PLACED_AT_ONCE].to_pylist()
        for at in range(0, len(headers), _PLACED_AT_ONCE)
    )
    stored = (as_stored(footprints_of(list(map(decode_header, each)), width_m)) for each in chunks)
    kind = sources["footprint"].type
    return with_columns(
        sources,
        {"footprint": pa.chunked_array((pa.array(each, kind) for each in stored), kind)},
        rows,
    )


def _rows(run: Run, sources: pa.Table, departed: pa.Table) -> pa.Table:
    def with_place(table: pa.Table, places: Ints, is_used: Bools) -> pa.Table:
        return (
            table.select(_COLUMNS).append_column("row", [places]).append_column("in_use", [is_used])
        )

    used = in_use(sources) & is_labelled(sources)
    # Sources that are set aside or gone may come back, so they still hold their ground.
    holds = mask_of(sources["drawn_split"].is_valid()) & ~is_among(sources["status"], ["duplicate"])
    present = rows_of(with_place(sources, np.arange(len(sources)), used), used | holds)
    gone = pa.concat_tables([retiring(departed), run.history.retired[::-1]])[
        : 0 if run.job.resplit else None
    ]
    gone = gone.filter(is_among(gone["status"], ["set_aside"]))
    gone = with_place(gone, np.full(len(gone), -1), np.zeros(len(gone), bool))
    rows = pa.concat_tables([present, gone])
    return rows.take(pc.sort_indices(rows["source"]))


def _numbers(rows: pa.Table, column: str) -> Ints:
    return positions_in(rows[column], pa.array(SPLIT_NAMES))


def _table_of(rows: pa.Table) -> Table:
    """With no regard to given splits or pixels, and without objects."""
    zoned = np.flatnonzero(rows["zones"].is_valid().to_numpy())
    zones = (Grid(**each) for each in rows["zones"].take(zoned).to_pylist())
    footprints: Floats = np.full((len(rows), FOOTPRINT_LENGTH), np.nan)
    stated = pc.list_flatten(rows["footprint"]).to_numpy().reshape(-1, FOOTPRINT_LENGTH)
    footprints[rows["footprint"].is_valid().to_numpy()] = stated
    sizes = np.column_stack([rows[side].fill_null(1) for side in ("width", "height")])
    nowhere, flights = np.zeros(len(rows), bool), rows["flight"].unique()
    return Table(
        paths=rows["source"].to_pylist(),
        flights=positions_in(rows["flight"], flights),
        flight_names=flights.to_pylist(),
        sizes=sizes.astype(np.int64),
        footprints=footprints,
        splits=_numbers(rows, "drawn_split"),
        given=nowhere,
        in_use=mask_of(rows["in_use"]),
        unseen=nowhere,
        plain=nowhere,
        zones=dict(zip(zoned.tolist(), zones, strict=True)),
    )


def _with_objects(table: Table, sources: pa.Table, places: Ints, class_map: ClassMap) -> Table:
    """Those of the loose sources, which are the only ones that a draw weighs."""
    candidate = np.full(len(sources), -1)
    candidate[places[table.loose]] = np.flatnonzero(table.loose)
    if not (loose := candidate >= 0).any():
        return table
    boxes = boxes_of(rows_of(sources, loose, BOXES_FROM), class_map)
    rows = candidate[loose][boxes.row]
    order = slice(None) if (np.diff(rows) >= 0).all() else np.argsort(rows, kind="stable")
    has_blanks = loose & mask_of(pc.match_substring(sources["header"], '"blank":{'))
    headers = map(decode_header, texts(sources, "header", has_blanks))
    return replace(
        table,
        object_rows=rows[order],
        object_classes=boxes.category[order],
        object_boxes=boxes.xyxy[order],
        blank={
            row: header.blank
            for row, header in zip(candidate[has_blanks].tolist(), headers, strict=True)
            if header and header.blank
        },
    )
