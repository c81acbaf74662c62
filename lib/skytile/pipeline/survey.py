"""Compares a listing with what is known, and reads what has changed."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa

from skytile.core.recipe import Recipe
from skytile.core.source import Source
from skytile.labels import flight_of
from skytile.labels.yolo_rows import Evidence
from skytile.pipeline.engine import Engine
from skytile.pipeline.flight_labels import read_otherwise, with_missing_labels
from skytile.pipeline.history import History, where
from skytile.pipeline.label_files import LabelFiles
from skytile.pipeline.probe import Probe, probe
from skytile.pipeline.scan import Listing
from skytile.storage.store import write_stamp

_CHANGED_WHILE_WAITING = "has changed or gone, and its flight is waiting for the ready marker"


@dataclass(frozen=True, slots=True)
class Changes:
    stale: list[str]  # new and changed sources
    removed: list[str]


@dataclass(slots=True)
class Survey:
    """The flights that a run works on. Others are carried over without being loaded.

    Later steps update `sources` in place, as copies of it would be most of the driver's memory.
    """

    flights: set[str]
    before: dict[str, Source]
    sources: dict[str, Source]
    settled: pa.Table  # the light columns of the other flights' sources
    # Heads of the files that came, went or changed: only their identical copies need a new look.
    heads: set[str]
    # Files that have left SOURCE, or been replaced. They still hold their ground.
    retiring: list[Source]  # in this run
    retired: pa.Table  # in earlier runs; light columns
    departed: list[Source]  # those of both that a source of this run may descend from

    @property
    def class_lists(self) -> list[tuple[str, ...]]:
        return list(dict.fromkeys(s.labels.names for s in self.sources.values() if s.labels))

    def without_given_splits(self) -> "Survey":
        given = (each for each in self.sources.values() if each.given_split)
        loose = {each.path: replace(each, split=None, zones=None) for each in given}
        return replace(self, sources=self.sources | loose)

    def without_splits(self) -> "Survey":
        forget = partial(replace, split=None, zones=None, footprint=None)
        sources = {path: forget(source) for path, source in self.sources.items()}
        return replace(self, sources=sources, retiring=[], retired=self.retired[:0], departed=[])


def find_changes(listing: Listing, labels: LabelFiles, history: History, *, retry: bool) -> Changes:
    """With `retry`, sources that were set aside are looked at again."""
    stamps = zip(history.column("stamp"), history.column("label_stamp"), strict=True)
    known = dict(zip(history.column("source"), stamps, strict=True))
    if retry:
        for path in where(history.light, "status", ["set_aside"])["source"].to_pylist():
            known[path] = ("", "")
    stale, doubtful = [], {}
    for path in listing.ready:
        stamp, label_stamp = known.get(path, ("", ""))
        of_files, _, of_matching = label_stamp.partition("/")
        if (stamp, of_files) != (listing.images[path].stamp, labels.stamp(path)):
            stale.append(path)
        elif labels.may_match_anew(path):
            doubtful[path] = of_matching
    if doubtful:
        catalogue = labels.catalogue([*stale, *doubtful])
        stale += (path for path, stamp in doubtful.items() if stamp != catalogue.stamp(path))
    gone = sorted(known.keys() - listing.images.keys())
    return Changes(sorted(stale), [path for path in gone if flight_of(path) not in listing.waiting])


def survey(
    listing: Listing,
    labels: LabelFiles,
    history: History,
    changes: Changes,
    recipe: Recipe,
    engine: Engine,
    everything: bool,
) -> Survey:
    flights = set(map(flight_of, [*changes.stale, *changes.removed]))
    if everything:
        flights |= history.flights
    before = history.load(flights)
    sources = {path: before[path] for path in before.keys() - changes.removed}
    read = partial(_probed, listing, labels, engine)
    sources |= read(before.get(p) or Source(p, flight_of(p), 0, "") for p in changes.stale)
    if again := read_otherwise(sources, before, changes.stale):
        sources |= read((sources[path] for path in again), again)
    labels.close()
    sources |= with_missing_labels(sources.values(), recipe)

    touched = [source for path, source in sources.items() if source is not before.get(path)]
    replaced = [before[each.path] for each in touched if each.path in before]
    gone = [before[path] for path in changes.removed]
    heads = {source.head_checksum for source in (*touched, *replaced, *gone)} - {""}
    gone += (old for old in replaced if old.version != sources[old.path].version)
    twins = set(where(history.light, "head_checksum", heads)["flight"].to_pylist()) - flights
    loaded = history.load(twins)
    before |= loaded
    sources |= loaded
    sources |= _as_they_stand(sources.values(), listing)
    retiring = [_retired(source) for source in gone if source.split]
    return Survey(
        flights=flights | twins,
        before=before,
        sources=dict(sorted(sources.items())),
        settled=where(history.light, "flight", flights | twins, inside=False),
        heads=heads,
        retiring=retiring,
        retired=history.retired_rows,
        departed=[*history.retired(changes.stale, heads), *retiring],
    )


def load_flights(found: Survey, paths: Iterable[str], history: History, listing: Listing) -> None:
    """Adds the flights of these sources to the survey, although their files have not changed."""
    if flights := set(map(flight_of, paths)) - found.flights:
        loaded = history.load(flights)
        found.flights |= flights
        found.before |= loaded
        sources = found.sources | loaded | _as_they_stand(loaded.values(), listing)
        found.sources = dict(sorted(sources.items()))
        found.settled = where(found.settled, "flight", flights, inside=False)


def _as_they_stand(sources: Collection[Source], listing: Listing) -> dict[str, Source]:
    """As in a first run, damage comes to light only when a source's tiles are planned."""
    damaged = (each for each in sources if each.damage and each.status == "set_aside")
    mended = {each.path: replace(each, status="tiled", reason=None) for each in damaged}
    return mended | _unreadable_while_waiting(sources, listing)


def _retired(source: Source) -> Source:
    bare = replace(source, labels=None, parts={}, tally={}, lost={}, notes={})
    bare = replace(bare, evidence={}, notices=())
    return (
        bare if source.status in ("buffer", "duplicate") else bare.set_aside("no longer in SOURCE")
    )


def _probed(
    listing: Listing,
    labels: LabelFiles,
    engine: Engine,
    known: Iterable[Source],
    flight_evidence: Mapping[str, Evidence] = {},
) -> dict[str, Source]:
    bare = [replace(source, labels=None) if source.labels else source for source in known]
    catalogue = labels.catalogue(source.path for source in bare)
    tasks = []
    for source in bare:
        path = source.path
        request = catalogue.request(path, flight_evidence.get(path))
        label_stamp = f"{labels.stamp(path)}/{catalogue.stamp(path)}"
        tasks.append(Probe(source, listing.images[path], label_stamp, request, labels.own(path)))
    work = partial(probe, listing.store, listing.label_store)
    return {s.path: s for s in engine.each_in_python(work, tasks, "Reading headers and labels")}


def _unreadable_while_waiting(sources: Iterable[Source], listing: Listing) -> dict[str, Source]:
    """A waiting flight may have to be cut again, as for a new recipe, from files that are no longer
    the ones that were read. Without a label stamp, each is read once its flight is ready."""
    return {
        s.path: replace(s, label_stamp="").set_aside(f"{s.path}: {_CHANGED_WHILE_WAITING}")
        for s in sources
        if s.flight in listing.waiting
        and (
            s.path not in listing.images
            or write_stamp(listing.images[s.path].stamp) != write_stamp(s.stamp)
        )
    }
