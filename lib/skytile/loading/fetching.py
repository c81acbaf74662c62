"""Reading pools of tiles ahead of whoever decodes them."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from skytile.core.arrays import Ints
from skytile.core.errors import UsageError
from skytile.core.threads import map_ahead
from skytile.dataset.reader import Reader
from skytile.dataset.sample import Tile
from skytile.dataset.snapshot import Shard
from skytile.loading.order import Pool


def split_shards(reader: Reader, split: str) -> list[Shard]:
    shards = reader.shard_entries(split)
    if not shards:
        present = ", ".join(sorted({shard.split for shard in reader.shard_entries()}))
        raise UsageError(f"{reader.store.url} has no {split} tiles; it has {present or 'none'}")
    return shards


def fetched(
    reader: Reader, shards: Sequence[Shard], pools: Iterable[Pool]
) -> Iterator[tuple[Pool, list[Tile]]]:
    def read(request: tuple[int, Ints]) -> dict[tuple[int, int], Tile]:
        number, positions = request[0], request[1].tolist()
        tiles = reader.read(shards[number], positions)
        return {(number, position): tile for position, tile in zip(positions, tiles, strict=True)}

    def fetch(pool: Pool) -> tuple[Pool, list[Tile]]:
        requests = [(n, np.unique(pool.position[pool.shard == n])) for n in np.unique(pool.shard)]
        tiles = {}
        for found in map_ahead(read, requests, reader.store.requests_at_once):
            tiles.update(found)
        return pool, [tiles[place] for place in zip(pool.shard, pool.position, strict=True)]

    return map_ahead(fetch, pools, ahead=2)
