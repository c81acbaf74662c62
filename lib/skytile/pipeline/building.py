"""Plans the surveyed flights, and makes the shards that do not exist yet."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from skytile.core.classes import extend_classes
from skytile.core.hashing import digest
from skytile.core.parts import Part, pack
from skytile.core.plan import Plan, plan_flight
from skytile.core.recipe import Recipe
from skytile.core.source import Source
from skytile.core.threads import map_ahead
from skytile.dataset.claims import Claim
from skytile.dataset.layout import name_in, shard_path, tiles_manifest_path
from skytile.dataset.shard_writer import Receipt, read_receipt
from skytile.dataset.snapshot import Shard
from skytile.pipeline.cores import Cores
from skytile.pipeline.cutting import ShardTask, make_shard
from skytile.pipeline.engine import Engine
from skytile.storage import Store
from skytile.storage.local import LocalStore

# Fewer sources are planned on the driver, sooner than a cluster could start on them.
_PLAN_ON_WORKERS = 10_000


def classes_of(known: Sequence[str], sources: Iterable[Source], recipe: Recipe) -> tuple[str, ...]:
    class_lists = dict.fromkeys(source.labels.names for source in sources if source.labels)
    return extend_classes(known, class_lists, recipe)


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


@dataclass(frozen=True, slots=True)
class Built:
    sources: list[Source]  # each knowing the shards of its parts
    receipts: list[Receipt]
    failed: bool  # some source turned out to be damaged, so the plan was wrong


def build(
    plans: Sequence[Plan],
    before: Iterable[Source],
    recipe: Recipe,
    make: Callable[[list[list[Part]]], list[Receipt]],
) -> Built:
    """A shard is kept if all that it holds is still wanted. The other parts fill new ones."""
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
    sources = []
    for each in plans:
        source = replace(
            each.source,
            parts={part.id: homes[part.id] for part in each.parts if part.id in homes},
            checksum=checksums.get(each.source.path, each.source.checksum),
        )
        sources.append(
            source.set_aside(failures[source.path]) if source.path in failures else source
        )
    return Built(sources, receipts, bool(failures))


def shard_name(parts: Sequence[Part]) -> str:
    """Named by what goes into it, so that a retry or a resumed run finds its own work."""
    return digest(*(part.id for part in parts))


def estimate_shards(recipe: Recipe, groups: Sequence[Sequence[Part]]) -> list[Receipt]:
    def estimate(parts: Sequence[Part]) -> Shard:
        path = shard_path(shard_name(parts), parts[0].split, recipe.format)
        tiles, size = sum(len(p.windows) for p in parts), sum(p.estimated_bytes for p in parts)
        return Shard(path, parts[0].split, tiles, size, "", 0, ())

    return [Receipt(estimate(parts)) for parts in groups]


@dataclass(slots=True)
class ShardMaker:
    source: Store
    dest: Store
    recipe: Recipe
    engine: Engine
    claim: Claim
    written: int = 0

    def __call__(self, groups: Sequence[Sequence[Part]]) -> list[Receipt]:
        names = self.claim.reserve(list(map(shard_name, groups)))
        tasks = [
            ShardTask(shard_path(name, parts[0].split, self.recipe.format), parts)
            for name, parts in zip(names, groups, strict=True)
        ]
        receipts = self._finished(tasks)
        # Largest first, so that no core is left with a long task at the end.
        missing = [task for task in tasks if task.path not in receipts]
        missing.sort(key=lambda task: -sum(part.estimated_bytes for part in task.parts))
        if missing:
            self.engine.on_every_node(partial(_check_claim, self.dest, self.claim.path))
        work = partial(_make_claimed, self.source, self.dest, self.recipe, self.claim.path)
        weights = [len(task.reads) for task in missing]
        for position, receipt in self.engine.run(work, missing, weights, "Cutting"):
            receipts[missing[position].path] = receipt
            self.written += receipt.shard is not None
        return [receipts[task.path] for task in tasks]

    def _finished(self, tasks: Sequence[ShardTask]) -> dict[str, Receipt]:
        """Left by a run that was killed or overtaken, or by an older snapshot."""
        present = self.dest.list("shards")
        paths = [tiles_manifest_path(name_in(task.path)) for task in tasks if task.path in present]
        found = map_ahead(partial(read_receipt, self.dest), paths, self.dest.requests_at_once)
        return {
            receipt.shard.path: receipt
            for receipt in found
            if receipt and receipt.shard and receipt.shard.bytes == present[receipt.shard.path].size
        }


def _check_claim(dest: Store, claim: str) -> None:
    if isinstance(dest, LocalStore) and dest.read_if_present(claim) is None:
        raise dest.not_shared()


def _make_claimed(
    source: Store, dest: Store, recipe: Recipe, claim: str, task: ShardTask, cores: Cores
) -> Receipt:
    # Again in each task, because a cluster that scales from zero gains its nodes later.
    _check_claim(dest, claim)
    return make_shard(source, dest, recipe, task, cores)
