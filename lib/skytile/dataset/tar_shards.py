"""WebDataset shards: `<key>.jpg` and `<key>.json` side by side in a tar."""

import tarfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec

from skytile.core.errors import SkytileError
from skytile.dataset.columns import Columns
from skytile.dataset.sample import Record, Sample, Tile
from skytile.dataset.snapshot import Shard
from skytile.storage import Sink, Store

LOADER_BLOCK_BYTES = 4 << 20  # of one ranged read
_BLOCK = tarfile.BLOCKSIZE
_READ_BYTES = 8 << 20
_ZEROS = bytes(2 * _BLOCK)
_decode_record = msgspec.json.Decoder(Record).decode

# `tarfile` spends longer on a header than the cutter does on a tile, so one header of its making
# is the pattern, and only the name, the size and the checksum are filled in.
_PATTERN = tarfile.TarInfo().tobuf(tarfile.USTAR_FORMAT)
_NAME, _SIZE, _CHECKSUM = slice(0, 100), slice(124, 135), slice(148, 154)
_PATTERN_SUM = int(_PATTERN[_CHECKSUM], 8) - sum(_PATTERN[_SIZE])
_AFTER_NAME = _PATTERN[_NAME.stop : _SIZE.start]
_AFTER_SIZE = _PATTERN[_SIZE.stop : _CHECKSUM.start]
_AFTER_CHECKSUM = _PATTERN[_CHECKSUM.stop :]


def _header(name: str, size: int) -> bytes:
    encoded, digits = name.encode(), b"%011o" % size
    checksum = b"%06o" % (_PATTERN_SUM + sum(encoded) + sum(digits))
    padded = encoded.ljust(_NAME.stop, b"\0")
    return b"".join((padded, _AFTER_NAME, digits, _AFTER_SIZE, checksum, _AFTER_CHECKSUM))


def _padded(size: int) -> int:
    return size + -size % _BLOCK


class Writer:
    def __init__(self, sink: Sink, columns: Columns) -> None:
        self._sink = sink
        self._position = 0
        self.places: dict[str, list[int]] = {"offset": [], "size": [], "record_size": []}

    def add(self, samples: Sequence[Sample]) -> None:
        chunks: list[bytes | memoryview] = []
        offsets, sizes, record_sizes = self.places.values()
        for key, record, data, extension, *_ in samples:
            text = msgspec.json.encode(record.flat() if record.columns else record)
            rest = (
                _ZEROS[: -len(data) % _BLOCK]
                + _header(f"{key}.json", len(text))
                + text.ljust(_padded(len(text)), b"\0")
            )
            chunks += (_header(f"{key}.{extension}", len(data)), data, rest)
            offsets.append(self._position + _BLOCK)
            sizes.append(len(data))
            record_sizes.append(len(text))
            self._position += _BLOCK + len(data) + len(rest)
        self._sink(chunks)

    def close(self) -> None:
        self._sink([_ZEROS])


def _span(row: Mapping[str, Any]) -> tuple[int, int]:
    return row["offset"] - _BLOCK, row["offset"] + _padded(row["size"]) + _BLOCK + row[
        "record_size"
    ]


def _neighbours(rows: Iterable[Mapping[str, Any]]) -> Iterator[list[Mapping[str, Any]]]:
    run: list[Mapping[str, Any]] = []
    for row in rows:
        start, stop = _span(row)
        if run and not (
            0 <= start - _span(run[-1])[1] < _BLOCK and stop - run[0]["offset"] < _READ_BYTES
        ):
            yield run
            run = []
        run.append(row)
    if run:
        yield run


def read(store: Store, shard: Shard, rows: Iterable[Mapping[str, Any]]) -> Iterator[Tile]:
    """The tiles in these manifest rows; those that lie together come in one ranged read."""
    for run in _neighbours(rows):
        base = _span(run[0])[0]
        data = store.read(shard.path, base, _span(run[-1])[1])
        for row in run:
            start, stop = (position - base for position in _span(row))
            name = data[start : start + _NAME.stop].rstrip(b"\0").decode(errors="replace")
            key, _, extension = name.partition(".")
            if key != row["key"] or stop > len(data):
                raise SkytileError(f"tile {row['key']} is not in its place")
            image = data[start + _BLOCK : start + _BLOCK + row["size"]]
            text = data[stop - row["record_size"] : stop]
            if shard.columns:
                record = Record.from_flat(msgspec.json.decode(text), shard.columns)
            else:
                record = _decode_record(text)
            yield Tile(key, extension, image, record)
