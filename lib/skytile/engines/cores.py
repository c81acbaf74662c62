"""The share of a machine that tasks in one process have between them."""

from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from threading import Condition
from typing import TypeVar

from skytile.core.progress import Advance

T = TypeVar("T")

# Decoded pixels allowed for each core. A larger image still runs, but alone.
BYTES_PER_CORE = 700 << 20


class Cores:
    """Threads may outnumber cores while they wait for storage, but not while they compute."""

    def __init__(self, count: int, tasks: int = 1, advance: Advance | None = None) -> None:
        self.count = count
        self.tasks = tasks  # not yet finished
        self.stopped = False
        self._advance = advance
        self._busy = 0
        self._free = Condition()

    @property
    def share(self) -> int:
        """How many cores one task should try to fill."""
        return -(-self.count // max(self.tasks, 1))

    @contextmanager
    def computing(self, memory_bytes: int = 0) -> Iterator[None]:
        wanted = min(self.count, memory_bytes // BYTES_PER_CORE + 1)
        with self._free:
            self._free.wait_for(lambda: self._busy + wanted <= self.count)
            self._busy += wanted
        try:
            yield
        finally:
            with self._free:
                self._busy -= wanted
                self._free.notify_all()

    def finished(self, rows: int = 1) -> None:
        """Count some rows, and end the task here if the run has failed or been interrupted."""
        if self.stopped:
            raise CancelledError
        if self._advance:
            with self._free:
                self._advance(rows)

    def counted(self, results: Iterable[T]) -> list[T]:
        """Gather results, one for each row."""
        gathered = []
        for result in results:
            gathered.append(result)
            self.finished()
        return gathered
