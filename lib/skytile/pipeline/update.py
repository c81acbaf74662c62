"""One attempt at the next snapshot: survey, split, plan, cut, and write manifests."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from skytile.core.advice import Advice, advise
from skytile.core.classes import ClassMap
from skytile.core.errors import SkytileError
from skytile.core.objects import as_xywh
from skytile.core.recipe import Recipe
from skytile.core.settings import settings_of
from skytile.core.source import Source
from skytile.dataset.claims import Claim
from skytile.dataset.counts import count
from skytile.dataset.shard_writer import Receipt
from skytile.dataset.snapshot import Shard, Snapshot
from skytile.pipeline.assigning import with_splits, without_duplicates, without_splits
from skytile.pipeline.building import ShardMaker, build, classes_of, estimate_shards, plan
from skytile.pipeline.engine import Engine
from skytile.pipeline.history import History, where
from skytile.pipeline.job import Job
from skytile.pipeline.label_files import LabelFiles
from skytile.pipeline.listing import Listing
from skytile.pipeline.manifesting import Manifests
from skytile.pipeline.survey import Survey, find_changes, refuse_to_shrink, survey

_REASONS_SHOWN = 20
_SPLIT_SETTINGS = ("split", "split_by", "seed", "footprint")


@dataclass(frozen=True, slots=True)
class Update:
    snapshot: Snapshot | None  # not yet published; None while every flight is waiting
    shards_written: int = 0
    remarks: Sequence[str] = ()  # that concern this run alone
    advice: Advice | None = None


def prepare(
    job: Job, recipe: Recipe, listing: Listing, history: History, engine: Engine, claim: Claim
) -> Update:
    base, settings = history.snapshot, settings_of(recipe)
    new_recipe = base is not None and base.recipe != settings
    labels = LabelFiles(listing, recipe, base.shared_files if base and not new_recipe else {})
    changes = find_changes(listing, labels, history, retry=new_recipe)
    if not job.allow_shrink:
        refuse_to_shrink(changes, history)
    if not changes.stale and base is None:
        return Update(None)

    everything = new_recipe or job.resplit or job.dry_run
    found = survey(listing, labels, history, changes, engine, everything=everything)
    departed = [] if job.resplit else _departed(found, history)
    found = without_splits(found) if job.resplit else found
    settled = where(history.light, "flight", found.flights, inside=False)
    sources = without_duplicates(found, departed, listing.store, engine)
    _refuse_bad_sources(list(sources.values()), settled, strict=job.strict)
    if recipe.labels and not len(settled) and not any(each.labels for each in sources.values()):
        raise refusal(f"--labels {recipe.labels} has labels for no image", labels.remarks)
    sources, remarks = with_splits(sources, settled, recipe, listing.store, engine)
    classes = classes_of(base.classes if base else (), sources.values(), recipe)

    maker = ShardMaker(listing.store, history.store, recipe, engine, claim)
    make = partial(estimate_shards, recipe) if job.dry_run else maker
    built = build(
        plan(sources.values(), classes, recipe, engine), found.before.values(), recipe, make
    )
    receipts = built.receipts
    while built.failed:
        # Background is shared out again without the damaged sources, whose copies are tried next.
        _refuse_bad_sources(built.sources, settled, strict=job.strict)
        again = replace(found, sources={source.path: source for source in built.sources})
        sources = without_duplicates(again, departed, listing.store, engine)
        sources, _ = with_splits(sources, settled, recipe, listing.store, engine)
        built = build(plan(sources.values(), classes, recipe, engine), built.sources, recipe, make)
        receipts = receipts + built.receipts

    manifests = Manifests(history, None if job.dry_run else claim)
    paths, light = manifests.of_sources(built.sources, found.flights)
    retired = (
        () if job.resplit or not base else (*base.retired, *manifests.of_retired(found.removed))
    )
    shards = _shards(base, found, built.sources, receipts)
    checksums = (base.checksums if base else {}) | manifests.checksums
    checksums |= {each.shard.manifest: each.manifest_checksum for each in receipts if each.shard}
    tiles = tuple(shard.manifest for shard in shards)
    table = pa.concat_tables([settled, light])
    snapshot = Snapshot(
        number=base.number + 1 if base else 1,
        source=listing.store.url,
        recipe=settings,
        classes=classes,
        counts=count(table, shards, classes),
        remarks=(*listing.remarks, *labels.remarks),
        set_aside=dict(_reasons(table)[:_REASONS_SHOWN]),
        shards=shards,
        tiles=tiles,
        sources=tuple(paths),
        retired=tuple(dict.fromkeys(retired)),
        checksums={path: checksums[path] for path in (*tiles, *paths, *retired)},
        listing=listing.digest,
        shared_files=dict(sorted(labels.shared.items())),
    )
    if base and not job.resplit and any(base.recipe[n] != settings[n] for n in _SPLIT_SETTINGS):
        remarks.append("Sources keep the split that they have; --resplit draws all of them anew.")
    remarks += _unknown_classes(job, sources.values()) if len(settled) == 0 else []
    advice = _advice(built.sources, classes, recipe) if job.dry_run else None
    return Update(snapshot, maker.written, remarks, advice)


def _departed(found: Survey, history: History) -> list[Source]:
    earlier = history.retired(found.sources.keys(), found.heads)
    latest = {source.path: source for source in (*earlier, *found.removed)}
    return [source for source in latest.values() if source.split]


def _shards(
    base: Snapshot | None, found: Survey, sources: Sequence[Source], receipts: Sequence[Receipt]
) -> tuple[Shard, ...]:
    held = {name for source in found.before.values() for name in source.parts.values()}
    used = {name for source in sources for name in source.parts.values()}
    shards = {shard.name: shard for shard in (base.shards if base else ())}
    untouched = shards.keys() - held
    shards |= {each.shard.name: each.shard for each in receipts if each.shard}
    kept = (shard for name, shard in shards.items() if name in used or name in untouched)
    return tuple(sorted(kept, key=lambda shard: shard.path))


def _reasons(sources: pa.Table) -> list[tuple[str, str]]:
    rows = where(sources.select(["source", "status", "reason"]), "status", ["set_aside"])
    return sorted(zip(rows["source"].to_pylist(), rows["reason"].to_pylist(), strict=True))


def _refuse_bad_sources(sources: Sequence[Source], settled: pa.Table, *, strict: bool) -> None:
    reasons = [str(source.reason) for source in sources if source.status == "set_aside"]
    reasons += [reason for _, reason in _reasons(settled)]
    if len(reasons) == len(sources) + len(settled):
        raise refusal("no source can be used", reasons)
    if reasons and strict:
        raise strict_refusal(len(reasons), reasons)


def strict_refusal(total: int, reasons: Sequence[str]) -> SkytileError:
    return refusal(f"--strict is on, and sources are set aside ({total:,})", reasons)


def refusal(cause: str, reasons: Sequence[str]) -> SkytileError:
    return SkytileError("\n  ".join([f"{cause}:", *list(dict.fromkeys(reasons))[:_REASONS_SHOWN]]))


def _unknown_classes(job: Job, sources: Iterable[Source]) -> list[str]:
    names = set().union(*{source.labels.names for source in sources if source.labels})
    renames = job.asked.get("rename", {})
    unknown = {*renames, *job.asked.get("drop_class", ())} - names - set(renames.values())
    return [
        f"No class is named {name!r}, so there is none to rename or drop."
        for name in sorted(unknown)
    ]


def _advice(sources: Sequence[Source], classes: Sequence[str], recipe: Recipe) -> Advice | None:
    objects = map(ClassMap(classes, recipe).apply, (each.labels for each in sources if each.in_use))
    boxes = [each.xyxy[~each.ignored] for each in objects]
    return advise(as_xywh(np.concatenate([np.empty((0, 4)), *boxes]))[:, 2:])
