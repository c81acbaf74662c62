"""Parquet tables, with the columns of a CSV table. Lists and WKB stand for their text."""

from collections.abc import Iterator
from typing import Any

from skytile.labels.label_file import LabelFile, over_limit
from skytile.labels.limits import MAX_FILE_BYTES, MAX_TABLE_ROWS
from skytile.labels.records import Format, ParsedFile
from skytile.labels.tables.columns import (
    Columns,
    columns_by_heading,
    columns_by_position,
    find_columns,
    hint_at_labels,
    hint_at_log,
)
from skytile.labels.tables.rows import Row
from skytile.labels.tables.table import read_table, refuse_if_labels

# Points, polygons and several of either, in both byte orders
_WKB = tuple(
    start
    for kind in (1, 3, 4, 6)
    for start in (bytes([1, kind, 0, 0, 0]), bytes([0, 0, 0, 0, kind]))
)


def read(file: LabelFile) -> ParsedFile | None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    if file.blob.size > MAX_FILE_BYTES:
        raise file.error(None, over_limit(MAX_FILE_BYTES))
    try:
        table = pq.ParquetFile(pa.BufferReader(file.data))
        headings = table.schema_arrow.names
        if not (columns := _columns(file, headings)):
            first = next(table.iter_batches(batch_size=5, use_threads=False), None)
            rows = [list(map(_as_text, row.values())) for row in first.to_pylist()] if first else []
            refuse_if_labels(file, headings, rows, hint_at_labels(headings))
            return None
        if table.metadata.num_rows > MAX_TABLE_ROWS:
            raise file.error(None, f"is over the limit of {MAX_TABLE_ROWS:,} rows; divide it")
        return read_table(file, headings, columns, _rows(file, table, headings, columns), "row")
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise file.error(None, f"cannot be read as Parquet ({cause}); write it again") from None


def _columns(file: LabelFile, headings: list[str]) -> Columns | None:
    roles = file.options.columns
    fits = len(roles.by_position) == len(headings) and not hint_at_log(headings)
    found = columns_by_heading(headings, roles) or find_columns(headings)
    return found or (columns_by_position(roles) if fits else None)


def _rows(file: LabelFile, table: Any, headings: list[str], columns: Columns) -> Iterator[Row]:
    # Other columns may show that `x` and `y` are no points.
    used = headings if columns.kind == "point" else [headings[index] for index in columns.used]
    first, unpacked = 1, 0
    for batch in table.iter_batches(batch_size=1024, columns=used, use_threads=False):
        unpacked += batch.nbytes
        if unpacked > MAX_FILE_BYTES:
            raise file.error(None, f"once unpacked, {over_limit(MAX_FILE_BYTES)}")
        cells = [
            map(_as_text, batch[name].to_pylist()) if name in used else [""] * len(batch)
            for name in headings
        ]
        yield from enumerate(zip(*cells, strict=True), first)
        first += len(batch)


def _as_text(value: object) -> str:
    if isinstance(value, bytes) and value.startswith(_WKB):
        import shapely

        return str(shapely.to_wkt(shapely.from_wkb(value, on_invalid="ignore")) or "damaged WKB")
    return "" if value is None else str(value)


FORMAT = Format((".parquet",), read)
