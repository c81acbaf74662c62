"""Maps a stage over a cluster with Ray Data. Tasks use storage themselves, and return little."""

import atexit
import gc
import logging
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import pyarrow as pa

from skytile.core import errors
from skytile.core.errors import SkytileError
from skytile.engines.cores import Cores
from skytile.engines.engine import Engine, Stage

# Ray Data would retry for ever a task that kills its worker. A lost spot node counts too.
_RETRIES = 10
# Our own errors travel in this column, or Ray would print a traceback for each.
_ERROR = "skytile error"


class RayEngine(Engine):
    """`workers` caps the cores in use; 0 is all that the cluster has or can add."""

    @property
    def cores(self) -> int:
        return self.workers or max(1, sum(map(_cores_of, _working_nodes())))

    def map(self, stage: Stage, batches: Iterable[pa.Table], rows: int) -> Iterator[pa.Table]:
        if not rows:
            return
        ray = connected()
        if "ray.data" not in sys.modules:
            _start_workers(min(self.cores, rows))
        results = self._dataset(stage, batches, rows).iter_batches(
            batch_size=None, batch_format="pyarrow", prefetch_batches=0
        )
        with self.progress(stage.title, rows, stage.unit) as advance:
            try:
                for result in results:
                    if _ERROR in result.column_names:
                        kind, message = result[_ERROR][0].as_py()
                        raise getattr(errors, kind)(message)
                    advance(len(result))
                    yield result
            except ray.exceptions.RayError as error:
                raise SkytileError(f"Ray could not finish a task: {error}") from error

    def batch_size(self, rows: int) -> int:
        return min(2048, max(32, rows // (2 * self.cores) + 1))

    def on_every_node(self, check: Callable[[], None]) -> None:
        ray = connected()
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy as OnNode

        if len(nodes := _working_nodes()) > 1:
            remote = ray.remote(num_cpus=0)(_error_of)
            places = (OnNode(node["NodeID"], soft=True) for node in nodes)
            started = [remote.options(scheduling_strategy=place).remote(check) for place in places]
            for error in filter(None, ray.get(started)):
                raise error

    def _dataset(self, stage: Stage, batches: Iterable[pa.Table], rows: int) -> Any:
        """A block, and so a task, for each batch."""
        import ray.data

        logging.getLogger("ray.data").setLevel(logging.ERROR)
        # One at a time, so that the driver never holds them all.
        blocks: dict[Any, int] = {ray.put(batch): len(batch) for batch in batches}
        cores = self._cores_per_task(max(blocks.values()), rows) if stage.is_threaded else 1
        work = ray.data.from_arrow_refs(list(blocks))
        work.context.enable_progress_bars = False
        work.context.print_on_execution_start = False
        # Reserving cores for other operators leaves some idle, and there is only one operator.
        work.context.op_resource_reservation_enabled = False
        # Spot nodes can take hours to come, and one shard of a mosaic can be slow.
        work.context.execution_no_progress_timeout_s = -1
        with warnings.catch_warnings():
            # `max_retries` goes in Ray 2.64 and has no successor yet, hence the bound on Ray.
            warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")
            mapped = work.map_batches(
                _named_task(stage, cores),
                batch_size=None,
                batch_format="pyarrow",
                compute=ray.data.TaskPoolStrategy(size=self.workers // cores or None),
                num_cpus=cores,
                memory=_memory_to_ask(stage.memory_bytes * cores),
                max_retries=_RETRIES,
            )
        mapped.set_name(f"skytile_{stage.name}")
        return mapped

    def _cores_per_task(self, largest: int, rows: int) -> int:
        """Where one batch is more than a core's share of the work, tasks take several."""
        smallest_node = min(map(_cores_of, _working_nodes()), default=1)
        return max(1, min(round(self.cores * largest / rows), smallest_node, largest))


def connected() -> Any:
    import ray

    if not ray.is_initialized():
        try:
            # The package alone goes to the workers, so they run the driver's version of it.
            package = str(Path(__file__).parents[1])
            ray.init(runtime_env={"py_modules": [package]}, logging_level=logging.ERROR)
        except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
            raise SkytileError(
                f"cannot use Ray: {error}; --engine local needs no cluster"
            ) from error
        # Left to itself, Ray sleeps for half a second as the interpreter exits.
        atexit.register(ray.shutdown)
    return ray


def _start_workers(count: int) -> None:
    """They import Ray Data while the driver does, rather than after it."""
    start = connected().remote(_import_ray_data)
    for _ in range(count):
        start.remote()


def _import_ray_data() -> None:
    # The import makes many objects that last, so collecting during it is wasted.
    gc.disable()
    import_module("ray.data")
    gc.freeze()
    gc.enable()


def _working_nodes() -> list[dict[str, Any]]:
    return [node for node in connected().nodes() if node["Alive"] and _cores_of(node)]


def _cores_of(node: dict[str, Any]) -> int:
    return int(node["Resources"].get("CPU", 0))


def _memory_to_ask(needed: int) -> int | None:
    """No more than some node has, or the task would wait for ever."""
    offered = (node["Resources"].get("memory", 0) for node in _working_nodes())
    return int(min(needed, max(offered, default=needed))) or None


def _named_task(stage: Stage, cores: int) -> Callable[[pa.Table], pa.Table]:
    def task(batch: pa.Table) -> pa.Table:
        try:
            return stage.task(batch, Cores(cores))
        except SkytileError as error:
            kind = next(each for each in type(error).mro() if each.__module__ == errors.__name__)
            return pa.table({_ERROR: [[kind.__name__, str(error)]]})
        except MemoryError:
            # Ray runs again only a task whose worker has died, as when the kernel ends one.
            os._exit(1)

    task.__name__ = stage.name
    return task


def _error_of(check: Callable[[], None]) -> SkytileError | None:
    try:
        check()
    except SkytileError as error:
        return error
    return None
