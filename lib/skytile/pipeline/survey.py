"""Compares a listing with what is known, and reads what has changed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa

from skytile.core.source import Source
from skytile.labels import flight_of
from skytile.pipeline.engine import Engine
from skytile.pipeline.history import History, where
from skytile.pipeline.label_files import LabelFiles
from skytile.pipeline.listing import Listing
from skytile.pipeline.probing import Probe, probe


@dataclass(frozen=True, slots=True)
class Changes:
    stale: dict[str, str]  # new and changed sources, with their label stamps
    removed: list[str]


@dataclass(frozen=True, slots=True)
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
    stale = {}
    for path, entry in listing.images.items():
        if not listing.waiting or flight_of(path) not in listing.waiting:
            label_stamp = labels.stamp(path)
            if known.get(path) != (entry.stamp, label_stamp):
                stale[path] = label_stamp
    gone = sorted(known.keys() - listing.images.keys())
    return Changes(stale, [path for path in gone if flight_of(path) not in listing.waiting])


def survey(
    listing: Listing,
    labels: LabelFiles,
    history: History,
    changes: Changes,
    engine: Engine,
    everything: bool,
) -> Survey:
    flights = set(map(flight_of, [*changes.stale, *changes.removed]))
    if everything:
        flights |= history.flights
    before = history.load(flights)
    probed = engine.each_in_python(
        partial(probe, listing.store, listing.label_store),
        list(_probes(listing, labels, changes, before)),
        "Reading headers and labels",
    )
    touched = [
        *probed,
        *(before[path] for path in [*changes.stale, *changes.removed] if path in before),
    ]
    heads = {source.head_checksum for source in touched} - {""}
    twins = set(where(history.light, "head_checksum", heads)["flight"].to_pylist()) - flights
    before |= history.load(twins)

    sources = before | {source.path: source for source in probed}
    gone = [sources.pop(path) for path in changes.removed]
    gone += (before[new.path] for new in probed if before.get(new.path, new).version != new.version)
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


def _retired(source: Source) -> Source:
    bare = replace(source, labels=None, parts={}, tally={}, lost={}, notes={})
    return (
        bare if source.status in ("buffer", "duplicate") else bare.set_aside("no longer in SOURCE")
    )


def _probes(
    listing: Listing, labels: LabelFiles, changes: Changes, before: dict[str, Source]
) -> Iterator[Probe]:
    catalogue = labels.catalogue(changes.stale)
    for path, label_stamp in changes.stale.items():
        known = (
            replace(before[path], labels=None)
            if path in before
            else Source(path, flight_of(path), 0, "")
        )
        request = catalogue.request(path)
        yield Probe(known, listing.images[path], label_stamp, request, labels.own(path))
    labels.keep_remarks(catalogue)
