"""Rebuilding damaged files from SOURCE."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial

import pyarrow as pa
from msgspec import structs

from skytile.core.errors import SkytileError
from skytile.dataset.commit import OvertakenError, commit
from skytile.dataset.layout import name_in
from skytile.dataset.manifests import read_manifests
from skytile.dataset.shard_writer import read_receipt
from skytile.dataset.shards import checksum_of
from skytile.dataset.snapshot import FlightChanges, Shard, Snapshot, require_snapshot
from skytile.dataset.source_rows import zones_column
from skytile.dataset.verify import find_damage
from skytile.engines import Engine
from skytile.labels import flight_of
from skytile.pipeline.context import Run, start
from skytile.pipeline.guards import refuse_to_shrink
from skytile.pipeline.history import RETIRED, History
from skytile.pipeline.job import Job
from skytile.pipeline.plan.planner import Planner, plan
from skytile.pipeline.scan.listing import list_flights, open_source
from skytile.pipeline.steps import attempt
from skytile.pipeline.table import is_among, mask_of, table_from, with_columns
from skytile.pipeline.write.waves import Made, cut, unwritten_parts
from skytile.sources.suffixes import split_frame
from skytile.storage import Entry, Store
from skytile.storage.store import write_stamp


def repair_dataset(
    job: Job, dest: Store, snapshot: Snapshot, damage: Mapping[str, str], engine: Engine
) -> tuple[Snapshot, dict[str, str]]:
    """The snapshot to use from now on, and what is still wrong with it. The job's SOURCE is the
    folder of flights."""
    run = start(job, _history_without(dest, snapshot, damage), engine)
    if run.step_ids != snapshot.steps:
        raise SkytileError("these steps are not the ones that made the tiles; run `skytile tile`")
    if not run.history.is_whole:
        _read_source_again(run, snapshot.only)
        snapshot = require_snapshot(dest)
        damage = find_damage(dest, snapshot, engine)
    run = start(job, History(dest, snapshot), engine)
    shards, obstacles = _rebuild(run, snapshot, set(map(name_in, damage)))
    snapshot = _with_shards(run, snapshot, shards)
    return snapshot, {
        path: "; ".join([fault, *obstacles.get(name_in(path), ())])
        for path, fault in find_damage(dest, snapshot, engine).items()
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
        receipts = filter(None, map(partial(read_receipt, dest), snapshot.tiles))
        splits = {path: each for receipt in receipts for path, each in receipt.splits.items()}
        columns = {
            "source": pa.array(splits, pa.string()),
            "drawn_split": pa.array((split for split, _ in splits.values()), pa.string()),
            "zones": zones_column(zones for _, zones in splits.values()),
        }
        sound = [path for path in snapshot.sources if path not in damage]
        self.known = pa.concat_tables(
            [table_from(columns, RETIRED), *read_manifests(dest, snapshot, sound, RETIRED.names)]
        )

    @cached_property
    def forerunners(self) -> pa.Table:
        return pa.concat_tables([self.retired, self.known])


def _read_source_again(run: Run, only: str | None) -> None:
    """With the guards of an ordinary run, which cannot see what the dataset held."""
    history = run.history
    if require_snapshot(run.dest).number >= history.next_number:
        raise SkytileError("such a manifest can be rebuilt only for the newest snapshot")
    job = replace(run.job, source="/".join(filter(None, [run.job.source, only])))
    listing = list_flights(job.source, job.source_option, run.recipe, run.dest)
    rows = history.known if isinstance(history, _Salvaged) else history.sources
    known = set(rows["source"].to_pylist())
    files = listing.images.keys() | listing.videos.keys()
    gone = sorted(path for path in known if split_frame(path)[0] not in files)
    refuse_to_shrink([f"{path} is no longer in SOURCE" for path in gone], len(known))
    if waiting := listing.waiting.intersection(map(flight_of, known)):
        raise SkytileError(
            f"flight {min(waiting)!r} lacks its ready marker; repair once it is there"
        )
    attempt(replace(run, job=job))


def _rebuild(
    run: Run, snapshot: Snapshot, names: set[str]
) -> tuple[list[Shard], dict[str, list[str]]]:
    """Plans again from the manifests, so the shards come out as they were."""
    sources = table_from(run.history.sources).sort_by(
        [("flight", "ascending"), ("source", "ascending")]
    )
    homes = zip(sources["flight"].to_pylist(), sources["parts"].to_pylist(), strict=True)
    flights = {flight for flight, parts in homes if any(name in names for _, name in parts)}
    if not flights:
        return [], {}
    sources = run.history.rework(sources, flights)
    sources = sources.filter(mask_of(sources["reworked"]))
    planner = Planner(
        run.recipe, snapshot.classes, [step.hash for step in snapshot.steps], rebuilt=names
    )
    parts = unwritten_parts(sources, plan(run, sources, planner))

    listed, obstacles = run.source.list(), {}
    checksums = sources["checksum"].take(parts["row"]).to_pylist()
    for part, checksum in zip(
        parts.select(["source", "stamp", "shard"]).to_pylist(), checksums, strict=True
    ):
        if not _is_unchanged(run.source, part["source"], part["stamp"], checksum, listed):
            obstacles[part["shard"]] = [
                f"{run.source.url_of(part['source'])} has changed or gone, "
                "so it cannot be rebuilt as it was",
                "run `skytile tile`, or name the flights' new place with --source",
            ]
    parts = parts.filter(~is_among(parts["shard"], obstacles))
    made = Made()
    if len(parts):
        stamps = [listed[split_frame(path)[0]].stamp for path in parts["source"].to_pylist()]
        cut(run, with_columns(parts, {"stamp": stamps}), made, is_repair=True)
    return made.shards, obstacles


def _is_unchanged(
    store: Store, path: str, stamp: str, checksum: str | None, listed: Mapping[str, Entry]
) -> bool:
    entry = listed.get(split_frame(path)[0])
    return entry is not None and (
        write_stamp(entry.stamp) == write_stamp(stamp)
        or checksum_of(open_source(store, path, entry)) == checksum
    )


def _with_shards(run: Run, snapshot: Snapshot, rebuilt: Sequence[Shard]) -> Snapshot:
    """Newer codecs may give other bytes for the same tiles, which takes a new snapshot."""
    shards = {shard.path: shard for shard in snapshot.shards}
    checksums = dict(snapshot.checksums)
    for shard in rebuilt:
        if shard.tiles == shards[shard.path].tiles:
            shards[shard.path] = shard
            checksums[shard.manifest] = run.files.checksums[shard.manifest]
    if checksums == snapshot.checksums:
        return snapshot
    mended = structs.replace(
        snapshot,
        number=snapshot.number + 1,
        flights=FlightChanges(),
        changed_settings=(),
        shards=tuple(shards.values()),
        checksums=checksums,
    )
    try:
        commit(run.dest, mended, run.started)
    except OvertakenError:
        raise SkytileError(
            f"snapshot {snapshot.number} is not the newest; verify the newest"
        ) from None
    return mended
