"""The table that splitting works on, from a survey's sources and the manifests' rows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skytile.core.arrays import Floats, Ints
from skytile.core.classes import ClassMap
from skytile.core.grid import Grid
from skytile.core.groups import by_key
from skytile.core.recipe import SPLITS, Recipe
from skytile.core.source import MIXED, Source
from skytile.dataset.overlap import ids_of, positions_in
from skytile.dataset.source_rows import LIGHT, shown_split
from skytile.overlap.footprints import FOOTPRINT_LENGTH
from skytile.pipeline.history import where
from skytile.pipeline.survey import Survey
from skytile.splits.shares import NO_SPLIT
from skytile.splits.table import Table

SPLIT_NAMES = (*SPLITS, MIXED)
_FIELDS = ("flight", "version", "status", "given_split", "footprint")
_COLUMNS = pa.schema(
    map(LIGHT.field, ("source", *_FIELDS, "split", "drawn_split", "zones", "width", "height"))
)


def rows_of(survey: Survey) -> tuple[pa.Table, pa.Array]:
    """Each source that needs a split or holds ground, once, by path; and its id in the graph."""
    # Sources that are set aside or gone may come back, so they still hold their ground.
    present = [survey.settled.select(_COLUMNS.names), _table_of(survey.sources.values())]
    gone = [_table_of(survey.retiring), survey.retired.select(_COLUMNS.names)[::-1]]
    rows = pa.concat_tables(
        [
            where(pa.concat_tables(present), "status", ["duplicate"], inside=False),
            where(pa.concat_tables(gone), "status", ["set_aside"]),
        ]
    )
    rows = rows.filter(
        (numbers_of(rows, "split") != NO_SPLIT) | (numbers_of(rows, "drawn_split") != NO_SPLIT)
    )
    rows = rows.take(pc.sort_indices(rows["source"]))
    ids = ids_of(rows["source"].to_pylist(), rows["version"].to_pylist())
    first = positions_in(ids, ids) == np.arange(len(ids))
    return rows.filter(first), ids.filter(first)


def _table_of(sources: Iterable[Source]) -> pa.Table:
    rows = [
        {name: getattr(source, name) for name in _FIELDS}
        | {
            "source": source.path,
            # Any split's name marks it as labelled and in use, also before it has its own.
            "split": shown_split(source) or (MIXED if source.in_use else None),
            "drawn_split": source.split,
            "zones": source.zones and (source.zones.columns, source.zones.cells),
            "width": source.header and source.header.width,
            "height": source.header and source.header.height,
        }
        for source in sources
    ]
    return pa.table({name: [row[name] for row in rows] for name in _COLUMNS.names}, _COLUMNS)


def numbers_of(rows: pa.Table, column: str) -> Ints:
    return positions_in(rows[column], pa.array(SPLIT_NAMES))


def table_of(rows: pa.Table) -> Table:
    """As the sources stand, with no regard to given splits or pixels, and without objects."""
    zoned = np.flatnonzero(rows["zones"].is_valid().to_numpy())
    zones = (Grid(**each) for each in rows["zones"].take(zoned).to_pylist())
    footprints: Floats = np.full((len(rows), FOOTPRINT_LENGTH), np.nan)
    stated = pc.list_flatten(rows["footprint"]).to_numpy().reshape(-1, FOOTPRINT_LENGTH)
    footprints[rows["footprint"].is_valid().to_numpy()] = stated
    nowhere = np.zeros(len(rows), bool)
    return Table(
        paths=rows["source"].to_pylist(),
        flights=by_key(rows["flight"].to_pylist()),
        sizes=np.column_stack([rows[side].fill_null(1) for side in ("width", "height")]).astype(
            np.int64
        ),
        footprints=footprints,
        splits=numbers_of(rows, "drawn_split"),
        given=nowhere,
        in_use=numbers_of(rows, "split") != NO_SPLIT,
        unseen=nowhere,
        plain=nowhere,
        zones=dict(zip(zoned.tolist(), zones, strict=True)),
    )


def with_objects(
    table: Table, sources: Mapping[str, Source], classes: Sequence[str], recipe: Recipe
) -> Table:
    """Those of the loose sources, which are the only ones that a draw weighs."""
    class_map = ClassMap(classes, recipe)
    loose = {row: sources[table.paths[row]] for row in np.flatnonzero(table.loose).tolist()}
    objects = [class_map.apply(source.labels) for source in loose.values()]
    if not objects:
        return table
    real = ~np.concatenate([each.ignored for each in objects])
    return replace(
        table,
        object_rows=np.repeat(list(loose), list(map(len, objects)))[real],
        object_classes=np.concatenate([each.category for each in objects])[real],
        object_boxes=np.concatenate([each.xyxy for each in objects])[real],
        blank={r: s.header.blank for r, s in loose.items() if s.header and s.header.blank},
    )
