"""Parquet shards, in the layout that Hugging Face reads as images."""

import io
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate, groupby
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from skytile.dataset.columns import Columns, fields_of
from skytile.dataset.features import IMAGE, RECORD, ROW, as_feature
from skytile.dataset.sample import Record, Sample, Tile
from skytile.dataset.snapshot import Shard
from skytile.storage import Sink, Store

# Of one ranged read. Records are kept by row group, so short reads waste more than in a tar.
LOADER_BLOCK_BYTES = 16 << 20
# Other readers fetch a whole row group to look one tile up.
_GROUP_BYTES = 8 << 20
# Below this share of a row group's tiles, their images are fetched apart from the rest.
_SPARSE = 0.5


class _SinkFile(io.RawIOBase):
    """Holds the Parquet writer's many small writes, for the sink to take in one call."""

    def __init__(self) -> None:
        self.chunks: list[bytes] = []
        self.passed_on = 0  # bytes

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.chunks.append(data)
        return len(data)


class Writer:
    def __init__(self, sink: Sink, columns: Columns) -> None:
        row = pa.struct([*ROW, *fields_of(columns)])
        features = msgspec.json.encode({"info": {"features": as_feature(row)}})
        self._schema = pa.schema(list(row), {"huggingface": features})
        self._record = pa.struct([*RECORD, *fields_of(columns)])
        self._sink = sink
        self._file = _SinkFile()
        # Images are compressed already, and are nearly all of the bytes.
        self._writer = pq.ParquetWriter(
            self._file,
            self._schema,
            compression="none",
            use_dictionary=False,
            write_statistics=False,
        )
        self._group: list[Sample] = []
        self._group_bytes = 0
        self.places: dict[str, list[int | None]] = {"row": [], "offset": [], "size": []}

    def add(self, samples: Sequence[Sample]) -> None:
        for sample in samples:
            self.places["row"].append(len(self.places["row"]))
            self._group.append(sample)
            self._group_bytes += len(sample.data)
            if self._group_bytes >= _GROUP_BYTES:
                self._write_group()

    def _write_group(self) -> None:
        keys, records, files, extensions, *_ = zip(*self._group, strict=True)
        offsets = np.cumsum([0, *map(len, files)], dtype=np.int32)
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(files))]
        names = pa.array(map("{}.{}".format, keys, extensions), pa.string())
        images = [pa.Array.from_buffers(pa.binary(), len(files), buffers), names]
        columns = [
            pa.array(keys, pa.string()),
            pa.StructArray.from_arrays(images, fields=list(IMAGE)),
            *pa.array([record.flat() for record in records], self._record).flatten(),
        ]
        self._writer.write_batch(pa.record_batch(columns, schema=self._schema))
        self._group, self._group_bytes = [], 0
        self._locate(files)
        self._pass_on()

    def _locate(self, files: Sequence[bytes | memoryview]) -> None:
        """Uncompressed and plainly encoded, each image lies whole, after its length."""
        written, at = b"".join(self._file.chunks), 0
        self._file.chunks = [written]
        for file in files:
            found = written.find(len(file).to_bytes(4, "little") + file[:16], at)
            is_there = found >= 0 and written.startswith(file, found + 4)
            self.places["offset"].append(self._file.passed_on + found + 4 if is_there else None)
            self.places["size"].append(len(file))
            at = found + 4 + len(file) if is_there else at

    def _pass_on(self) -> None:
        chunks, self._file.chunks = self._file.chunks, []
        self._file.passed_on += sum(map(len, chunks))
        self._sink(chunks)

    def close(self) -> None:
        if self._group:
            self._write_group()
        self._writer.close()
        self._pass_on()


@lru_cache(maxsize=256)
def _footer(store: Store, shard: Shard) -> pq.FileMetaData:
    return pq.read_metadata(store.open(shard.path, shard.bytes))


def _read_group(store: Store, shard: Shard, group: int, columns: list[str] | None) -> pa.Table:
    stream = store.open(shard.path, shard.bytes)
    file = pq.ParquetFile(stream, metadata=_footer(store, shard), pre_buffer=True)
    return file.read_row_group(group, columns, use_threads=False)


@lru_cache(maxsize=64)
def _records(store: Store, shard: Shard, group: int) -> pa.Table:
    """The columns after the images, which lie together."""
    names = _footer(store, shard).schema.to_arrow_schema().names
    return _read_group(store, shard, group, ["image.path", *names[names.index("image") + 1 :]])


def read(store: Store, shard: Shard, rows: Iterable[Mapping[str, Any]]) -> Iterator[Tile]:
    """The tiles in these manifest rows. Most of a row group comes in one ranged read."""
    footer = _footer(store, shard)
    starts = [0, *accumulate(footer.row_group(i).num_rows for i in range(footer.num_row_groups))]
    for group, run in groupby(rows, lambda row: bisect_right(starts, row["row"]) - 1):
        wanted = list(run)
        positions = [row["row"] - starts[group] for row in wanted]
        is_sparse = len(wanted) < _SPARSE * (starts[group + 1] - starts[group])
        if is_sparse and all(row["offset"] is not None for row in wanted):
            found = _records(store, shard, group).take(positions).to_pylist()
            images = _images(store, shard, wanted)
        else:
            found = _read_group(store, shard, group, None).take(positions).to_pylist()
            images = (row["image"]["bytes"] for row in found)
        for row, image in zip(found, images, strict=True):
            key, _, extension = row["image"]["path"].rpartition(".")
            yield Tile(key, extension, image, Record.from_flat(row, shard.columns))


def _images(store: Store, shard: Shard, rows: Sequence[Mapping[str, Any]]) -> Iterator[bytes]:
    for _, pairs in groupby(enumerate(rows), lambda pair: pair[1]["row"] - pair[0]):
        neighbours = [row for _, row in pairs]
        base, last = neighbours[0]["offset"], neighbours[-1]
        data = store.read(shard.path, base, last["offset"] + last["size"])
        for row in neighbours:
            yield data[row["offset"] - base : row["offset"] - base + row["size"]]
