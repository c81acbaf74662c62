"""A folder on any file system that fsspec knows."""

import os
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from posixpath import dirname
from typing import Any, TypeVar

from skytile.core.errors import MissingFileError, StorageError, UsageError
from skytile.storage.retry import retrying
from skytile.storage.store import REMOTE_REQUESTS, Entry, Sink, Store

T = TypeVar("T")

# What the file systems call a file's version, the most telling first.
_VERSION_KEYS = ("md5Hash", "etag", "ETag", "generation", "CRC", "mtime", "modify", "created")


class RemoteStore(Store):
    requests_at_once = REMOTE_REQUESTS

    def __init__(self, url: str, options: Mapping[str, Any] | None = None) -> None:
        self._location = url
        self._connections: dict[int, tuple[Any, str]] = {}
        self._options = dict(options or {})
        shown = re.sub(r"(://[^/:@]*):[^/]*@", r"\1@", url)
        shown = shown if shown.startswith(("s3", "gs", "gcs")) else shown.partition("?")[0]
        self.url = re.sub(r"(?<=[^/:])/+$", "", shown)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._location, self._options)

    def _connect(self, url: str, **options: Any) -> tuple[Any, str]:
        import fsspec

        try:
            files, root = fsspec.url_to_fs(url, use_listings_cache=False, **options)
        except (ImportError, ValueError, TypeError) as error:
            raise UsageError(f"cannot open {self.url}: {error}") from error
        except OSError as error:
            raise StorageError(f"cannot open {self.url}: {error}") from error
        return files, root.rstrip("/")

    def _new_connection(self) -> tuple[Any, str]:
        return self._connect(self._location, **self._options)

    @property
    def _connection(self) -> tuple[Any, str]:
        """A forked process needs its own. It keeps its parent's, as closing that one would hang."""
        if (process := os.getpid()) not in self._connections:
            self._connections[process] = self._new_connection()
        return self._connections[process]

    @property
    def _files(self) -> Any:
        return self._connection[0]

    def _inner(self, path: str) -> str:
        return "/".join(filter(None, (self._connection[1], path)))

    def _retrying(self, action: str, path: str, attempt: Callable[[], T]) -> T:
        return retrying(action, self.url_of(path), attempt)

    def list(self, folder: str = "", *, deep: bool = True) -> dict[str, Entry]:
        # Not `find`, which passes over a folder that it fails to list.
        found = {}
        with suppress(MissingFileError):
            listing = partial(self._files.ls, self._inner(folder), detail=True)
            for info in self._retrying("list", folder, listing):
                path = info["name"].strip("/").removeprefix(self._inner("").strip("/")).lstrip("/")
                if info["type"] != "directory":
                    found[path] = _entry(info)
                elif deep and path != folder:
                    found.update(self.list(path))
        return found

    def read(
        self, path: str, start: int = 0, stop: int | None = None, *, stamp: str | None = None
    ) -> bytes:
        def attempt() -> bytes:
            try:
                data = self._files.cat_file(self._inner(path), start, stop)
            except Exception as error:
                # Azure's, which adlfs does not show in a listing
                if getattr(error, "error_code", None) in ("BlobArchived", "BlobBeingRehydrated"):
                    raise self.archived(path) from error
                raise
            if stamp is not None and _entry(self._files.info(self._inner(path))).stamp != stamp:
                raise self.changed(path)
            return bytes(data)

        return self._retrying("read", path, attempt)

    @contextmanager
    def writing(self, path: str) -> Iterator[Sink]:
        # fsspec's own files publish what they hold even when the block raises.
        with tempfile.NamedTemporaryFile() as spool:
            yield spool.writelines
            spool.flush()
            self._put(path, lambda inner: self._files.put_file(spool.name, inner))

    def create(self, path: str, data: bytes) -> bool:
        def put(inner: str) -> None:
            with suppress(FileExistsError):
                self._files.pipe_file(inner, data, mode="create")

        self._put(path, put)
        return self.read(path) == data

    def _put(self, path: str, put: Callable[[str], None]) -> None:
        def attempt() -> None:
            self._files.makedirs(dirname(self._inner(path)), exist_ok=True)
            put(self._inner(path))

        self._retrying("write", path, attempt)

    def delete(self, paths: Sequence[str]) -> None:
        for path in paths:
            with suppress(MissingFileError):
                self._retrying("delete", path, partial(self._files.rm_file, self._inner(path)))


def _entry(info: Mapping[str, Any]) -> Entry:
    version = next((info[key] for key in _VERSION_KEYS if info.get(key)), "")
    # Listings and single look-ups give the same time in different types.
    version = version.timestamp() if hasattr(version, "timestamp") else version
    return Entry(info["size"], f"{info['size']}-{version}")
