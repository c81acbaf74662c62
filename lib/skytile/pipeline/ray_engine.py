"""Maps work over a cluster with Ray Data. Tasks use storage themselves, and return little."""

import atexit
import gc
import logging
import pickle
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from skytile.core.errors import SkytileError
from skytile.pipeline.cores import Cores
from skytile.pipeline.engine import Engine, R, T

# Ray Data would retry for ever a task that kills its worker. A lost spot node counts too.
_RETRIES = 10


class RayEngine(Engine):
    """`workers` caps the cores in use; 0 is all that the cluster has or can add."""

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
        ray = connected()
        if "ray.data" not in sys.modules:
            _start_workers(min(self._cores(), len(items)))
        cores = self._cores_per_task(weights)
        rows = [{"position": i, "item": pickle.dumps(item)} for i, item in enumerate(items)]
        results = _mapped(partial(_run_block, task, cores), rows, cores, self.workers // cores)
        del rows
        with self.progress(title, sum(weights), unit) as advance:
            try:
                for batch in results.iter_batches(batch_size=None, prefetch_batches=0):
                    for position, pickled in zip(batch["position"], batch["result"], strict=True):
                        result = pickle.loads(pickled)
                        if isinstance(result, SkytileError):
                            raise result
                        advance(weights[position])
                        yield int(position), result
            except ray.exceptions.RayError as error:
                raise SkytileError(f"Ray could not finish a task: {error}") from error

    def batch_size(self, count: int) -> int:
        return min(1024, max(32, count // (2 * self._cores()) + 1))

    def on_every_node(self, check: Callable[[], None]) -> None:
        ray = connected()
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy as OnNode

        if len(nodes := _working_nodes()) > 1:
            remote = ray.remote(num_cpus=0)(_outcome_of)
            places = (OnNode(node["NodeID"], soft=True) for node in nodes)
            started = [remote.options(scheduling_strategy=place).remote(check) for place in places]
            for result in ray.get(started):
                if isinstance(result, SkytileError):
                    raise result

    def _cores(self) -> int:
        return self.workers or max(1, sum(map(_cores_of, _working_nodes())))

    def _cores_per_task(self, weights: Sequence[int]) -> int:
        """Where one shard is more than a core's share of the work, tasks cut on several."""
        smallest_node = min(map(_cores_of, _working_nodes()), default=1)
        share = round(self._cores() * max(weights) / sum(weights))
        return max(1, min(share, smallest_node, max(weights)))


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


def _mapped(
    function: Callable[[Any], Any], rows: list[dict[str, Any]], cores: int, most_tasks: int
) -> Any:
    """A task for each row. `most_tasks` may run at once, or any number if that is 0."""
    import ray.data

    logging.getLogger("ray.data").setLevel(logging.ERROR)
    work = ray.data.from_items(rows, override_num_blocks=len(rows))
    work.context.enable_progress_bars = False
    work.context.print_on_execution_start = False
    # Reserving cores for other operators leaves some idle, and there is only one operator.
    work.context.op_resource_reservation_enabled = False
    with warnings.catch_warnings():
        # `max_retries` goes in Ray 2.64 and has no successor yet, hence the bound on Ray.
        warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")
        return work.map_batches(
            function,
            batch_size=None,
            batch_format="pyarrow",
            compute=ray.data.TaskPoolStrategy(size=most_tasks or None),
            num_cpus=cores,
            max_retries=_RETRIES,
        )


def _run_block(task: Callable[[Any, Cores], Any], cores: int, block: Any) -> Any:
    items = map(pickle.loads, block["item"].to_pylist())
    results = [pickle.dumps(_outcome_of(partial(task, item, Cores(cores)))) for item in items]
    return block.drop_columns("item").append_column("result", [results])


def _outcome_of(function: Callable[[], Any]) -> Any:
    """Our own errors travel as values, or Ray would print a traceback for each."""
    try:
        return function()
    except SkytileError as error:
        return error
