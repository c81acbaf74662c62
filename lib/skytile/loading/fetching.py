"""Getting a split's tiles from storage: its shards, prefetched shuffle buffers, and pixels."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from skytile.core.arrays import Ints
from skytile.core.errors import BadFileError, UsageError
from skytile.core.threads import map_ahead
from skytile.dataset.reader import Reader
from skytile.dataset.sample import Tile
from skytile.dataset.selection import Selection, chosen_bytes
from skytile.dataset.shards import damaged
from skytile.dataset.snapshot import Shard
from skytile.images import decode_rgb
from skytile.loading.order import ShuffleBuffer
from skytile.recipe import UNLABELLED
from skytile.storage import Store


def split_shards(reader: Reader, split: str | None) -> list[Shard]:
    shards = reader.shard_entries(split)
    if not shards:
        kind = "selected " * isinstance(reader.snapshot, Selection) + (f"{split} " if split else "")
        present = ", ".join(sorted({shard.split for shard in reader.shard_entries()}))
        advice = " ones, so add labels to SOURCE and tile it again" * (present == UNLABELLED)
        raise UsageError(
            f"{reader.store.url} has no {kind}tiles; it has {present or 'none'}{advice}"
        )
    return shards


def as_read(reader: Reader, shards: Sequence[Shard]) -> list[Shard]:
    """For sizing reads and buffers: with the bytes of the selected tiles, not of the files."""
    return [replace(shard, bytes=chosen_bytes(reader.snapshot, shard)) for shard in shards]


def prefetched(
    reader: Reader, shards: Sequence[Shard], buffers: Iterable[ShuffleBuffer]
) -> Iterator[tuple[ShuffleBuffer, list[Tile]]]:
    def read(request: tuple[int, Ints]) -> dict[tuple[int, int], Tile]:
        number, positions = request[0], request[1].tolist()
        tiles = reader.read(shards[number], positions)
        return {(number, position): tile for position, tile in zip(positions, tiles, strict=True)}

    def fetch(buffer: ShuffleBuffer) -> tuple[ShuffleBuffer, list[Tile]]:
        requests = [
            (n, np.unique(buffer.position[buffer.shard == n])) for n in np.unique(buffer.shard)
        ]
        tiles = {}
        for found in map_ahead(read, requests, reader.store.requests_at_once):
            tiles.update(found)
        return buffer, [tiles[place] for place in zip(buffer.shard, buffer.position, strict=True)]

    return map_ahead(fetch, buffers, ahead=2)


def decoded(tile: Tile, store: Store, shard: Shard, *, rgb: bool = True) -> NDArray[Any]:
    """(height, width, bands)"""
    try:
        return decode_rgb(tile.data) if rgb else np.atleast_3d(tile.image)
    except BadFileError as error:
        raise damaged(store, shard.path, f"{tile.key} does not decode") from error
