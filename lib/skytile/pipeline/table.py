"""The table that passes from step to step: a row for each source, by flight and then by path.

It has the columns of the sources manifest. Headers and labels are filled in only for the flights
that a run reworks, so that one new flight does not load them all.
"""

from collections.abc import Collection, Iterator, Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skytile.core.arrays import Bools, Ints
from skytile.dataset.source_rows import SOURCES
from skytile.sources.source import OUT_OF_USE

_NULLS_A_CHUNK = 8192
TABLE = pa.schema(
    [
        # A flight's sources share one class list, which may have thousands of names.
        *(
            field.with_type(pa.dictionary(pa.int32(), field.type))
            if field.name == "label_names"
            else field
            for field in SOURCES
        ),
        ("stale", pa.bool_()),  # new, or its image or labels may have changed
        ("reworked", pa.bool_()),  # its flight is loaded, and will be planned again
        ("in_flux", pa.bool_()),  # its flight is waiting, and the file has changed or gone
    ]
)


def table_from(columns: pa.Table | Mapping[str, Any], schema: pa.Schema = TABLE) -> pa.Table:
    """The columns that are not given are null."""
    given = columns if isinstance(columns, pa.Table) else pa.table(dict(columns))
    held = set(given.column_names)
    arrays = [given[f.name] if f.name in held else _nulls(len(given), f.type) for f in schema]
    return pa.table(arrays, schema)


def _nulls(count: int, kind: pa.DataType) -> pa.ChunkedArray:
    """One chunk over and over, as even a null takes some bytes."""
    chunk = pa.nulls(min(count, _NULLS_A_CHUNK), kind)
    starts = range(0, max(count, 1), _NULLS_A_CHUNK)
    return pa.chunked_array([chunk[: count - start] for start in starts], kind)


def with_columns(
    table: pa.Table, columns: pa.Table | Mapping[str, Any], rows: Ints | Bools | None = None
) -> pa.Table:
    """A table with these values, in all rows or in some. `rows` ascend; None stands for null."""
    rows = np.flatnonzero(rows) if rows is not None and rows.dtype == bool else rows
    count = len(table) if rows is None else len(rows)
    if not count:
        return table
    source = np.arange(len(table))
    source[rows] = len(table) + np.arange(count)
    for name in columns.column_names if isinstance(columns, pa.Table) else columns:
        field, values = table.schema.field(name), columns[name]
        if values is None or isinstance(values, str | int):
            values = pa.repeat(pa.scalar(values, field.type), count)
        if not isinstance(values, pa.ChunkedArray):
            values = pa.chunked_array(
                [values if isinstance(values, pa.Array) else pa.array(values, field.type)]
            )
        values = values.cast(field.type)
        if count < len(table):
            values = pa.chunked_array(table[name].chunks + values.chunks).take(source)
        table = table.set_column(table.schema.get_field_index(name), field, values)
    return table


def rows_of(table: pa.Table, rows: Bools, columns: Collection[str] | None = None) -> pa.Table:
    """Like `filter`, but without a copy where all rows are wanted."""
    table = table if columns is None else table.select(list(columns))
    return table if rows.all() else table.filter(rows)


def mask_of(column: pa.Array | pa.ChunkedArray) -> Bools:
    return np.asarray(column.fill_null(False).to_numpy(zero_copy_only=False), bool)


def is_among(column: pa.ChunkedArray, values: Collection[str] | pa.ChunkedArray) -> Bools:
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        values = pa.array(values, pa.string())
    return mask_of(pc.is_in(column, values))


def has_key(counts: pa.ChunkedArray, key: str) -> Bools:
    return mask_of(pc.map_lookup(counts, key, "first").is_valid())


def in_use(table: pa.Table) -> Bools:
    return ~is_among(table["status"], OUT_OF_USE)


def is_labelled(table: pa.Table) -> Bools:
    return mask_of(table["label_count"].is_valid())


def flights_of(table: pa.Table, rows: Bools | None = None) -> set[str]:
    flights = table["flight"] if rows is None else table["flight"].filter(rows)
    return set(flights.unique().to_pylist())


def texts(table: pa.Table, column: str, rows: Bools) -> list[str]:
    return list(table[column].filter(rows).to_pylist())


def runs_of(column: pa.ChunkedArray) -> Ints:
    """Where each run of equal values starts, and then the end."""
    changes = (
        mask_of(pc.not_equal(column[1:], column[:-1])) if len(column) > 1 else np.zeros(0, bool)
    )
    return np.unique([0, *(np.flatnonzero(changes) + 1), len(column)])


def spans_between(edges: Ints, rows: int) -> Iterator[tuple[int, int]]:
    """Starts and stops about every so many rows, each of them at one of the edges."""
    cuts = np.unique(edges[np.searchsorted(edges, [*range(0, edges[-1], rows), edges[-1]])])
    return pairwise(cuts.tolist())
