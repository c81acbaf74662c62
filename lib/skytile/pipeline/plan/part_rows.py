"""Parts as the rows that go from `plan` to `write`, with their objects clipped already."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from skytile import images
from skytile.dataset.source_rows import (
    arrays_in,
    list_column,
    object_columns,
    object_fields,
    objects_in,
    sources_of,
)
from skytile.pipeline.plan.parts import Contents, Part

# The columns of its source that go with a part to `write`.
OF_THE_SOURCE = ("source", "flight", "size", "stamp", "header", "drawn_split", "zones")
PART = pa.struct(
    [
        ("id", pa.string()),
        ("shard", pa.string()),
        ("place", pa.int32()),  # in the shard
        ("split", pa.string()),
        ("scale", pa.float64()),
        ("estimated_bytes", pa.int64()),
        ("working_bytes", pa.int64()),
        ("has_difficult", pa.bool_()),
        ("windows", pa.large_list(pa.int32())),  # four numbers each
        ("piece_window", pa.large_list(pa.int32())),
        ("piece_visible", pa.large_list(pa.float64())),
        ("piece_listed", pa.large_list(pa.bool_())),
        *object_fields("piece"),
    ]
)


def part_columns(parts: Sequence[Part], shards: Sequence[str], places: Sequence[int]) -> pa.Array:
    plain = ("id", "split", "scale", "estimated_bytes", "has_difficult")
    columns: dict[str, Any] = {name: [getattr(part, name) for part in parts] for name in plain}
    columns |= {
        "shard": shards,
        "place": places,
        "working_bytes": [images.working_bytes(part.header, part.scale) for part in parts],
        "windows": list_column([part.windows for part in parts], np.int32),
        "piece_window": list_column([part.contents.window for part in parts], np.int32),
        "piece_visible": list_column([part.contents.visible for part in parts], np.float64),
        "piece_listed": list_column([part.contents.listed for part in parts], np.bool_),
        **object_columns("piece", [part.contents.shown for part in parts]),
    }
    arrays = [pa.array(columns[field.name], field.type) for field in PART]
    return pa.StructArray.from_arrays(arrays, fields=list(PART))


def parts_in(rows: pa.Table) -> Iterator[Part]:
    plain = rows.select(["id", "split", "scale", "estimated_bytes", "has_difficult"]).to_pylist()
    names = ("windows", "piece_window", "piece_visible", "piece_listed")
    for fields, source, shown, windows, window, visible, listed in zip(
        plain,
        sources_of(rows.select(OF_THE_SOURCE)),
        objects_in(rows, "piece"),
        *(arrays_in(rows[name]) for name in names),
        strict=True,
    ):
        assert source.header
        yield Part(
            source=source,
            header=source.header,
            windows=windows.reshape(-1, 4).astype(np.int64),
            contents=Contents(window, shown, visible, listed),
            **fields,
        )
