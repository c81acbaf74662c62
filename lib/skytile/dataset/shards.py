"""Writing and reading a shard of either format."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec
import pyarrow as pa
import xxhash

from skytile.core.blob import Blob
from skytile.core.errors import MissingFileError, SkytileError, StorageError
from skytile.dataset import parquet_shards, tar_shards
from skytile.dataset.sample import Tile
from skytile.dataset.snapshot import Shard
from skytile.storage import Store

_FORMATS = {"tar": tar_shards, "parquet": parquet_shards}
_READ_BYTES = 16 << 20


def format_of(path: str) -> Any:
    return _FORMATS[path.rpartition(".")[2]]


class Checksum:
    """Of a stream of bytes, which it also counts."""

    def __init__(self, *chunks: bytes) -> None:
        self._state = xxhash.xxh3_128()
        self.size = 0
        self.update(chunks)

    def update(self, chunks: Iterable[bytes | memoryview]) -> None:
        for chunk in chunks:
            self._state.update(chunk)
            self.size += len(chunk)

    def __str__(self) -> str:
        return f"xxh128:{self._state.hexdigest()}"


def checksum_of(blob: Blob) -> str:
    checksum = Checksum()
    checksum.update(blob.read(at, at + _READ_BYTES) for at in range(0, blob.size, _READ_BYTES))
    return str(checksum)


def damaged(store: Store, path: str, cause: object) -> SkytileError:
    return SkytileError(
        f"{store.url_of(path)} is damaged ({cause}); `skytile verify --repair` rebuilds it"
    )


def read_tiles(store: Store, shard: Shard, rows: Iterable[Mapping[str, Any]]) -> Iterator[Tile]:
    try:
        yield from format_of(shard.path).read(store, shard, rows)
    except MissingFileError as error:
        raise damaged(store, shard.path, "it is missing, or its snapshot was pruned") from error
    except StorageError:
        raise
    except (SkytileError, msgspec.DecodeError, pa.ArrowException, OSError, ValueError) as error:
        raise damaged(store, shard.path, error) from error
