"""The step that gives each labelled source its split."""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from skytile.core.recipe import Recipe
from skytile.core.source import Source
from skytile.core.splits.footprints import as_stored, footprints_of
from skytile.pipeline.engine import Engine
from skytile.pipeline.splitting.by_ground import split_by_ground
from skytile.pipeline.splitting.by_name import split_by_name
from skytile.pipeline.splitting.known import headers_of, is_loose, is_returning
from skytile.pipeline.splitting.remarks import on_dataset
from skytile.storage import Store


def split_sources(
    fresh: Sequence[Source], settled: pa.Table, recipe: Recipe, store: Store, engine: Engine
) -> tuple[list[Source], list[str]]:
    """The fresh sources with their splits, and sentences for the summary.

    `settled` has the LIGHT columns of all other sources. No split that is set ever changes.
    """
    sources = list(map(_as_given, fresh))
    remarks: list[str] = []
    draws = any(map(is_loose, sources))
    if recipe.split_by == "auto" and (draws or any(map(is_returning, sources))):
        sources, remarks = split_by_ground(sources, settled, recipe, store, engine)
    elif draws:
        sources, remarks = split_by_name(sources, settled, recipe)
    sources = _with_footprints(sources, recipe)
    return sources, remarks + on_dataset(sources, settled, recipe, just_drawn=draws)


def _as_given(source: Source) -> Source:
    if source.given_split is None or source.labels is None:
        return source
    return replace(source, split=source.given_split, zones=None, status="tiled", reason=None)


def _with_footprints(sources: list[Source], recipe: Recipe) -> list[Source]:
    """Those that no draw has placed still go on the map, and later flights may meet them."""
    rows = [row for row, each in enumerate(sources) if each.footprint is None or not each.split]
    footprints = footprints_of(headers_of(sources[row] for row in rows), recipe.footprint)
    for row, footprint in zip(rows, as_stored(footprints), strict=True):
        if footprint:
            sources[row] = replace(sources[row], footprint=footprint)
    return sources
