"""Threads of this process: cutting, coding and storage all let go of the interpreter's lock."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed

import pyarrow as pa

from skytile.engines.cores import Cores
from skytile.engines.engine import Engine, Stage


class LocalEngine(Engine):
    @property
    def cores(self) -> int:
        return self.workers

    def map(self, stage: Stage, batches: Iterable[pa.Table], rows: int) -> Iterator[pa.Table]:
        if not rows:
            return
        with self.progress(stage.title, rows, stage.unit) as advance:
            cores = Cores(self.workers, advance=advance)
            if stage.is_python:
                yield from (stage.task(batch, cores) for batch in batches)
            else:
                yield from self._on_threads(stage, list(batches), cores)

    def _on_threads(
        self, stage: Stage, batches: list[pa.Table], cores: Cores
    ) -> Iterator[pa.Table]:
        def run(batch: pa.Table) -> pa.Table:
            try:
                return stage.task(batch, cores)
            finally:
                cores.tasks -= 1

        cores.tasks = len(batches)
        # One task more than cores keeps them busy while a task starts or finishes an upload.
        pool = ThreadPoolExecutor(min(self.workers + 1, len(batches)))
        try:
            for future in as_completed([pool.submit(run, batch) for batch in batches]):
                yield future.result()
        finally:
            cores.stopped = True
            pool.shutdown(cancel_futures=True)

    def batch_size(self, rows: int) -> int:
        return min(256, rows // self.workers + 1)
