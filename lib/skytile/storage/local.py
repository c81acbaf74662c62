"""A folder on a local or mounted disk."""

import os
import re
import socket
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from io import FileIO

from skytile.core.errors import StorageError, UsageError
from skytile.storage.retry import retrying
from skytile.storage.store import BROKEN_LINK, Chunks, Entry, Sink, Store

# A file being written, or left by a process that was killed, is its final name plus this.
UNFINISHED = re.compile(r"\.[0-9a-f]{32}\.part$")
# Folders of the operating system, which ordinary users may not list.
_NEVER_LISTED = ("lost+found", "$RECYCLE.BIN", "System Volume Information")
# Where `ray job submit --working-dir` unpacks the upload, and starts the job.
_RAYS_COPY = "/runtime_resources/working_dir_files/"
_IN_RAYS_COPY = "is in Ray's temporary copy of the working folder"


class LocalStore(Store):
    def __init__(self, path: str) -> None:
        self.url = os.path.abspath(os.path.expanduser(path))
        self.advice_if_empty = "check its spelling, and that its disk is mounted"
        if _RAYS_COPY in self.url:
            self.advice_if_empty = f"it {_IN_RAYS_COPY}, so give an absolute path or a bucket"

    def check_output(self) -> None:
        self._refuse_a_file()
        if _RAYS_COPY in self.url and not self.is_disposable:
            raise UsageError(
                f"{self.url} {_IN_RAYS_COPY}, which is deleted after the job; "
                "write to an absolute path or a bucket"
            )

    def _refuse_a_file(self) -> None:
        if os.path.isfile(self.url):
            raise StorageError(
                f"{self.url} is a file; name a folder, such as the one that it is in"
            )

    def list(self, folder: str = "", *, deep: bool = True) -> dict[str, Entry]:
        self._refuse_a_file()
        found: dict[str, Entry] = {}
        # Links to folders are followed, except back into a folder above.
        pending: list[tuple[str, tuple[str, ...]]] = [(folder, ())]
        while pending:
            current, above = pending.pop()
            url = self.url_of(current)
            real = os.path.realpath(url)
            if real not in above:
                files, folders = retrying("list", url, partial(self._scan, current))
                found.update(files)
                pending += [(path, (*above, real)) for path in folders if deep]
        return found

    def _scan(self, folder: str) -> tuple[dict[str, Entry], Sequence[str]]:
        files, folders = {}, []
        prefix = f"{folder}/" if folder else ""
        with suppress(FileNotFoundError), os.scandir(self.url_of(folder)) as items:
            for item in items:
                if item.is_dir():
                    if not item.name.startswith(".") and item.name not in _NEVER_LISTED:
                        folders.append(prefix + item.name)
                elif item.is_file():
                    with suppress(FileNotFoundError):
                        status = item.stat()
                        files[prefix + item.name] = Entry(status.st_size, _stamp(status))
                elif item.is_symlink():
                    files[prefix + item.name] = Entry(BROKEN_LINK, "broken link")
        return files, folders

    def read(
        self, path: str, start: int = 0, stop: int | None = None, *, stamp: str | None = None
    ) -> bytes:
        url = self.url_of(path)

        def attempt() -> bytes:
            try:
                with FileIO(url) as file:
                    if start:
                        file.seek(start)
                    data = file.readall() if stop is None else _read_fully(file, stop - start)
                    # After reading, so that a write in the meantime is noticed too.
                    if stamp is not None and _stamp(os.fstat(file.fileno())) != stamp:
                        raise self.changed(path)
                    return data
            except FileNotFoundError:
                if stamp is not None and not os.path.isdir(self.url):
                    raise self.not_shared() from None
                raise
            except NotADirectoryError:
                self._refuse_a_file()
                raise

        return retrying("read", url, attempt)

    def not_shared(self) -> StorageError:
        return StorageError(
            f"node {socket.gethostname()} does not see the same {self.url} as the driver; "
            "use shared storage, such as s3://... or a folder mounted on every node"
        )

    @contextmanager
    def writing(self, path: str) -> Iterator[Sink]:
        self.check_output()
        url = self.url_of(path)
        with _unfinished(url) as file:
            yield partial(_append, file, url)
            # A network disk reports a failed write only when the file is closed.
            retrying("write", url, file.close)
            retrying("write", url, lambda: os.replace(file.name, url))

    def create(self, path: str, data: bytes) -> bool:
        self.check_output()
        url = self.url_of(path)

        def link(name: str) -> None:
            with suppress(FileExistsError):
                try:
                    os.link(name, url)
                except PermissionError:
                    # FAT, exFAT and some mounts have no links; there, creating is not atomic.
                    with open(url, "xb") as target:
                        target.write(data)

        with _unfinished(url) as file:
            _append(file, url, [data])
            retrying("write", url, file.close)
            retrying("write", url, partial(link, file.name))
        return self.read(path) == data

    def delete(self, paths: Sequence[str]) -> None:
        for url in map(self.url_of, paths):
            retrying("delete", url, partial(_remove, url))


def _read_fully(file: FileIO, size: int) -> bytes:
    """Without a buffered file, whose set-up costs more than reading a label file does."""
    data = file.read(size)
    while len(data) < size and (more := file.read(size - len(data))):
        data += more
    return data


def _stamp(status: os.stat_result) -> str:
    return f"{status.st_size}-{status.st_mtime_ns}"


@contextmanager
def _unfinished(url: str) -> Iterator[FileIO]:
    name = f"{url}.{uuid.uuid4().hex}.part"

    def start() -> FileIO:
        with suppress(FileNotFoundError):
            return FileIO(name, "w")
        os.makedirs(os.path.dirname(url), exist_ok=True)
        return FileIO(name, "w")

    try:
        with retrying("write", url, start) as file:
            yield file
    finally:
        with suppress(OSError):
            os.remove(name)


def _append(file: FileIO, url: str, chunks: Chunks) -> None:
    # One system call takes many chunks, which spares joining them, and may stop anywhere.
    position, rest = 0, list(chunks)
    while position < len(rest):
        batch = rest[position : position + 1024]
        written = retrying("write", url, partial(os.writev, file.fileno(), batch))
        while position < len(rest) and written >= len(rest[position]):
            written -= len(rest[position])
            position += 1
        if written:
            rest[position] = memoryview(rest[position])[written:]


def _remove(url: str) -> None:
    with suppress(FileNotFoundError):
        os.remove(url)
