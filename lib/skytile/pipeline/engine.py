"""An engine is only a way to map a function over work."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, TypeVar

from skytile.core.progress import Progress
from skytile.core.threads import map_ahead, map_when_waiting
from skytile.pipeline.cores import Cores

T = TypeVar("T")
R = TypeVar("R")
Mapper = Callable[[Sequence[T]], Iterator[R]]


@dataclass(frozen=True)
class Engine(ABC):
    workers: int
    progress: Progress
    is_one_process: ClassVar[bool] = False
    # Enough to keep every core busy for minutes, as some idle at the end of each wave.
    sources_at_once: ClassVar[int] = 100_000

    @abstractmethod
    def run(
        self,
        task: Callable[[T, Cores], R],
        items: Sequence[T],
        weights: Sequence[int],
        title: str,
        unit: str = "sources",
    ) -> Iterator[tuple[int, R]]:
        """Each item's position and result, as they finish. A task may run more than once.

        An item's weight is the number of sources in it, and so the most cores it can use.
        """

    @abstractmethod
    def batch_size(self, count: int) -> int:
        """How many small items make a task that is worth starting."""

    def on_every_node(self, check: Callable[[], None]) -> None:
        check()

    def each(
        self,
        function: Callable[[T], R],
        items: Sequence[T],
        title: str,
        at_once: int = 1,
        unit: str = "sources",
    ) -> list[R]:
        """Results in order, for many small items. `at_once` of a task's items overlap."""
        over = partial(map_ahead, function, ahead=at_once)
        return self._in_batches(over, items, self.batch_size(len(items)), title, unit)

    def each_in_python(
        self, function: Callable[[T], R], items: Sequence[T], title: str, unit: str = "sources"
    ) -> list[R]:
        """The same, for work that holds the interpreter's lock."""
        size = len(items) + 1 if self.is_one_process else self.batch_size(len(items))
        return self._in_batches(partial(map_when_waiting, function), items, size, title, unit)

    def _in_batches(
        self, over: Mapper[T, R], items: Sequence[T], size: int, title: str, unit: str
    ) -> list[R]:
        batches = [items[start : start + size] for start in range(0, len(items), size)]
        task = partial(_run_batch, over)
        results = dict(self.run(task, batches, list(map(len, batches)), title, unit))
        return [result for position in range(len(batches)) for result in results[position]]


def _run_batch(over: Mapper[T, R], batch: Sequence[T], cores: Cores) -> list[R]:
    results = []
    for result in over(batch):
        results.append(result)
        cores.finished_one()
    return results


class LocalEngine(Engine):
    """Threads of this process: cutting, coding and storage all let go of the interpreter's lock."""

    is_one_process = True
    sources_at_once = 10_000

    def run(
        self,
        task: Callable[[T, Cores], R],
        items: Sequence[T],
        weights: Sequence[int],
        title: str,
        unit: str = "sources",
    ) -> Iterator[tuple[int, R]]:
        if not items:
            return
        # One task more than cores keeps them busy while a task starts or finishes an upload.
        threads = min(self.workers + 1, len(items))
        with self.progress(title, sum(weights), unit) as advance:
            cores = Cores(self.workers, tasks=len(items), advance=advance)

            def run_one(item: T) -> R:
                try:
                    return task(item, cores)
                finally:
                    cores.tasks -= 1

            pool = ThreadPoolExecutor(threads)
            try:
                started = {pool.submit(run_one, item): i for i, item in enumerate(items)}
                for future in as_completed(started):
                    yield started.pop(future), future.result()
            finally:
                cores.stopped = True
                pool.shutdown(cancel_futures=True)

    def batch_size(self, count: int) -> int:
        return min(256, count // self.workers + 1)
