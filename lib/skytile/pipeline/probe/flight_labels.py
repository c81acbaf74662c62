"""What is decided for a whole flight, once each of its images' labels has been read."""

from collections import Counter, defaultdict

import pyarrow as pa
import pyarrow.compute as pc

from skytile.core.arrays import Bools
from skytile.dataset.notes import TAKEN_AS_EMPTY
from skytile.dataset.source_rows import label_columns
from skytile.geometry.objects import Labels, Objects
from skytile.labels.missing import other_bands
from skytile.labels.request import FROM_LAYER
from skytile.labels.yolo_rows import Evidence, reading_of
from skytile.pipeline.table import (
    flights_of,
    has_key,
    is_among,
    is_labelled,
    mask_of,
    texts,
    with_columns,
)
from skytile.recipe import Recipe

_NOTHING = Labels(Objects.of(), notes={TAKEN_AS_EMPTY: 1})


def sources_to_reread(sources: pa.Table, before: pa.Table) -> dict[str, Evidence]:
    """The sources whose YOLO rows their flight's evidence gives another meaning, each with that
    evidence. Those just read went by their own rows, and the others by their flight as it was."""
    reworked = mask_of(sources["reworked"])
    rows = _evidence(sources, reworked)
    now = _by_flight(rows)
    earlier = _by_flight(
        _evidence(before, is_among(before["flight"], flights_of(sources, reworked)))
    )
    stale = set(texts(sources, "source", mask_of(sources["stale"]))) if rows else set()
    return {
        path: now[flight]
        for path, flight, own in rows
        if reading_of(own, now[flight])
        != reading_of(own, own if path in stale else earlier[flight])
    }


def _evidence(table: pa.Table, rows: Bools) -> list[tuple[str, str, Evidence]]:
    as_lists = table["evidence"].cast(pa.list_(table["evidence"].type.field(0)))
    rows = rows & mask_of(pc.greater(pc.list_value_length(as_lists), 0))
    columns = (texts(table, name, rows) for name in ("source", "flight"))
    evidence = table["evidence"].filter(rows).to_pylist()
    return list(zip(*columns, map(dict, evidence), strict=True))


def _by_flight(rows: list[tuple[str, str, Evidence]]) -> dict[str, Counter[str]]:
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for _, flight, evidence in rows:
        totals[flight].update(evidence)
    return totals


def with_missing_labels(sources: pa.Table, recipe: Recipe) -> pa.Table:
    """Takes sources with no labels as empty, or no longer, as `--missing-labels` says."""
    reworked, was_empty = (
        mask_of(sources["reworked"]),
        has_key(sources["label_notes"], TAKEN_AS_EMPTY),
    )
    has_file = is_labelled(sources) & ~was_empty
    missing = reworked & ~has_file & ~is_among(sources["status"], ["set_aside"])
    empty = missing & (recipe.missing_labels == "empty")
    if empty.any():
        # A map layer says nothing of the camera's frames beside its raster.
        beside = reworked & has_file & ~has_key(sources["evidence"], FROM_LAYER)
        empty &= is_among(sources["flight"], flights_of(sources, beside))
        bands = other_bands(texts(sources, "source", empty), texts(sources, "source", beside))
        empty &= ~is_among(sources["source"], bands)
    if not (changed := missing & (empty != was_empty)).any():
        return sources
    labels = [_NOTHING if is_empty else None for is_empty in empty[changed]]
    return with_columns(sources, {**label_columns(labels), "stale": True}, changed)
