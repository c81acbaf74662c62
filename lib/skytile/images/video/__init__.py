"""Frames of MP4 and MOV files, read by range. Only this package needs PyAV."""

import threading
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import TYPE_CHECKING, cast

from skytile.core.blob import Blob
from skytile.core.extras import extra
from skytile.core.hashing import digest
from skytile.images.formats.frame import pack, packed_size
from skytile.images.video.telemetry import Telemetry, read_telemetry
from skytile.sources.header import Header

if TYPE_CHECKING:
    from skytile.images.video.index import VideoIndex

_VIDEOS_KEPT = 64
_indexing = [threading.Lock() for _ in range(_VIDEOS_KEPT)]


@dataclass(frozen=True, slots=True)
class Frame:
    """One frame as a `Blob`. It is decoded when its bytes are first read."""

    video: Blob
    number: int  # from 0, in the order of showing
    subtitles: Blob | None = None  # DJI's SRT
    _data: list[bytes] = field(default_factory=list, init=False, repr=False, compare=False)

    @property
    def header(self) -> Header:
        index = index_of(self.video)
        header = index.header(self.number)
        if self.subtitles is None:
            return header
        telemetry = _telemetry(cast(Hashable, self.subtitles))
        geotag, time = telemetry.at(index.seconds(self.number), header.size)
        return replace(header, geotag=geotag, captured_at=time or header.captured_at)

    @property
    def head_checksum(self) -> str:
        """Equal for the same frame of identical videos."""
        return digest(index_of(self.video).head_checksum, self.number)

    @property
    def size(self) -> int:
        return packed_size(index_of(self.video).size)

    def read(self, start: int = 0, stop: int | None = None) -> bytes:
        if not self._data:
            index = index_of(self.video)
            from skytile.images.video.decoding import decode_frame

            self._data.append(pack(decode_frame(self.video, index, self.number)))
        return self._data[0][start:stop]


def index_of(video: Blob) -> "VideoIndex":
    with _indexing[hash(video) % _VIDEOS_KEPT]:  # Threads ask for one video's frames together.
        return _index(cast(Hashable, video))


@lru_cache(maxsize=_VIDEOS_KEPT)
def _index(video: Blob) -> "VideoIndex":
    with extra("video"):
        from skytile.images.video.index import read_index
    return read_index(video)


@lru_cache(maxsize=4)
def _telemetry(subtitles: Blob) -> Telemetry:
    return read_telemetry(subtitles)
