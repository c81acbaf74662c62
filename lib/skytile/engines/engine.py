"""What both engines offer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from skytile.core.progress import Progress
from skytile.engines.cores import Cores

Task = Callable[[pa.Table, Cores], pa.Table]

_ROW = "row number"


@dataclass(frozen=True, slots=True)
class Stage:
    """The part of a job that an engine maps over batches."""

    name: str  # in Ray's dashboard and stats
    title: str  # beside the progress bar
    task: Task  # It may run more than once for a batch.
    unit: str = "sources"
    memory_bytes: int = 0  # that a task needs for each of its cores, beyond Python's own
    is_python: bool = False  # It holds the interpreter's lock, so threads would only slow it.
    is_threaded: bool = False  # It spreads one batch over the `Cores` that it is given.


@dataclass(frozen=True)
class Engine(ABC):
    workers: int
    progress: Progress

    @property
    @abstractmethod
    def cores(self) -> int: ...

    @abstractmethod
    def map(self, stage: Stage, batches: Iterable[pa.Table], rows: int) -> Iterator[pa.Table]:
        """The results in any order, a row for each of the `rows` that the batches hold."""

    @abstractmethod
    def batch_size(self, rows: int) -> int:
        """How many rows of small work make a task that is worth starting."""

    def on_every_node(self, check: Callable[[], None]) -> None:
        check()

    def map_rows(self, stage: Stage, table: pa.Table, batch_size: int | None = None) -> pa.Table:
        """The results for a table that has some rows, in its order."""
        size = batch_size or self.batch_size(len(table))
        batches = (table[start : start + size] for start in range(0, len(table), size))
        return self.map_in_order(stage, batches, len(table))

    def map_in_order(self, stage: Stage, batches: Iterable[pa.Table], rows: int) -> pa.Table:
        """The same, for batches of the caller's making."""
        stage = replace(stage, task=partial(_keeping_numbers, stage.task))
        results = sorted(self.map(stage, _numbered(batches), rows), key=_first_number)
        return pa.concat_tables(results).drop_columns(_ROW)


def _numbered(batches: Iterable[pa.Table]) -> Iterator[pa.Table]:
    start = 0
    for batch in batches:
        yield batch.append_column(_ROW, [np.arange(start, start := start + len(batch))])


def _keeping_numbers(task: Task, batch: pa.Table, cores: Cores) -> pa.Table:
    return task(batch.drop_columns(_ROW), cores).append_column(_ROW, batch[_ROW])


def _first_number(result: pa.Table) -> int:
    return int(result[_ROW][0].as_py())
