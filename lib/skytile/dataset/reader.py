"""One snapshot of a dataset, open for reading."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from operator import index
from typing import Any, Self, SupportsIndex

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skytile.core.blob import Blob
from skytile.core.errors import SkytileError, UsageError
from skytile.dataset import selecting
from skytile.dataset.manifests import joined, read_manifest, read_manifests, tiles_schema
from skytile.dataset.sample import Tile
from skytile.dataset.selecting import Condition, Names
from skytile.dataset.selection import Selection, chosen_rows
from skytile.dataset.shards import read_tiles
from skytile.dataset.snapshot import Shard, Snapshot
from skytile.dataset.source_rows import PUBLIC, sources_of
from skytile.dataset.tile_labels import with_labels
from skytile.geometry.objects import Objects
from skytile.recipe import SPLIT_SPELLINGS, SPLITS, UNLABELLED, recipe_from
from skytile.sources.classes import ClassMap
from skytile.sources.source import HEAD_BYTES, Source, head_checksum
from skytile.sources.suffixes import split_frame
from skytile.storage import Store, StoredBlob, open_store

PLACE = ("key", "offset", "size", "record_size", "row")


class Reader:
    """Later runs never change what it shows. It can be pickled, and sent to workers."""

    def __init__(self, store: Store, snapshot: Snapshot) -> None:
        self.store = store
        self.snapshot = snapshot
        self.classes = list(snapshot.classes)
        self.recipe = recipe_from(snapshot.recipe)
        self._class_map = ClassMap(self.classes, self.recipe)
        self._shards = {shard.path: shard for shard in snapshot.shards}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.store, self.snapshot)

    def __repr__(self) -> str:
        tiles = "selected tiles" if isinstance(self.snapshot, Selection) else "tiles"
        return f"<{self.store.url}, snapshot {self.snapshot.number}: {len(self):,} {tiles}>"

    @cached_property
    def tiles(self) -> pa.Table:
        """A row for each tile."""
        tables = read_manifests(self.store, self.snapshot, self.snapshot.tiles)
        return joined(tables, tiles_schema(self.snapshot))

    @cached_property
    def sources(self) -> pa.Table:
        """A row for each full image."""
        tables = read_manifests(self.store, self.snapshot, self.snapshot.sources, PUBLIC.names)
        return joined(tables, PUBLIC).sort_by("source")

    def select(
        self,
        *,
        flights: Names | None = None,
        classes: Names | None = None,
        keys: Names | None = None,
        splits: Names | None = None,
        where: Condition | None = None,
    ) -> Self:
        """The tiles that meet every condition given, as a dataset. It reads only manifests.

        Args:
            flights: Tiles of any of these flights.
            classes: Tiles that list an object of any of these classes. They keep their other
                objects, and class ids stay as they are.
            keys: These tiles, in the dataset's order.
            splits: Tiles of any of these splits.
            where: An expression over the columns of `tiles`, such as
                `pyarrow.compute.field("objects") > 0`, or a bool for each of its rows.
        """
        tiles = self.tiles
        mask = np.ones(len(tiles), bool)
        for name, values in (("flight", flights), ("key", keys)):
            if values is not None:
                known = set(pc.unique(tiles[name]).to_pylist())
                mask &= selecting.rows_among(
                    tiles[name], selecting.known_names(values, known, name)
                )
        if splits is not None:
            names = list(map(split_named, selecting.as_list(splits)))
            mask &= selecting.rows_among(tiles["split"], names)
        if where is not None:
            mask &= selecting.rows_where(tiles, where)
        chosen = with_labels(self.store, self.snapshot, tiles.filter(mask))
        if classes is not None:
            names = selecting.known_names(classes, self.classes, "class")
            listing = selecting.rows_listing(chosen, list(map(self.classes.index, names)))
            mask[mask], chosen = listing, chosen.filter(listing)
        return type(self)(self.store, selecting.narrowed(self.store, self.snapshot, mask, chosen))

    def shards(self, split: str | None = None) -> list[str]:
        """URLs, for any reader."""
        shards = self.shard_entries(split)
        if any(chosen_rows(self.snapshot, shard.manifest) is not None for shard in shards):
            raise UsageError(
                "these shards also hold tiles that were not selected; for shards of the selection "
                "alone, call skytile.write(selection.ray(decode=False), DEST, like=selection)"
            )
        return [self.store.url_of(shard.path) for shard in shards]

    def shard_entries(self, split: str | None = None) -> list[Shard]:
        name = None if split is None else split_named(split)
        return [shard for shard in self.snapshot.shards if name in (None, shard.split)]

    def __len__(self) -> int:
        return self.snapshot.counts.tiles

    def __iter__(self) -> Iterator[Tile]:
        for shard in self.snapshot.shards:
            yield from self.read(shard)

    def __contains__(self, key: str) -> bool:
        return str(key) in self._positions  # a cell of `tiles` is an Arrow scalar

    def __getitem__(self, key: str | SupportsIndex) -> Tile:
        """By its key, or by its row in `tiles`."""
        [row] = self.tiles.slice(self._position_of(key), 1).to_pylist()
        [tile] = read_tiles(self.store, self._shards[row["shard"]], [row])
        return tile

    def _position_of(self, key: str | SupportsIndex) -> int:
        if isinstance(key, SupportsIndex):
            if not -len(self) <= index(key) < len(self):
                raise IndexError(f"there is no tile {key}; the dataset has {len(self):,}")
            return index(key) % len(self)
        if key not in self:
            raise KeyError(
                f"there is no tile {key!r}; give a number, or a key from the table `tiles`. "
                "For a split, call `shards`, `torch` or `ray`"
            )
        return self._positions[str(key)]

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {key: position for position, key in enumerate(self.tiles["key"].to_pylist())}

    def places(self, shard: Shard) -> pa.Table:
        """Where each of a shard's tiles lies in it."""
        return read_manifest(self.store, self.snapshot, shard.manifest, PLACE)

    def read(self, shard: Shard, positions: Sequence[int] | None = None) -> Iterator[Tile]:
        """A shard's tiles, or those at some positions in it. Neighbours share a ranged read."""
        rows = self.places(shard)
        chosen = rows if positions is None else rows.take(pa.array(positions, pa.int64()))
        return read_tiles(self.store, shard, chosen.to_pylist())

    def records(self, splits: Sequence[str] | None = None) -> Iterator[Source]:
        """All that is known of each source, one manifest in memory at a time."""
        for path in self.snapshot.sources:
            table = read_manifest(self.store, self.snapshot, path)
            if splits is not None:
                table = table.filter(pc.is_in(table["split"], pa.array(splits, pa.string())))
            yield from sources_of(table)

    def objects_of(self, source: Source) -> Objects:
        """In source pixels, with the dataset's class ids."""
        return self._class_map.apply(source.labels)

    def source_store(
        self, location: str | None = None, options: Mapping[str, Any] | None = None
    ) -> Store:
        """Where the full images are: SOURCE as it was tiled, unless it has moved."""
        return open_store(location or self.snapshot.source, options)


def split_named(spelling: str) -> str:
    name = SPLIT_SPELLINGS.get(spelling, spelling)
    if name not in (*SPLITS, UNLABELLED):
        raise UsageError(f"there is no split {spelling!r}; use {', '.join(SPLITS)} or unlabelled")
    return name


def source_blob(store: Store, source: Source) -> Blob:
    """A source's file, for readers of a dataset. It may have been copied, but not replaced."""
    file, number = split_frame(source.path)
    head = store.read(file, 0, min(source.size, HEAD_BYTES))
    blob: Blob = StoredBlob(store, file, source.size, head=head)
    found = head_checksum(source.size, head)
    if number is not None:
        from skytile.images.video import Frame

        blob = frame = Frame(blob, number)
        found = frame.head_checksum
    if found != source.head_checksum:
        raise SkytileError(
            f"{store.url_of(source.path)} is not the image that was tiled; run `skytile tile` again"
        )
    return blob
