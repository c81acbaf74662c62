"""Writing a large file past the page cache, whose fresh pages took a fifth of a run's CPU time."""

import mmap
import os
from contextlib import suppress

from skytile.storage.durability import is_network_mount
from skytile.storage.store import Chunks, Sink

BLOCK_BYTES = 2 << 20
_DIRECT = getattr(os, "O_DIRECT", 0)


class BlockWriter:
    """Gathers chunks into aligned blocks, which is all that direct I/O takes."""

    def __init__(self, descriptor: int, write: Sink) -> None:
        self._descriptor, self._write = descriptor, write
        self._block = memoryview(mmap.mmap(-1, BLOCK_BYTES, mmap.MAP_PRIVATE))
        self._filled = 0
        self._has_blocks = False

    def add(self, chunks: Chunks) -> None:
        for chunk in chunks:
            while len(chunk) >= (room := BLOCK_BYTES - self._filled):
                chunk = memoryview(chunk)
                self._block[self._filled :], chunk = chunk[:room], chunk[room:]
                if not (self._has_blocks or is_network_mount(self._descriptor)):
                    self._set_flags(_DIRECT)
                self._write([self._block])
                self._filled, self._has_blocks = 0, True
            self._block[self._filled : self._filled + len(chunk)] = chunk
            self._filled += len(chunk)

    def finish(self) -> None:
        """The last bytes fill no block, so they go through the cache."""
        if self._has_blocks:
            self._set_flags(0)
        self._write([self._block[: self._filled]])

    def _set_flags(self, flags: int) -> None:
        import fcntl  # which Windows lacks, where a dataset may still be read

        with suppress(OSError):  # A file system that has no direct I/O refuses the flag.
            fcntl.fcntl(self._descriptor, fcntl.F_SETFL, flags)
