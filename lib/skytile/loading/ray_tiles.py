"""A snapshot's tiles, as a Ray Data datasource. It needs no torch."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import ray.data
from ray.data import DataContext, Datasource, RandomSeedConfig, ReadTask
from ray.data.block import BlockMetadata

from skytile.core.arrays import Ints
from skytile.core.errors import UsageError
from skytile.core.threads import map_ahead
from skytile.dataset.manifests import read_manifest
from skytile.dataset.reader import Reader
from skytile.dataset.selection import of_shards
from skytile.dataset.shards import read_tiles
from skytile.dataset.snapshot import Shard, Snapshot
from skytile.loading.augmentation import Augmentation, as_augmentation
from skytile.loading.fetching import as_read, decoded, split_shards
from skytile.loading.order import blocks
from skytile.loading.ray_rows import block_of, row_of, whole_target, with_target
from skytile.loading.targets import Target
from skytile.storage import Store

if TYPE_CHECKING:
    from skytile.loading.packing import Batch

# Decoded, this many tiles of 640 px are 80 MB, which is about what Ray likes a block to be.
_BLOCK_TILES = 64


@dataclass(frozen=True, slots=True)
class _Options:
    decode: bool
    augmentation: Augmentation | None
    first_label: int
    seed: tuple[int, ...] = ()  # of one pass


def ray_tiles(
    reader: Reader,
    split: str | None,
    *,
    decode: bool,
    augment: bool | Augmentation,
    first_label: int,
    shuffle: bool | None,
    seed: int,
) -> ray.data.Dataset:
    options = _Options(decode, as_augmentation(augment), first_label)
    if options.augmentation and not decode:
        raise UsageError("augment changes pixels, so it needs decode=True")
    if seed < 0:
        raise UsageError(f"seed is {seed}; use 0 or more")
    shuffle = split == "train" if shuffle is None else shuffle
    source = TilesDatasource(reader, split_shards(reader, split), options, shuffle, seed)
    tiles: ray.data.Dataset = ray.data.read_datasource(source)
    # Otherwise blocks come as they finish, whatever the seed.
    tiles.context.execution_options.preserve_order = True
    return tiles


class TilesDatasource(Datasource):
    def __init__(
        self, reader: Reader, shards: Sequence[Shard], options: _Options, shuffle: bool, seed: int
    ) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._reader, self._shards, self._options = reader, shards, options
        self._shuffle, self._seed = shuffle, RandomSeedConfig(seed, reseed_after_execution=shuffle)
        sized = as_read(reader, shards)
        self._blocks = blocks(sized, _BLOCK_TILES)
        pixel_bytes = 3 * reader.recipe.tile[0] * reader.recipe.tile[1]
        stored_bytes = sum(shard.bytes for shard in sized) // sum(shard.tiles for shard in sized)
        self._tile_bytes = pixel_bytes if options.decode else stored_bytes

    def estimate_inmemory_data_size(self) -> int:
        return int(self._blocks[:, 2].sum()) * self._tile_bytes

    def get_read_tasks(
        self,
        parallelism: int,
        per_task_row_limit: int | None = None,
        data_context: DataContext | None = None,
    ) -> list[ReadTask]:
        """Ray asks again for each pass, and its seed then says which pass that is."""
        seed = self._seed.get_seed_tuple(data_context=data_context or DataContext.get_current())
        assert seed, "it was given one"
        options, order = replace(self._options, seed=seed.to_rng_args(0)), self._blocks
        if self._shuffle:
            order = np.random.default_rng(options.seed).permutation(order)
        tasks = []
        for own in np.array_split(order, min(parallelism, len(order))):
            shards = {number: self._shards[number] for number in own[:, 0].tolist()}
            snapshot = of_shards(self._reader.snapshot, list(shards.values()))
            read = partial(_read, self._reader.store, snapshot, shards, own, options)
            rows = int(own[:, 2].sum())
            metadata = BlockMetadata(rows, rows * self._tile_bytes, exec_stats=None)
            tasks.append(ReadTask(_Named(read), metadata, per_task_row_limit=per_task_row_limit))
        return tasks


class _Named(partial[Iterator[pa.Table]]):
    __name__ = "read_tiles"  # which Ray's warnings ask for


def _read(
    store: Store, snapshot: Snapshot, shards: Mapping[int, Shard], own: Ints, options: _Options
) -> Iterator[pa.Table]:
    @cache
    def manifest_of(number: int) -> pa.Table:
        return read_manifest(store, snapshot, shards[number].manifest)

    def read(block: list[int]) -> pa.Table:
        number, start, length = block
        manifest, rows = manifest_of(number).slice(start, length), []
        for position, tile in enumerate(read_tiles(store, shards[number], manifest.to_pylist())):
            row = row_of(tile, options.first_label)
            if options.decode:
                row["image"] = decoded(tile, store, shards[number])
                target = Target.of(tile, options.first_label)
                if options.augmentation:
                    rng = np.random.default_rng([*options.seed, 1, number, start + position])
                    whole = whole_target(tile, options.first_label)
                    change, target = options.augmentation.draw(
                        whole, row["image"].shape[1::-1], rng
                    )
                    row["image"] = change.applied_to_array(row["image"])
                row = with_target(row, target)
            rows.append(row)
        return block_of(manifest, rows, options.first_label)

    # On a bucket, the next block is fetched while this one is decoded.
    return map_ahead(read, own.tolist(), min(2, store.requests_at_once))


def collate(batch: Mapping[str, Any]) -> "Batch":
    """From a batch of `iter_batches` to what torchvision's detectors take."""
    import torch

    from skytile.loading.tensors import as_image, as_tensors

    images, targets = [], []
    for row, (key, image) in enumerate(zip(batch["key"], batch["image"], strict=True)):
        target = Target(*(np.array(batch[name][row]) for name in ("boxes", "labels", "ignored")))
        images.append(as_image(torch.tensor(image).permute(2, 0, 1) / 255))
        targets.append(as_tensors(target, image.shape[1::-1], str(key)))
    return images, targets
