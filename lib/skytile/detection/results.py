"""The table of a flight's detections, and the files that `predict` makes of such tables."""

import io
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skytile.core.objects import as_xywh
from skytile.detection.detections import Detections
from skytile.detection.inference import Detected
from skytile.storage import Sink

_BOX = ("xmin", "ymin", "xmax", "ymax")
ROWS = pa.schema(
    dict.fromkeys(("source", "flight", "class"), pa.string())
    | dict.fromkeys(("score", *_BOX), pa.float64())
    | {"corners": pa.list_(pa.float64())}
)
_ROWS_AT_ONCE = 10_000


class Ids(NamedTuple):
    """COCO's, from 1."""

    images: Mapping[str, int]
    categories: Mapping[str, int]


def rows_of(flight: str, images: Sequence[Detected]) -> pa.Table:
    found = Detections.joined([image.found for image in images])
    owner = np.arange(len(images)).repeat([len(image.found) for image in images])
    columns = {
        "source": pa.array([image.path for image in images]).take(owner),
        "flight": [flight] * len(found),
        "class": found.classes,
        "score": found.score.round(5),
        **dict(zip(_BOX, found.xyxy.round(2).T, strict=True)),
        "corners": [None] * len(found) if found.corners is None else list(found.corners.round(2)),
    }
    return pa.table(columns, ROWS)


def _coco(tables: Iterable[pa.Table], ids: Ids, sink: Sink) -> None:
    def results(rows: pa.Table) -> Iterator[dict[str, Any]]:
        boxes = as_xywh(np.column_stack([rows[name] for name in _BOX])).round(2).tolist()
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
            writer.write_table(table.replace_schema_metadata())


def _csv(tables: Iterable[pa.Table], ids: Ids, sink: Sink) -> None:
    from pyarrow.csv import CSVWriter

    def flat(table: pa.Table) -> pa.Table:
        corners = pc.binary_join(table["corners"].cast(pa.list_(pa.string())), " ")
        return table.set_column(ROWS.names.index("corners"), "corners", corners)

    with CSVWriter(_File(sink), flat(ROWS.empty_table()).schema) as writer:
        for table in tables:
            writer.write_table(flat(table.replace_schema_metadata()))


WRITERS: dict[str, Callable[[Iterable[pa.Table], Ids, Sink], None]] = {
    ".json": _coco,
    ".parquet": _parquet,
    ".csv": _csv,
}
