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

# Looking one tile up fetches its whole row group.
_GROUP_BYTES = 8 << 20


class _SinkFile(io.RawIOBase):
    """Holds the Parquet writer's many small writes, for the sink to take in one call."""

    def __init__(self) -> None:
        self.chunks: list[bytes] = []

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
        self.places: dict[str, list[int]] = {"row": []}

    def add(self, samples: Sequence[Sample]) -> None:
        for sample in samples:
            self.places["row"].append(len(self.places["row"]))
            self._group.append(sample)
            self._group_bytes += len(sample.data)
            if self._group_bytes >= _GROUP_BYTES:
                self._write_group()

    def _write_group(self) -> None:
        keys, records, files, extensions, _ = zip(*self._group, strict=True)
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
        self._pass_on()

    def _pass_on(self) -> None:
        chunks, self._file.chunks = self._file.chunks, []
        self._sink(chunks)

    def close(self) -> None:
        if self._group:
            self._write_group()
        self._writer.close()
        self._pass_on()


@lru_cache(maxsize=256)
def _footer(store: Store, shard: Shard) -> pq.FileMetaData:
    return pq.read_metadata(store.open(shard.path, shard.bytes))


def read(store: Store, shard: Shard, rows: Iterable[Mapping[str, Any]]) -> Iterator[Tile]:
    """The tiles in these manifest rows; those in one row group come in one ranged read."""
    footer = _footer(store, shard)
    file = pq.ParquetFile(store.open(shard.path, shard.bytes), metadata=footer, pre_buffer=True)
    starts = [0, *accumulate(footer.row_group(i).num_rows for i in range(footer.num_row_groups))]
    positions = (row["row"] for row in rows)
    for group, wanted in groupby(positions, lambda position: bisect_right(starts, position) - 1):
        table = file.read_row_group(group, use_threads=False).to_pylist()
        for position in wanted:
            row = table[position - starts[group]]
            extension = row["image"]["path"].rpartition(".")[2]
            yield Tile(
                row["key"], extension, row["image"]["bytes"], Record.from_flat(row, shard.columns)
            )
