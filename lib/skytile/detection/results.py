"""The table of a flight's detections, and the files that `predict` makes of such tables."""

import io
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skytile.detection.objects import features_of
from skytile.geometry.objects import as_xywh
from skytile.storage import Sink

BOX = ("xmin", "ymin", "xmax", "ymax")
ROWS = pa.schema(
    dict.fromkeys(("source", "flight", "class"), pa.string())
    | dict.fromkeys(("score", *BOX), pa.float64())
    | {"corners": pa.list_(pa.float64()), "object": pa.int64()}
    | dict.fromkeys(("longitude", "latitude", "spread_m", "spread_px"), pa.float64())
)
_ROWS_AT_ONCE = 10_000


class Ids(NamedTuple):
    """COCO's, from 1."""

    images: Mapping[str, int]
    categories: Mapping[str, int]


def _coco(tables: Iterable[pa.Table], ids: Ids, sink: Sink) -> None:
    def results(rows: pa.Table) -> Iterator[dict[str, Any]]:
        boxes = as_xywh(np.column_stack([rows[name] for name in BOX])).round(2).tolist()
        for row, box in zip(rows.to_pylist(), boxes, strict=True):
            result = {
                "image_id": ids.images[row["source"]],
                "file_name": row["source"],
                "category_id": ids.categories[row["class"]],
                "bbox": box,
                "score": row["score"],
            }
            yield result | ({"segmentation": [row["corners"]]} if row["corners"] else {})

    pieces = (piece for table in tables for piece in table.to_batches(_ROWS_AT_ONCE))
    _json_list(map(results, pieces), sink)
    sink([b"\n"])


def _geojson(tables: Iterable[pa.Table], ids: Ids, sink: Sink) -> None:
    sink([b'{"type":"FeatureCollection","features":'])
    _json_list(map(features_of, tables), sink)
    sink([b"}\n"])


def _json_list(groups: Iterable[Iterable[dict[str, Any]]], sink: Sink) -> None:
    sink([b"["])
    separator = b"\n"
    for group in groups:
        if text := b",\n".join(map(msgspec.json.encode, group)):
            sink([separator, text])
            separator = b",\n"
    sink([b"\n]"])


class _File(io.RawIOBase):
    def __init__(self, sink: Sink) -> None:
        self._sink = sink

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._sink([bytes(data)])
        return len(data)


def _parquet(tables: Iterable[pa.Table], ids: Ids, sink: Sink) -> None:
    from pyarrow.parquet import ParquetWriter

    with ParquetWriter(_File(sink), ROWS, compression="zstd") as writer:
        for table in tables:
            writer.write_table(table)


def _csv(tables: Iterable[pa.Table], ids: Ids, sink: Sink) -> None:
    from pyarrow.csv import CSVWriter

    def flat(table: pa.Table) -> pa.Table:
        corners = pc.binary_join(table["corners"].cast(pa.list_(pa.string())), " ")
        return table.set_column(ROWS.names.index("corners"), "corners", corners)

    with CSVWriter(_File(sink), flat(ROWS.empty_table()).schema) as writer:
        for table in tables:
            writer.write_table(flat(table))


WRITERS: dict[str, Callable[[Iterable[pa.Table], Ids, Sink], None]] = {
    ".json": _coco,
    ".parquet": _parquet,
    ".csv": _csv,
    ".geojson": _geojson,
}
