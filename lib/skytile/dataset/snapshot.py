"""A snapshot: one complete version of a dataset, and the only commit point."""

import json
import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Self

import msgspec
from msgspec import Struct

from skytile import __version__
from skytile.core.errors import SkytileError
from skytile.core.hashing import digest
from skytile.core.text import first_few
from skytile.dataset.layout import (
    DATA_FILE,
    SNAPSHOT,
    TAG,
    name_in,
    snapshot_path,
    tiles_manifest_path,
)
from skytile.dataset.notes import WINDOWS_WITHHELD
from skytile.sources.notices import Notice, NoticeGroup
from skytile.storage import Store

FORMAT_VERSION = 1


class Shard(Struct, frozen=True):
    path: str
    split: str
    tiles: int
    bytes: int
    checksum: str
    lossless: int  # tiles
    extensions: tuple[str, ...]  # of its images
    notes: dict[str, int] = {}  # what only cutting could find out
    columns: dict[str, str] = {}  # that users added to its tiles, with their types

    def __hash__(self) -> int:
        return hash((self.path, self.checksum))

    @property
    def name(self) -> str:
        return name_in(self.path)

    @property
    def manifest(self) -> str:
        return tiles_manifest_path(self.name)


class SplitCounts(Struct):
    sources: int = 0
    tiles: int = 0
    objects: int = 0  # in the sources, each counted once however many tiles show it
    classes: dict[str, int] = {}


class Counts(Struct, frozen=True):
    sources: int
    tiles: int
    objects: int
    lossless: int  # tiles
    bytes: int
    splits: dict[str, SplitCounts]
    statuses: dict[str, int]  # sources
    lost: dict[str, int]  # objects in no tile, by reason
    notes: dict[str, int]

    @property
    def withheld_windows(self) -> int:
        return self.notes.get(WINDOWS_WITHHELD, 0)


class Overlap(Struct, frozen=True):
    """The files of the overlap graph, and what it measured."""

    features: tuple[str, ...]
    graph: tuple[str, ...]
    leaked: dict[str, float]  # the share of each held-out split's pixels that train shows too
    unchecked: int  # sources whose ground neither pixels nor a footprint tell
    unchecked_sources: tuple[str, ...]  # the first few

    @property
    def files(self) -> tuple[str, ...]:
        return self.features + self.graph


class SharedFile(Struct, frozen=True, omit_defaults=True):
    """A file that may hold labels for many sources, so that it is read only when it changes."""

    stamp: str
    has_labels: bool
    remarks: tuple[str, ...] = ()
    notices: tuple[Notice, ...] = ()
    images: str = ""  # a digest of the images in its scope, if those decide what it says of each
    features: int = 0  # of a map layer


class StepId(Struct, frozen=True):
    """A user's step. Code is never loaded because a snapshot names it."""

    name: str
    hash: str


@dataclass(frozen=True, slots=True, kw_only=True)
class FlightChanges:
    added: Sequence[str] = ()
    changed_flights: Sequence[str] = ()
    removed: Sequence[str] = ()

    @classmethod
    def between(cls, before: set[str], after: set[str], touched: set[str]) -> Self:
        return cls(
            added=sorted(after - before),
            changed_flights=sorted(before & after & touched),
            removed=sorted(before - after),
        )


class Snapshot(Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    number: int
    # Of the run that made it. These four alone differ between two runs on the same input.
    created_at: str | None = None
    seconds: float | None = None
    version: str | None = None  # of skytile
    job: str | None = None  # Ray's submission id
    flights: FlightChanges = FlightChanges()  # against the snapshot before
    changed_settings: tuple[str, ...] = ()
    source: str
    only: str | None = None  # the image in that folder, where SOURCE was a single one
    written_from: str | None = None  # the dataset whose tiles `skytile.write` made this one of
    recipe: dict[str, Any]
    steps: tuple[StepId, ...] = ()
    classes: tuple[str, ...]
    columns: dict[str, str] = {}  # those of all the shards
    counts: Counts
    remarks: tuple[str, ...] = ()
    split_remarks: tuple[str, ...] = ()  # from the latest run that drew any
    set_aside: dict[str, str] = {}  # the first few, with their reasons
    unread: tuple[NoticeGroup, ...] = ()  # files that were not used, or not wholly; the gravest
    unread_files: int = 0
    shards: tuple[Shard, ...]
    tiles: tuple[str, ...]
    sources: tuple[str, ...]
    # Manifests of removed and replaced sources, which hold their ground in case they come back.
    retired: tuple[str, ...] = ()
    overlap: Overlap | None = None  # None where nothing was measured
    checksums: dict[str, str] = {}  # of the manifests
    listing: str = ""  # a digest of the names and stamps in SOURCE
    shared_files: dict[str, SharedFile] = {}

    @property
    def shards_digest(self) -> str:
        """The same for the same tiles, wherever they have been copied to."""
        return digest(*sorted(shard.checksum for shard in self.shards))

    def files(self) -> Iterator[str]:
        yield from (shard.path for shard in self.shards)
        yield from (*self.tiles, *self.sources, *self.retired)
        yield from self.overlap.files if self.overlap else ()


class _Version(Struct):
    format_version: int


def snapshot_numbers(store: Store) -> list[int]:
    matches = (SNAPSHOT.fullmatch(path) for path in store.list("snapshots"))
    return sorted(int(match[1]) for match in matches if match)


def load_snapshot(store: Store, number: int) -> Snapshot:
    path = snapshot_path(number)
    data = store.read(path)
    try:
        version = msgspec.json.decode(data, type=_Version).format_version
        if version > FORMAT_VERSION:
            raise SkytileError(
                f"{store.url} was written by a newer skytile (format {version}; this one reads "
                f"up to {FORMAT_VERSION}); upgrade skytile"
            )
        snapshot = msgspec.json.decode(data, type=Snapshot)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise SkytileError(
            f"{store.url_of(path)} is damaged, or is not skytile's ({error}); restore it from a "
            "copy, or move it away to fall back on the snapshot before"
        ) from error
    for file in snapshot.files():
        if not DATA_FILE.fullmatch(file):
            raise SkytileError(f"{store.url_of(path)} names {file!r}, which is not in the dataset")
    return snapshot


def newest_snapshot(store: Store) -> Snapshot | None:
    numbers = snapshot_numbers(store)
    return load_snapshot(store, numbers[-1]) if numbers else None


def tags(store: Store) -> dict[str, int]:
    """The number of each named snapshot."""
    found = {}
    for match in filter(None, map(TAG.fullmatch, sorted(store.list("snapshots")))):
        if (text := store.read_if_present(match[0])) is not None:
            if not text.strip().isdigit():
                raise SkytileError(f"{store.url_of(match[0])} should hold a snapshot's number")
            found[match[1]] = int(text)
    return found


def require_snapshot(store: Store, snapshot: int | str | None = None) -> Snapshot:
    """By its number or its tag, or else the newest."""
    numbers = snapshot_numbers(store)
    if not numbers:
        raise SkytileError(f"{store.url} holds no dataset; `skytile tile SOURCE DEST` makes one")
    number = snapshot
    if isinstance(number, str):
        named = {number: int(number)} if number.isdecimal() else tags(store)
        if number not in named:
            known = f"its tags are {first_few(list(named), 10)}" if named else "it has none"
            raise SkytileError(f"{store.url} has no tag {number!r}; {known}")
        number = named[number]
    if number is not None and number not in numbers:
        kept = f"{numbers[0]} to {numbers[-1]}" if len(numbers) > 1 else f"only {numbers[0]}"
        raise SkytileError(f"{store.url} has no snapshot {number}; it has {kept}")
    return load_snapshot(store, number or numbers[-1])


def _ray_job() -> str | None:
    config = json.loads(os.environ.get("RAY_JOB_CONFIG_JSON_ENV_VAR") or "{}")
    job: str | None = config.get("metadata", {}).get("job_submission_id")
    return job


def publish(store: Store, snapshot: Snapshot, started: float | None = None) -> bool:
    """False if another run took the number first. The run `started` by `time.monotonic`."""
    snapshot = msgspec.structs.replace(
        snapshot,
        created_at=datetime.now(UTC).isoformat(timespec="seconds"),
        seconds=0.0 if started is None else round(time.monotonic() - started, 2),
        version=__version__,
        job=_ray_job(),
    )
    text = msgspec.json.format(msgspec.json.encode(snapshot), indent=1)
    store.sync(snapshot.files())
    return store.create(snapshot_path(snapshot.number), text + b"\n")
