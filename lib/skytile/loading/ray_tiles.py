"""One split of a snapshot, as a Ray dataset for Ray Train."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from skytile.dataset.reader import Reader
from skytile.dataset.snapshot import Shard
from skytile.loading.augmentation import Augmentation, as_augmentation
from skytile.loading.fetching import split_shards
from skytile.loading.order import blocks
from skytile.loading.packing import Batch
from skytile.loading.samples import draw
from skytile.loading.targets import Target

if TYPE_CHECKING:
    import ray.data

# Decoded, this many tiles of 640 px are 80 MB, which is about what Ray likes a block to be.
_BLOCK_TILES = 64


def ray_tiles(
    reader: Reader, split: str, *, augment: bool | Augmentation = False, first_label: int = 0
) -> "ray.data.Dataset":
    """Rows of `key`, `image` (height, width, 3), `boxes`, `labels` and `ignored`.

    Each pass over the train split reads its blocks in a new order, and augments afresh.
    """
    import ray.data

    shards = split_shards(reader, split)
    items = [{"block": block} for block in blocks(shards, _BLOCK_TILES)]
    work: ray.data.Dataset = ray.data.from_items(items, override_num_blocks=len(items))
    if split == "train":
        work = work.randomize_block_order()
    return work.flat_map(partial(_rows, reader, shards, as_augmentation(augment), first_label))


def _rows(
    reader: Reader,
    shards: Sequence[Shard],
    augmentation: Augmentation | None,
    first_label: int,
    item: Mapping[str, Any],
) -> Iterator[dict[str, Any]]:
    number, start, length = item["block"]
    rng = np.random.default_rng()
    for tile in reader.read(shards[number], range(start, start + length)):
        drawn = draw(tile, reader.store, shards[number], first_label, augmentation, rng)
        image = drawn.image().permute(1, 2, 0).contiguous().numpy()
        yield {"key": tile.key, "image": image, **drawn.target._asdict()}


def collate(batch: Mapping[str, Any]) -> Batch:
    """From a batch of `iter_batches` to what torchvision's detectors take."""
    images = [torch.tensor(image).permute(2, 0, 1) / 255 for image in batch["image"]]
    targets = [
        {name: torch.tensor(batch[name][row]) for name in Target._fields} | {"key": str(key)}
        for row, key in enumerate(batch["key"])
    ]
    return images, targets
