"""A snapshot: one complete version of a dataset, and the only commit point."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from skytile.core.errors import SkytileError
from skytile.core.hashing import digest
from skytile.core.notices import Notice, NoticeGroup
from skytile.dataset.layout import DATA_FILE, SNAPSHOT, name_in, snapshot_path, tiles_manifest_path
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


class SharedFile(Struct, frozen=True, omit_defaults=True):
    """A file that may hold labels for many sources, so that it is read only when it changes."""

    stamp: str
    has_labels: bool
    remarks: tuple[str, ...] = ()
    notices: tuple[Notice, ...] = ()
    images: str = ""  # a digest of the images in its scope, if those decide what it says of each
    features: int = 0  # of a map layer


class Snapshot(Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    number: int
    source: str
    only: str | None = None  # the image in that folder, where SOURCE was a single one
    recipe: dict[str, Any]
    classes: tuple[str, ...]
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


def require_snapshot(store: Store, number: int | None = None) -> Snapshot:
    numbers = snapshot_numbers(store)
    if not numbers:
        raise SkytileError(f"{store.url} holds no dataset; `skytile tile SOURCE DEST` makes one")
    if number is not None and number not in numbers:
        kept = f"{numbers[0]} to {numbers[-1]}" if len(numbers) > 1 else f"only {numbers[0]}"
        raise SkytileError(f"{store.url} has no snapshot {number}; it has {kept}")
    return load_snapshot(store, number or numbers[-1])


def publish(store: Store, snapshot: Snapshot) -> bool:
    """False if another run took the number first."""
    text = msgspec.json.format(msgspec.json.encode(snapshot), indent=1)
    store.sync(snapshot.files())
    return store.create(snapshot_path(snapshot.number), text + b"\n")
