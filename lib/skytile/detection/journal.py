"""What earlier runs of `predict` have finished, in a hidden folder beside the results.

A file's name is a hash of all that decides its content, so one that is there is right.
"""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import msgspec
import pyarrow as pa

from skytile.core.errors import MissingFileError, SkytileError
from skytile.detection.detections import Detections
from skytile.detection.inference import Detected
from skytile.sources.header import Header
from skytile.storage import Store

T = TypeVar("T")


class _Image(msgspec.Struct):
    path: str
    header: Header
    found: dict[str, Any]
    description: bytes


class Journal:
    def __init__(self, store: Store, results: str) -> None:
        self._store, self._folder = store, f".{results}.skytile"
        self.requests_at_once = store.requests_at_once
        self._held = {path.rpartition("/")[2] for path in store.list(self._folder)}

    def __contains__(self, key: str) -> bool:
        return key in self._held

    def put_image(self, key: str, image: Detected) -> None:
        record = _Image(image.path, image.header, image.found.to_cell(), image.description)
        self._write(key, msgspec.msgpack.encode(record))

    def image(self, key: str) -> Detected:
        record = self._read(key, lambda data: msgspec.msgpack.decode(data, type=_Image))
        found = Detections.from_cell(record.found)
        return Detected(record.path, record.header, found, record.description)

    def put_table(self, key: str, table: pa.Table) -> None:
        sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression="zstd")
        with pa.ipc.new_file(sink, table.schema, options=options) as writer:
            writer.write_table(table)
        self._write(key, sink.getvalue().to_pybytes())

    def table(self, key: str) -> pa.Table:
        return self._read(key, lambda data: pa.ipc.open_file(data).read_all())

    def keep_only(self, keys: Iterable[str]) -> None:
        """What another run has written meanwhile is that run's to judge."""
        unused = self._held.difference(keys)
        self._store.delete([f"{self._folder}/{key}" for key in sorted(unused)])
        self._held -= unused

    def _write(self, key: str, data: bytes) -> None:
        self._store.write(f"{self._folder}/{key}", data)
        self._held.add(key)

    def _read(self, key: str, decode: Callable[[bytes], T]) -> T:
        path = f"{self._folder}/{key}"
        try:
            return decode(self._store.read(path))
        except (MissingFileError, ValueError, msgspec.DecodeError, pa.ArrowException) as error:
            self._store.delete([path])
            raise SkytileError(
                f"{self._store.url_of(path)} was damaged or removed; run the command again"
            ) from error
