"""The sources manifest. Each row keeps its source's objects, so labels are read only once."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise, repeat
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from skytile.dataset.ground_columns import CAPTURE, capture_of
from skytile.geometry.grid import Grid
from skytile.geometry.objects import Labels, Objects
from skytile.sources.header import Header
from skytile.sources.notices import Notice
from skytile.sources.source import Source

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
        **CAPTURE,
    }
)
_TALLY = pa.struct({"split": pa.string(), "category": pa.int64(), "objects": pa.int64()})
_ZONES = pa.struct({"columns": pa.int32(), "cells": pa.binary()})
_DROPPED = pa.struct({"part": pa.string(), "window": pa.int32(), "step": pa.string()})
# What a run needs of the sources in flights that have not changed, by the step that fills it in.
LIGHT = pa.schema(
    [
        *PUBLIC,
        # probe
        ("size", pa.int64()),
        ("stamp", pa.string()),
        ("label_stamp", pa.string()),  # of all that bears on its labels
        ("given_split", pa.string()),  # by the user's own folders or lists
        ("version", pa.string()),
        ("head_checksum", pa.string()),
        ("label_count", pa.int64()),  # null for an unlabelled source
        ("evidence", _COUNTS),  # that its labels give about its flight
        ("notices", pa.list_(pa.struct(dict.fromkeys(Notice._fields, pa.string())))),
        # split
        ("footprint", _NUMBERS),
        ("drawn_split", pa.string()),
        ("zones", _ZONES),
        # plan
        ("tally", pa.list_(_TALLY)),
        ("lost_by_reason", _COUNTS),
        ("notes", _COUNTS),
        ("parts", pa.map_(pa.string(), pa.string())),
        # write
        ("checksum", pa.string()),  # of the whole file, once that has been read
        ("damage", pa.string()),  # It matters only while the source needs tiles.
        ("dropped", pa.list_(_DROPPED)),  # tiles, by the user's steps
    ]
)
# Each is one flat list a row, of this type and with this many values an object.
_FLAT = {
    "xyxy": (np.float64, 4),
    "category": (np.int64, 1),
    "id": (np.int64, 1),
    "ignored": (np.bool_, 1),
    "difficult": (np.bool_, 1),
}
# Likewise, but null where no object has one.
_OPTIONAL = {"corners": 8, "points": 2}
_OUTLINES = pa.list_(pa.list_(_NUMBERS))


def object_fields(prefix: str) -> list[pa.Field]:
    flat = {name: pa.large_list(pa.from_numpy_dtype(dtype)) for name, (dtype, _) in _FLAT.items()}
    kinds = flat | {"outlines": _OUTLINES} | dict.fromkeys(_OPTIONAL, _NUMBERS)
    return [pa.field(f"{prefix}_{name}", kind) for name, kind in kinds.items()]


_LABELS = pa.schema(
    [
        ("label_names", pa.string()),  # JSON; null for an unlabelled source
        ("label_notes", _COUNTS),
        ("label_lost", _COUNTS),
        ("label_reviewed", _NUMBERS),
        *object_fields("label"),
    ]
)
LABEL_COLUMNS = tuple(_LABELS.names)
SOURCES = pa.schema([*LIGHT, ("header", pa.string()), *_LABELS])  # The header is JSON.
_NO_LABELS = Labels(Objects.of())


def list_column(arrays: Sequence[NDArray[Any]], dtype: Any) -> pa.Array:
    """Each array, flattened, as one row."""
    flat = np.concatenate([np.empty(0, dtype), *(each.ravel() for each in arrays)]).astype(dtype)
    return pa.LargeListArray.from_arrays(np.cumsum([0, *(each.size for each in arrays)]), flat)


def arrays_in(column: pa.ChunkedArray, width: int = 1) -> list[NDArray[Any]]:
    """The reverse. A null is empty."""
    values = pc.list_flatten(column).to_numpy()
    values = values.reshape(-1, width) if width > 1 else values
    stops = np.cumsum(pc.list_value_length(column).fill_null(0).to_numpy()) // width
    return [values[start:stop] for start, stop in pairwise([0, *stops.tolist()])]


def object_columns(prefix: str, objects: Sequence[Objects]) -> dict[str, pa.Array]:
    columns = {
        name: list_column([getattr(each, name) for each in objects], dtype)
        for name, (dtype, _) in _FLAT.items()
    }
    outlines = (None if each.outlines is None else each.outlines.tolist() for each in objects)
    columns["outlines"] = pa.array(outlines, _OUTLINES)
    for name in _OPTIONAL:
        values = (getattr(each, name) for each in objects)
        columns[name] = pa.array([None if v is None else v.ravel() for v in values], _NUMBERS)
    return {f"{prefix}_{name}": column for name, column in columns.items()}


def objects_in(table: pa.Table, prefix: str) -> Iterator[Objects]:
    columns: dict[str, list[Any]] = {
        name: arrays_in(table[f"{prefix}_{name}"], width) for name, (_, width) in _FLAT.items()
    }
    outlines = table[f"{prefix}_outlines"].to_pylist()
    columns["outlines"] = [
        each if each is None else np.fromiter(each, object, len(each)) for each in outlines
    ]
    for name, width in _OPTIONAL.items():
        if (column := table[f"{prefix}_{name}"]).null_count < len(column):
            arrays = zip(arrays_in(column, width), column.is_valid().to_pylist(), strict=True)
            columns[name] = [array if is_valid else None for array, is_valid in arrays]
    return (
        Objects(**dict(zip(columns, row, strict=True)))
        for row in zip(*columns.values(), strict=True)
    )


def label_columns(labels: Sequence[Labels | None]) -> dict[str, Any]:
    known = [each or _NO_LABELS for each in labels]
    names = [each.names if each else None for each in labels]
    lists: dict[object, int] = {
        each: index for index, each in enumerate(dict.fromkeys(n for n in names if n is not None))
    }
    texts = pa.array(map(msgspec.json.encode, lists), pa.string())
    return {
        "label_count": [each and each.count for each in labels],
        "label_names": pa.DictionaryArray.from_arrays(
            pa.array(map(lists.get, names), pa.int32()), texts
        ),
        "label_notes": [each.notes for each in known],
        "label_lost": [each.lost for each in known],
        "label_reviewed": [None if e.reviewed is None else e.reviewed.ravel() for e in known],
        **object_columns("label", [each.objects for each in known]),
    }


def is_whole_header(text: str) -> bool:
    """Whether a stored header has every field that this version reads."""
    return msgspec.json.encode(decode_header(text)).decode() == text


def header_columns(headers: Sequence[Header | None]) -> dict[str, Any]:
    positions, captures = list(map(_position, headers)), list(map(capture_of, headers))
    return {
        **{name: [each[name] for each in captures] for name in CAPTURE},
        "header": [each and msgspec.json.encode(each) for each in headers],
        "width": [each and each.width for each in headers],
        "height": [each and each.height for each in headers],
        "latitude": [latitude for latitude, _ in positions],
        "longitude": [longitude for _, longitude in positions],
    }


def zones_column(zones: Iterable[Grid | None]) -> pa.Array:
    return pa.array([each and (each.columns, each.cells) for each in zones], _ZONES)


def _position(header: Header | None) -> tuple[float | None, float | None]:
    if header and header.geotag:
        return header.geotag.latitude, header.geotag.longitude
    if header and header.georeference and (corners := header.georeference.corners):
        return sum(corners[1::2]) / 4, sum(corners[::2]) / 4
    return None, None


def _tally(rows: list[dict[str, Any]]) -> dict[str, dict[int, int]]:
    tally: dict[str, dict[int, int]] = {}
    for row in rows:
        tally.setdefault(row["split"], {})[row["category"]] = row["objects"]
    return tally


def decode_header(text: str | None) -> Header | None:
    return None if text is None else msgspec.json.decode(text, type=Header)


@lru_cache(maxsize=64)
def decode_names(text: str) -> tuple[str, ...]:
    return tuple(msgspec.json.decode(text))


# For each column that is a field of `Source`: the field, and how to read a value that is not null.
_FIELDS: dict[str, tuple[str, Any]] = {
    **{
        name: (name, None)
        for name in ("flight", "size", "stamp", "version", "head_checksum", "status", "reason")
    },
    "source": ("path", None),
    "header": ("header", decode_header),
    "drawn_split": ("split", None),
    "zones": ("zones", lambda zones: Grid(**zones)),
    "footprint": ("footprint", tuple),
    "tally": ("tally", _tally),
    "lost_by_reason": ("lost", dict),
    "parts": ("parts", dict),
}


def sources_of(table: pa.Table) -> Iterator[Source]:
    """From whichever of the manifest's columns the table has."""
    names = [name for name in _FIELDS if name in table.column_names]
    readers = [_FIELDS[name] for name in names]
    labels = _labels_in(table) if "label_names" in table.column_names else repeat(None)
    for each, *values in zip(labels, *(table[name].to_pylist() for name in names), strict=False):
        fields = {
            field: read(value) if read else value
            for (field, read), value in zip(readers, values, strict=True)
            if value is not None
        }
        yield Source(labels=each, **fields)


def _labels_in(table: pa.Table) -> Iterator[Labels | None]:
    lists = table["label_names"].dictionary_encode().combine_chunks()
    names = list(map(decode_names, lists.dictionary.to_pylist()))
    rest = (table[f"label_{name}"].to_pylist() for name in ("notes", "lost", "reviewed"))
    for index, objects, notes, lost, reviewed in zip(
        lists.indices.to_pylist(), objects_in(table, "label"), *rest, strict=True
    ):
        if index is None:
            yield None
        else:
            xyxy = None if reviewed is None else np.reshape(reviewed, (-1, 4))
            yield Labels(objects, names[index], dict(notes or ()), dict(lost or ()), xyxy)
