"""The sources manifest. Each row keeps its source's objects, so labels are read only once."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from skytile.core.grid import Grid
from skytile.core.header import Header
from skytile.core.notices import Notice
from skytile.core.objects import Labels, Objects
from skytile.core.recipe import UNLABELLED
from skytile.core.source import Source

_COUNTS = pa.map_(pa.string(), pa.int64())
_NUMBERS = pa.list_(pa.float64())

# What `Dataset.sources` shows.
PUBLIC = pa.schema(
    {
        "source": pa.string(),
        "flight": pa.string(),
        "split": pa.string(),
        "status": pa.string(),
        "reason": pa.string(),
        "width": pa.int32(),
        "height": pa.int32(),
        "objects": pa.int64(),
        "lost": pa.int64(),
        "latitude": pa.float64(),
        "longitude": pa.float64(),
    }
)
# Columns that are a field of `Source` as it stands.
_FIELDS = {
    "size": pa.int64(),
    "stamp": pa.string(),
    "label_stamp": pa.string(),
    "given_split": pa.string(),
    "version": pa.string(),
    "head_checksum": pa.string(),
    "checksum": pa.string(),
    "footprint": _NUMBERS,
    "notes": _COUNTS,
    "damage": pa.string(),
    "evidence": _COUNTS,
    "notices": pa.list_(pa.struct(dict.fromkeys(Notice._fields, pa.string()))),
    "parts": pa.map_(pa.string(), pa.string()),
}
_TALLY = pa.struct({"split": pa.string(), "category": pa.int64(), "objects": pa.int64()})
# What a run needs of the sources in flights that have not changed.
LIGHT = pa.schema(
    [
        *PUBLIC,
        *_FIELDS.items(),
        ("drawn_split", pa.string()),
        ("zones", pa.struct({"columns": pa.int32(), "cells": pa.binary()})),
        ("tally", pa.list_(_TALLY)),
        ("lost_by_reason", _COUNTS),
    ]
)
# Each is one flat list a source, of this type and with this many values an object.
_OBJECT_COLUMNS = {
    "xyxy": (np.float64, 4),
    "category": (np.int64, 1),
    "id": (np.int64, 1),
    "ignored": (np.bool_, 1),
    "difficult": (np.bool_, 1),
}
SOURCES = pa.schema(
    [
        *LIGHT,
        ("header", pa.string()),  # JSON
        ("label_names", pa.string()),  # JSON; null for an unlabelled source
        ("label_notes", _COUNTS),
        ("label_lost", _COUNTS),
        *(
            (f"label_{name}", pa.large_list(pa.from_numpy_dtype(dtype)))
            for name, (dtype, _) in _OBJECT_COLUMNS.items()
        ),
        ("label_outlines", pa.list_(pa.list_(_NUMBERS))),
        ("label_corners", _NUMBERS),
        ("label_points", _NUMBERS),
        ("label_reviewed", _NUMBERS),
    ]
)
_NO_LABELS = Labels(Objects.of())


def shown_split(source: Source) -> str | None:
    if not source.in_use:
        return None
    return UNLABELLED if source.labels is None else source.split


def _row(source: Source) -> dict[str, Any]:
    header, labels = source.header, source.labels or _NO_LABELS
    objects = labels.objects
    tally = [
        (split, category, count)
        for split, counts in source.tally.items()
        for category, count in counts.items()
    ]
    latitude, longitude = _position(header)
    return {name: getattr(source, name) for name in _FIELDS} | {
        "source": source.path,
        "flight": source.flight,
        "split": shown_split(source),
        "status": source.status,
        "reason": source.reason,
        "width": header and header.width,
        "height": header and header.height,
        "objects": sum(count for _, _, count in tally) + sum(source.lost.values()),
        "lost": sum(source.lost.values()),
        "latitude": latitude,
        "longitude": longitude,
        "drawn_split": source.split,
        "zones": source.zones and (source.zones.columns, source.zones.cells),
        "tally": tally,
        "lost_by_reason": source.lost,
        "header": header and msgspec.json.encode(header),
        "label_names": source.labels and _encode_names(labels.names),
        "label_notes": labels.notes,
        "label_lost": labels.lost,
        "label_outlines": None if objects.outlines is None else objects.outlines.tolist(),
        "label_corners": None if objects.corners is None else objects.corners.ravel(),
        "label_points": None if objects.points is None else objects.points.ravel(),
        "label_reviewed": None if labels.reviewed is None else labels.reviewed.ravel(),
    }


def _position(header: Header | None) -> tuple[float | None, float | None]:
    if header and header.geotag:
        return header.geotag.latitude, header.geotag.longitude
    if header and header.georeference and (corners := header.georeference.corners):
        return sum(corners[1::2]) / 4, sum(corners[::2]) / 4
    return None, None


def table_of(sources: Sequence[Source]) -> pa.Table:
    rows = list(map(_row, sources))
    columns = {}
    objects = [(source.labels or _NO_LABELS).objects for source in sources]
    offsets = np.cumsum([0, *map(len, objects)])
    for name, (dtype, width) in _OBJECT_COLUMNS.items():
        flat: Any = np.concatenate([getattr(each, name).ravel() for each in objects], dtype=dtype)
        columns[f"label_{name}"] = pa.LargeListArray.from_arrays(offsets * width, flat)
    for field in SOURCES:
        if field.name not in columns:
            columns[field.name] = pa.array([row[field.name] for row in rows], field.type)
    return pa.table([columns[name] for name in SOURCES.names], schema=SOURCES)


def sources_of(table: pa.Table) -> Iterator[Source]:
    arrays = {}
    for name, (_, width) in _OBJECT_COLUMNS.items():
        values = table[f"label_{name}"].combine_chunks().flatten().to_numpy(zero_copy_only=False)
        arrays[name] = values.reshape(-1, width) if width > 1 else values
    offsets = table["label_id"].combine_chunks().offsets.to_numpy()
    rows = table.drop_columns([f"label_{name}" for name in _OBJECT_COLUMNS]).to_pylist()
    for row, (start, stop) in zip(rows, pairwise(offsets - offsets[0]), strict=True):
        yield _source(row, {name: values[start:stop] for name, values in arrays.items()})


def _source(row: dict[str, Any], arrays: dict[str, Any]) -> Source:
    labels = None
    if row["label_names"] is not None:
        if (outlines := row["label_outlines"]) is not None:
            arrays["outlines"] = np.fromiter(outlines, object, len(outlines))
        if (corners := row["label_corners"]) is not None:
            arrays["corners"] = np.reshape(corners, (-1, 8))
        if (points := row["label_points"]) is not None:
            arrays["points"] = np.reshape(points, (-1, 2))
        names = decode_names(row["label_names"])
        labels = Labels(
            Objects(**arrays), names, dict(row["label_notes"]), dict(row["label_lost"] or ())
        )
        if (reviewed := row["label_reviewed"]) is not None:
            labels = replace(labels, reviewed=np.reshape(reviewed, (-1, 4)))
    tally: dict[str, dict[int, int]] = {}
    for count in row["tally"]:
        tally.setdefault(count["split"], {})[count["category"]] = count["objects"]
    fields: dict[str, Any] = {name: row[name] for name in _FIELDS} | {
        "footprint": row["footprint"] and tuple(row["footprint"]),
        "notes": dict(row["notes"]),
        "parts": dict(row["parts"]),
        "evidence": dict(row["evidence"] or ()),
        "notices": [Notice(**each) for each in row["notices"] or ()],
    }
    return Source(
        path=row["source"],
        flight=row["flight"],
        header=row["header"] and msgspec.json.decode(row["header"], type=Header),
        labels=labels,
        split=row["drawn_split"],
        zones=row["zones"] and Grid(**row["zones"]),
        status=row["status"],
        reason=row["reason"],
        tally=tally,
        lost=dict(row["lost_by_reason"]),
        **fields,
    )


_encode_names = lru_cache(maxsize=64)(msgspec.json.encode)


@lru_cache(maxsize=64)
def decode_names(text: str) -> tuple[str, ...]:
    return tuple(msgspec.json.decode(text))
