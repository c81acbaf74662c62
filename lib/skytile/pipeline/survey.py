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
    """The flights that a run works on. Others are carried over without being loaded."""

    flights: set[str]
    before: dict[str, Source]
    sources: dict[str, Source]
    settled: pa.Table  # the light columns of the other flights' sources
    # Heads of the files that came, went or changed: only their identical copies need a new look.
    heads: set[str]
    removed: list[Source]  # by this run
    departed: list[Source]  # by any run, and with a split to hand on

    @property
    def class_lists(self) -> list[tuple[str, ...]]:
        return list(dict.fromkeys(s.labels.names for s in self.sources.values() if s.labels))

    def without_splits(self) -> "Survey":
        forget = partial(replace, split=None, zones=None, footprint=None)
        sources = {path: forget(source) for path, source in self.sources.items()}
        return replace(self, sources=sources, departed=[])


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
    removed = [sources.pop(path) for path in changes.removed]
    latest = {gone.path: gone for gone in (*history.retired(changes.stale, heads), *removed)}
    return Survey(
        flights=flights | twins,
        before=before,
        sources=dict(sorted(sources.items())),
        settled=where(history.light, "flight", flights | twins, inside=False),
        heads=heads,
        removed=removed,
        departed=[gone for gone in latest.values() if gone.split],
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
