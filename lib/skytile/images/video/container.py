"""Opening a video's bytes with PyAV."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import av
from av.container import InputContainer

from skytile.core.blob import Blob
from skytile.core.errors import BadFileError

_AHEAD_BYTES = 1 << 20  # one request serves FFmpeg's many small reads
Span = tuple[int, int]


class VideoFile(io.RawIOBase):
    """Spans in `hollow` read as zeros, with no request, so that listing packets costs no data."""

    def __init__(self, blob: Blob) -> None:
        self.hollow: Sequence[Span] = ()
        self.size = blob.size
        self._blob = blob
        self._position = self._start = 0
        self._held = b""

    def read(self, size: int = -1, /) -> bytes:
        at = self._position
        if stop := next((stop for start, stop in self.hollow if start <= at < stop), 0):
            data = bytes(min(size, stop - at))
        else:
            if not self._start <= at < self._start + len(self._held) and at < self._blob.size:
                self._start, self._held = at, self._blob.read(at, at + max(size, _AHEAD_BYTES))
            data = self._held[at - self._start : at - self._start + size]
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        self._position = offset + (0, self._position, self.size)[whence]
        return self._position

    def tell(self) -> int:
        return self._position

    def seekable(self) -> bool:
        return True

    def readable(self) -> bool:
        return True


def open_container(file: VideoFile) -> InputContainer:
    """As MP4 or MOV only: some of FFmpeg's other formats are lists of files and addresses."""
    options = {"probesize": "32", "analyzeduration": "1", "fflags": "noparse+nofillin"}
    container = av.open(file, "r", "mov", container_options=options)
    if not container.streams.video or container.streams.video[0].codec_context is None:
        container.close()
        raise BadFileError("the file holds no video that FFmpeg can decode; convert it to H.264")
    return container


@contextmanager
def damage_reported() -> Iterator[None]:
    try:
        yield
    except av.FFmpegError as error:
        cause = f"the video is damaged ({error.strerror}); copy it again from the original"
        raise BadFileError(cause) from error
