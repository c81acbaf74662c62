"""Plans the surveyed flights, and decides which shards that takes."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from skytile.core.parts import Part, pack
from skytile.core.plan import Plan, plan_flight
from skytile.core.recipe import Recipe
from skytile.core.source import Source
from skytile.dataset.shard_writer import Receipt
from skytile.pipeline.engine import Engine

# Fewer sources are planned on the driver, sooner than a cluster could start on them.
_PLAN_ON_WORKERS = 10_000

Flights = dict[str, list[Source]]


def by_flight(sources: Iterable[Source]) -> Flights:
    flights: Flights = {}
    for source in sources:
        flights.setdefault(source.flight, []).append(source)
    return flights


def plan(flights: Flights, classes: Sequence[str], recipe: Recipe, engine: Engine) -> list[Plan]:
    task, work = partial(plan_flight, classes=classes, recipe=recipe), list(flights.values())
    many = sum(map(len, work)) > _PLAN_ON_WORKERS
    plans = engine.each_in_python(task, work, "Planning", "flights") if many else map(task, work)
    return [each for flight in plans for each in flight]


def _without(damaged: set[str], source: Source) -> Source:
    return source.set_aside(str(source.damage)) if source.path in damaged else source


@dataclass(frozen=True, slots=True)
class Builder:
    classes: Sequence[str]
    recipe: Recipe
    engine: Engine
    make: Callable[[list[list[Part]]], list[Receipt]]

    def build(self, flights: Flights, before: Flights) -> Iterator[Source]:
        """Yields each source, in order, once it knows the shards of its parts.

        Flights are taken out of `flights` in waves, so the plans held do not grow with the dataset.
        """
        wave: Flights = {}
        size = 0
        for name in sorted(flights):
            wave[name] = flights.pop(name)
            size += len(wave[name])
            if size >= self.engine.sources_at_once or not flights:
                yield from self._build_wave(wave, before)
                wave, size = {}, 0

    def _build_wave(self, wave: Flights, before: Flights) -> Iterator[Source]:
        """A flight in which cutting finds damage is planned again, to share its background anew.
        That ends, as each failure sets a source aside."""
        done: Flights = {}
        pending = wave
        while pending:
            plans = plan(pending, self.classes, self.recipe, self.engine)
            if damaged := {each.source.path for each in plans if each.parts and each.source.damage}:
                pending = by_flight(_without(damaged, each.source) for each in plans)
                continue
            sources, failures = self._fill(
                plans, [s for name in pending for s in before.get(name, ())]
            )
            done |= by_flight(sources)
            failed = {source.flight for source in sources if source.path in failures}
            pending = before = {name: done[name] for name in sorted(failed)}
        return (source for name in wave for source in done[name])

    def _fill(
        self, plans: Sequence[Plan], before: Sequence[Source]
    ) -> tuple[list[Source], Mapping[str, str]]:
        """A shard is kept if all that it holds is still wanted. The other parts fill new ones."""
        wanted = {part.id: part for each in plans for part in each.parts}
        homes = {part: shard for source in before for part, shard in source.parts.items()}
        spoilt = {shard for part, shard in homes.items() if part not in wanted}
        homes = {part: shard for part, shard in homes.items() if shard not in spoilt}
        groups = pack([part for part in wanted.values() if part.id not in homes], self.recipe)

        checksums: dict[str, str] = {}
        failures: dict[str, str] = {}
        for parts, receipt in zip(groups, self.make(groups) if groups else (), strict=True):
            checksums |= receipt.checksums
            failures |= receipt.failures
            shard = receipt.shard.name if receipt.shard else ""
            homes |= {part.id: shard for part in parts if part.source.path not in receipt.failures}
        sources = []
        for each in plans:
            source = replace(
                each.source,
                parts={part.id: homes[part.id] for part in each.parts if part.id in homes},
                checksum=checksums.get(each.source.path, each.source.checksum),
            )
            failure = failures.get(source.path)
            sources.append(
                replace(source, damage=failure).set_aside(failure) if failure else source
            )
        return sources, failures
