"""The `Store` interface, which every back end implements."""

import io
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple

from skytile.core.errors import BadFileError, ChangedFileError, MissingFileError, StorageError

Chunks = Sequence[bytes | memoryview]
Sink = Callable[[Chunks], None]

DEMO = "demo:"
REMOTE_REQUESTS = 16  # kept in flight wherever each crosses a network
# The size listed for a link that leads nowhere.
BROKEN_LINK = -1
BROKEN_LINK_TEXT = "is a link to a file that does not exist"
ARCHIVED = "is in archive storage, such as Glacier; restore it, and the next run reads it"


class ArchivedFileError(StorageError):
    """The file cannot be read until it is restored."""


class Entry(NamedTuple):
    size: int
    stamp: str  # differs after any write to the file, and when another file takes its name
    archived: bool = False  # Archiving and restoring leave the stamp as it is.


def write_stamp(stamp: str) -> str:
    """A disk's stamps end in the time of the last rename or chmod. This is the part before it."""
    return stamp.partition("@")[0]


class Store(ABC):
    """A folder. Paths are relative to it, with forward slashes, and are never patterns.

    Every failure is a `StorageError`, raised once retrying has not helped.
    A file outlasts a power cut once the call that writes it has returned.
    """

    url: str  # free of credentials, so it may be shown and recorded
    # How many requests to keep in flight, so that waiting for one does not idle a core.
    requests_at_once = 1

    @property
    def small_reads_at_once(self) -> int:
        """Of headers and label files. On a disk, threads would only fight over the GIL."""
        return 1 if self.requests_at_once == 1 else 2 * self.requests_at_once

    advice_if_empty = "check its spelling"
    is_disposable = False  # What is written may go to a place that does not last.

    def url_of(self, path: str) -> str:
        return f"{self.url.rstrip('/')}/{path}" if path else self.url

    @abstractmethod
    def list(self, folder: str = "", *, deep: bool = True) -> dict[str, Entry]:
        """The files there now. Empty for a folder that does not exist."""

    @abstractmethod
    def read(
        self, path: str, start: int = 0, stop: int | None = None, *, stamp: str | None = None
    ) -> bytes:
        """With a stamp, the bytes are from that version of the file, or `ChangedFileError`."""

    @abstractmethod
    def writing(self, path: str) -> AbstractContextManager[Sink]:
        """The file appears whole when the block ends, and not at all if it raises."""

    @abstractmethod
    def create(self, path: str, data: bytes) -> bool:
        """Write a file unless it exists; of several callers at once, one gets True."""

    @abstractmethod
    def delete(self, paths: Sequence[str]) -> None:
        """A file that is already gone is no error."""

    def check_output(self) -> None:  # noqa: B027
        """Refuse a place that can keep no results. Writing does too, but only after the work."""

    def write(self, path: str, data: bytes) -> None:
        with self.writing(path) as sink:
            sink([data])

    def write_unsynced(self, path: str, data: bytes) -> None:
        """Without waiting for a disk, for a file that may be lost or cut short by a power cut."""
        self.write(path, data)

    def sync(self, paths: Iterable[str]) -> None:  # noqa: B027
        """Make it outlast a power cut that these files are there, or gone. That is needed after
        `delete`, and for files whose writer may have been killed just as it had named them."""

    def read_if_present(self, path: str) -> bytes | None:
        try:
            return self.read(path)
        except MissingFileError:
            return None

    def open(self, path: str, size: int) -> io.RawIOBase:
        """A seekable file, each read of which is one ranged request."""
        return _RangedFile(StoredBlob(self, path, size))

    def changed(self, path: str) -> ChangedFileError:
        return ChangedFileError(f"{self.url_of(path)} changed while it was being read")

    def archived(self, path: str) -> ArchivedFileError:
        return ArchivedFileError(f"{self.url_of(path)} {ARCHIVED}")


@dataclass(frozen=True, slots=True)
class StoredBlob:
    """One version of one file. An input, which has a stamp, is a bad file while it is archived."""

    store: Store
    path: str
    size: int
    stamp: str | None = None
    archived: bool = False  # as listed, which spares a request that would be refused
    head: bytes = b""  # the first bytes, where they have been fetched already

    def read(self, start: int = 0, stop: int | None = None) -> bytes:
        stop = self.size if stop is None else min(stop, self.size)
        if stop <= max(start, len(self.head)):
            return self.head[start:stop]
        try:
            if self.archived:
                raise self.store.archived(self.path)
            return self.store.read(self.path, start, stop, stamp=self.stamp)
        except ArchivedFileError as error:
            if self.stamp is None:
                raise
            raise BadFileError(str(error)) from error
        except MissingFileError as error:
            if self.stamp is None:
                raise
            raise self.store.changed(self.path) from error


class _RangedFile(io.RawIOBase):
    def __init__(self, blob: StoredBlob) -> None:
        self._blob = blob
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = (0, self._position, self._blob.size)[whence] + offset
        return self._position

    def read(self, size: int = -1) -> Any:
        data = self._blob.read(self._position, None if size < 0 else self._position + size)
        self._position += len(data)
        return data
