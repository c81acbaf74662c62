"""Manifests as files: small Parquet tables, read whole and checked against the snapshot."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from skytile.core.threads import map_ahead
from skytile.dataset.columns import fields_of
from skytile.dataset.ground_columns import GROUND
from skytile.dataset.selection import chosen_rows
from skytile.dataset.shards import Checksum, damaged
from skytile.dataset.snapshot import Snapshot
from skytile.dataset.source_rows import SOURCES
from skytile.storage import Store

TILES = pa.schema(
    {
        "key": pa.string(),
        "split": pa.string(),
        "flight": pa.string(),
        "source": pa.string(),
        "x": pa.int32(),
        "y": pa.int32(),
        "width": pa.int32(),
        "height": pa.int32(),
        "scale": pa.float64(),
        "objects": pa.int32(),
        "lossless": pa.bool_(),
        **GROUND,
        "shard": pa.string(),
        "offset": pa.int64(),
        "size": pa.int64(),
        "record_size": pa.int64(),
        "row": pa.int64(),
        # Of the objects that the tile lists: each one's class, and its id in its source
        "labels": pa.list_(pa.int32()),
        "ids": pa.list_(pa.int32()),
    }
)


_SPAN = pa.list_(pa.int64(), 2)  # start and stop, in the file `features`
_PAIR = {"id": pa.uint64(), "homography": pa.list_(pa.float64(), 9), "error": pa.float64()}
GRAPH = pa.schema(
    {
        "id": pa.uint64(),
        "captured_at": pa.float64(),
        "plain": pa.bool_(),
        "features": pa.string(),
        "signatures": _SPAN,
        "description": _SPAN,
        "pairs": pa.list_(pa.struct(_PAIR)),
    }
)


def encode_manifest(table: pa.Table) -> bytes:
    file = pa.BufferOutputStream()
    pq.write_table(table, file, compression="zstd")
    return bytes(file.getvalue())


def decode_manifest(data: bytes, columns: Sequence[str] | None = None) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(data)).read(columns, use_threads=False)


def read_manifest(
    store: Store, snapshot: Snapshot, path: str, columns: Sequence[str] | None = None
) -> pa.Table:
    data = store.read_if_present(path)
    if data is None:
        raise damaged(store, path, "it is missing, or its snapshot was pruned")
    if str(Checksum(data)) != snapshot.checksums[path]:
        raise damaged(store, path, "its checksum is wrong")
    table = decode_manifest(data, columns).replace_schema_metadata()
    schema = {"sources": SOURCES, "graph": GRAPH}.get(path.split("/")[1]) or tiles_schema(snapshot)
    fields = [schema.field(name) for name in columns or schema.names]
    # A column is null where it came after the manifest was written, or no tile of it has one.
    held = set(table.column_names)
    values = [table[f.name] if f.name in held else pa.nulls(len(table), f.type) for f in fields]
    table, chosen = pa.table(values, pa.schema(fields)), chosen_rows(snapshot, path)
    return table if chosen is None else table.filter(chosen)


def tiles_schema(snapshot: Snapshot) -> pa.Schema:
    return pa.schema([*TILES, *fields_of(snapshot.columns)])


def read_manifests(
    store: Store, snapshot: Snapshot, paths: Sequence[str], columns: Sequence[str] | None = None
) -> list[pa.Table]:
    def read(path: str) -> pa.Table:
        return read_manifest(store, snapshot, path, columns)

    return list(map_ahead(read, paths, max(store.requests_at_once, 4)))


def joined(tables: Sequence[pa.Table], schema: pa.Schema) -> pa.Table:
    return pa.concat_tables(tables) if tables else schema.empty_table()
