"""fsync of files and folders, so that they outlast a power cut."""

import errno
import os
import re
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache

from skytile.core.errors import StorageError

# About what is left to wait for when a file ends, if the disk keeps up with its writer.
SYNC_EVERY_BYTES = 8 << 20
# How a file system says that it has no fsync. It has then done all that it can.
_UNSUPPORTED = (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS)
_MOUNTS = "/proc/self/mountinfo"
_NETWORK_TYPES = "nfs|cifs|smb|fuse|lustre|ceph|gpfs|beegfs|9p|virtiofs"


@contextmanager
def never_retried(url: str) -> Iterator[None]:
    """For calls that report lost data only once: a second close does nothing, and a second fsync
    succeeds, as the kernel has dropped the pages that it could not write."""
    try:
        yield
    except OSError as error:
        raise StorageError(f"cannot write {url}: {error.strerror or error}") from error


def sync_file(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise


def sync_folder(url: str) -> None:
    """Make the names in it last. One that may be entered but not read cannot be synced."""
    with never_retried(url), suppress(PermissionError, FileNotFoundError):
        descriptor = os.open(url, os.O_RDONLY)
        try:
            sync_file(descriptor)
        finally:
            os.close(descriptor)


class WriteBack:
    """Syncs a growing file on a second thread, so that its writer waits only for the last bytes.

    `sync_file_range` would need no thread, but leaves the bytes in the disk's own cache, and
    flushing that was two thirds of the wait on a virtual disk.
    """

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._unsynced_bytes = 0
        self._pool = ThreadPoolExecutor(1)  # which starts no thread for a small file
        self._syncing: Future[None] | None = None

    def wrote(self, size: int) -> None:
        self._unsynced_bytes += size
        is_idle = self._syncing is None or self._syncing.done()
        if is_idle and self._unsynced_bytes >= SYNC_EVERY_BYTES:
            self._check()
            self._unsynced_bytes = 0
            # A mounted bucket would upload the whole file again at each sync.
            if not is_network_mount(self._descriptor):
                self._syncing = self._pool.submit(sync_file, self._descriptor)

    def finish(self) -> None:
        sync_file(self._descriptor)
        self._check()

    def close(self) -> None:
        """Before the file is closed, after which its descriptor may be another file's."""
        self._pool.shutdown()

    def _check(self) -> None:
        if self._syncing:
            self._syncing.result()


def is_network_mount(file: int | str) -> bool:
    """Of a descriptor or a path."""
    return _is_network_device(os.stat(file).st_dev)


@cache
def _is_network_device(device: int) -> bool:
    line = rf"^\d+ \d+ {os.major(device)}:{os.minor(device)} .* - ({_NETWORK_TYPES})"
    with suppress(OSError), open(_MOUNTS, "rb") as mounts:
        return bool(re.search(line.encode(), mounts.read(), re.MULTILINE))
    return False
