"""The bytes of one file, for layers that know nothing of where it is stored."""

from dataclasses import dataclass
from typing import Protocol


class Blob(Protocol):
    @property
    def size(self) -> int: ...

    def read(self, start: int = 0, stop: int | None = None) -> bytes:
        """Each call may be one request to a distant store, and may raise `StorageError`."""


@dataclass(frozen=True, slots=True)
class MemoryBlob:
    data: bytes

    @property
    def size(self) -> int:
        return len(self.data)

    def read(self, start: int = 0, stop: int | None = None) -> bytes:
        return self.data[start:stop]
