"""A blob as a file, for parsers that make many small reads."""

import io
from typing import TYPE_CHECKING

from skytile.core.blob import Blob

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

PAGE_BYTES = 128 << 10  # the first page is the part of a source that is fetched ahead


class BlobFile(io.RawIOBase):
    def __init__(self, blob: Blob) -> None:
        self.blob = blob
        self.failure: Exception | None = None  # kept, because parsers swallow errors
        self._pages: dict[int, bytes] = {}
        self._position = 0

    def at(self, start: int, count: int) -> bytes:
        """Up to `count` bytes, for at most one request."""
        stop = min(start + count, self.blob.size)
        if not 0 <= start < stop:
            return b""
        numbers = range(start // PAGE_BYTES, (stop - 1) // PAGE_BYTES + 1)
        if missing := [number for number in numbers if number not in self._pages]:
            self._fetch(missing[0], missing[-1] + 1)
        skipped = numbers[0] * PAGE_BYTES
        return b"".join([self._pages[n] for n in numbers])[start - skipped : stop - skipped]

    def _fetch(self, first: int, stop: int) -> None:
        try:
            data = self.blob.read(first * PAGE_BYTES, min(stop * PAGE_BYTES, self.blob.size))
        except Exception as error:
            self.failure = error
            raise
        for index in range(stop - first):
            self._pages[first + index] = data[index * PAGE_BYTES : (index + 1) * PAGE_BYTES]

    def read(self, size: int = -1, /) -> bytes:
        data = self.at(self._position, size if size >= 0 else self.blob.size)
        self._position += len(data)
        return data

    def readinto(self, buffer: "WriteableBuffer", /) -> int:
        view = memoryview(buffer).cast("B")
        data = self.read(len(view))
        view[: len(data)] = data
        return len(data)

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        self._position = offset + (0, self._position, self.blob.size)[whence]
        return self._position

    def seekable(self) -> bool:
        return True

    def readable(self) -> bool:
        return True
