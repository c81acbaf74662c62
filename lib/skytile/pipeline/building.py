"""Plans the surveyed flights, and decides which shards that takes."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

from skytile.core.parts import Part, pack
from skytile.core.plan import Plan, plan_flight
from skytile.core.recipe import Recipe
from skytile.core.source import Source
from skytile.dataset.shard_writer import Receipt
from skytile.pipeline.engine import Engine

# Fewer sources are planned on the driver, sooner than a cluster could start on them.
_PLAN_ON_WORKERS = 10_000


def plan(
    sources: Iterable[Source], classes: Sequence[str], recipe: Recipe, engine: Engine
) -> list[Plan]:
    flights = defaultdict(list)
    for source in sources:
        flights[source.flight].append(source)
    task = partial(plan_flight, classes=classes, recipe=recipe)
    many = sum(map(len, flights.values())) > _PLAN_ON_WORKERS
    work = list(flights.values())
    plans = engine.each_in_python(task, work, "Planning", "flights") if many else map(task, work)
    return [each for flight in plans for each in flight]


def build(
    plans: Sequence[Plan],
    before: Iterable[Source],
    recipe: Recipe,
    make: Callable[[list[list[Part]]], list[Receipt]],
) -> tuple[dict[str, Source], bool]:
    """A shard is kept if all that it holds is still wanted. The other parts fill new ones.

    Returns the sources, each knowing the shards of its parts, and whether any proved damaged.
    """
    wanted = {part.id: part for each in plans for part in each.parts}
    homes = {part: shard for source in before for part, shard in source.parts.items()}
    spoilt = {shard for part, shard in homes.items() if part not in wanted}
    homes = {part: shard for part, shard in homes.items() if shard not in spoilt}
    groups = pack([part for part in wanted.values() if part.id not in homes], recipe)
    receipts = make(groups) if groups else []

    checksums: dict[str, str] = {}
    failures: dict[str, str] = {}
    for parts, receipt in zip(groups, receipts, strict=True):
        checksums |= receipt.checksums
        failures |= receipt.failures
        shard = receipt.shard.name if receipt.shard else ""
        homes |= {part.id: shard for part in parts if part.source.path not in receipt.failures}
    sources = {}
    for each in plans:
        source = replace(
            each.source,
            parts={part.id: homes[part.id] for part in each.parts if part.id in homes},
            checksum=checksums.get(each.source.path, each.source.checksum),
        )
        failure = failures.get(source.path)
        sources[source.path] = source.set_aside(failure) if failure else source
    return sources, bool(failures)
