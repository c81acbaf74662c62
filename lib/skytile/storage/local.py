"""A folder on a local or mounted disk."""

import os
import re
import socket
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from io import FileIO
from pathlib import PurePosixPath

from skytile.core.errors import StorageError, UsageError
from skytile.storage.direct_io import BlockWriter
from skytile.storage.durability import WriteBack, is_network_mount, never_retried, sync_folder
from skytile.storage.retry import retrying
from skytile.storage.store import (
    BROKEN_LINK,
    REMOTE_REQUESTS,
    Chunks,
    Entry,
    Sink,
    Store,
    write_stamp,
)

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
        with suppress(OSError):
            if is_network_mount(self.url):
                self.requests_at_once = REMOTE_REQUESTS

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
                    if stamp and _write_stamp(os.fstat(file.fileno())) != write_stamp(stamp):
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
        with _temporary_file(url) as file:
            with _fsynced(file, url) as sink:
                yield sink
            retrying("write", url, partial(os.replace, file.name, url))
        sync_folder(os.path.dirname(url))

    def write_unsynced(self, path: str, data: bytes) -> None:
        self.check_output()
        url = self.url_of(path)
        with _temporary_file(url) as file:
            _append(file, url, [data])
            _close(file, url)
            retrying("write", url, partial(os.replace, file.name, url))

    def create(self, path: str, data: bytes) -> bool:
        self.check_output()
        url = self.url_of(path)
        with _temporary_file(url) as file:
            with _fsynced(file, url) as sink:
                sink([data])
            if not retrying("write", url, partial(_link, file.name, url)):
                _create_in_place(url, data)
        sync_folder(os.path.dirname(url))
        return self.read(path) == data

    def sync(self, paths: Iterable[str]) -> None:
        folders = {os.path.dirname(path) for path in paths}
        above = {str(each) for folder in folders for each in PurePosixPath(folder).parents}
        for folder in sorted(folders | above, reverse=True):
            sync_folder(self.url_of(folder))

    def delete(self, paths: Sequence[str]) -> None:
        for url in map(self.url_of, paths):
            retrying("delete", url, partial(_remove, url))


def _read_fully(file: FileIO, size: int) -> bytes:
    """Without a buffered file, whose set-up costs more than reading a label file does."""
    data = file.read(size)
    while len(data) < size and (more := file.read(size - len(data))):
        data += more
    return data


def _write_stamp(status: os.stat_result) -> str:
    return f"{status.st_size}-{status.st_mtime_ns}"


def _stamp(status: os.stat_result) -> str:
    # Files from one archive share a time, and often a size, so a rename must show too.
    return f"{_write_stamp(status)}@{status.st_ctime_ns}"


@contextmanager
def _temporary_file(url: str) -> Iterator[FileIO]:
    name = f"{url}.{uuid.uuid4().hex}.part"

    def start() -> FileIO:
        with suppress(FileNotFoundError):
            return FileIO(name, "w")
        _make_folders(os.path.dirname(url))
        return FileIO(name, "w")

    file = retrying("write", url, start)
    try:
        yield file
    finally:
        _discard(file)


def _make_folders(url: str) -> None:
    if not os.path.isdir(url):
        _make_folders(parent := os.path.dirname(url))
        os.makedirs(url, exist_ok=True)
        sync_folder(parent)


def _discard(file: FileIO) -> None:
    with suppress(OSError):
        file.close()
    with suppress(OSError):
        os.remove(file.name)


@contextmanager
def _fsynced(file: FileIO, url: str) -> Iterator[Sink]:
    """The file is on the disk, and closed, when the block ends."""
    with closing(WriteBack(file.fileno())) as write_back:

        def sink(chunks: Chunks) -> None:
            _append(file, url, chunks)
            with never_retried(url):
                write_back.wrote(sum(map(len, chunks)))

        blocks = BlockWriter(file.fileno(), sink)
        yield blocks.add
        blocks.finish()
        with never_retried(url):
            write_back.finish()
    _close(file, url)


def _close(file: FileIO, url: str) -> None:
    # A network disk may report a failed write only now.
    with never_retried(url):
        file.close()


def _link(name: str, url: str) -> bool:
    """False where there are no links, as on FAT, exFAT and some mounts."""
    try:
        with suppress(FileExistsError):
            os.link(name, url)
    except PermissionError:
        return False
    return True


def _create_in_place(url: str, data: bytes) -> None:
    """Not atomic: a reader may see the file before it is whole."""

    def start() -> FileIO | None:
        with suppress(FileExistsError):
            return FileIO(url, "x")
        return None

    if file := retrying("write", url, start):
        try:
            with _fsynced(file, url) as sink:
                sink([data])
        except BaseException:
            _discard(file)
            raise


def _write_some(file: FileIO, url: str, chunks: Chunks) -> int:
    try:
        return os.writev(file.fileno(), chunks)
    except OSError:
        # There, the error may be that of an earlier write, whose bytes are lost.
        if is_network_mount(file.fileno()):
            with never_retried(url):
                raise
        raise


def _append(file: FileIO, url: str, chunks: Chunks) -> None:
    # One system call takes many chunks, which spares joining them, and may stop anywhere.
    position, rest = 0, list(chunks)
    while position < len(rest):
        batch = rest[position : position + 1024]
        written = retrying("write", url, partial(_write_some, file, url, batch))
        while position < len(rest) and written >= len(rest[position]):
            written -= len(rest[position])
            position += 1
        if written:
            rest[position] = memoryview(rest[position])[written:]


def _remove(url: str) -> None:
    with suppress(FileNotFoundError):
        os.remove(url)
