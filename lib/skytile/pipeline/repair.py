"""Rebuilding damaged files from SOURCE."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

from msgspec import structs

from skytile.core.errors import SkytileError
from skytile.core.parts import Part, in_shard_order
from skytile.core.progress import Progress
from skytile.core.recipe import recipe_from
from skytile.core.source import Source
from skytile.dataset.layout import name_in
from skytile.dataset.manifests import read_manifest
from skytile.dataset.shard_writer import Receipt, read_receipt
from skytile.dataset.shards import checksum_of
from skytile.dataset.snapshot import Snapshot, publish, require_snapshot
from skytile.dataset.source_rows import sources_of
from skytile.dataset.verify import find_damage
from skytile.labels import flight_of
from skytile.pipeline.building import by_flight, plan
from skytile.pipeline.cutting import ShardTask, make_shard
from skytile.pipeline.engine import Engine
from skytile.pipeline.history import History
from skytile.pipeline.job import Job
from skytile.pipeline.refusals import refuse_to_shrink
from skytile.pipeline.run import attempt, choose_engine, tidy
from skytile.pipeline.scan import list_flights
from skytile.storage import Entry, Store, StoredBlob, open_store
from skytile.storage.store import write_stamp


def repair_dataset(
    dest: Store,
    snapshot: Snapshot,
    damage: Mapping[str, str],
    location: str | None,
    options: Mapping[str, Any],
    progress: Progress,
) -> tuple[Snapshot, dict[str, str]]:
    """The snapshot to use from now on, and what is still wrong with it."""
    engine = choose_engine("auto", None, progress)
    source = open_store(location or snapshot.source, options)
    history = _history_without(dest, snapshot, damage)
    if not history.is_whole:
        whole = "/".join(filter(None, [location or snapshot.source, snapshot.only]))
        _read_source_again(Job(whole, dest.url, {}, options), history, engine)
        snapshot = require_snapshot(dest)
        damage = find_damage(dest, snapshot, progress)
    receipts, obstacles = _rebuild(source, dest, snapshot, set(map(name_in, damage)), engine)
    snapshot = _with_receipts(dest, snapshot, receipts)
    return snapshot, {
        path: "; ".join([fault, *obstacles.get(name_in(path), ())])
        for path, fault in find_damage(dest, snapshot, progress).items()
    }


def _history_without(dest: Store, snapshot: Snapshot, damage: Collection[str]) -> History:
    """The sources that lose their part of the overlap graph are described and matched again."""
    is_salvaged = any(path in damage for path in (*snapshot.sources, *snapshot.retired))
    history = _Salvaged(dest, snapshot, damage) if is_salvaged else History(dest, snapshot)
    history.lost = [p for p in (snapshot.overlap.files if snapshot.overlap else ()) if p in damage]
    history.checksums = {p: each for p, each in history.checksums.items() if p not in history.lost}
    history.is_whole &= not history.lost
    return history


class _Salvaged(History):
    """Knows only classes and splits, so that a run reads every source again."""

    is_whole = False

    def __init__(self, dest: Store, snapshot: Snapshot, damage: Collection[str]) -> None:
        super().__init__(dest, snapshot)
        self.shards, self.manifests = (), ()
        self.retired_manifests = tuple(path for path in snapshot.retired if path not in damage)
        kept = (*self.retired_manifests, *(snapshot.overlap.files if snapshot.overlap else ()))
        self.checksums = {path: snapshot.checksums[path] for path in kept}
        self.known = [
            Source(path, "", 0, "", split=split, zones=zones)
            for receipt in filter(None, map(partial(read_receipt, dest), snapshot.tiles))
            for path, (split, zones) in receipt.splits.items()
        ]
        for path in snapshot.sources:
            if path not in damage:
                self.known += sources_of(read_manifest(dest, snapshot, path))

    def retired(self, paths: Collection[str], heads: Collection[str]) -> Iterator[Source]:
        return chain(super().retired(paths, heads), self.known)


def _read_source_again(job: Job, history: History, engine: Engine) -> None:
    """With the guards of an ordinary run, which cannot see what the dataset held."""
    old = require_snapshot(history.store)
    if old.number >= history.next_number:
        raise SkytileError("such a manifest can be rebuilt only for the newest snapshot")
    listing = list_flights(job.source, job.source_option, job.recipe(old.recipe), history.store)
    salvaged = history.known if isinstance(history, _Salvaged) else ()
    known = {*history.column("source"), *(source.path for source in salvaged)}
    gone = sorted(known - listing.images.keys())
    refuse_to_shrink([f"{path} is no longer in SOURCE" for path in gone], len(known))
    if waiting := listing.waiting.intersection(map(flight_of, known)):
        raise SkytileError(
            f"flight {min(waiting)!r} lacks its ready marker; repair once it is there"
        )
    attempt(job, history, engine)


def _rebuild(
    source: Store, dest: Store, snapshot: Snapshot, names: set[str], engine: Engine
) -> tuple[list[Receipt], dict[str, list[str]]]:
    """Plans again from the manifests, so the shards come out as they were."""
    recipe, history = recipe_from(snapshot.recipe), History(dest, snapshot)
    homes = zip(history.column("flight"), history.light["parts"].to_pylist(), strict=True)
    flights = {flight for flight, parts in homes if any(name in names for _, name in parts)}
    contents: dict[str, list[Part]] = {name: [] for name in names}
    for each in plan(by_flight(history.load(flights).values()), snapshot.classes, recipe, engine):
        for part in each.parts:
            contents.get(each.source.parts.get(part.id, ""), []).append(part)

    listed = source.list() if names else {}
    tasks, obstacles = [], {}
    for shard in (shard for shard in snapshot.shards if shard.name in names):
        parts = in_shard_order(contents[shard.name], recipe.seed)
        gone = [
            part.source.path for part in parts if not _is_unchanged(source, part.source, listed)
        ]
        if gone:
            obstacles[shard.name] = [
                f"{source.url_of(gone[0])} has changed or gone, so it cannot be rebuilt as it was",
                "run `skytile tile`, or name the flights' new place with --source",
            ]
        elif parts:
            tasks.append(ShardTask(shard.path, [_restamped(part, listed) for part in parts]))
    work = partial(make_shard, source, dest, recipe)
    done = engine.run(work, tasks, [len(task.reads) for task in tasks], "Rebuilding")
    return [receipt for _, receipt in done], obstacles


def _is_unchanged(store: Store, source: Source, listed: Mapping[str, Entry]) -> bool:
    entry = listed.get(source.path)
    return entry is not None and (
        write_stamp(entry.stamp) == write_stamp(source.stamp)
        or checksum_of(StoredBlob(store, source.path, *entry)) == source.checksum
    )


def _restamped(part: Part, listed: Mapping[str, Entry]) -> Part:
    return replace(part, source=replace(part.source, stamp=listed[part.source.path].stamp))


def _with_receipts(dest: Store, snapshot: Snapshot, receipts: list[Receipt]) -> Snapshot:
    """Newer codecs may give other bytes for the same tiles, which takes a new snapshot."""
    shards = {shard.path: shard for shard in snapshot.shards}
    checksums = dict(snapshot.checksums)
    for receipt in receipts:
        if receipt.shard and receipt.shard.tiles == shards[receipt.shard.path].tiles:
            shards[receipt.shard.path] = receipt.shard
            checksums[receipt.shard.manifest] = receipt.manifest_checksum
    if checksums == snapshot.checksums:
        return snapshot
    mended = structs.replace(
        snapshot, number=snapshot.number + 1, shards=tuple(shards.values()), checksums=checksums
    )
    if require_snapshot(dest).number != snapshot.number or not publish(dest, mended):
        raise SkytileError(f"snapshot {snapshot.number} is not the newest; verify the newest")
    tidy(dest, mended)
    return mended
